from functools import cache

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import urnest as ur
from urnest.errors import InputError
from urnest.rules.conditional.model import MAX_TREE_COLUMN_COUNT
from urnest.rules.conditional.trees import softmax as softmax_module

ROW_COUNT = 1200
LEVEL_COUNT = 45


def create_covariates(seed, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    levels = rng.integers(LEVEL_COUNT, size=row_count)
    return np.column_stack([rng.uniform(-1, 1, (row_count, 2)), levels])


def compute_truth(covariates):
    """An interaction for class 0, and a level effect that only separates classes 1 and 2."""
    first, second, level = covariates.T
    effects = 3.0 * (level % 2) - 1.5
    return softmax(np.column_stack([2 * np.sign(first * second) + 1, effects, -effects]), axis=1)


def predict_probabilities(predictive, covariates, classes):
    given = predictive.given(covariates=covariates)
    return np.column_stack([given.pmf([label] * len(covariates)) for label in classes])


@cache
def fit_interaction():
    covariates = create_covariates(0)
    codes = np.random.default_rng(1).multinomial(1, compute_truth(covariates)).argmax(axis=1)
    return ur.TreeClassification(categorical=[2]).fit(codes, covariates=covariates)


def fit_weighted(codes, covariates, classes):
    """Unequal weights exclude the smooth member."""
    weights = np.linspace(1, 1.1, len(codes))
    return ur.TreeClassification(classes).fit(codes, covariates=covariates, weights=weights)


@pytest.mark.parametrize("class_count", [2, 3])
def test_softmax_regression_of_a_fold_matches_scikit_learn(monkeypatch, class_count):
    monkeypatch.setattr(softmax_module, "_PENALTIES", [2.0])
    rng = np.random.default_rng(0)
    basis = rng.normal(1, 1, (300, 4))
    codes = (basis + rng.gumbel(size=basis.shape))[:, :class_count].argmax(axis=1)
    weights = rng.uniform(0.5, 1.5, 300)
    folds = np.arange(300) % 3
    offsets = np.zeros(1 if class_count == 2 else class_count)
    slopes, intercepts = softmax_module.fit_softmax_by_folds(
        basis, codes, weights, folds, offsets, class_count
    )
    logits = basis @ slopes[:, 1] + intercepts[1]
    actual = np.exp(softmax_module.compute_log_probabilities(logits, class_count))
    peer = LogisticRegression(alpha=2.0).fit(
        basis[folds != 1], codes[folds != 1], sample_weight=weights[folds != 1]
    )
    np.testing.assert_allclose(actual, peer.predict_proba(basis), atol=0.01)


def test_learns_an_interaction_and_the_levels_of_each_class():
    rows = create_covariates(2)
    truth = compute_truth(rows)
    probabilities = predict_probabilities(fit_interaction(), rows, range(3))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.vecdot(truth, np.log(truth / probabilities)).mean() < 0.08


def test_bands_cover_the_true_probabilities():
    rows = create_covariates(2, 300)
    draws = fit_interaction().given(covariates=rows).posterior(300, rng=0).pmf(0)
    low, high = draws.interval(0.95)
    truth = compute_truth(rows)[:, 0]
    assert np.mean((low < truth) & (truth < high)) > 0.88
    assert np.mean(high - low) < 0.45


def test_unseen_level_gets_an_average_prediction():
    rows = np.array([[0.5, -0.5, level] for level in (0, 1, -1, 10**7)])
    probabilities = predict_probabilities(fit_interaction(), rows, [1])[:, 0]
    assert probabilities[0] < probabilities[2] < probabilities[1]
    assert probabilities[2] == probabilities[3]


def test_identifier_column_does_not_leak_the_labels():
    rng = np.random.default_rng(0)
    covariates = rng.integers(3000, size=(1500, 1))
    rule = ur.TreeClassification(categorical=[0])
    predictive = rule.fit(rng.integers(3, size=1500), covariates=covariates)
    probabilities = predict_probabilities(predictive, covariates, range(3))
    assert np.abs(probabilities - 1 / 3).mean() < 0.04


def test_sparse_levels_do_not_leak_the_labels():
    rng = np.random.default_rng(0)
    covariates = rng.integers(38, size=(200, 9))
    rule = ur.TreeClassification(categorical=range(9))
    predictive = rule.fit(rng.integers(3, size=200), covariates=covariates)
    probabilities = predict_probabilities(predictive, rng.integers(38, size=(200, 9)), range(3))
    assert np.abs(probabilities - 1 / 3).mean() < 0.06


@pytest.mark.parametrize("level_count", [8, 50])
def test_unseen_level_widens_the_band(level_count):
    rng = np.random.default_rng(0)
    levels = rng.integers(level_count, size=1100)
    labels = rng.random(1100) < np.array([0.1, 0.5, 0.9, 0.5])[levels % 4]
    predictive = ur.TreeClassification(categorical=[0]).fit(labels, covariates=levels)
    low, high = predictive.given(covariates=[0, 2, -1]).posterior(400, rng=0).pmf(True).interval()
    assert high[0] < 0.5 < low[1]
    assert low[2] < 0.3 < 0.7 < high[2]


def test_repeated_rows_are_fitted_as_well_as_by_maximum_likelihood():
    rng = np.random.default_rng(0)
    truth = expit(1.4 * rng.normal(size=150))
    levels = rng.integers(150, size=1500)
    labels = rng.random(1500) < truth[levels]
    predictive = ur.TreeClassification(categorical=[0]).fit(labels, covariates=levels)
    actual = predict_probabilities(predictive, np.arange(150), [False, True])
    expected = np.column_stack([1 - truth, truth])
    # The asymptotic divergence of maximum likelihood is 150 / (2 * 1500).
    assert np.vecdot(expected, np.log(expected / actual)).mean() < 1.2 * 0.05


def test_weights_shift_the_probabilities():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(400, 1))
    labels = np.arange(400) % 2 == 1
    predictive = ur.TreeClassification().fit(labels, covariates=covariates, weights=1 + 3 * labels)
    assert predict_probabilities(predictive, covariates, [True]).mean() == pytest.approx(0.8, 0.03)


