"""Quadrature nodes for the standard normal, which a quantile function maps to any distribution."""

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.special import MAX_Z_SCORE, compute_normal_masses

GRID_LIMIT = 8.0
"""The regular grid covers the z-scores within ±GRID_LIMIT, outside which the mass is 1e-15."""
_GRID = np.linspace(-GRID_LIMIT, GRID_LIMIT, 129)
_MIN_TAIL_CUT = 6
"""The cell beyond a cut with a larger absolute z-score gets additional nodes."""
_TAIL_OFFSETS = np.arange(0.5, 20, 0.5)
"""The distances of those nodes from the cut z, in units of the tail's scale 1 / z."""


def build_normal_quadrature(breakpoints: Array, cuts: Array) -> tuple[Array, Array, Array]:
    """Return ascending z-scores, their weights, and the number of `cuts` below each.

    Each interval has two Gauss–Legendre nodes, and contains no breakpoint or cut.
    """
    tail_cuts = cuts[np.abs(cuts) > _MIN_TAIL_CUT, None]
    tail_edges = (tail_cuts + _TAIL_OFFSETS / tail_cuts).ravel().clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    edges = np.unique(
        np.concatenate([_GRID, breakpoints.clip(-GRID_LIMIT, GRID_LIMIT), cuts, tail_edges])
    )
    midpoints = (edges[1:] + edges[:-1]) / 2
    half_widths = np.diff(edges) / 2
    z_scores = midpoints[:, None] + half_widths[:, None] * np.array([-1, 1]) / np.sqrt(3)
    # An interval's mass is divided between its two nodes in proportion to their densities.
    upper_proportions = 1 / (1 + np.exp(2 * midpoints * half_widths / np.sqrt(3)))
    proportions = np.column_stack([1 - upper_proportions, upper_proportions])
    weights = compute_normal_masses(edges)[:, None] * proportions
    cells = np.repeat(np.searchsorted(cuts, midpoints), 2)
    return z_scores.ravel(), weights.ravel() / weights.sum(), cells


def compute_interval_midpoints(breakpoints: Array) -> Array:
    """Return a z-score inside each interval into which `breakpoints` divide the grid's range."""
    limits = [-GRID_LIMIT, GRID_LIMIT]
    edges = np.unique(np.concatenate([limits, breakpoints.clip(-GRID_LIMIT, GRID_LIMIT)]))
    return (edges[1:] + edges[:-1]) / 2
