"""Coverage of 95% bands for conditional means, quantiles and contrasts, where the truth is known.

Usage: python bench/regression_bands.py [REPEAT_COUNT]
"""

import sys

import numpy as np
from scipy import stats

import urnest as ur

QUERY_COUNT = 60
LEVELS = [0.5, 0.9]


def compute_location(rows):
    return np.sin(3 * rows[:, 0]) + 2 * (rows[:, 1] > 0) * rows[:, 2]


SCENARIOS = {
    "linear": lambda rows: stats.norm(rows[:, 0] - rows[:, 1]),
    "interaction": lambda rows: stats.norm(compute_location(rows), np.exp(rows[:, 0] / 2) / 2),
    "skewed": lambda rows: stats.lognorm(0.6, scale=np.exp(compute_location(rows) / 2)),
    "outliers": lambda rows: stats.t(1.5, compute_location(rows), 0.5),
}


def measure_coverages(create_truth, row_count, seed):
    rng = np.random.default_rng(seed)
    rows, queries = (rng.uniform(-1, 1, (count, 4)) for count in (row_count, QUERY_COUNT))
    predictive = ur.TreeRegression().fit(create_truth(rows).rvs(random_state=rng), covariates=rows)
    posterior = predictive.given(covariates=queries).posterior(200, rng=seed)
    truth = create_truth(queries)
    pairs = [(posterior.mean(), truth.mean())]
    pairs += [(posterior.quantile(level), truth.ppf(level)) for level in LEVELS]
    pairs = [(np.asarray(draws), values) for draws, values in pairs]
    pairs += [(np.diff(draws), np.diff(values)) for draws, values in pairs[::2]]
    bands = [(np.quantile(draws, [0.025, 0.975], axis=0), values) for draws, values in pairs]
    return [np.mean((low <= values) & (values <= high)) for (low, high), values in bands]


if __name__ == "__main__":
    repeat_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    print("mean, median, q0.9, contrast of means, contrast of q0.9")
    for name, create_truth in SCENARIOS.items():
        for row_count in (200, 2000):
            trials = [measure_coverages(create_truth, row_count, k) for k in range(repeat_count)]
            print(f"{name:12} {row_count:5}", (100 * np.mean(trials, axis=0)).round(), flush=True)
