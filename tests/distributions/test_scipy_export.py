"""`to_scipy` returns a frozen distribution that agrees with the predictive."""

import pytest
from helpers import assert_mean, galaxies

import urnest as ur


@pytest.mark.parametrize("data", [galaxies(), [0, 1, 1, 2, 2, 2, 5], [True, False, False]])
def test_to_scipy_agrees_with_predictive(data):
    predictive = ur.fit(data)
    frozen = predictive.to_scipy()
    assert frozen.ppf(0.3) == pytest.approx(predictive.icdf(0.3))
    assert frozen.cdf(data[1]) == pytest.approx(predictive.cdf(data[1]))
    assert frozen.mean() == pytest.approx(predictive.mean(), rel=1e-4)
    assert_mean(frozen.rvs(2000, random_state=0), predictive.mean())
