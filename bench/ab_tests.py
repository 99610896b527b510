"""A/A tests of `ur.compare`, and its speed beside SciPy's bootstrap. Usage: ab_tests.py [tests]"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats
from timing import measure_seconds, print_comparison

import urnest as ur

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "log-normal": lambda rng, n: rng.lognormal(size=n),
    "mostly zero": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.1),
    "rare yes/no": lambda rng, n: 1.0 * (rng.random(n) < 0.02),
}


def run_null_tests(case):
    """How often the interval excludes zero, and its mean width relative to Welch's."""
    name, size, is_clustered, test_count = case
    rng = np.random.default_rng([size, is_clustered, *name.encode()])
    sample = SHAPES[name]
    results = []
    for _ in range(test_count):
        groups = [sample(rng, size) for _ in range(2)]
        clusters = None
        if is_clustered:
            clusters = [np.arange(size).repeat(rng.geometric(0.25, size)) for _ in range(2)]
            # 70% of a cluster's rows repeat the cluster's value.
            groups = [
                np.where(rng.random(len(indices)) < 0.7, values[indices], sample(rng, len(indices)))
                for values, indices in zip(groups, clusters, strict=True)
            ]
            clusters[1] += size
        comparison = ur.compare(*groups, clusters=clusters, draws=1000, rng=rng)
        low, high = comparison.difference.interval()
        welch_width = 2 * stats.t.ppf(0.975, 2 * size - 2) * np.hypot(*map(stats.sem, groups))
        results.append((low > 0 or high < 0, high - low, welch_width))
    rejection_rate, width, welch_width = np.mean(results, axis=0)
    width_note = "" if is_clustered else f"  width over Welch's {width / welch_width:.2f}"
    units = "clusters" if is_clustered else "rows"
    return f"{name:12} {size:5} {units:8} excludes zero {rejection_rate:.1%}{width_note}"


def measure_speed():
    control, treatment = np.random.default_rng(0).lognormal(size=(2, 1_000_000))
    for name in ("mean", "median"):

        def compute_difference(x, y, axis, name=name):
            return getattr(np, name)(y, axis) - getattr(np, name)(x, axis)

        peer_seconds = 100 * measure_seconds(
            lambda statistic=compute_difference: stats.bootstrap(
                (control, treatment), statistic, n_resamples=40, method="percentile", batch=2
            ),
            1,
        )
        urnest_seconds = measure_seconds(
            lambda name=name: ur.compare(
                control, treatment, statistic=name, rng=0
            ).difference.interval(),
            1,
        )
        print_comparison(
            f"compare {name}, two million rows",
            urnest_seconds,
            "SciPy, 100 x 40 draws",
            peer_seconds,
        )


if __name__ == "__main__":
    test_count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    if test_count:
        os.environ["URNEST_THREADS"] = "1"
        with ProcessPoolExecutor() as pool:
            cases = [
                (name, size, is_clustered, test_count)
                for is_clustered in (False, True)
                for name in SHAPES
                for size in (30, 1000)
            ]
            print(*pool.map(run_null_tests, cases), sep="\n")
        del os.environ["URNEST_THREADS"]
    measure_speed()
