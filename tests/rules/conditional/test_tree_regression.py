from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.errors import InputError
from urnest.rules.conditional.trees.boosted import BoostedRegression
from urnest.rules.conditional.trees.forest import COMMON_PARAMETERS, Forest

ROW_COUNT = 1200
LEVELS = np.array([0.05, 0.5, 0.95])


def create_covariates(seed, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(-1, 1, (row_count, 2)), rng.integers(60, size=row_count)])


def compute_truth(covariates):
    """A step that interacts with a slope, an effect of each level, and two scales of noise."""
    first, second, level = covariates.T
    return 4 * (first > 0) * second + level % 3, np.where(second > 0, 1.0, 0.25)


@cache
def fit_interaction():
    covariates = create_covariates(0)
    targets = np.random.default_rng(1).normal(*compute_truth(covariates))
    return ur.TreeRegression(categorical=[2]).fit(targets, covariates=covariates)


def test_forest_predicts_as_lightgbm_does():
    rows = create_covariates(0, 300)
    labels = np.digitize(compute_truth(rows)[0], [0, 2])
    parameters = {**COMMON_PARAMETERS, "objective": "multiclass", "num_class": 4}
    booster = lightgbm.train(parameters, lightgbm.Dataset(rows, labels), 5)
    forest = Forest.from_booster(booster)
    np.testing.assert_allclose(forest.predict(rows, 4), booster.predict(rows, raw_score=True))
    with pytest.raises(InputError, match="do not form trees"):
        replace(forest, children=np.zeros_like(forest.children))


def test_intervals_follow_an_interaction_and_the_changing_noise():
    covariates = create_covariates(2, 3000)
    locations, scales = compute_truth(covariates)
    low, median, high = fit_interaction().model.compute_quantiles(covariates, LEVELS).T
    coverages = stats.norm.cdf(high, locations, scales) - stats.norm.cdf(low, locations, scales)
    for scale in (0.25, 1.0):
        assert 0.85 < coverages[scales == scale].mean() < 0.95
    assert np.mean((median - locations) ** 2) < 0.1 * locations.var()
    assert (high - low)[scales == 1].mean() > 1.6 * (high - low)[scales < 1].mean()


def test_queries_describe_one_distribution():
    given = fit_interaction().given(covariates=[0.5, 0.5, 4])
    levels = (np.arange(4000) + 0.5) / 4000
    quantiles = given.icdf(levels)
    np.testing.assert_allclose(given.cdf(quantiles), levels, atol=1e-6)
    assert given.mean() == pytest.approx(quantiles.mean(), abs=0.005)
    grid = np.linspace(quantiles[0], quantiles[-1], 20_000)
    assert np.trapezoid(given.pdf(grid), grid) == pytest.approx(1, abs=0.005)
    assert np.isfinite(given.log_score(1e6))


def test_unseen_level_widens_the_prediction():
    known, unseen = (
        np.ptp(fit_interaction().given(covariates=[-0.5, -0.5, code]).icdf(LEVELS))
        for code in (1, -1)
    )
    assert unseen > 1.2 * known


def test_band_covers_the_conditional_mean():
    covariates = create_covariates(2, 500)
    low, high = fit_interaction().given(covariates=covariates).posterior(rng=0).mean().interval()
    truth = compute_truth(covariates)[0]
    assert 0.9 < ((low < truth) & (truth < high)).mean() < 0.995


def test_saved_trees_predict_alike(tmp_path):
    fit_interaction().save(tmp_path / "model.urn")
    covariates = create_covariates(2, 20)
    loaded, original = (
        predictive.model.compute_quantiles(covariates, LEVELS)
        for predictive in (ur.load(tmp_path / "model.urn"), fit_interaction())
    )
    assert np.array_equal(loaded, original)


@pytest.mark.parametrize("row_count", [40, 400])
def test_counts_have_masses_on_whole_numbers(row_count):
    covariates = create_covariates(0, row_count)[:, :1]
    counts = np.random.default_rng(0).poisson(np.exp(covariates[:, 0]))
    given = ur.TreeRegression().fit(counts, covariates=covariates).given(covariates=-0.5)
    assert given.pmf(np.arange(200)).sum() == pytest.approx(1, abs=1e-3)
    assert given.pmf(0) == pytest.approx(np.exp(-np.exp(-0.5)), abs=4 / row_count**0.5)
    assert given.pmf([-1, 0.5]).tolist() == [0, 0]
    assert given.icdf(0.001) == 0


def test_atom_keeps_its_changing_probability():
    covariates = create_covariates(0)[:, :1]
    rng = np.random.default_rng(1)
    is_zero = rng.random(ROW_COUNT) < np.where(covariates[:, 0] > 0, 0.2, 0.7)
    predictive = ur.TreeRegression().fit(
        rng.lognormal(3, 1, ROW_COUNT) * ~is_zero, covariates=covariates
    )
    grid = np.linspace(-1, 1, 200)[:, None]
    masses = predictive.given(covariates=grid).pmf(np.zeros(200)).reshape(2, -1).mean(axis=1)
    np.testing.assert_allclose(masses, [0.7, 0.2], atol=0.06)
    assert predictive.model.compute_quantiles(grid, np.array([1e-4])).min() == 0


