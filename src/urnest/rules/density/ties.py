"""Classification of tied values as atoms, rounding or count data."""

import numpy as np

from urnest.numerics.jit import Array
from urnest.rules.density.sketch import QuantileSketch

_MAX_ATOMS = 16
# A spacing of more than this many grid steps is no evidence for a grid.
_MAX_GRID_MULTIPLE = 20
# In grid steps, the distance from the grid that rules out rounding: for few levels, and in general.
_LEVEL_GRID_TOLERANCE = 0.25
_ROUNDING_GRID_TOLERANCE = 0.3
# A few values off any grid are all atoms if their median number of repeats is at least this.
_MIN_LEVEL_REPEATS = 4
# The expected repeats of a value are the mean over this many neighbours on one side, plus this
# proportion of the mean over all the values.
_NEIGHBOR_COUNT = 3
_GLOBAL_REPEAT_WEIGHT = 0.25
# The Poisson log likelihood ratio that an atom needs: at zero, and elsewhere in addition to the log
# of the number of values tested.
_ZERO_ATOM_THRESHOLD = 3
_ATOM_THRESHOLD = 7
# An atom has this multiple of its expected repeats. Unless at zero, it also has this proportion
# of n, or this proportion of its tail, where a smaller heap already determines quantiles.
_MIN_REPEAT_RATIO = 3
_MIN_ATOM_PROPORTION = 0.01
_MIN_TAIL_PROPORTION = 0.2
# The proportion of repeats from which data are reported as rounded, or may be counts.
_MIN_TIE_PROPORTION = 0.1
# Rounding cells closer than this many steps are extended until they meet.
_MAX_ADJACENT_STEPS = 1.5
# Tied integers up to `_MAX_SMALL_COUNT` need no other evidence of being counts.
_MAX_SMALL_COUNT = 20
_MAX_COUNT = 2**40
# In units of the median spacing: the smallest lattice step, the error that a lattice allows, and
# the largest spacing that is precise enough to test.
_MIN_LATTICE_STEP = 1e-4
_LATTICE_TOLERANCE = 1e-6
_MAX_TESTED_SPACING = 1e3


def count_repeats(sketch: QuantileSketch) -> Array:
    """Return the number of occurrences of each value after its first."""
    return np.where(sketch.is_exact, sketch.weights - 1, 0.0)


def _is_irregular(values: Array) -> bool:
    """Return whether distinct ascending values fail to fill most of a regular grid."""
    spacings = np.diff(values / 2)
    multiples = spacings / spacings.min()
    return bool(
        len(values) <= 3
        or multiples.max() > _MAX_GRID_MULTIPLE
        or np.abs(multiples - multiples.round()).max() > _LEVEL_GRID_TOLERANCE
        or np.median(multiples) > _MAX_ADJACENT_STEPS
    )


def _compute_expected_repeats(repeats: Array, is_zero: Array) -> Array:
    """Return the repeats that rounding explains, from the side whose neighbours have more."""
    size = len(repeats)
    sums = np.append(0.0, np.cumsum(repeats))
    rows = np.arange(size)
    left_counts = np.minimum(rows, _NEIGHBOR_COUNT)
    right_counts = np.minimum(size - 1 - rows, _NEIGHBOR_COUNT)
    left_means = (sums[rows] - sums[rows - left_counts]) / np.maximum(left_counts, 1)
    right_means = (sums[rows + 1 + right_counts] - sums[rows + 1]) / np.maximum(right_counts, 1)
    global_mean = (sums[-1] - repeats.max() + 0.1) / size
    global_terms = np.where(is_zero, 0.0, global_mean * _GLOBAL_REPEAT_WEIGHT)
    return np.maximum(left_means, right_means) + global_terms + 0.1 / size


def find_atoms(sketch: QuantileSketch) -> Array:
    """Return a mask of the values that repeat far more often than their neighbours."""
    repeats = count_repeats(sketch)
    size = len(repeats)
    if not repeats.any():
        return np.zeros(size, bool)
    if size == 1:
        return np.ones(1, bool)
    has_few_levels = size <= _MAX_ATOMS and np.median(repeats) >= _MIN_LEVEL_REPEATS
    if has_few_levels and _is_irregular(sketch.values):  # such as prices
        return repeats > 0
    is_zero = sketch.values == 0
    expected = _compute_expected_repeats(repeats, is_zero)
    log_ratios = repeats * np.log(np.maximum(repeats, 1) / expected) - repeats + expected
    is_significant = log_ratios > np.log(size) + _ATOM_THRESHOLD
    tail_counts = np.minimum(sketch.weights.cumsum(), sketch.weights[::-1].cumsum()[::-1])
    min_repeats = np.minimum(
        _MIN_ATOM_PROPORTION * sketch.total, _MIN_TAIL_PROPORTION * tail_counts
    )
    is_significant &= repeats >= min_repeats
    is_atom = np.where(is_zero, log_ratios > _ZERO_ATOM_THRESHOLD, is_significant)
    # Zero must also exceed its adjacent values, since it is often the mode of rounded data.
    adjacent_repeats = np.maximum(np.append(repeats[1:], 0), np.append(0, repeats[:-1]))
    baselines = np.where(is_zero, np.maximum(expected, adjacent_repeats), expected)
    is_atom &= repeats > _MIN_REPEAT_RATIO * baselines
    # Of many heaps, the atoms are those that span the most standard errors of their quantile.
    spans = is_atom * repeats / np.sqrt(tail_counts)
    return is_atom & (spans >= np.sort(spans)[-_MAX_ATOMS:].min())


