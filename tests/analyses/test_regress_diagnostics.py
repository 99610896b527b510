"""Calibration and permutation importance, on models whose true values are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

import urnest as ur
from urnest.analyses.regress.calibration import (
    calibrate_classification,
    calibrate_regression,
    compute_coverage,
)
from urnest.analyses.regress.evaluation import Fold
from urnest.analyses.regress.importance import compute_importance
from urnest.numerics.random import RandomKey


class NormalModel:
    """A unit normal distribution around a linear function of the covariates."""

    def __init__(self, coefficients):
        self.coefficients = np.asarray(coefficients)
        self.call_count = 0

    def evaluate(self, covariates, targets):
        cdf = special.ndtr(targets - covariates @ self.coefficients)
        return SimpleNamespace(cdf=cdf, mass=np.zeros(len(cdf)))

    def compute_quantiles(self, covariates, levels):
        self.call_count += 1
        return (covariates @ self.coefficients)[:, None] + special.ndtri(levels)


def create_folds(model, covariates, targets, weights=None):
    return [Fold(model, np.zeros(len(targets)), covariates, targets, weights)]


def test_coverage_at_atoms_equals_the_level():
    counts = np.arange(30)
    masses = stats.poisson.pmf(counts, 0.7)
    coverage = compute_coverage(stats.poisson.cdf(counts, 0.7), masses, 0.9)
    assert masses @ coverage == pytest.approx(0.9)


def test_coverage_by_median_shows_underestimated_noise():
    generator = np.random.default_rng(0)
    x = np.linspace(0, 1, 5000)
    targets = x + np.where(x > 0.8, 2, 1) * generator.normal(size=5000)
    folds = create_folds(NormalModel([1]), x[:, None], targets)
    bins = calibrate_regression(folds, 0.9)["by_median"]
    assert [x.observed for x in bins] == pytest.approx([0.9] * 4 + [0.589], abs=0.03)
    folds = create_folds(NormalModel([1]), x[:, None], targets, np.where(x > 0.8, 1e-6, 1))
    levels = calibrate_regression(folds, 0.9)["by_level"]
    assert [x.observed for x in levels] == pytest.approx([x.expected for x in levels], abs=0.02)


def test_reliability_has_wilson_intervals():
    model = SimpleNamespace(mean=lambda covariates: np.tile([0.25, 0.75], (len(covariates), 1)))
    codes = np.repeat([0, 1], [12, 8])
    folds = create_folds(model, codes, codes)
    (frequency,) = calibrate_classification(folds, 0.95)["reliability"]
    expected = stats.binomtest(8, 20).proportion_ci(method="wilson")
    assert frequency[:5] == pytest.approx((0.75, 0.4, *expected, 20))


def test_importance_screens_a_wide_table_with_few_evaluations():
    generator = np.random.default_rng(0)
    covariates = generator.normal(size=(300, 1000))
    coefficients = np.zeros(1000)
    coefficients[[7, 37, 999]] = [8, 4, 2]
    model = NormalModel(coefficients)
    importance = compute_importance(
        create_folds(model, covariates, covariates @ coefficients + generator.normal(size=300)),
        {f"x{index}": slice(index, index + 1) for index in range(1000)},
        is_classification=False,
        level=0.95,
        random_key=RandomKey(0),
    )
    assert [x.statistic for x in importance.columns if x.low > 0] == ["x7", "x37", "x999"]
    assert model.call_count < 160
    assert importance.row_count == 200


def test_report_shows_calibration_and_importance(tmp_path):
    generator = np.random.default_rng(0)
    noise, x, errors = generator.normal(size=(3, 50))
    result = ur.regress({"noise": noise, "<b>$x$": x, "y": 5 * x + errors}, "y", rng=0)
    assert "importance" not in vars(result)
    record = result.to_dict()
    assert [x["statistic"] for x in record["importance"]["columns"]] == ["<b>$x$", "noise"]
    assert [x["row_count"] for x in record["calibration"]["by_median"]] == [10] * 5
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "coverage by level" in page
    assert "<td>&lt;b&gt;$x$</td>" in page
