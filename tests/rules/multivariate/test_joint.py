"""`Joint`: normalisation, accuracy, column matching and invalid columns."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean
from scipy import stats
from sklearn import datasets

import urnest as ur

PLANE = stats.multivariate_normal([0, 0])


@pytest.mark.parametrize("rule", [ur.Joint(2), ur.Copula(PLANE)])
def test_density_integrates_to_one_and_matches_samples(rule):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    predictive = rule.fit(np.column_stack([x, 0.5 * x**2 + 0.4 * rng.normal(size=200) - 0.5]))
    axis = np.arange(-9, 12, 0.1) + 0.05
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    masses = predictive.pdf(grid) * 0.01
    samples = predictive.sample(5000, rng=0)
    assert masses.sum() == pytest.approx(1, abs=0.005)
    assert_mean(
        (samples[:, 0] > 0.5) & (samples[:, 1] > 0),
        masses[(grid[..., 0] > 0.5) & (grid[..., 1] > 0)].sum(),
    )
    assert predictive.posterior(200, rng=0).pdf([0, -0.5]).mean() == pytest.approx(
        predictive.pdf([0, -0.5]), rel=0.1
    )


def test_joint_outscores_copula_on_wine():
    x = datasets.load_wine().data[np.random.default_rng(0).permutation(178)]
    x = (x - x[:89].mean(axis=0)) / x[:89].std(axis=0)
    assert (
        ur.fit(x[:89]).logpdf(x[89:]).mean()
        > ur.Copula(stats.multivariate_normal(np.zeros(13))).fit(x[:89]).logpdf(x[89:]).mean()
    )


def test_density_is_invariant_to_column_order_and_units():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(100, 2)), columns=["a", "b"])
    predictive = ur.fit(frame)
    scaled = ur.fit(frame * [1e-200, 1e100])
    np.testing.assert_allclose(
        predictive.logpdf(frame[["b", "a"]]), predictive.logpdf(frame.to_numpy())
    )
    np.testing.assert_allclose(
        scaled.logpdf(frame * [1e-200, 1e100]),
        predictive.logpdf(frame) + 100 * np.log(10),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "column, cause",
    [
        (lambda frame: 3.0, "'c' is constant"),
        (lambda frame: frame.a, "'c' is a linear function of 'a',"),
        (lambda frame: frame.a - 2 * frame.b + 1, "'c' is a linear function of 'a', 'b'"),
        (lambda frame: frame.a.where(frame.b > 0), "column 'c'"),
        (lambda frame: "x", "'c' is not numeric"),
    ],
)
def test_error_names_invalid_column(column, cause):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"]).assign(
        c=column
    )
    with pytest.raises((ValueError, TypeError), match=cause):
        ur.fit(frame)


def test_pandas_row_is_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    predictive = ur.fit(frame)
    assert predictive.logpdf(frame.iloc[0][["c", "b", "a"]]) == predictive.logpdf(
        frame.to_numpy()[0]
    )