def test_weights_select_the_rows_that_count():
    covariates = create_covariates(0, 400)[:, :1]
    is_heavy = np.arange(400) % 2 == 0
    targets = np.where(is_heavy, 5.0, 0.0) + np.random.default_rng(0).normal(size=400)
    predictive = ur.TreeRegression().fit(targets, covariates=covariates, weights=1 + 8 * is_heavy)
    assert predictive.model.mean(covariates).mean() == pytest.approx(4.5, abs=0.3)


def test_small_smooth_table_keeps_the_smooth_member_within_its_support():
    covariates = create_covariates(0, 150)[:, :1]
    targets = np.sin(3 * covariates[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 150)
    bounds = targets.min() - 0.01, targets.max() + 0.01
    model = ur.TreeRegression(support=bounds).fit(targets, covariates=covariates).model
    assert not isinstance(model.member, BoostedRegression)
    quantiles = model.compute_quantiles(covariates, np.array([1e-6, 1 - 1e-6]))
    assert (quantiles.min(), quantiles.max()) == bounds
    with pytest.raises(InputError):
        ur.TreeRegression(support=(0, None)).fit(targets, covariates=covariates)


def test_bands_cover_quantiles_and_their_contrasts():
    covariates = create_covariates(2, 300)
    posterior = fit_interaction().given(covariates=covariates).posterior(200, rng=0)
    draws = np.asarray(posterior.quantile([0.5, 0.9]))
    assert (draws[..., 0] < draws[..., 1]).all()
    assert np.array_equal(posterior.part(50, 80).quantile([0.5, 0.9]), draws[50:80])
    truth = stats.norm.ppf(0.9, *compute_truth(covariates))
    for convert in (np.asarray, np.diff):
        low, high = np.quantile(convert(draws[..., 1]), [0.025, 0.975], axis=0)
        assert 0.88 < ((low < convert(truth)) & (convert(truth) < high)).mean() < 0.995


def test_band_of_a_linear_contrast_has_the_error_of_the_slope():
    rng = np.random.default_rng(0)
    covariates = rng.uniform(-1, 1, (1200, 2))
    predictive = ur.TreeRegression().fit(rng.normal(covariates[:, 0]), covariates=covariates)
    means = np.asarray(predictive.given(covariates=[[-0.5, 0], [0.5, 0]]).posterior(rng=0).mean())
    least_squares_error = np.sqrt(3 / 1200)
    assert np.diff(means).std() > least_squares_error
    errors = predictive.model.member.location.predict_ridge_errors(np.array([[-0.5, 0], [0.5, 0]]))
    assert 0.5 < np.linalg.norm(np.diff(errors)) / least_squares_error < 2


@pytest.mark.parametrize("level_count", [1, 3, 20, 150])
def test_repeated_rows_do_not_reveal_their_targets(level_count):
    rng = np.random.default_rng(0)
    codes = rng.integers(level_count, size=(2500, 1))
    targets = rng.normal(codes[:, 0] % 3)
    model = ur.TreeRegression(categorical=[0]).fit(targets[:1500], covariates=codes[:1500]).model
    cdf = model.evaluate(codes[1500:].astype(float), targets[1500:]).cdf
    assert 0.86 < (np.abs(cdf - 0.5) < 0.45).mean() < 0.94


@pytest.mark.parametrize("row_count", [40, 400])
def test_mean_of_counts_is_that_of_their_masses(row_count):
    covariates = create_covariates(0, row_count)[:, :1]
    counts = np.random.default_rng(0).poisson(np.exp(covariates[:, 0]))
    given = ur.TreeRegression().fit(counts, covariates=covariates).given(covariates=-0.5)
    assert given.mean() == pytest.approx(given.pmf(np.arange(30)) @ np.arange(30), rel=0.03)


def test_far_outlier_does_not_widen_the_intervals():
    covariates = create_covariates(0)[:, :1]
    targets = np.append(np.random.default_rng(0).normal(covariates[:-1, 0]), 1e9)
    given = ur.TreeRegression().fit(targets, covariates=covariates).given(covariates=0.0)
    np.testing.assert_allclose(given.icdf(LEVELS), stats.norm.ppf(LEVELS), atol=0.5)


@pytest.mark.parametrize("step", [0.5, 1])
def test_quantiles_of_ratings_are_levels(step):
    covariates = create_covariates(0, 400)[:, :1]
    ratings = step * np.random.default_rng(0).normal(4 + covariates[:, 0], 1.5).round().clip(1, 5)
    given = ur.TreeRegression().fit(ratings, covariates=covariates).given(covariates=0.5)
    assert np.isin(given.icdf(np.linspace(0.001, 0.999, 50)), ratings).all()


def test_sparse_levels_do_not_make_noise_predictable():
    rng = np.random.default_rng(0)
    codes, targets = rng.integers(30, size=(2200, 5)), rng.normal(size=2200)
    predictive = ur.TreeRegression(categorical=range(5)).fit(targets[:200], covariates=codes[:200])
    cdf = predictive.given(covariates=codes[200:]).cdf(targets[200:])
    assert (np.abs(cdf - 0.5) < 0.45).mean() > 0.85