def has_many_ties(sketch: QuantileSketch) -> bool:
    """Return whether several distinct values tie often enough to be taken as rounded."""
    repeat_count = count_repeats(sketch).sum()
    return len(sketch.values) > 1 and bool(repeat_count >= _MIN_TIE_PROPORTION * sketch.total)


def find_lattice_step(values: Array) -> float:
    """Return the greatest common divisor of the spacings of ascending values, or 0 if none."""
    if len(values) < 2:
        return 0.0
    spacings = np.diff(values)
    unit = np.sort(spacings)[(len(spacings) - 1) // 2]
    spacings = spacings[spacings / _MAX_TESTED_SPACING <= unit]
    remainders = spacings
    while (step := remainders.min()) > _MIN_LATTICE_STEP * unit:  # Euclid's algorithm
        remainders = np.abs(remainders - step * np.rint(remainders / step))
        remainders = remainders[remainders > _LATTICE_TOLERANCE * unit]
        if not len(remainders):
            return float(spacings.sum() / np.rint(spacings / step).sum())
        remainders = np.append(remainders, step)
    return 0.0


def find_rounding_step(sketch: QuantileSketch) -> float:
    """Return the step of a grid on which the values lie and often tie, or 0 if there is none."""
    if not has_many_ties(sketch):
        return 0.0
    spacings = np.diff(sketch.values)
    step = spacings.min()
    multiples = spacings[spacings < _MAX_GRID_MULTIPLE * step] / step
    if len(multiples) <= len(spacings) / 2:
        return 0.0
    is_on_grid = np.abs(multiples - multiples.round()).max() < _ROUNDING_GRID_TOLERANCE
    return float(step) if is_on_grid else 0.0


def _compute_neighbor_distances(values: Array) -> tuple[Array, Array]:
    """Return the distance from each value to the previous one, and to the next."""
    spacings = np.diff(values)
    return np.append(np.inf, spacings), np.append(spacings, np.inf)


def compute_rounding_cells(sketch: QuantileSketch) -> tuple[Array, Array]:
    """Return the lower and upper ends of the interval of unrounded values for each value."""
    values = sketch.values
    repeats = count_repeats(sketch)
    if len(values) < 2 or not repeats.any():
        return values, values
    left_distances, right_distances = _compute_neighbor_distances(values)
    nearest = np.minimum(left_distances, right_distances)
    # The step is the lower quartile, over the repeats, of the distance to the nearest value.
    order = np.argsort(nearest)
    quartile = nearest[order[np.searchsorted(np.cumsum(repeats[order]), 0.25 * repeats.sum())]]
    # The median spacing bounds it, so that a few ties in a tail do not set it for all values.
    step = float(min(quartile, np.median(np.diff(values))))
    if not step:
        return values, values
    # Rounding to significant digits has wider steps for larger values.
    is_tied = repeats > 0
    is_between_ties = is_tied & np.append(is_tied[1:], False) & np.append(False, is_tied[:-1])
    steps = np.where(is_between_ties, np.maximum(nearest, step), step) * sketch.is_exact
    max_distances = _MAX_ADJACENT_STEPS * steps
    return (
        values - np.where(left_distances < max_distances, left_distances, steps) / 2,
        values + np.where(right_distances < max_distances, right_distances, steps) / 2,
    )


def is_count_data(sketch: QuantileSketch) -> bool:
    """Return whether the data are tied integers from 0 up, near 0 or with Poisson dispersion."""
    values = sketch.values[sketch.is_exact]
    if not len(values) or values[0] < 0 or values[-1] > _MAX_COUNT:
        return False
    if (values != np.floor(values)).any():
        return False
    if len(values) == 1:
        return sketch.total > 1
    if np.gcd.reduce(np.diff(values).astype(np.int64)) > 1:
        return False
    if values[-1] <= _MAX_SMALL_COUNT and count_repeats(sketch).any():
        return True
    # Zeros are excluded: many zeros among amounts that rarely tie indicate revenue, not counts.
    positive = sketch[sketch.values > 0]
    tie_proportion = count_repeats(positive).sum() / positive.total
    if tie_proportion <= _MIN_TIE_PROPORTION:
        return False
    mean = np.average(sketch.values, weights=sketch.weights)
    variance = np.average((sketch.values - mean) ** 2, weights=sketch.weights)
    has_poisson_dispersion = 2 / 3 < variance / mean < 1.5
    is_near_zero = values[0] <= max(2 * np.sqrt(variance), 10)
    return bool(has_poisson_dispersion or (is_near_zero and tie_proportion > 0.5))
