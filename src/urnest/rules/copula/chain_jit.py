"""The multivariate and conditional copula rules, evaluated at given points.

Points are the columns of `z_scores`, whose rows are the z-scores of each coordinate given the
earlier ones. A step's weight g is stored as the odds g / (1 − g), which the copula density of each
coordinate multiplies. `observed` and `observed_covariates` have a row for each step.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, sample_uniform, sum_values
from urnest.numerics.special import compute_z_score, exp, log, normal_cdf_sf
from urnest.rules.copula.step_jit import (
    apply_step,
    compute_conditional_z,
    compute_log_copula,
    mix_copula_term,
)

# Bounds that prevent overflow.
_MAX_ODDS = 1e300
_MAX_LOG_ODDS = 600.0
# The inverse of a step has converged once the residual before its last iteration is this small.
_NEWTON_TOLERANCE = 1e-5
_MAX_NEWTON_ITERATIONS = 60
# To break cycles, every fourth iteration bisects unless the residual is below this value.
_BISECTION_THRESHOLD = 1e-2


@jit
def _fill_odds(
    covariates: Array, first: int, observed: Array, rhos: Array, weight: float, odds: Array
) -> None:
    """Fill in a step's odds at the points from `first` on, times their covariates' copula."""
    log_odds = math.log(weight / (1 - weight))
    for k in range(len(rhos)):
        log_odds -= 0.5 * math.log(1 - rhos[k] ** 2)
    for j in range(len(odds)):
        odds[j] = log_odds
    for k in range(len(rhos)):
        row = covariates[k, first:]
        observed_z = observed[k]
        rho = rhos[k]
        for j in range(len(odds)):
            odds[j] += compute_log_copula(row[j], observed_z, rho)
    for j in range(len(odds)):
        odds[j] = exp(min(odds[j], _MAX_LOG_ODDS))


@jit
def _update_coordinate(
    z_scores: Array, log_ratios: Array, odds: Array, observed: float, rho: float
) -> None:
    """Apply one step to one coordinate, and leave in `odds` those of the next coordinate."""
    normalizer = 1 / math.sqrt(1 - rho * rho)
    for j in range(len(z_scores)):
        log_copula = compute_log_copula(z_scores[j], observed, rho)
        next_odds = min(odds[j] * normalizer * exp(log_copula), _MAX_ODDS)
        log_ratios[j] += log((1 + next_odds) / (1 + odds[j]))
        z_scores[j] = apply_step(z_scores[j], observed, rho, odds[j] / (1 + odds[j]))[0]
        odds[j] = next_odds


@jit
def apply_chain(
    z_scores: Array, log_ratios: Array, covariates: Array, observed: Array,
    observed_covariates: Array, weights: Array, rhos: Array, covariate_rhos: Array,
    recorded_count: int,
) -> None:  # fmt: skip
    """Apply the steps to the points, and add their log density ratios to `log_ratios`.

    Steps after the first `recorded_count` observe the points in turn and fill in `observed`. An
    observed point keeps its z-scores and density from just before its step.
    """
    odds = np.empty(len(log_ratios))
    for i in range(len(weights)):
        first = max(i - recorded_count + 1, 0)
        if first:
            for k in range(len(rhos)):
                observed[i, k] = z_scores[k, first - 1]
        step_odds = odds[first:]
        _fill_odds(covariates, first, observed_covariates[i], covariate_rhos, weights[i], step_odds)
        for k in range(len(rhos)):
            _update_coordinate(
                z_scores[k, first:], log_ratios[first:], step_odds, observed[i, k], rhos[k]
            )


@jit
def invert_chain(
    z_scores: Array, covariates: Array, observed: Array, observed_covariates: Array,
    weights: Array, rhos: Array, covariate_rhos: Array, recorded_count: int,
) -> None:  # fmt: skip
    """Invert `apply_chain` in place, by Newton's method safeguarded with bisection."""
    size = z_scores.shape[1]
    all_odds = np.empty(size)
    workspace = np.empty((3, size))
    for i in range(len(weights) - 1, -1, -1):
        first = max(i - recorded_count + 1, 0)
        odds = all_odds[first:]
        targets, lows, highs = workspace[0], workspace[1], workspace[2]
        _fill_odds(covariates, first, observed_covariates[i], covariate_rhos, weights[i], odds)
        for k in range(len(rhos)):
            row = z_scores[k, first:]
            observed_z = observed[i, k]
            rho = rhos[k]
            scale = math.sqrt(1 - rho * rho)
            for j in range(len(row)):
                # The root lies between the solutions for the weights 0 and 1.
                full_weight_root = rho * observed_z + scale * row[j]
                targets[j] = row[j]
                lows[j] = min(row[j], full_weight_root)
                highs[j] = max(row[j], full_weight_root)
            for iteration in range(_MAX_NEWTON_ITERATIONS):
                unconverged_count = 0
                for j in range(len(row)):
                    value, slope = apply_step(row[j], observed_z, rho, odds[j] / (1 + odds[j]))
                    residual = value - targets[j]
                    lows[j] = lows[j] if residual > 0 else row[j]
                    highs[j] = row[j] if residual > 0 else highs[j]
                    candidate = row[j] - residual / slope
                    is_accepted = (
                        (lows[j] <= candidate)
                        & (candidate <= highs[j])
                        & ((iteration % 4 < 3) | (abs(residual) < _BISECTION_THRESHOLD))
                    )
                    row[j] = candidate if is_accepted else (lows[j] + highs[j]) / 2
                    unconverged_count += abs(residual) > _NEWTON_TOLERANCE
                if not unconverged_count:
                    break
            for j in range(len(row)):
                log_copula = compute_log_copula(row[j], observed_z, rho)
                odds[j] = min(odds[j] * exp(log_copula) / scale, _MAX_ODDS)


