"""Drifting streams: scores beside river's, alerts, and calibration on steady data.

Usage: streams.py DIRECTORY, with ec2_latency.csv (Numenta Anomaly Benchmark), seattle_weather.csv
(NOAA, through the Vega project) and nile.csv.
"""

import math
import sys
from pathlib import Path

import numpy as np
import polars as pl
from river import proba, utils
from scipy import stats

import urnest as ur

WINDOWS = (3, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000)
ANOMALOUS_DAYS = ({14}, {18, 19}, {20, 21})


def score_urnest(x, resolution, half_life):
    predictive = ur.fit(x[:10], half_life=half_life, kind="measurements")
    log_scores = []
    for value in x[10:]:
        edges = np.array([value - resolution / 2, value + resolution / 2])
        log_scores.append(
            math.log(
                max(np.diff(predictive.cdf(edges))[0], -np.diff(predictive.ccdf(edges))[0], 1e-300)
                / resolution
            )
        )
        predictive.update(value)
    return np.mean(log_scores)


def score_rolling_gaussian(x, resolution, window):
    model = utils.Rolling(proba.Gaussian, window_size=window)
    parameters = []
    for value in x:
        parameters.append((model.mu, model.sigma))
        model.update(value)
    means, sds = np.array(parameters[10:]).T
    residuals = np.abs(x[10:] - means)
    sds = np.maximum(sds, resolution / 2)
    masses = stats.norm.sf((residuals - resolution / 2) / sds) - stats.norm.sf(
        (residuals + resolution / 2) / sds
    )
    return np.mean(np.log(np.maximum(masses, 1e-300) / resolution))


def score_rolling_multinomial(labels, window, pseudocount):
    model = utils.Rolling(proba.Multinomial, window_size=window)
    log_scores = []
    category_count = len(set(labels))
    for label in labels:
        log_scores.append(
            math.log(
                (model.counts[label] + pseudocount)
                / (model.n_samples + category_count * pseudocount)
            )
        )
        model.update(label)
    return np.mean(log_scores[10:])


def print_scores(name, auto_score, static_score, river):
    print(f"{name:16} auto {auto_score:.3f}  no forgetting {static_score:.3f}  river {river:.3f}")


def compare_log_scores(directory):
    seattle = pl.read_csv(directory / "seattle_weather.csv")
    series = {
        "EC2": (pl.read_csv(directory / "ec2_latency.csv")["value"], 0.002),
        "Seattle maximum": (seattle["temp_max"], 0.55),
        "Seattle minimum": (seattle["temp_min"], 0.55),
        "Nile": (pl.read_csv(directory / "nile.csv")["flow"], 1.0),
    }
    for name, (column, resolution) in series.items():
        x = column.to_numpy() * 1.0
        auto_score, static_score = (score_urnest(x, resolution, h) for h in ("auto", math.inf))
        river = max(score_rolling_gaussian(x, resolution, window) for window in WINDOWS)
        print_scores(name, auto_score, static_score, river)
    labels = seattle["weather"].to_list()
    auto_score, static_score = (
        ur.fit(labels[:10], half_life=h).observe(labels[10:]).mean() for h in ("auto", math.inf)
    )
    river = max(
        score_rolling_multinomial(labels, w, pseudocount)
        for w in WINDOWS
        for pseudocount in (0.1, 0.3, 1)
    )
    print_scores("Seattle labels", auto_score, static_score, river)


def count_alerts(directory):
    table = pl.read_csv(directory / "ec2_latency.csv", try_parse_dates=True)
    for times in (None, table["timestamp"]):
        tails = ur.DriftingNumbers().fit().monitor(table["value"], times=times)[0]
        days = table["timestamp"].dt.day().to_numpy()[20:][tails[20:] < 0.001]
        period_counts = [int(np.isin(days, list(period)).sum()) for period in ANOMALOUS_DAYS]
        other_count = len(days) - sum(period_counts)
        print(f"EC2 alerts in the three periods {period_counts}, elsewhere {other_count}")


def measure_false_alarms():
    rng = np.random.default_rng(0)
    size = 200_000
    shapes = {
        "normal": rng.normal(size=size),
        "log-normal": rng.lognormal(size=size),
        "Student 3": rng.standard_t(3, size),
        "uniform": rng.random(size),
        "exponential": rng.exponential(size=size),
        "bimodal": rng.normal(size=size) + 8 * (rng.random(size) < 0.3),
    }
    for name, x in shapes.items():
        line = f"{name:12}"
        for half_life in ("auto", 20, 500):
            tails = ur.DriftingNumbers(half_life).fit().monitor(x)[0][20:]
            ratios = (np.mean(tails < rate) / rate for rate in (0.01, 0.001))
            line += "  {}: {:.2f} {:.2f}".format(half_life, *ratios)
        print(line)


if __name__ == "__main__":
    compare_log_scores(Path(sys.argv[1]))
    count_alerts(Path(sys.argv[1]))
    print("false alarms over the stated rate, at 1% and 0.1%, by half-life")
    measure_false_alarms()
