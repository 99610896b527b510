"""The distributions of the counter-based random numbers."""

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.numerics.random import RandomKey


def test_dirichlet_weights_have_beta_margins():
    shapes = np.array([0.05, 0.5, 1, 3, 100])
    weights = RandomKey(1).sample_dirichlet(shapes, 50_000)
    for column, shape in zip(weights.T, shapes, strict=True):
        assert stats.kstest(column, stats.beta(shape, shapes.sum() - shape).cdf).pvalue > 1e-5


@pytest.mark.parametrize("shape", [0.01, 0.9, 1.0, 7.0, 1e6, 1e13])
def test_gamma_samples_match_cdf_in_both_tails(shape):
    weights = RandomKey(2).sample_dirichlet(np.array([shape, 1e17]), 1_000_000)[:, 0]
    gammas = weights / (1 - weights) * 1e17
    for level in (0.002, 0.1, 0.5, 0.99, 0.9999):
        count = np.sum(gammas < stats.gamma.ppf(level, shape))
        # At the largest shape, the second gamma adds a ten-thousandth to the variance.
        assert stats.binomtest(count, len(weights), level).pvalue > 1e-5


def test_bootstrap_weights_are_exponential_and_uncorrelated():
    weights = np.asarray(ur.bootstrap(np.arange(3000.0), 300, rng=0).apply(lambda _, w: w))
    assert stats.kstest(weights.ravel(), stats.beta(1, 2999).cdf).pvalue > 1e-5
    centered = weights * 3000 - 1
    for lag in (1, 2, 16, 1024):
        assert abs(np.mean(centered[:, lag:] * centered[:, :-lag])) < 0.006
    assert abs(np.mean(centered[1:] * centered[:-1])) < 0.006
