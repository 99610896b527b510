"""The compiled composition of blocks of copula steps, as `warps` defines them."""

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, fill_dirichlet
from urnest.numerics.special import LOG_SQRT_TWO_PI, compute_z_score, exp
from urnest.numerics.spline import evaluate_segment

UNROLL_FACTOR = 8
"""The number of filter taps per pass of the convolution. It must divide the number of taps."""

# The rows of `normal_table`, which describes the standard normal at the nodes.
_CDF, _SF, _PDF = range(3)
# The rows of `taps`: the filter for the conditional CDF minus a unit step, and for its density.
_RESIDUAL_FILTER, _DENSITY_FILTER = range(2)
# The rows of `workspace`. The first two are also those of the result.
_Z_SCORES, _SLOPES, _BLOCK_CDF, _BLOCK_SF = range(4)


@jit
def _fill_block(
    padded_weights: Array, taps: Array, normal_table: Array, rate: float, workspace: Array
) -> None:
    """Fill `workspace` with one block's z-scores and slopes at the nodes."""
    node_count = normal_table.shape[1]
    padding = taps.shape[1] // 2
    # Until the last two loops, the rows for the result hold the residuals and the densities.
    residuals = workspace[_Z_SCORES]
    densities = workspace[_SLOPES]
    cdf = workspace[_BLOCK_CDF]
    sf = workspace[_BLOCK_SF]
    # H is a unit step, summed cumulatively from each end, plus a residual that decays quickly.
    lower_total = 0.0
    upper_total = 0.0
    for k in range(node_count):
        lower_total += padded_weights[padding + k]
        cdf[k] = lower_total
        sf[node_count - 1 - k] = upper_total
        upper_total += padded_weights[padding + node_count - 1 - k]
        residuals[k] = 0.0
        densities[k] = 0.0
    for first_tap in range(0, taps.shape[1], UNROLL_FACTOR):
        for k in range(node_count):
            residual = residuals[k]
            density = densities[k]
            for offset in range(UNROLL_FACTOR):
                tap = np.uint64(first_tap + offset)
                residual += padded_weights[tap + np.uint64(k)] * taps[_RESIDUAL_FILTER, tap]
                density += padded_weights[tap + np.uint64(k)] * taps[_DENSITY_FILTER, tap]
            residuals[k] = residual
            densities[k] = density
    normal_cdf = normal_table[_CDF]
    normal_sf = normal_table[_SF]
    normal_pdf = normal_table[_PDF]
    for k in range(node_count):
        cdf[k] = (1 - rate) * normal_cdf[k] + rate * (cdf[k] + residuals[k])
        sf[k] = (1 - rate) * normal_sf[k] + rate * (sf[k] - residuals[k])
    z_scores = residuals
    slopes = densities
    for k in range(node_count):
        z_scores[k] = compute_z_score(cdf[k], sf[k])
    for k in range(node_count):
        density = (1 - rate) * normal_pdf[k] + rate * slopes[k]
        slopes[k] = density * exp(0.5 * z_scores[k] * z_scores[k] + LOG_SQRT_TWO_PI)


@jit
def fill_warps(
    key: int,
    nodes: Array,
    normal_table: Array,
    taps: Array,
    shapes: Array,
    learning_rates: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """Fill `out`, of shape (2, draws, knots), with the z-scores and slopes of each composition."""
    node_count = len(nodes)
    padding = taps.shape[1] // 2
    padded_weights = np.zeros(node_count + 2 * padding)
    workspace = np.empty((4, node_count))
    block_z_scores = workspace[_Z_SCORES]
    block_slopes = workspace[_SLOPES]
    inverse_spacing = (node_count - 1) / (nodes[-1] - nodes[0])
    for draw in range(start, stop):
        z_scores = out[_Z_SCORES, draw]
        slopes = out[_SLOPES, draw]
        for k in range(len(z_scores)):
            z_scores[k] = nodes[0] + k * (nodes[-1] - nodes[0]) / (len(z_scores) - 1)
            slopes[k] = 1.0
        for block in range(len(learning_rates)):
            block_key = derive_key(derive_key(key, draw), block)
            fill_dirichlet(block_key, shapes[block], padded_weights[padding:-padding])
            _fill_block(padded_weights, taps, normal_table, learning_rates[block], workspace)
            if block == 0 and len(z_scores) == node_count:
                for k in range(node_count):
                    z_scores[k] = block_z_scores[k]
                    slopes[k] = block_slopes[k]
                continue
            for k in range(len(z_scores)):
                segment = int((z_scores[k] - nodes[0]) * inverse_spacing)
                segment = min(max(segment, 0), node_count - 2)
                z_scores[k], slope = evaluate_segment(
                    nodes, block_z_scores, block_slopes, segment, z_scores[k]
                )
                slopes[k] *= slope
