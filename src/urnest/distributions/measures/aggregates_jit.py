"""One pass over rows that are stored as columns, in blocks that fit the L1 cache."""

from typing import NamedTuple

import numpy as np

from urnest.numerics.jit import Array, jit, jit_reassociate
from urnest.numerics.random import derive_key, fill_log_gammas, sample_exponential
from urnest.numerics.special import exp

BLOCK_LENGTH = 512
EXTREME_COUNT = 16
"""The number of rows of largest magnitude that are kept for each column."""


class Accumulators(NamedTuple):
    """The running aggregates of the rows with each code, which is the first axis."""

    counts: Array
    sums: Array
    products: Array
    cubes: Array
    extremes: Array
    """For each column and rank: the row's columns, its count, and its index from 1."""

    @classmethod
    def create(cls, code_count: int, width: int) -> Accumulators:
        shapes = (), (width,), (width, width), (width,), (width, EXTREME_COUNT, width + 2)
        return cls(*(np.zeros((code_count, *shape)) for shape in shapes))


@jit_reassociate
def _add_powers(state: Accumulators, code: int, columns: Array, weights: Array) -> None:
    count = 0.0
    for i in range(len(weights)):
        count += weights[i]
    state.counts[code] += count
    for j in range(len(columns)):
        total = 0.0
        square_total = 0.0
        cube_total = 0.0
        for i in range(len(weights)):
            term = weights[i] * columns[j, i]
            total += term
            square_total += term * columns[j, i]
            cube_total += term * columns[j, i] * columns[j, i]
        state.sums[code, j] += total
        state.products[code, j, j] += square_total
        state.cubes[code, j] += cube_total
        for k in range(j):
            total = 0.0
            for i in range(len(weights)):
                total += weights[i] * columns[j, i] * columns[k, i]
            state.products[code, j, k] += total
            state.products[code, k, j] += total


@jit
def _add_extremes(extremes: Array, columns: Array, weights: Array, first_row: int) -> None:
    """Insert rows into `extremes`, which are in descending order of magnitude in each column."""
    width = len(columns)
    for j in range(width):
        threshold = abs(extremes[j, -1, j])
        has_candidate = False
        for i in range(len(weights)):
            has_candidate |= (abs(columns[j, i]) > threshold) & (weights[i] > 0)
        for i in range(len(weights) if has_candidate else 0):
            if (abs(columns[j, i]) > threshold) & (weights[i] > 0):
                rank = EXTREME_COUNT - 1
                while rank and abs(extremes[j, rank - 1, j]) < abs(columns[j, i]):
                    for k in range(width + 2):
                        extremes[j, rank, k] = extremes[j, rank - 1, k]
                    rank -= 1
                for k in range(width):
                    extremes[j, rank, k] = columns[k, i]
                extremes[j, rank, width] = weights[i]
                extremes[j, rank, width + 1] = first_row + i + 1
                threshold = abs(extremes[j, -1, j])


@jit
def add_block(state: Accumulators, block: Array, counts: Array, codes: Array, start: int) -> None:
    """Add the rows from `start`, whose columns begin `block`. Empty `counts` are ones."""
    codes = codes[start : start + BLOCK_LENGTH]
    counts = counts[start : start + BLOCK_LENGTH]
    weights = np.empty(len(codes))
    for code in range(len(state.counts)):
        for i in range(len(codes)):
            weights[i] = codes[i] == code
        for i in range(len(counts)):
            weights[i] *= counts[i]
        _add_powers(state, code, block, weights)
        _add_extremes(state.extremes[code], block, weights, start)


@jit
def add_rows(state: Accumulators, columns: Array, counts: Array, codes: Array) -> None:
    block = np.empty((len(columns), min(BLOCK_LENGTH, len(codes))))
    for start in range(0, len(codes), BLOCK_LENGTH):
        for j in range(len(columns)):
            values = columns[j, start : start + BLOCK_LENGTH]
            for i in range(len(values)):
                block[j, i] = values[i]
        add_block(state, block, counts, codes, start)


@jit
def sample_exact_totals(key: int, rows: Array, counts: Array, draw_count: int) -> Array:
    """Return the column totals of `rows`, of shape (columns, rows), under Gamma(count) weights."""
    totals = np.zeros((len(rows), draw_count))
    exponentials = np.empty(draw_count, np.float32)  # twice as many fit a SIMD register
    weights = np.empty(draw_count)
    for row in range(len(counts)):
        row_key = derive_key(key, row)
        if counts[row] == 1:
            for draw in range(draw_count):
                exponentials[draw] = sample_exponential(row_key, draw)
            for draw in range(draw_count):
                weights[draw] = exponentials[draw]
        else:
            fill_log_gammas(row_key, np.full(draw_count, counts[row]), weights)
            for draw in range(draw_count):
                weights[draw] = exp(weights[draw])
        for column in range(len(rows)):
            value = rows[column, row]
            for draw in range(draw_count):
                totals[column, draw] += value * weights[draw]
    return totals
