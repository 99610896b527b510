"""Distributions defined by an increasing spline of z-scores, and their integer parts.

A `curve` is an array with three rows: the knots, and the spline's z-scores and slopes at them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from urnest.data.support import wrap_angles
from urnest.distributions.base import Distribution
from urnest.numerics import spline
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.special import LOG_SQRT_TWO_PI, compute_z_scores, normal_cdf
from urnest.numerics.threads import map_blocks

# The work per point, from which `map_blocks` decides whether to use threads.
_EVALUATION_COST = 15
_SAMPLING_COST = 20
_MIN_RELATIVE_MASS = 1e-7
"""A difference of two tails that is a smaller fraction of them is dominated by rounding error."""


class _CurveDistribution(Distribution):
    """A continuous distribution whose subclass defines `to_z_scores` and `from_z_scores`."""

    has_density = True
    curve: Array

    def _evaluate_curve(self, positions: Array) -> Array:
        """Return the z-scores and the slopes at `positions`."""
        return spline.evaluate_spline(self.curve[0], self.curve[1], self.curve[2], positions)

    def _invert_curve(self, z_scores: Array) -> Array:
        return spline.invert_spline(self.curve[0], self.curve[1], self.curve[2], z_scores)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        z_scores = self.to_z_scores(points)
        return normal_cdf(z_scores), normal_cdf(-z_scores)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        limits = np.where(cdf <= 0, -np.inf, np.inf)
        is_interior = (cdf > 0) & (sf > 0)
        return self.from_z_scores(np.where(is_interior, compute_z_scores(cdf, sf), limits))

    def get_breakpoints(self) -> Array:
        _, z_scores, _ = self.curve
        return z_scores


@dataclass(frozen=True, eq=False)
class SplineDistribution(_CurveDistribution):
    """A distribution on [low, high] whose curve maps (value − center) / scale to a z-score.

    Beyond the knots the z-score grows with the log of the distance, so every value has a density.
    """

    curve: Array
    center: float
    scale: float
    low: float = -math.inf
    high: float = math.inf
    period: float | None = None

    def with_curve(self, curve: Array) -> SplineDistribution:
        return replace(self, curve=curve)

    @property
    def span(self) -> float:
        """The distance from the first knot to the last."""
        knots = self.curve[0]
        return knots[-1] - knots[0]

    def wrap_points(self, points: Array) -> Array:
        """Reduce angles to the period that the curve covers. Other points are unchanged."""
        return points if self.period is None else wrap_angles(points, self.low, self.period)

    def standardize(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            return (self.wrap_points(points) - self.center) / self.scale

    def to_z_scores(self, points: Array) -> Array:
        return map_blocks(self._compute_z_scores, points, _EVALUATION_COST)

    def logpdf(self, points: Array) -> Array:
        return map_blocks(self._compute_log_densities, points, _EVALUATION_COST)

    def from_z_scores(self, z_scores: Array) -> Array:
        return map_blocks(self._compute_quantiles, z_scores, _EVALUATION_COST)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return map_blocks(
            lambda levels: self._compute_quantiles(compute_z_scores(levels)),
            generator.random(size),
            _SAMPLING_COST,
        )

    def mean(self) -> float:
        """Return the mean, which for angles is the circular mean."""
        if self.period is None:
            return super().mean()
        values, weights, _ = self.get_quadrature()
        frequency = 2 * math.pi / self.period
        resultant = weights @ np.exp(1j * frequency * values)
        return float(self.wrap_points(np.angle(resultant) / frequency))

    def _clip_to_knots(self, positions: Array) -> tuple[Array, Array]:
        """Return the clipped positions, and the signed log(1 + distance / span) to them."""
        knots = self.curve[0]
        clipped = positions.clip(knots[0], knots[-1])
        offsets = positions - clipped
        log_distances = np.log(self.span + np.abs(offsets).clip(0, 1e308)) - np.log(self.span)
        is_bounded = np.where(positions < clipped, self.low > -math.inf, self.high < math.inf)
        return clipped, np.where(is_bounded, 0.0, np.copysign(log_distances, offsets))

    def _extrapolate_curve(self, points: Array) -> tuple[Array, Array]:
        """Return the z-scores and the log slopes, beyond the knots too."""
        positions = self.standardize(points)
        first_knot = self.curve[0, 0]
        last_knot = self.curve[0, -1]
        if (
            positions.min(initial=first_knot) >= first_knot
            and positions.max(initial=first_knot) <= last_knot
        ):
            z_scores, slopes = self._evaluate_curve(positions)
            return z_scores, safe_log(slopes)
        clipped, log_distances = self._clip_to_knots(positions)
        z_scores, slopes = self._evaluate_curve(clipped)
        # The cap limits the growth of a short tail when the other tail makes the span large.
        tail_slopes = np.minimum(slopes * self.span, 1.0)
        return z_scores + tail_slopes * log_distances, safe_log(slopes) - np.abs(log_distances)

    def _compute_z_scores(self, points: Array) -> Array:
        z_scores, _ = self._extrapolate_curve(points)
        points = self.wrap_points(points)
        z_scores = np.where(points >= self.high, np.inf, z_scores)
        return np.where(points <= self.low, -np.inf, z_scores)

    def _compute_log_densities(self, points: Array) -> Array:
        z_scores, log_slopes = self._extrapolate_curve(points)
        log_normalizer = LOG_SQRT_TWO_PI + math.log(self.scale)
        log_densities = log_slopes - log_normalizer - 0.5 * z_scores * z_scores
        points = self.wrap_points(points)
        is_outside = (points < self.low) | (points > self.high) | np.isinf(points)
        return np.where(is_outside, -np.inf, log_densities)

    def _compute_quantiles(self, z_scores: Array) -> Array:
        with np.errstate(over="ignore"):
            points = self.center + self.scale * self._invert_curve(z_scores)
        max_float = np.finfo(float).max
        points = points.clip(max(self.low, -max_float), min(self.high, max_float))
        points = np.where(z_scores == np.inf, self.high, points)
        return np.where(z_scores == -np.inf, self.low, points)


class WarpedDistribution(_CurveDistribution):
    """A distribution whose curve maps the z-scores of a base to new z-scores."""

    def __init__(self, base: Distribution, curve: Array) -> None:
        self.base = base
        self.curve = curve

    def to_z_scores(self, points: Array) -> Array:
        cdf, sf = self.base.cdf_sf(points)
        z_scores, _ = self._evaluate_curve(compute_z_scores(cdf, sf))
        return np.where(cdf <= 0, -np.inf, np.where(sf <= 0, np.inf, z_scores))

    def logpdf(self, points: Array) -> Array:
        base_z_scores = self.base.to_z_scores(points)
        z_scores, slopes = self._evaluate_curve(base_z_scores)
        return self.base.logpdf(points) + safe_log(slopes) + (base_z_scores**2 - z_scores**2) / 2

    def from_z_scores(self, z_scores: Array) -> Array:
        base_z_scores = np.where(np.isinf(z_scores), z_scores, self._invert_curve(z_scores))
        return self.base.from_z_scores(base_z_scores)

    def mean(self) -> float:
        base_mean = self.base.mean()
        return super().mean() if np.isfinite(base_mean) else base_mean


class FlooredDistribution(Distribution):
    """The distribution of floor(X), for a continuous and non-negative `latent` X."""

    def __init__(self, latent: Distribution) -> None:
        self.latent = latent
        self._minimum = latent.inverse_cdf(np.zeros(1), np.ones(1))[0]

    def pmf(self, points: Array) -> Array:
        cdf, sf = self.cdf_sf(points)
        previous_cdf, previous_sf = self.cdf_sf(points - 1)
        masses = np.where(previous_cdf < 0.5, cdf - previous_cdf, previous_sf - sf)
        is_imprecise = masses < _MIN_RELATIVE_MASS * np.minimum(cdf, previous_sf)
        masses = np.where(is_imprecise, np.exp(self.latent.logpdf(points + 0.5)), masses)
        return np.where(points == np.floor(points), masses, 0.0)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        return self.latent.cdf_sf(np.floor(points) + 1)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        # The tolerance keeps a level that equals a step of the CDF on that step.
        return np.maximum(np.ceil(self.latent.inverse_cdf(cdf, sf) - 1e-9) - 1, self._minimum)

    def get_breakpoints(self) -> Array:
        integers = np.unique(np.floor(self.latent.from_z_scores(np.linspace(-6, 6, 1201))))
        return self.to_z_scores(integers)
