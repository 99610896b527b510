"""Neutral-to-the-right draws around any distribution on [0, ∞)."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.special import digamma, polygamma

from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.numerics.arrays import as_float_array
from urnest.numerics.jit import Array
from urnest.numerics.linear import compute_weighted_sums
from urnest.numerics.random import RandomKey
from urnest.numerics.special import compute_z_scores
from urnest.numerics.threads import run_parallel
from urnest.rules.survival.cells import build_hazard_cells, compute_cumulative_hazards
from urnest.rules.survival.measures_jit import (
    fill_cell_indices,
    fill_cumulative_hazards,
    fill_survivals,
)

_NANOSECONDS_PER_SHAPE = 12
_MIN_APPROXIMATE_SHAPE = 20
"""From this many events, and more survivors, a cubed normal is within 0.01 sd of the Beta."""


def sample_hazard_measures(
    distribution: Distribution,
    get_precision: Callable[[Array], Array],
    knots: Array,
    draw_count: int,
    random_key: RandomKey,
) -> RandomMeasures:
    """Return draws with independent Beta conditional survivals, whose mean is `distribution`.

    Parameters
    ----------
    distribution : Distribution
        Any distribution on [0, ∞). Its `get_breakpoints` must cover its atoms.
    get_precision : callable
        Maps ascending times t to the sample size of the Beta of an atom or interval that starts
        at t. For the beta-Stacy urn, that is the number at risk plus c · P₀(T ≥ t).
    knots : ndarray
        The times at which the precision jumps or `distribution` has a large atom. Quantiles of
        `distribution` are added, in particular beyond the last knot.
    draw_count : int
        The number of draws.
    random_key : RandomKey
        The source of randomness.
    """
    cells = build_hazard_cells(distribution, get_precision, knots)
    all_shapes = cells.compute_shapes().reshape(2, -1)
    is_large = (all_shapes[0] >= _MIN_APPROXIMATE_SHAPE) & (all_shapes[1] >= all_shapes[0])
    shapes = all_shapes[:, ~is_large].ravel()
    cubes = _match_cubed_normals(*all_shapes[:, is_large])
    order = np.argsort(np.argsort(is_large, kind="stable"))
    edge_count = len(cells.edges) + 1
    check_allocation_size(draw_count * edge_count, f"{draw_count:,} draws of a survival curve")
    hazards = np.empty((draw_count, edge_count))
    fill = partial(
        fill_cumulative_hazards, random_key.derive("hazards").value, shapes, cubes, order, hazards
    )
    run_parallel(fill, draw_count, _NANOSECONDS_PER_SHAPE * len(shapes) + 4 * len(order))
    return HazardMeasures(distribution, np.append(cells.edges, np.inf), hazards)


def _match_cubed_normals(event_shapes: Array, survival_shapes: Array) -> Array:
    """Return a and b for which (a + b z)³ is close to −log Beta, after Wilson and Hilferty."""
    totals = event_shapes + survival_shapes
    means = digamma(totals) - digamma(survival_shapes)
    ratios = (polygamma(1, survival_shapes) - polygamma(1, totals)) / means**2 / 9
    return np.cbrt(means) * np.array([1 - ratios, np.sqrt(ratios)])


def _compute_fractions(edges: Array, next_edges: Array, hazards: Array) -> tuple[Array, Array]:
    """Return the proportions of a cell's mass before and after a cumulative hazard within it."""
    with np.errstate(invalid="ignore", divide="ignore"):
        total = np.expm1(edges - next_edges)
        before = np.expm1(edges - hazards) / total
        after = np.exp(edges - hazards) * np.expm1(hazards - next_edges) / total
    is_at_end = (hazards >= next_edges) & (next_edges > edges)
    return np.nan_to_num(before), np.where(is_at_end, 0.0, np.nan_to_num(after, nan=1.0))


def _interpolate_hazards(edges: Array, next_edges: Array, before: Array, after: Array) -> Array:
    """Invert `_compute_fractions`."""
    log_survivals = edges - next_edges
    conditional_cdf = -np.expm1(log_survivals) * before
    conditional_sf = after + before * np.exp(log_survivals)
    return edges + compute_cumulative_hazards(conditional_cdf, conditional_sf)


