"""Clustered draws that are evaluated in chunks agree with their individual atoms."""

import numpy as np
import pytest

from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import MAX_CHUNK_WEIGHTS
from urnest.distributions.measures.designs import ClusteredMeasures

DRAW_COUNT = 25
CLUSTER_COUNT = 7


@pytest.mark.parametrize("row_count", [20, MAX_CHUNK_WEIGHTS // 10, MAX_CHUNK_WEIGHTS + 1])
@pytest.mark.parametrize("query_row_count", [1, DRAW_COUNT])
def test_cdf_and_quantile_match_atoms_of_each_draw(row_count, query_row_count):
    rng = np.random.default_rng(0)
    clusters = AtomicMeasures(
        np.arange(CLUSTER_COUNT).reshape(1, -1, 1), rng.dirichlet([1] * CLUSTER_COUNT, DRAW_COUNT)
    )
    values = rng.random(row_count).round(3)
    cluster_indices = rng.integers(CLUSTER_COUNT, size=row_count)
    measures = ClusteredMeasures(clusters, cluster_indices, values, rng.random(row_count))
    expected = AtomicMeasures(values[None], np.array([w for _, w in measures.iterate_draws()]))
    queries = rng.random((query_row_count, 3))
    np.testing.assert_allclose(measures.cdf(queries), expected.cdf(queries))
    np.testing.assert_array_equal(measures.quantile(queries), expected.quantile(queries))
