"""`Dirichlet` against its closed forms."""

import math

import numpy as np
import pytest
from helpers import assert_mean, assert_moments
from scipy import integrate, special, stats

import urnest as ur
from examples import COLORS, NORMAL

BASE = {0: 0.1, 1: 0.2, 2: 0.3, 3: 0.4}


def test_block_urn_matches_exact_fractions():
    p = ur.Dirichlet(BASE, 1.5, ur.Blocks([[0, 1], [2], [3]])).fit([0, 3, 3, 2])
    np.testing.assert_allclose(p.pmf([0, 1, 2, 3]), [29 / 330, 29 / 165, 29 / 110, 26 / 55], 1e-13)
    assert p.log_evidence == pytest.approx(math.log(24 / 21875), abs=1e-12)
    posterior = p.posterior(20_000, rng=0)
    assert_moments(posterior.pmf(0) + posterior.pmf(2), 58 / 165, 3074 / 117975)


@pytest.mark.parametrize("concentration", [0.3, 5, 2000])
def test_continuous_base_gives_beta_masses_and_exact_moments(concentration):
    x = np.array([-1.0, 0.2, 0.2, 3.0])
    posterior = ur.Dirichlet(stats.norm(), concentration).fit(x).posterior(rng=0)
    shape = concentration * stats.norm.cdf(0.5) + 3
    masses = stats.beta(shape, concentration + 4 - shape)
    assert stats.kstest(np.asarray(posterior.cdf(0.5)), masses.cdf).pvalue > 1e-4
    mean = x.sum() / (concentration + 4)
    second_moment = (concentration + x @ x) / (concentration + 4)
    assert_moments(posterior.mean(), mean, (second_moment - mean**2) / (concentration + 5))
    expected = posterior.apply(lambda v, w: np.quantile(v, 0.6, weights=w, method="inverted_cdf"))
    np.testing.assert_array_equal(posterior.quantile(0.6), expected)


def test_atoms_and_density_are_scored_separately():
    p = ur.Dirichlet(stats.norm(), 2).fit()
    scores = p.observe([1.0, 1.0, 0.5])
    np.testing.assert_allclose(np.exp(scores), [stats.norm.pdf(1), 1 / 3, stats.norm.pdf(0.5) / 2])
    assert p.pmf(1.0) == pytest.approx(0.4)
    assert p.pdf(1.0) == pytest.approx(0.4 * stats.norm.pdf(1))


def test_bins_give_random_histogram():
    p = ur.Dirichlet(stats.expon(), 2, ur.Bins([0, 1, 2])).fit([0.5, 1.0, 1.5, 7])
    base_mass = math.exp(-1) - math.exp(-2)
    mass = (2 * base_mass + 2) / 6
    assert p.pdf(1.2) == pytest.approx(mass * math.exp(-1.2) / base_mass)
    partial_means = [
        integrate.quad(lambda t: t * p.pdf(t), *bounds)[0] for bounds in [(0, 1), (1, 2), (2, 60)]
    ]
    assert p.mean() == pytest.approx(sum(partial_means), rel=1e-5)
    posterior = p.posterior(rng=0)
    assert_moments(posterior.cdf(2) - posterior.cdf(1), mass, mass * (1 - mass) / 7)
    assert_mean(posterior.pdf([0.3, 1.2, 4]), p.pdf([0.3, 1.2, 4]))


def test_mean_includes_cell_in_far_tail_of_base():
    p = ur.Dirichlet(stats.expon(), 1, ur.Bins([40])).fit([60, 70])
    assert p.mean() == pytest.approx((1 + 2 * 41) / 3, rel=1e-4)


def test_large_concentration_gives_beta_tail_mass():
    draws = ur.Dirichlet(stats.norm(), 1e5).fit().posterior(rng=0).ccdf(3)
    exact = stats.beta(1e5 * stats.norm.sf(3), 1e5 * stats.norm.cdf(3))
    np.testing.assert_allclose(draws.interval(), exact.interval(0.95), atol=0.35 * exact.std())


