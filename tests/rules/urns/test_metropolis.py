"""`Metropolis` and its acceptances."""

import pytest
from scipy import integrate

import urnest as ur
from examples import NORMAL

COIN = {0: 0.5, 1: 0.5}


def test_condition_3_is_checked_at_each_step():
    p = ur.Metropolis(COIN, lambda p, y, z: 1.5).fit([1])
    with pytest.raises(ValueError, match=r"condition \(3\)"):
        p.update(0)
    assert (p.n, p.pmf(0)) == (1, 0.75)


def test_metropolis_on_line_matches_quadrature():
    p = ur.Metropolis(NORMAL, ur.Distance()).fit([0.5])
    accepted_mass = sum(
        integrate.quad(lambda z: NORMAL.pdf(z) / (1 + abs(z - 0.5)), *bounds)[0]
        for bounds in [(-9, 0.5), (0.5, 9)]
    )
    assert p.pmf(0.5) == pytest.approx(1 - accepted_mass, abs=1e-5)
    assert p.pdf(2.0) == pytest.approx(NORMAL.pdf(2) / 2.5, rel=1e-9)
    p = ur.Metropolis(NORMAL, ur.Separating([lambda x: x > 0.37])).fit([1.0])
    assert p.pmf(1.0) == pytest.approx(NORMAL.cdf(0.37), abs=1e-10)
    assert p.pdf(0.2) == 0
