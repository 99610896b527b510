"""Compiled binary search."""

import numpy as np
import pytest

from urnest.numerics.search import search_sorted


@pytest.mark.parametrize("size", [0, 1, 2, 3, 7, 8, 9, 500])
@pytest.mark.parametrize("side", ["left", "right"])
def test_search_sorted_agrees_with_numpy(size, side):
    rng = np.random.default_rng(size)
    rows = np.sort(rng.integers(0, 9, (2, size))) * 1.0
    queries = rng.integers(-1, 10, 3000) * 1.0
    expected = np.array([np.searchsorted(row, queries, side) for row in rows])
    row_indices = rng.integers(0, 2, len(queries))
    assert (search_sorted(rows[0], queries, None, side == "right") == expected[0]).all()
    assert (
        search_sorted(rows, queries, row_indices, side == "right")
        == np.choose(row_indices, expected)
    ).all()
