"""Bayesian bootstrap draws of column totals, at a cost that does not grow with the rows.

Each unit has an independent Exp(1) weight. The few units that dominate a variance get their exact
weights. The total of the others is drawn from its mean, covariance and skewness.
"""

import math
from dataclasses import dataclass

import numpy as np

from urnest.distributions.measures import aggregates_jit
from urnest.distributions.measures.aggregates_jit import EXTREME_COUNT, Accumulators
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

_MIN_EXACT_PROPORTION = 0.005
"""A kept row gets exact weights if it has this proportion of a column's sum of squares."""
_MAX_CANDIDATES_PER_COLUMN = 16 * EXTREME_COUNT
"""Merging selects the extreme rows again only once it holds this many."""
_TIE_TOLERANCE = 1e-9
_MAX_SKEWNESS = 2.0
"""That of a single unit. Only rounding error gives more."""


@dataclass(frozen=True, eq=False)
class Aggregates:
    """Power sums and extreme rows of a table. `+` gives those of two tables together."""

    count: float
    sums: Array
    products: Array
    cubes: Array
    extremes: Array
    """Of shape (columns, rows). The power sums include them."""
    extreme_counts: Array

    def __add__(self, other: Aggregates) -> Aggregates:
        rows = np.hstack([self.extremes, other.extremes])
        counts = np.append(self.extreme_counts, other.extreme_counts)
        if len(counts) > _MAX_CANDIDATES_PER_COLUMN * len(rows):
            (selection,) = aggregate_by_code(rows, counts)
            rows = selection.extremes
            counts = selection.extreme_counts
        return Aggregates(
            self.count + other.count,
            self.sums + other.sums,
            self.products + other.products,
            self.cubes + other.cubes,
            rows,
            counts,
        )

    def _separate_extremes(self, min_proportion: float) -> tuple[Aggregates, Array, Array]:
        """Return the aggregates without the extreme rows, and those rows with their counts.

        Rows that tie for the last rank stay in, so that the order of the table has no effect.
        """
        squares = self.extremes**2
        thresholds = min_proportion * self.products.diagonal()
        if squares.shape[1] >= EXTREME_COUNT:
            last_squares = np.sort(squares, axis=1)[:, -EXTREME_COUNT]
            thresholds = np.maximum(thresholds, (1 + _TIE_TOLERANCE) * last_squares)
        indices = np.flatnonzero((squares > thresholds[:, None]).any(axis=0))
        indices = indices[np.lexsort(self.extremes[::-1, indices])]
        rows = self.extremes.take(indices, axis=1)
        counts = self.extreme_counts[indices]
        terms = rows * counts
        rest = Aggregates(
            self.count - counts.sum(),
            self.sums - terms.sum(axis=1),
            self.products - terms @ rows.T,
            self.cubes - (terms * rows**2).sum(axis=1),
            rows[:, :0],
            counts[:0],
        )
        return rest, rows, counts

    def get_atoms(self) -> tuple[Array, Array]:
        """Return values and counts with the first column's extremes and first three moments."""
        first = slice(0, 1)
        column = Aggregates(
            self.count,
            self.sums[first],
            self.products[first, first],
            self.cubes[first],
            self.extremes[first],
            self.extreme_counts,
        )
        rest, rows, row_counts = column._separate_extremes(0.0)
        values, counts = match_moments(rest.count, rest.sums[0], rest.products[0, 0], rest.cubes[0])
        return np.append(rows[0], values), np.append(row_counts, counts)

    def sample_totals(self, draw_count: int, random_key: RandomKey) -> Array:
        """Return the weighted total of each column, of shape (columns, draws)."""
        rest, rows, counts = self._separate_extremes(_MIN_EXACT_PROPORTION)
        z_scores = random_key.derive("rest").sample_normals(len(rows), draw_count)
        totals = aggregates_jit.sample_exact_totals(random_key.value, rows, counts, draw_count)
        return totals + rest.sums[:, None] + _skew_noise(z_scores, rest.products, 2 * rest.cubes)


def collect_aggregates(state: Accumulators) -> list[Aggregates]:
    """Return the `Aggregates` of each code."""
    aggregates = []
    for count, sums, products, cubes, extremes in zip(*state, strict=True):
        candidates = extremes.reshape(-1, extremes.shape[-1])
        # A row may be extreme in several columns. The index 0 marks an unused rank.
        positions = {index: k for k, index in enumerate(candidates[:, -1].tolist()) if index}
        table = np.ascontiguousarray(candidates[list(positions.values())].T)
        aggregates.append(Aggregates(count, sums, products, cubes, table[:-2], table[-2]))
    return aggregates


def aggregate_by_code(
    columns: Array, counts: Array | None = None, codes: Array | None = None, code_count: int = 1
) -> list[Aggregates]:
    """Return the `Aggregates` of the rows with each int32 code. `columns` are C-ordered."""
    state = Accumulators.create(code_count, len(columns))
    codes = np.zeros(columns.shape[1], np.int32) if codes is None else codes
    aggregates_jit.add_rows(state, columns, np.empty(0) if counts is None else counts, codes)
    return collect_aggregates(state)


def match_moments(count: float, total: float, squares: float, cubes: float) -> tuple[Array, Array]:
    """Return at most two values and their counts that have these power sums."""
    if count <= 0:
        return np.empty(0), np.empty(0)
    mean = total / count
    variance = squares / count - mean**2
    if variance <= 1e-12 * squares / count:
        return np.array([mean]), np.array([count])
    half_skewness = (cubes / count - mean * (3 * variance + mean**2)) / variance**1.5 / 2
    z_scores = half_skewness + math.hypot(1, half_skewness) * np.array([-1, 1])
    return mean + math.sqrt(variance) * z_scores, count / (1 + z_scores**2)


def _skew_noise(z_scores: Array, covariance: Array, third_cumulants: Array) -> Array:
    """Correlate standard normal rows, and apply the Cornish–Fisher correction for skewness."""
    scales = np.sqrt(np.maximum(covariance.diagonal(), 0))
    divisors = np.where(scales > 0, scales, np.inf)
    correlation = (covariance / np.outer(divisors, divisors)).clip(-1, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    # The symmetric root is continuous, so that rounding error cannot change a seeded draw.
    root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) @ eigenvectors.T
    z_scores = np.einsum("jk,kd->jd", root, z_scores)
    skewness = (third_cumulants / divisors**3).clip(-_MAX_SKEWNESS, _MAX_SKEWNESS)
    quadratic = (scales * skewness / 6)[:, None]
    linear = (scales * np.sqrt(1 - skewness**2 / 18))[:, None]
    return (quadratic * z_scores + linear) * z_scores - quadratic
