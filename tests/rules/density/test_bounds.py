"""Ties at an extreme are a bound unless rounding explains them, and a later value lifts it."""

import numpy as np
import pytest

import urnest as ur
from urnest.rules.density.bounds import find_bounded_sides
from urnest.rules.density.sketch import QuantileSketch

AMOUNTS = np.random.default_rng(0).lognormal(2, 1.1, 400)
NORMAL = np.random.default_rng(0).normal(size=400)

# The data, their bound, and the direction beyond it.
BOUNDED = {
    "cap": (np.minimum(AMOUNTS, 45), 45, 1),
    "cap in cents": (np.minimum(AMOUNTS, 45).round(2), 45, 1),
    "cap on many values": (
        np.minimum(np.random.default_rng(0).lognormal(2, 1.1, 50_000), 45),
        45,
        1,
    ),
    "floor": (np.maximum(NORMAL, -1.5), -1.5, -1),
    "zeros": (AMOUNTS * (NORMAL > 0), 0, -1),
    "share of 1": ((0.5 + NORMAL / 3).clip(0, 1), 1, 1),
    "share of 0": ((0.5 + NORMAL / 3).clip(0, 1), 0, -1),
    "top-coded counts": (np.minimum(np.random.default_rng(0).geometric(0.15, 400), 20), 20, 1),
    "two ties": ([3.172, 8.905, 12.441, 17.68, 21.037, 29.514, 33.29, 45, 45], 45, 1),
    "three ties": ([3.2, 8.9, 12.4, 17.7, 21.0, 29.5, 33.3, 45, 45, 45], 45, 1),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_extreme_quantile_is_the_bound(name):
    values, bound, direction = BOUNDED[name]
    level = 0.5 + 0.499 * direction
    predictive = ur.fit(values)
    assert predictive.icdf(level) == bound
    assert (direction * (predictive.sample(5000, rng=0) - bound)).max() == 0
    interval = predictive.posterior(500, rng=0).quantile(level).interval()
    assert interval[direction > 0] == bound


@pytest.mark.parametrize("name", BOUNDED)
def test_value_beyond_the_bound_lifts_it(name):
    values, bound, direction = BOUNDED[name]
    predictive = ur.fit(values)
    outlier = bound + 3 * direction
    expected = predictive.log_score(outlier)
    assert -25 < expected < -10
    assert predictive.observe([outlier, bound])[0] == pytest.approx(expected)
    low, high = predictive.parameters["support"]
    assert low < outlier < high
    assert predictive.log_score(outlier) > expected


def test_declared_bound_still_refuses():
    predictive = ur.fit(np.minimum(AMOUNTS, 45), support=(0, 50))
    assert predictive.log_score(51) == -np.inf
    with pytest.raises(ValueError, match="outside the support"):
        predictive.update(51)
    predictive.update(48)
    assert predictive.parameters["support"] == (0, 50)


UNBOUNDED = {
    "one decimal": lambda rng, size: rng.normal(size=size).round(1),
    "thirds": lambda rng, size: rng.normal(0, 8, size).round() / 3,
    "whole numbers": lambda rng, size: rng.normal(170, 7, size).round(),
    "coarse": lambda rng, size: rng.normal(0, 2, size).round(),
    "duplicated rows": lambda rng, size: rng.choice(rng.normal(size=size), size),
}


@pytest.mark.parametrize("size", [10, 30, 200, 2000])
@pytest.mark.parametrize("name", UNBOUNDED)
def test_ties_from_rounding_are_rarely_bounds(name, size):
    rng = np.random.default_rng(0)
    sketches = [QuantileSketch.from_values(UNBOUNDED[name](rng, size)) for _ in range(200)]
    is_bounded = [find_bounded_sides(sketch, is_discrete=False) for sketch in sketches]
    assert np.mean(is_bounded) < (0.05 if name == "duplicated rows" else 0.01)


@pytest.mark.parametrize("rate", [0.1, 1, 5])
@pytest.mark.parametrize("size", [30, 300])
def test_poisson_counts_rarely_get_a_ceiling(rate, size):
    samples = np.random.default_rng(0).poisson(rate, (200, size)).astype(float)
    sketches = map(QuantileSketch.from_values, samples)
    assert np.mean([find_bounded_sides(sketch, is_discrete=True)[1] for sketch in sketches]) < 0.03


@pytest.mark.parametrize("rule, name", [(ur.Smooth(), "cap"), (ur.Counts(), "top-coded counts")])
def test_bounded_predictive_satisfies_the_contract_and_is_saved(rule, name, tmp_path):
    values, bound, _ = BOUNDED[name]
    ur.check_contract(rule, values)
    rule.fit(values).save(tmp_path / "bounded.urn")
    assert ur.load(tmp_path / "bounded.urn").ccdf(bound) == 0
