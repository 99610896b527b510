"""Compiled simulation of formula (2): each step samples the predictive or copies an earlier step.

A step that samples the predictive is a root. The steps that descend from it by copying are a tree.
"""

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, sample_uniform
from urnest.numerics.special import log


@jit
def fill_roots(
    key: int, hazards: Array, roots: Array, root_counts: Array, start: int, stop: int
) -> None:
    """Number each path's roots from 0, and fill `roots` with the root of each step.

    In [B] Section 7.1, step k copies the last i with U_i > q_i. With hazards[k] = −Σ_{i<k} log q_i,
    one exponential variate decides all those comparisons.
    """
    step_count = roots.shape[1]
    parent_hazards = np.empty(step_count)
    guide_table = np.zeros(step_count + 2, np.int64)
    for path in range(start, stop):
        path_roots = roots[path]
        path_key = derive_key(key, path)
        hazard = hazards[path % len(hazards)]
        scale = step_count / max(hazard[-1], 1e-300)
        if path == start or len(hazards) > 1:
            # The last step at or before each of the equally spaced levels of hazard.
            k = 0
            for level in range(step_count + 2):
                while k + 1 < step_count and hazard[k + 1] * scale <= level:
                    k += 1
                guide_table[level] = k
        for k in range(step_count):
            parent_hazards[k] = hazard[k] + log(sample_uniform(path_key, k))
        root_count = 0
        for k in range(step_count):
            if parent_hazards[k] < 0:
                path_roots[k] = root_count
                root_count += 1
                continue
            level = int(parent_hazards[k] * scale)
            low = guide_table[level]
            high = guide_table[level + 1]
            while low < high:
                middle = (low + high + 1) >> 1
                is_reached = hazard[middle] <= parent_hazards[k]
                low = middle if is_reached else low
                high = high if is_reached else middle - 1
            path_roots[k] = path_roots[min(low, k - 1)]
        root_counts[path] = root_count


@jit
def fill_tree_weights(key: int, learning_rates: Array, out: Array, start: int, stop: int) -> None:
    """Fill each row of `out` with the weight of each tree after the last step, in O(steps).

    In reverse order, a step with learning rate g takes the proportion g of the remaining weight,
    and becomes the parent of each later root with probability g. Unused entries stay zero.
    """
    for draw in range(start, stop):
        weights = out[draw]
        draw_key = derive_key(key, draw)
        rates = learning_rates[draw % len(learning_rates)]
        tree_count = 0
        remaining_weight = 1.0
        # One Poisson process decides the Bernoulli trials of all steps.
        waiting_time = -log(sample_uniform(draw_key, 0))
        counter = 1
        for k in range(len(rates) - 1, -1, -1):
            weight = remaining_weight * rates[k]
            remaining_weight -= weight
            hazard = -log(max(1 - rates[k], 1e-300))
            untested_count = tree_count
            while waiting_time < untested_count * hazard:
                untested_count -= int(waiting_time / hazard) + 1
                weight += weights[untested_count]
                tree_count -= 1
                weights[untested_count] = weights[tree_count]
                weights[tree_count] = 0.0
                waiting_time = -log(sample_uniform(draw_key, counter))
                counter += 1
            waiting_time -= untested_count * hazard
            weights[tree_count] = weight
            tree_count += 1
