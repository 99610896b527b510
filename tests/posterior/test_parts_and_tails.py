"""Parts, tail probabilities and long horizons, for every representation of a posterior."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
from helpers import assert_mean
from scipy import stats

import urnest as ur
from urnest.core import simulation

NORMAL = stats.norm()
DATA = np.random.default_rng(0).normal(size=30)
DRAW_COUNT = 24
PREDICTIVES = {
    "atoms": lambda: ur.Dirichlet(NORMAL, 2).fit(DATA),
    "finite": lambda: ur.Dirichlet({0: 0.2, 1: 0.3, 2: 0.5}, 2).fit([0, 1]),
    "histogram": lambda: ur.Dirichlet(NORMAL, 2, ur.Bins([-1, 0, 1])).fit(DATA),
    "kept base": lambda: ur.Urn(NORMAL, ur.PowerLaw(1.4)).fit(DATA),
    "copula": lambda: ur.Copula(NORMAL, 0.8).fit(DATA),
    "smooth": lambda: ur.Smooth().fit(DATA),
    "smooth with an atom": lambda: ur.Smooth().fit(DATA.clip(0)),
    "counts": lambda: ur.Counts().fit([0, 1, 1, 2, 2, 3, 5]),
    "drifting": lambda: ur.DriftingNumbers(10).fit(DATA),
    "drifting counts": lambda: ur.DriftingNumbers(10, whole=True).fit([0, 1, 1, 2, 2, 3, 5] * 3),
    "average": lambda: ur.Average([ur.Copula(NORMAL, rho, 1) for rho in (0.3, 0.4)]).fit(DATA),
}
POSTERIOR_NAMES = [*PREDICTIVES, "bootstrap", "horizon"]
STATISTICS = {
    "mean": lambda posterior: posterior.mean(),
    "variance": lambda posterior: posterior.variance(),
    "quantile": lambda posterior: posterior.quantile([0.2, 0.9]),
    "cdf": lambda posterior: posterior.cdf([0, 1]),
    "ccdf": lambda posterior: posterior.ccdf([0, 1]),
    "pmf": lambda posterior: posterior.pmf([0, DATA[0]]),
    "expect": lambda posterior: posterior.expect(np.cos),
    "apply": lambda posterior: posterior.apply(lambda values, weights: weights.max()),
    "expected_shortfall": lambda posterior: posterior.expected_shortfall(0.9),
    "short total": lambda posterior: posterior.total(5),
    "long total": lambda posterior: posterior.total(5000),
}


@cache
def create_posterior(posterior_name):
    if posterior_name == "bootstrap":
        return ur.bootstrap(DATA, DRAW_COUNT, rng=0)
    if posterior_name == "offset":
        return ur.bootstrap(DATA + 1e9, DRAW_COUNT, rng=0)
    if posterior_name == "horizon":
        return PREDICTIVES["atoms"]().posterior(DRAW_COUNT, rng=0, horizon=9)
    return PREDICTIVES[posterior_name]().posterior(DRAW_COUNT, rng=0)


def assert_parts_equal_slices(posterior):
    nested = posterior.part(3, 20).part(4, 9)
    for name, statistic in STATISTICS.items():
        expected = statistic(posterior).values[7:12]
        np.testing.assert_allclose(statistic(nested), expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("posterior_name", POSTERIOR_NAMES)
def test_part_equals_the_slice_of_the_whole(posterior_name):
    assert_parts_equal_slices(create_posterior(posterior_name))


@pytest.mark.parametrize("posterior_name", ["atoms", "bootstrap", "offset", "horizon"])
def test_part_orders_atoms_as_the_whole_does(posterior_name):
    posterior = create_posterior(posterior_name)
    np.testing.assert_array_equal(posterior.part(7, 12).atoms(-1), posterior.atoms(11))


def test_part_keeps_convergence():
    posterior = ur.Metropolis({0: 0.5, 1: 0.5}, ur.Separating([{0}])).fit().posterior(8, rng=0)
    assert posterior.part(2, 4).convergence == posterior.convergence is not None


def test_totals_are_independent_across_draws():
    totals = ur.Dirichlet({0: 0.5, 1: 0.5}, 1e12).fit().posterior(rng=0).total(100).values - 50
    assert_mean(totals**2, 25)
    assert_mean(totals[1:] * totals[:-1], 0)


@pytest.mark.parametrize("posterior_name", POSTERIOR_NAMES)
def test_tails_sum_to_one(posterior_name):
    posterior = create_posterior(posterior_name)
    points = [-np.inf, -1, 0, DATA[0], DATA.max(), 1, 2, np.inf]
    np.testing.assert_allclose(posterior.cdf(points) + posterior.ccdf(points), 1, atol=1e-12)
    assert not posterior.ccdf(np.inf).values.any()


@pytest.mark.parametrize(
    "rule",
    [
        ur.Dirichlet(NORMAL, 2, ur.Bins([-1, 0, 1])),
        ur.LearnedBins(NORMAL, 8),
        ur.Refining(NORMAL, ur.Concentration(1), depth=3),
        ur.Average([ur.Dirichlet(NORMAL, c, ur.Bins([0])) for c in (1, 2)]),
        ur.Urn(NORMAL, ur.PowerLaw(3)),
        ur.Copula(NORMAL, 0.2),
    ],
)
def test_far_tails_match_the_predictive(rule):
    predictive = rule.fit(DATA)
    posterior = predictive.posterior(400, rng=0)
    assert 0 < predictive.ccdf(9) < 1e-17
    assert posterior.ccdf(9).mean() / predictive.ccdf(9) == pytest.approx(1, rel=0.3)
    assert posterior.cdf(-9).mean() / predictive.cdf(-9) == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize(
    "posterior_name", ["copula", "average", "smooth", "smooth with an atom", "drifting"]
)
def test_far_tails_of_smooth_draws_invert_their_quantiles(posterior_name):
    """These tails are so skewed that a mean over draws says little, so each draw is checked."""
    posterior = create_posterior(posterior_name)
    tail = 2.0**-50  # 1 − cdf would be a multiple of 2^−53
    points = posterior.quantile(1 - tail).values
    if posterior_name != "smooth with an atom":
        np.testing.assert_allclose(np.diag(posterior.ccdf(points).values), tail, rtol=1e-3)
    far_point = PREDICTIVES[posterior_name]().get_distribution().from_z_scores(np.array([9.0]))[0]
    far_tails = posterior.ccdf(far_point).values
    assert (far_tails > 0).all()
    assert np.median(far_tails) < 1e-17


def test_far_masses_of_smooth_counts_add_up_to_the_tail():
    point = PREDICTIVES["drifting counts"]().get_distribution().from_z_scores(np.array([9.0]))[0]
    posterior = create_posterior("drifting counts")
    masses = posterior.pmf(point).values
    assert (masses > 0).all()
    np.testing.assert_allclose(masses + posterior.ccdf(point), posterior.ccdf(point - 1))


def test_tiny_weights_on_the_extreme_values_are_kept():
    posterior = ur.bootstrap([0, 1, 2, 3], 50, weights=[1e-25, 1, 1, 1e-25], rng=0)
    weights = posterior.apply(lambda values, weights: weights).values
    np.testing.assert_allclose(posterior.ccdf(2), weights[:, 3], rtol=1e-6)
    np.testing.assert_allclose(posterior.cdf(0), weights[:, 0], rtol=1e-6)


def test_tiny_atoms_are_kept():
    posterior = ur.Dirichlet({0: 0.98, 1: 0.02}, 1).fit([0]).posterior(200, rng=0)
    assert (posterior.pmf(1).values < 1e-20).any()
    np.testing.assert_allclose(posterior.ccdf(0), posterior.pmf(1))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(simulation, "MAX_HORIZON_BLOCK_SIZE", 5000)


def test_regenerated_draws_are_reproducible(small_blocks):
    predictive = PREDICTIVES["atoms"]()
    posterior = predictive.posterior(DRAW_COUNT, rng=0, horizon=1000)
    means = posterior.mean().values
    predictive.update(DATA + 1)
    assert len(set(means)) == DRAW_COUNT
    np.testing.assert_allclose(posterior.apply(np.dot), means)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(posterior)).mean(), means)
    assert_parts_equal_slices(posterior)


def test_horizon_memory_does_not_grow_with_draws(small_blocks):
    predictive = ur.Dirichlet({0: 0.5, 1: 0.5}, 2).fit()
    predictive.posterior(10, rng=0, horizon=1000).median()  # loads the compiled code
    tracemalloc.start()
    try:
        posterior = predictive.posterior(1000, rng=0, horizon=1000)
        means = posterior.mean().values
        posterior.median()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2_000_000  # all the paths would take 8 MB
    assert_mean((means - 0.5) ** 2, 1 / 12 + 1 / 6000)


@pytest.mark.parametrize(
    ("rule", "draws", "horizon"),
    [
        (ur.Dirichlet(NORMAL), None, 10**5),
        (ur.Dirichlet(NORMAL), 1, 10**7),
        (ur.Custom(lambda history: NORMAL), None, 10**5),
        (ur.Average([ur.Custom(lambda history: NORMAL), ur.Copula(NORMAL, 0.5, 1)]), 100, 10**5),
    ],
)
def test_horizon_past_the_limit_is_refused(rule, draws, horizon):
    with pytest.raises(ur.InputError, match=r"horizon=.*limit"):
        rule.fit().posterior(draws, horizon=horizon)
