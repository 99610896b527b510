"""Increasing curves through knots with given slopes: Gregory and Delbourgo's rational quadratic.

It is monotone for any positive slopes, fourth-order accurate, and has a closed-form inverse.
A curve is given by three arrays of one length: its knots, heights and slopes.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array, jit, jit_inline
from urnest.numerics.search import compute_rank, fill_ranks
from urnest.numerics.threads import run_parallel

_MIN_RISE = 1e-11
"""A smaller rise between two knots is mostly rounding error."""
_ROW_SIZE = 2048
"""The number of queries of one curve in a unit of parallel work."""
_MAX_SCALAR_SEARCHES = 3
"""For more queries than this, the interleaved search of `fill_ranks` is faster."""


@jit_inline
def find_segment(edges: Array, x: float) -> int:
    """The index of the segment that contains x, or the nearest one."""
    return compute_rank(edges[1:-1], x, True)


@jit_inline
def evaluate_segment(
    knots: Array, heights: Array, slopes: Array, j: int, x: float
) -> tuple[float, float]:
    """The height and slope at x, in segment j; beyond the ends the curve is linear."""
    width = knots[j + 1] - knots[j]
    rise = heights[j + 1] - heights[j]
    clipped_x = min(max(x, knots[j]), knots[j + 1])
    fraction = (clipped_x - knots[j]) / width
    left_slope = slopes[j]
    right_slope = slopes[j + 1]
    if rise < _MIN_RISE:
        height = heights[j] + rise * fraction
        slope = left_slope ** (1 - fraction) * right_slope**fraction
    else:
        secant_slope = rise / width
        cross = fraction * (1 - fraction)
        scale = 1 / (secant_slope + (left_slope + right_slope - 2 * secant_slope) * cross)
        height = (
            heights[j] + rise * (secant_slope * fraction * fraction + left_slope * cross) * scale
        )
        slope_numerator = (
            right_slope * fraction * fraction
            + 2 * secant_slope * cross
            + left_slope * (1 - fraction) ** 2
        )
        slope = (secant_slope * scale) ** 2 * slope_numerator
    return height + slope * (x - clipped_x), slope


@jit_inline
def invert_segment(knots: Array, heights: Array, slopes: Array, j: int, height: float) -> float:
    """The x at which the curve equals `height`, clipped to segment j."""
    width = knots[j + 1] - knots[j]
    rise = heights[j + 1] - heights[j]
    fraction = min(max((height - heights[j]) / max(rise, 1e-300), 0.0), 1.0)
    if rise < _MIN_RISE or fraction == 0.0 or fraction == 1.0:
        return knots[j] + width * fraction
    left_slope = slopes[j] * width / rise
    right_slope = slopes[j + 1] * width / rise
    # The odds of the position solve a quadratic. Each sign has a form that avoids cancellation,
    # and arithmetic selects it, as a branch here would be mispredicted half the time.
    linear = left_slope * (1 - fraction) - right_slope * fraction
    magnitude = min(abs(linear), 1e150)
    is_positive = np.float64(linear > 0)
    stable_sum = magnitude + math.sqrt(magnitude * magnitude + 4 * fraction * (1 - fraction))
    odds_numerator = is_positive * 2 * fraction + (1 - is_positive) * stable_sum
    odds_denominator = is_positive * stable_sum + (1 - is_positive) * 2 * (1 - fraction)
    return knots[j] + width * odds_numerator / (odds_numerator + odds_denominator)


@jit
def _fill_values(
    knots: Array, heights: Array, slopes: Array, points: Array, out: Array, start: int, stop: int
) -> None:
    has_common_points = len(points) == 1
    segments = np.empty(points.shape[1], np.int64)
    for draw in range(start, stop):
        row = points[0 if has_common_points else draw]
        curve = draw % len(heights)
        height = heights[curve]
        slope = slopes[curve]
        values = out[0, draw]
        gradients = out[1, draw]
        if draw == start or not has_common_points:
            fill_ranks(knots[1:-1], row, True, segments)
        for k in range(len(row)):
            values[k], gradients[k] = evaluate_segment(knots, height, slope, segments[k], row[k])


@jit
def _fill_inverses(
    knots: Array, heights: Array, slopes: Array, targets: Array, out: Array, start: int, stop: int
) -> None:
    segments = np.empty(targets.shape[1], np.int64)
    for draw in range(start, stop):
        row = targets[draw % len(targets)]
        curve = draw % len(heights)
        height = heights[curve]
        slope = slopes[curve]
        inverses = out[0, draw]
        if len(row) > _MAX_SCALAR_SEARCHES:
            fill_ranks(height[1:-1], row, True, segments)
        for k in range(len(row)):
            j = segments[k] if len(row) > _MAX_SCALAR_SEARCHES else find_segment(height, row[k])
            inverses[k] = invert_segment(knots, height, slope, j, row[k])


def _run_kernel(
    fill: Callable[..., None],
    output_count: int,
    knots: Array,
    heights: Array,
    slopes: Array,
    queries: Array,
) -> Array:
    tables = [as_float_vector(table).reshape(-1, len(knots)) for table in (heights, slopes)]
    is_batch = np.ndim(heights) == 2
    query_count = np.size(queries)
    if is_batch:
        rows = as_float_vector(queries).reshape(len(queries), -1)
    elif query_count <= _ROW_SIZE:
        rows = as_float_vector(queries)[None]
    else:
        rows = np.append(queries, np.zeros(-query_count % _ROW_SIZE)).reshape(-1, _ROW_SIZE)
    row_count = max(len(heights), len(rows)) if is_batch else len(rows)
    out = np.empty((output_count, row_count, rows.shape[1]))
    task = partial(fill, as_float_vector(knots), *tables, rows, out)
    run_parallel(task, row_count, cost=15 * rows.shape[1])
    if is_batch:
        return out
    return out.reshape(output_count, -1)[:, :query_count].reshape(output_count, *np.shape(queries))


def evaluate_spline(knots: Array, heights: Array, slopes: Array, points: Array) -> Array:
    """Heights and slopes of one curve at any points, or of many at (1 or draws, k) points."""
    return _run_kernel(_fill_values, 2, knots, heights, slopes, points)


def invert_spline(knots: Array, heights: Array, slopes: Array, targets: Array) -> Array:
    """The inverse of `evaluate`, with the same shapes."""
    return _run_kernel(_fill_inverses, 1, knots, heights, slopes, targets)[0]
