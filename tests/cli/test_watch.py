"""Input formats, keys and output."""

import io
import json
import signal

import numpy as np
import polars as pl
import pytest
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
from urnest.io import stream

VALUES = np.random.default_rng(0).normal(size=200).round(4).tolist()
TEXT = format_lines(VALUES)


@pytest.fixture
def line_by_line():
    """Make standard input arrive one line at a time."""

    class SlowPipe(io.BytesIO):
        def read1(self, size):
            return self.readline(size)

    return lambda text: SlowPipe(text.encode())


def test_writes_a_line_for_each_event(tmp_path):
    files = "--plot", tmp_path / "w.png", "--report", tmp_path / "w.html"
    frame = pl.read_csv(io.StringIO(run_watch("-", *files, text=TEXT + "40\n").stdout))
    tails, quantiles = ur.DriftingNumbers().fit().monitor([*VALUES, 40], [0.05, 0.5, 0.95])
    assert frame.columns[:7] == ["line", "value", "q0.05", "q0.5", "q0.95", "tail", "alert"]
    np.testing.assert_allclose(frame["tail"], tails)
    np.testing.assert_allclose(frame["q0.95"], quantiles[:, 2])
    assert frame.filter("alert")["line"].to_list() == [202]
    assert "1 of 201 events" in (tmp_path / "w.html").read_text()


@pytest.mark.parametrize(
    "text",
    [
        TEXT.removeprefix("v\n"),
        "\ufeff" + TEXT.replace("\n", "\r\n").rstrip(),
        TEXT.replace("\n", "\r"),
        format_lines((json.dumps({"v": value}) for value in VALUES), None),
    ],
    ids=["no header", "CRLF", "CR", "JSON Lines"],
)
def test_reads_each_text_format(text):
    assert read_values("-", text=text) == VALUES


def test_invalid_lines_are_reported_and_skipped():
    text = b"A title\nk;v\na;1,5\na;oops\n\na;2;3\n\xff;1\na;inf\na;2,5\n"
    assert read_values("-", "-c", "V", text=text) == [1.5, 2.5]
    messages = run_watch("-", "-c", "V", text=text).stderr.splitlines()
    assert [message.split()[1] for message in messages] == ["4", "6", "7", "8"]


def test_values_outside_the_support_are_reported():
    result = run_watch("-", "--support", "0,", text="v\n1\n-2\n3\n")
    assert "line 3 skipped: '-2' is outside the support" in result.stderr
    assert len(result.stdout.splitlines()) == 3


@pytest.mark.parametrize(
    "line", ['{"v": "\\ud83d"}', '{"v": ' + "[" * 200_000], ids=["surrogate", "nested"]
)
def test_invalid_json_line_is_skipped(line):
    text = format_lines(['{"v": "a"}', line, '{"v": "b"}'], None)
    assert read_values("-", "-c", "v", text=text) == ["a", "b"]
    assert "line 2 skipped" in run_watch("-", "-c", "v", text=text).stderr


def test_missing_values_get_one_count():
    result = run_watch("-", "-c", "v", text=format_lines(["a,1.5", *["a,"] * 2324], "k,v"))
    assert result.stderr == "2,324 lines skipped: the value of 'v' is missing\n"


def test_decimal_mark_is_inferred_and_saved(tmp_path):
    (path := tmp_path / "a.csv").write_text("k;v\na;0,531\na;1,078\n")
    arguments = path, "-c", "v", "--state", tmp_path / "s"
    assert read_values(*arguments) == [0.531, 1.078]
    append_text(path, "a;2,125\n")
    assert read_values(*arguments) == [2.125]


def test_ambiguous_number_stops_without_advancing(tmp_path):
    (path := tmp_path / "a.csv").write_text("k,v\na,952\n")
    arguments = path, "-c", "v", "--state", tmp_path / "s"
    assert read_values(*arguments) == [952]
    append_text(path, 'a,960\na,"1,009"\n')
    assert "--decimal" in get_error(*arguments)
    assert read_values(*arguments, "--decimal", ".") == [960, 1009]


def test_ambiguous_date_names_its_option():
    text = "t,v\n03/04/2024,1\n04/04/2024,2\n"
    arguments = "-", "-c", "v", "--time", "t"
    assert "--dates" in get_error(*arguments, text=text)
    assert read_events(*arguments, "--dates", "dmy", text=text)[0]["time"].startswith("2024-04-03")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_control_characters_are_escaped(options):
    text = "k,v\na\u202eb,c\u009bd\n"
    result = run_watch("-", "-c", "v", "--by", "k", *options, text=text)
    assert result.exit_code == 0
    assert result.stdout
    assert not {"\u202e", "\u009b"} & set(result.output)


def test_formulas_are_escaped_in_csv():
    assert ",'=a," in run_watch("-", "-c", "v", "--by", "k", text="k,v\n=a,x\n").stdout


def test_unknown_column_lists_the_columns():
    assert "'a', 'b'" in get_error("-", "-c", "w", text="a,b\n1,2\n")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('{"t": 1, "w": 2}\n' * 2, [], "'w'"),
        ("v\nup\ndown\n", ["--kind", "measurements"], "every line was skipped"),
    ],
)
def test_fails_if_every_line_is_skipped(text, options, message):
    assert message in get_error("-", "-c", "v", *options, text=text)


