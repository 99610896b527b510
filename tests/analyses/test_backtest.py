"""Scores, calibration, covariates and rendering of `backtest`."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from examples import NORMAL


def test_backtest_matches_closed_form_scores(tmp_path):
    x = NORMAL.rvs(300, random_state=0)
    fixed = {
        name: ur.Urn(stats.norm(0, scale), ur.Forgetting(keep=1))
        for name, scale in [("right", 1), ("narrow", 0.5)]
    }
    result = ur.backtest(fixed, x, warm_up=0)
    record = result.records["right"]
    crps = x * (2 * NORMAL.cdf(x) - 1) + 2 * NORMAL.pdf(x) - 1 / math.sqrt(math.pi)
    np.testing.assert_allclose(record.losses, crps, atol=1e-3)
    np.testing.assert_allclose(record.log_scores, NORMAL.logpdf(x))
    rules = result.to_dict()["rules"]
    assert rules["right"]["log_score"]["error"] == pytest.approx(stats.sem(NORMAL.logpdf(x)))
    assert rules["narrow"]["coverage"]["mean"] == np.mean(np.abs(x) < 0.98) < 0.75
    result.plot(tmp_path / "calibration.png")


@pytest.mark.parametrize("base", [stats.poisson(1), {"a": 0.7, "b": 0.2, "c": 0.1}])
def test_transforms_are_uniform_on_atoms(base):
    rule = ur.Dirichlet(base, 5)
    (record,) = ur.backtest(rule, rule.fit().simulate(600, rng=0)[0]).records.values()
    assert stats.kstest(record.transforms, "uniform").pvalue > 1e-3


def test_backtest_does_not_rank_masses_against_densities():
    x = stats.poisson(3).rvs(40, random_state=0)
    assert not ur.backtest([ur.Copula(stats.norm(3, 2), 0.8), ur.Counts()], x).comparable
    assert ur.backtest([ur.Smooth(), ur.Counts()], x).comparable  # few levels get masses from both


@pytest.mark.parametrize("fit", [ur.fit, partial(ur.fit, support=(0, None))])
def test_backtest_infers_kind_from_all_data(fit):
    assert ur.backtest(fit, [0] * 12 + [12.5, 0, 31.2, 7.7]).to_dict()["rules"]


@pytest.mark.parametrize(
    ("rules", "transform"),
    [
        ([ur.SmoothRegression(), ur.CopulaRegression(), ur.Smooth()], np.asarray),
        ([ur.SmoothClassification(), ur.CopulaClassification(), ur.PitmanYor()], np.sign),
    ],
)
def test_conditional_rules_outscore_baseline(rules, transform):
    rng = np.random.default_rng(0)
    x = rng.normal(size=45)
    y = transform(3 * x + 0.3 * rng.normal(size=45))
    result = ur.backtest(rules, y, covariates=x, warm_up=30)
    *conditional, baseline = result.records.values()
    for rule, scores in zip(rules, conditional, strict=False):
        assert scores.losses.mean() < baseline.losses.mean() / 2
        expected = rule.fit(y[:30], covariates=x[:30]).observe(y[30:], covariates=x[30:])
        np.testing.assert_allclose(scores.log_scores, expected)


def test_backtest_rejects_missing_or_unused_covariates():
    x = np.arange(20.0)
    with pytest.raises(ur.InputError, match="none of the rules uses them"):
        ur.backtest(ur.Smooth(), x, covariates=x)
    with pytest.raises(ur.InputError, match="needs covariates="):
        ur.backtest(ur.SmoothRegression(), x)


def test_backtest_renders_as_result(tmp_path):
    rules = {"wrong": ur.Dirichlet({0: 0.1, 1: 0.9}, 99), "<right>": ur.Dirichlet({0: 0.9, 1: 0.1})}
    result = ur.backtest(rules, [0] * 20)
    assert "<right>" in result.headline
    assert "10 one-step predictions" in repr(result)
    assert result.to_dataframe()["excess_loss"].to_list()[1] == 0
    result.report(tmp_path / "report.html")
    assert "&lt;right&gt;" in (tmp_path / "report.html").read_text()
