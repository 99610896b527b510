"""Signals, rotation, locking and write failures, with real processes."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from watch_helpers import (
    COMMAND,
    append_text,
    count_saved_events,
    format_lines,
    get_error,
    read_values,
    run_watch,
    start_process,
    wait_until,
)

import urnest as ur

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and prlimit")
ROW_COUNT = 400_000


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    rng = np.random.default_rng(0)
    path = tmp_path_factory.mktemp("long") / "long.csv"
    times = np.arange(ROW_COUNT) + 1e9 * (rng.random(ROW_COUNT) < 0.01)
    keys = rng.integers(0, 3, ROW_COUNT)
    pl.DataFrame({"t": times, "k": keys, "v": rng.normal(size=ROW_COUNT)}).write_csv(path)
    return path


def receive_values(process, count):
    return [json.loads(process.stdout.readline())["value"] for _ in range(count)]


def send_value(process, value):
    print(value, file=process.stdin, flush=True)
    assert receive_values(process, 1) == [value]


def limit_file_size(process, size):
    import resource

    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_state_after_kills_equals_that_of_an_unbroken_run(long_file, tmp_path):
    arguments = long_file, "-c", "v", "--by", "k", "--time", "t", "--alerts-only", "--state"
    state = tmp_path / "killed"
    assert run_watch(*arguments, tmp_path / "whole").exit_code == 0
    for minimum_count in (0, 1, ROW_COUNT // 2):
        with start_process([*COMMAND, *arguments, state], stdout=subprocess.DEVNULL):
            wait_until(lambda n=minimum_count: state.exists() and count_saved_events(state) >= n)
    assert run_watch(*arguments, state).exit_code == 0
    assert state.read_bytes() == (tmp_path / "whole").read_bytes()
    assert count_saved_events(state) == ROW_COUNT


def test_follow_reads_across_rotations(tmp_path):
    path = tmp_path / "app.log"
    path.write_text(format_lines(range(100)))
    command = [*COMMAND, path, "-c", "v", "--follow", "--json", "--state", tmp_path / "s"]
    with start_process(command) as process:
        assert receive_values(process, 100) == list(range(100))

        # Rename, with a final unterminated line in the old file.
        process.send_signal(signal.SIGSTOP)
        renamed_path = path.rename(tmp_path / "renamed")
        append_text(renamed_path, "100\n101")
        path.write_text(format_lines(range(102, 200)))
        process.send_signal(signal.SIGCONT)
        assert receive_values(process, 100) == list(range(100, 200))

        # Copy and truncate, with unread lines in the copy, and growth past the old offset.
        process.send_signal(signal.SIGSTOP)
        append_text(path, "200\n")
        shutil.copy(path, tmp_path / "app.log.1")
        path.write_text(format_lines(range(201, 500)))
        process.send_signal(signal.SIGCONT)
        assert receive_values(process, 300) == list(range(200, 500))

        # Truncate, with no new header.
        path.write_text("500\n")
        assert receive_values(process, 1) == [500]
        process.terminate()
        assert process.wait() == 0
        assert process.stdout.read() == ""
    assert count_saved_events(tmp_path / "s") == 501
    assert read_values(path, "-c", "v", "--state", tmp_path / "s") == []


def test_state_is_locked_retried_and_saved_on_interrupt(tmp_path):
    state = tmp_path / "s"
    (link := tmp_path / "link").symlink_to(state)
    with start_process([*COMMAND, "-", "--json", "--state", state]) as process:
        send_value(process, 1.5)
        assert "in use" in get_error("-", "--state", link, text="7\n")
        wait_until(lambda: count_saved_events(state) == 1)
        limit_file_size(process, 100)
        send_value(process, 2.5)
        assert "cannot save the state" in process.stderr.readline()
        assert count_saved_events(state) == 1
        limit_file_size(process, 1 << 30)
        wait_until(lambda: count_saved_events(state) == 2)
        send_value(process, 3.5)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert "Traceback" not in process.stderr.read()
    assert count_saved_events(state) == 3


def test_failed_final_save_is_an_error(tmp_path, monkeypatch):
    def save_only_if_empty(watcher, path):
        if watcher.predictives:
            raise OSError("No space left on device")

    monkeypatch.setattr(ur.Watcher, "save", save_only_if_empty)
    assert "cannot save the state" in get_error("-", "--state", tmp_path / "s", text="1\n2\n")


def test_failed_output_does_not_advance_the_position(tmp_path):
    (path := tmp_path / "a.csv").write_text(format_lines(range(1000)))
    arguments = path, "--state", tmp_path / "s"
    with (
        (tmp_path / "output").open("a") as output,
        start_process([*COMMAND, *arguments, "--json"], stdout=output) as process,
    ):
        limit_file_size(process, 50_000)
        assert process.wait() == 1
        assert process.stderr.read().startswith("Error: cannot write to standard output")
    assert (tmp_path / "output").read_text().endswith("}\n")
    assert read_values(*arguments) == list(range(1000))


# A signal that arrives just before a read does not interrupt it; nor does one that another thread
# receives, which a test can arrange every time.
SIGNAL_IN_ANOTHER_THREAD = """
import signal, threading, time
from urnest.cli.main import run

def send_signal():
    time.sleep(0.3)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=send_signal).start())
run()
"""


def test_signal_that_does_not_interrupt_a_read_stops_the_run():
    command = [sys.executable, "-c", SIGNAL_IN_ANOTHER_THREAD, "watch", "-", "--json"]
    with start_process(command) as process:
        send_value(process, 1.5)
        process.send_signal(signal.SIGUSR1)
        assert process.wait(30) == 0


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_second_interrupt_stops_a_blocked_write(unbuffered, long_file, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with start_process([*COMMAND, long_file, "-c", "v", "--state", tmp_path / "s"]) as process:
        process.stdout.readline()
        for _ in range(100):
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
        assert process.poll() is not None
        written_count = process.stdout.read().count("\n")
    assert count_saved_events(tmp_path / "s") <= written_count


def test_closed_pipe_stops_quietly(long_file, tmp_path):
    with start_process([*COMMAND, long_file, "-c", "v", "--state", tmp_path / "s"]) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 0
        assert process.stderr.read() == ""
    assert count_saved_events(tmp_path / "s") == 0
