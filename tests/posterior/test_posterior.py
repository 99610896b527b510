"""The statistics of a posterior are consistent with each other and with closed forms."""

import math

import numpy as np
import pytest
from helpers import assert_moments
from scipy import integrate, stats

import urnest as ur

VALUES = np.random.default_rng(0).gamma(3, size=60)
PREDICTIVES = {
    "smooth": lambda: ur.fit(VALUES, support=(0, None)),
    "copula": lambda: ur.Copula(stats.gamma(2), 0.8).fit(VALUES),
    "bins": lambda: ur.Dirichlet(stats.gamma(2), 3, ur.Bins([1, 2, 4])).fit(VALUES),
    "zero-inflated": lambda: ur.fit(np.where(VALUES < 2, 0, VALUES), support=(0, None)),
    "urn": lambda: ur.Dirichlet(stats.gamma(2), 3).fit(VALUES),
    "counts": lambda: ur.fit(VALUES.round()),
}
LOSSES = stats.pareto(1.5).rvs(2000, random_state=0)


@pytest.mark.parametrize("name", PREDICTIVES)
def test_statistics_describe_the_same_draws(name):
    posterior = PREDICTIVES[name]().posterior(20, rng=0)
    grid = np.append(np.linspace(0, 20, 40_001), np.geomspace(20.001, 1e4, 2000))
    tails = np.asarray(posterior.ccdf(grid))
    np.testing.assert_allclose(integrate.trapezoid(tails, grid), posterior.mean(), rtol=2e-3)
    np.testing.assert_allclose(
        posterior.apply(lambda values, weights: weights @ values), posterior.mean()
    )
    np.testing.assert_allclose(
        posterior.expect(lambda value: value * value) - posterior.mean() ** 2, posterior.variance()
    )
    np.testing.assert_allclose(
        grid[(tails <= 0.3).argmax(axis=1)], posterior.quantile(0.7), atol=6e-4
    )
    if name in ("smooth", "copula", "bins", "zero-inflated"):
        inner_grid = grid[2000:10_001]
        masses = integrate.trapezoid(np.asarray(posterior.pdf(inner_grid)), inner_grid)
        np.testing.assert_allclose(masses, tails[:, 2000] - tails[:, 10_000], atol=3e-4)


@pytest.mark.parametrize("name", PREDICTIVES)
def test_draws_do_not_depend_on_threads_or_later_updates(name, monkeypatch):
    results = []
    for thread_count in ("1", "2", "5"):
        monkeypatch.setenv("URNEST_THREADS", thread_count)
        predictive = PREDICTIVES[name]()
        posterior = predictive.posterior(1001, rng=3)
        predictive.update([3.0] * int(thread_count))
        results.append(
            np.column_stack([posterior.mean(), posterior.median(), posterior.cdf([1, 2])])
        )
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("function", [np.log, math.log, lambda value: value**0.5])
def test_undefined_statistic_error_suggests_support(function):
    with pytest.raises(ValueError, match="support="):
        ur.fit(VALUES - 3).posterior(10).expect(function)


def test_global_generator_is_untouched():
    initial_state = np.random.get_state()[1].copy()  # noqa: NPY002
    predictive = ur.Dirichlet(stats.norm()).fit(VALUES)
    predictive.sample(5)
    predictive.simulate(2, 2)
    predictive.posterior(10).mean()
    np.testing.assert_array_equal(np.random.get_state()[1], initial_state)  # noqa: NPY002


def test_expected_shortfall_matches_closed_form():
    posterior = ur.fit(stats.expon().rvs(200_000, random_state=0)).posterior(200, rng=0)
    low, high = posterior.expected_shortfall(0.99).interval(0.99)
    assert low < 1 + np.log(100) < high < low + 0.25
    two_point_posterior = ur.bootstrap([0, 10], rng=0)
    np.testing.assert_allclose(
        two_point_posterior.expected_shortfall(0.5),
        np.minimum(2 * two_point_posterior.mean().values, 10),
    )


@pytest.mark.parametrize("steps", [3, 10**6])
def test_total_includes_posterior_and_sampling_variance(steps):
    values = np.arange(40.0)
    variance = values.var() * steps * (steps + 40) / 41
    assert_moments(ur.bootstrap(values, rng=0).total(steps), steps * values.mean(), variance)


def test_tail_beyond_maximum_is_flagged_as_extrapolated():
    exceedance = f"above{1.5 * LOSSES.max():.0f}"
    result = ur.estimate(LOSSES, ["above10", exceedance, "es0.9", "q0.9999", "total30"], rng=0)
    rows = result.groups[0].rows
    assert [row.extrapolated for row in rows] == [False, True, False, True, False]
    assert rows[0].low < 10**-1.5 < rows[0].high
    assert 1e-5 < rows[1].estimate < 1e-3
    assert "Extrapolated" in repr(result)
