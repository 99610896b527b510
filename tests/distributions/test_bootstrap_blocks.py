"""Expectations from block means agree with those from the weight of every row."""

import numpy as np
import pytest

import urnest as ur
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.numerics.random import RandomKey

SAMPLERS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "pareto": lambda rng, size: rng.pareto(2, size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "zero_inflated": lambda rng, size: rng.lognormal(0, 1, size) * (rng.random(size) < 0.05),
    "rounded": lambda rng, size: rng.lognormal(5, 1, size).round(),
}


def compute_exact_mean(posterior):
    return posterior.apply(lambda values, weights: (values * weights).sum()).values


@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("name", SAMPLERS)
def test_mean_matches_exact_weights_draw_by_draw(name, has_counts):
    rng = np.random.default_rng(0)
    values = SAMPLERS[name](rng, 10_000)
    counts = rng.geometric(0.2, len(values)) if has_counts else None
    posterior = ur.bootstrap(values, 200, rng=0, counts=counts)
    exact = compute_exact_mean(posterior)
    # The bound is 1e-3, and a ratio of variances from 200 draws has a relative error of 14%.
    assert np.mean((posterior.mean().values - exact) ** 2) < 1.6e-3 * exact.var()


def test_mean_is_joint_with_quantiles():
    posterior = ur.bootstrap(np.random.default_rng(0).normal(size=20_000), 2000, rng=0)
    correlation = np.corrcoef(posterior.mean().values, posterior.median().values)[0, 1]
    assert correlation == pytest.approx(np.sqrt(2 / np.pi), abs=0.05)


def test_expectation_is_independent_of_other_columns_and_of_the_part():
    posterior = ur.bootstrap(np.random.default_rng(0).lognormal(size=10_000), 50, rng=0)
    both = posterior.expect(lambda x: np.column_stack([x, np.sin(1e4 * x)]), vectorized=True)
    np.testing.assert_array_equal(both.values[:, 0], posterior.mean().values)
    np.testing.assert_array_equal(posterior.part(10, 30).mean().values, both.values[10:30, 0])


@pytest.mark.parametrize(("size", "is_weighted"), [(4096, False), (10_000, True)])
def test_small_and_weighted_samples_are_exact(size, is_weighted):
    rng = np.random.default_rng(0)
    weights = rng.random(size) if is_weighted else None
    posterior = ur.bootstrap(rng.lognormal(size=size), 20, rng=0, weights=weights)
    np.testing.assert_allclose(posterior.mean().values, compute_exact_mean(posterior), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales_keep_the_accuracy(scale):
    posterior = ur.bootstrap(scale * np.random.default_rng(0).pareto(1.5, 10_000), 50, rng=0)
    exact = compute_exact_mean(posterior) / scale
    assert np.std(posterior.mean().values / scale - exact) < 0.06 * exact.std()


@pytest.mark.parametrize("name", SAMPLERS)
def test_variates_per_draw_are_bounded_for_a_million_rows(name):
    values = np.sort(SAMPLERS[name](np.random.default_rng(0), 1_000_000))
    measures = BootstrapMeasures(values, 1, RandomKey.from_seed(0))
    _, is_split = measures._summarize_blocks(values[None])
    assert len(is_split) + np.diff(measures._layout.starts) @ is_split[:, 0] < 1500
