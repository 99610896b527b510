"""The samples, masses and distribution function of a SciPy base agree."""

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.distributions.scipy_bases import adapt_scipy_distribution

SAMPLE_SIZE = 2000
TOLERANCE = 2.5 / np.sqrt(SAMPLE_SIZE)  # exceeded with probability 1e-5, by the DKW inequality
NORMAL = stats.Normal()
TABLE = stats.rv_discrete(values=([0.1, 0.2, 0.7], [0.2, 0.3, 0.5]))
WIDE_TABLE = stats.rv_discrete(values=([0.1, 0.2, 1e6], [0.2, 0.3, 0.5]))


def assert_samples_follow_cdf(predictive):
    samples = np.sort(predictive.sample(SAMPLE_SIZE, rng=0))
    points = samples[::50]
    empirical = np.searchsorted(samples, points, side="right") / SAMPLE_SIZE
    np.testing.assert_allclose(predictive.cdf(points), empirical, atol=TOLERANCE)
    assert np.isfinite(predictive.log_score(samples)).all()


@pytest.mark.parametrize(
    "base",
    [
        stats.vonmises(1, loc=3),
        stats.vonmises(kappa=2, loc=-7, scale=3),
        stats.vonmises_line(1, 3),
        stats.wrapcauchy(0.5, 3, 2),
        stats.truncate(NORMAL, lb=0),
        abs(NORMAL),
        stats.exp(NORMAL),
        NORMAL**2,
        stats.Mixture([NORMAL, stats.exp(NORMAL)]),
    ],
)
def test_continuous_base_agrees_with_scipy(base):
    prior = ur.Dirichlet(base, 1).fit()
    assert_samples_follow_cdf(prior)
    median = prior.icdf(0.5)
    assert base.cdf(median) == pytest.approx(0.5)
    assert prior.pdf(median) == pytest.approx(base.pdf(median))
    assert prior.cdf([-1e6, 1e6]) == pytest.approx([0, 1])
    assert ur.Dirichlet(base, 1).fit([median]).pmf(median) == pytest.approx(0.5)


@pytest.mark.parametrize("kernel", [None, ur.EqualBins(1)])
@pytest.mark.parametrize(
    ("base", "values", "masses"),
    [
        (TABLE(loc=1), TABLE.xk + 1, TABLE.pk),
        (TABLE(-0.3), TABLE.xk - 0.3, TABLE.pk),
        (TABLE, TABLE.xk, TABLE.pk),
        (WIDE_TABLE(loc=1), WIDE_TABLE.xk + 1, WIDE_TABLE.pk),
        (stats.binom(5, 0.3, loc=0.1), np.arange(6) + 0.1, stats.binom.pmf(range(6), 5, 0.3)),
        (stats.poisson(3, 0.1), np.arange(40) + 0.1, stats.poisson.pmf(range(40), 3)),
        (stats.poisson(3, loc=-2), np.arange(40) - 2, stats.poisson.pmf(range(40), 3)),
        (stats.Binomial(n=5, p=0.3), np.arange(6), stats.binom.pmf(range(6), 5, 0.3)),
    ],
)
def test_discrete_base_has_expected_masses(base, values, masses, kernel):
    prior = ur.Dirichlet(base, 1, kernel).fit()
    np.testing.assert_allclose(prior.pmf(values), masses)
    np.testing.assert_allclose(prior.cdf(values), np.cumsum(masses))
    assert prior.mean() == pytest.approx(masses @ values)
    assert prior.icdf(masses[0] + masses[1] / 2) == values[1]
    assert_samples_follow_cdf(prior)


@pytest.mark.parametrize("base", [stats.vonmises(-1), stats.vonmises(1, 0, -1), TABLE(np.nan)])
def test_base_rejects_invalid_parameters(base):
    with pytest.raises(ur.InputError):
        ur.Dirichlet(base)


@pytest.mark.parametrize("source", [stats.norm(), stats.norm(3, 0.01), stats.norm(scale=1e300)])
def test_normal_base_equals_scipy(source):
    base = adapt_scipy_distribution(source)
    points = np.array([-np.inf, -1e308, -30, 0, 2.99, 3, 1e200, np.inf])
    with np.errstate(over="ignore"):
        expected = source.logpdf(points), source.cdf(points), source.sf(points)
    np.testing.assert_array_equal((base.logpdf(points), *base.cdf_sf(points)), expected)
    levels = np.array([0, 1e-300, 0.2, 0.5])
    np.testing.assert_array_equal(base.inverse_cdf(levels, 1 - levels), source.ppf(levels))
    np.testing.assert_array_equal(base.inverse_cdf(1 - levels, levels), source.isf(levels))
    np.testing.assert_array_equal(
        base.sample(5, np.random.default_rng(0)), source.rvs(5, np.random.default_rng(0))
    )