@pytest.mark.parametrize(
    ("codes", "class_count"),
    [
        ([0], 2),
        ([0, 1], 2),
        ([0, 1, 2], 4),
        ([0] * 50, 1),
        ([1] * 50, 2),
        ([0] * 79 + [1], 2),
        ([0] * 40 + [1] * 39 + [2], 4),
    ],
)
@pytest.mark.parametrize("slope", [0, 1e300])
def test_rare_and_absent_classes_keep_a_positive_probability(codes, class_count, slope):
    covariates = slope * np.linspace(0, 1, len(codes))[:, None]
    predictive = fit_weighted(codes, covariates, range(class_count))
    rows = np.array([[-1e300], [0], [1e300]])
    probabilities = predict_probabilities(predictive, rows, range(class_count))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() > 1e-4
    assert probabilities[1, codes[0]] > 0.9 / class_count
    low, high = predictive.given(covariates=rows).posterior(20, rng=0).pmf(0).interval()
    assert ((low > 0) & (high <= 1)).all()


def test_tiny_table_gets_the_smooth_prediction():
    covariates = create_covariates(0, 30)[:, :2]
    actual, expected = (
        predict_probabilities(
            rule.fit(covariates[:, 0] > 0, covariates=covariates), covariates, [True]
        )
        for rule in (ur.TreeClassification(), ur.SmoothClassification())
    )
    np.testing.assert_allclose(actual, expected)


def test_small_table_mixes_both_members_and_saves(tmp_path):
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(150, 2))
    truth = expit(2 * covariates[:, 0])
    predictive = ur.TreeClassification().fit(rng.random(150) < truth, covariates=covariates)
    probabilities = predict_probabilities(predictive, covariates, [False, True])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.abs(probabilities[:, 1] - truth).mean() < 0.08
    draws = predictive.given(covariates=covariates).posterior(400, rng=0).pmf(True)
    np.testing.assert_allclose(np.mean(draws.values, axis=0), probabilities[:, 1], atol=0.08)
    predictive.save(tmp_path / "model.urn")
    loaded = predict_probabilities(ur.load(tmp_path / "model.urn"), covariates, [False, True])
    np.testing.assert_array_equal(loaded, probabilities)


def test_categorical_model_saves(tmp_path):
    rows = create_covariates(2, 20)
    fit_interaction().save(tmp_path / "model.urn")
    np.testing.assert_array_equal(
        predict_probabilities(ur.load(tmp_path / "model.urn"), rows, range(3)),
        predict_probabilities(fit_interaction(), rows, range(3)),
    )


def test_update_refits_after_growth_and_for_a_new_class():
    predictive = fit_weighted([0, 1] * 40, np.tile([0.0, 1.0], 40), range(3))
    before = predictive.given(covariates=2.0).pmf(2)
    predictive.update([2] * 10, covariates=np.full(10, 2.0))
    assert before < 0.05 < 0.5 < predictive.given(covariates=2.0).pmf(2)
    predictive.update([0] * 40, covariates=np.full(40, 2.0))
    assert predictive.given(covariates=2.0).pmf(0) > 0.6


@pytest.mark.parametrize("code", [0.5, 1e9])
def test_invalid_level_code_is_rejected(code):
    rule = ur.TreeClassification(categorical=[0])
    with pytest.raises(InputError, match="categorical column 0"):
        rule.fit([0, 1], covariates=[0, code])
    predictive = rule.fit([0, 1] * 5, covariates=[0, 1] * 5)
    with pytest.raises(InputError, match="categorical column 0"):
        predictive.update([0], covariates=[code])
    predictive.update([0], covariates=[-1])
    assert predictive.n == 11


def test_column_limit():
    covariates = np.random.default_rng(0).normal(size=(25, MAX_TREE_COLUMN_COUNT + 1))
    labels = np.arange(25) % 2
    with pytest.raises(InputError, match="limit is 2,500"):
        ur.TreeClassification().fit(labels, covariates=covariates)
    predictive = ur.TreeClassification().fit(labels, covariates=covariates[:, :400])
    assert 0.2 < predictive.given(covariates=np.zeros(400)).pmf(0) < 0.8
