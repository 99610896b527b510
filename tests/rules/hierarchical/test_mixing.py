"""`fit_mixing`: accuracy, agreement of its summaries with its draws, and extreme groups."""

import numpy as np
import pytest
from scipy import special, stats

from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.random import RandomKey
from urnest.rules.hierarchical.conjugate_jit import BINOMIAL, POISSON, compute_mixture_tails
from urnest.rules.hierarchical.likelihoods import LIKELIHOODS
from urnest.rules.hierarchical.mixing import fit_mixing

LEVELS = np.array([0.025, 0.5, 0.975])


def create_rows(likelihood, values, column):
    values = np.array(values, float)
    column = np.broadcast_to(np.array(column, float), values.shape)
    return Observations(values, **{LIKELIHOODS[likelihood].field: column})


def simulate_rows(likelihood, scores, generator):
    sizes = generator.integers(5, 60, len(scores)).astype(float)
    effects, column = {
        "normal": (scores, 5 / np.sqrt(sizes)),
        "binomial": (special.expit(scores / 2 - 1), sizes),
        "poisson": (np.exp(scores / 2 - 1), sizes),
    }[likelihood]
    values = LIKELIHOODS[likelihood].sample_values(effects, column, generator)
    return effects, create_rows(likelihood, values, column)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("separation", [0, 3])
def test_summaries_match_draws_and_ignore_row_order(likelihood, separation):
    generator = np.random.default_rng(0)
    scores = generator.normal(0, 0.5, 150) + separation * generator.choice([-1, 1], 150)
    _, rows = simulate_rows(likelihood, scores, generator)
    fit = fit_mixing(likelihood, rows)
    assert (fit.recursion_weight > 0.5) == (separation > 0)
    quantiles = fit.compute_quantiles(rows, LEVELS)
    order = generator.permutation(150)
    shuffled = fit_mixing(likelihood, rows[order]).compute_quantiles(rows[order], LEVELS)
    np.testing.assert_array_equal(shuffled, quantiles[order])
    draws = fit.sample_effects(rows[:5], 20_000, RandomKey(1))
    assert np.abs((draws[..., None] <= quantiles[:5]).mean(axis=0) - LEVELS).max() < 0.015
    assert np.abs((draws.mean(0) - fit.compute_means(rows[:5])) / draws.std(0)).max() < 0.03
    assert fit.compute_sf(rows, quantiles[0, 2])[0] == pytest.approx(0.025, abs=1e-4)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_intervals_cover_effects(likelihood):
    generator = np.random.default_rng(1)
    effects, rows = simulate_rows(likelihood, generator.normal(size=3000), generator)
    low, _, high = fit_mixing(likelihood, rows).compute_quantiles(rows, LEVELS).T
    assert 0.93 < np.mean((low < effects) & (effects < high)) < 0.97


def test_sparse_effects_halve_the_error_of_linear_shrinkage():
    generator = np.random.default_rng(2)
    effects = (generator.random(500) < 0.1) * generator.normal(0, 5, 500)
    rows = create_rows("normal", generator.normal(effects), 1)
    means = fit_mixing("normal", rows).compute_means(rows)
    linear = rows.values * (1 - 1 / rows.values.var())
    assert np.mean((means - effects) ** 2) < 0.5 * np.mean((linear - effects) ** 2)


@pytest.mark.parametrize("outlier", [0.0, 50.0, 1e6])
def test_precise_groups_keep_their_own_intervals(outlier):
    values = np.append(np.random.default_rng(3).normal(size=200), outlier)
    rows = create_rows("normal", values, 1e-4)
    quantiles = fit_mixing("normal", rows).compute_quantiles(rows, LEVELS)
    assert np.abs((quantiles - values[:, None]) / 1e-4 - stats.norm.ppf(LEVELS)).max() < 0.05


def test_far_outlier_neither_shrinks_nor_stops_the_pooling():
    rows = create_rows("normal", np.append(np.random.default_rng(4).normal(size=200), 1e4), 1)
    means = fit_mixing("normal", rows).compute_means(rows)
    assert means[-1] == pytest.approx(1e4, abs=0.1)
    assert means[:-1].std() < 0.4


@pytest.mark.parametrize("likelihood", ["binomial", "poisson"])
def test_huge_groups_beside_single_trials(likelihood):
    generator = np.random.default_rng(5)
    sizes = np.tile([1, 10**7], 30)
    rows = create_rows(likelihood, generator.binomial(sizes, generator.beta(2, 8, 60)), sizes)
    low, median, high = fit_mixing(likelihood, rows).compute_quantiles(rows, LEVELS).T
    rates = rows.values[1::2] / 1e7
    errors = np.sqrt(rates * (1 - rates if likelihood == "binomial" else 1) / 1e7)
    assert np.abs((median[1::2] - rates) / errors).max() < 0.05
    np.testing.assert_allclose((high - low)[1::2], 3.92 * errors, rtol=0.01)
    assert (high - low)[::2].min() > 0.2


@pytest.mark.parametrize("group_count", [1, 2, 30])
@pytest.mark.parametrize(
    ("likelihood", "value", "column", "effect"),
    [
        ("normal", 1e9, 2, 1e9),
        ("binomial", 0, 10, 0),
        ("binomial", 10, 10, 1),
        ("binomial", 5, 10, 0.5),
        ("binomial", 0, 1e7, 0),
        ("poisson", 0, 1e-3, 0),
        ("poisson", 1e9, 4, 2.5e8),
    ],
)
def test_identical_groups(likelihood, value, column, effect, group_count):
    rows = create_rows(likelihood, [value] * group_count, column)
    fit = fit_mixing(likelihood, rows)
    low, median, high = fit.compute_quantiles(rows, LEVELS)[0]
    assert low <= median <= high
    assert 0 < high - low < np.inf
    assert abs(median - effect) < 0.3 * (high - low)
    new_row = create_rows(likelihood, [0], np.inf if likelihood == "normal" else 0)
    assert np.ptp(fit.compute_quantiles(new_row, LEVELS)) > high - low
    assert np.isfinite(fit.sample_effects(new_row, 200, RandomKey(0))).all()


def test_draws_share_the_mixing_distribution():
    fit = fit_mixing("normal", create_rows("normal", np.zeros(5), 1))
    draws = fit.sample_effects(create_rows("normal", np.zeros(2), np.inf), 4000, RandomKey(0))
    assert stats.spearmanr(draws).statistic > 0.2


@pytest.mark.parametrize("shape", [0.05, 1.0, 9.0, 11.0, 1e6])
def test_kernel_tails_match_scipy(shape):
    for family, strength, frozen, link in [
        (POISSON, shape / 0.2, stats.gamma(shape, scale=0.2 / shape), np.log),
        (BINOMIAL, shape / 0.2, stats.beta(shape, 4 * shape), special.logit),
    ]:
        kernel = np.ones(1), np.full(1, 0.2), np.full(1, strength)
        cdf = [compute_mixture_tails(family, *kernel, x)[0] for x in link(frozen.ppf(LEVELS))]
        np.testing.assert_allclose(cdf, LEVELS, atol=1e-6 if shape < 10 else 5e-4)


@pytest.mark.parametrize(
    ("likelihood", "value", "column", "message"),
    [
        ("binomial", 3, 2, "impossible where trials"),
        ("poisson", 1, 0, "impossible where exposure"),
        ("binomial", 0, 0, "no group has data"),
        ("normal", 0, np.inf, "no group has data"),
    ],
)
def test_invalid_rows_are_refused(likelihood, value, column, message):
    with pytest.raises(InputError, match=message):
        fit_mixing(likelihood, create_rows(likelihood, [value], column))
