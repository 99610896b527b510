"""The rule that `fit` selects, and the accuracy of its predictive."""

import numpy as np
import pytest
from helpers import assert_mean, galaxies
from scipy import integrate, stats

import urnest as ur


@pytest.mark.parametrize(
    "data, expected",
    [
        (np.random.default_rng(0).normal(size=100), "Smooth density for measurements"),
        (galaxies(), "Smooth density for measurements"),
        (
            np.random.default_rng(0).normal(size=300).round(1),
            "Smooth density for measurements rounded to 0.1",
        ),
        (
            np.random.default_rng(0).normal(170, 7, 500).round(),
            "Smooth density for measurements rounded to 1",
        ),
        (np.random.default_rng(0).poisson(0.2, 100), "Smoothed urn for counts"),
        (np.random.default_rng(0).poisson(40, 100), "Smoothed urn for counts"),
        (np.random.default_rng(0).negative_binomial(2, 0.05, 1000), "Smoothed urn for counts"),
        ([0] * 8 + [10, 30], "Smooth density for measurements, with a spike at 0"),
        ([0] * 8 + [12, 35], "Smooth density for measurements, with a spike at 0"),
        (
            np.random.default_rng(0).normal(size=200).clip(None, 1),
            "Smooth density for measurements, with a spike at 1",
        ),
        (
            [9.99, 19.99, 49.99] * 30,
            "Smoothed urn for 3 levels from 9.99 to 49.99",
        ),
        ([True, False, True], "Dirichlet urn, concentration 1"),
        (["yes", "yes"], "Dirichlet urn, concentration 1"),
    ],
)
def test_description_names_selected_rule(data, expected):
    assert ur.fit(data).description == expected


def test_kind_overrides_inference():
    x = [1, 2, 2, 3, 3, 3, 4]
    assert ur.fit(x, kind="labels").pmf(5) == 0 < ur.fit(x, kind="counts").pmf(5)
    assert ur.fit(x, kind="measurements").pdf(2.5) > 0.1


def test_data_without_events_get_jeffreys_posterior():
    rates = np.asarray(ur.fit([False] * 20).posterior(rng=0).mean())
    assert stats.kstest(rates, stats.beta(0.5, 20.5).cdf).pvalue > 1e-4


def test_zero_inflated_data_get_atom():
    predictive = ur.fit([0] * 8 + [10, 30])
    assert predictive.pmf(0) == pytest.approx(8.5 / 11)
    assert predictive.icdf(0.5) == 0
    assert_mean(predictive.posterior(rng=0).pmf(0), 8.5 / 11)


@pytest.mark.parametrize("value", [4, 2.5, -3.0, 1e-200])
def test_constant_data_concentrate(value):
    predictive = ur.fit([value] * 4)
    assert predictive.pmf(value) > 0.75
    assert predictive.posterior(rng=0).median().interval(0.8) == (value, value)


@pytest.mark.parametrize("factor", [1000, 1e-290, 1e290])
def test_fit_is_scale_equivariant(factor):
    x = np.array([1.13, 2.41, 4.07, 7.62, 11.38])
    levels = [0.05, 0.5, 0.95]
    predictive = ur.fit(x)
    scaled = ur.fit(x * factor)
    np.testing.assert_allclose(scaled.icdf(levels), predictive.icdf(levels) * factor, rtol=1e-6)
    np.testing.assert_allclose(
        scaled.logpdf(x * factor), predictive.logpdf(x) - np.log(factor), atol=1e-6
    )
    assert 0.3 < scaled.posterior(rng=0).std().median() / factor / x.std() < 3


def test_fit_is_shift_equivariant():
    x = np.random.default_rng(0).normal(size=200)
    np.testing.assert_allclose(
        ur.fit(x + 1e9).icdf([0.1, 0.9]) - 1e9, ur.fit(x).icdf([0.1, 0.9]), atol=0.01
    )


@pytest.mark.parametrize("support", [(0, None), (0, 4)])
def test_support_contains_all_mass(support):
    predictive = ur.fit([0, 0.1, 0.2, 0.3, 0.5, 1, 4], support=support)
    assert predictive.cdf(-1e-9) == predictive.pdf(-1e-9) == 0
    assert np.isfinite(predictive.logpdf([0, 4])).all()
    grid = np.append(0, np.geomspace(1e-9, support[1] or 1e5, 20_000))
    assert integrate.trapezoid(predictive.pdf(grid), grid) == pytest.approx(1, abs=1e-4)
    posterior = predictive.posterior(500, rng=0)
    assert np.min(posterior.quantile(1e-6)) >= 0
    assert np.isfinite(posterior.expect(np.log)).values.all()


def test_angle_density_is_periodic():
    predictive = ur.fit([350, 355, 5, 10], support="degrees")
    assert predictive.pdf(0) == pytest.approx(predictive.pdf(360))
    assert predictive.pdf(0) > 100 * predictive.pdf(180)
    grid = np.linspace(0, 360, 3601)
    assert integrate.trapezoid(predictive.pdf(grid), grid) == pytest.approx(1, abs=1e-3)
    assert abs(predictive.mean()) < 0.5
    assert abs(predictive.posterior(rng=0).mean().median()) < 1


