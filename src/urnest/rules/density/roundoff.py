"""Removal of the floating-point error that hides ties and rounding grids.

`after - before` gives several floats for each difference of 0.1, and float32 stores 0.1 as
0.10000000149. A value is changed only if its distance from the replacement is explained by
floating-point error and is negligible beside the distance to the next distinct value.
"""

import math

import numpy as np

from urnest.numerics.jit import Array

# The error of a sum or difference, in units of the result's lowest set bit.
_MAX_ERROR_BITS = 4
# The error that longer calculations may leave, relative to the grid step or the data's magnitude.
_FLOAT64_TOLERANCE = 1e-10
_FLOAT32_TOLERANCE = 2e-5
# The maximum ratio of an error to the grid step; the larger one applies with `_MANY_LEVELS`.
_MAX_ERROR_RATIO = 1e-3
_MAX_ERROR_RATIO_MANY_LEVELS = 0.02
# The same ratio for errors whose only sign of floating-point origin is that they recur.
_MAX_RECURRING_ERROR_RATIO = 2e-4
# The numbers of grid points with errors that count as evidence, and strong evidence, of a grid.
_SEVERAL_LEVELS = 3
_MANY_LEVELS = 8
# The proportion of isolated clusters that indicates a grid. Continuous data have about 0.1%.
_MIN_CLUSTER_PROPORTION = 0.05
# A value with at most this many significant digits is taken as exact.
_EXACT_DIGITS = 12
# Powers of ten up to this exponent are exact in float64.
_MAX_DECIMALS = 22
# Sizes that bound the cost for large data without floating-point error.
_PROBE_SIZE = 32
_SAMPLE_SIZE = 4096
_MAX_SCANNED_VALUES = 100_000


def remove_roundoff(values: Array, counts: Array | None = None) -> Array:
    """Return values in any order without their floating-point error, if a sample shows any."""
    if values.dtype.kind != "f" or values.ndim != 1 or not len(values):
        return values
    float64_values = values.astype(np.float64, copy=False)
    if len(values) > _SAMPLE_SIZE:
        sample = float64_values[np.random.default_rng(0).integers(len(values), size=_SAMPLE_SIZE)]
        if remove_roundoff(sample) is sample:
            return values
    frequencies: Array
    distinct, frequencies = np.unique(float64_values, return_counts=True)
    if counts is not None:
        frequencies = np.bincount(np.searchsorted(distinct, float64_values), counts)
    corrected = _correct_distinct(distinct, frequencies)
    if np.array_equal(corrected, distinct):
        return values
    return corrected[np.searchsorted(distinct, float64_values)]


