"""Bisection of the intervals between knots, until a log density is nearly linear in each."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline

# The columns of `rows`. `MASS` is that up to the next knot, or `UNRESOLVED` until it is accurate.
KNOT, LOG_DENSITY, MASS = range(3)
UNRESOLVED = -1.0

_MAX_KNOTS = 6000
# Limits for the log density in one interval: its distance from the chord, and its total change.
_MAX_CURVATURE = 0.025
_MAX_LOG_CHANGE = 0.7
# Intervals with a small mass have larger limits, and those with a negligible mass have none.
_SMALL_MASS = 1e-6
_SMALL_MASS_FACTOR = 4
_NEGLIGIBLE_MASS = 1e-17


@jit_inline
def _compute_mean_exp(first: float, second: float) -> float:
    """Return the mean of e^x for x uniform between `first` and `second`."""
    difference = max(abs(second - first), 1e-12)
    return math.exp(max(first, second)) * -math.expm1(-difference) / difference


@jit
def bisect_intervals(
    rows: Array, midpoint_logs: Array, discontinuity: float
) -> tuple[Array, Array]:
    """Integrate or bisect each unresolved interval, given the log density at its midpoint.

    Return the new rows, and the midpoints of the intervals that are still unresolved. The interval
    that ends at `discontinuity` is never bisected.
    """
    out = np.empty((len(rows) + len(midpoint_logs), 3))
    new_midpoints = np.empty(2 * len(midpoint_logs))
    row_count = 0
    new_midpoint_count = 0
    midpoint_index = 0
    for j in range(len(rows)):
        left, left_log = rows[j, KNOT], rows[j, LOG_DENSITY]
        out[row_count, KNOT] = left
        out[row_count, LOG_DENSITY] = left_log
        out[row_count, MASS] = rows[j, MASS]
        row_count += 1
        if rows[j, MASS] >= 0:
            continue
        right, right_log = rows[j + 1, KNOT], rows[j + 1, LOG_DENSITY]
        midpoint = (left + right) / 2
        midpoint_log = midpoint_logs[midpoint_index]
        midpoint_index += 1
        width = right - left
        coarse_mass = width * _compute_mean_exp(left_log, right_log)
        left_mean = _compute_mean_exp(left_log, midpoint_log)
        fine_mass = width / 2 * (left_mean + _compute_mean_exp(midpoint_log, right_log))
        curvature = abs(midpoint_log - (left_log + right_log) / 2)
        error = max(curvature / _MAX_CURVATURE, abs(right_log - left_log) / _MAX_LOG_CHANGE)
        mass = max(coarse_mass, fine_mass)
        max_error = 1 if mass > _SMALL_MASS else _SMALL_MASS_FACTOR
        is_divisible = width > 1e-12 * abs(midpoint) and right != discontinuity
        if (
            mass > _NEGLIGIBLE_MASS
            and error > max_error
            and is_divisible
            and len(rows) < _MAX_KNOTS
        ):
            out[row_count, KNOT] = midpoint
            out[row_count, LOG_DENSITY] = midpoint_log
            out[row_count, MASS] = UNRESOLVED
            row_count += 1
            new_midpoints[new_midpoint_count] = (left + midpoint) / 2
            new_midpoints[new_midpoint_count + 1] = (midpoint + right) / 2
            new_midpoint_count += 2
        else:  # Richardson extrapolation
            out[row_count - 1, MASS] = max(fine_mass + (fine_mass - coarse_mass) / 3, fine_mass / 2)
    return out[:row_count], new_midpoints[:new_midpoint_count]