class HazardMeasures(RandomMeasures):
    """Draws with a random mass on each cell, which they divide as `distribution` does.

    That keeps the mean of the draws equal to `distribution` within the cells too. Cumulative
    hazards are stored instead of masses, so conditioning on survival never divides 0 by 0.

    Parameters
    ----------
    distribution : Distribution
        The mean of the draws.
    edges : ndarray of shape (cell_count + 1,)
        Its cumulative hazard at the edges of the cells, from 0 to infinity.
    hazards : ndarray of shape (draw_count, cell_count + 1)
        The cumulative hazard of each draw at the same edges.
    """

    def __init__(self, distribution: Distribution, edges: Array, hazards: Array) -> None:
        self.draw_count = len(hazards)
        self.has_density = distribution.has_density
        self._distribution = distribution
        self._edges = edges
        self._hazards = hazards

    def slice_draws(self, start: int, stop: int) -> RandomMeasures:
        return HazardMeasures(self._distribution, self._edges, self._hazards[start:stop])

    @cached_property
    def _masses(self) -> Array:
        survivals = np.exp(-self._hazards)
        return survivals[:, :-1] - survivals[:, 1:]

    def _locate_cells(self, cdf: Array, sf: Array) -> tuple[Array, Array]:
        """Return the cell and the cumulative hazard at these levels of the mean distribution."""
        hazards = compute_cumulative_hazards(cdf, sf)
        return np.searchsorted(self._edges[1:-1], hazards, side="right"), hazards

    def _compute_draw_hazards(self, points: Array) -> Array:
        """Return −log P(T > point), for one row of points or a row for each draw."""
        cells, hazards = self._locate_cells(*self._distribution.cdf_sf(points.ravel()))
        fractions = _compute_fractions(self._edges[cells], self._edges[cells + 1], hazards)
        before, after = (fraction.reshape(points.shape) for fraction in fractions)
        return _interpolate_hazards(
            *self._get_draw_edges(cells.reshape(points.shape)), before, after
        )

    def _get_draw_edges(self, cells: Array) -> tuple[Array, Array]:
        return (
            np.take_along_axis(self._hazards, cells, axis=1),
            np.take_along_axis(self._hazards, cells + 1, axis=1),
        )

    def cdf(self, points: Array) -> Array:
        return -np.expm1(-self._compute_draw_hazards(points))

    def ccdf(self, points: Array) -> Array:
        cells, hazards = self._locate_cells(*self._distribution.cdf_sf(points))
        fractions = _compute_fractions(self._edges[cells], self._edges[cells + 1], hazards)
        out = np.empty((self.draw_count, len(points)))
        fill = partial(fill_survivals, self._hazards, cells, np.array(fractions), out)
        run_parallel(fill, self.draw_count, 6 * len(points))
        return out

    def log_ccdf(self, points: Array) -> Array:
        return -self._compute_draw_hazards(points[None])

    def quantile(self, levels: Array) -> Array:
        return self.invert_log_ccdf(-compute_cumulative_hazards(levels, 1 - levels))

    def invert_log_ccdf(self, log_survivals: Array) -> Array:
        draw_hazards = as_float_array(-log_survivals)
        cells = np.empty((self.draw_count, draw_hazards.shape[1]), np.int64)
        fill_cell_indices(self._hazards, draw_hazards, cells)
        fractions = _compute_fractions(*self._get_draw_edges(cells), draw_hazards)
        hazards = _interpolate_hazards(self._edges[cells], self._edges[cells + 1], *fractions)
        cdf = -np.expm1(-hazards.ravel())
        return self._distribution.inverse_cdf(cdf, np.exp(-hazards.ravel())).reshape(cells.shape)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self.invert_log_ccdf(-generator.standard_exponential((self.draw_count, size)))

    def _compute_mass_ratios(self, cdf: Array, sf: Array) -> Array:
        """Return each draw's mass on the cells at these levels, relative to the mean mass."""
        cells, _ = self._locate_cells(cdf, sf)
        mean_masses = -np.exp(-self._edges[:-1]) * np.expm1(-np.diff(self._edges))
        return self._masses[:, cells] / mean_masses[cells]

    def pmf(self, points: Array) -> Array:
        masses = self._distribution.pmf(points)
        cdf, sf = self._distribution.cdf_sf(points)
        return masses * self._compute_mass_ratios(cdf - masses / 2, sf + masses / 2)

    def pdf(self, points: Array) -> Array:
        densities = np.exp(self._distribution.logpdf(points))
        return densities * self._compute_mass_ratios(*self._distribution.cdf_sf(points))

    def _build_quadrature(self, added_cuts: Array) -> tuple[Array, Array, Array]:
        """Return ascending nodes, weights that sum to 1 in each cell, and the nodes' cells."""
        edges = self._edges[1:-1]
        edge_cuts = compute_z_scores(-np.expm1(-edges), np.exp(-edges))
        cuts = np.sort(np.append(edge_cuts, added_cuts))
        nodes, weights, cut_ranks = self._distribution.get_quadrature(cuts)
        has_weight = weights > 0
        cell_by_rank = np.append(0, np.searchsorted(edge_cuts, cuts, side="right"))
        cells = cell_by_rank[cut_ranks[has_weight]]
        weights = weights[has_weight]
        return nodes[has_weight], weights / np.bincount(cells, weights)[cells], cells

    @cached_property
    def _quadrature(self) -> tuple[Array, Array, Array]:
        return self._build_quadrature(np.empty(0))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        nodes, weights, cells = self._quadrature
        return nodes, weights * self._masses[draw, cells]

    def expect(self, function: ColumnFunction) -> Array:
        nodes, weights, cells = self._quadrature
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        sums = np.add.reduceat(weights[:, None] * function(nodes), starts)
        cell_means = np.zeros((len(self._edges) - 1, sums.shape[1]))
        cell_means[cells[starts]] = sums
        return compute_weighted_sums(self._masses, cell_means)

    def compute_restricted_means(self, limits: Array) -> Array:
        # A cut at each limit keeps the kink of min(t, limit) out of the quadrature's intervals.
        nodes, weights, cells = self._build_quadrature(self._distribution.to_z_scores(limits))
        cell_count = len(self._edges) - 1
        cell_means = [
            np.bincount(cells, weights * np.minimum(nodes, limit), cell_count) for limit in limits
        ]
        return compute_weighted_sums(self._masses, np.reshape(cell_means, (-1, cell_count)).T)
