"""`Watcher` with wrong and unordered timestamps."""

import numpy as np
import pytest

import urnest as ur
from urnest.rules.drift.time_filter import WINDOW_SIZE, TimeOrder

EVENT_COUNT = 1200
VALUES = np.random.default_rng(0).normal(size=EVENT_COUNT)
TIMES = 60.0 * np.arange(EVENT_COUNT)
HALF_LIVES = ["auto", 6000.0]
NO_LEVELS = np.empty(0)


def score_events(watcher, times, values=VALUES):
    return watcher.score_events(values[: len(times)], None, times, NO_LEVELS, 0.001)


def get_effective_size(half_life, times):
    watcher = ur.Watcher({}, ur.DriftingNumbers(half_life))
    score_events(watcher, times)
    assert watcher.predictives[None].n == len(times)
    return watcher.predictives[None].parameters["effective_size"]


def shift_times(start, count, shift):
    times = TIMES.copy()
    times[start : start + count] += shift
    return times


@pytest.mark.parametrize("half_life", HALF_LIVES)
def test_ordered_times_match_monitor(half_life):
    times = np.random.default_rng(1).gamma(3, 20, EVENT_COUNT).cumsum()
    rule = ur.DriftingNumbers(half_life)
    forecasts = score_events(ur.Watcher({}, rule), times)
    np.testing.assert_array_equal(
        forecasts.tail_probabilities, rule.fit().monitor(VALUES, times=times)[0]
    )
    assert (forecasts.time_orders == TimeOrder.IN_ORDER).all()


@pytest.mark.parametrize("half_life", HALF_LIVES)
@pytest.mark.parametrize("shift", [1e9, 86_400, -1e9])
@pytest.mark.parametrize(
    ("start", "count"), [(0, 1), (1, 1), (1, 2), (600, 1), (600, 2), (600, WINDOW_SIZE - 1)]
)
def test_outlier_times_preserve_effective_size(half_life, shift, start, count):
    times = shift_times(start, count, shift)
    ratios = [
        get_effective_size(half_life, times[:stop]) / get_effective_size(half_life, TIMES[:stop])
        for stop in (603, 640, EVENT_COUNT)
    ]
    assert min(ratios) > 0.75
    assert ratios[-1] == pytest.approx(1, rel=0.1)


def test_many_past_times_preserve_effective_size():
    times = shift_times(600, 200, -1e9)[:850]
    assert get_effective_size(6000.0, times) > 0.8 * get_effective_size(6000.0, TIMES[:850])


def test_outlier_time_after_ties_preserves_effective_size():
    times = np.array([0.0] * 200 + [1e9, 1e9 + 1] + [1.0] * 50)
    assert get_effective_size(600.0, times) == pytest.approx(252, rel=0.01)


def test_confirmed_time_jump_discounts_earlier_events():
    labels = np.array(["a"] * 600 + ["b"] * 600, object)
    watcher = ur.Watcher({}, ur.DriftingLabels(60_000.0))
    score_events(watcher, shift_times(600, 600, 1e9)[: 600 + WINDOW_SIZE + 20], labels)
    assert watcher.predictives[None].pmf("a") < 0.01


def test_clock_recovers_from_future_time():
    predictive = ur.DriftingNumbers(600.0).fit([0.5, 1.5], times=[0, 1e9])
    watcher = ur.Watcher({}, predictive.rule, predictives={None: predictive})
    score_events(watcher, TIMES)
    expected = get_effective_size(600.0, TIMES)
    assert predictive.parameters["effective_size"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "times",
    [shift_times(600, 600, -3600), TIMES + np.random.default_rng(1).normal(0, 120, EVENT_COUNT)],
    ids=["repeated hour", "jitter"],
)
def test_unordered_events_are_scored(times):
    values = np.where(np.arange(EVENT_COUNT) == 620, 50, VALUES)
    forecasts = score_events(ur.Watcher({}, ur.DriftingNumbers(6000.0)), times, values)
    assert forecasts.alerts[620]
    assert np.isfinite(forecasts.tail_probabilities[1:]).all()
    assert set(forecasts.time_orders) == {TimeOrder.IN_ORDER, TimeOrder.EARLIER}
    expected = get_effective_size(6000.0, TIMES)
    assert get_effective_size(6000.0, times) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("half_life", HALF_LIVES)
def test_saving_between_batches_changes_nothing(half_life, tmp_path):
    times = shift_times(300, 900, 1e6) + 1e9 * (np.arange(EVENT_COUNT) % 97 < 3)
    expected = score_events(ur.Watcher({}, ur.DriftingNumbers(half_life)), times).tail_probabilities
    watcher = ur.Watcher({}, ur.DriftingNumbers(half_life))
    tails = []
    for rows in np.split(np.arange(EVENT_COUNT), [1, 2, 98, 310, 329, 330]):
        tails.extend(score_events(watcher, times[rows], VALUES[rows]).tail_probabilities)
        watcher.save(tmp_path / "s")
        watcher = ur.Watcher.load(tmp_path / "s")
    np.testing.assert_array_equal(tails, expected)
