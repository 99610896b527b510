"""Dirichlet and Pitman–Yor processes by stick-breaking, and their posteriors."""

import math
from functools import cached_property

import numpy as np

from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution
from urnest.distributions.binning import Binning
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.distributions.measures.composite import InterleavedMeasures, MixtureMeasures
from urnest.distributions.unseen import NewLabel, Unseen
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

_MAX_STICKS = 128
_MIN_RESIDUAL_ATOMS = 512
"""The number of atoms for the weight that `_MAX_STICKS` leave, unless it is negligible."""
_MAX_SCALAR_RESIDUAL_ATOMS = 3 * _MIN_RESIDUAL_ATOMS
_MAX_DENSE_WEIGHTS = 2_000_000
"""With more draws × observed values, the weights are generated on demand."""
_MIN_SHAPE = 1e-9
"""The lower bound of a Beta or Dirichlet parameter."""
_LEVEL_MARGIN = 1e-16
"""Levels keep this distance from 0 and 1, whose quantiles may be infinite."""


def _count_atoms(base: Distribution, concentrations: Array, discount: float) -> tuple[int, int]:
    """Return the number of sticks and the number of residual atoms."""
    max_concentration = concentrations.max()
    if discount > 0:
        required_sticks = math.inf
    elif discount < 0:
        required_sticks = max_concentration / -discount + 1  # the process has finitely many atoms
    else:
        required_sticks = 25 * max_concentration + 8  # the residual weight is about exp(−25)
    if required_sticks <= _MAX_STICKS:
        return math.ceil(required_sticks), 1
    if base.space.shape:
        return _MAX_STICKS, max(_MIN_RESIDUAL_ATOMS, math.ceil(max_concentration) + 2)
    if base.space.is_numeric:
        count = 4 * math.sqrt(np.median(concentrations))
        return _MAX_STICKS, int(np.clip(count, _MIN_RESIDUAL_ATOMS, _MAX_SCALAR_RESIDUAL_ATOMS))
    return _MAX_STICKS, _MIN_RESIDUAL_ATOMS


