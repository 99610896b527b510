"""Dirichlet weights on many rows, generated on demand instead of stored.

The sorted rows are divided into blocks. A draw first splits its mass among the blocks, then within
only those that a statistic needs. By the Dirichlet's aggregation property, this is exact.
An expectation on a large sample also skips the blocks within which it has negligible variance.
"""

from typing import NamedTuple

import numpy as np

from urnest.numerics.jit import Array, jit, jit_reassociate
from urnest.numerics.linear import dot
from urnest.numerics.random import derive_key, fill_dirichlet, sample_exponential, sum_values


class Layout(NamedTuple):
    """The blocks of rows, and the parameters of their weights."""

    key: int
    starts: Array
    """The first row of each block, and one past the last."""
    block_shapes: Array
    """The Dirichlet parameter of each block."""
    is_tied: Array
    """Whether all rows of a block are equal, so that most statistics need only its total."""
    row_shapes: Array
    """The Dirichlet parameter of each row; empty if all are one."""
    multipliers: Array
    """A factor on each row's weight; empty if there is none."""
    max_split_size: int
    """The size of the largest block whose rows' weights a statistic can need."""
    first_draw: int = 0


@jit_reassociate
def _fill_exponentials(key: int, out: Array) -> float:
    """Fill `out` with standard exponential variates, and return their sum."""
    variates = np.empty(len(out), np.float32)  # a loop without float64 has twice the SIMD width
    for i in range(len(out)):
        variates[i] = sample_exponential(key, i)
    total = 0.0
    for i in range(len(out)):
        out[i] = variates[i]
        total += out[i]
    return total


@jit
def _split_block(layout: Layout, draw: int, block: int, out: Array) -> tuple[float, float]:
    """Fill `out` with a block's unscaled weights; return their sum without and with multipliers."""
    first = layout.starts[block]
    key = derive_key(derive_key(layout.key, 2 * (layout.first_draw + draw)), block)
    if len(layout.row_shapes):
        fill_dirichlet(key, layout.row_shapes[first : first + len(out)], out)
        total = 1.0
    else:
        total = _fill_exponentials(key, out)
    if not len(layout.multipliers):
        return total, total
    multipliers = layout.multipliers[first : first + len(out)]
    for i in range(len(out)):
        out[i] *= multipliers[i]
    return total, sum_values(out)


@jit
def _split_draw(layout: Layout, draw: int, masses: Array, buffer: Array) -> None:
    """Fill `masses` with the weight of each block."""
    if len(masses) == 1:
        masses[0] = 1.0
        return
    key = derive_key(layout.key, 2 * (layout.first_draw + draw) + 1)
    fill_dirichlet(key, layout.block_shapes, masses)
    if len(layout.multipliers):
        for block in range(len(masses)):
            size = layout.starts[block + 1] - layout.starts[block]
            total, multiplied_total = _split_block(layout, draw, block, buffer[:size])
            masses[block] *= multiplied_total / total
        scale = 1 / sum_values(masses)
        for block in range(len(masses)):
            masses[block] *= scale


@jit_reassociate
def decompose_variance(layout: Layout, column: Array) -> tuple[Array, Array]:
    """Return each block's mean, and the proportion of the column's variance that is within it."""
    means = column[layout.starts[:-1]]
    squares = np.zeros(len(means))
    scale = 0.0  # keeps the squares in range
    for value in column:
        scale = max(scale, abs(value - column[0]))
    if scale == 0:
        return means, squares
    has_shapes = len(layout.row_shapes) > 0
    for block in range(len(means)):
        if layout.is_tied[block]:
            continue
        rows = range(layout.starts[block], layout.starts[block + 1])
        total = 0.0
        for row in rows:
            total += (layout.row_shapes[row] if has_shapes else 1.0) * (column[row] - means[block])
        means[block] += total / layout.block_shapes[block]
        total = 0.0
        for row in rows:
            deviation = (column[row] - means[block]) / scale
            total += (layout.row_shapes[row] if has_shapes else 1.0) * deviation**2
        squares[block] = total
    deviations = (means - column[0]) / scale
    deviations -= (layout.block_shapes * deviations).sum() / layout.block_shapes.sum()
    return means, squares / (squares.sum() + (layout.block_shapes * deviations**2).sum())


@jit
def fill_sums(
    layout: Layout, columns: Array, means: Array, is_split: Array, out: Array, start: int, stop: int
) -> None:
    """Add each draw's weighted sum of each column to `out`.

    `means` and `is_split` have shape (blocks, columns). A block that is not split has its mean.
    """
    masses = np.empty(len(layout.is_tied))
    buffer = np.empty(layout.max_split_size)
    for draw in range(start, stop):
        _split_draw(layout, draw, masses, buffer)
        for block in range(len(masses)):
            first = layout.starts[block]
            end = layout.starts[block + 1]
            total = -1.0  # negative until a column needs the weights of the rows
            for column in range(len(columns)):
                if not is_split[block, column]:
                    out[draw, column] += masses[block] * means[block, column]
                    continue
                weights = buffer[: end - first]
                if total < 0:
                    _, total = _split_block(layout, draw, block, weights)
                scale = masses[block] / total
                out[draw, column] += scale * dot(weights, columns[column, first:end])


@jit
def fill_weights(layout: Layout, start: int, order: Array, out: Array) -> None:
    """Fill `out` with the weights of the draws from `start` on. `order` sorts the rows."""
    masses = np.empty(len(layout.is_tied))
    buffer = np.empty(len(order))
    for k in range(len(out)):
        _split_draw(layout, start + k, masses, buffer)
        for block in range(len(masses)):
            first = layout.starts[block]
            size = layout.starts[block + 1] - first
            _, total = _split_block(layout, start + k, block, buffer[:size])
            scale = masses[block] / total
            for i in range(size):
                out[k, np.uint64(order[first + i])] = buffer[i] * scale


@jit
def fill_cumulative(
    layout: Layout, queries: Array, invert: bool, out: Array, start: int, stop: int
) -> None:
    """Fill `out` with the weight before each row or, with `invert`, the first row at each weight.

    Each row of `queries` is ascending, so that a draw passes over its blocks once.
    """
    masses = np.empty(len(layout.is_tied))
    buffer = np.empty(layout.max_split_size)
    for draw in range(start, stop):
        _split_draw(layout, draw, masses, buffer)
        block = 0
        block_cdf = 0.0  # the weight before the block
        row = 0
        row_total = 0.0  # the unscaled weight before the row, within the block
        scale = 0.0
        is_split = False
        for k in range(queries.shape[1]):
            query = queries[draw % len(queries), k]
            while block + 1 < len(masses) and (
                block_cdf + masses[block] < query if invert else layout.starts[block + 1] <= query
            ):
                block_cdf += masses[block]
                block += 1
                row = 0
                row_total = 0.0
                is_split = False
            first = layout.starts[block]
            size = layout.starts[block + 1] - first
            if not invert and query >= first + size:
                out[draw, k] = 1.0
                continue
            if not is_split and not layout.is_tied[block]:
                _, total = _split_block(layout, draw, block, buffer[:size])
                scale = masses[block] / total
                is_split = True
            while is_split and row + 1 < size:
                if (
                    block_cdf + scale * (row_total + buffer[row]) >= query
                    if invert
                    else first + row >= query
                ):
                    break
                row_total += buffer[row]
                row += 1
            out[draw, k] = first + row if invert else min(block_cdf + scale * row_total, 1.0)
