"""The scikit-learn estimators: conventions, distributions and posteriors."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import urnest as ur
from urnest.errors import InputError
from urnest.sklearn import Classifier, DensityEstimator, Regressor

ROWS = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("rule", [ur.Smooth(), ur.Counts(), ur.PitmanYor()])
def test_univariate_rule_refuses_two_columns(rule, method):
    with pytest.raises(InputError, match="X has 2 columns"):
        getattr(DensityEstimator(rule), method)(ROWS)


def test_univariate_rule_accepts_one_column():
    estimator = DensityEstimator(ur.Smooth()).fit(ROWS[:, :1])
    expected = ur.Smooth().fit(ROWS[:, 0]).logpdf(ROWS[:, 0])
    np.testing.assert_allclose(estimator.score_samples(ROWS[:, :1]), expected)
    with pytest.raises(ValueError, match="2 features"):
        estimator.score_samples(ROWS)


def test_unseeded_posterior_calls_share_draws():
    model = Regressor().fit(ROWS[:, :1], ROWS[:, 1])
    contrast = model.posterior([[1.0]], 50) - model.posterior([[1.0]], 50)
    assert not contrast.values.any()


def get_expected_failures(estimator):
    if isinstance(estimator, DensityEstimator):
        return {}
    reason = "only the ratios of weights matter, so a weight is not a number of repetitions"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [DensityEstimator(), Regressor(), Classifier()], expected_failed_checks=get_expected_failures
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", ["smooth", "copula"])
def test_regressor_distribution_is_calibrated_and_consistent(rule):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (700, 1))
    y = 1e6 + np.sin(2 * x[:, 0]) + (0.35 + 0.15 * x[:, 0]) * rng.normal(size=700)
    padded = np.hstack([x, np.ones_like(x), 1e-9 * x])
    model = Regressor(rule).fit(padded[:200], y[:200]).partial_fit(padded[200:240], y[200:240])
    low, high = model.predict_interval(padded[300:], 0.9)
    assert 0.85 < np.mean((low < y[300:]) & (y[300:] < high)) < 0.98
    np.testing.assert_allclose(model.cdf(padded[300:], high), 0.95, atol=1e-5)
    grid = 1e6 + np.linspace(-8, 8, 4001)
    density = np.exp(model.logpdf(np.tile(padded[0], (len(grid), 1)), grid))
    assert density.sum() * 0.004 == pytest.approx(1, abs=2e-3)
    assert density @ (grid - 1e6) / density.sum() == pytest.approx(
        model.predict(padded[:1])[0] - 1e6, abs=0.02
    )
    draws = model.posterior(padded[:8], 200, 0)
    assert (np.abs(draws.mean() - model.predict(padded[:8])) < 0.5 * draws.std()).all()


@pytest.mark.parametrize("rule", ["smooth", "copula"])
def test_classifier_handles_three_classes_in_pipeline(rule):
    x, y = datasets.load_iris(return_X_y=True)
    assert (
        cross_val_score(make_pipeline(StandardScaler(), Classifier(rule)), x, y, cv=3).mean() > 0.92
    )
    model = (
        Classifier(rule)
        .partial_fit(x[:100:2], y[:100:2], classes=[0, 1, 2])
        .partial_fit(x[1::2], y[1::2])
    )
    draws = model.posterior(x[::15], 400, 0)
    np.testing.assert_allclose(draws.values.sum(axis=2), 1)
    np.testing.assert_allclose(draws.mean(), model.predict_proba(x[::15]), atol=0.06)
