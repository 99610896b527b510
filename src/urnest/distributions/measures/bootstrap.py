"""Dirichlet weights on the observed rows: the Bayesian bootstrap, in constant extra memory."""

import copy
import math
from functools import cached_property, partial
from typing import Self

import numpy as np

from urnest.data.labels import factorize
from urnest.distributions.measures import bootstrap_jit
from urnest.distributions.measures.base import ColumnFunction, FixedSupportMeasures
from urnest.distributions.measures.weights import check_ordered, take_columns
from urnest.numerics.arrays import as_float_array, concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.search import search_sorted_rows
from urnest.numerics.threads import run_parallel

_MIN_BLOCK_SIZE = 1024
_TIE_SEARCH_STRIDE = 64
"""A run of equal values with twice the stride's length is detected, and becomes one block."""
_MAX_EXACT_ROW_COUNT = 4096
"""Expectations on up to this many rows use the weight of every row."""
_REGULAR_BLOCK_COUNT = 256
_MIN_TAIL_BLOCK_SIZE = 32
_TAIL_BLOCK_GROWTH = 1 / 8
"""The size of a block over its distance from the nearer end. At this ratio, the variance within the
blocks of a Pareto tail is under `_MAX_OMITTED_VARIANCE`, whatever the number of rows."""
_MAX_OMITTED_VARIANCE = 1e-3
"""The proportion of an expectation's posterior variance that block means may omit."""
# The work per row, from which `run_parallel` decides whether to use threads.
_GAMMA_COST = 10.0
_EXPONENTIAL_COST = 0.5


