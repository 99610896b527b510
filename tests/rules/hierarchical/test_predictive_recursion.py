"""`PredictiveRecursion` and its mixing distribution."""

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.errors import InputError


def test_updates_follow_newtons_formula():
    effects, weights = np.array([0.5, 2.0, 7.0]), np.array([0.2, 0.3, 0.5])
    rule = ur.PredictiveRecursion("poisson", dict(zip(effects, weights, strict=True)), exposure=2)
    predictive = rule.fit([3, 0, 0, 9], exposure=[1, 0, 0.5, 4])
    for index, (count, exposure) in enumerate([(3, 1), (0, 0.5), (9, 4)], 1):
        joint = weights * stats.poisson.pmf(count, effects * exposure)
        weights = weights + 2 / (index + 4) * (joint / joint.sum() - weights)
    np.testing.assert_allclose(predictive.mixing().pmf(effects), weights)
    assert predictive.pmf(5) == pytest.approx(weights @ stats.poisson.pmf(5, 2 * effects))


@pytest.mark.parametrize(
    "rule",
    [
        ur.PredictiveRecursion("binomial", trials=3, grid_size=10),
        ur.PredictiveRecursion(lambda effects: stats.bernoulli(effects), {0.2: 0.5, 0.7: 0.5}),
    ],
)
def test_check_confirms_cid(rule):
    report = ur.check(rule)
    assert report.cid
    assert not report.exchangeable


def test_default_grid_recovers_two_modes_far_from_zero():
    generator = np.random.default_rng(0)
    errors = generator.uniform(5, 15, 500)
    values = generator.normal(generator.choice([1e6 - 40, 1e6 + 40], 500, p=[0.3, 0.7]), errors)
    predictive = ur.PredictiveRecursion("normal").fit(values, standard_errors=errors)
    mixing = predictive.mixing()
    draws = np.asarray(mixing.posterior(300, rng=0).cdf(1e6))
    assert draws.mean() == pytest.approx(mixing.cdf(1e6), abs=0.04)
    assert np.quantile(draws, 0.025) < 0.3 < np.quantile(draws, 0.975)
    assert mixing.cdf(1e6 + 50) - mixing.cdf(1e6 + 30) > 0.5
    predictive.update(1e6)
    assert mixing.n == 500


def test_user_likelihood_passes_contract():
    rule = ur.PredictiveRecursion(
        lambda effects: stats.expon(scale=effects), stats.lognorm(0.5), grid_size=15
    )
    ur.check_contract(rule, draws=200)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"likelihood": "gamma"}, "likelihood is 'gamma'"),
        ({"likelihood": stats.expon}, "needs base="),
        ({"likelihood": np.sqrt, "base": stats.expon()}, "frozen SciPy distribution"),
        ({"likelihood": "normal", "trials": 3}, "does not support trials="),
        ({"likelihood": "binomial", "base": stats.norm()}, "likelihood is not defined"),
        ({"likelihood": "poisson", "exposure": 0}, "exposure is 0"),
        ({"likelihood": "poisson", "exponent": 0.5}, "exponent is 0.5"),
    ],
)
def test_invalid_parameters_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        ur.PredictiveRecursion(**arguments)


@pytest.mark.parametrize("error", [-1, 0])
def test_standard_errors_must_be_positive(error):
    with pytest.raises(InputError, match=r"standard_errors\[1\]"):
        ur.PredictiveRecursion("normal").fit([1, 2], standard_errors=[1, error])
