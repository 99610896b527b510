"""Random measures that put random masses on fixed cells."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.binning import Binning, normalize_within_cells
from urnest.distributions.measures.base import ColumnFunction, FixedSupportMeasures
from urnest.distributions.measures.warps import Warps
from urnest.distributions.measures.weights import (
    accumulate_weights,
    compute_upper_totals,
    find_quantile_indices,
    take_columns,
)
from urnest.numerics import spline
from urnest.numerics.jit import Array
from urnest.numerics.linear import compute_weighted_sums, gather_scaled_columns
from urnest.numerics.special import MAX_Z_SCORE, normal_cdf


class _CellMeasures(FixedSupportMeasures):
    """Draws whose expectations use their masses on cells, and one quadrature within the cells."""

    @abstractmethod
    def _get_cell_masses(self) -> Array:
        """Return each draw's mass on each cell."""

    @abstractmethod
    def _get_quadrature(self) -> tuple[Array, Array, Array]:
        """Return the nodes, their weights and their cells."""

    @cached_property
    def _cell_quadrature(self) -> tuple[Array, Array, Array]:
        """`_get_quadrature`, with weights that sum to one in each cell."""
        nodes, weights, cells = self._get_quadrature()
        nodes.flags.writeable = False
        return nodes, normalize_within_cells(weights, cells), cells

    def expect(self, function: ColumnFunction) -> Array:
        nodes, proportions, cells = self._cell_quadrature
        columns = function(nodes)
        masses = self._get_cell_masses()
        cell_means = np.zeros((masses.shape[1], columns.shape[1]))
        np.add.at(cell_means, cells, proportions[:, None] * columns)
        return compute_weighted_sums(masses, cell_means)

    @property
    def _support(self) -> Array:
        nodes, _, _ = self._cell_quadrature
        return nodes

    def _compute_weights(self, start: int, stop: int) -> Array:
        _, proportions, cells = self._cell_quadrature
        return gather_scaled_columns(self._get_cell_masses()[start:stop], cells, proportions)


class PointCloudMeasures(_CellMeasures):
    """Each cell's mass is divided equally among its points.

    Each of `point_blocks` has the shape (cells, points per cell, ...), for consecutive cells.
    """

    has_exact_masses = False

    def __init__(self, point_blocks: list[Array], masses: Array) -> None:
        self.draw_count = len(masses)
        self._point_blocks = point_blocks
        self._masses = masses

    def _get_cell_masses(self) -> Array:
        return self._masses

    def _get_quadrature(self) -> tuple[Array, Array, Array]:
        blocks = self._point_blocks
        nodes = np.concatenate([block.reshape(-1, *block.shape[2:]) for block in blocks])
        cell_sizes = np.concatenate([np.full(len(block), block.shape[1]) for block in blocks])
        return nodes, np.ones(len(nodes)), np.arange(len(cell_sizes)).repeat(cell_sizes)

    def pmf(self, points: Array) -> Array:
        rows = points.reshape(len(points), -1)
        return self.expect(lambda nodes: (nodes.reshape(len(nodes), 1, -1) == rows).all(axis=2))


class _IntervalMeasures(_CellMeasures):
    """Draws whose cells are intervals, and which are sampled through an exact `quantile`."""

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self.quantile(generator.random((self.draw_count, size)))


