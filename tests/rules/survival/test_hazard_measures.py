"""Neutral-to-the-right draws: merged blocks, and the agreement of their statistics."""

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.rules.survival import cells


def fit_censored(size):
    generator = np.random.default_rng(0)
    ends, censoring_times = generator.exponential(8, (2, size))
    ends[: size // 10] = 3.0
    rule = ur.BetaStacy(stats.expon(scale=10), 2)
    return rule.fit(np.minimum(ends, censoring_times), events=ends <= censoring_times)


def test_blocks_keep_the_first_two_moments():
    generator = np.random.default_rng(0)
    edges = np.append(0, generator.exponential(1e-3, 3000).cumsum())
    exact = cells.HazardCells(edges, generator.uniform(1, 500, 3000))
    merged = cells._merge_cells(exact, 2990)

    def compute_second_moments(hazard_cells):
        ending, surviving = hazard_cells.compute_shapes().reshape(2, -1)
        return np.append(1, stats.beta(surviving, ending).moment(2).cumprod())

    assert len(merged.edges) < 256
    expected = compute_second_moments(exact)[np.searchsorted(edges, merged.edges)]
    np.testing.assert_allclose(compute_second_moments(merged), expected, rtol=1e-9)


def test_blocks_match_exact_draws(monkeypatch):
    predictive = fit_censored(1200)
    merged = predictive.posterior(3000, rng=0)
    assert merged.measures._hazards.shape[1] < 280
    monkeypatch.setattr(cells, "MAX_EXACT_CELLS", 10_000)
    exact = predictive.posterior(3000, rng=1)
    for compute in (
        lambda posterior: posterior.ccdf([0.1, 3, 10, 20, 40]),
        lambda posterior: posterior.pmf([3]),
        lambda posterior: posterior.restricted_mean([12]),
        lambda posterior: posterior.remaining_lifetime([10]),
    ):
        assert stats.ks_2samp(compute(merged).values, compute(exact).values).pvalue.min() > 1e-3


def test_statistics_refer_to_the_same_draws():
    posterior = fit_censored(30).posterior(20, rng=0)
    grid = np.linspace(0, 12, 12_001)
    survivals = posterior.ccdf((grid[1:] + grid[:-1]) / 2).values
    areas = survivals.sum(axis=1) / 1000
    np.testing.assert_allclose(posterior.restricted_mean(12).values, areas, atol=5e-4)
    np.testing.assert_allclose(
        posterior.restricted_mean(np.inf).values, posterior.apply(np.dot).values, rtol=1e-6
    )
    slopes = (posterior.cdf(4.2 + 1e-6) - posterior.cdf(4.2)).values / 1e-6
    np.testing.assert_allclose(posterior.pdf(4.2).values, slopes, rtol=1e-4, atol=1e-8)
    ends = 2 + posterior.remaining_lifetime(2, 0.3).values
    targets = 0.7 * posterior.ccdf(2).values
    assert (np.diag(posterior.ccdf(ends + 1e-9).values) <= targets).all()
    assert (np.diag(posterior.ccdf(ends - 1e-9).values) >= targets).all()


def test_mean_of_the_draws_is_the_predictive_between_knots():
    predictive = fit_censored(10)
    times = np.array([0.01, 1.234, 7.7, 33.3])
    survivals = predictive.posterior(10_000, rng=0).ccdf(times).values
    errors = (survivals.mean(axis=0) - predictive.ccdf(times)) / stats.sem(survivals)
    assert errors == pytest.approx(0, abs=4)
