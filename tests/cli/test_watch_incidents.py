"""Incidents, directions, counts and background saves, in the command and in `watch`."""

import os

import numpy as np
import polars as pl
import pytest
from watch_helpers import count_saved_events, format_lines, get_error, read_events, run_watch

import urnest as ur
from urnest.cli.watch.background import BackgroundSave
from urnest.errors import InputError

EVENT_COUNT = 3000
TIMES = np.datetime64("2024-01-01T00:00:00", "us") + np.arange(EVENT_COUNT) * np.timedelta64(1, "h")


def create_shifted_values():
    values = np.random.default_rng(0).normal(100, 2, EVENT_COUNT).round(3)
    values[2000:2010] += 40
    values[2700:2710] -= 40
    return values


def get_incident_rows(result, start=1900):
    return [row for row in np.flatnonzero(result.columns["incident"]).tolist() if row >= start]


@pytest.mark.parametrize(
    ("direction", "expected"), [("both", [2000, 2700]), ("up", [2000]), ("down", [2700])]
)
def test_command_and_function_report_the_same_incidents(direction, expected, tmp_path):
    values = create_shifted_values()
    pl.DataFrame({"t": TIMES, "v": values}).write_csv(path := tmp_path / "a.csv")
    result = ur.watch(values, times=TIMES, direction=direction)
    assert get_incident_rows(result) == expected
    events = read_events(
        path, "-c", "v", "--time", "t", "--incidents-only", "--direction", direction
    )
    table = result.to_dataframe().filter("incident")
    assert [(event["line"] - 2, event["reason"]) for event in events] == table[
        "row", "reason"
    ].rows()


def test_new_columns_follow_the_earlier_ones():
    header = run_watch("-", text=format_lines([1.5, 2.5])).stdout.splitlines()[0]
    assert header == "line,value,q0.05,q0.5,q0.95,tail,alert,incident,reason"


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_one_sided_alerts_keep_the_rate(direction, sign):
    values = np.random.default_rng(1).normal(size=10_000)
    alerts = ur.watch(values, rate=0.05, direction=direction, quantiles=()).columns["alert"]
    assert alerts.mean() == pytest.approx(0.05, rel=0.15)
    assert (sign * values[alerts] > 0).all()


def test_resumed_run_has_the_same_incidents(tmp_path):
    text = format_lines(create_shifted_values())
    (path := tmp_path / "a.csv").write_text(text[: text.index("\n", len(text) * 2 // 3) + 1])
    events = read_events(path, "--state", tmp_path / "state")
    path.write_text(text)
    assert events + read_events(path, "--state", tmp_path / "state") == read_events(path)
    assert "seasonal-period" in get_error(
        path, "--state", tmp_path / "state", "--seasonal-period", 7
    )


@pytest.mark.parametrize("wrong_row", [None, 0, 1500])
def test_broken_cycle_is_found_despite_a_wrong_time(wrong_row):
    values = np.random.default_rng(2).normal(50 + 40 * np.sin(np.arange(EVENT_COUNT) * np.pi / 12))
    values[2497:2508] = 50
    times = TIMES.copy()
    if wrong_row is not None:
        times[wrong_row] += np.timedelta64(3000, "D")
    assert any(2497 <= row < 2508 for row in get_incident_rows(ur.watch(values, times=times)))


def test_counts_have_whole_forecasts_until_a_fraction():
    counts = np.random.default_rng(3).poisson(0.12, 1000)
    events = read_events("-", text=format_lines([*counts, -0.5, 1.25, 0]))
    assert len(events) == 1003
    assert [events[1000][name] for name in ("q0.05", "q0.5", "q0.95")] == [0, 0, 1]
    assert all(event["q0.05"] >= 0 and event["q0.95"] % 1 == 0 for event in events[1:1001])
    assert events[-1]["q0.95"] % 1


def test_label_incident_names_the_label():
    labels = np.random.default_rng(4).choice(["ok", "slow"], 2000).astype(object)
    labels[1950] = "fatal"
    assert "fatal" in ur.watch(labels).columns["reason"][1950]


def test_plot_names_the_column_and_the_incident(tmp_path):
    result = ur.watch(pl.Series("ms", create_shifted_values()), by=["a"] * EVENT_COUNT)
    panels = result.plot().axes
    assert panels[0].get_ylabel() == "ms"
    assert "a: unprecedented value" in panels[-1].get_title("left")


@pytest.mark.parametrize(
    "options", [{"times": [1]}, {"times": [1, None]}, {"rate": 2}, {"direction": "left"}]
)
def test_invalid_arguments_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ur.watch([1.5, 2.5], **options)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_background_save_is_a_snapshot(tmp_path):
    watcher = ur.Watcher({}, ur.DriftingNumbers())
    watcher.score_events(np.arange(5.0), None, None, np.empty(0), 0.01)
    save = BackgroundSave(path := str(tmp_path / "state"), watcher.dump)
    watcher.score_events(np.arange(5.0), None, None, np.empty(0), 0.01)
    assert save.poll_completion(is_blocking=True)
    with pytest.raises(OSError, match="ended with status"):
        BackgroundSave(path, lambda _: 1 / 0).poll_completion(is_blocking=True)
    assert count_saved_events(path) == 5
    assert [item.name for item in tmp_path.iterdir()] == ["state"]
