"""Operations on arrays of weights with one row per draw."""

from typing import NamedTuple

import numpy as np

from urnest.data.validation import check_allocation_size
from urnest.distributions.quantiles import LEVEL_TOLERANCE
from urnest.errors import InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.search import search_sorted_rows

MIN_LEVEL = 5e-324
"""The smallest positive float. It replaces the level 0, so that a quantile has positive weight."""


def take_columns(rows: Array, indices: Array) -> Array:
    """Index each row by its row of `indices`. Either array may have one row for all."""
    return np.take_along_axis(rows, indices, axis=1)


def accumulate_weights(weights: Array) -> Array:
    """Return the cumulative weights of each row, from exactly 0 to exactly 1."""
    totals = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=totals[:, 1:])
    return totals / totals[:, -1:]


def compute_upper_totals(weights: Array) -> Array:
    """Return 1 − `accumulate_weights`, to relative precision."""
    return accumulate_weights(weights[:, ::-1])[:, ::-1]


def find_quantile_indices(totals: Array, levels: Array) -> Array:
    """Return the first column with weight at which `accumulate_weights` reaches each level."""
    thresholds = np.maximum(levels * (1 - LEVEL_TOLERANCE), MIN_LEVEL)
    return search_sorted_rows(totals, thresholds, inclusive=False) - 1


def sum_by_cell(cells: Array, weights: Array, cell_count: int) -> Array:
    """Return the total weight of each row in each cell."""
    size = len(weights) * cell_count
    check_allocation_size(size, f"{len(weights):,} draws on {cell_count:,} cells")
    flat_indices = np.arange(len(weights))[:, None] * cell_count + cells
    return np.bincount(flat_indices.ravel(), weights.ravel(), size).reshape(-1, cell_count)


def normalize_rows(weights: Array) -> tuple[Array, Array]:
    """Return the normalised rows and their totals. A row of zeros becomes (1, 0, 0, …)."""
    totals = weights.sum(axis=1)
    is_empty = totals == 0
    proportions = weights / np.where(is_empty, 1.0, totals)[:, None]
    proportions[is_empty, 0] = 1.0
    return proportions, totals


def check_ordered(values: Array, ndim: int) -> None:
    """Raise unless `values` is a numeric array with `ndim` dimensions, so of single numbers."""
    if values.dtype.kind not in "biuf" or values.ndim != ndim:
        raise InputTypeError(
            "a distribution function or quantile needs observations that are single numbers; "
            "use pmf for labels and apply for rows"
        )


class SortedAtoms(NamedTuple):
    """Ascending rows of k values, and the cumulative weight after 0, 1, …, k of them."""

    values: Array
    totals: Array

    def cdf(self, points: Array, *, inclusive: bool = True) -> Array:
        return take_columns(self.totals, search_sorted_rows(self.values, points, inclusive))

    def quantile(self, levels: Array) -> Array:
        return take_columns(self.values, find_quantile_indices(self.totals, levels))


def sort_atoms(values: Array, weights: Array) -> SortedAtoms:
    """Sort each row of `values`, which may be one row for all rows of `weights`."""
    check_ordered(values, 2)
    order = np.argsort(values, axis=1, kind="stable")
    totals = accumulate_weights(take_columns(weights, order))
    return SortedAtoms(take_columns(values, order).astype(float), totals)
