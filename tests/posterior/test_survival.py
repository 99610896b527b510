"""Restricted means, remaining lifetimes and forecasts of events."""

import pickle

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.errors import InputError, InputTypeError
from urnest.posterior.statistics import parse_statistic

VALUES = np.array([1.0, 3, 4, 9, 12])
DURATIONS = np.random.default_rng(0).exponential(10, 200)


def fit_urn():
    return ur.BetaStacy(stats.expon(scale=10), 5).fit(DURATIONS.round(), events=DURATIONS % 1 < 0.7)


def test_statistics_of_a_bootstrap_follow_their_definitions():
    posterior = ur.bootstrap(VALUES, 50, rng=0)
    weights = posterior.pmf(VALUES).values
    limits = np.arange(20.0)
    expected_means = weights @ np.minimum(VALUES[:, None], limits)
    np.testing.assert_allclose(posterior.restricted_mean(limits).values, expected_means)
    conditional_cdf = weights[:, 2:].cumsum(axis=1) / weights[:, 2:].sum(axis=1, keepdims=True)
    expected_ends = VALUES[2:][(conditional_cdf >= 0.4).argmax(axis=1)]
    np.testing.assert_array_equal(posterior.remaining_lifetime(3, 0.4).values, expected_ends - 3)
    expected_events = 2 * conditional_cdf[:, 1] + 1
    np.testing.assert_allclose(posterior.expected_events([3, 9, 3], 6).values, expected_events)


def test_grouped_ages_match_the_sum_over_units():
    posterior = fit_urn().posterior(300, rng=0)
    ages = np.random.default_rng(1).exponential(8, 3000).clip(0, 30)
    expected = (1 - posterior.ccdf(ages + 2.5).values / posterior.ccdf(ages).values).sum(axis=1)
    errors = posterior.expected_events(ages, 2.5).values - expected
    assert np.sqrt(np.mean(errors**2)) < 0.1 * expected.std()


def test_forecast_adds_binomial_variation():
    posterior = fit_urn().posterior(rng=0)
    means = posterior.expected_events([5] * 100, 3).values
    residuals = posterior.forecast_events([5] * 100, 3).values - means
    assert residuals.mean() == pytest.approx(0, abs=0.3)
    assert residuals.var() == pytest.approx(np.mean(means * (1 - means / 100)), rel=0.1)
    assert not posterior.forecast_events([], 3).values.any()


@pytest.mark.parametrize(
    "create_posterior",
    [
        lambda: fit_urn().posterior(30, rng=0),
        lambda: ur.bootstrap(DURATIONS, 30, rng=0),
        lambda: ur.fit(DURATIONS).posterior(30, rng=0),
    ],
)
def test_parts_equal_rows_of_the_whole(create_posterior):
    posterior = create_posterior()
    for compute in (
        lambda source: source.restricted_mean([5, 9]),
        lambda source: source.remaining_lifetime([5, 9]),
        lambda source: source.expected_events([5, 9], 4),
        lambda source: source.forecast_events([5, 9], 4),
    ):
        np.testing.assert_allclose(
            compute(posterior.part(10, 20)).values, compute(posterior).values[10:20], rtol=1e-12
        )


@pytest.mark.parametrize(
    ("name", "expected"),
    [("rmst5", 10 * -np.expm1(-0.5)), ("survival5", np.exp(-0.5)), ("remaining5", 10 * np.log(2))],
)
def test_named_statistics_of_an_exponential(name, expected):
    predictive = ur.BetaStacy(stats.expon(scale=10), 1e9).fit()
    statistic = pickle.loads(pickle.dumps(parse_statistic(name)))
    assert statistic.compute_predictive_value(predictive) == pytest.approx(expected, rel=1e-5)
    draws = statistic.compute_draws(predictive.posterior(20, rng=0))
    assert draws.mean() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["rmst5", "survival5", "remaining5"])
def test_named_statistics_compare_uncensored_groups(name):
    comparison = ur.compare(DURATIONS[:100], 3 * DURATIONS[100:], statistic=name, draws=200, rng=0)
    first, second = comparison.statistics.values()
    assert second.mean() > first.mean()


def test_invalid_arguments():
    posterior = ur.bootstrap(VALUES, 20, rng=0)
    with pytest.raises(InputError, match="beyond the age 12 has probability 0"):
        posterior.remaining_lifetime(12)
    with pytest.raises(InputError, match=r"ages\[1\] is -1"):
        posterior.expected_events([1, -1], 2)
    with pytest.raises(InputError, match="period is -2"):
        posterior.forecast_events([1], -2)
    with pytest.raises(InputError, match="not a statistic"):
        parse_statistic("rmst-1")
    for data in (list("abc"), np.eye(3)):
        with pytest.raises(InputTypeError, match="single numbers"):
            ur.bootstrap(data, 20, rng=0).restricted_mean(1)