def _compute_graded_starts(row_count: int, max_block_size: int) -> Array:
    """Return the first rows of blocks that grow geometrically from both ends to a maximum size."""
    offsets = [0]
    while offsets[-1] < row_count // 2:
        size = max(int(_TAIL_BLOCK_GROWTH * offsets[-1]), _MIN_TAIL_BLOCK_SIZE)
        offsets.append(min(offsets[-1] + min(size, max_block_size), row_count // 2))
    return np.append(offsets, row_count - np.array(offsets[1:]))


def _split_into_blocks(sorted_keys: Array, is_graded: bool) -> tuple[Array, Array]:
    """Return the first row of each block and one past the last, and which blocks are tied."""
    row_count = len(sorted_keys)
    if is_graded:
        block_size = max(_MIN_TAIL_BLOCK_SIZE, row_count // _REGULAR_BLOCK_COUNT)
        regular_starts = _compute_graded_starts(row_count, block_size)
        stride = max(_TIE_SEARCH_STRIDE, block_size // 2)  # bounds the number of tied blocks
    else:
        regular_starts = np.arange(0, row_count, max(_MIN_BLOCK_SIZE, 2 * math.isqrt(row_count)))
        stride = _TIE_SEARCH_STRIDE
    strided = sorted_keys[::stride]
    tied_keys = np.unique(strided[1:][strided[1:] == strided[:-1]])
    tie_starts = np.searchsorted(sorted_keys, tied_keys)
    tie_stops = np.searchsorted(sorted_keys, tied_keys, side="right")
    regular_starts = regular_starts[~np.isin(sorted_keys[regular_starts], tied_keys)]
    starts = np.unique(np.concatenate([regular_starts, tie_starts, tie_stops, [0, row_count]]))
    return starts, sorted_keys[starts[:-1]] == sorted_keys[starts[1:] - 1]


class BootstrapMeasures(FixedSupportMeasures):
    """Weights proportional to multiplier · Gamma(shape) on each row; both default to one."""

    def __init__(
        self,
        rows: Array,
        draw_count: int,
        random_key: RandomKey,
        shapes: Array | None = None,
        multipliers: Array | None = None,
    ) -> None:
        self.rows = np.array(rows)
        self.rows.flags.writeable = False
        self.draw_count = draw_count
        self._is_scalar = rows.dtype.kind in "biuf" and rows.ndim == 1
        if self._is_scalar:
            self._keys = self.rows.astype(np.float64, copy=False)
        else:
            codes = np.arange(len(rows)) if rows.ndim > 1 else factorize(rows)[1]
            self._keys = codes.astype(np.float64)
        self._sorted_keys = np.sort(self._keys)

        is_large = len(rows) > _MAX_EXACT_ROW_COUNT
        self._uses_block_means = is_large and self._is_scalar and multipliers is None
        starts, is_tied = _split_into_blocks(self._sorted_keys, self._uses_block_means)
        block_sizes = np.diff(starts)
        if shapes is None or (shapes == 1).all():
            row_shapes = np.empty(0)
            block_shapes = block_sizes.astype(np.float64)
        else:
            row_shapes = shapes[self._order]
            block_shapes = np.add.reduceat(row_shapes, starts[:-1])
        # A tied block needs the weights of its rows only to apply their multipliers.
        split_sizes = block_sizes[~is_tied] if multipliers is None else block_sizes
        self._layout = bootstrap_jit.Layout(
            key=random_key.value,
            starts=starts,
            block_shapes=block_shapes,
            is_tied=is_tied,
            row_shapes=row_shapes,
            multipliers=np.empty(0) if multipliers is None else multipliers[self._order],
            max_split_size=int(split_sizes.max(initial=1)),
        )
        self._row_cost = _GAMMA_COST if len(row_shapes) else _EXPONENTIAL_COST
        self._split_row_count = int(split_sizes.sum())

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self._keys, kind="stable")

    @property
    def _support(self) -> Array:
        return self.rows

    def _compute_weights(self, start: int, stop: int) -> Array:
        weights = np.empty((stop - start, len(self.rows)))
        bootstrap_jit.fill_weights(self._layout, start, self._order, weights)
        return weights

    def slice_draws(self, start: int, stop: int) -> Self:
        clone: Self = copy.copy(self)
        clone.draw_count = stop - start
        clone._layout = self._layout._replace(first_draw=self._layout.first_draw + start)
        return clone

    def expect(self, function: ColumnFunction) -> Array:
        if self._is_scalar:
            sorted_rows = self._sorted_keys.astype(self.rows.dtype)
        else:
            sorted_rows = self.rows[self._order]
        columns = np.array(function(sorted_rows).T, np.float64, order="C")
        out = np.zeros((self.draw_count, len(columns)))
        means, is_split = self._summarize_blocks(columns)
        row_count = self._split_row_count
        if self._uses_block_means:
            row_count = int(np.diff(self._layout.starts) @ is_split.any(axis=1))
        run_parallel(
            partial(bootstrap_jit.fill_sums, self._layout, columns, means, is_split, out),
            self.draw_count,
            100 + _GAMMA_COST * len(means) + row_count * (self._row_cost + 0.2 * len(columns)),
        )
        return out

    def _summarize_blocks(self, columns: Array) -> tuple[Array, Array]:
        """Return each block's mean in each column, and whether it needs its rows' weights."""
        means = np.ascontiguousarray(columns[:, self._layout.starts[:-1]].T)
        is_split = np.repeat(~self._layout.is_tied[:, None], len(columns), axis=1)
        if not self._uses_block_means:
            return means, is_split
        for index, column in enumerate(columns):
            block_means, proportions = bootstrap_jit.decompose_variance(self._layout, column)
            if np.isfinite(proportions).all():
                order = np.argsort(proportions, kind="stable")
                is_split[order, index] = np.cumsum(proportions[order]) > _MAX_OMITTED_VARIANCE
                means[:, index] = block_means
        return means, is_split

    def _query_cumulative_weights(self, queries: Array, *, invert: bool) -> Array:
        """Return the weight before each sorted row or, with `invert`, the row at each weight."""
        order = np.argsort(queries, axis=1)
        sorted_queries = as_float_array(take_columns(queries, order))
        out = np.empty((self.draw_count, queries.shape[1]))
        row_count = self._split_row_count
        if not len(self._layout.multipliers):
            row_count = min(self._layout.max_split_size * queries.shape[1], row_count)
        run_parallel(
            partial(bootstrap_jit.fill_cumulative, self._layout, sorted_queries, invert, out),
            self.draw_count,
            _GAMMA_COST * len(self._layout.is_tied) + row_count * (1 + self._row_cost),
        )
        return take_columns(out, np.argsort(order, axis=1))

    def _find_sorted_rows(self, levels: Array) -> Array:
        return self._query_cumulative_weights(levels, invert=True).astype(np.int64)

    def _encode_points(self, points: Array) -> Array:
        """Return the key of each point. A point that equals no row gets a key that no row has."""
        if self._is_scalar and points.dtype.kind in "biuf":
            return points
        known = np.unique(self._sorted_keys) if self._is_scalar else self.rows
        codes = factorize(concatenate_values([known, points]))[1][len(known) :]
        return np.append(known, np.inf)[codes.clip(0, len(known))] if self._is_scalar else codes

    def cdf(self, points: Array) -> Array:
        check_ordered(self.rows, 1)
        ranks = search_sorted_rows(self._sorted_keys[None], points, inclusive=True)
        return self._query_cumulative_weights(ranks, invert=False)

    def quantile(self, levels: Array) -> Array:
        check_ordered(self.rows, 1)
        # The level 2 selects the last row even if rounding makes an earlier total reach 1.
        return self._sorted_keys[self._find_sorted_rows(np.where(levels < 1, levels, 2.0))]

    def pmf(self, points: Array) -> Array:
        if self.rows.ndim > 1:
            return self.expect(lambda rows: (rows[:, None] == points).all(axis=2))
        keys = self._encode_points(points)
        starts = np.searchsorted(self._sorted_keys, keys, side="left")
        stops = np.searchsorted(self._sorted_keys, keys, side="right")
        totals = self._query_cumulative_weights(np.append(starts, stops)[None], invert=False)
        start_totals, stop_totals = np.hsplit(totals, 2)
        return np.maximum(stop_totals - start_totals, 0.0)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        levels = generator.random((self.draw_count, size))
        return self.rows[self._order[self._find_sorted_rows(levels)]]
