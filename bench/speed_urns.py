"""The time of updates, simulation and posteriors for the urn rules."""

import numpy as np
from scipy import stats
from timing import measure_seconds, print_comparison

import urnest as ur

rng = np.random.default_rng(2027)
CATEGORIES = dict(enumerate([0.1, 0.2, 0.3, 0.4]))
NORMAL = stats.norm()
RULES = {
    "Dirichlet, categories": ur.Dirichlet(CATEGORIES, 2),
    "Dirichlet, blocks": ur.Dirichlet(CATEGORIES, 2, ur.Blocks([[0, 1]])),
    "Dirichlet, line": ur.Dirichlet(NORMAL, 2),
    "forgetting, categories": ur.Urn(CATEGORIES, ur.Forgetting(half_life=20)),
    "power law, line": ur.Urn(NORMAL, ur.PowerLaw(0.8)),
    "power law, sign flip": ur.Urn(NORMAL, ur.PowerLaw(0.8), ur.Symmetry.sign_flip()),
    "power law, bins": ur.Urn(NORMAL, ur.PowerLaw(0.8), ur.Bins(np.linspace(-3, 3, 25))),
    "power law, equal bins": ur.Urn(NORMAL, ur.PowerLaw(0.8), ur.EqualBins(0.25)),
    "refining": ur.Refining(NORMAL, ur.Concentration(2)),
    "Pitman-Yor, line": ur.PitmanYor(2, 0.3, NORMAL),
}


def measure_updates():
    for name, rule in RULES.items():
        # A hundred thousand distinct values, since an urn on the line keeps each one.
        pool = rule.fit().sample(100_000, rng=0)
        small = rule.fit(pool[:100])
        large = rule.fit(rng.choice(pool, 10_000_000))
        small_seconds, large_seconds = (
            measure_seconds(
                lambda predictive=predictive, pool=pool: predictive.update(pool[0]), 200
            )
            for predictive in (small, large)
        )
        print_comparison(
            f"update at n = 10^7: {name}", large_seconds, "the same at n = 100", small_seconds
        )


def measure_simulations():
    peer_seconds = measure_seconds(lambda: rng.standard_normal((1000, 10_000)), 3)
    for name, rule in RULES.items():
        predictive = rule.fit(rule.fit().sample(100, rng=0))
        print_comparison(
            f"simulate: {name}",
            measure_seconds(
                lambda predictive=predictive: predictive.simulate(10_000, 1000, rng=0), 2
            ),
            "standard_normal",
            peer_seconds,
        )


def simulate_categorical_urn(predictive, draw_count, step_count=5000):
    masses = np.tile(predictive.pmf(list(CATEGORIES)), (draw_count, 1))
    rows = np.arange(draw_count)
    for n in range(predictive.n, predictive.n + step_count):
        categories = (masses.cumsum(axis=1)[:, :-1] < rng.random((draw_count, 1))).sum(axis=1)
        learning_rate = (n + 2) ** -0.8
        masses *= 1 - learning_rate
        masses[rows, categories] += learning_rate
    return masses


def simulate_continuous_urn(x, draw_count, step_count=5000):
    """Each step copies an earlier value by the weights of formula (2), or draws from the base."""
    learning_rates = (np.arange(len(x) + step_count) + 2.0) ** -0.8
    totals = np.append(1, 1 / np.cumprod(1 - learning_rates))
    values = np.empty((len(learning_rates) + 1, draw_count))
    columns = np.arange(draw_count)
    values[1 : len(x) + 1] = x[:, None]
    for n in range(len(x), len(learning_rates)):
        values[0] = rng.standard_normal(draw_count)
        values[n + 1] = values[np.searchsorted(totals, rng.random(draw_count) * totals[n]), columns]
    return np.diff(totals) @ values[1:] / totals[-1]


def measure_posteriors():
    x = rng.integers(0, 4, 100)
    predictive = ur.Urn(CATEGORIES, ur.PowerLaw(0.8)).fit(x)
    urnest_seconds = measure_seconds(lambda: predictive.posterior(4000, rng=0).pmf(0))
    print_comparison(
        "posterior: power law, categories",
        urnest_seconds,
        "5,000 NumPy steps",
        measure_seconds(lambda: simulate_categorical_urn(predictive, 4000), 1),
    )
    x = rng.normal(size=100)
    predictive = ur.Urn(NORMAL, ur.PowerLaw(0.8)).fit(x)
    urnest_seconds = measure_seconds(lambda: predictive.posterior(4000, rng=0).mean())
    print_comparison(
        "posterior: power law, line",
        urnest_seconds,
        "5,000 NumPy steps",
        measure_seconds(lambda: simulate_continuous_urn(x, 4000), 1),
    )


if __name__ == "__main__":
    measure_posteriors()
    measure_simulations()
    measure_updates()
