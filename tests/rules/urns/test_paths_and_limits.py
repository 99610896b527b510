"""Simulated paths and limits, across the rules of the two papers."""

import itertools
import math

import numpy as np
import pytest
from helpers import assert_mean
from scipy import special, stats

import urnest as ur
from examples import NORMAL, predict_laplace

COIN = {0: 0.5, 1: 0.5}


@pytest.mark.parametrize(
    "rule",
    [
        ur.Urn({0: 0.3, 1: 0.7}, [0.5, 0.0, 0.9, 0.4]),
        ur.Dirichlet({0: 0.3, 1: 0.7}),
        ur.Refining({0: 0.3, 1: 0.7}, ur.PowerLaw(0.7), [ur.Blocks([[0, 1]]), ur.Blocks([])]),
        ur.MeasureUrn(COIN, 1, ur.Matrix([[0, 1], [3, 1]])),
        ur.Metropolis(COIN, ur.Ehrenfest()),
        ur.Custom(predict_laplace),
    ],
)
@pytest.mark.filterwarnings("ignore:observation")
def test_simulated_paths_have_joint_distribution_of_rule(rule):
    paths = rule.fit().simulate(4, 6000, rng=0)
    for pattern in itertools.product((0, 1), repeat=4):
        probability = math.exp(rule.fit(list(pattern)).log_evidence)
        count = (paths == pattern).all(axis=1).sum()
        assert stats.binomtest(count, len(paths), probability).pvalue > 1e-5


@pytest.mark.parametrize(
    "rule",
    [
        ur.Urn(COIN, ur.Forgetting(half_life=50)),
        ur.Urn(NORMAL, ur.PowerLaw(0.5)),
        ur.Urn(COIN, ur.BetaWeights(3, growth=0)),
        ur.Urn(COIN, lambda p: 0.7),
        ur.Metropolis(NORMAL, ur.Distance()),
        ur.Metropolis(COIN, ur.Ehrenfest()),
        ur.MeasureUrn(COIN, 2, ur.Matrix([[1, 0], [0, 2]])),
    ],
)
def test_degenerate_limit_requires_horizon(rule):
    p = rule.fit([0, 1])
    with pytest.raises(ur.NeedsHorizon, match="horizon="):
        p.posterior(rng=0)
    assert p.posterior(100, rng=0, horizon=5).mean().std() > 0


def test_forward_resampling_recovers_known_limit():
    posterior = ur.Custom(predict_laplace).fit([1, 1, 0]).posterior(600, rng=0)
    assert posterior.convergence["missing_variance"] <= 0.05 < posterior.convergence["steps"]
    assert stats.kstest(np.asarray(posterior.pmf(1)), stats.beta(3, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "rule, discrete",
    [
        (ur.Dirichlet(NORMAL, 1), True),
        (ur.Urn(NORMAL, ur.PowerLaw(1)), True),
        (ur.Urn(NORMAL, ur.PowerLaw(1.5)), False),
        (ur.Dirichlet(NORMAL, 1, ur.Bins([0])), False),
        (ur.PitmanYor(1, 0.5), True),
        (ur.Urn(NORMAL, lambda p: 0.5), None),
    ],
)
def test_limit_reports_discreteness(rule, discrete):
    assert rule.fit().limit().discrete is discrete


@pytest.mark.parametrize("concentration, discount", [(2, 0.5), (-0.2, 0.3), (3, -0.5)])
def test_pitman_yor_matches_closed_forms(concentration, discount):
    p = ur.PitmanYor(concentration, discount).fit(list("aaabbc"))
    new_weight = concentration + 3 * discount
    total = concentration + 6
    posterior = p.posterior(rng=0)
    assert (
        stats.kstest(
            np.asarray(posterior.prob_new()), stats.beta(new_weight, total - new_weight).cdf
        ).pvalue
        > 1e-4
    )
    assert (
        stats.kstest(
            np.asarray(posterior.pmf("a")), stats.beta(3 - discount, total - 3 + discount).cdf
        ).pvalue
        > 1e-4
    )
    expected = (
        new_weight / discount * (special.poch(total + discount, 30) / special.poch(total, 30) - 1)
    )
    assert_mean([len(set(path) - set("abc")) for path in p.simulate(30, 5000, rng=0)], expected)
    simpson = ur.PitmanYor(concentration, discount).fit().posterior(rng=0).apply(lambda _, w: w @ w)
    assert_mean(simpson, (1 - discount) / (1 + concentration))


@pytest.mark.parametrize("labels, low, high", [(list(range(50)), 0.9, 1), ([7] * 50, 0, 0.02)])
def test_pitman_yor_is_finite_with_no_ties_or_only_ties(labels, low, high):
    p = ur.PitmanYor().fit(labels)
    assert low < p.prob_new() < high
    assert p.posterior(rng=0).prob_new().mean() == pytest.approx(p.prob_new(), abs=0.005)
