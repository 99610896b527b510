"""Bootstrap draws for sampling designs: clusters, pairs and strata."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched

import numpy as np

from urnest.distributions.measures.base import MAX_CHUNK_WEIGHTS, ColumnFunction, RandomMeasures
from urnest.distributions.measures.weights import SortedAtoms, accumulate_weights, check_ordered
from urnest.distributions.quantiles import LEVEL_TOLERANCE
from urnest.numerics.arrays import concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.roots import find_first_index


class ClusteredMeasures(RandomMeasures):
    """Draws in which a row's weight is its fixed weight times the random weight of its cluster.

    `clusters` are draws on one column that holds 0, 1, …. Groups that share them are paired.
    """

    has_vectorized_cdf = False

    def __init__(
        self, clusters: RandomMeasures, cluster_indices: Array, values: Array, weights: Array
    ) -> None:
        self.draw_count = clusters.draw_count
        self._clusters = clusters
        self._cluster_indices = cluster_indices
        self._values = values
        self._weights = weights

    def expect(self, function: ColumnFunction) -> Array:
        weighted = function(self._values) * self._weights[:, None]
        columns = np.column_stack([self._weights, weighted])

        def sum_by_cluster(clusters: Array) -> Array:
            sums = [np.bincount(self._cluster_indices, terms, len(clusters)) for terms in columns.T]
            return np.column_stack(sums)[clusters[:, 0].astype(np.int64)]

        total_weights, totals = np.hsplit(self._clusters.expect(sum_by_cluster), [1])
        return totals / total_weights

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        _, cluster_weights = self._clusters.get_atoms(draw)
        weights = cluster_weights[self._cluster_indices] * self._weights
        return self._values, weights / weights.sum()

    @cached_property
    def _order(self) -> Array:
        check_ordered(self._values, 1)
        return np.argsort(self._values)

    def _iterate_sorted_chunks(self) -> Iterator[SortedAtoms]:
        values = self._values[self._order][None].astype(float)
        cluster_indices = self._cluster_indices[self._order]
        row_weights = self._weights[self._order]
        chunk_size = max(MAX_CHUNK_WEIGHTS // len(row_weights), 1)
        for draws in batched(self._clusters.iterate_draws(), chunk_size, strict=False):
            cluster_weights = np.array([weights for _, weights in draws])
            weights = cluster_weights.take(cluster_indices, axis=1) * row_weights
            yield SortedAtoms(values, accumulate_weights(weights))

    def pmf(self, points: Array) -> Array:
        return self.expect(lambda values: values[:, None] == points)


class StratifiedMeasures(RandomMeasures):
    """A mixture of strata with fixed proportions. Each stratum has the same values in all draws."""

    def __init__(self, strata: Sequence[RandomMeasures], proportions: Array) -> None:
        self.draw_count = strata[0].draw_count
        self.has_vectorized_cdf = all(stratum.has_vectorized_cdf for stratum in strata)
        self._strata = strata
        self._proportions = proportions

    def _average_strata(self, results: list[Array]) -> Array:
        return np.tensordot(self._proportions, results, axes=1)

    def expect(self, function: ColumnFunction) -> Array:
        return self._average_strata([stratum.expect(function) for stratum in self._strata])

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        values, weights = zip(*(stratum.get_atoms(draw) for stratum in self._strata), strict=True)
        masses = list(map(np.multiply, self._proportions, weights, strict=True))
        return concatenate_values(values), np.concatenate(masses)

    def cdf(self, points: Array) -> Array:
        return self._average_strata([stratum.cdf(points) for stratum in self._strata])

    def pmf(self, points: Array) -> Array:
        return self._average_strata([stratum.pmf(points) for stratum in self._strata])

    def quantile(self, levels: Array) -> Array:
        if not self.has_vectorized_cdf:
            return super().quantile(levels)
        candidates = np.unique(self.get_atoms(0)[0])
        thresholds = levels * (1 - LEVEL_TOLERANCE)
        ranks = find_first_index(
            lambda indices: self.cdf(candidates[indices]) >= thresholds,
            len(candidates) - 1,
            (self.draw_count, levels.shape[1]),
        )
        return candidates[ranks]