def test_tiny_concentration_draws_vertices_of_simplex():
    uniform = dict.fromkeys("abc", 1 / 3)
    weights = np.asarray(ur.Dirichlet(uniform, 1e-5).fit().posterior(rng=0).pmf(list("abc")))
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert_mean(weights > 0.999, 1 / 3)


def test_unseen_base_predicts_new_labels():
    p = ur.Dirichlet(ur.Unseen(), 1).fit(list("abcd"), counts=[9, 6, 5, 0])
    assert p.prob_new() == pytest.approx(1 / 21)
    assert p.pmf("d") == 0
    assert p.log_score("d") == pytest.approx(-math.log(21))
    assert_mean(p.posterior(rng=0).prob_new(), 1 / 21)
    paths = p.simulate(20, 20_000, rng=0)
    assert_mean([len(set(path) - set("abc")) for path in paths], (1 / np.arange(21, 41)).sum())


def test_learned_concentration_is_near_maximum_evidence():
    labels = ur.Dirichlet(ur.Unseen(), 30).fit().simulate(3000, rng=0)[0]
    p = ur.Dirichlet(ur.Unseen()).fit(labels)
    grid = np.geomspace(5, 200, 2000)
    evidence = (
        len(set(labels)) * np.log(grid) + special.gammaln(grid) - special.gammaln(grid + 3000)
    )
    assert p.parameters["concentration"] == pytest.approx(grid[evidence.argmax()], rel=0.05)
    assert p.rule.concentration is None


@pytest.mark.parametrize("labels, low, high", [(list(range(30)), 0.9, 1), ([7] * 30, 0, 0.02)])
def test_learned_concentration_is_finite_with_no_ties_or_only_ties(labels, low, high):
    assert low < ur.Dirichlet(ur.Unseen()).fit(labels).prob_new() < high


def test_multivariate_base_gives_atoms_at_vectors():
    p = ur.Dirichlet(stats.multivariate_normal([0, 0]), 2).fit([[1, 2], [3, 4]])
    p.update([1, 2])
    assert p.n == 3
    assert p.pmf([1, 2]) == pytest.approx(0.4)
    assert p.simulate(3, 5, rng=0).shape == (5, 3, 2)
    assert_mean(p.posterior(rng=0).mean(), [1, 1.6])


@pytest.mark.parametrize("base", [stats.Normal(mu=1, sigma=2), stats.Binomial(n=4, p=0.25)])
def test_scipy_random_variable_serves_as_base(base):
    p = ur.Dirichlet(base, 1).fit([3])
    assert p.mean() == pytest.approx(2)
    assert p.cdf(2) == pytest.approx(base.cdf(2) / 2)


def test_horizon_posterior_is_empirical_distribution_of_future():
    posterior = ur.Dirichlet({0: 0.5, 1: 0.5}, 2).fit().posterior(20_000, rng=0, horizon=4)
    assert posterior.target == "horizon"
    assert_mean(np.asarray(posterior.mean())[:, None] == np.arange(5) / 4, 0.2)


def test_posterior_atoms_are_in_order_of_appearance():
    posterior = ur.Dirichlet(NORMAL, 3).fit([0.7, -2.0, 0.7]).posterior(1500, rng=0)
    atoms = [posterior.atoms(k) for k in range(posterior.draws)]
    assert all(values[:2].tolist() == [0.7, -2.0] for values, _ in atoms)
    first_new_proportions = [weights[2] / weights[2:].sum() for _, weights in atoms]
    assert stats.kstest(first_new_proportions, stats.beta(1, 3).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "rule",
    [
        ur.Dirichlet(NORMAL, 2),
        ur.Dirichlet(NORMAL, 2, ur.Bins([-1, 0, 1])),
        ur.Dirichlet(COLORS, 9),
    ],
)
def test_predictive_converges_in_total_variation(rule, tmp_path):
    trace = rule.fit().trace(100_000, rng=0)
    assert trace.distance[-1] < 0.01 < trace.distance[0]
    trace.plot(tmp_path / "trace.png")
