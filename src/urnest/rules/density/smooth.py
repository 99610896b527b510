"""`Smooth`: the default rule for real numbers and angles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import check_saved_curve, check_saved_shape
from urnest.data.space import NUMBERS
from urnest.data.support import Support, check_bounds, parse_support, wrap_angles
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.curves import SplineDistribution
from urnest.distributions.delegating import LevelDistribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import MixtureMeasures
from urnest.distributions.measures.reweighted import WarpedMeasures
from urnest.distributions.measures.rounded import LevelMeasures, RoundedQuantileMeasures
from urnest.distributions.measures.warps import sample_single_block_warps
from urnest.distributions.mixture import MixtureDistribution
from urnest.errors import InputError
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import LOG_SQRT_TWO_PI
from urnest.rules.copula.curve_jit import update_curve
from urnest.rules.density.bounds import (
    LearnedSupportDistribution,
    compute_escape_scores,
    find_bounded_sides,
    is_clearly_positive,
)
from urnest.rules.density.concentration import compute_copula_parameters
from urnest.rules.density.levels import (
    estimate_level_counts,
    find_nearest_indices,
    is_discrete,
    list_levels,
    round_to_recorded,
)
from urnest.rules.density.refitting import RefittingState
from urnest.rules.density.roundoff import snap_to_targets
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.spline_density import estimate_density
from urnest.rules.density.ties import (
    compute_rounding_cells,
    find_atoms,
    find_rounding_step,
    has_many_ties,
)

# An observation whose z-score under the last refit exceeds this value forces a refit.
_OUTLIER_Z_SCORE = 5.5
# The Jeffreys prior count of the continuous part, and of all the atoms together.
_PRIOR_COUNT = 0.5
# A value within this many rounding steps of the grid is on it.
_GRID_TOLERANCE = 1e-3
# Data with more values than this off the declared levels are fitted as if none were declared.
_MAX_UNDECLARED_LEVELS = 3
# An update takes time and memory in proportion to the number of levels.
_MAX_DECLARED_LEVELS = 1000


@register("Smooth")
@dataclass(frozen=True)
class Smooth(Rule):
    """A density from an average of normal mixtures, followed by calibrated copula steps.

    Ties in the data determine the rounding step, any atoms, such as many exact zeros, and any
    bounds. Data with few levels, such as ratings, get a Pólya urn on those levels. The rule is
    refitted whenever the data have grown by 30%, and after an outlier or a value that the learned
    bounds or levels exclude.

    Parameters
    ----------
    support : tuple, {"degrees", "radians"} or Circle, optional
        The bounds `(low, high)`, with None for no bound, or the period of angles.
    levels : sequence of float, optional
        The 2 to 1,000 levels of a discrete scale. By default, ties in the data determine them.

    Examples
    --------
    >>> predictive = Smooth(support=(0, None)).fit([0.1, 0.2, 0.3, 0.5, 1, 4])
    >>> predictive.cdf(0)
    0.0
    """

    support: Support = None
    levels: Sequence[float] | None = None

    def __post_init__(self) -> None:
        """Freeze and validate the parameters."""
        freeze_fields(self)
        low, high, period = parse_support(self.support)
        if self.levels is None:
            return
        if period is not None:
            raise InputError(f"levels cannot be angles, but support={self.support!r}")
        levels = _parse_levels(self.levels)
        if not 2 <= len(levels) <= _MAX_DECLARED_LEVELS:
            raise InputError(
                f"levels must have 2 to {_MAX_DECLARED_LEVELS:,} distinct values, not {len(levels)}"
            )
        check_bounds(levels, low, high)

    def start(self) -> SmoothState:
        return SmoothState(self)


def _parse_levels(levels: Sequence[float] | None) -> Array:
    return (
        np.empty(0) if levels is None else np.unique(NUMBERS.parse_rows(np.atleast_1d(levels))[0])
    )


def _center_angles(sketch: QuantileSketch, period: float) -> tuple[QuantileSketch, float, float]:
    """Return the angles wrapped into the period around their mean direction, and its bounds."""
    radians = sketch.values * (2 * math.pi / period)
    direction = np.angle(sketch.weights @ np.exp(1j * radians)) / (2 * math.pi) * period
    low = direction - period / 2
    wrapped = wrap_angles(sketch.values, low, period)
    centered = QuantileSketch.from_values(wrapped, sketch.weights, sketch.is_exact)
    return centered, low, direction + period / 2


class SmoothState(RefittingState):
    """A continuous density and the counts of the atoms.

    For discrete data, the atoms have all the mass, and the density is that before rounding.
    """

    _density: SplineDistribution
    _refitted_density: SplineDistribution

    saved_attributes = (
        *RefittingState.saved_attributes,
        "_density",
        "_refitted_density",
        "_atoms",
        "_atom_counts",
        "_continuous_count",
        "_rounding_step",
        "_rho",
        "_is_discrete",
    )

    def __init__(self, rule: Smooth) -> None:
        super().__init__(rule)
        self._low, self._high, self._period = parse_support(rule.support)
        self._levels = _parse_levels(rule.levels)
        self._is_discrete = False

    @property
    def parameters(self) -> dict[str, Any]:
        _, concentration = compute_copula_parameters(self._continuous_count, self._rho)
        return {
            "support": (self._density.low, self._density.high),
            "spikes": self._atoms.tolist(),
            "rounding": self._rounding_step,
            "rho": self._rho,
            "concentration": float(concentration),
        }

    @property
    def description(self) -> str:
        if self._is_discrete:
            levels = np.union1d(self._levels, self._sketch.values)
            return f"Smoothed urn for {len(levels)} levels from {levels[0]:g} to {levels[-1]:g}"
        text = "Smooth density for " + ("angles" if self._period else "measurements")
        if self._rounding_step:
            text += f" rounded to {self._rounding_step:.3g}"
        if len(self._atoms):
            atoms = ", ".join(f"{atom:g}" for atom in self._atoms)
            text += f", with {'a spike' if len(self._atoms) == 1 else 'spikes'} at {atoms}"
        return text

    def _validate_values(self, values: Array) -> Array:
        if len(self._sketch.values) and not self._low <= values.min() <= values.max() <= self._high:
            magnitude = np.abs(self._sketch.values[[0, -1]]).max()
            values = snap_to_targets(values, values.clip(self._low, self._high), magnitude)
        check_bounds(values, self._low, self._high)
        return values if self._period is None else values % self._period

    def snap_to_atoms(self, points: Array) -> Array:
        atoms = self._atoms
        if self._is_discrete:
            nearest = atoms[find_nearest_indices(atoms, points)]
            return snap_to_targets(points, nearest, np.diff(atoms).min())
        if self._period is not None:  # the sketch holds angles from 0 to the period
            offsets = np.abs(self._sketch.values - atoms[:, None] % self._period)
            atoms = self._sketch.values[offsets.argmin(axis=1)]
        for atom in atoms.tolist():
            half_distances = np.abs(self._sketch.values / 2 - atom / 2)
            half_distances = half_distances[half_distances > 0]
            spacing = 2 * float(half_distances.min()) if len(half_distances) else abs(atom) or 1.0
            points = snap_to_targets(points, atom, spacing)
        return points

    def _refit(self) -> None:
        sketch = self._sketch
        if self._period is not None:
            sketch, low, high = _center_angles(sketch, self._period)
            self._fit_measurements(sketch, find_atoms(sketch), low, high)
            return
        if len(self._levels):
            levels = np.union1d(self._levels, sketch.values)
            if len(levels) <= len(self._levels) + _MAX_UNDECLARED_LEVELS:
                self._fit_declared_levels(levels)
                return
        self._is_discrete = is_discrete(sketch)
        has_floor, has_ceiling = find_bounded_sides(sketch, is_discrete=self._is_discrete)
        low = max(self._low, 0.0) if is_clearly_positive(sketch) else self._low
        low = float(sketch.values[0]) if has_floor else low
        high = float(sketch.values[-1]) if has_ceiling else self._high
        if self._is_discrete:
            self._fit_learned_levels(low, high)
            return
        is_atom = find_atoms(sketch)
        is_atom[0] |= has_floor
        is_atom[-1] |= has_ceiling
        self._fit_measurements(sketch, is_atom, low, high)

    def _fit_declared_levels(self, levels: Array) -> None:
        half_spacings = np.diff(levels / 2)
        edges = np.append(
            levels - np.append(half_spacings[0], half_spacings), levels[-1] + half_spacings[-1]
        )
        indices = np.searchsorted(levels, self._sketch.values)
        self._is_discrete = True
        self._fit_levels(
            levels, (edges[indices], edges[indices + 1]), edges[0], edges[-1], is_declared=True
        )

    def _fit_learned_levels(self, low: float, high: float) -> None:
        levels = list_levels(self._sketch.values, low, high)
        cell_lows, cell_highs = cells = compute_rounding_cells(self._sketch)
        # Before rounding, a value at a learned bound may be anywhere in its cell.
        self._fit_levels(
            levels, cells, min(low, cell_lows[0]), max(high, cell_highs[-1]), is_declared=False
        )

    def _fit_levels(
        self,
        levels: Array,
        cells: tuple[Array, Array],
        low: float,
        high: float,
        *,
        is_declared: bool,
    ) -> None:
        """Fit the density before rounding on [low, high], and the urn on `levels`."""
        sketch = self._sketch
        self._density = estimate_density(
            sketch, cells, max(float(low), self._low), min(float(high), self._high)
        )
        self._refitted_density = self._density
        self._atoms, self._atom_counts = estimate_level_counts(
            sketch, self._density, levels, is_declared=is_declared
        )
        self._continuous_count = sketch.total
        self._rounding_step = find_rounding_step(sketch)
        self._rho, _ = compute_copula_parameters(sketch.total)

    def _fit_measurements(
        self, sketch: QuantileSketch, is_atom: Array, low: float, high: float
    ) -> None:
        self._atoms = sketch.values[is_atom]
        self._atom_counts = sketch.weights[is_atom]
        continuous = sketch[~is_atom]
        self._continuous_count = continuous.total
        self._rounding_step = find_rounding_step(continuous)
        self._rho, _ = compute_copula_parameters(continuous.total)
        if len(continuous.values) > 1:
            cells = compute_rounding_cells(continuous)
        else:
            # The data determine no scale, so use one cell as wide as their range or magnitude.
            values = continuous.values if len(continuous.values) else sketch.compute_quantiles(0.5)
            radius = min(np.ptp(sketch.values) or abs(values[0]) or 1.0, high - low) / 2
            continuous = QuantileSketch(values, np.ones(1), np.ones(1, bool))
            cells = (values - radius, values + radius)
        self._density = estimate_density(continuous, cells, low, high, bool(self._period))
        self._refitted_density = self._density

    def _get_dirichlet_counts(self) -> Array:
        """Return the Dirichlet parameters of the atoms and, last, of the continuous part."""
        atom_counts = self._atom_counts + _PRIOR_COUNT / len(self._atoms)
        return np.append(atom_counts, self._continuous_count + _PRIOR_COUNT)

    def get_distribution(self) -> Distribution:
        distribution = self._create_distribution()
        has_declared_bounds = (self._density.low, self._density.high) == (self._low, self._high)
        if self._period is not None or (has_declared_bounds and not self._is_discrete):
            return distribution
        return LearnedSupportDistribution(distribution, self._sketch, self._low, self._high)

    def _create_distribution(self) -> Distribution:
        if self._is_discrete:
            masses = self._atom_counts / self._atom_counts.sum()
            levels = FiniteDistribution(self._atoms, masses, NUMBERS)
            return LevelDistribution(levels, self._density)
        if not len(self._atoms):
            return self._density
        counts = self._get_dirichlet_counts()
        atom_total = counts[:-1].sum()
        atoms = FiniteDistribution(self._atoms, counts[:-1] / atom_total, NUMBERS)
        weights = np.array([counts[-1], atom_total]) / counts.sum()
        return MixtureDistribution(weights, [self._density, atoms])

    def _find_first_outlier(self, values: Array) -> int | None:
        if self._is_discrete:
            is_new = ~np.isin(values, self._atoms)
            return int(is_new.argmax()) if is_new.any() else None
        is_outlier = np.abs(self._refitted_density.to_z_scores(values)) > _OUTLIER_Z_SCORE
        is_outlier &= ~np.isin(self._density.wrap_points(values), self._atoms)
        if self._rounding_step:  # rounding can put an ordinary value on a bound
            is_outlier &= (values > self._low) & (values < self._high)
        return int(is_outlier.argmax()) if is_outlier.any() else None

    def _update_without_refit(self, values: Array) -> Array:
        log_scores = (
            self._update_levels(values) if self._is_discrete else self._update_parts(values)
        )
        if log_scores[-1] == -math.inf:  # an outlier, which is always the last of its chunk
            log_scores[-1:] = compute_escape_scores(self._sketch, values[-1:])
        return log_scores

    def _update_levels(self, values: Array) -> Array:
        """Take a Pólya step for each value, and return the log mass just before each."""
        indicators = values[:, None] == self._atoms
        counts = self._atom_counts + indicators.cumsum(axis=0) - indicators
        self._atom_counts = self._atom_counts + indicators.sum(axis=0)
        return safe_log((counts * indicators).sum(axis=1) / counts.sum(axis=1))

    def _update_parts(self, values: Array) -> Array:
        """Add each value to its atom or to the density, and return the log score before each."""
        values = self._density.wrap_points(values)
        log_scores = np.zeros(len(values))
        is_at_atom = values[:, None] == self._atoms
        is_continuous = ~is_at_atom.any(axis=1)
        if len(self._atoms):
            indicators = np.column_stack([is_at_atom, is_continuous])
            counts = self._get_dirichlet_counts() + indicators.cumsum(axis=0) - indicators
            log_scores = np.log(counts[indicators] / counts.sum(axis=1))
            self._atom_counts = self._atom_counts + is_at_atom.sum(axis=0)
        if is_continuous.any():
            log_scores[is_continuous] += self._update_density(values[is_continuous])
        return log_scores

    def _update_density(self, values: Array) -> Array:
        """Take a copula step for each value, and return the log density just before each."""
        counts = self._continuous_count + np.arange(len(values))
        _, concentrations = compute_copula_parameters(np.maximum(counts, 1), self._rho)
        weights = 1 / (concentrations + 1)
        # The posterior's predictive step applies its kernel twice, which has correlation ρ².
        rho = self._rho**2
        density = self._density
        knots = density.curve[0]
        positions = density.standardize(values)
        clipped = positions.clip(knots[0], knots[-1])
        dithered = density.standardize(self._dither(values, counts)).clip(knots[0], knots[-1])
        curve, log_scores = update_curve(density.curve, clipped, dithered, weights, rho)
        log_scores -= LOG_SQRT_TWO_PI + math.log(density.scale)
        if clipped[-1] != positions[-1]:  # an outlier
            previous, _ = update_curve(
                density.curve, clipped[:-1], dithered[:-1], weights[:-1], rho
            )
            log_scores[-1] = density.with_curve(previous).logpdf(values[-1:])[0]
        self._density = density.with_curve(curve)
        self._continuous_count = counts[-1] + 1
        return log_scores

    def _dither(self, values: Array, counts: Array) -> Array:
        """Move rounded values uniformly within their cells, so that the grid forms no peaks."""
        if not self._rounding_step:
            return values
        mode = self._sketch.values[self._sketch.weights.argmax()]
        steps = (values - mode) / self._rounding_step
        is_on_grid = np.abs(steps - steps.round()) < _GRID_TOLERANCE
        offsets = (counts * (math.sqrt(5) - 1) / 2) % 1 - 0.5  # the golden-ratio sequence
        dithered = values + self._rounding_step * offsets * is_on_grid
        low, high = (
            (self._low, self._high) if self._period else (self._density.low, self._density.high)
        )
        if low == -math.inf and self._sketch.values[0] >= 0:
            low = 0.0
        is_outside = (dithered < low) | (dithered > high)
        return np.where(is_outside, 2 * values - dithered, dithered)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        rho, concentration = compute_copula_parameters(max(self._continuous_count, 1), self._rho)
        warps = random_key.get_or_create(sample_single_block_warps, draw_count, rho, concentration)
        continuous = WarpedMeasures(self._density, warps)
        if self._is_discrete:
            weights = random_key.derive("atoms").sample_dirichlet(self._atom_counts, draw_count)
            return LevelMeasures(self._atoms, weights, continuous)
        measures = self._add_atoms(continuous, random_key) if len(self._atoms) else continuous
        if not self._is_rounded():
            return measures
        # An update replaces attributes, so a shallow copy keeps these draws fixed.
        return RoundedQuantileMeasures(measures, self.stage_update().round_quantiles)

    def _is_rounded(self) -> bool:
        """Return whether the data are measurements that tie often, other than at their atoms."""
        sketch = self._sketch
        if self._is_discrete or self._period is not None or not has_many_ties(sketch):
            return False
        return has_many_ties(sketch[~np.isin(sketch.values, self._atoms)])

    def round_quantiles(self, quantiles: Array) -> Array:
        if not self._is_rounded():
            return quantiles
        return round_to_recorded(self._sketch, self._density.low, self._density.high, quantiles)

    def _add_atoms(self, continuous: RandomMeasures, random_key: RandomKey) -> RandomMeasures:
        draw_count = continuous.draw_count
        counts = self._get_dirichlet_counts()
        atom_weights = random_key.derive("atoms").sample_dirichlet(counts[:-1], draw_count)
        atoms = AtomicMeasures(self._atoms[None], atom_weights)
        totals = np.array([counts[:-1].sum(), counts[-1]])
        atom_proportions = random_key.derive("split").sample_dirichlet(totals, draw_count)[:, 0]
        return MixtureMeasures(continuous, atoms, atom_proportions)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        measures = self.sample_posterior(path_count, random_key)
        return measures.sample(step_count, random_key.create_generator())

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        check_saved_curve("density", self._density.curve)
        check_saved_curve("refitted_density", self._refitted_density.curve)
        check_saved_shape("atom_counts", self._atom_counts, self._atoms.shape)