def remove_sorted_roundoff(values: Array, weights: Array | None, is_change: Array) -> Array:
    """As `remove_roundoff` for ascending values; `is_change` marks where neighbours differ."""
    if np.count_nonzero(is_change) > _MAX_SCANNED_VALUES:
        # Among so many distinct values only atoms matter, and a sample contains those.
        sample = values[:: len(values) // _SAMPLE_SIZE + 1]
        if remove_roundoff(sample) is sample:
            return values
    starts = np.append(0, np.flatnonzero(is_change) + 1)
    lengths = np.diff(starts, append=len(values))
    distinct = values[starts]
    frequencies = lengths if weights is None else np.add.reduceat(weights, starts)
    corrected = _correct_distinct(distinct, frequencies)
    return values if np.array_equal(corrected, distinct) else corrected.repeat(lengths)


def snap_to_targets(values: Array, targets: Array | float, spacing: Array | float) -> Array:
    """Replace each value by its target if they differ only by floating-point error.

    `spacing` is the distance from a target to the nearest value that is known to differ from it.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.abs(values - targets)
    is_close = (errors > 0) & (errors <= _MAX_ERROR_RATIO * spacing) & np.isfinite(errors)
    if not is_close.any():
        return values
    tolerances = np.maximum(_MAX_ERROR_BITS * _get_lowest_bit(values), _FLOAT64_TOLERANCE * spacing)
    return np.where(is_close & (errors <= tolerances) & ~_is_exact(values), targets, values)


def _get_lowest_bit(values: Array) -> Array:
    """Return each float's lowest set bit, which cancellation leaves at the operands' ulp."""
    fractions, exponents = np.frexp(np.nan_to_num(values, posinf=0, neginf=0))
    mantissas = (fractions * 2.0**53).astype(np.int64)
    return np.ldexp((mantissas & -mantissas).astype(np.float64), exponents - 53)


def _round_to_decimals(values: Array, decimals: Array | int) -> Array:
    factors = 10.0 ** np.abs(decimals)
    with np.errstate(over="ignore", invalid="ignore"):
        fractional = np.rint(values * factors) / factors
        return np.where(decimals >= 0, fractional, np.rint(values / factors) * factors) + 0.0


def _round_to_exact_digits(values: Array) -> Array:
    exponents = np.floor(np.log10(np.abs(values).clip(1e-300, 1e300)))
    decimals = (_EXACT_DIGITS - 1 - exponents).clip(-_MAX_DECIMALS, _MAX_DECIMALS)
    return _round_to_decimals(values, decimals)


def _is_exact(values: Array) -> Array:
    """Return a mask of integers and short decimals, which floating-point error rarely produces."""
    return (values == np.floor(values)) | (values == _round_to_exact_digits(values))


def _correct_distinct(values: Array, frequencies: Array) -> Array:
    """Return a non-decreasing correction of distinct ascending values."""
    magnitude = max(-values[0], values[-1])
    if not 0 < magnitude < 1e300:
        return values
    snapped = _snap_to_decimal_grid(values, magnitude)
    return _merge_clusters(values, frequencies) if snapped is None else snapped


def _snap_to_decimal_grid(values: Array, magnitude: float) -> Array | None:
    """Return the values rounded to the fewest decimals that explain them all, or else None."""
    candidates = np.arange(_EXACT_DIGITS + 1) - math.floor(math.log10(magnitude))
    candidates = candidates[np.abs(candidates) <= _MAX_DECIMALS]
    probe = values[:: len(values) // _PROBE_SIZE + 1, None]
    ratios = np.abs(probe - _round_to_decimals(probe, candidates)) * 10.0**candidates
    for decimals in candidates[ratios.max(axis=0) <= _MAX_ERROR_RATIO_MANY_LEVELS].tolist():
        rounded = _round_to_decimals(values, decimals)
        is_changed = rounded != values
        if not is_changed.any():
            return values
        step = 10.0**-decimals
        errors = np.abs(rounded - values)[is_changed]
        level_count = len(np.unique(rounded[is_changed]))
        tolerances = _MAX_ERROR_BITS * _get_lowest_bit(values[is_changed])
        if level_count >= _SEVERAL_LEVELS:
            tolerances = np.maximum(_MAX_ERROR_BITS * tolerances, _FLOAT64_TOLERANCE * step)
        if level_count >= _MANY_LEVELS and _has_few_values(errors):
            tolerances = np.maximum(tolerances, _MAX_RECURRING_ERROR_RATIO * step)
        ratio = _MAX_ERROR_RATIO_MANY_LEVELS if level_count >= _MANY_LEVELS else _MAX_ERROR_RATIO
        is_explained = (errors <= np.minimum(tolerances, ratio * step)).all()
        if is_explained and _is_exact(values[is_changed]).mean() < 0.5:
            return rounded
    return None


def _has_few_values(errors: Array) -> bool:
    """Return whether errors recur, as those of float32 operands do, unlike measured variation."""
    sample = errors[:: len(errors) // _SAMPLE_SIZE + 1]
    return 2 * len(np.unique((sample / sample.max()).round(6))) <= len(sample)


def _is_within_lowest_bits(values: Array, starts: Array, sizes: Array) -> Array:
    """Return which clusters differ from their most precise value only in the lowest bits."""
    bits = np.where(values == 0, np.inf, _get_lowest_bit(values))
    finest_bits = np.minimum.reduceat(bits, starts).repeat(sizes)
    references = np.maximum.reduceat(np.where(bits == finest_bits, values, -np.inf), starts)
    # The trailing zeros of an exact value are no sign of cancellation.
    tolerances = 2 * _MAX_ERROR_BITS * np.where(_is_exact(values), finest_bits, bits)
    return np.logical_and.reduceat(np.abs(values - references.repeat(sizes)) <= tolerances, starts)


def _merge_clusters(values: Array, frequencies: Array) -> Array:
    """Merge isolated clusters of nearly equal values: atoms, or points of a non-decimal grid."""
    spacings = np.diff(values)
    # The upper quartile, so that an outlier does not set the tolerance.
    magnitude = np.sort(np.abs(values))[len(values) * 3 // 4]
    for tolerance in (_FLOAT32_TOLERANCE, _FLOAT64_TOLERANCE):
        is_linked = spacings <= tolerance * magnitude
        if not is_linked.any():
            break
        starts = np.append(0, np.flatnonzero(~is_linked) + 1)
        sizes = np.diff(starts, append=len(values))
        lows = values[starts]
        highs = values[starts + sizes - 1]
        widths = highs - lows
        separations = np.pad(spacings[~is_linked], 1, constant_values=np.inf)
        is_mergeable = widths <= _MAX_ERROR_RATIO * np.minimum(separations[:-1], separations[1:])
        exact_counts = np.add.reduceat(_is_exact(values), starts, dtype=np.int64)
        is_mergeable &= (sizes > 1) & (exact_counts <= 1)
        cluster_count = np.count_nonzero(is_mergeable)
        is_grid = cluster_count >= max(_SEVERAL_LEVELS, _MIN_CLUSTER_PROPORTION * len(starts))
        if tolerance == _FLOAT32_TOLERANCE:
            # Errors this large must also take few values, unlike measured variation.
            is_tied = frequencies.sum() >= 2 * len(values)
            if not (is_grid and is_tied and cluster_count >= _MANY_LEVELS):
                continue
        elif not is_grid:
            is_mergeable &= _is_within_lowest_bits(values, starts, sizes)
            is_mergeable &= (np.add.reduceat(frequencies, starts) > sizes) | (len(starts) == 1)
        medians = values[starts + sizes // 2]
        centers = medians
        for candidates in (_round_to_exact_digits(medians), np.zeros(len(starts))):
            centers = np.where(np.abs(candidates - medians) <= 2 * widths, candidates, centers)
        return np.where(is_mergeable.repeat(sizes), centers.repeat(sizes), values)
    return values
