"""The time of density posteriors, bootstraps and command startup, compared with peers."""

import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import published_copula
from scipy import stats
from shapes import SHAPES
from sklearn.mixture import BayesianGaussianMixture
from timing import create_python_job, measure_peak_megabytes, measure_seconds, print_comparison

import urnest as ur

GALAXIES = str(Path(__file__).parent.parent / "examples" / "data" / "galaxies.csv")
rng = np.random.default_rng(2027)


def create_density_job(x):
    grid = np.linspace(x.min(), x.max(), 200)
    return lambda: ur.fit(x).posterior(1000, rng=0).pdf(grid)


def measure_densities():
    baseline = min(published_copula.measure_seconds() for _ in range(2))
    print_comparison(
        "galaxies",
        measure_seconds(create_density_job(np.loadtxt(GALAXIES, skiprows=1)), 20),
        "published copula",
        baseline,
    )
    for name in ("normal", "lognormal", "bimodal", "claw"):
        x = SHAPES[name].rvs(10_000, random_state=rng)
        peer = BayesianGaussianMixture(n_components=10, random_state=0)
        peer_seconds = measure_seconds(lambda peer=peer, x=x: peer.fit(x[:, None]), 1)
        print_comparison(
            f"n = 10,000, {name}",
            measure_seconds(create_density_job(x)),
            "BayesianGaussianMixture",
            peer_seconds,
        )
    x = rng.gamma(2, size=10_000_000)
    print_comparison(
        "n = 10 million",
        measure_seconds(create_density_job(x), 3),
        "np.sort",
        measure_seconds(lambda: np.sort(x), 3),
    )
    memory_ratio = measure_peak_megabytes(create_density_job(x)) / (x.nbytes / 1e6)
    print(f"  extra memory: {memory_ratio:.2f} times the data")


def measure_bootstraps():
    x = rng.lognormal(size=100_000)
    for name in ("mean", "median"):

        def run_bootstrap(name=name):
            return getattr(ur.bootstrap(x, 4000, rng=0), name)().interval()

        def run_scipy_bootstrap(batch, name=name):
            stats.bootstrap(
                (x,), getattr(np, name), n_resamples=400, method="percentile", batch=batch
            )

        fastest = 10 * min(
            measure_seconds(lambda batch=batch: run_scipy_bootstrap(batch), 2)
            for batch in (1, 4, 50)
        )
        print_comparison(
            f"bootstrap {name}, n = 100,000",
            measure_seconds(run_bootstrap),
            "SciPy, 10 x 400 draws",
            fastest,
        )
        print(f"  extra memory: {measure_peak_megabytes(run_bootstrap):.0f} MB")


def measure_commands():
    peer = measure_seconds(create_python_job("-c", "import scipy.stats"))
    estimate = "-m", "urnest", "estimate", GALAXIES
    with tempfile.TemporaryDirectory() as directory:
        for name, arguments in {
            "import urnest": ("-c", "import urnest"),
            "urnest --help": ("-m", "urnest", "--help"),
            "urnest estimate": estimate,
            "urnest estimate --plot": (*estimate, "--plot", f"{directory}/plot.png"),
        }.items():
            print_comparison(
                name, measure_seconds(create_python_job(*arguments)), "import scipy.stats", peer
            )
        os.environ["NUMBA_CACHE_DIR"] = directory
        start = time.perf_counter()
        create_python_job(*estimate)()
        print(f"very first urnest estimate: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measure_densities()
    measure_bootstraps()
    measure_commands()