def _break_sticks(
    concentrations: Array, discount: float, stick_count: int, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Return the weight that remains after each stick, and the concentration of the residual.

    The second is a column, for the Dirichlet process with the residual's variance.
    """
    column = concentrations[:, None]
    if not discount:
        exponentials = generator.standard_exponential((len(column), stick_count))
        return np.exp(-np.cumsum(exponentials / column, axis=1)), column
    shapes = np.maximum(column + discount * np.arange(1, stick_count + 1), 0.0)
    factors = generator.beta(np.maximum(shapes, _MIN_SHAPE), 1 - discount)
    factors[shapes <= _MIN_SHAPE] = 0.0
    residual_concentrations = np.maximum((shapes[:, -1:] + discount) / (1 - discount), _MIN_SHAPE)
    return np.cumprod(factors, axis=1), residual_concentrations


def sample_stick_breaking(
    base: Distribution, concentrations: Array, random_key: RandomKey, discount: float = 0.0
) -> AtomicMeasures:
    """Sample Σ V_j δ(Z_j): V_j = W_j ∏_{i<j} (1 − W_i), W_j ∼ Beta(1 − d, c + j d), Z_j ∼ base.

    The residual after the last stick is again such a process. Unless its weight is negligible, it
    is replaced by residual atoms with the same mean and variance.
    """
    draw_count = len(concentrations)
    stick_count, residual_count = _count_atoms(base, concentrations, discount)
    atom_count = stick_count + residual_count
    check_allocation_size(draw_count * atom_count * math.prod(base.space.shape), "stick-breaking")
    generator = random_key.create_generator()
    remaining, residual_concentrations = _break_sticks(
        concentrations, discount, stick_count, generator
    )
    # On the line, each residual atom lies in one stratum of levels. The strata are narrower in the
    # tails, where the variance is smaller. Other residual atoms are i.i.d., with flatter weights.
    is_scalar = base.space.is_numeric and not base.space.shape
    edges = np.sin(np.linspace(0, math.pi / 2, residual_count + 1)) ** 2
    if is_scalar:
        shapes = np.diff(edges)
    else:
        denominators = np.maximum(residual_count - residual_concentrations - 1, 1)
        shapes = np.ones(residual_count) / denominators
    residual_proportions = random_key.derive("residual_atoms").sample_dirichlet(
        residual_concentrations * shapes, draw_count
    )
    stick_weights = -np.diff(remaining, prepend=1.0)
    weights = np.hstack([stick_weights, remaining[:, -1:] * residual_proportions])

    if not base.space.is_numeric:
        return AtomicMeasures(base.sample(atom_count, generator)[None], weights)
    if not is_scalar:
        values = base.sample(weights.size, generator)
        return AtomicMeasures(values.reshape(*weights.shape, -1), weights)
    levels = generator.random(weights.shape).clip(_LEVEL_MARGIN, 1 - _LEVEL_MARGIN)
    residual_levels = edges[:-1] + levels[:, stick_count:] * np.diff(edges)
    levels[:, stick_count:] = residual_levels.clip(_LEVEL_MARGIN, 1 - _LEVEL_MARGIN)
    single_cell = Binning(base, np.empty(0))
    values = single_cell.get_cell_members(np.zeros(levels.size, np.int64), levels.ravel())
    return AtomicMeasures(values.reshape(weights.shape), weights)


def _sample_pitman_yor_prior(
    base: Distribution, concentrations: Array, discounts: Array, random_key: RandomKey
) -> RandomMeasures:
    """As `sample_stick_breaking`, with a discount for each draw."""
    distinct, codes = np.unique(discounts, return_inverse=True)
    return InterleavedMeasures.from_choices(
        codes,
        lambda code, _: sample_stick_breaking(
            base, concentrations[codes == code], random_key.derive(code), distinct[code]
        ),
    )


class _UnseenLabelMeasures(RandomMeasures):
    """A Pitman–Yor process on `Unseen`, which is sampled only if a statistic needs its atoms."""

    def __init__(self, concentrations: Array, discounts: Array, random_key: RandomKey) -> None:
        self.draw_count = len(concentrations)
        self._concentrations = concentrations
        self._discounts = discounts
        self._random_key = random_key

    @cached_property
    def _process(self) -> RandomMeasures:
        return _sample_pitman_yor_prior(
            Unseen(), self._concentrations, self._discounts, self._random_key
        )

    def expect(self, function: ColumnFunction) -> Array:
        return self._process.expect(function)

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self._process.get_atoms(draw)

    def pmf(self, points: Array) -> Array:
        has_placeholder = any(isinstance(point, NewLabel) for point in points)
        return self._process.pmf(points) if has_placeholder else super().pmf(points)

    def get_unseen_mass(self) -> Array:
        return np.ones((self.draw_count, 1))


def _sample_observed_weights(
    values: Array, counts: Array, discounts: Array, random_key: RandomKey
) -> RandomMeasures:
    """Sample Dirichlet(counts − discount) weights on `values`, for each discount."""
    draw_count = len(discounts)
    if draw_count * len(counts) <= _MAX_DENSE_WEIGHTS:
        weights = random_key.sample_dirichlet(counts - discounts[:, None], draw_count)
        return AtomicMeasures(values[None], weights)
    distinct, codes = np.unique(discounts, return_inverse=True)
    return InterleavedMeasures.from_choices(
        codes,
        lambda code, size: BootstrapMeasures(
            values, size, random_key.derive(code), counts - distinct[code]
        ),
    )


def sample_pitman_yor_posterior(
    base: Distribution,
    values: Array,
    counts: Array,
    concentrations: Array,
    discounts: Array,
    random_key: RandomKey,
) -> RandomMeasures:
    """Sample Dirichlet weights: count − d on each value, and c on a new Pitman–Yor process.

    Each draw has one c in `concentrations`, which is already the posterior's, and one discount d.
    """
    stick_key = random_key.derive("sticks")
    if base.space.is_numeric:
        unobserved = _sample_pitman_yor_prior(base, concentrations, discounts, stick_key)
    else:
        unobserved = _UnseenLabelMeasures(concentrations, discounts, stick_key)
    if not (is_observed := counts > 0).any():
        return unobserved
    counts = counts[is_observed]
    observed = _sample_observed_weights(
        values[is_observed], counts, discounts, random_key.derive("seen")
    )
    shapes = np.column_stack([concentrations, counts.sum() - len(counts) * discounts])
    unobserved_weights = random_key.sample_dirichlet(shapes, len(discounts))[:, 0]
    return MixtureMeasures(observed, unobserved, unobserved_weights)
