"""Vectorised bisection."""

import numpy as np
import pytest

from urnest.numerics.roots import bisect_bracket, find_first_float, find_first_index


@pytest.mark.parametrize("stop", range(18))
def test_find_first_index_finds_every_threshold_without_leaving_range(stop):
    thresholds = np.arange(stop + 1)

    def is_reached(indices):
        assert ((indices >= 0) & (indices < stop)).all()
        return indices >= thresholds

    assert find_first_index(is_reached, stop, thresholds.shape).tolist() == thresholds.tolist()


def test_find_first_float_is_exact_at_every_magnitude():
    thresholds = np.array([-1.7e308, -1.0, -5e-324, 0.0, 5e-324, 0.1, 1.7e308, np.inf])
    observed = find_first_float(lambda x: x >= thresholds, thresholds.shape)
    assert observed.tolist() == thresholds.tolist()


def test_bisect_bracket_halves_width_at_each_step():
    squares = np.array([2.0, 3.0])
    low, high = bisect_bracket(lambda x: x * x >= squares, np.zeros(2), np.full(2, 2.0), 20)
    assert (high - low == 2.0**-19).all()
    assert ((low < np.sqrt(squares)) & (np.sqrt(squares) <= high)).all()
