"""Compiled sums over all partitions of a small set, whose subsets are bit masks."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, sample_uniform

_MAX_LOG_RATIO = 40
"""A term that is this far below the largest does not change a float64 sum."""
_TIE_TOLERANCE = 1e-9
"""A partition whose weight is relatively this close to the maximum counts as the mode."""


@jit
def sum_subset_partitions(log_weights: Array, use_maximum: bool) -> Array:
    """Return, for each subset, the log of the sum or maximum of its partitions' weights.

    The recursion splits off the block of the subset's first member, which takes O(3^k) in all.
    """
    log_totals = np.zeros(len(log_weights))
    for subset in range(1, len(log_totals)):
        others = subset ^ (subset & -subset)  # all members but the first
        maximum = -math.inf
        scaled_sum = 0.0
        remainder = others
        while True:
            term = log_weights[subset ^ remainder] + log_totals[remainder]
            if term > maximum:
                scaled_sum = scaled_sum * math.exp(maximum - term) + 1
                maximum = term
            elif term > maximum - _MAX_LOG_RATIO:
                scaled_sum += math.exp(term - maximum)
            if remainder == 0:
                break
            remainder = (remainder - 1) & others
        log_totals[subset] = maximum if use_maximum else maximum + math.log(scaled_sum)
    return log_totals


@jit
def fill_partitions(
    key: int, log_weights: Array, log_totals: Array, use_maximum: bool, block_indices: Array
) -> None:
    """Fill each row of `block_indices` with a partition drawn by its weight, or with the mode."""
    for draw in range(len(block_indices)):
        subset = len(log_totals) - 1
        block_index = 0
        while subset:
            others = subset ^ (subset & -subset)
            remainder = others
            uniform = sample_uniform(derive_key(key, draw), block_index)
            while remainder:
                term = log_weights[subset ^ remainder] + log_totals[remainder]
                probability = math.exp(term - log_totals[subset])
                uniform -= probability
                is_selected = probability > 1 - _TIE_TOLERANCE if use_maximum else uniform < 0
                if is_selected:
                    break
                remainder = (remainder - 1) & others
            for member in range(block_indices.shape[1]):
                if (subset ^ remainder) >> member & 1:
                    block_indices[draw, member] = block_index
            subset = remainder
            block_index += 1
