"""The univariate copula rule on a curve: a spline from positions to z-scores.

A curve has three rows: the knots, the z-scores at the knots, and the slopes there.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.special import MAX_Z_SCORE
from urnest.numerics.spline import evaluate_segment, find_segment, invert_segment
from urnest.rules.copula.step_jit import apply_step

_MAX_KNOTS = 16_384
# In kernel standard deviations: the radius in which knots are added, and their spacing in it.
_KERNEL_RADIUS = 6
_MAX_KNOT_SPACING = 0.3
# The number of steps in one compiled call, which KeyboardInterrupt cannot stop.
_CHUNK_SIZE = 20_000


def create_identity_curve(radius: float = MAX_Z_SCORE) -> Array:
    """Return the identity map on [−radius, radius], with knots about one unit apart."""
    knots = np.linspace(-radius, radius, 2 * round(radius) + 1)
    return np.array([knots, knots, np.ones(len(knots))])


@jit
def _refine_knots(curve: Array, center: float, scale: float) -> Array:
    """Add knots where they are too sparse for a kernel with this center and scale in z-scores."""
    knots, z_scores, slopes = curve[0], curve[1], curve[2]
    first = find_segment(z_scores, center - _KERNEL_RADIUS * scale)
    last = find_segment(z_scores, center + _KERNEL_RADIUS * scale)
    spacing = _MAX_KNOT_SPACING * scale
    added_count = 0
    for j in range(first, last + 1):
        added_count += int((z_scores[j + 1] - z_scores[j]) / spacing)
    if added_count == 0 or len(knots) + added_count > _MAX_KNOTS:
        return curve
    refined = np.empty((3, len(knots) + added_count))
    new_knots, new_z_scores, new_slopes = refined[0], refined[1], refined[2]
    size = 0
    for j in range(len(knots)):
        new_knots[size] = knots[j]
        new_z_scores[size] = z_scores[j]
        new_slopes[size] = slopes[j]
        size += 1
        part_count = 1 + int((z_scores[j + 1] - z_scores[j]) / spacing) if first <= j <= last else 1
        for part in range(1, part_count):
            knot = knots[j] + (knots[j + 1] - knots[j]) * part / part_count
            if new_knots[size - 1] < knot < knots[j + 1]:
                new_knots[size] = knot
                new_z_scores[size], new_slopes[size] = evaluate_segment(
                    knots, z_scores, slopes, j, knot
                )
                size += 1
    return refined[:, :size].copy()


@jit
def _apply_step_to_curve(curve: Array, observed: float, rho: float, weight: float) -> Array:
    """Return the curve after one step. The argument may be overwritten."""
    curve = _refine_knots(curve, rho * observed, math.sqrt(1 - rho * rho))
    z_scores, slopes = curve[1], curve[2]
    for j in range(len(z_scores)):
        z_scores[j], derivative = apply_step(z_scores[j], observed, rho, weight)
        slopes[j] = max(slopes[j] * derivative, 1e-300)
    return curve


@jit
def _update_chunk(
    curve: Array, scored: Array, absorbed: Array, weights: Array, rho: float, log_densities: Array
) -> Array:
    curve = curve.copy()
    for i in range(len(scored)):
        knots, z_scores, slopes = curve[0], curve[1], curve[2]
        segment = find_segment(knots, scored[i])
        z_score, slope = evaluate_segment(knots, z_scores, slopes, segment, scored[i])
        log_densities[i] = math.log(slope) - 0.5 * z_score * z_score
        segment = find_segment(knots, absorbed[i])
        observed = evaluate_segment(knots, z_scores, slopes, segment, absorbed[i])[0]
        curve = _apply_step_to_curve(curve, observed, rho, weights[i])
    return curve


def update_curve(
    curve: Array, scored: Array, absorbed: Array, weights: Array, rho: float
) -> tuple[Array, Array]:
    """Return the curve after steps at `absorbed`, and the log density at `scored[i]` before step i.

    The densities are in the units of the positions, and omit the factor 1/√(2π).
    """
    log_densities = np.empty(len(scored))
    for start in range(0, len(scored), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        curve = _update_chunk(
            curve, scored[chunk], absorbed[chunk], weights[chunk], rho, log_densities[chunk]
        )
    return curve, log_densities


@jit
def simulate_paths(
    curve: Array, weights: Array, rho: float, paths: Array, start: int, stop: int
) -> None:
    """Replace rows of independent z-scores in `paths` by the positions that the rule draws."""
    for path in range(start, stop):
        current = curve.copy()
        for i in range(len(weights)):
            knots, z_scores, slopes = current[0], current[1], current[2]
            observed = paths[path, i]
            segment = find_segment(z_scores, observed)
            paths[path, i] = invert_segment(knots, z_scores, slopes, segment, observed)
            current = _apply_step_to_curve(current, observed, rho, weights[i])
