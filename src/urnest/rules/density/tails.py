"""The tail that a sample has not shown: the calibration that `estimate` and `compare` share.

A sample from a heavy-tailed population usually lacks the rare values that dominate its mean and
variance. So the urn holds a fraction of an observation beyond each extreme. Its distribution is
the posterior predictive of a generalised Pareto model of the largest values, restricted to the
heavy shapes. Its weight is thus small where the sample shows a light tail.
"""

import math
from dataclasses import dataclass

import numpy as np

from urnest.numerics.jit import Array

# The constants below were tuned on real columns outside `VALIDATION` of bench/populations.py.
# The grid of generalised Pareto shapes ξ, the inverse of the tail index, and its normal prior.
_SHAPES = np.linspace(-0.45, 1.55, 11)
_PRIOR_MEAN = 0.9
_PRIOR_SD = 0.5
# Lighter shapes than this add nothing to what the observed values already show.
_MIN_HEAVY_SHAPE = 0.3
# The weight in observations of a tail that is certainly heavy. A small sample, whose scale is
# uncertain, adds count / (n + offset).
_MAX_PSEUDO_COUNT = 0.12
_SMALL_SAMPLE_PSEUDO_COUNT = 2.5
_SMALL_SAMPLE_OFFSET = 10
# The model is fitted to this many times √n of the largest values, and to at most half of them.
_EXCEEDANCE_FACTOR = 2.0
# The tail ends this many times as far beyond the extreme as that is from the threshold.
_MAX_EXCESS = 100.0
_SCALE_COUNT = 16


@dataclass(frozen=True, eq=False)
class UnseenTail:
    """A weighted sum of generalised Pareto distributions of the excess beyond an extreme value."""

    extreme: float
    direction: int
    """1 for the upper tail, and −1 for the lower."""
    pseudo_counts: Array
    shapes: Array
    scales: Array
    max_excess: float

    def _compute_growth(self, excesses: Array) -> Array:
        """Return each component's scale at each of `excesses`, relative to that at the extreme."""
        return 1 + self.shapes * excesses[:, None] / self.scales

    def count_beyond(self, excesses: Array) -> Array:
        """Return the pseudo-count further than each of `excesses` from the extreme."""
        clipped = np.append(excesses.clip(0, self.max_excess), self.max_excess)
        survival = self._compute_growth(clipped) ** (-1 / self.shapes)
        return (survival[:-1] - survival[-1]) @ self.pseudo_counts

    def compute_intensity(self, excesses: Array) -> Array:
        """Return the pseudo-count per unit length at each of `excesses`."""
        growth = self._compute_growth(excesses.clip(0, self.max_excess))
        densities = growth ** (-1 / self.shapes - 1) / self.scales
        return densities @ self.pseudo_counts * (excesses <= self.max_excess)

    def discretize(self, atom_count: int) -> tuple[Array, Array]:
        """Return values at geometrically growing distances, and the pseudo-count of each."""
        edges = np.geomspace(self.max_excess / _MAX_EXCESS / 10, self.max_excess, atom_count)
        edges = np.append(0.0, edges)
        midpoints = (edges[1:] + edges[:-1]) / 2
        return self.extreme + self.direction * midpoints, -np.diff(self.count_beyond(edges))


def estimate_unseen_tail(
    values: Array, weights: Array, direction: int, max_excess: float = math.inf
) -> UnseenTail | None:
    """Fit the tail beyond the largest or, with `direction` −1, the smallest of ascending `values`.

    `weights` count observations, and `max_excess` is the distance from the extreme to any bound.
    The result is None if that is zero, or if the outermost values are all equal.
    """
    outward = direction * values[::-direction]
    weights = weights[::-direction]
    ranks = np.cumsum(weights)
    target_count = max(min(_EXCEEDANCE_FACTOR * math.sqrt(ranks[-1]), ranks[-1] / 2), weights[0])
    threshold_index = min(int(np.searchsorted(ranks, target_count, side="right")), len(ranks) - 1)
    radius = float(outward[0] - outward[threshold_index])
    if not (radius > 0 and max_excess > 0):
        return None
    exceedances = (outward[:threshold_index] - outward[threshold_index]) / radius
    weights = weights[:threshold_index]
    count = weights.sum()
    # The scale has a flat prior in its logarithm, on a grid that is wider for fewer values.
    center = math.log(weights @ exceedances / count)
    scales = np.exp(center + np.linspace(-3.5, 0.8 + 5 / count, _SCALE_COUNT))
    shapes = _SHAPES[:, None]
    local_scales = scales + shapes  # at the extreme
    ratios = np.maximum(1 + (shapes / scales)[..., None] * exceedances, 1e-300)
    log_posterior = -count * np.log(scales) - (1 + 1 / shapes) * (np.log(ratios) @ weights)
    log_posterior -= ((shapes - _PRIOR_MEAN) / _PRIOR_SD) ** 2 / 2
    log_posterior[local_scales <= 0] = -np.inf
    posterior = np.exp(log_posterior - log_posterior.max())
    posterior /= posterior.sum()
    is_heavy = (shapes >= _MIN_HEAVY_SHAPE) & (posterior > 1e-5)
    pseudo_count = _MAX_PSEUDO_COUNT + _SMALL_SAMPLE_PSEUDO_COUNT / (
        ranks[-1] + _SMALL_SAMPLE_OFFSET
    )
    return UnseenTail(
        extreme=float(direction * outward[0]),
        direction=direction,
        pseudo_counts=pseudo_count * posterior[is_heavy],
        shapes=np.broadcast_to(shapes, posterior.shape)[is_heavy],
        scales=radius * local_scales[is_heavy],
        max_excess=min(_MAX_EXCESS * radius, max_excess),
    )
