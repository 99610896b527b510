"""Random increasing maps of z-scores, composed of blocks of Gaussian copula steps.

One block is T(u) = (1 − a) u + a Σ w_j H(u, v_j), with learning rate a and w ∼ Dirichlet(c p_j).
The nodes ρ Φ⁻¹(v_j) are equally spaced, which makes the sum a short convolution.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from urnest.distributions.measures.warps_jit import UNROLL_FACTOR, fill_warps
from urnest.numerics import spline
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import (
    LOG_SQRT_TWO_PI,
    compute_normal_cell_masses,
    compute_z_scores,
    normal_cdf,
)
from urnest.numerics.threads import run_parallel

_MAX_KNOT = 6.0
"""The knots cover the z-scores within ±_MAX_KNOT."""
_MAX_RELATIVE_SPACING = 0.6
"""The maximum distance between nodes, relative to the smaller of ρ and √(1 − ρ²)."""
_MIN_RESOLVED_RHO = 0.05
"""A smaller ρ does not decrease the spacing further."""
_NODE_MULTIPLE = 32
"""With a multiple of this many nodes, the SIMD loops have no scalar remainder."""
_FILTER_RADIUS = 8
"""The half-width of the convolution, in conditional standard deviations."""
_MAX_LEARNING_RATE = 1 - 1e-6
"""The remaining weight on the identity keeps every map strictly increasing."""
_MAX_CACHED_LEVELS = 16


def _rescale_tail(z_scores: Array, source_ends: Array, target_ends: Array) -> Array:
    """Map z-scores beyond `source_ends` to those with the same proportion of the target's tail."""
    signs = np.sign(z_scores - source_ends)
    proportions = normal_cdf(-signs * z_scores) / normal_cdf(-signs * source_ends)
    return -signs * compute_z_scores(proportions * normal_cdf(-signs * target_ends))


@dataclass(frozen=True, eq=False)
class Warps:
    """Knots, and each draw's z-scores and slopes at them."""

    knots: Array
    z_scores: Array
    slopes: Array
    _inverse_cache: dict[float, Array] = field(default_factory=dict)

    def transform_z_scores(self, z_scores: Array) -> Array:
        """Evaluate each map at one row of z-scores, or at a row for each.

        Beyond the knots a draw's tail is a constant multiple of the base's, as its density is.
        """
        clipped = z_scores.clip(self.knots[0], self.knots[-1])
        result, _ = spline.evaluate_spline(self.knots, self.z_scores, self.slopes, clipped)
        if (is_outside := z_scores != clipped).any():
            is_outside = np.broadcast_to(is_outside, result.shape)
            outside = np.broadcast_to(z_scores, result.shape)[is_outside]
            end_knots = np.sign(outside) * _MAX_KNOT
            result[is_outside] = _rescale_tail(outside, end_knots, result[is_outside])
        return result

    def invert_levels(self, levels: Array) -> Array:
        """Return the z-score that each map takes to Φ⁻¹ of each level. Single levels are cached."""
        if levels.size == 1 and levels.item() in self._inverse_cache:
            return self._inverse_cache[levels.item()]
        targets = compute_z_scores(levels)
        result = spline.invert_spline(self.knots, self.z_scores, self.slopes, targets)
        clipped = targets.clip(self.z_scores[:, :1], self.z_scores[:, -1:])
        if (is_outside := targets != clipped).any():
            outside = np.broadcast_to(targets, result.shape)[is_outside]
            end_knots = np.sign(outside - clipped[is_outside]) * _MAX_KNOT
            result[is_outside] = _rescale_tail(outside, clipped[is_outside], end_knots)
        result = np.where(levels <= 0, -np.inf, np.where(levels >= 1, np.inf, result))
        if levels.size == 1 and len(self._inverse_cache) < _MAX_CACHED_LEVELS:
            self._inverse_cache[levels.item()] = result
        return result

    @cached_property
    def masses(self) -> Array:
        """Each draw's mass below, between and above the knots."""
        return compute_normal_cell_masses(self.z_scores)


def _build_taps(nodes: Array, scale: float) -> Array:
    """Return the filters for Φ(x / scale) minus a unit step, and for its density."""
    spacing = nodes[1] - nodes[0]
    radius = min(_FILTER_RADIUS * scale / spacing + 1, len(nodes))
    radius = UNROLL_FACTOR // 2 * math.ceil(2 * radius / UNROLL_FACTOR)
    offsets = np.arange(radius, -radius, -1) * spacing / scale
    residuals = np.where(offsets >= 0, -1.0, 1.0) * normal_cdf(-np.abs(offsets))
    return np.array([residuals, _compute_normal_pdf(offsets) / scale])


def _compute_normal_pdf(z_scores: Array) -> Array:
    return np.exp(-(z_scores**2) / 2 - LOG_SQRT_TWO_PI)


def sample_warps(
    random_key: RandomKey,
    draw_count: int,
    rho: float,
    learning_rates: Array,
    concentrations: Array,
    knots_per_node: int = 1,
) -> Warps:
    """Sample maps with one block for each of the `learning_rates` a and `concentrations` c.

    Compositions that become steep need more than one knot per node.
    """
    scale = math.sqrt(1 - rho * rho)
    max_spacing = _MAX_RELATIVE_SPACING * min(scale, max(rho, _MIN_RESOLVED_RHO))
    node_count = _NODE_MULTIPLE * math.ceil(2 * _MAX_KNOT / max_spacing / _NODE_MULTIPLE)
    nodes = np.linspace(-_MAX_KNOT, _MAX_KNOT, node_count)
    normal_table = np.array([normal_cdf(nodes), normal_cdf(-nodes), _compute_normal_pdf(nodes)])
    node_masses = np.exp(-((nodes / rho) ** 2) / 2)
    shapes = np.outer(np.maximum(concentrations, 1e-9), node_masses / node_masses.sum())
    rates = np.minimum(learning_rates, _MAX_LEARNING_RATE)
    taps = _build_taps(nodes, scale)

    knots = np.linspace(-_MAX_KNOT, _MAX_KNOT, knots_per_node * (node_count - 1) + 1)
    out = np.empty((2, draw_count, len(knots)))
    run_parallel(
        partial(fill_warps, random_key.value, nodes, normal_table, taps, shapes, rates, out),
        draw_count,
        len(rates) * (20 * node_count + 4 * len(knots)),
    )
    z_scores, slopes = out
    return Warps(knots, z_scores, slopes)


def sample_single_block_warps(
    random_key: RandomKey, draw_count: int, rho: float, concentration: float
) -> Warps:
    """As `sample_warps`, for one block with learning rate one."""
    return sample_warps(random_key, draw_count, rho, np.ones(1), np.array([concentration]))
