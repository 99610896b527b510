"""Censored durations beside lifelines' Kaplan–Meier with its intervals.

Usage: speed_durations.py [rows ...].
"""

import sys
from functools import partial

import numpy as np
from lifelines import KaplanMeierFitter
from timing import measure_seconds, print_comparison

import urnest as ur

BAND_TIMES = np.linspace(0, 700, 100)


def create_durations(row_count, is_rounded):
    """Weibull lifetimes in days, of which about half are censored."""
    rng = np.random.default_rng(0)
    lifetimes = 400 * rng.weibull(1.3, row_count)
    follow_ups = rng.uniform(0, 730, row_count)
    durations = np.minimum(lifetimes, follow_ups)
    return np.ceil(durations) if is_rounded else durations, lifetimes <= follow_ups


def compute_band(durations, events):
    posterior = ur.fit(durations, events=events).posterior(4000, rng=0)
    return posterior.ccdf(BAND_TIMES).interval()


def estimate_statistics(durations, events):
    return ur.estimate(durations, events=events, rng=0)


def fit_kaplan_meier(durations, events):
    return KaplanMeierFitter().fit(durations, events).confidence_interval_


JOBS = {"fit, 4,000 draws, band": compute_band, "estimate": estimate_statistics}

if __name__ == "__main__":
    for row_count in list(map(int, sys.argv[1:])) or [1000, 100_000, 1_000_000]:
        for resolution, is_rounded in (("exact", False), ("days", True)):
            data = create_durations(row_count, is_rounded)
            peer_seconds = measure_seconds(partial(fit_kaplan_meier, *data), 3)
            for name, job in JOBS.items():
                title = f"{name}, {row_count:,} rows, {resolution}"
                seconds = measure_seconds(partial(job, *data), 3)
                print_comparison(title, seconds, "lifelines Kaplan–Meier", peer_seconds)
