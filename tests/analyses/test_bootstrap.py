"""The Bayesian bootstrap, against its closed-form moments."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import DATA, assert_mean, assert_moments
from scipy import stats

import urnest as ur


def test_median_of_ties_has_exact_distribution():
    medians = np.asarray(ur.bootstrap([1, 2, 2, 2, 2, 2, 9], 40_000, rng=0).median())
    assert_mean(medians[:, None] == [1, 2, 9], np.array([1, 62, 1]) / 64)


def test_quantile_index_is_binomial_across_blocks():
    assert_moments(ur.bootstrap(np.arange(5000), rng=0).quantile(0.3), 4999 * 0.3, 4999 * 0.21)


def test_mean_of_million_rows_has_bounded_memory():
    x = np.arange(1_000_000) % 2
    ur.bootstrap([0.0, 1.0]).mean()
    tracemalloc.start()
    means = ur.bootstrap(x, 10_000, rng=0).mean()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_moments(means, 0.5, 0.0005**2)
    assert peak < 100e6


def test_mean_of_two_values_is_uniform():
    means = np.asarray(ur.bootstrap([1, 3], rng=0).mean())
    assert stats.kstest(means, stats.uniform(1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("data, counts", [([0, 1, 5], [3, 1, 2]), ([0, 0, 0, 1, 5, 5], None)])
def test_counts_are_repetitions(data, counts):
    assert_moments(ur.bootstrap(data, 20_000, rng=0, counts=counts).mean(), 11 / 6, 185 / 252)


def test_survey_weights_are_scale_invariant_with_design_variance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    weights = rng.lognormal(size=3000)
    first, second = (ur.bootstrap(x, rng=0, weights=w).mean() for w in (weights, 1000 * weights))
    np.testing.assert_allclose(first.values, second.values, atol=1e-12)
    center = np.average(x, weights=weights)
    design_error = np.linalg.norm(weights * (x - center)) / weights.sum()
    assert first.std() == pytest.approx(design_error, rel=0.06)
    assert_mean(first, center)


@pytest.mark.parametrize("extra", ["plain", "counts", "weights", "both"])
def test_all_statistics_refer_to_the_same_draws(extra):
    rng = np.random.default_rng(1)
    x = rng.permutation(np.concatenate([rng.normal(size=2500).round(2), np.zeros(700)]))
    options = {}
    if extra in ("counts", "both"):
        options["counts"] = rng.integers(1, 4, len(x))
    if extra in ("weights", "both"):
        options["weights"] = rng.random(len(x))
    posterior = ur.bootstrap(x, 30, rng=0, **options)
    np.testing.assert_array_equal(posterior.apply(lambda values, _: values)[0], x)
    w = np.asarray(posterior.apply(lambda _, weights: weights))
    np.testing.assert_allclose(w.sum(axis=1), 1)
    np.testing.assert_allclose(posterior.mean(), w @ x, atol=1e-12)
    np.testing.assert_allclose(posterior.variance(), w @ x**2 - (w @ x) ** 2)
    points = np.array([0.5, -9, 0, 9, -1])
    np.testing.assert_allclose(posterior.cdf(points), w @ (x[:, None] <= points), atol=1e-12)
    np.testing.assert_allclose(posterior.pmf(points), w @ (x[:, None] == points), atol=1e-12)
    levels = [0.9, 0, 0.5, 1, 0.01]
    expected = [np.quantile(x, levels, weights=row, method="inverted_cdf") for row in w]
    np.testing.assert_array_equal(posterior.quantile(levels), expected)


@pytest.mark.parametrize("x", [np.arange(1, 4) + 1e9, np.arange(1, 4, dtype="f4") + 20_000])
def test_variance_is_accurate_with_large_offset(x):
    variances = ur.bootstrap(x, rng=0).variance()
    assert_mean(variances, 0.5)
    assert np.min(variances) >= 0


def test_one_seed_gives_independent_groups():
    a = [0] * 8 + [10, 30]
    b = [0] * 8 + [12, 35]
    difference = ur.bootstrap(b, 40_000, rng=0).mean() - ur.bootstrap(a, 40_000, rng=0).mean()
    assert_moments(difference, 0.7, (np.var(a) + np.var(b)) / 11)


def test_equal_data_under_one_seed_cannot_be_subtracted():
    with pytest.raises(ValueError, match="not independent"):
        _ = ur.bootstrap([1, 2], rng=0).mean() - ur.bootstrap([1, 2], rng=0).mean()


def test_nsw_trial_difference_has_known_moments():
    trial = pl.read_csv(DATA / "nsw_trial.csv", infer_schema_length=None)
    control, treated = (
        ur.bootstrap(trial.filter(treat=arm)["re78"], 20_000, rng=0).mean() for arm in (0, 1)
    )
    assert_moments(treated - control, 1794.34, 667.65**2)


@pytest.mark.parametrize("create_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_table_rows_support_correlation(create_table):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = 0.6 * x + 0.8 * rng.normal(size=400)

    def correlation(rows, weights):
        covariance = np.cov(rows.T, aweights=weights)
        return covariance[0, 1] / np.sqrt(np.prod(np.diag(covariance)))

    posterior = ur.bootstrap(create_table({"x": x, "y": y}), 1000, rng=0)
    draws = posterior.apply(correlation)
    observed = np.corrcoef(x, y)[0, 1]
    assert draws.mean() == pytest.approx(observed, abs=0.01)
    assert draws.std() == pytest.approx((1 - observed**2) / 20, rel=0.2)
    assert_mean(posterior.mean(), [x.mean(), y.mean()])


def test_label_proportions_have_dirichlet_moments():
    proportions = ur.bootstrap(["a", "b", "a", "a"], rng=0).pmf(["a", "z"])
    assert_moments(proportions, [0.75, 0], [3 / 80, 0])


def test_missing_weight_follows_nan_policy():
    with pytest.raises(ValueError, match="1 of 3 weights are missing"):
        ur.bootstrap([1, 2, 9], weights=[1, 3, None])
    actual = ur.bootstrap([1, 2, 9], weights=[1, 3, None], nan_policy="omit", rng=0).mean()
    np.testing.assert_array_equal(actual, ur.bootstrap([1, 2], weights=[1, 3], rng=0).mean())
