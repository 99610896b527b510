"""Ranks of groups by a score, of which the highest has rank 1."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtri

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import RandomKey, derive_key, sample_uniform
from urnest.numerics.threads import run_parallel

PILOT_DRAW_COUNT = 16
"""With thousands of groups, this many draws determine their average distribution function."""
_GRID_LENGTH = 1000
_MAX_CONTENDER_COUNT = 1000
_CUTOFF_RANK = 8
"""Contenders are the groups that are most likely to exceed the score of this rank."""
_SORT_COST = 30
"""Nanoseconds for each sorted score."""


@jit
def _fill_ranks(scores: Array, orders: Array, key: int, first_draw: int, ranks: Array) -> None:
    """Invert each ascending order, after shuffling every run of tied scores in it."""
    group_count = scores.shape[1]
    for draw in range(len(scores)):
        draw_key = derive_key(key, first_draw + draw)
        order = orders[draw]
        run_start = 0
        for i in range(1, group_count):
            if scores[draw, order[i]] != scores[draw, order[run_start]]:
                run_start = i
            else:
                j = run_start + int(sample_uniform(draw_key, i) * (i - run_start + 1))
                order[i], order[j] = order[j], order[i]
        for i in range(group_count):
            ranks[draw, order[i]] = group_count - i


def compute_ranks(values: Array, sign: int, random_key: RandomKey) -> Array:
    """Rank `sign * values` within each draw, and break ties at random."""
    ranks = np.empty(values.shape, np.int32)

    def fill(start: int, stop: int) -> None:
        scores = np.multiply(values[start:stop], float(sign), order="C")
        _fill_ranks(scores, scores.argsort(axis=1), random_key.value, start, ranks[start:stop])

    run_parallel(fill, len(values), _SORT_COST * values.shape[1])
    return ranks


def approximate_rank_intervals(pilot: Array, scores: Array, bounds: Array, tail: float) -> Array:
    """Return the best and worst rank of each group, of shape (2, groups).

    `pilot` has a few draws of all scores. `bounds` has the quantiles of each group's score at the
    levels `tail` and 1 − `tail`. The rank at a score is the number of other groups above it; that
    number's own variance is added to what the group's uncertainty causes.
    """
    group_count = len(scores)
    ascending = np.sort(pilot, axis=1)
    pooled = np.sort(pilot, axis=None)
    extent = np.log(2 * pooled.size)
    levels = expit(np.linspace(-extent, extent, _GRID_LENGTH))
    grid = np.unique(pooled[(levels * pooled.size).astype(np.intp)])

    def count_above(points: Array, side: str) -> Array:
        counts = group_count - np.array([row.searchsorted(grid, side) for row in ascending])
        margins = ndtri(1 - tail) * counts.std(axis=0, ddof=1)
        return np.array([np.interp(points, grid, row) for row in (counts.mean(axis=0), margins)])

    centers = count_above(scores, "right")[0]
    fewest, fewest_margins = count_above(bounds[1], "right")
    most, most_margins = count_above(bounds[0], "left")
    centers = centers.clip(fewest, most)
    # The counts include the group itself, with probability `tail` and 1 − `tail`.
    best = 1 - tail + centers - np.hypot(centers - fewest, fewest_margins)
    worst = tail + centers + np.hypot(most - centers, most_margins)
    return np.sort(np.rint([best, worst]).clip(1, group_count), axis=0).astype(np.int32)


def approximate_best_probabilities(
    pilot: Array,
    compute_exceedances: Callable[[float], Array],
    sample_scores: Callable[[Array], Array],
    random_key: RandomKey,
) -> Array:
    """Return each group's probability of the highest score, from draws of the contenders alone.

    `compute_exceedances` gives each group's probability of a score above a cutoff, and
    `sample_scores` draws the groups with the given indices. The other groups enter through their
    maximum, and share its wins in proportion to their exceedance probabilities.
    """
    pilot_count, group_count = pilot.shape
    cutoff_index = pilot.size - min(_CUTOFF_RANK, group_count) * pilot_count
    exceedances = compute_exceedances(np.partition(pilot, cutoff_index, axis=None)[cutoff_index])
    order = np.argsort(-exceedances, kind="stable")
    contenders = order[: min(_MAX_CONTENDER_COUNT, group_count - 1)]
    others = order[len(contenders) :]
    scores = sample_scores(contenders)
    # A draw of the other groups contains each of their pilot scores with probability 1/pilot_count.
    other_scores = np.sort(pilot[:, others], axis=None)
    positions = random_key.create_generator().geometric(1 / pilot_count, len(scores))
    maxima = other_scores[-np.minimum(positions, len(other_scores))]
    is_best = compute_ranks(np.column_stack([scores, maxima]), 1, random_key.derive("ties")) == 1
    shares = is_best.mean(axis=0)
    weights = exceedances[others] + np.finfo(np.float64).tiny
    probabilities = np.empty(group_count)
    probabilities[contenders] = shares[:-1]
    probabilities[others] = shares[-1] * (weights / weights.sum())
    return probabilities
