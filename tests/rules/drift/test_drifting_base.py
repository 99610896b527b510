"""What both drifting rules share: clocks, bounded memory, and the validation of saved state."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

import urnest as ur
from urnest.rules.drift.clock import Clock
from urnest.rules.drift.time_filter import TimeFilter


@pytest.mark.parametrize(
    "data", [default_rng(0).normal(size=200), default_rng(0).choice(list("abc"), 200)]
)
def test_uniform_times_equal_counting(data):
    untimed = ur.fit(data, half_life=12)
    clocks = [
        (60, 5.0 * np.arange(200)),
        ("1h", pd.Series(pd.date_range("2024-03-01", periods=200, freq="5min", tz="Europe/Paris"))),
        (datetime.timedelta(days=12), np.arange(200).astype("datetime64[D]")),
    ]
    for half_life, times in clocks:
        timed = ur.fit(data, half_life=half_life, times=times)
        np.testing.assert_allclose(
            timed.log_score(data[:5]), untimed.log_score(data[:5]), rtol=1e-6
        )


def test_times_may_repeat_and_jump_but_not_decrease():
    predictive = ur.fit(["a"] * 100 + ["b"] * 100, half_life=10, times=[0] * 200)
    assert predictive.pmf("a") == pytest.approx(predictive.pmf("b"))
    predictive.update(["b"] * 20, times=[1000] * 20)
    assert predictive.pmf("b") > 0.95
    for columns, message in (({"times": 999}, "earlier"), ({}, "needs times")):
        with pytest.raises(ValueError, match=message):
            predictive.update("a", **columns)
    assert predictive.n == 220


def test_dates_require_half_life_with_unit():
    with pytest.raises(ValueError, match="unit"):
        ur.fit([1.5, 2.5], half_life=3, times=np.arange(2).astype("datetime64[D]"))


def test_memory_is_bounded():
    numbers = ur.fit([0.5], half_life="auto")
    labels = ur.fit([0], half_life=50, kind="labels")
    sizes = []
    for start in (1, 10 * 2**14):
        numbers.update(default_rng(0).normal(size=200_000))
        labels.update(np.arange(start, start + 10 * 2**14))
        sizes.append([len(pickle.dumps(predictive)) for predictive in (numbers, labels)])
    np.testing.assert_allclose(*sizes, rtol=0.2)
    assert labels.parameters["labels"] < 5000
    assert labels.prob_new() > 0.99


@pytest.mark.parametrize("rule", [ur.DriftingNumbers(), ur.DriftingLabels()])
def test_pickled_predictive_continues_equally(rule):
    predictive = rule.fit([1, 2, 2, 5])
    predictive.observe(2)
    clone = pickle.loads(pickle.dumps(predictive))
    assert [clone.observe(x) for x in (5, 7, 7)] == [predictive.observe(x) for x in (5, 7, 7)]


@pytest.mark.parametrize(
    ("rule", "name", "value"),
    [
        (ur.DriftingNumbers(), "levels", np.zeros(8)),
        (ur.DriftingNumbers(5), "weights", np.zeros(40)),
        (ur.DriftingNumbers(), "bin_masses", np.zeros(255)),
        (ur.DriftingNumbers(), "bin_counts", np.zeros(256, np.int64)),
        (ur.DriftingNumbers(), "observation_count", -1),
        (ur.DriftingNumbers(), "data_hash", 2**64),
        (ur.DriftingNumbers(), "resolution", "1"),
        (ur.DriftingLabels(5), "totals", np.zeros(8)),
        (ur.DriftingLabels(5), "counts", np.zeros((1, 3))),
        (ur.DriftingLabels(5), "counts", np.zeros((2, 2))),
        (ur.DriftingLabels(5), "label_indices", {1: 0, 2: 2}),
        (ur.DriftingLabels(5), "label_indices", {1: 0, 2: 1.0}),
    ],
)
def test_set_state_rejects_invalid_entry(rule, name, value):
    saved = rule.fit([1, 2, 2]).state.get_state()
    with pytest.raises(ur.InputError, match=f"invalid state: {name}"):
        rule.start().set_state(saved | {name: value})


def test_time_filter_rejects_window_of_wrong_shape():
    time_filter = TimeFilter()
    time_filter.advance_clock(Clock(), np.arange(3.0), 0, None)
    with pytest.raises(ur.InputError, match="window has shape"):
        TimeFilter(time_filter.state | {"window": np.zeros(3)})
