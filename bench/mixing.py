"""Squared error and coverage of `fit_mixing` on simulated groups: python bench/mixing.py [scale].

The error is relative to linear shrinkage with the REML estimate of the variance, as in lme4.
`scale` multiplies the number of replications.
"""

import sys

import numpy as np
from scipy import optimize, special

from urnest.data.observations import Observations
from urnest.rules.hierarchical.mixing import fit_mixing

EFFECTS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "narrow": lambda rng, size: rng.normal(0, 0.4, size),
    "sparse": lambda rng, size: (rng.random(size) < 0.1) * rng.normal(0, 5, size),
    "bimodal": lambda rng, size: rng.choice([-2.5, 2.5], size) + rng.normal(0, 0.2, size),
    "heavy": lambda rng, size: rng.standard_t(3, size),
}
CASES = [
    *(
        (likelihood, "normal", size)
        for likelihood in ("normal", "binomial", "poisson")
        for size in (5, 20, 200, 5000)
    ),
    *(("normal", shape, size) for shape in list(EFFECTS)[1:] for size in (20, 400, 5000)),
    *((name, shape, 400) for name in ("binomial", "poisson") for shape in ("sparse", "bimodal")),
]


def simulate_groups(likelihood, scores, rng):
    """Return the effects and their observations."""
    if likelihood == "normal":
        errors = rng.uniform(0.6, 1.4, len(scores))
        return scores, Observations(rng.normal(scores, errors), standard_errors=errors)
    sizes = rng.integers(2, 60, len(scores))
    if likelihood == "binomial":
        effects = special.expit(0.5 * scores - 1)
        return effects, Observations(rng.binomial(sizes, effects), trials=sizes)
    effects = 0.3 * np.exp(0.4 * scores)
    return effects, Observations(rng.poisson(sizes * effects), exposure=sizes)


def shrink_linearly(values, errors):
    def fit_mean(deviation):
        weights = 1 / (deviation**2 + errors**2)
        return weights, weights @ values / weights.sum()

    def compute_deviance(deviation):
        weights, mean = fit_mean(deviation)
        return weights @ (values - mean) ** 2 - np.log(weights).sum() + np.log(weights.sum())

    deviation = optimize.minimize_scalar(compute_deviance, bounds=(0, np.ptp(values))).x
    weights, mean = fit_mean(deviation)
    return mean + deviation**2 * weights * (values - mean)


def main(scale):
    print("likelihood  effects  groups  coverage  error  recursion weight")
    for likelihood, shape, size in CASES:
        rng = np.random.default_rng(size)
        records = []
        for _ in range(max(round(scale * 1000 / size**0.67), 1)):
            effects, rows = simulate_groups(likelihood, EFFECTS[shape](rng, size), rng)
            fit = fit_mixing(likelihood, rows)
            low, high = fit.compute_quantiles(rows, [0.025, 0.975]).T
            linear = np.nan
            if likelihood == "normal":
                linear = shrink_linearly(rows.values, rows.standard_errors)
            errors = [
                np.mean((means - effects) ** 2) for means in (fit.compute_means(rows), linear)
            ]
            coverage = np.mean((low <= effects) & (effects <= high))
            records.append((coverage, *errors, fit.recursion_weight))
        coverage, error, linear_error, weight = np.mean(records, axis=0)
        print(
            f"{likelihood:10}  {shape:7}  {size:6}  {coverage:8.3f}  "
            f"{error / linear_error:5.3f}  {weight:.2f}"
        )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 4)
