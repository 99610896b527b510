"""The monotone rational quadratic spline."""

import numpy as np

from urnest.numerics import spline


def test_spline_is_monotone_and_invertible_for_any_slopes():
    rng = np.random.default_rng(0)
    curve = np.cumsum(rng.random(30)), np.cumsum(rng.random(30)), np.exp(3 * rng.normal(size=30))
    x = np.linspace(curve[0][0], curve[0][-1], 5000)
    heights, slopes = spline.evaluate_spline(*curve, x)
    assert (np.diff(heights) > 0).all()
    assert (slopes > 0).all()
    np.testing.assert_allclose(spline.invert_spline(*curve, heights), x, atol=1e-8)
