"""`Urn` with fixed and adaptive schedules."""

import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import assert_moments
from scipy import stats

import urnest as ur
from examples import NORMAL

COIN = {0: 0.5, 1: 0.5}


def test_weights_stay_exact_over_ten_million_steps():
    p = ur.Urn(dict.fromkeys(range(3), 1 / 3), ur.Forgetting(keep=0.9)).fit([2])
    p.update(np.arange(10_000_000) % 2)
    assert p.pmf([0, 1]) == pytest.approx([9 / 19, 10 / 19], rel=1e-12)
    assert p.observe(2) == pytest.approx(10**7 * math.log(0.9) + math.log(0.4), rel=1e-12)


def test_power_law_with_exponent_one_is_dirichlet():
    x = np.random.default_rng(0).integers(0, 2, 100_000)
    urn = ur.Urn(COIN, ur.PowerLaw(1, 3.5)).fit(x)
    exact = ur.Dirichlet(COIN, 2.5).fit(x)
    assert urn.pmf(1) == pytest.approx(exact.pmf(1), rel=1e-12)
    assert urn.log_evidence == pytest.approx(exact.log_evidence, rel=1e-12)
    assert urn.limit().variance() == pytest.approx(exact.limit().variance(), rel=1e-9)


@pytest.mark.parametrize("exponent", [0.6, 0.8, 1.3])
@pytest.mark.parametrize("size", [5, 1500])
@pytest.mark.parametrize(
    "base, kernel", [(NORMAL, None), (NORMAL, ur.Bins([-1, 1])), (NORMAL, ur.Symmetry.sign_flip())]
)
def test_posterior_has_closed_form_moments(exponent, size, base, kernel):
    p = ur.Urn(base, ur.PowerLaw(exponent), kernel).fit(NORMAL.rvs(size, random_state=0))
    limit = p.limit()
    event = slice(None, 0.3)
    assert limit.mean(event) == pytest.approx(p.cdf(0.3), abs=1e-6)
    assert_moments(p.posterior(6000, rng=0).cdf(0.3), p.cdf(0.3), limit.variance(event))


def test_posterior_agrees_with_long_simulation():
    p = ur.Urn(COIN, ur.PowerLaw(1.2)).fit([1, 0, 0])
    rng = np.random.default_rng(0)
    masses = np.full(20_000, p.pmf(1))
    for n in range(3, 3000):
        masses += (n + 2) ** -1.2 * ((rng.random(len(masses)) < masses) - masses)
    draws = np.asarray(p.posterior(20_000, rng=0).pmf(1))
    assert stats.wasserstein_distance(draws, masses) < 0.03 * masses.std()


def test_adaptive_schedule_recovers_known_limit():
    p = ur.Urn(NORMAL, lambda p: 1 - 1 / (p.n + 3)).fit(np.linspace(-1, 1, 300))
    shape = 2 * 0.5 + 150
    draws = np.asarray(p.posterior(300, rng=0).cdf(0))
    assert draws.std() == pytest.approx(stats.beta(shape, 302 - shape).std(), rel=0.2)


def test_forgetting_learns_half_life():
    x = np.repeat(np.arange(40) % 2, 25)
    p = ur.Urn({0: 0.5, 1: 0.5}, ur.Forgetting()).fit(np.where(np.arange(1000) % 7, x, 1 - x))
    assert 2 < p.parameters["half_life"] < 12
    assert p.rule.schedule.half_life is None


def test_urn_accepts_fractions():
    base = {0: Fraction(1, 3), 1: Fraction(2, 3)}
    assert ur.Urn(base, ur.Forgetting(keep=Fraction(1, 2))).fit([0]).pmf(0) == pytest.approx(2 / 3)


def test_empty_schedule_is_rejected():
    with pytest.raises(ur.InputError, match="schedule is an empty list"):
        ur.Urn(COIN, [])
