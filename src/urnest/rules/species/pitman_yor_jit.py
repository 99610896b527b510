"""The Pitman–Yor urn's probabilities, for every point of a grid of parameters at once."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, sample_uniform, sum_values
from urnest.numerics.search import compute_rank
from urnest.numerics.special import exp, log, log_rising_factorial

_LOG_ZERO = -1e300
"""The log weight of parameters that the data rule out. It is finite, so that sums give no NaN."""


@jit
def observe_sequence(
    cells: Array,
    counts: Array,
    n: float,
    species_count: int,
    thetas: Array,
    discounts: Array,
    log_weights: Array,
    log_scores: Array,
) -> None:
    """Fill `log_scores` with each cell's log probability, and update `counts` and `log_weights`."""
    terms = np.empty(len(thetas))
    for i in range(len(cells)):
        count = counts[cells[i]]
        log_scores[i] = 0.0
        if n + i > 0:
            for g in range(len(thetas)):
                weight = count - discounts[g] if count else thetas[g] + species_count * discounts[g]
                is_possible = weight > 1e-12 * abs(discounts[g])
                log_weights[g] += log(weight / (thetas[g] + n + i)) if is_possible else _LOG_ZERO
                log_weights[g] = max(log_weights[g], _LOG_ZERO)
                terms[g] = exp(log_weights[g])
            log_scores[i] = math.log(sum_values(terms))
            for g in range(len(thetas)):
                log_weights[g] -= log_scores[i]
        species_count += count == 0
        counts[cells[i]] += 1


@jit
def fill_log_likelihoods(
    thetas: Array,
    discounts: Array,
    n: float,
    species_count: int,
    counts: Array,
    increments: Array,
    multiplicities: Array,
    out: Array,
) -> None:
    """The log probability that `multiplicities[j]` species add `increments[j]` to `counts[j]`.

    It is fastest if equal discounts are adjacent.
    """
    size = new_count = 0.0
    for j in range(len(counts)):
        size += increments[j] * multiplicities[j]
        new_count += multiplicities[j] * (counts[j] == 0)
    if n == 0:  # the first observation is new with probability 1
        n = 1.0
        species_count = 1
        size -= 1
        new_count -= 1
    repeat_term = 0.0
    for g in range(len(thetas)):
        theta = thetas[g]
        discount = discounts[g]
        if g == 0 or discount != discounts[g - 1]:
            repeat_term = 0.0
            for j in range(len(counts)):
                is_new = counts[j] == 0
                repeat_term += multiplicities[j] * log_rising_factorial(
                    counts[j] + is_new - discount, increments[j] - is_new
                )
        if new_count == 0 or discount == 0:
            new_term = new_count * math.log(max(theta, 1e-300))
        elif discount > 0:
            first_factor = theta / discount + species_count
            new_term = new_count * math.log(discount) + log_rising_factorial(
                first_factor, new_count
            )
        else:
            unseen_count = round(theta / -discount) - species_count - new_count
            new_term = _LOG_ZERO
            if unseen_count >= 0:
                new_term = new_count * math.log(-discount) + log_rising_factorial(
                    unseen_count + 1.0, new_count
                )
        out[g] = new_term + repeat_term - log_rising_factorial(theta + n, size)


@jit
def fill_paths(
    key: int,
    cumulative_repeats: Array,
    n: float,
    thetas: Array,
    discounts: Array,
    out: Array,
    new_counts: Array,
    start: int,
    stop: int,
) -> None:
    """Fill paths of species indices, in which new species follow the observed ones.

    A species' weight n_j − d is 1 − d plus its n_j − 1 repeats, so one uniform number selects it.
    `cumulative_repeats` is the cumulative sum of the observed species' repeats.
    """
    path_repeats = np.empty(out.shape[1], np.int64)
    observed_repeat_count = n - len(cumulative_repeats)
    for path in range(start, stop):
        row = out[path]
        path_key = derive_key(key, path)
        theta = thetas[path]
        discount = discounts[path]
        species_count = len(cumulative_repeats)
        repeat_count = 0
        for k in range(len(row)):
            position = sample_uniform(path_key, k) * (theta + n + k) if species_count else math.inf
            if position < repeat_count:
                row[k] = path_repeats[int(position)]
            elif position < repeat_count + observed_repeat_count:
                row[k] = compute_rank(cumulative_repeats, position - repeat_count, True)
            elif position < repeat_count + observed_repeat_count + species_count * (1 - discount):
                offset = position - repeat_count - observed_repeat_count
                row[k] = min(int(offset / (1 - discount)), species_count - 1)
            else:
                row[k] = species_count
                species_count += 1
                continue
            path_repeats[repeat_count] = row[k]
            repeat_count += 1
        new_counts[path] = species_count - len(cumulative_repeats)
