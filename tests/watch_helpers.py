"""Running `urnest watch` in this process or in another."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main

COMMAND = [sys.executable, "-m", "urnest", "watch"]


def run_watch(*arguments, text=None):
    return CliRunner().invoke(main, ["watch", *map(str, arguments)], input=text)


def read_events(*arguments, text=None):
    result = run_watch(*arguments, "--json", text=text)
    assert result.exit_code == 0, (result.stderr, result.exception)
    return [json.loads(line) for line in result.stdout.splitlines()]


def read_values(*arguments, text=None):
    return [event["value"] for event in read_events(*arguments, text=text)]


def get_error(*arguments, text=None):
    result = run_watch(*arguments, text=text)
    assert isinstance(result.exception, SystemExit), result.exception
    assert result.exit_code == 1
    return result.stderr


def format_lines(values, header="v"):
    return "".join(f"{line}\n" for line in ([header] if header else []) + list(values))


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def count_saved_events(path):
    return sum(predictive.n for predictive in ur.Watcher.load(path).predictives.values())


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextmanager
def start_process(command, timeout=180, **options):
    """Start a process with three text pipes, and kill it at the end or after `timeout` seconds."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(list(map(str, command)), text=True, **pipes | options) as process:
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        try:
            yield process
        finally:
            timer.cancel()
            process.kill()
