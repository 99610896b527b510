"""Accuracy of the smooth conditional models on atoms, ties, outliers and fine structure."""

import numpy as np
import pytest

import urnest as ur
from urnest.sklearn import Classifier, Regressor

POINTS = np.array([[0.1], [0.5], [0.9]])


def generate_linear_data(size=200):
    rng = np.random.default_rng(0)
    x = rng.random((size, 1))
    return x, 3 * x[:, 0] + 0.1 * rng.normal(size=size)


def test_zero_inflated_target_keeps_atom_and_mean():
    rng = np.random.default_rng(0)
    x = rng.random((2000, 1))
    y = (rng.random(2000) < x[:, 0] / 2) * rng.lognormal(size=2000)
    model = Regressor("smooth").fit(x[:1700], y[:1700]).partial_fit(x[1700:], y[1700:])
    draws = model.posterior(POINTS, 400, 0)
    assert (np.abs(model.predict(POINTS) - POINTS[:, 0] / 2 * np.exp(0.5)) < 4 * draws.std()).all()
    assert (draws.std() < 0.1).all()
    np.testing.assert_allclose(np.exp(model.logpdf(POINTS, 0)), 1 - POINTS[:, 0] / 2, atol=0.07)
    low, high = model.predict_quantiles(POINTS, [0.4, 0.99]).T
    assert (low == 0).all()
    np.testing.assert_allclose(model.cdf(POINTS, high), 0.99, atol=1e-6)


@pytest.mark.parametrize(
    "sample_targets",
    [
        lambda rng: rng.integers(1, 6, 400),
        lambda rng: rng.poisson(5, 400),
        lambda rng: rng.choice([1.0, 7, 30], 400),
    ],
)
def test_irrelevant_predictor_has_no_gain_on_tied_target(sample_targets):
    rng = np.random.default_rng(0)
    gain = ur.regress(
        {"x": rng.random(400), "y": sample_targets(rng)}, "y", rule="smooth", rng=0
    ).held_out[-1]
    assert abs(gain.estimate) < 0.03


def test_rounded_target_has_smooth_density():
    x, y = generate_linear_data(400)
    noisy = np.round(y + np.random.default_rng(1).normal(size=400))
    logs = Regressor("smooth").fit(x, noisy).logpdf(np.full((11, 1), 0.5), np.linspace(1, 2, 11))
    assert np.ptp(logs) < 0.4


@pytest.mark.parametrize("outlier", [999, 1e14])
def test_single_outlier_does_not_distort_fit(outlier):
    x, y = generate_linear_data()
    contaminated_x = np.vstack([[outlier], x[1:]])
    contaminated_y = np.append(outlier, y[1:])
    np.testing.assert_allclose(
        Regressor("smooth").fit(contaminated_x, y).predict(POINTS), 3 * POINTS[:, 0], atol=0.07
    )
    medians = Regressor("smooth").fit(x, contaminated_y).predict_quantiles(POINTS, 0.5)
    np.testing.assert_allclose(medians, 3 * POINTS[:, 0], atol=0.07)
    low, _, high = Classifier("smooth").fit(contaminated_x, y > 1.5).predict_proba(POINTS)[:, 1]
    assert low < 0.05 and high > 0.95


def test_skewed_predictor_is_resolved_in_both_tails():
    rng = np.random.default_rng(0)
    logs = 3 * rng.normal(size=400)
    log_points = np.array([-5.0, 0, 5])
    model = Regressor("smooth").fit(np.exp(logs)[:, None], logs + 0.3 * rng.normal(size=400))
    np.testing.assert_allclose(model.predict(np.exp(log_points)[:, None]), log_points, atol=0.3)


@pytest.mark.parametrize("cycle_count", [15, 30])
def test_band_covers_high_frequency_curve(cycle_count):
    x = np.linspace(0, 1, 1500)[:, None]
    curve = np.sin(2 * np.pi * cycle_count * x[:, 0])
    model = Regressor("smooth").fit(x, curve + 0.3 * np.random.default_rng(0).normal(size=1500))
    low, high = model.posterior(x[::7], 200, 0).interval()
    assert np.mean((low < curve[::7]) & (curve[::7] < high)) > 0.85
    assert np.mean(high - low) < 0.5


def test_band_covers_mean_under_additive_long_tail():
    grid = np.linspace(0.05, 0.95, 10)
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.random(500)
        model = Regressor("smooth").fit(x[:, None], x + rng.lognormal(0, 1.5, 500))
        low, high = model.posterior(grid[:, None], 300, 0).interval()
        covered.append((low < grid + np.exp(1.125)) & (grid + np.exp(1.125) < high))
    assert np.mean(covered) > 0.8


def test_small_batch_with_new_effect_triggers_tuning():
    rng = np.random.default_rng(0)
    x = np.c_[np.sort(rng.random(300)), np.arange(300) >= 240]
    y = 50 * x[:, 1] + rng.normal(size=300)
    model = Regressor("smooth").fit(x[:240], y[:240]).partial_fit(x[240:], y[240:])
    np.testing.assert_allclose(model.predict([[0.5, 0], [0.9, 1]]), [0, 50], atol=1)
    x = x[:, :1]
    y = 80 * (x[:, 0] - 0.8).clip(0) + rng.normal(size=300)
    model = Regressor("smooth").fit(x[:240], y[:240])
    for start in range(240, 300, 5):
        model.partial_fit(x[start : start + 5], y[start : start + 5])
    np.testing.assert_allclose(model.predict([[0.5], [0.95]]), [0, 12], atol=1)
