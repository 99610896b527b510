"""Binary searches that run on all cores."""

from functools import partial

import numpy as np

from urnest.numerics.arrays import as_float_array, as_float_vector
from urnest.numerics.jit import Array, jit, jit_inline
from urnest.numerics.threads import run_parallel

_BLOCK_SIZE = 1024
"""The number of queries whose searches are interleaved; they fit the L1 cache."""


@jit_inline
def _count_preceding(row: Array, index: int, query: float, inclusive: bool) -> int:
    entry = row[np.uint64(index)]
    return np.int64((entry < query) | (inclusive & (entry == query)))  # type: ignore[return-value]


@jit_inline
def compute_rank(row: Array, query: float, inclusive: bool) -> int:
    """The number of entries of an ascending `row` that are < `query`, or ≤ if `inclusive`."""
    low = 0
    size = len(row) + 1
    while size > 1:
        half = size >> 1
        low += half * _count_preceding(row, low + half - 1, query, inclusive)
        size -= half
    return low


@jit
def fill_ranks(row: Array, queries: Array, inclusive: bool, out: Array) -> None:
    """`compute_rank` of many queries, with the searches interleaved and branch-free."""
    for k in range(len(queries)):
        out[k] = 0
    size = len(row) + 1
    while size > 1:
        half = size >> 1
        for k in range(len(queries)):
            out[k] += half * _count_preceding(row, out[k] + half - 1, queries[k], inclusive)
        size -= half


@jit
def _fill_row_ranks(
    rows: Array,
    row_indices: Array,
    queries: Array,
    inclusive: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    if len(row_indices):
        for k in range(start, stop):
            out[k] = compute_rank(rows[row_indices[k]], queries[k], inclusive)
        return
    for block_start in range(start, stop, _BLOCK_SIZE):
        block_stop = min(block_start + _BLOCK_SIZE, stop)
        fill_ranks(rows[0], queries[block_start:block_stop], inclusive, out[block_start:block_stop])


def search_sorted(
    rows: Array, queries: Array, row_indices: Array | None = None, inclusive: bool = False
) -> Array:
    """`searchsorted` in one ascending row, or of `queries[k]` in `rows[row_indices[k]]`."""
    table = as_float_array(np.atleast_2d(rows))
    row_indices = np.empty(0, np.int64) if row_indices is None or len(table) == 1 else row_indices
    out = np.empty(np.size(queries), np.int64)
    fill = partial(_fill_row_ranks, table, row_indices, as_float_vector(queries), inclusive, out)
    run_parallel(fill, len(out), cost=20)
    return out.reshape(np.shape(queries))


def search_sorted_rows(rows: Array, queries: Array, inclusive: bool) -> Array:
    """`searchsorted` row by row; either argument may have one row for all."""
    if len(rows) == 1:
        return search_sorted(rows, queries, None, inclusive)
    queries = np.broadcast_to(queries, (len(rows), queries.shape[1]))
    return search_sorted(rows, queries, np.arange(len(rows)).repeat(queries.shape[1]), inclusive)
