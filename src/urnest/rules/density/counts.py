"""`Counts`: the default rule for non-negative integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.predictive import Predictive
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import check_saved_curve
from urnest.data.observations import Observations
from urnest.data.support import Support, check_bounds, check_counts, parse_support
from urnest.distributions.base import Distribution
from urnest.distributions.binning import Binning, ReweightedDistribution
from urnest.distributions.curves import FlooredDistribution, SplineDistribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.partitions import IntervalPartition
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.density.bounds import (
    LearnedSupportDistribution,
    compute_escape_scores,
    find_bounded_sides,
)
from urnest.rules.density.refitting import RefittingState
from urnest.rules.density.roundoff import snap_to_targets
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.spline_density import estimate_density
from urnest.rules.density.ties import find_atoms
from urnest.rules.urns.dirichlet import DirichletState

# The quantiles at these z-scores are edges of the urn's cells. Each tied value has a cell too.
_EDGE_Z_SCORES = np.linspace(-4.5, 4.5, 200)
# The proportion of a large cell's residual that shrinkage removes, and the expected count at which
# a cell receives half of that.
_SHRINKAGE = 0.75
_SHRINKAGE_PSEUDO_COUNT = 12.0
# A cell is shrunk towards its count mainly if its probability exceeds the inverse of this number.
_SHRINKAGE_CELL_COUNT = 25


@register("Counts")
@dataclass(frozen=True)
class Counts(Rule):
    """A smooth mass function on the non-negative integers, followed by a Pólya urn.

    The mass function is that of ⌊Y⌋, where Y has the density estimate of `Smooth`, shrunk towards
    the observed frequencies. Many ties at an extreme make it a bound. The rule is refitted whenever
    the data have grown by 30%, and after a value beyond a learned bound.

    Parameters
    ----------
    support : tuple, optional
        The inclusive bounds `(low, high)`, with None for no bound.

    Examples
    --------
    >>> predictive = Counts().fit([0, 1, 1, 2, 2, 2, 3, 5])
    >>> predictive.pmf(2) > predictive.pmf(4) > predictive.pmf(2.5) == 0
    True
    """

    support: Support = None

    def __post_init__(self) -> None:
        """Freeze and validate the parameters."""
        freeze_fields(self)
        _, _, period = parse_support(self.support)
        if period is not None:
            raise InputError(f"counts cannot be angles, but support={self.support!r}; use Smooth")

    def start(self) -> CountsState:
        return CountsState(self)


class CountsState(RefittingState):
    """The mass function from the last refit, and an urn of the observations since then."""

    _urn: Predictive

    saved_attributes = (
        *RefittingState.saved_attributes,
        "_latent_density",
        "_edges",
        "_masses",
        "_concentration",
        "_smoothing",
    )

    def __init__(self, rule: Counts) -> None:
        super().__init__(rule)
        low, high, _ = parse_support(rule.support)
        self._low = float(np.ceil(max(low, 0)))
        self._high = float(np.floor(high))

    @property
    def parameters(self) -> dict[str, Any]:
        return {"support": self._learned_support, "smoothing": self._smoothing}

    @property
    def _learned_support(self) -> tuple[float, float]:
        return self._latent_density.low, self._latent_density.high - 1

    @property
    def description(self) -> str:
        return "Smoothed urn for counts"

    def snap_to_atoms(self, points: Array) -> Array:
        rounded = np.rint(points)
        return points if np.array_equal(rounded, points) else snap_to_targets(points, rounded, 1.0)

    def _validate_values(self, values: Array) -> Array:
        values = self.snap_to_atoms(values)
        check_counts(values)
        check_bounds(values, self._low, self._high)
        return values

    def _estimate_latent_density(self) -> SplineDistribution:
        """Return the density of a continuous variable whose floor is the count."""
        sketch = self._sketch
        # The excess weight of an atom must not raise its neighbours. `_refit` restores it.
        capped_weights = np.minimum(np.median(sketch.weights), sketch.weights)
        weights = np.where(find_atoms(sketch), capped_weights, sketch.weights)
        midpoints = QuantileSketch(sketch.values + 0.5, weights, sketch.is_exact)
        half_widths = np.where(sketch.is_exact, 0.5, 0.0)
        cells = midpoints.values - half_widths, midpoints.values + half_widths
        has_floor, has_ceiling = find_bounded_sides(sketch, is_discrete=True)
        low = float(sketch.values[0]) if has_floor else self._low
        high = float(sketch.values[-1]) if has_ceiling else self._high
        return estimate_density(midpoints, cells, low, high + 1)

    def _refit(self) -> None:
        sketch = self._sketch
        n = sketch.total
        self._latent_density = self._estimate_latent_density()
        base = FlooredDistribution(self._latent_density)
        values = sketch.values.round()
        tied = values[sketch.is_exact & (sketch.weights > 1)]
        quantiles = base.from_z_scores(_EDGE_Z_SCORES)
        edges = np.unique(np.concatenate([quantiles, quantiles[-1:] + 1, tied, tied + 1]))
        partition = IntervalPartition(Binning(base, edges))
        tuned_urn = DirichletState(partition, None)
        Predictive(self.rule, tuned_urn).initialize(Observations(values, sketch.weights))
        self._smoothing = tuned_urn.parameters["concentration"]
        masses = tuned_urn.compute_cell_masses()
        pseudo_count = _SHRINKAGE_PSEUDO_COUNT + n / _SHRINKAGE_CELL_COUNT
        masses *= 1 + _SHRINKAGE * (tuned_urn.counts - n * masses) / (n * masses + pseudo_count)
        self._edges = partition.binning.edges
        self._masses = masses / masses.sum()
        # The smooth base was estimated from the same data, so it adds nothing to their weight.
        self._concentration = n
        self._start_urn()

    def _start_urn(self) -> None:
        binning = Binning(FlooredDistribution(self._latent_density), self._edges)
        base = ReweightedDistribution(binning, self._masses)
        partition = IntervalPartition(Binning(base, self._edges))
        self._urn = Predictive(self.rule, DirichletState(partition, self._concentration))

    def _find_first_outlier(self, values: Array) -> int | None:
        low, high = self._learned_support
        is_outside = (values < low) | (values > high)
        return int(is_outside.argmax()) if is_outside.any() else None

    def _update_without_refit(self, values: Array) -> Array:
        self._urn = self._urn.copy()
        if self._find_first_outlier(values[-1:]) is None:
            return self._urn.observe(values)
        escape_score = compute_escape_scores(self._sketch, values[-1:])
        return np.append(self._urn.observe(values[:-1]), escape_score)

    def get_distribution(self) -> Distribution:
        distribution = self._urn.get_distribution()
        if self._learned_support == (self._low, self._high):
            return distribution
        return LearnedSupportDistribution(distribution, self._sketch, self._low, self._high)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        return self._urn.state.sample_posterior(draw_count, random_key)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        return self._urn.state.sample_paths(step_count, path_count, random_key)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"urn": self._urn.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        check_saved_curve("latent_density", self._latent_density.curve)
        self._start_urn()
        self._urn.set_state(state["urn"])
