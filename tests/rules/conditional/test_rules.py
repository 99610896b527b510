"""The conditional rules through `Predictive`: conditioning, saving and invalid input."""

import numpy as np
import pytest
from scipy import special

import urnest as ur
from examples import CLASS_LABELS, CONDITIONAL_EXAMPLES, COVARIATES, TARGETS

REGRESSIONS = [name for name in CONDITIONAL_EXAMPLES if "regression" in name]
CLASSIFICATIONS = [name for name in CONDITIONAL_EXAMPLES if "classification" in name]


def fit_example(name):
    """Return a predictive, and four further targets with their covariates."""
    rule, targets, covariates = CONDITIONAL_EXAMPLES[name]
    return rule.fit(targets[:-4], covariates=covariates[:-4]), targets[-4:], covariates[-4:]


@pytest.mark.parametrize("name", CONDITIONAL_EXAMPLES)
def test_loaded_predictive_continues_identically(name, tmp_path):
    predictive, targets, covariates = fit_example(name)
    predictive.update(targets[0], covariates=covariates[0])
    predictive.save(tmp_path / "model.urn")
    loaded = ur.load(tmp_path / "model.urn")
    assert loaded.rule == predictive.rule
    results = []
    for candidate in (predictive, loaded):
        posterior = candidate.given(covariates=covariates).posterior(5, rng=0)
        draws = posterior.mean() if name in REGRESSIONS else posterior.pmf(targets[0])
        log_scores = candidate.observe(targets, covariates=covariates)
        candidate.update(np.tile(targets, 2), covariates=np.tile(covariates, (2, 1)))
        final_scores = candidate.given(covariates=covariates).log_score(targets)
        results.append([draws.values, log_scores, final_scores, candidate.log_evidence])
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_at_table_equals_each_row(name):
    predictive, targets, covariates = fit_example(name)
    table = predictive.given(covariates=covariates)
    rows = [predictive.given(covariates=row) for row in covariates]
    levels = np.array([0.1, 0.4, 0.6, 0.95])
    for method in ("logpdf", "pmf", "cdf", "ccdf", "icdf"):
        points = levels if method == "icdf" else targets
        expected = [getattr(row, method)(point) for row, point in zip(rows, points, strict=True)]
        np.testing.assert_allclose(getattr(table, method)(points), expected, rtol=1e-6)
    np.testing.assert_allclose(table.cdf(targets) + table.ccdf(targets), 1)
    np.testing.assert_allclose(table.mean(), [row.mean() for row in rows])
    assert table.sample(4, rng=0).shape == (4,)
    contrast = rows[1].posterior(20).mean() - rows[0].posterior(20).mean()
    draws = table.posterior(20).mean()
    np.testing.assert_allclose(contrast, draws[:, 1] - draws[:, 0], atol=1e-6)
    np.testing.assert_array_equal(table.posterior(20).part(5, 9).mean(), draws.values[5:9])


@pytest.mark.parametrize("name", CLASSIFICATIONS)
def test_classification_at_table_equals_each_row(name):
    predictive, targets, covariates = fit_example(name)
    rows = [predictive.given(covariates=row) for row in covariates]
    table = predictive.given(covariates=covariates)
    expected = [row.pmf(target) for row, target in zip(rows, targets, strict=True)]
    np.testing.assert_allclose(table.pmf(targets), expected)
    assert not table.pmf(["unknown"] * 4).any()
    draws = table.posterior(10, rng=0).pmf(predictive.classes)
    np.testing.assert_allclose(draws.values.sum(axis=2), np.ones((10, 4)))
    sample = predictive.given(covariates=covariates[[0] * 2000]).sample(2000, rng=0)
    assert np.mean(sample == targets[0]) == pytest.approx(expected[0], abs=5 * 0.5 / 2000**0.5)


def test_classification_estimates_logistic_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    predictive = ur.SmoothClassification().fit(rng.random(400) < special.expit(2 * x), covariates=x)
    draws = predictive.given(covariates=[-1, 0, 1]).posterior(rng=0).mean()
    assert (np.abs(draws.mean() - special.expit([-2, 0, 2])) < 4 * draws.std()).all()
    assert (draws.std() < 0.06).all()


