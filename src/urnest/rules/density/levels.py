"""The grid on which values are recorded: discrete scales, and the quantiles of rounded data."""

import math

import numpy as np

from urnest.distributions.curves import SplineDistribution
from urnest.numerics.jit import Array
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.ties import compute_rounding_cells, count_repeats, find_lattice_step

# The maximum number of levels of a discrete scale: with equal steps, and with unequal steps.
MAX_LEVEL_COUNT = 21
_MAX_IRREGULAR_LEVELS = 13
# Discrete data have this proportion of repeats, and this many besides those of their mode.
_MIN_REPEAT_PROPORTION = 0.3
_MIN_OTHER_REPEATS = 2
# With unequal steps, at most this proportion of the observations occur only once, and the levels
# have at least this mean count.
_MAX_SINGLETON_PROPORTION = 0.1
_MIN_MEAN_LEVEL_COUNT = 3
# The number of lattice points beyond each extreme that may be unobserved levels.
_MAX_OUTER_LEVELS = 20
# The weights in observations, in the urn of the levels, of the density before rounding and of a
# wide distribution. That is uniform on declared levels, and otherwise a normal with this multiple
# of the sample's standard deviation. They give intervals for the sd their coverage at n = 10 to 30.
_DENSITY_COUNT = 2.0
_WIDE_COUNT = 1.0
_WIDE_SCALE = 2.2
# An unobserved level loses a factor e of its weight for this many expected observations.
_ABSENCE_SCALE = 4.0
# Levels with a smaller probability are omitted.
_MIN_LEVEL_PROBABILITY = 1e-6
# The urn's concentration is max(n − this, n / 2), which widens intervals like Student's t.
_CONCENTRATION_DEFICIT = 3.0
# Groups share the levels of all the data if the levels have at least this mean count.
_MIN_SHARED_LEVEL_COUNT = 5
# Lattice points are rounded to this many significant digits, so that they equal decimal input.
_LATTICE_DIGITS = 13


def is_discrete(sketch: QuantileSketch) -> bool:
    """Return whether the data repeat a few levels, such as ratings or grades."""
    values = sketch.values
    if len(values) > MAX_LEVEL_COUNT:
        return False
    repeats = count_repeats(sketch)
    if repeats.sum() < max(
        _MIN_REPEAT_PROPORTION * sketch.total, repeats.max() + _MIN_OTHER_REPEATS
    ):
        return False
    has_few_singletons = np.count_nonzero(repeats == 0) <= _MAX_SINGLETON_PROPORTION * sketch.total
    max_level_count = min(_MAX_IRREGULAR_LEVELS, sketch.total / _MIN_MEAN_LEVEL_COUNT)
    if has_few_singletons and len(values) <= max_level_count:
        return True
    return _find_level_step(values) > 0


def find_shared_levels(sketch: QuantileSketch) -> tuple[float, ...] | None:
    """Return the levels of discrete data that are numerous enough to show their whole scale."""
    is_complete = sketch.total >= _MIN_SHARED_LEVEL_COUNT * len(sketch.values)
    return tuple(sketch.values.tolist()) if is_complete and is_discrete(sketch) else None


def _find_level_step(values: Array) -> float:
    """Return the step of a short lattice that contains the values, or 0 if there is none."""
    step = find_lattice_step(values)
    return step if np.ptp(values) < (MAX_LEVEL_COUNT - 0.5) * step else 0.0


def _compute_lattice_points(origin: float, step: float, indices: Array) -> Array:
    points = origin + step * indices
    decimals = _LATTICE_DIGITS - math.ceil(math.log10(abs(origin) + MAX_LEVEL_COUNT * step))
    is_resolved = abs(decimals) <= 22 and step > 1e3 * 10.0**-decimals
    return points.round(decimals) + 0.0 if is_resolved else points


def list_levels(values: Array, low: float, high: float) -> Array:
    """Return the observed values, and the other points of their lattice in [low, high]."""
    if not (step := _find_level_step(values)):
        return values
    observed = np.rint((values - values[0]) / step).astype(np.int64)
    indices = np.arange(-_MAX_OUTER_LEVELS, observed[-1] + _MAX_OUTER_LEVELS + 1)
    levels = _compute_lattice_points(values[0], step, indices)
    levels[observed + _MAX_OUTER_LEVELS] = values
    minimum = max(low, 0.0) if values[0] >= 0 else low
    return levels[(levels >= minimum) & (levels <= high)]


def estimate_level_counts(
    sketch: QuantileSketch, density: SplineDistribution, levels: Array, *, is_declared: bool
) -> tuple[Array, Array]:
    """Return the `levels` that have mass, and their Dirichlet parameters.

    `density` is that of the value before rounding. It gives the unobserved levels their mass.
    """
    n = sketch.total
    counts = np.zeros(len(levels))
    counts[np.searchsorted(levels, sketch.values)] = sketch.weights
    cdf, _ = density.cdf_sf(levels[:-1] / 2 + levels[1:] / 2)
    masses = np.diff(cdf, prepend=0.0, append=1.0)
    wide_masses = np.ones(len(levels)) if is_declared else _compute_wide_masses(levels, counts)
    prior_counts = _DENSITY_COUNT * masses + _WIDE_COUNT * wide_masses / wide_masses.sum()
    if not is_declared:  # a lattice point that stays absent is probably no level, as in grades
        prior_counts[counts == 0] *= np.exp(-n * masses[counts == 0] / _ABSENCE_SCALE)
    probabilities = (counts + prior_counts) / (n + prior_counts.sum())
    is_kept = (counts > 0) | (probabilities > _MIN_LEVEL_PROBABILITY) | is_declared
    concentration = max(n - _CONCENTRATION_DEFICIT, n / 2)
    return levels[is_kept], concentration * probabilities[is_kept]


def _compute_wide_masses(levels: Array, counts: Array) -> Array:
    """Return unnormalized masses from a normal that is wider than the data."""
    positions = (levels - levels[0]) / np.ptp(levels)
    squared_deviations = (positions - np.average(positions, weights=counts)) ** 2
    variance = _WIDE_SCALE**2 * np.average(squared_deviations, weights=counts)
    return np.exp(-squared_deviations / (2 * variance))


def find_nearest_indices(levels: Array, points: Array) -> Array:
    """Return the index of the nearest of the ascending `levels` to each point."""
    return np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, points)


def round_to_recorded(sketch: QuantileSketch, low: float, high: float, points: Array) -> Array:
    """Round each point to the observed value whose cell contains it, or else to the lattice."""
    values = sketch.values
    cell_lows, cell_highs = compute_rounding_cells(sketch)
    nearest = find_nearest_indices(values, points)
    is_in_cell = (points >= cell_lows[nearest]) & (points <= cell_highs[nearest])
    if step := find_lattice_step(values[sketch.is_exact]):
        mode = values[sketch.weights.argmax()]
        lattice_points = _compute_lattice_points(mode, step, np.rint((points - mode) / step))
        # Positive data stay positive, so that the logarithm of a quantile is finite.
        is_valid = (lattice_points >= low) & (lattice_points <= high)
        is_valid &= (lattice_points > 0) | (values[0] <= 0)
        points = np.where(is_valid, lattice_points, points)
    return np.where(is_in_cell, values[nearest], points)