@pytest.mark.parametrize("ending", ["", "\n", "\r\n\r\n"])
def test_final_total_is_not_an_event(ending, tmp_path):
    rows = format_lines((f"day {k},{value}" for k, value in enumerate(VALUES)), "day,v")
    (path := tmp_path / "t.csv").write_text(f"{rows}Total,{sum(VALUES):.4f}{ending}")
    assert read_values(path, "-c", "v") == VALUES
    assert "line 202 skipped" in run_watch(path, "-c", "v").stderr
    assert len(read_values(path, "-c", "v", "--summary-rows", "keep")) == 201


def test_overlong_line_is_reported():
    text = format_lines([1, "9" * 3 * stream.MAX_LINE_BYTES, 2])
    assert [(e["line"], e["value"]) for e in read_events("-", text=text)] == [(2, 1), (4, 2)]
    assert "line 3 skipped: it reaches the limit" in run_watch("-", text=text).stderr


def test_repeated_by_is_a_composite_key(tmp_path):
    text = "a,b,v\nx,y,1\nx,z,2\nx,y,3\nx / y,z,4\nx,y / z,5\n"
    arguments = "-", "-c", "v", "--by", "a", "--by", "b", "--state", tmp_path / "s"
    for _ in range(2):
        keys = [event["key"] for event in read_events(*arguments, text=text)]
    assert keys[:3] == ["x / y", "x / z", "x / y"]
    counts = {key: p.n for key, p in ur.Watcher.load(tmp_path / "s").predictives.items()}
    assert counts == {("x", "y"): 4, ("x", "z"): 2, ("x / y", "z"): 2, ("x", "y / z"): 2}


def test_key_limit_stops_without_losing_state(tmp_path):
    (path := tmp_path / "a.csv").write_text("k,v\na,1\nb,2\n")
    arguments = path, "-c", "v", "--by", "k", "--state", tmp_path / "s"
    assert read_values(*arguments, "--max-keys", 2) == [1, 2]
    append_text(path, "a,3\nc,4\n")
    assert "--max-keys" in get_error(*arguments, "--max-keys", 2)
    assert read_values(*arguments) == [3, 4]
    assert count_saved_events(tmp_path / "s") == 4
    append_text(path, format_lines((f"id{k},1" for k in range(10_000)), None))
    assert "limit of 10,000" in get_error(*arguments)


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        (["v", "oops", "1.5", "2.5", "3.5"], [], 3.5),
        (["v", "NA", "up", "down"], [], "down"),
        (["t,v", "oops,1", "1,1.5", "2,2.5"], ["-c", "v", "--time", "t"], 2.5),
    ],
)
def test_invalid_first_line_does_not_fix_the_type(lines, options, expected, line_by_line):
    pipe = line_by_line(format_lines(lines, None))
    assert read_values("-", *options, text=pipe)[-1] == expected


@pytest.mark.parametrize(
    "rows",
    [
        [f"a,{k}.5" for k in range(20)] + ["a,timeout", "a,timeout", "a,3.5"] * 30,
        [f"{k % 2 + 1}.0,{k % 7}" for k in range(20)] + ["2.5,1", "2.0,3"] * 5,
    ],
)
def test_results_do_not_depend_on_batches(rows, tmp_path, line_by_line):
    path = tmp_path / "a.csv"
    options = "-c", "v", "--by", "k"
    resumed = []
    for part in (rows[:20], rows):
        path.write_text(format_lines(part, "k,v"))
        resumed += read_events(path, *options, "--state", tmp_path / "resumed")
    assert resumed == read_events(path, *options, "--state", tmp_path / "whole")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert resumed == read_events("-", *options, text=line_by_line(path.read_text()))


def test_wrong_timestamps_are_scored_and_reported():
    rows = [f"{2042 if k in (30, 31) else 2024}-01-01 00:{k:02},{k % 7}.5" for k in range(60)]
    arguments = "-", "-c", "v", "--time", "t", "--half-life", "2h"
    assert len(read_values(*arguments, text=format_lines(rows, "t,v"))) == 60
    result = run_watch(*arguments, text=format_lines(rows, "t,v"))
    assert result.stderr.startswith("line 34: its time is earlier")
    assert "newest first" not in result.stderr


@pytest.mark.parametrize(
    "times", [["0", "2024-01-01", "2024-01-02", "2024-01-03"], ["2024-01-01", "1", "2", "3"]]
)
def test_first_time_of_the_wrong_type_loses_no_later_event(times, line_by_line):
    text = format_lines((f"{time},{k}" for k, time in enumerate(times)), "t,v")
    for source in (text, line_by_line(text)):
        assert read_values("-", "-c", "v", "--time", "t", text=source)[-3:] == [1, 2, 3]


def test_newest_first_input_is_scored_and_reported():
    text = format_lines((f"{500 - k},{k % 7}" for k in range(500)), "t,v")
    result = run_watch("-", "-c", "v", "--time", "t", text=text)
    assert len(result.stdout.splitlines()) == 501
    assert "newest first" in result.stderr
    assert len(result.stderr.splitlines()) == 3


def test_signal_handlers_are_restored():
    previous_handler = signal.getsignal(signal.SIGTERM)
    read_events("-", text=TEXT)
    assert signal.getsignal(signal.SIGTERM) is previous_handler is not signal.default_int_handler
