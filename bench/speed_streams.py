"""Scoring and updating a stream, beside river; the watch command; recovery from SIGKILL."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from river import proba, sketch
from timing import create_python_job, measure_peak_megabytes, measure_seconds, print_comparison

import urnest as ur
from urnest.cli.watch.checkpoint import Checkpointer

rng = np.random.default_rng(2027)
EVENT_COUNT = 200_000


def run_river_histogram(values):
    histogram = sketch.Histogram()
    histogram.update(0.0)
    for value in values:
        histogram.cdf(value)
        histogram.update(value)


def run_river_multinomial(labels):
    model = proba.Multinomial([0])
    for label in labels:
        model(label)
        model.update(label)


def observe_sequentially(predictive, values):
    for value in values:
        predictive.observe(value)


def measure_throughput():
    cases = {
        "numbers": (
            rng.normal(size=EVENT_COUNT),
            ur.DriftingNumbers,
            run_river_histogram,
            "river Histogram",
        ),
        "log-normal numbers": (
            rng.lognormal(size=EVENT_COUNT),
            ur.DriftingNumbers,
            run_river_histogram,
            "river Histogram",
        ),
        "labels": (
            rng.integers(0, 100, EVENT_COUNT),
            ur.DriftingLabels,
            run_river_multinomial,
            "river Multinomial",
        ),
    }
    for name, (array, rule, peer, peer_name) in cases.items():
        values = array.tolist()
        peer_seconds = measure_seconds(lambda peer=peer, values=values: peer(values), 2)
        for half_life in (200, "auto"):
            predictive = rule(half_life).fit(array[:1000])
            print_comparison(
                f"{name}, array, half-life {half_life}",
                measure_seconds(
                    lambda predictive=predictive, array=array: predictive.observe(array)
                ),
                peer_name,
                peer_seconds,
            )
            urnest_seconds = measure_seconds(
                lambda predictive=predictive, values=values: observe_sequentially(
                    predictive, values
                ),
                3,
            )
            print_comparison(
                f"{name}, singly, half-life {half_life}", urnest_seconds, peer_name, peer_seconds
            )


def observe_batches(event_count):
    predictive = ur.fit([0.5], half_life=200)
    for _ in range(event_count // 100_000):
        predictive.observe(rng.normal(size=100_000))


def create_times(count):
    return np.datetime64("2024-01-01", "ms") + np.arange(count) * np.timedelta64(60, "s")


def measure_checkpoint_pause(directory):
    keys = np.tile(np.arange(10_000), 3)
    watcher = ur.Watcher({}, ur.DriftingNumbers(seasonal_periods="auto"))
    watcher.score_events(
        rng.normal(size=len(keys)), keys, create_times(len(keys)), np.empty(0), 0.1
    )
    path = directory / "keys.state"
    checkpointer = Checkpointer(watcher, str(path), lambda: None)
    with checkpointer.begin_transaction():
        pause = 0.0
    while not path.exists():
        start_time = time.perf_counter()
        checkpointer.save_if_due()
        pause = max(pause, time.perf_counter() - start_time)
        time.sleep(0.01)
    print(f"10,000 keys: longest pause {pause:.3f} s, {path.stat().st_size / 1e7:.1f} kB a key")


def measure_command(directory):
    path = directory / "stream.csv"
    line_count = 1_000_000
    pl.DataFrame(
        {
            "time": create_times(line_count),
            "key": rng.integers(0, 20, line_count),
            "value": rng.normal(size=line_count).round(5),
        }
    ).write_csv(path)
    arguments = ["-m", "urnest", "watch", str(path), "-c", "value"]
    for options in (["--half-life", "200"], [], ["--time", "time"], ["--by", "key", "--json"]):
        rate = line_count / measure_seconds(create_python_job(*arguments, *options), 1)
        print(f"watch {' '.join(options):20} {rate:,.0f} lines a second")


def check_kill_recovery(directory):
    path = directory / "long.csv"
    values = rng.normal(size=6_000_000).round(4)
    values[::50_000] += 30  # incidents
    pl.DataFrame({"time": create_times(len(values)), "value": values}).write_csv(path)
    arguments = [sys.executable, "-m", "urnest", "watch", path, "-c", "value", "--time", "time"]
    arguments += ["--quantiles", "", "--state"]
    subprocess.run([*arguments, directory / "uninterrupted"], stdout=subprocess.DEVNULL, check=True)
    for _ in range(50):
        with subprocess.Popen(
            [*arguments, directory / "interrupted"], stdout=subprocess.DEVNULL
        ) as process:
            time.sleep(rng.uniform(0.3, 2.0))
            process.kill()
    saved_line = ur.Watcher.load(directory / "interrupted").position.get("line")
    subprocess.run([*arguments, directory / "interrupted"], stdout=subprocess.DEVNULL, check=True)
    is_equal = (directory / "interrupted").read_bytes() == (
        directory / "uninterrupted"
    ).read_bytes()
    print(
        f"after 50 kills, at line {saved_line:,}, the final state is "
        f"{'the same' if is_equal else 'DIFFERENT'}"
    )


if __name__ == "__main__":
    measure_throughput()
    print(
        "peak MB at 10^6 and 10^7 events:",
        *(f"{measure_peak_megabytes(lambda n=n: observe_batches(n)):.1f}" for n in (10**6, 10**7)),
    )
    with tempfile.TemporaryDirectory() as name:
        measure_command(Path(name))
        measure_checkpoint_pause(Path(name))
        if "--kills" in sys.argv:
            check_kill_recovery(Path(name))
