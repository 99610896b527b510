"""The accuracy, interval coverage and speed of `species`.

Usage: unseen_species.py [bci_trees.csv]   (columns species and count; Condit et al. 2002)
"""

import re
import sys
from collections import Counter
from pydoc_data.topics import topics

import numpy as np
import polars as pl
from scipy import stats
from timing import measure_seconds

import urnest as ur

HOLDOUT_REPLICATE_COUNT = 20
COVERAGE_REPLICATE_COUNT = 150


def create_samplers():
    """Return functions from a generator to the counts of a whole sample."""

    def create_sampler(sample_abundances, size):
        def sample_counts(rng):
            abundances = sample_abundances(rng)
            return rng.multinomial(size, abundances / abundances.sum())

        return sample_counts

    words = Counter(re.findall("[a-z]+", " ".join(topics.values()).lower()))
    samplers = {
        "words of Python's manual": lambda rng: np.array(list(words.values())),
        "Zipf 1": create_sampler(lambda rng: 1 / np.arange(1, 5001), 10_000),
        "Zipf 1.3": create_sampler(lambda rng: np.arange(1, 100_001) ** -1.3, 20_000),
        "Zipf 0.7": create_sampler(lambda rng: np.arange(1, 2001) ** -0.7, 5000),
        "log-normal 1": create_sampler(lambda rng: rng.lognormal(0, 1, 1000), 4000),
        "log-normal 2": create_sampler(lambda rng: rng.lognormal(0, 2, 2000), 10_000),
        "uniform": create_sampler(lambda rng: np.ones(1000), 3000),
    }
    if len(sys.argv) > 1:
        trees = pl.read_csv(sys.argv[1]).group_by("species").sum().sort("species")
        samplers["Barro Colorado trees"] = lambda rng: trees["count"].to_numpy()
    return samplers


def predict_chao(counts, further_size):
    n = counts.sum()
    f1 = (counts == 1).sum()
    f2 = (counts == 2).sum()
    unseen = (1 - 1 / n) * (f1**2 / (2 * f2) if f2 else f1 * (f1 - 1) / 2)
    return unseen * (1 - (1 - f1 / (n * unseen + f1)) ** further_size) if unseen else 0.0


def predict_good_toulmin(counts, further_size):
    """Use the binomial smoothing of Orlitsky, Suresh and Wu."""
    n = counts.sum()
    t = further_size / n
    k = np.arange(1, 60)
    frequencies = np.bincount(counts, minlength=60)[k]
    if t <= 1:
        return max(-((-t) ** k) @ frequencies, 0)
    trial_count = np.ceil(0.5 * np.log(n * t**2 / (t - 1)) / np.log(3))
    return max(-((-t) ** k * stats.binom.sf(k - 1, trial_count, 2 / (t + 2))) @ frequencies, 0)


def evaluate_holdout(all_counts, fraction, rng):
    """Return the three relative errors, and whether the interval covers the new species."""
    counts = rng.multivariate_hypergeometric(all_counts, round(fraction * all_counts.sum()))
    further_size = all_counts.sum() - counts.sum()
    observed = ((all_counts > 0) & (counts == 0)).sum()
    draws = ur.species(counts, draws=1000, rng=rng).new_species(further_size)
    low, high = draws.interval()
    predictions = np.array(
        [
            draws.mean(),
            predict_chao(counts, further_size),
            predict_good_toulmin(counts, further_size),
        ]
    )
    return *np.abs(predictions - observed) / max(observed, 1), low <= observed <= high


def print_errors(name, results):
    error, chao_error, toulmin_error, coverage = np.mean(results, axis=0)
    ratio = error / min(chao_error, toulmin_error)
    print(
        f"{name:32} {error:.3f}  Chao {chao_error:.3f}  SGT {toulmin_error:.3f}  "
        f"ratio {ratio:.2f}  cover {coverage:.2f}"
    )


def run_holdout():
    """Hide part of each sample, and predict its new species."""
    rng = np.random.default_rng(0)
    pooled = []
    for name, sample_counts in create_samplers().items():
        for fraction in (0.5, 0.2):
            results = [
                evaluate_holdout(sample_counts(rng), fraction, rng)
                for _ in range(HOLDOUT_REPLICATE_COUNT)
            ]
            print_errors(f"{name}, {fraction}", results)
            pooled += results
    print_errors("pooled", pooled)


def check_intervals(abundances, rng):
    """Return whether each statistic's 95% interval, from one sample, covers its true value."""
    proportions = abundances / abundances.sum()
    counts, later_counts = rng.multinomial([1500, 3000], proportions)
    result = ur.species(counts, draws=400, rng=rng)
    unseen = proportions[counts == 0]
    sizes = np.geomspace(1, 1e6, 600)
    effort = sizes[np.argmax(np.exp(-np.outer(sizes, unseen)) @ unseen <= 0.05)]
    statistics = [
        (result.new_species(3000), np.count_nonzero(later_counts[counts == 0])),
        (result.prob_new(), unseen.sum()),
        (result.shannon(), stats.entropy(proportions)),
        (result.simpson(), 1 - proportions @ proportions),
        (result.effort(0.95), effort),
    ]
    return [draws.interval()[0] <= truth <= draws.interval()[1] for draws, truth in statistics]


def run_coverage():
    print("coverage of new species, prob_new, Shannon, Simpson and effort")
    communities = {
        "Zipf": lambda rng: 1 / np.arange(1, 2001),
        "log-normal": lambda rng: rng.lognormal(0, 1.5, 800),
        "uniform": lambda rng: np.ones(700),
    }
    for name, sample_abundances in communities.items():
        rng = np.random.default_rng(0)
        hits = [
            check_intervals(sample_abundances(rng), rng) for _ in range(COVERAGE_REPLICATE_COUNT)
        ]
        print(f"{name:32}", np.mean(hits, axis=0).round(2))


def run_timing():
    abundances = 1 / np.arange(1, 1_000_001)
    counts = np.random.default_rng(0).multinomial(10**9, abundances / abundances.sum())
    for name, rule in {"default": None, "Pitman-Yor": ur.PitmanYor()}.items():
        duration = measure_seconds(lambda rule=rule: repr(ur.species(counts, rule=rule)), 1)
        print(f"10^9 individuals, whole table, {name}: {duration:.2f} s")


if __name__ == "__main__":
    run_holdout()
    run_coverage()
    run_timing()
