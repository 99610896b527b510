"""`MeasureUrn` with reinforcements that are not conditional distributions."""

import pytest
from scipy import stats

import urnest as ur
from examples import NORMAL, create_smoothing_kernel


def test_measure_urn_accepts_any_reinforcement():
    p = ur.MeasureUrn(NORMAL, 2, create_smoothing_kernel).fit([1.0])
    assert p.pdf(1.2) == pytest.approx((2 * NORMAL.pdf(1.2) + stats.norm.pdf(1.2, 1, 0.3)) / 3)
    assert ur.MeasureUrn(NORMAL, 2, lambda x: {x: 3}).fit([1.0]).pmf(1.0) == pytest.approx(0.6)