@jit
def _update_coordinate_by_block(
    z_scores: Array, odds: Array, observed: Array, rho: float, workspace: Array
) -> None:
    """Add the copula terms of several steps, each with a row of `odds`, and invert Φ once."""
    cdf, sf, normalizers = workspace[0], workspace[1], workspace[2]
    for j in range(len(z_scores)):
        cdf[j], sf[j] = normal_cdf_sf(z_scores[j])
        normalizers[j] = exp(0.5 * z_scores[j] * z_scores[j]) / math.sqrt(1 - rho * rho)
    for i in range(len(observed)):
        step_odds = odds[i]
        observed_z = observed[i]
        for j in range(len(z_scores)):
            conditional_z = compute_conditional_z(z_scores[j], observed_z, rho)
            cdf[j], sf[j] = mix_copula_term(cdf[j], sf[j], conditional_z, 1.0, step_odds[j])
            # The compiler shares this exponential with the one in `mix_copula_term`.
            density = normalizers[j] * exp(-0.5 * conditional_z * conditional_z)
            step_odds[j] = min(step_odds[j] * density, _MAX_ODDS)
    for j in range(len(z_scores)):
        scale = 1 / (cdf[j] + sf[j])
        z_scores[j] = compute_z_score(cdf[j] * scale, sf[j] * scale)


@jit
def fill_posterior_log_ratios(
    key: int, distinct_first_z: Array, first_indices: Array, other_z: Array, weights: Array,
    block_edges: Array, rhos: Array, out: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Add to `out` the log ratio of each draw's density to the predictive density.

    The first coordinate of point j is `distinct_first_z[first_indices[j]]`. The steps between two
    `block_edges` are applied together, which is still a martingale, with the same variance and
    skewness to first order.
    """
    point_count = len(first_indices)
    max_block_size = (block_edges[1:] - block_edges[:-1]).max()
    odds = np.empty((max_block_size, point_count))
    first_odds = np.empty((max_block_size, len(distinct_first_z)))
    workspace = np.empty((3, point_count))
    observed = np.empty(max_block_size)
    for draw in range(start, stop):
        first_z = distinct_first_z.copy()
        later_z = other_z.copy()
        log_ratios = out[draw]
        ratios = workspace[0]
        for block in range(len(block_edges) - 1):
            offset = block_edges[block]
            size = block_edges[block + 1] - offset
            retained = 1 - sum_values(weights[offset : offset + size])
            for k in range(len(rhos)):
                for i in range(size):
                    uniform = sample_uniform(derive_key(key, draw), (offset + i) * len(rhos) + k)
                    observed[i] = compute_z_score(uniform, 1 - uniform)
                if k:
                    _update_coordinate_by_block(
                        later_z[k - 1], odds, observed[:size], rhos[k], workspace
                    )
                    continue
                for i in range(size):
                    first_odds[i] = weights[offset + i] / retained
                _update_coordinate_by_block(
                    first_z, first_odds, observed[:size], rhos[0], workspace
                )
                for i in range(size):
                    for j in range(point_count):
                        odds[i, j] = first_odds[i, np.uint64(first_indices[j])]
            ratios[:] = 1.0
            for i in range(size):
                for j in range(point_count):
                    ratios[j] += odds[i, j]
            for j in range(point_count):
                log_ratios[j] += log(retained * ratios[j])


@jit
def apply_class_chain(
    probabilities: Array, covariates: Array, observed: Array, classes: Array, point_indices: Array,
    observed_covariates: Array, weights: Array, rho: float, covariate_rhos: Array, uniforms: Array,
) -> None:  # fmt: skip
    """Apply the classifier's steps to `probabilities`, of shape (classes, points).

    A step with `point_indices[i] >= 0` fills `observed[i]` from that point. If `uniforms` is not
    empty, each step also samples `classes[i]`. A step mixes in the maximal coupling, which for two
    classes is the published formula.
    """
    class_count, size = probabilities.shape
    odds = np.empty(size)
    total_excess = np.empty(size)
    for i in range(len(weights)):
        if point_indices[i] >= 0:
            for k in range(class_count):
                observed[i, k] = probabilities[k, point_indices[i]]
        if len(uniforms):
            classes[i] = 0
            remainder = uniforms[i] - observed[i, 0]
            while remainder > 0 and classes[i] + 1 < class_count:
                classes[i] += 1
                remainder -= observed[i, classes[i]]
        _fill_odds(covariates, 0, observed_covariates[i], covariate_rhos, weights[i], odds)
        class_probabilities = probabilities[classes[i]].copy()
        observed_class_probability = observed[i, classes[i]]
        total_excess[:] = 1e-300
        for k in range(class_count):
            for j in range(size):
                total_excess[j] += max(probabilities[k, j] - observed[i, k], 0.0)
        for k in range(class_count):
            row = probabilities[k]
            observed_probability = observed[i, k]
            is_observed_class = k == classes[i]
            for j in range(size):
                matched = min(class_probabilities[j] / observed_class_probability, 1.0)
                excess = max(row[j] - observed_probability, 0.0)
                coupled = matched if is_observed_class else (1 - matched) * excess / total_excess[j]
                row[j] += rho * odds[j] / (1 + odds[j]) * (coupled - row[j])
