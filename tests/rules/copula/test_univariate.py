"""The univariate copula rule agrees with the reference package and with its recursion."""

import numpy as np
import pytest
from helpers import case, galaxies
from scipy import special, stats

import urnest as ur
from urnest.numerics.special import compute_z_scores, normal_cdf


def apply_step(cdf, observed_z, rho, index):
    weight = (2 - 1 / index) / (index + 1)
    conditional_cdf = normal_cdf((compute_z_scores(cdf) - rho * observed_z) / np.sqrt(1 - rho**2))
    return cdf + weight * (conditional_cdf - cdf)


def resample_stepwise(probabilities, n, rho, draw_count, rng):
    """Take single steps, then add the remainder as a normal increment with its exact variance."""
    cdf = np.tile(probabilities[:, None], draw_count)
    stop = 12 * n + 300
    for index in range(n + 1, stop):
        cdf = apply_step(cdf, rng.normal(size=draw_count), rho, index)
    cdf = cdf.T
    owens_t = special.owens_t(special.ndtri(cdf), np.sqrt((1 - rho**2) / (1 + rho**2)))
    variance = cdf - 2 * owens_t - cdf**2
    return cdf + np.sqrt(4 / stop * variance.clip(0)) * rng.normal(size=cdf.shape)


def test_predictive_matches_the_reference_package():
    reference = case("copula_galaxies")
    inputs = reference["inputs"]
    outputs = reference["outputs_without_clipping_numpy"]
    predictive = ur.Copula(stats.norm(), inputs["rho"], orders=1).fit(inputs["y"])
    np.testing.assert_allclose(predictive.cdf(inputs["grid"]), outputs["cdf"], atol=1e-4)
    expected = np.array(outputs["logpdf"])
    is_dense = expected > np.log(1e-3)
    observed = predictive.logpdf(inputs["grid"])
    np.testing.assert_allclose(observed[is_dense], expected[is_dense], atol=0.01)


@pytest.mark.parametrize("rho, scale", [(0.3, 1), (0.99, 1), (0.9, 0.01), (0.9, 2)])
def test_cdf_matches_the_direct_recursion(rho, scale):
    values = scale * np.random.default_rng(0).normal(size=300)
    expected = special.ndtr(values)
    for index in range(len(values)):
        expected = apply_step(expected, special.ndtri(expected[index]), rho, index + 1)
    predictive = ur.Copula(stats.norm(), rho, orders=1).fit(values)
    np.testing.assert_allclose(predictive.cdf(values), expected, atol=2e-4)


@pytest.mark.parametrize(
    "n, rho, draw_count",
    [(10, 0.93, 20_000), (10, 0.5, 20_000), (100, 0.93, 12_000), (1000, 0.8, 8000)],
)
def test_posterior_matches_stepwise_resampling(n, rho, draw_count, compute_wasserstein):
    rng = np.random.default_rng(n)
    predictive = ur.Copula(stats.norm(), rho, orders=1).fit(rng.normal(size=n))
    probabilities = np.array([0.02, 0.5, 0.98] if n < 1000 else [0.02, 0.5])
    observed = np.asarray(predictive.posterior(20_000, rng=0).cdf(predictive.icdf(probabilities)))
    expected = resample_stepwise(probabilities, n, rho, draw_count, rng)
    assert compute_wasserstein(observed, expected).max() < 0.05
    underdispersed = probabilities + 0.85 * (observed - probabilities)
    assert compute_wasserstein(underdispersed, expected).max() > 0.05


def test_fit_tunes_rho_once_and_ignores_the_order():
    values = stats.zscore(galaxies())
    predictive = ur.Copula(stats.norm()).fit(values)
    rho = predictive.parameters["rho"]
    assert 0.88 < rho < 0.97
    assert predictive.rule.rho is None
    assert ur.Copula(stats.norm()).fit(values[::-1]).cdf(0.1) == predictive.cdf(0.1)
    predictive.update(values)
    assert predictive.parameters["rho"] == rho


@pytest.mark.parametrize(
    "values",
    [
        stats.zscore(galaxies()),
        np.random.default_rng(0).normal(size=60) / 100,
        (2 * np.random.default_rng(0).normal(size=150)).round() / 2,
    ],
    ids=["galaxies", "narrow", "tied"],
)
def test_tuned_rho_maximizes_the_evidence(values):
    rhos = 1 - np.geomspace(0.85, 0.002, 30)
    best = max(ur.Copula(stats.norm(), rho, orders=1).fit(values).log_evidence for rho in rhos)
    assert ur.Copula(stats.norm(), orders=1).fit(values).log_evidence > best - 0.1


def test_median_is_accurate_with_an_outlier():
    predictive = ur.Copula(stats.norm(10, 6)).fit([*range(1, 21), 1e14])
    assert 8 < predictive.icdf(0.5) < 14
    assert np.isfinite(predictive.log_evidence)
