"""False positives, coverage and power of `ur.compare` on real populations, beside Welch's test.

Usage: real_compare.py [trials] [development|validation] [statistic,...]

A trial draws two samples of one population and compares them four times: as they are (A/A), with
one shifted, with one scaled, and with one replaced by a sample of another population. Power is
size-adjusted: each test rejects at the 5% quantile of its own A/A scores on that population.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from populations import DEVELOPMENT, VALIDATION, load_population

import urnest as ur

SIZES = [(5, 5), (30, 30), (200, 200), (30, 1000)]
STATISTICS = {
    "mean": np.mean,
    "median": lambda values: np.quantile(values, 0.5, method="inverted_cdf"),
    "sd": np.std,
}
DRAW_COUNT = 1000
# An effect is this many standard errors of a normal population with the same mean deviation.
EFFECT_SIZE = 2.3
MAX_LOG_FACTOR = 1.3


def compare_samples(first, second, statistic, true_difference, rng):
    """Return whether the interval misses, its width, and the scores of urnest and of Welch."""
    difference = ur.compare(first, second, statistic, draws=DRAW_COUNT, rng=rng).difference
    low, high = difference.interval()
    is_miss = not low - 1e-9 <= true_difference <= high + 1e-9
    draws = difference.values
    # The second term orders the trials in which equally many draws contradict the sign.
    score = max((draws > 0).mean(), (draws < 0).mean())
    score += 1e-5 * abs(np.median(draws)) / (high - low + 1e-3)
    variance = first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second)
    welch_score = abs(second.mean() - first.mean()) / np.sqrt(variance + 1e-12)
    return is_miss, high - low, score, welch_score


def run_trials(populations, index, sizes, statistic, trial_count):
    """Return the results of `compare_samples`, of shape (trials, 4 cases, 4)."""
    rng = np.random.default_rng([index, *sizes])
    population = populations[index]
    true_values = [STATISTICS[statistic](values) for values in populations]
    spread = 1.25 * np.abs(population - population.mean()).mean()
    shift = EFFECT_SIZE * spread * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    factor = np.exp(min(shift / max(abs(population.mean()), spread), MAX_LOG_FACTOR))
    results = []
    for trial in range(trial_count):
        # The effect alternates between the groups, whose sizes may differ.
        first, second = (rng.choice(population, size) for size in sizes[:: (-1) ** trial])
        other_index = (index + rng.integers(1, len(populations))) % len(populations)
        other = rng.choice(populations[other_index], len(second))
        cases = [
            (second, 0),
            (second + shift, 0 if statistic == "sd" else shift),
            (second * factor, (factor - 1) * true_values[index]),
            (other, true_values[other_index] - true_values[index]),
        ]
        results.append([compare_samples(first, x, statistic, true, rng) for x, true in cases])
    return results


def format_power(scores):
    """Format the power under a shift and a factor, from scores by population, trial and case."""
    critical_values = np.quantile(scores[..., 0], 0.95, axis=1)[:, None, None]
    return "{:.1%}, {:.1%}".format(*(scores[..., 1:3] > critical_values).mean(axis=(0, 1)))


def main(trial_count="200", collection="development", statistics="mean,median,sd"):
    sources = {"development": DEVELOPMENT, "validation": VALIDATION}[collection]
    populations = [load_population(*source) for source in sources.values()]
    populations = [values / values.std() for values in populations]
    print(f"{trial_count} trials on each of {len(populations)} {collection} populations\n")
    print(
        "| Statistic | Sizes | A/A excludes 0 (worst) | Misses: scaled, other population "
        "| Median width | Power: shift, factor | Welch's power |\n" + "|---" * 7 + "|"
    )
    for statistic in statistics.split(","):
        for sizes in SIZES:
            results = Parallel(n_jobs=-1)(
                delayed(run_trials)(populations, index, sizes, statistic, int(trial_count))
                for index in range(len(populations))
            )
            misses, widths, scores, welch_scores = np.moveaxis(np.array(results), -1, 0)
            rates = misses.mean(axis=1)
            cells = [
                statistic,
                f"{sizes[0]}/{sizes[1]}",
                f"{rates[:, 0].mean():.1%} ({rates[:, 0].max():.1%})",
                f"{rates[:, 2].mean():.1%}, {rates[:, 3].mean():.1%}",
                f"{np.median(widths[..., 0]):.2f}",
                format_power(scores),
                format_power(welch_scores),
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
