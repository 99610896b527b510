"""Coverage and interval scores of default 95% intervals, on samples from real populations.

Each line is a statistic and a sample size: the average coverage, the lowest with its population,
and the geometric mean over populations of the Winkler score relative to the peer's. The peer is
bootstrap-t for the mean, order statistics for quantiles, and the percentile bootstrap otherwise.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from populations import DEVELOPMENT, VALIDATION, load_population
from scipy import stats

import urnest as ur

DRAW_COUNT = 1000
RESAMPLE_COUNT = 600
LEVELS = {"median": 0.5, "q0.9": 0.9, "q0.99": 0.99}
CENTRAL = ["mean", "sd", "median", "q0.9"]
TAIL = ["q0.99", "es0.95"]
STATISTICS = {2: CENTRAL, 3: CENTRAL, 5: CENTRAL, 10: CENTRAL, 30: CENTRAL}
STATISTICS |= {200: CENTRAL + TAIL, 2000: TAIL}
NEAR_NORMAL = {"rounded_height", "test_score", "birth_weight", "tree_ring", "concrete_strength"}


def compute_statistic(name, values):
    """Return the statistic of the empirical distribution along the last axis."""
    if name in ("mean", "sd"):
        return values.mean(axis=-1) if name == "mean" else values.std(axis=-1)
    level = LEVELS.get(name, 0.95)
    quantiles = np.quantile(values, level, axis=-1, method="inverted_cdf", keepdims=True)
    if name in LEVELS:
        return quantiles[..., 0]
    return quantiles[..., 0] + np.maximum(values - quantiles, 0).mean(axis=-1) / (1 - level)


def compute_interval(name, posterior):
    if name in LEVELS:
        return posterior.quantile(LEVELS[name]).interval()
    if name == "es0.95":
        return posterior.expected_shortfall(0.95).interval()
    return (posterior.mean() if name == "mean" else posterior.std()).interval()


def compute_peer_interval(name, sample, rng):
    size = len(sample)
    if name in LEVELS:
        low, high = stats.binom.ppf([0.025, 0.975], size, LEVELS[name]).astype(int)
        return np.sort(sample)[[max(low - 1, 0), min(high, size - 1)]]
    resamples = rng.choice(sample, (RESAMPLE_COUNT * 200 // max(size, 200) + 100, size))
    if name != "mean":
        return np.quantile(compute_statistic(name, resamples), [0.025, 0.975])
    # Constant resamples have no t statistic. Omitting them favours the peer.
    resamples = resamples[np.ptp(resamples, axis=1) > 0]
    if size < 10 or not len(resamples):
        pivots = stats.t.ppf([0.975, 0.025], size - 1) / np.sqrt(size)
    else:
        errors = resamples.mean(axis=1) - sample.mean()
        pivots = np.quantile(errors / resamples.std(axis=1, ddof=1), [0.975, 0.025])
    return sample.mean() - pivots * sample.std(ddof=1)


def audit_population(label, source, size, trial_count):
    """Return the rates of misses above and below the truth, and the Winkler score.

    The axes are the method (urnest, then the peer), the statistic, and those three figures.
    """
    population = load_population(*source)
    rng = np.random.default_rng([size, *label.encode()])
    names = STATISTICS[size]
    truths = np.array([compute_statistic(name, population) for name in names])
    intervals = []
    for trial in range(trial_count):
        sample = rng.choice(population, size)
        posterior = ur.fit(sample).posterior(DRAW_COUNT, rng=trial)
        ours = [compute_interval(name, posterior) for name in names]
        intervals.append([ours, [compute_peer_interval(name, sample, rng) for name in names]])
    lows, highs = np.moveaxis(np.array(intervals), -1, 0)
    distances = np.maximum([lows - truths, truths - highs], 0)
    scores = (highs - lows + 40 * distances.sum(axis=0)).mean(axis=0) / population.std()
    above, below = (distances > 1e-9 * population.std()).mean(axis=1)
    return np.stack([above, below, scores], axis=-1)


def print_summary(size, labels, results, is_verbose):
    for index, name in enumerate(STATISTICS[size]):
        above, below, scores = results[:, :, index].T
        coverage, peer_coverage = 1 - above - below
        # The offset keeps the ratio finite where both intervals are a single level.
        ratios = (scores[0] + 0.01) / (scores[1] + 0.01)
        print(
            f"n={size:<5}{name:7}{coverage.mean():6.1%}, lowest {coverage.min():4.0%} "
            f"{labels[coverage.argmin()]:19}{np.sum(coverage < 0.85)} under 85%, "
            f"score {stats.gmean(ratios):.2f} times the peer's, which covers "
            f"{peer_coverage.mean():.1%}",
            flush=True,
        )
        for row in zip(labels, above[0], below[0], ratios, strict=True) if is_verbose else ():
            print("    {:19} too high {:4.0%}, too low {:4.0%}, score {:.2f}".format(*row))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--populations", choices=["development", "validation"], required=True)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--sizes", type=int, nargs="+", choices=STATISTICS, default=STATISTICS)
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    sources = DEVELOPMENT if arguments.populations == "development" else VALIDATION
    for size in arguments.sizes:
        labels = [label for label in sources if size >= 10 or label in NEAR_NORMAL]
        results = Parallel(n_jobs=-1)(
            delayed(audit_population)(label, sources[label], size, arguments.trials)
            for label in labels
        )
        print_summary(size, labels, np.array(results), arguments.verbose)


if __name__ == "__main__":
    main()
