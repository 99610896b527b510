"""Invalid data and arguments get an error that names the cause."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import urnest as ur

ERRORS = (ValueError, TypeError)


@pytest.mark.parametrize(
    "analyze", [ur.fit, ur.bootstrap, ur.Smooth().fit, ur.Copula(stats.norm()).fit]
)
@pytest.mark.parametrize(
    "data, cause",
    [
        ([], "empty"),
        ([1, np.nan, 3], "1 of 3 .* missing"),
        ([1, None, None], "2 of 3 .* missing"),
        ([1, np.inf], "infinite"),
        ([1.5, "two", 3], "'two'"),
        (np.zeros((2, 2, 2)), "shape"),
        ([[1, 2], [3]], "length"),
        ({"a": 1}, "dict"),
        (np.array([1j, 2]), "numbers"),
    ],
)
def test_invalid_data_error_names_cause(analyze, data, cause):
    with pytest.raises(ERRORS, match=cause):
        analyze(data)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: ur.fit([1, 2], counts=[0.5, 0.5]), "whole numbers"),
        (lambda: ur.fit([1, 2], counts=[1]), "2 observations but 1 counts"),
        (lambda: ur.fit([1, 2], counts=[1, -1]), "negative"),
        (lambda: ur.fit([1, 2], kind="ordinal"), "kind"),
        (lambda: ur.fit([1, 2], support=(3, 1)), "high end"),
        (lambda: ur.fit([1.5, -2], support=(0, None)), "-2, is outside the support"),
        (lambda: ur.fit([1, 2], nan_policy="drop"), "nan_policy"),
        (lambda: ur.bootstrap([1, 2], weights=[0, 0]), "all zero"),
        (lambda: ur.bootstrap([1, 2], draws=0), "draws"),
        (lambda: ur.fit([1.5, 2], half_life="1.2.3s"), "half_life is '1.2.3s'"),
        (lambda: ur.Smooth().fit(), "no base"),
        (lambda: ur.Dirichlet({"a": 0.5, "b": 0.6}), "sum to 1"),
        (lambda: ur.Dirichlet(ur.Unseen(), -1), "concentration"),
        (lambda: ur.Dirichlet(stats.norm(0, -1)), "impossible"),
        (lambda: ur.Dirichlet([1, 2]), "base"),
        (lambda: ur.Dirichlet({0: 1}, kernel=ur.Blocks([[0, 1]])), "not in the base"),
        (lambda: ur.Blocks([[0, 1], [1]]), "twice"),
        (lambda: ur.Bins([1, 1]), "increase"),
        (lambda: ur.Copula(stats.norm(), rho=1), "rho"),
        (lambda: ur.Copula(stats.poisson(2)), "continuous"),
        (lambda: ur.fit([1.5, 2]).icdf(90), "probability"),
        (lambda: ur.fit(["a", "b"]).cdf(0), "numbers"),
        (lambda: ur.fit([1.5, 2]).posterior(1000).pdf(np.zeros(10**6)), "limit"),
    ],
)
def test_invalid_argument_error_names_cause(call, cause):
    with pytest.raises(ERRORS, match=cause):
        call()


@pytest.mark.parametrize(
    "rule",
    [
        ur.Smooth((0, None)),
        ur.Counts(),
        ur.Copula(stats.expon(), 0.8),
        ur.Dirichlet(stats.expon()),
        ur.Dirichlet(stats.expon(), kernel=ur.Bins([1, 2])),
        ur.Dirichlet({1: 0.5, 2: 0.25, 3: 0.25}),
    ],
)
@pytest.mark.parametrize("invalid_value", [-1, np.nan, np.inf, "x", [1, 2]])
def test_refused_update_leaves_predictive_unchanged(rule, invalid_value):
    predictive = rule.fit([1, 2, 2, 1])
    snapshot = pickle.dumps(predictive)
    with pytest.raises(ERRORS):
        predictive.update([3] * 30 + [invalid_value])
    original = pickle.loads(snapshot)
    assert predictive.n == original.n
    assert predictive.log_evidence == original.log_evidence
    assert predictive.cdf(1.5) == original.cdf(1.5)
    np.testing.assert_array_equal(predictive.observe([3, 1]), original.observe([3, 1]))


@pytest.mark.parametrize(
    "column",
    [
        [1.5, None, 3, 7],
        np.ma.array([1.5, 0, 3, 7], mask=[0, 1, 0, 0]),
        pd.Series([1.5, pd.NA, 3, 7], dtype="Float64"),
        pd.Series([1.5, pd.NA, 3, 7], dtype=object),
        pd.Series([1.5, None, 3, 7], dtype="category"),
        pl.Series([1.5, None, 3, 7]),
        pa.array([1.5, None, 3, 7]),
        pa.chunked_array([[1.5, None], [3, 7]]),
    ],
)
def test_missing_values_are_omitted_on_request(column):
    assert ur.fit(column, nan_policy="omit").cdf(2) == ur.fit([1.5, 3, 7]).cdf(2)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["a", None, "b", "a"], dtype="category"),
        pd.Series(["a", None, "b", "a"], dtype="string"),
        pl.Series(["a", None, "b", "a"], dtype=pl.Categorical),
        ["a", np.nan, "b", "a"],
    ],
)
def test_missing_labels_are_omitted_on_request(column):
    assert ur.fit(column, nan_policy="omit").pmf("a") == ur.fit(["a", "b", "a"]).pmf("a")
