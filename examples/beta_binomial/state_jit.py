"""The compiled loop of the beta-binomial rule."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit


@jit
def compute_log_beta(first: float, second: float) -> float:
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)


@jit
def score_and_count(values: Array, trial_count: int, shapes: Array) -> Array:
    """Return each value's log probability from just before it is added to `shapes`."""
    log_scores = np.empty(len(values))
    for index, successes in enumerate(values):
        failures = trial_count - successes
        log_binomial = -math.log(trial_count + 1) - compute_log_beta(successes + 1, failures + 1)
        log_scores[index] = log_binomial - compute_log_beta(shapes[0], shapes[1])
        shapes[0] += successes
        shapes[1] += failures
        log_scores[index] += compute_log_beta(shapes[0], shapes[1])
    return log_scores