@pytest.mark.parametrize("name", CONDITIONAL_EXAMPLES)
def test_rejected_update_changes_nothing(name):
    predictive, targets, covariates = fit_example(name)
    expected = predictive.given(covariates=covariates).log_score(targets)
    for method in (predictive.update, predictive.observe):
        with pytest.raises(ur.InputError, match="needs covariates="):
            method(targets)
        with pytest.raises(ur.InputError, match="has 1 columns, but the rule was fitted with 2"):
            method(targets, covariates=covariates[:, 0])
        with pytest.raises((ur.InputError, ur.InputTypeError), match="'unknown'"):
            method([*targets[:3].tolist(), "unknown"], covariates=covariates)
    assert predictive.n == 28
    np.testing.assert_array_equal(
        predictive.given(covariates=covariates).log_score(targets), expected
    )


@pytest.mark.parametrize("rule", [ur.SmoothRegression(), ur.CopulaRegression(0.7, 0.7)])
def test_conditioned_predictive_ignores_later_changes(rule):
    covariates = COVARIATES.copy()
    predictive = rule.fit(TARGETS, covariates=covariates)
    conditioned = predictive.given(covariates=covariates[0])
    expected = conditioned.mean()
    covariates[:] = 0
    predictive.update(9.0, covariates=COVARIATES[0])
    assert conditioned.mean() == expected != predictive.given(covariates=COVARIATES[0]).mean()


@pytest.mark.parametrize("name", ["smooth regression", "copula classification"])
def test_unsupported_queries_name_the_remedy(name, tmp_path):
    predictive, targets, covariates = fit_example(name)
    for query in (predictive.mean, predictive.sample, predictive.posterior):
        with pytest.raises(ur.InputError, match=r"call given\(covariates"):
            query()
    conditioned = predictive.given(covariates=covariates)
    posterior = conditioned.posterior(5)
    of_classes = [posterior.median] if "classification" in name else []
    for statistic in (posterior.std, lambda: posterior.expect(abs), *of_classes):
        with pytest.raises(ur.InputError, match=r"only mean\(\)"):
            statistic()
    with pytest.raises(ur.InputError, match="4 points or samples are needed, not 3"):
        conditioned.log_score(targets[:3])
    with pytest.raises(ur.InputError, match="cannot simulate"):
        conditioned.simulate(3)
    with pytest.raises(ur.InputError, match="fitted predictive instead"):
        conditioned.update(targets, covariates=covariates)
    with pytest.raises(ur.InputError, match="fitted predictive instead"):
        conditioned.save(tmp_path / "model.urn")


def test_declared_class_can_appear_after_fit():
    classes = ["low", "middle", "high", "extreme"]
    rule = ur.SmoothClassification(classes)
    classes.pop()
    predictive = rule.fit(CLASS_LABELS, covariates=COVARIATES)
    log_score = predictive.observe("extreme", covariates=[3, 0])
    assert predictive.given(covariates=[3, 0]).log_score("extreme") > log_score


@pytest.mark.parametrize(
    ("create_predictive", "message"),
    [
        (lambda: ur.SmoothRegression().fit(), "needs data"),
        (lambda: ur.SmoothClassification(["a", "a"]), "distinct labels"),
        (lambda: ur.SmoothClassification().fit(["a"] * 3, covariates=[1, 2, 3]), "pass classes="),
        (lambda: ur.CopulaRegression(rho=1), "rho is 1"),
        (lambda: ur.CopulaClassification(orders=0), "orders is 0"),
        (
            lambda: ur.CopulaRegression(rho_x=[0.5] * 3).fit(TARGETS, covariates=COVARIATES),
            "rho_x has 3 values",
        ),
    ],
)
def test_invalid_parameters_are_rejected(create_predictive, message):
    with pytest.raises(ur.InputError, match=message):
        create_predictive()
