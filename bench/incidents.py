"""`IncidentDetector` on the Numenta Anomaly Benchmark, and on steady streams.

Usage: incidents.py FILE.parquet [fit]

The file has the columns series, timestamp, value and window, which is the index of a labelled
window or −1. With `fit`, it fits the parameters again, and cross-validates that by series.
"""

import sys
from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter

from urnest.rules.drift.incidents import PARAMETERS, SECONDS_PER_DAY, IncidentDetector

FALSE_POSITIVE_COST = 0.11
STEADY_LENGTH = 12_000
FOLD_COUNT = 5
MARGINS = [0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.7]
CANDIDATES = [MARGINS] * 5 + [[0.5, 1, 1.5], [0.5, 1, 3, 100]]


def load_series(path):
    for frame in pl.read_parquet(path).partition_by("series"):
        days = frame["timestamp"].dt.epoch("s").to_numpy() / SECONDS_PER_DAY
        yield frame["value"].to_numpy(), days, frame["window"].to_numpy()


def create_steady_streams(count):
    rng = np.random.default_rng(0)
    size = (count, STEADY_LENGTH)
    wave = np.sin(2 * np.pi * np.arange(STEADY_LENGTH) / 288)
    return {
        "normal": rng.normal(size=size),
        "log-normal": rng.lognormal(size=size),
        "Student 4": rng.standard_t(4, size),
        "exponential": rng.exponential(size=size),
        "Poisson": rng.poisson(3, size),
        "autoregressive": lfilter([1], [1, -0.7], rng.normal(size=size)),
        "seasonal": 3 * wave + rng.normal(size=size),
        "seasonal Poisson": rng.poisson(20 * (1.1 + wave), size),
    }


def detect_rows(values, days, parameters):
    return np.array(
        list(IncidentDetector().detect(values, days, "both", np.array(parameters))), int
    )


def weigh_position(positions):
    """The benchmark's weight, from 1 well before the end of a window to −1 well after it."""
    return np.where(positions > 3, -1, -np.tanh(2.5 * positions))


def score_series(rows, windows):
    """Return the standard profile's score over that of no alerts, and its maximum."""
    rows = rows[rows >= min(int(0.15 * len(windows)), 750)]
    penalties = np.full(len(rows), -1.0)
    score = 0.0
    for index in range(windows.max() + 1):
        members = np.flatnonzero(windows == index)
        for row in rows[windows[rows] == index][:1]:
            score += 1 + weigh_position((row - members[-1] - 1) / len(members)) / weigh_position(-1)
        is_later = rows > members[-1]
        penalties[is_later] = weigh_position((rows[is_later] - members[-1]) / (len(members) - 1))
    score += FALSE_POSITIVE_COST * penalties[windows[rows] < 0].sum()
    return score, 2 * (windows.max() + 1)


def count_false_incidents(streams, parameters):
    """Return the incidents in 10,000 events after the first 2,000, for each kind of stream."""
    days = np.arange(STEADY_LENGTH) / 288
    return np.array(
        [
            np.mean([(detect_rows(row, days, parameters) >= 2000).sum() for row in rows])
            for rows in streams.values()
        ]
    )


def main(path, action=None):
    series = list(load_series(path))
    tuning_streams = create_steady_streams(10)

    @cache
    def evaluate(parameters):
        scores = [score_series(detect_rows(x, days, parameters), w) for x, days, w in series]
        excess = np.maximum(count_false_incidents(tuning_streams, parameters) - 0.8, 0).sum()
        return np.array(scores), 10 * excess

    def compute_score(parameters, mask):
        scores, maxima = evaluate(parameters)[0][mask].T
        return 100 * scores.sum() / maxima.sum()

    def fit_parameters(mask):
        parameters = (0.2, 0.2, 0.2, 0.2, 0.2, 1, 3)
        for index, candidates in [*enumerate(CANDIDATES)] * 2:
            options = [(*parameters[:index], x, *parameters[index + 1 :]) for x in candidates]
            parameters = max(options, key=lambda x: compute_score(x, mask) - evaluate(x)[1])
        return parameters

    everything = np.ones(len(series), bool)
    parameters = tuple(PARAMETERS)
    if action == "fit":
        parameters = fit_parameters(everything)
        folds = np.arange(len(series)) % FOLD_COUNT == np.arange(FOLD_COUNT)[:, None]
        scores, maxima = sum(evaluate(fit_parameters(~fold))[0][fold].sum(axis=0) for fold in folds)
        print(f"parameters {parameters}, cross-validated score {100 * scores / maxima:.1f}")
    print(f"score {compute_score(parameters, everything):.1f}")
    streams = create_steady_streams(100)
    for name, count in zip(streams, count_false_incidents(streams, parameters), strict=True):
        print(f"{name}: {count:.2f} incidents in 10,000 events")


if __name__ == "__main__":
    main(*sys.argv[1:])
