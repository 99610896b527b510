"""Weighted sums whose result does not depend on the number of threads, as BLAS's may."""

import math
from functools import partial

import numpy as np

from urnest.numerics.arrays import as_float_array
from urnest.numerics.jit import Array, jit, jit_reassociate
from urnest.numerics.special import exp
from urnest.numerics.threads import run_parallel

_MAX_MASKED_CODES = 4
"""For this many codes, a vectorised pass for each beats one pass that scatters."""


@jit_reassociate
def dot(first: Array, second: Array) -> float:
    result = 0.0
    for i in range(len(first)):
        result += first[i] * second[i]
    return result


@jit_reassociate
def sum_by_code(codes: Array, values: Array, code_count: int) -> Array:
    """`np.bincount` for int32 codes, without the GIL. Empty `values` are ones."""
    totals = np.zeros(code_count)
    if code_count > _MAX_MASKED_CODES:
        for i in range(len(codes)):
            totals[np.uint64(codes[i])] += values[i] if len(values) else 1.0
        return totals
    for start in range(0, len(codes), 1024):
        block_codes = codes[start : start + 1024]
        block_values = values[start : start + 1024]
        for code in range(code_count):
            total = 0.0
            for i in range(len(block_values)):
                total += block_values[i] * (block_codes[i] == code)
            count = 0
            for i in range(0 if len(values) else len(block_codes)):
                count += block_codes[i] == code
            totals[code] += total + count
    return totals


@jit
def sum_sequentially(start: float, values: Array) -> float:
    """Add `values` to `start` from left to right, so that batching does not change the sum."""
    for i in range(len(values)):
        start += values[i]
    return start


@jit
def _fill_weighted_sums(weights: Array, columns: Array, out: Array, start: int, stop: int) -> None:
    for draw in range(start, stop):
        for column in range(len(columns)):
            out[draw, column] = dot(weights[draw], columns[column])


@jit
def convolve_gaussian(values: Array, width: float) -> Array:
    """Convolve with an unnormalised Gaussian kernel of sd `width`, truncated at 3 sd."""
    out = values.copy()
    for lag in range(1, min(math.ceil(3 * width) + 1, len(values))):
        weight = math.exp(-0.5 * (lag / width) ** 2)
        lagged_values = values[lag:]
        lagged_out = out[lag:]
        for i in range(len(lagged_values)):
            out[i] += weight * lagged_values[i]
        for i in range(len(lagged_values)):
            lagged_out[i] += weight * values[i]
    return out


def compute_weighted_sums(weights: Array, values: Array) -> Array:
    """`weights @ values`, of shapes (draws, k) and (k, m)."""
    rows = as_float_array(weights)
    columns = np.array(values.T, np.float64, order="C")
    out = np.empty((len(rows), len(columns)))
    run_parallel(partial(_fill_weighted_sums, rows, columns, out), len(rows), values.size / 4)
    return out


@jit
def _fill_scaled_columns(rows: Array, columns: Array, factors: Array, out: Array) -> None:
    for row in range(len(rows)):
        for k in range(len(columns)):
            out[row, k] = rows[row, np.uint64(columns[k])] * factors[k]


def gather_scaled_columns(rows: Array, columns: Array, factors: Array) -> Array:
    """`rows[:, columns] * factors`, in one pass."""
    out = np.empty((len(rows), len(columns)))
    _fill_scaled_columns(as_float_array(rows), columns, factors, out)
    return out


@jit
def _fill_matern(rows: Array, columns: Array, out: Array) -> None:
    for i in range(len(rows)):
        squares = out[i]
        for axis in range(len(columns)):
            for j in range(len(squares)):
                squares[j] += (rows[i, axis] - columns[axis, j]) ** 2
        for j in range(len(squares)):
            distance = math.sqrt(5 * min(squares[j], 1e6))
            squares[j] = (1 + distance + distance * distance * (1 / 3)) * exp(-distance)


def compute_matern_kernel(first: Array, second: Array) -> Array:
    """The Matérn 5/2 correlation between each row of `first` and each row of `second`."""
    out = np.zeros((len(first), len(second)))
    _fill_matern(as_float_array(first), as_float_array(second.T), out)
    return out
