"""Contrasts, limits and the consistency of what `regress` reports."""

import numpy as np
import pandas as pd
import pytest

import urnest as ur
from urnest.errors import InputError
from urnest.sklearn import Classifier, Regressor

TARGETS = {
    "linear": lambda rng, x: 2 * x + rng.normal(0, 0.3, len(x)),
    "skewed": lambda rng, x: np.exp(2 * x + rng.normal(size=len(x))),
    "zero-inflated": lambda rng, x: rng.lognormal(x) * (np.arange(len(x)) % 4 == 0),
    "tied": lambda rng, x: 2 + np.arange(len(x)) % 3,
    "nearly constant": lambda rng, x: 3 + 0.5 * (np.arange(len(x)) == 0),
    "labels": lambda rng, x: np.where(x + rng.normal(0, 0.3, len(x)) > 0.5, "a", "b"),
}


def create_table(target, row_count=60):
    rng = np.random.default_rng(0)
    x = rng.random(row_count)
    return {"x": x, "y": TARGETS[target](rng, x)}


@pytest.mark.parametrize("rule", ["smooth", "copula"])
@pytest.mark.parametrize("target", ["linear", "skewed", "zero-inflated", "labels"])
def test_contrast_from_two_calls_equals_contrast_from_one(target, rule):
    result = ur.regress(create_table(target), "y", rule=rule)
    contrast = result.posterior({"x": [1.0]}, 30) - result.posterior({"x": [0.0]}, 30)
    joint = result.posterior({"x": [0.0, 0.4, 1.0]}, 30)
    np.testing.assert_allclose(contrast[:, 0], joint[:, 2] - joint[:, 0], atol=1e-6)


@pytest.mark.parametrize("random_state", [0, None])
@pytest.mark.parametrize("rule", ["smooth", "copula"])
@pytest.mark.parametrize(("estimator", "target"), [(Regressor, "linear"), (Classifier, "labels")])
def test_estimator_calls_share_posterior_draws(estimator, target, rule, random_state):
    table = create_table(target)
    model = estimator(rule).fit(table["x"][:, None], table["y"])
    low, high, joint = (model.posterior(x, 30, random_state) for x in ([[0]], [[1]], [[0], [1]]))
    np.testing.assert_allclose((high - low)[:, 0], joint[:, 1] - joint[:, 0], atol=1e-6)


def test_fits_to_different_data_with_one_seed_are_independent():
    first, second = (
        ur.regress(create_table("linear", n), "y", rng=0).posterior({"x": [0.5]}) for n in (60, 61)
    )
    assert (first - second).var() == pytest.approx(first.var() + second.var(), rel=0.15)


def test_large_integers_with_missing_values_are_numbers():
    table = create_table("linear")
    timestamps = [None, *(1_700_000_000_000_000_000 + int(1e15 * x) for x in table["x"][1:])]
    result = ur.regress({"x": timestamps, "y": table["y"]}, "y", rng=0)
    assert result.held_out[-1].low > 0
    assert result.plot().axes[0].get_xlabel() == "x"
    assert ur.regress({"x": table["x"], "y": timestamps}, "y", rng=0).classes is None


def test_too_many_columns_are_refused():
    values = np.random.default_rng(0).normal(size=(200, 1001))
    with pytest.raises(InputError, match=r"1,000 predictor columns.*limit is 300"):
        ur.regress({f"x{k}": column for k, column in enumerate(values.T)}, "x0", rule="smooth")
    with pytest.raises(InputError, match="limit is 300"):
        Regressor("smooth").fit(values[:, 1:], values[:, 0])
    labels = {f"x{k}": [f"label {row % 100}" for row in range(200)] for k in range(4)}
    with pytest.raises(InputError, match="400 predictor columns"):
        ur.regress(labels | {"y": values[:, 0]}, "y", rule="smooth")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("rule", "row_count", "level"),
    [("smooth", 10, 0.01), ("smooth", 40, 0.999), ("copula", 12, 0.01)],
)
def test_every_estimate_is_inside_its_interval(target, rule, row_count, level):
    result = ur.regress(create_table(target, row_count), "y", rule=rule, level=level, rng=0)
    for row in result.held_out:
        assert row.low <= row.estimate <= row.high, row
    if result.classes is None:
        grid = {"x": np.linspace(0, 1, 9)}
        predictions = result.predict(grid)
        for prediction in predictions:
            assert prediction["low"] <= prediction["median"] <= prediction["high"]
        low, high = result.posterior(grid, 100).interval()
        means = np.array([prediction["mean"] for prediction in predictions])
        assert ((low <= means) & (means <= high)).all(), (low, means, high)


def test_missing_label_is_a_predictor_value():
    frame = pd.DataFrame({"k": pd.Categorical(["u", "v", None, "u"] * 20)})
    frame["y"] = 5 * frame["k"].isna() + np.random.default_rng(0).normal(size=80)
    assert ur.regress(frame, "y").predict(frame[2:3])[0]["median"] == pytest.approx(5, abs=1)


@pytest.mark.parametrize("target", ["y", "won"])
def test_plot_names_labels_of_single_predictor(target):
    y = np.random.default_rng(0).normal(size=60)
    table = {"k": ["u", "v", None] * 20, target: y if target == "y" else y > 0}
    axes = ur.regress(table, target).plot().axes[0]
    assert {tick.get_text() for tick in axes.get_yticklabels()} == {"u", "v", "missing"}


@pytest.mark.parametrize("target", ["linear", "labels"])
@pytest.mark.parametrize("extra_columns", [{}, {"z": np.arange(20) % 3}])
def test_result_renders_plot_and_dataframe(target, extra_columns):
    result = ur.regress(create_table(target, 20) | extra_columns, "y", rng=0)
    assert result.plot().axes[0].has_data()
    assert result.to_dataframe()["estimate"].to_list() == [row.estimate for row in result.held_out]
