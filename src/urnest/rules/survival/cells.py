"""The division of [0, ∞) into cells whose conditional survivals are independent Betas."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from urnest.distributions.base import Distribution
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array

MAX_EXACT_CELLS = 768
"""Up to this many cells are drawn one by one. A knot adds an interval, and perhaps an atom."""
_BLOCK_COUNT = 196
"""More cells are merged into about this many blocks, to which the tail adds 60."""
_MAX_SCALE_RANGES = (1.0, 18.0, 32.0)
"""The range of each scale of `_choose_block_boundaries`, enough for ten million rows."""
_BODY_LEVELS = np.append(2.0 ** np.arange(-21, -6, 2), np.arange(1, 64) / 64)
"""Quantile levels that subdivide wide intervals before the last knot."""
_TAIL_SURVIVALS = np.concatenate(
    [1 - 2.0 ** np.arange(-8, -5), np.arange(31, 4, -1) / 32, 2.0 ** -np.geomspace(3, 30, 30)]
)
"""The survivals of the knots beyond the last given one, relative to its survival."""
_MIN_RELATIVE_WIDTH = 1e-13
"""A cell that adds less than this proportion to the cumulative hazard is rounding error."""
_MAX_HAZARD = 650.0
"""The survival at a greater cumulative hazard is too near underflow to divide by."""
_PRECISION_LIMITS = (1e-12, 1e15)
"""Outside these sample sizes a Beta is indistinguishable from a Bernoulli or a constant."""


def compute_cumulative_hazards(cdf: Array, sf: Array) -> Array:
    """Return −log `sf`, to relative precision in both tails."""
    return np.where(cdf < sf, -np.log1p(-cdf.clip(0, 0.5)), -safe_log(sf))


@dataclass(frozen=True, eq=False)
class HazardCells:
    """Consecutive intervals and atoms. The last cell holds the rest of the tail."""

    edges: Array
    """The mean distribution's cumulative hazard at the start of each cell, ascending from 0."""
    precisions: Array
    """The sample size of the Beta of each cell but the last."""

    def compute_shapes(self) -> Array:
        """Return the Beta shapes of ending in each cell but the last, then of surviving it."""
        widths = np.diff(self.edges)
        return (self.precisions * np.array([-np.expm1(-widths), np.exp(-widths)])).ravel()


def build_hazard_cells(
    distribution: Distribution, get_precision: Callable[[Array], Array], knots: Array
) -> HazardCells:
    """Return an interval before each knot and an atom at it, merged if they are many."""
    knots, last_knot = _refine_knots(distribution, knots)
    cdf, sf = distribution.cdf_sf(knots)
    masses = distribution.pmf(knots)
    end_hazards = compute_cumulative_hazards(cdf, sf)
    # The precision of a cell is that at its start, which an open interval excludes.
    start_times = np.append(0.0, np.nextafter(knots[:-1], np.inf))
    if masses.any():
        left_limits = compute_cumulative_hazards(cdf - masses, sf + masses)
        # Subtracting the first atom from the CDF may leave rounding error instead of 0.
        left_limits[cdf - masses < _MIN_RELATIVE_WIDTH * cdf] = 0.0
        end_hazards = np.column_stack([left_limits, end_hazards]).ravel()
        start_times = np.column_stack([start_times, knots]).ravel()
    end_hazards = np.maximum.accumulate(end_hazards)
    start_hazards = np.append(0.0, end_hazards[:-1])
    has_width = end_hazards > start_hazards * (1 + _MIN_RELATIVE_WIDTH)
    is_retained = has_width & (end_hazards < _MAX_HAZARD)
    start_times = start_times[is_retained]
    precisions = np.clip(get_precision(start_times), *_PRECISION_LIMITS)
    cells = HazardCells(np.append(0.0, end_hazards[is_retained]), precisions)
    body_count = int(np.searchsorted(start_times, last_knot, side="right"))
    return cells if body_count <= MAX_EXACT_CELLS else _merge_cells(cells, body_count)


def _refine_knots(distribution: Distribution, knots: Array) -> tuple[Array, float]:
    """Return `knots` with 0 and quantiles of `distribution` added, and the last given one."""
    knots = np.asarray(knots, np.float64)
    if not (knots[1:] > knots[:-1]).all():
        knots = np.unique(knots)
    last_knot = float(knots[-1]) if len(knots) else 0.0
    last_cdf, last_sf = distribution.cdf_sf(np.array([last_knot]))
    body_cdf = _BODY_LEVELS[last_cdf > _BODY_LEVELS]
    tail_sf = last_sf * _TAIL_SURVIVALS
    tail_sf = tail_sf[tail_sf > 0]
    quantiles = distribution.inverse_cdf(
        np.append(body_cdf, 1 - tail_sf), np.append(1 - body_cdf, tail_sf)
    )
    added = np.unique(np.append(0.0, quantiles[np.isfinite(quantiles) & (quantiles > 0)]))
    indices = np.searchsorted(knots, added)
    is_new = indices == np.searchsorted(knots, added, side="right")
    return np.insert(knots, indices[is_new], added[is_new]), last_knot


def _merge_cells(cells: HazardCells, body_count: int) -> HazardCells:
    """Merge the first `body_count` cells into blocks with the same first two moments."""
    edges = cells.edges[: body_count + 1]
    # For a Beta B with mean m and sample size p, E B² / m² = 1 + (1 / m − 1) / (p + 1).
    log_moment_ratios = np.log1p(np.expm1(np.diff(edges)) / (cells.precisions[:body_count] + 1))
    boundaries = _choose_block_boundaries(edges, log_moment_ratios)
    block_ratios = np.add.reduceat(log_moment_ratios, boundaries[:-1])
    precisions = np.expm1(np.diff(edges[boundaries])) / np.expm1(block_ratios) - 1
    return HazardCells(
        np.append(edges[boundaries], cells.edges[body_count + 1 :]),
        np.append(precisions.clip(*_PRECISION_LIMITS), cells.precisions[body_count:]),
    )


def _choose_block_boundaries(edges: Array, log_moment_ratios: Array) -> Array:
    """Return the indices of the edges between blocks, from the first to the last.

    Blocks are equal in the sum of three scales: the probability, which resolves the body, and the
    logs of the cumulative hazard and of the accumulated variance, which resolve both ends.
    """
    scales = [-np.exp(-edges[1:]), np.log(edges[1:]), safe_log(log_moment_ratios.cumsum())]
    positions = np.zeros(len(log_moment_ratios))
    for scale, max_range in zip(scales, _MAX_SCALE_RANGES, strict=True):
        low = max(scale[0], scale[-1] - max_range)
        positions += np.maximum(scale - low, 0) / ((scale[-1] - low) or 1.0)
    targets = np.linspace(0, positions[-1], _BLOCK_COUNT)
    crossing_cells = np.searchsorted(positions, targets, side="right").clip(max=len(positions) - 1)
    # A cell that crosses several targets, such as a large atom, becomes a block of its own.
    wide_cells = crossing_cells[1:][crossing_cells[1:] == crossing_cells[:-1]]
    return np.unique(np.concatenate([[0, len(positions)], crossing_cells + 1, wide_cells]))
