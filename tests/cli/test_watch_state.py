"""Resuming from a state file."""

import hashlib
import os
import shutil

import numpy as np
import polars as pl
import pytest
from helpers import ROOT
from watch_helpers import (
    append_text,
    count_saved_events,
    format_lines,
    get_error,
    read_events,
    read_values,
    run_watch,
)

import urnest as ur

SAVED = ROOT / "tests" / "saved"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "app.log").write_text(format_lines(range(100)))
    return path


def test_growing_file_is_resumed(path, state):
    path.write_text(path.read_text().rstrip())
    events = read_events(path, "--state", state)
    append_text(path, "\n100\n101\n")
    events += read_events(path, "--state", state)
    assert events == read_events(path)
    assert run_watch(path, "--state", state).output == ""
    assert "half-life" in get_error(path, "--state", state, "--half-life", 5)
    assert "not for labels" in get_error(path, "--state", state, "--kind", "labels")


def test_foreign_state_file_is_unchanged(path, state):
    state.write_text("keep me")
    assert "not a file saved by urnest" in get_error(path, "--state", state)
    assert state.read_text() == "keep me"


def test_state_in_missing_directory_is_refused(path, tmp_path):
    assert "does not exist" in get_error(path, "--state", tmp_path / "missing" / "state")


@pytest.mark.parametrize("text", ["k,v\na,1\n", '{"v": 1}\n'])
def test_unknown_column_leaves_no_state(text, path, state):
    path.write_text(text)
    assert "typo" in get_error(path, "-c", "typo", "--state", state)
    assert not state.exists()
    assert read_values(path, "-c", "v", "--state", state) == [1]


def test_other_inputs_keep_a_files_position(path, state, tmp_path):
    (other_path := tmp_path / "other.csv").write_text("v\n7\n8\n")
    read_values(path, "--state", state)
    assert read_values("-", "--state", state, text="v\n5\n") == [5]
    assert read_values(other_path, "--state", state) == [7, 8]
    append_text(path, "100\n")
    assert read_values(path, "--state", state) == [100]
    assert read_values(other_path, "--state", state) == []
    assert count_saved_events(state) == 104


@pytest.mark.parametrize("header", ["k,v", None])
@pytest.mark.parametrize("rotate", [os.rename, shutil.copy])
def test_rotations_between_runs_are_read_in_order(rotate, header, path, state, tmp_path):
    def format_rows(start, stop, header):
        return format_lines((f"a,{k}" for k in range(start, stop)), header)

    arguments = path, "-c", "v", "--state", state
    (tmp_path / "app.log.3").write_text(format_rows(-9, 0, "k,v"))
    path.write_text(format_rows(0, 10, "k,v"))
    values = read_values(*arguments)
    append_text(path, format_rows(10, 20, None))
    rotate(path, tmp_path / "app.log.2")
    (tmp_path / "app.log.1").write_text(format_rows(20, 30, header))
    for age in (1, 2, 3):
        os.utime(tmp_path / f"app.log.{age}", (1e9 - age, 1e9 - age))
    path.write_text("")
    values += read_values(*arguments)
    path.write_text(format_rows(30, 100, header))
    assert values + read_values(*arguments) == list(range(100))


@pytest.mark.parametrize("header", ["v", None])
def test_truncated_file_of_labels_loses_no_line(header, path, state):
    path.write_text("v\nup\n")
    read_values(path, "--state", state)
    path.write_text(format_lines(["down", "up"], header))
    assert read_values(path, "--state", state) == ["down", "up"]


def test_replacement_with_other_columns_is_refused(path, state):
    read_values(path, "-c", "v", "--state", state)
    path.write_text("w\n1\n2\n")
    assert "no column 'v'" in get_error(path, "-c", "v", "--state", state)


@pytest.mark.parametrize("edited_row", [0, 50, 99])
def test_edited_parquet_rows_are_counted_once(edited_row, state, tmp_path):
    path = tmp_path / "a.parquet"
    values = np.arange(103.0)
    pl.DataFrame({"v": values[:100]}).write_parquet(path)
    read_values(path, "--state", state)
    values[edited_row] = -1
    pl.DataFrame({"v": values}).write_parquet(path)
    assert "have changed" in run_watch(path, "--state", state).stderr
    assert count_saved_events(state) == 103
    pl.DataFrame({"v": values + 0.5}).write_parquet(path)
    assert "read from its start" in run_watch(path, "--state", state).stderr
    assert count_saved_events(state) == 206


@pytest.mark.parametrize(("values", "expected"), [([1, 2, 3], [3]), ([1, 5, 3], [1, 5, 3])])
def test_parquet_position_without_checksums_is_verified(values, expected, state, tmp_path):
    pl.DataFrame({"v": [1, 2]}).write_parquet(path := tmp_path / "a.parquet")
    read_values(path, "--state", state)
    watcher = ur.Watcher.load(state)
    mark = hashlib.sha256(b"[[(1, 1), (2, 2)], [(1, 1), (2, 2)]]").hexdigest()
    watcher.position = {"rows": 2, "mark": mark}
    watcher.save(state)
    pl.DataFrame({"v": values}).write_parquet(path)
    assert read_values(path, "--state", state) == expected


def test_renamed_file_keeps_its_position(path, state, tmp_path):
    read_values(path, "--state", state)
    append_text(renamed_path := path.rename(tmp_path / "renamed"), "100\n")
    assert read_values(renamed_path, "--state", state) == [100]


def test_another_file_does_not_inherit_the_header(path, state, tmp_path):
    read_values(path, "-c", "v", "--state", state)
    (other_path := tmp_path / "other.csv").write_text("sales 2024\n1\n")
    assert "no column 'v'" in get_error(other_path, "-c", "v", "--state", state)


def test_released_state_resumes(state):
    arguments = SAVED / "watched.csv", "-c", "v", "--by", "k", "--time", "t"
    shutil.copy(SAVED / "watch.v1.state", state)
    resumed = read_events(*arguments, "--state", state)
    assert [event["line"] for event in resumed] == [12, 13]
    expected = [event["tail"] for event in read_events(*arguments)[10:]]
    np.testing.assert_allclose([event["tail"] for event in resumed], expected, rtol=1e-6)
