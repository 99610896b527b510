"""Held-out log scores on tables, by the protocol of Fong, Holmes and Walker.

Usage: tables.py DIRECTORY [density|conditional|curves|speed ...]. DIRECTORY has ionosphere.csv and
parkinsons.csv (UCI repository), mcycle.csv and lidar.csv.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from sklearn import datasets, gaussian_process
from sklearn.model_selection import train_test_split
from timing import measure_peak_megabytes, measure_seconds, print_comparison
lazy import published_copula

import urnest as ur

# The published copula's score, one multivariate t's, and a vine's.
PEER_DENSITY_SCORES = {
    "breast cancer": (-13.01, -9.29, -7.90),
    "ionosphere": (-21.50, -16.73, -11.19),
    "parkinsons": (-9.86, -11.71, -8.98),
    "wine": (-14.57, -15.63, -15.80),
}
COPULA_SCORES = {
    "diabetes": -1.003,
    "breast cancer": -0.096,
    "ionosphere": -0.388,
    "parkinsons": -0.257,
}


def load_dataset(name):
    if (loader := getattr(datasets, f"load_{name.replace(' ', '_')}", None)) is not None:
        return loader(return_X_y=True)
    table = pl.read_csv(Path(sys.argv[1]) / f"{name}.csv", infer_schema_length=None)
    target = "status" if name == "parkinsons" else table.columns[-1]
    return table.drop(target).to_numpy() * 1.0, table[target].to_numpy()


def generate_splits(x):
    for k in range(10):
        train, test = train_test_split(
            np.arange(len(x)), train_size=len(x) // 2, random_state=100 + k
        )
        yield (x - x[train].mean(axis=0)) / x[train].std(axis=0), train, test


def score_densities():
    for name, (copula, single_t, vine) in PEER_DENSITY_SCORES.items():
        x = load_dataset(name)[0]
        x = x[:, ~(np.triu(np.corrcoef(x.T), 1) > 0.98).any(axis=0)]
        results = []
        rng = np.random.default_rng(0)
        for rows, train, test in generate_splits(x):
            start = time.perf_counter()
            predictive = ur.fit(rows[train])
            score = predictive.logpdf(rows[test]).mean()
            elapsed = time.perf_counter() - start
            # A score that relies on atoms at tied values falls when those values are jittered.
            is_tied = np.column_stack(
                [(column[:, None] == column).mean(axis=1) > 0.03 for column in rows.T]
            )[test]
            results.append(
                (
                    score,
                    predictive.logpdf(
                        rows[test] + 0.05 * is_tied * rng.normal(size=is_tied.shape)
                    ).mean(),
                    elapsed,
                )
            )
        score, jittered_score, _ = np.mean(results, axis=0)
        print(
            f"{name:14} {score:7.2f} (ties jittered {jittered_score:7.2f})  copula {copula}  "
            f"t {single_t}  vine {vine}  {np.median(results, axis=0)[2]:.2f} s a split"
        )


def score_regression(x, y):
    for rows, train, test in generate_splits(x):
        z = (y - y[train].mean()) / y[train].std()
        model = ur.sklearn.Regressor().fit(rows[train], z[train])
        low, high = model.predict_interval(rows[test], 0.9)
        kernels = gaussian_process.kernels
        peer = gaussian_process.GaussianProcessRegressor(
            kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel()
        )
        peer_score = stats.norm.logpdf(
            z[test], *peer.fit(rows[train], z[train]).predict(rows[test], return_std=True)
        )
        yield (
            model.logpdf(rows[test], z[test]).mean(),
            peer_score.mean(),
            np.mean((low < z[test]) & (z[test] < high)),
        )


def score_conditionals():
    for name in ("diabetes", "mcycle", "lidar"):
        score, peer_score, coverage = np.mean(list(score_regression(*load_dataset(name))), axis=0)
        print(
            f"{name:14} {score:.3f}  copula {COPULA_SCORES.get(name)}  Gaussian process "
            f"{peer_score:.3f}  90% covers {coverage:.3f}"
        )
    for name in list(COPULA_SCORES)[1:]:
        x, y = load_dataset(name)
        codes = np.unique(y, return_inverse=True)[1]
        scores = []
        for rows, train, test in generate_splits(x):
            probabilities = (
                ur.sklearn.Classifier().fit(rows[train], codes[train]).predict_proba(rows[test])
            )
            scores.append(np.log(probabilities[np.arange(len(test)), codes[test]]).mean())
        print(f"{name:14} {np.mean(scores):.3f}  copula {COPULA_SCORES[name]}")


def measure_curve_coverage():
    rng = np.random.default_rng(0)
    grid = np.linspace(0.03, 0.97, 30)
    shapes = {
        "line": (lambda x: 2 * x, lambda x: 0.5),
        "sine": (lambda x: np.sin(7 * x), lambda x: 0.3),
        "bump": (lambda x: np.exp(-60 * (x - 0.5) ** 2), lambda x: 0.2),
        "kink": (lambda x: 3 * np.abs(x - 0.4), lambda x: 0.3),
        "fanning": (lambda x: np.exp(2 * x), lambda x: 0.1 + x),
    }
    for name, (curve, noise) in shapes.items():
        results = []
        for size in (60, 400) * 15:
            x = rng.random(size)
            model = ur.sklearn.Regressor().fit(
                x[:, None], curve(x) + noise(x) * rng.normal(size=size)
            )
            low, high = model.posterior(grid[:, None], 400, rng).interval()
            results.append(
                (
                    np.mean((low < curve(grid)) & (curve(grid) < high)),
                    np.mean((high - low) / noise(grid)),
                )
            )
        print(
            "{:8} bands cover {:.3f}, width {:.2f} noise sd".format(name, *np.mean(results, axis=0))
        )


def measure_speed():
    rng = np.random.default_rng(0)
    predictive = ur.Copula(stats.multivariate_normal([0, 0]), 0.7).fit(rng.normal(size=(111, 2)))
    grid = np.stack(np.meshgrid(*[np.linspace(-2.7, 2.7, 25)] * 2), axis=-1)
    elapsed = measure_seconds(lambda: predictive.posterior(1000, rng=0).pdf(grid), 2)
    print_comparison(
        "25 x 25 grid, 1,000 draws",
        elapsed,
        "published copula, 10 x 100",
        10 * published_copula.measure_seconds(111, 625, 2, 100, rho=0.7),
    )
    for size in (25_000, 100_000):
        x = np.exp(
            0.4 * rng.normal(size=(size, 10)) @ rng.normal(size=(10, 10)) / 3
        ) + 2 * rng.integers(0, 3, (size, 1))
        jobs = {
            "fit": lambda x=x: ur.fit(x),
            "Regressor": lambda x=x: ur.sklearn.Regressor().fit(x[:, 1:], x[:, 0]),
            "Classifier": lambda x=x: ur.sklearn.Classifier().fit(x[:, 1:], x[:, 0] > 3),
        }
        for name, job in jobs.items():
            start = time.perf_counter()
            peak = measure_peak_megabytes(job)
            print(
                f"{name}, {size:,} rows by 10: {time.perf_counter() - start:.1f} s, {peak:.0f} MB"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    benchmarks = {
        "density": score_densities,
        "conditional": score_conditionals,
        "curves": measure_curve_coverage,
        "speed": measure_speed,
    }
    for name in sys.argv[2:] or benchmarks:
        benchmarks[name]()
