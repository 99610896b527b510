"""The compiled loops of Newton's recursion, for likelihoods of shape (rows, kernels)."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit_reassociate


@jit_reassociate
def run_recursion(weights: Array, likelihoods: Array, order: Array, step_sizes: Array) -> Array:
    """Update `weights` in place with the rows in `order`, and return their log scores.

    A row with probability zero leaves the weights unchanged.
    """
    log_scores = np.empty(len(order))
    for step in range(len(order)):
        row = likelihoods[order[step]]
        marginal = 0.0
        for k in range(len(weights)):
            marginal += weights[k] * row[k]
        log_scores[step] = math.log(marginal)
        if marginal > 1e-300:
            retained = 1 - step_sizes[step]
            gain = step_sizes[step] / marginal
            for k in range(len(weights)):
                weights[k] *= retained + gain * row[k]
    return log_scores


@jit_reassociate
def update_replicates(weights: Array, likelihoods: Array, step_size: float) -> None:
    """Take one step in place for each row of `weights`, with the same row of `likelihoods`."""
    step_sizes = np.full(1, step_size)
    for replicate in range(len(weights)):
        run_recursion(weights[replicate], likelihoods, np.full(1, replicate), step_sizes)
