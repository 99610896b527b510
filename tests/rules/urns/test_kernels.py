"""Kernels, and the rejection of those that violate conditions (a) and (b)."""

import math

import numpy as np
import pytest
from helpers import assert_mean, assert_moments
from scipy import stats

import urnest as ur
from examples import NORMAL, PLANE, Sphere

COIN = {0: 0.5, 1: 0.5}


def test_permutations_scale_to_thirty_coordinates():
    rule = ur.Dirichlet(stats.multivariate_normal(np.zeros(30)), 1, ur.Symmetry.permutations())
    x = np.arange(30.0)
    p = rule.fit(x)
    assert p.log_score(x[::-1]) == pytest.approx(-math.log(2) - math.lgamma(31))
    assert_mean((np.sort(p.sample(500, rng=0)) == x).all(axis=1), 0.5)


def test_user_kernel_conditions_on_radius():
    radii = np.linalg.norm(
        ur.Dirichlet(PLANE, 1, Sphere()).fit([[3, 4]]).sample(500, rng=0), axis=1
    )
    assert_mean(np.isclose(radii, 5), 0.5)


def test_countable_partition_mixes_intervals_and_atoms():
    kernel = ur.Partition(lambda x: None if x < 0 else (math.floor(x), math.floor(x) + 1))
    p = ur.Dirichlet(NORMAL, 2, kernel).fit([-0.4, 2.5])
    assert p.pmf(-0.4) == 0.25
    cell_mass = NORMAL.cdf(3) - NORMAL.cdf(2)
    assert p.pdf(2.1) == pytest.approx(NORMAL.pdf(2.1) * (0.5 + 0.25 / cell_mass))
    posterior = p.posterior(1000, rng=0)
    mass = 0.25 + cell_mass / 2
    assert_moments(posterior.cdf(3) - posterior.cdf(2), mass, mass * (1 - mass) / 5)


class AutoregressiveKernel(ur.Kernel):
    def sample(self, value, rng):
        return 0.95 * value + math.sqrt(1 - 0.95**2) * rng.normal()


@pytest.mark.parametrize(
    "create_rule, condition",
    [
        (lambda: ur.Dirichlet(NORMAL, 1, AutoregressiveKernel()), r"\(b\)"),
        (lambda: ur.Dirichlet(stats.norm(0.1), 1, ur.Symmetry.sign_flip()), r"\(a\)"),
        (lambda: ur.Dirichlet(NORMAL, 1, ur.Symmetry([lambda x: -x])), r"\(b\)"),
        (lambda: ur.Urn({(0, 1): 0.6, (1, 0): 0.4}, 0.5, ur.Symmetry.permutations()), r"\(a\)"),
        (lambda: ur.Urn(COIN, 0.5, ur.Matrix([[2, 0], [0, 2]])), "probability kernel"),
        (lambda: ur.Urn(NORMAL, 0.5, ur.Partition(lambda x: (x - 1, x + 1))), "partition|overlap"),
        (lambda: ur.Refining(NORMAL, 0.5, [ur.Bins([0]), ur.Bins([-1, 1])]), "nested"),
        (lambda: ur.Metropolis(NORMAL, lambda p, y, z: float(y < z)), "symmetric"),
    ],
)
def test_violated_condition_is_named_in_error(create_rule, condition):
    with pytest.raises(ur.BrokenPromise, match=condition):
        create_rule()


def test_refining_rejects_partition_that_is_not_a_kernel():
    with pytest.raises(ur.InputTypeError, match="must be a Kernel"):
        ur.Refining(NORMAL, 0.5, [[-1, 1]])
