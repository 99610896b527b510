"""`ur.compare` beside tea-tasting, from a Polars frame to the finished table of results.

Usage: speed_experiments.py [rows ...]. With `--dask`, it compares 100 million rows on a local
cluster, from a directory of Parquet files and in memory instead.
"""

import resource
import sys
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl
import tea_tasting as tt
from timing import measure_seconds, print_comparison

import urnest as ur

PARTITION_COUNT = 50
PARTITION_LENGTH = 2_000_000


def create_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.permutation(row_count) // 3
    before = rng.lognormal(0, 1, row_count)
    revenue = before * rng.lognormal(0, 1, row_count)
    return pl.DataFrame(
        {
            "variant": user % 2,
            "label": pl.Series(["control", "treatment"]).gather(user % 2),
            "arm": user % 3,
            "holdout": (user % 10 > 0).astype(np.int64),
            "user": user,
            "region": rng.integers(8, size=row_count),
            "before": before,
            "revenue": revenue,
            "sparse": revenue * (rng.random(row_count) < 0.1),
            "converted": (rng.random(row_count) < 0.05).astype(np.int64),
            "visits": rng.geometric(0.3, row_count),
        }
    )


def compare(table, column, by="variant", statistic="mean", **options):
    columns = {field: table[name] for field, name in options.items()}
    return ur.compare(table[column], by=table[by], statistic=statistic, **columns).to_dict()


def analyze(table, metric, by="variant"):
    return tt.Experiment({"metric": metric}, variant=by).analyze(table).to_dicts()


def analyze_clusters(table):
    users = table.group_by("user", "variant").agg(pl.col("revenue").sum(), rows=pl.len())
    return analyze(users, tt.RatioOfMeans("revenue", "rows"))


def list_jobs(table):
    """Return the name of each job, with urnest's call and tea-tasting's."""
    ours = partial(compare, table)
    peer = partial(analyze, table)
    mean = tt.Mean("revenue")
    metrics = ["revenue", "sparse", "converted", "visits"]
    experiment = tt.Experiment({name: tt.Mean(name, "before") for name in metrics}, variant="arm")
    return {
        "mean": (partial(ours, "revenue"), partial(peer, mean)),
        "mostly zero": (partial(ours, "sparse"), partial(peer, tt.Mean("sparse"))),
        "rate": (partial(ours, "converted"), partial(peer, tt.Mean("converted"))),
        "text labels": (partial(ours, "revenue", "label"), partial(peer, mean, "label")),
        "10% holdout": (partial(ours, "revenue", "holdout"), partial(peer, mean, "holdout")),
        "ratio": (
            partial(ours, ["revenue", "visits"], statistic="ratio"),
            partial(peer, tt.RatioOfMeans("revenue", "visits")),
        ),
        "covariate": (
            partial(ours, "revenue", covariates="before"),
            partial(peer, tt.Mean("revenue", "before")),
        ),
        # tea-tasting has no strata, so its job is the plain mean.
        "strata": (partial(ours, "revenue", strata="region"), partial(peer, mean)),
        "clusters": (partial(ours, "revenue", clusters="user"), partial(analyze_clusters, table)),
        "4 metrics, 3 variants": (
            lambda: ur.analyze_experiment(table, metrics, by="arm", covariates="before").to_dict(),
            lambda: experiment.analyze(table, control=0, all_variants=True).to_dicts(),
        ),
    }


def measure_speed(row_counts):
    for row_count in row_counts:
        for name, calls in list_jobs(create_table(row_count)).items():
            ours, peer = map(measure_seconds, calls)
            print_comparison(f"{name}, {row_count:,} rows", ours, "tea-tasting", peer)


def measure_scale():
    import dask.dataframe as dd
    from distributed import Client

    def report(name, table):
        start = time.perf_counter()
        options = {"by": "variant", "covariates": "before", "rng": 0}
        result = ur.analyze_experiment(table, "revenue", **options)["revenue"]
        low, high = result.difference.interval()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        seconds = time.perf_counter() - start
        print(f"{name:10}{seconds:6.1f} s, {low:.12f} to {high:.12f}, peak so far {peak:.1f} GB")

    with tempfile.TemporaryDirectory() as directory:
        for index in range(PARTITION_COUNT):
            part = create_table(PARTITION_LENGTH, index).select("variant", "revenue", "before")
            part.write_parquet(f"{directory}/{index:03}.parquet", compression="lz4")
        report("Parquet", directory)
        with Client(n_workers=2, threads_per_worker=1, memory_limit="1GB", dashboard_address=None):
            report("Dask", dd.read_parquet(directory))
        report("In memory", pl.read_parquet(directory))


if __name__ == "__main__":
    if "--dask" in sys.argv:
        measure_scale()
    else:
        measure_speed(list(map(int, sys.argv[1:])) or [2000, 200_000, 4_000_000])
