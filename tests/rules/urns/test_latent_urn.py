"""`Urn` with random schedules, whose latent values may be observed."""

import itertools
import math

import numpy as np
import pytest
from helpers import assert_mean, assert_moments
from scipy import stats

import urnest as ur

COIN = {0: 0.5, 1: 0.5}
RANDOM_URN = ur.Urn({0: 0.6, 1: 0.4}, ur.Reinforcement(5, stats.poisson(2)))


def test_observed_reinforcements_are_exact():

    p = RANDOM_URN.fit([1, 0, 1, 1], latent=[1, 3, 0, 2])
    assert p.pmf(1) == pytest.approx(5 / 11, abs=1e-12)
    assert p.log_evidence == pytest.approx(-math.log(45), abs=1e-12)


def test_unobserved_reinforcements_are_averaged_by_likelihood():
    data = [1, 1, 1, 0, 1]
    joint = 0.0
    joint_with_next = 0.0
    for amounts in itertools.product((0, 9), repeat=len(data)):
        known = ur.Urn(COIN, ur.Reinforcement(2, amounts)).fit(data)
        joint += math.exp(known.log_evidence)
        joint_with_next += math.exp(known.log_evidence) * known.pmf(1)
    p = ur.Urn(COIN, ur.Reinforcement(2, {0: 0.5, 9: 0.5})).fit(data)
    assert p.pmf(1) == pytest.approx(joint_with_next / joint, abs=0.03)
    assert p.log_evidence == pytest.approx(math.log(joint / 32), abs=0.1)


def test_beta_weights_limit_has_closed_form_variance():
    a = 2.0
    mean_squared_gains = 2 / ((a + 1 + np.arange(10**6)) * (a + 2 + np.arange(10**6)))
    posterior = ur.Urn(COIN, ur.BetaWeights(a)).fit().posterior(20_000, rng=0)
    assert_moments(posterior.pmf(1), 0.5, (1 - np.prod(1 - mean_squared_gains)) / 4)


def test_latent_schedule_uses_observed_and_sampled_values():
    schedule = ur.Latent(lambda p, latents: latents[-1], lambda p, rng: rng.choice([0.2, 0.8]))
    rule = ur.Urn(COIN, schedule)
    assert rule.fit([1], latent=[0.2]).pmf(1) == pytest.approx(0.9)
    paths = rule.fit().simulate(2, 2000, rng=0)
    assert_mean(paths[:, 0] == paths[:, 1], 0.75)


@pytest.mark.parametrize(
    "data, options",
    [
        ([1, 0, 0, 1], {"latent": [1, 7, 3, 2], "counts": [2, 0, 1, 1]}),
        ([1, None, 1, 0, 1], {"latent": [1, 7, 1, 3, 2], "nan_policy": "omit"}),
        ([1, 0, 1, 0, 1], {"latent": [1, np.nan, 1, 3, 2], "nan_policy": "omit"}),
        ([None, 1, 0, 1], {"latent": [7, 1, 3, 2], "counts": [3, 2, 1, 1], "nan_policy": "omit"}),
    ],
)
def test_latent_values_stay_aligned_with_their_rows(data, options):
    """Each case reduces to the values 1, 1, 0, 1 with the reinforcements 1, 1, 3, 2."""
    updated = RANDOM_URN.fit()
    updated.update(data, **options)
    for p in (RANDOM_URN.fit(data, **options), updated):
        assert p.n == 4
        assert p.pmf(1) == pytest.approx(6 / 12, abs=1e-12)
        assert math.exp(p.log_evidence) == pytest.approx(2 / 5 * 3 / 6 * 3 / 7 * 4 / 10, rel=1e-12)


@pytest.mark.parametrize(
    "rule",
    [
        ur.Dirichlet(COIN, 1),
        ur.Urn(COIN, ur.Concentration(1)),
        ur.Urn(COIN, ur.Reinforcement(5, [1, 3])),
        ur.Urn(COIN, lambda p: 0.5),
        ur.Refining(COIN, 0.5),
        ur.Average([RANDOM_URN, ur.Dirichlet(COIN, 1)]),
    ],
)
def test_rule_without_random_schedule_rejects_latent(rule):
    with pytest.raises(ur.InputError, match="does not support latent="):
        rule.fit([1], latent=[2])
    p = rule.fit([1])
    with pytest.raises(ur.InputError, match="does not support latent="):
        p.update([0], latent=[2])
    assert p.n == 1


def test_refining_rejects_random_schedule():
    with pytest.raises(ur.InputTypeError, match="BetaWeights is random"):
        ur.Refining(COIN, ur.BetaWeights(3))