class HistogramMeasures(_IntervalMeasures):
    """Σ masses[draw, j] · base(· | cell j)."""

    def __init__(self, binning: Binning, masses: Array) -> None:
        self.draw_count = len(masses)
        self.has_density = binning.base.has_density
        self._binning = binning
        self._masses = masses

    def _get_cell_masses(self) -> Array:
        return self._masses

    def _get_quadrature(self) -> tuple[Array, Array, Array]:
        return self._binning.quadrature

    @cached_property
    def _edge_cdf(self) -> Array:
        return accumulate_weights(self._masses)

    def cdf(self, points: Array) -> Array:
        cells, cell_cdf, _ = self._binning.get_cell_fractions(points)
        lower_cdf = take_columns(self._edge_cdf, cells)
        upper_cdf = take_columns(self._edge_cdf, cells + 1)
        return (1 - cell_cdf) * lower_cdf + cell_cdf * upper_cdf

    def ccdf(self, points: Array) -> Array:
        cells, _, cell_sf = self._binning.get_cell_fractions(points)
        edge_sf = compute_upper_totals(self._masses)
        return cell_sf * edge_sf[:, cells] + (1 - cell_sf) * edge_sf[:, cells + 1]

    def quantile(self, levels: Array) -> Array:
        cells = find_quantile_indices(self._edge_cdf, levels)
        lower_cdf = take_columns(self._edge_cdf, cells)
        upper_cdf = take_columns(self._edge_cdf, cells + 1)
        cell_cdf = (levels - lower_cdf) / (upper_cdf - lower_cdf)
        return self._binning.get_cell_quantiles(cells, cell_cdf)

    def _reweight_densities(self, base_densities: Array, points: Array) -> Array:
        cells = self._binning.get_cell_indices(points)
        return self._masses[:, cells] * (base_densities / self._binning.masses[cells])

    def pmf(self, points: Array) -> Array:
        return self._reweight_densities(self._binning.base.pmf(points), points)

    def pdf(self, points: Array) -> Array:
        return self._reweight_densities(np.exp(self._binning.base.logpdf(points)), points)


class WarpedMeasures(_IntervalMeasures):
    """Draws whose z-scores are random increasing functions of the z-scores of a base."""

    def __init__(self, base: Distribution, warps: Warps) -> None:
        self.draw_count = len(warps.z_scores)
        self.has_density = base.has_density
        self._base = base
        self._warps = warps

    def _get_cell_masses(self) -> Array:
        return self._warps.masses

    def _get_quadrature(self) -> tuple[Array, Array, Array]:
        return self._base.get_quadrature(self._warps.knots)

    def _compute_z_scores(self, points: Array) -> Array:
        base_z_scores = self._base.to_z_scores(points.ravel()).reshape(points.shape)
        z_scores = self._warps.transform_z_scores(base_z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE))
        # Where the base has no mass beyond a point, its z-score is the limit up to rounding.
        is_saturated = np.abs(base_z_scores) > MAX_Z_SCORE - 1e-6
        return np.where(is_saturated, np.copysign(np.inf, base_z_scores), z_scores)

    def cdf(self, points: Array) -> Array:
        return normal_cdf(self._compute_z_scores(points))

    def ccdf(self, points: Array) -> Array:
        return normal_cdf(-self._compute_z_scores(points[None]))

    def pmf(self, points: Array) -> Array:
        if self.has_density:
            return super().pmf(points)
        upper = self._compute_z_scores(points[None])
        lower = self._compute_z_scores(np.nextafter(points, -np.inf)[None])
        signs = np.where(lower > 0, -1.0, 1.0)  # subtract within the smaller tail
        return np.abs(normal_cdf(signs * upper) - normal_cdf(signs * lower))

    def pdf(self, points: Array) -> Array:
        warps = self._warps
        base_z_scores = self._base.to_z_scores(points).clip(warps.knots[0], warps.knots[-1])
        z_scores, slopes = spline.evaluate_spline(
            warps.knots, warps.z_scores, warps.slopes, base_z_scores[None]
        )
        # base.pdf · slope · φ(z) / φ(base z), in place because the array is draws × points.
        densities = np.square(z_scores, out=z_scores)
        densities *= -0.5
        densities += base_z_scores**2 / 2 + self._base.logpdf(points)
        np.exp(densities, out=densities)
        densities *= slopes
        return densities

    def quantile(self, levels: Array) -> Array:
        base_z_scores = self._warps.invert_levels(levels)
        return self._base.from_z_scores(base_z_scores.ravel()).reshape(base_z_scores.shape)