@pytest.mark.parametrize("n", [200, 50_000])
def test_rounded_data_give_smooth_density(n):
    x = np.round(np.random.default_rng(0).normal(size=n) * 2) / 2
    streamed = ur.fit(x[:10])
    streamed.update(x[10:])
    grid = np.linspace(-1.5, 1.5, 61)
    for predictive in (ur.fit(x), streamed):
        np.testing.assert_allclose(
            predictive.pdf(grid), stats.norm.pdf(grid), rtol=0.04 + 3 / n**0.5
        )


@pytest.mark.parametrize(
    "distribution", [stats.poisson(3), stats.poisson(0.1), stats.nbinom(1, 0.02)]
)
def test_counts_get_a_mass_function(distribution):
    predictive = ur.fit(distribution.rvs(2000, random_state=0))
    k = np.arange(200_000)
    assert predictive.pmf(k).sum() == pytest.approx(1, abs=1e-8)
    assert np.abs(predictive.pmf(k) - distribution.pmf(k)).sum() < 0.08
    assert predictive.pmf(0.5) == predictive.pmf(-1) == 0
    with pytest.raises(ValueError, match="discrete"):
        predictive.pdf(1)


def test_pdf_does_not_depend_on_grid():
    predictive = ur.fit(np.random.default_rng(0).normal(0, 1e-3, 100))
    posterior = predictive.posterior(50, rng=0)
    grid = np.linspace(-100, 100, 5)
    assert predictive.pdf(grid)[2] == predictive.pdf(0.0)
    np.testing.assert_allclose(posterior.pdf(grid)[:, 2], posterior.pdf(0.0), rtol=1e-12)


@pytest.mark.parametrize("streamed", [False, True])
def test_outlier_preserves_central_quantiles(streamed):
    x = [*range(1, 21), 1e14]
    predictive = ur.fit(x[:-1] if streamed else x)
    predictive.update(x[-1:] if streamed else [])
    np.testing.assert_allclose(predictive.icdf([0.25, 0.5, 0.75]), [5.75, 11, 16.25], atol=2)
    assert 8 < predictive.posterior(rng=0).median().median() < 14


def test_fit_is_permutation_invariant():
    x = np.concatenate(
        [np.random.default_rng(0).normal(size=100), np.random.default_rng(1).normal(8, size=100)]
    )
    np.testing.assert_array_equal(
        ur.fit(np.sort(x)).cdf(x), ur.fit(np.random.default_rng(2).permutation(x)).cdf(x)
    )


def test_counts_argument_is_repetition():
    x = np.random.default_rng(0).normal(size=40)
    counts = np.random.default_rng(1).integers(1, 5, 40)
    np.testing.assert_array_equal(ur.fit(x, counts=counts).cdf(x), ur.fit(x.repeat(counts)).cdf(x))


@pytest.mark.parametrize("distribution", [stats.lognorm(0.8), stats.t(3), stats.uniform()])
def test_streamed_log_score_matches_batch(distribution):
    x = distribution.rvs(20_000, random_state=0)
    test = distribution.rvs(20_000, random_state=1)
    predictive = ur.fit(x[:3])
    predictive.update(x[3:])
    assert np.mean(predictive.logpdf(test) - ur.fit(x).logpdf(test)) > -0.004
    assert np.mean(distribution.logpdf(test) - predictive.logpdf(test)) < 0.006


@pytest.mark.parametrize(
    "distribution", [stats.triang(0.3), stats.lognorm(1.5), stats.dweibull(0.6)]
)
def test_large_sample_fit_matches_empirical_statistics(distribution):
    x = distribution.rvs(300_000, random_state=0)
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    predictive = ur.fit(x)
    errors = np.sqrt(levels * (1 - levels) / len(x))
    assert np.abs((predictive.cdf(np.quantile(x, levels)) - levels) / errors).max() < 1
    assert abs(predictive.mean() - x.mean()) < 0.5 * stats.sem(x)


@pytest.mark.parametrize("distribution", [stats.norm(), stats.lognorm(0.8)])
def test_intervals_have_nominal_coverage(distribution):
    target = np.array([distribution.mean(), *distribution.ppf([0.5, 0.9])])
    is_covered = []
    for seed in range(300):
        posterior = ur.fit(distribution.rvs(50, random_state=seed)).posterior(500, rng=seed)
        low, high = np.column_stack(
            [posterior.mean().interval(), posterior.quantile([0.5, 0.9]).interval()]
        )
        is_covered.append((low < target) & (target < high))
    assert 0.91 < np.mean(is_covered) < 0.985


def test_bands_have_nominal_mass_and_modes_are_counted():
    posterior = ur.fit(galaxies()).posterior(rng=0)
    grid = np.linspace(9000, 34_000, 100)
    densities = np.asarray(posterior.pdf(grid))
    low, high = posterior.band(grid, 0.9)
    assert ((densities >= low) & (densities <= high)).mean() == pytest.approx(0.9, abs=0.002)
    low, high = posterior.band(grid, 0.9, simultaneous=True)
    assert 0.9 <= ((densities >= low) & (densities <= high)).all(axis=1).mean() < 0.92
    assert posterior.modes().median() == 3
    assert (
        ur.fit(np.random.default_rng(0).normal(size=500)).posterior(rng=0).modes() == 1
    ).mean() > 0.9
