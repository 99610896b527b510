"""The time of common calls, each compared with a NumPy implementation or a peer library."""

import pickle
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from scipy import stats
from sklearn import ensemble, gaussian_process, mixture
from timing import create_python_job, measure_seconds, print_comparison

import urnest as ur

rng = np.random.default_rng(2027)


def compare_times(title, job, peer_name, peer_job, repeat_count=3):
    print_comparison(
        title,
        measure_seconds(job, repeat_count),
        peer_name,
        measure_seconds(peer_job, repeat_count),
    )


def run_numpy_bootstrap(x, statistic, draws=4000):
    weights = (rng.standard_exponential((200, len(x))) for _ in range(draws // 200))
    return np.concatenate([statistic(w / w.sum(axis=1, keepdims=True)) for w in weights])


def measure_predictive(size):
    predictive = ur.fit(rng.gamma(3, size=1000))
    points = rng.gamma(3, size=size)
    levels = rng.random(size)
    distribution = stats.gamma(3)
    compare_times(
        f"sample {size:,}",
        lambda: predictive.sample(size, 0),
        "SciPy's gamma",
        lambda: distribution.rvs(size, 0),
    )
    compare_times(
        f"icdf {size:,}",
        lambda: predictive.icdf(levels),
        "SciPy's gamma",
        lambda: distribution.ppf(levels),
    )
    compare_times(
        f"cdf {size:,}",
        lambda: predictive.cdf(points),
        "SciPy's gamma",
        lambda: distribution.cdf(points),
    )
    compare_times(
        f"logpdf {size:,}",
        lambda: predictive.logpdf(points),
        "SciPy's gamma",
        lambda: distribution.logpdf(points),
    )


def measure_posterior(size):
    x = np.sort(rng.gamma(3, size=size))
    posteriors = {"bootstrap": lambda: ur.bootstrap(x), "fit": lambda: ur.fit(x).posterior()}
    jobs = {
        "expect": (lambda posterior: posterior.expect(np.cos), lambda w: w @ np.cos(x)),
        "apply": (
            lambda posterior: posterior.apply(lambda v, w: w @ v),
            lambda weight_rows: np.array([w @ x for w in weight_rows]),
        ),
        "quantile": (
            lambda posterior: posterior.quantile(0.9),
            lambda w: x[(w.cumsum(axis=1) < 0.9).sum(axis=1)],
        ),
    }
    for source, create_posterior in posteriors.items():
        for name, (job, peer_job) in jobs.items():
            compare_times(
                f"{source}, {name}, n = {size:,}",
                lambda job=job, create_posterior=create_posterior: job(create_posterior()),
                "NumPy bootstrap",
                lambda peer_job=peer_job: run_numpy_bootstrap(x, peer_job),
                2,
            )


def measure_labels(size):
    words = [f"w{k}" for k in rng.zipf(1.5, size)]

    def run_baseline():
        return rng.dirichlet(np.unique(words, return_counts=True)[1], 4000)[:, 0]

    compare_times(
        f"labels: fit and a proportion, n = {size:,}",
        lambda: ur.fit(words).posterior().pmf("w1"),
        "NumPy Dirichlet",
        run_baseline,
        2,
    )


def measure_files(directory):
    x = rng.gamma(3, size=100_000)
    predictive = ur.fit(x)
    path = directory / "p.urn"
    compare_times(
        "save and load",
        lambda: (predictive.save(path), ur.load(path)),
        "pickle of the data",
        lambda: (
            path.with_suffix("").write_bytes(pickle.dumps(x)),
            pickle.loads(path.with_suffix("").read_bytes()),
        ),
    )

    def plot_baseline():
        figure = Figure(figsize=(8, 4.5), dpi=120)
        grid = np.linspace(0, 15, 400)
        axes = figure.subplots()
        axes.hist(x, 70, density=True)
        axes.plot(grid, stats.gaussian_kde(x)(grid))
        figure.savefig(directory / "hand.png")

    compare_times(
        "estimate and plot",
        lambda: ur.estimate(x).plot(directory / "p.png"),
        "histogram and KDE",
        plot_baseline,
        2,
    )


def measure_groups(directory, group_count=10_000, size=50):
    x = rng.gamma(3, size=(group_count, size))
    pl.DataFrame({"g": np.arange(group_count).repeat(size), "x": x.ravel()}).write_csv(
        directory / "groups.csv"
    )

    def run_baseline(rows):
        for row in np.sort(rows):
            weights = rng.dirichlet(np.ones(size), 4000)
            totals = weights.cumsum(axis=1)
            for draws in (weights @ row, *(row[(totals < q).sum(axis=1)] for q in (0.5, 0.9))):
                np.quantile(draws, [0.025, 0.975])

    start = time.perf_counter()
    create_python_job(
        "-m", "urnest", "estimate", str(directory / "groups.csv"), "-c", "x", "--by", "g", "--json"
    )()
    elapsed = time.perf_counter() - start
    print_comparison(
        f"estimate --by, {group_count:,} groups",
        elapsed,
        "NumPy bootstrap, scaled",
        group_count / 200 * measure_seconds(lambda: run_baseline(x[:200]), 1),
    )


def measure_estimators(size):
    x = rng.normal(size=(size, 4))
    y = np.sin(x[:, 0]) + x[:, 1] + 0.3 * rng.normal(size=size)
    kernels = gaussian_process.kernels
    is_small = size <= 2000
    regressor = (
        gaussian_process.GaussianProcessRegressor(kernels.RBF() + kernels.WhiteKernel())
        if is_small
        else ensemble.RandomForestRegressor(n_jobs=-1)
    )
    classifier = (
        gaussian_process.GaussianProcessClassifier(1.0 * kernels.RBF())
        if is_small
        else ensemble.RandomForestClassifier(n_jobs=-1)
    )
    pairs = [
        (ur.sklearn.Regressor(), regressor, x, y),
        (ur.sklearn.Classifier(), classifier, x, y > 0),
        (
            ur.sklearn.DensityEstimator(),
            mixture.BayesianGaussianMixture(n_components=10),
            np.column_stack([x, y]),
            None,
        ),
    ]
    for estimator, peer, *data in pairs:
        compare_times(
            f"{type(estimator).__name__}, n = {size:,}",
            lambda model=estimator, data=data: model.fit(*data),
            type(peer).__name__,
            lambda model=peer, data=data: model.fit(*data),
            1,
        )


def measure_dask(size=20_000_000):
    column = dd.from_pandas(pd.Series(rng.gamma(3, size=size), name="x"), npartitions=20)
    compare_times(
        f"Dask fit, n = {size:,}",
        lambda: ur.dask.fit(column).icdf(0.9),
        "Dask's quantile",
        lambda: column.quantile(0.9).compute(),
        2,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for small_size, large_size, measure in [
        (10, 1_000_000, measure_predictive),
        (100, 10_000, measure_posterior),
        (100, 100_000, measure_labels),
        (500, 30_000, measure_estimators),
    ]:
        measure(small_size)
        measure(large_size)
    measure_dask()
    with tempfile.TemporaryDirectory() as name:
        measure_files(Path(name))
        measure_groups(Path(name), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
