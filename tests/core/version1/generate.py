"""Write these version 1 files, and how that release continues from them.

Run it with the first release on PYTHONPATH. The results are fixed: do not run it again.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import urnest as ur

DIRECTORY = Path(__file__).parent
SAVED_COUNT = 3000
LATER_COUNT = 150
SAVED_LINE_COUNT = 80
LINE_COUNT = 120


def create_predictive_cases(rng):
    size = SAVED_COUNT + LATER_COUNT
    bimodal = (rng.standard_t(3, size) + 80 * (rng.random(size) < 0.03)).round(2)
    times = rng.integers(0, 4, size).cumsum()
    average = ur.Average([ur.DriftingNumbers(5), ur.DriftingNumbers(50)])
    return {
        "automatic_numbers": (ur.DriftingNumbers(), bimodal, None),
        "timed_numbers": (ur.DriftingNumbers(400, (0, None)), rng.exponential(size=size), times),
        "counts": (ur.DriftingNumbers(100, whole=True), rng.poisson(4, size), None),
        "automatic_labels": (ur.DriftingLabels(), rng.zipf(2.2, size), times),
        "labels": (ur.DriftingLabels(10), rng.zipf(1.8, size), None),
        "closed_labels": (ur.DriftingLabels(20, [0, 1, 2]), rng.integers(0, 2, size), None),
        "average": (average, rng.normal(size=size), None),
    }


def record_predictive(name, rule, values, times):
    saved_columns = {} if times is None else {"times": times[:SAVED_COUNT]}
    later_columns = {} if times is None else {"times": times[SAVED_COUNT:].tolist()}
    predictive = rule.fit(values[:SAVED_COUNT], **saved_columns)
    predictive.save(DIRECTORY / f"{name}.urn")
    later = values[SAVED_COUNT:].tolist()
    log_scores = predictive.observe(later, **later_columns).tolist()
    return {
        "values": later,
        "columns": later_columns,
        "log_scores": log_scores,
        "samples": predictive.simulate(1, 5, rng=0).ravel().tolist() if "numbers" in name else None,
    }


def run_watch(path, options):
    command = [sys.executable, "-m", "urnest", "watch", path, "--json", *options]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def record_watch(name, lines, options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "events.csv")
        state = Path(directory, "state")
        path.write_text("".join(lines[:SAVED_LINE_COUNT]))
        run_watch(path, [*options, "--state", state])
        shutil.copy(state, DIRECTORY / f"{name}.state")
        path.write_text("".join(lines))
        return {"options": options, "events": run_watch(path, [*options, "--state", state])}


def create_lines(rng):
    """Only the first dates show that the day precedes the month."""
    times = np.datetime64("2024-01-30T00:00") + np.timedelta64(1, "h") * np.arange(LINE_COUNT)
    return ["time,key,number,label\n"] + [
        f"{time:%d/%m/%Y %H:%M},{'ab'[index % 2]},{rng.normal():.3f},e{rng.geometric(0.4)}\n"
        for index, time in enumerate(times.tolist())
    ]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    cases = create_predictive_cases(rng)
    lines = create_lines(rng)
    (DIRECTORY / "events.csv").write_text("".join(lines))
    timed = ["--by", "key", "--time", "time"]
    watch_options = {
        "timed_numbers": ["--column", "number", *timed, "--half-life", "12h"],
        "timed_labels": ["--column", "label", *timed],
        "untimed_labels": ["--column", "label", "--half-life", "30"],
    }
    expected = {
        "predictives": {name: record_predictive(name, *case) for name, case in cases.items()},
        "watch": {name: record_watch(name, lines, value) for name, value in watch_options.items()},
    }
    (DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n")
