"""A distribution on the line divided into cells, and its reweighting by cell."""

from functools import cached_property, partial

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.binning_jit import TABLE_LIMIT, fill_members
from urnest.distributions.quantiles import LEVEL_TOLERANCE
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.numerics.special import LOG_SQRT_TWO_PI, compute_z_scores, normal_cdf
from urnest.numerics.threads import run_parallel

_MIN_TABLE_QUERIES = 20_000
"""Fewer quantiles than this cost less to compute directly than the interpolation table."""
_TABLE_SEGMENT_COUNT = 2048
_MAX_TABLE_ERROR = 1e-8
"""The table is used only if the CDF at its midpoints has a smaller error."""
_MIN_TABLE_CELL_MASS = 1e-15
"""A cell with less mass may lie beyond the range of the table."""


def _compute_interval_masses(
    lower_cdf: Array, lower_sf: Array, upper_cdf: Array, upper_sf: Array
) -> Array:
    """Return the mass between two points, as a difference within the smaller tail."""
    return np.where(lower_cdf < 0.5, upper_cdf - lower_cdf, lower_sf - upper_sf)


def normalize_within_cells(weights: Array, cells: Array) -> Array:
    """Divide each weight by the total of its cell."""
    return weights / np.maximum(np.bincount(cells, weights), 1e-320)[cells]


class Binning:
    """The cells [edge, next edge) of a base, and the two unbounded cells outside the edges.

    A cell without mass is merged into a neighbour.

    Attributes
    ----------
    edges : ndarray of shape (cell_count - 1,)
        The edges that remain after merging.
    edge_cdf, edge_sf : ndarray of shape (cell_count + 1,)
        P(X < edge) and P(X ≥ edge), including the edges −∞ and ∞.
    masses : ndarray of shape (cell_count,)
        The base's mass on each cell.
    """

    def __init__(self, base: Distribution, edges: Array) -> None:
        cdf, sf = base.cdf_sf(edges)
        edge_masses = base.pmf(edges)
        cdf = np.append(0.0, (cdf - edge_masses).clip(0))
        sf = np.append(1.0, sf + edge_masses)
        masses = _compute_interval_masses(cdf[:-1], sf[:-1], cdf[1:], sf[1:])
        # Subtracting an atom leaves rounding error in the cell below it.
        is_kept = (masses > 1e-14 * edge_masses) & (sf[1:] > 0)
        self.base = base
        self.edges = edges[is_kept]
        self.edge_cdf = np.concatenate([[0.0], cdf[1:][is_kept], [1.0]])
        self.edge_sf = np.concatenate([[1.0], sf[1:][is_kept], [0.0]])
        self.masses = _compute_interval_masses(
            self.edge_cdf[:-1], self.edge_sf[:-1], self.edge_cdf[1:], self.edge_sf[1:]
        )

    def get_cell_indices(self, points: Array) -> Array:
        return np.searchsorted(self.edges, points, side="right")

    def get_cell_fractions(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the cell of each point, and the point's `cdf` and `sf` within that cell."""
        cells = self.get_cell_indices(points)
        cdf, sf = (tail.reshape(points.shape) for tail in self.base.cdf_sf(points.ravel()))
        lower = _compute_interval_masses(self.edge_cdf[cells], self.edge_sf[cells], cdf, sf)
        upper = _compute_interval_masses(cdf, sf, self.edge_cdf[cells + 1], self.edge_sf[cells + 1])
        masses = self.masses[cells]
        return cells, (lower / masses).clip(0, 1), (upper / masses).clip(0, 1)

    def get_cell_quantiles(
        self, cells: Array, cell_cdf: Array, cell_sf: Array | None = None
    ) -> Array:
        """Invert `get_cell_fractions`."""
        if cell_sf is None:
            cell_sf = 1 - cell_cdf
        cdf = self.edge_cdf[cells] + cell_cdf.clip(0, 1) * self.masses[cells]
        sf = self.edge_sf[cells + 1] + cell_sf.clip(0, 1) * self.masses[cells]
        points = self.base.inverse_cdf(cdf.ravel(), sf.ravel()).reshape(cells.shape)
        if not self.base.has_density:
            return np.clip(points, self._first_atoms[cells], None)
        minima, maxima = self._cell_bounds
        return points.clip(minima[cells], maxima[cells])

    def get_cell_members(self, cells: Array, levels: Array) -> Array:
        """As `get_cell_quantiles`, for random levels. Large batches are interpolated."""
        if len(cells) < _MIN_TABLE_QUERIES or (table := self._quantile_table) is None:
            return self.get_cell_quantiles(cells, levels)
        cell_rows = np.column_stack(
            [self.edge_cdf[:-1], self.edge_sf[1:], self.masses, *self._cell_bounds]
        )
        out = np.empty(len(cells))
        run_parallel(partial(fill_members, table, cell_rows, cells, levels, out), len(out), 10)
        return out

    @cached_property
    def quadrature(self) -> tuple[Array, Array, Array]:
        """The base's quadrature nodes, their weights and their cells."""
        return self.base.get_quadrature(compute_z_scores(self.edge_cdf[1:-1], self.edge_sf[1:-1]))

    @cached_property
    def _cell_bounds(self) -> tuple[Array, Array]:
        """The minimum and the maximum float in each cell."""
        return np.append(-np.inf, self.edges), np.nextafter(np.append(self.edges, np.inf), -np.inf)

    @cached_property
    def _first_atoms(self) -> Array:
        """The minimum value with mass in each cell of a discrete base."""
        offsets = 1e-9 * self.masses
        cdf = self.edge_cdf[:-1]
        return self.base.inverse_cdf(
            np.where(cdf > 0, cdf + offsets, 0), self.edge_sf[:-1] - offsets
        )

    @cached_property
    def _quantile_table(self) -> Array | None:
        """The table for `fill_members`, or None if interpolation would be inaccurate."""
        if not self.base.has_density or self.masses.min() < _MIN_TABLE_CELL_MASS:
            return None
        # Even indices are the knots, and odd indices the midpoints that test them.
        z_scores = np.linspace(-TABLE_LIMIT, TABLE_LIMIT, 2 * _TABLE_SEGMENT_COUNT + 1)
        values = self.base.from_z_scores(z_scores)
        with np.errstate(all="ignore"):
            slopes = np.exp(-(z_scores**2) / 2 - LOG_SQRT_TWO_PI - self.base.logpdf(values))
            slopes = np.nan_to_num(slopes * (z_scores[2] - z_scores[0]), posinf=0.0)
            midpoints = (values[:-2:2] + values[2::2]) / 2 + (slopes[:-2:2] - slopes[2::2]) / 8
            errors = np.abs(self.base.cdf_sf(midpoints)[0] - normal_cdf(z_scores[1::2]))
        is_accurate = np.isfinite(values).all() and errors.max() < _MAX_TABLE_ERROR
        return np.array([values[::2], slopes[::2]]) if is_accurate else None


class ReweightedDistribution(Distribution):
    """Σ masses[j] · base(· | cell j)."""

    def __init__(self, binning: Binning, masses: Array) -> None:
        self.binning = binning
        self.masses = masses
        self.space = binning.base.space
        self.has_density = binning.base.has_density
        self._edge_cdf = np.append(0.0, masses.cumsum())
        self._edge_sf = np.append(masses[::-1].cumsum()[::-1], 0.0)

    def _compute_log_ratios(self, points: Array) -> Array:
        """Return the log density with respect to the base."""
        log_ratios = safe_log(self.masses) - np.log(self.binning.masses)
        return log_ratios[self.binning.get_cell_indices(points)]

    def pmf(self, points: Array) -> Array:
        return np.exp(safe_log(self.binning.base.pmf(points)) + self._compute_log_ratios(points))

    def logpdf(self, points: Array) -> Array:
        return self.binning.base.logpdf(points) + self._compute_log_ratios(points)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        cells, cell_cdf, cell_sf = self.binning.get_cell_fractions(points)
        cdf = self._edge_cdf[cells] + cell_cdf * self.masses[cells]
        sf = self._edge_sf[cells + 1] + cell_sf * self.masses[cells]
        total = cdf + sf
        return cdf / total, sf / total

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        is_lower_tail = cdf <= sf
        support = np.flatnonzero(self.masses)
        ranks = np.where(
            is_lower_tail,
            np.searchsorted(self._edge_cdf[support + 1], cdf * (1 - LEVEL_TOLERANCE)),
            np.searchsorted(-self._edge_sf[support + 1], -sf * (1 + LEVEL_TOLERANCE)),
        )
        cells = support[ranks.clip(0, len(support) - 1)]
        cell_cdf = (cdf - self._edge_cdf[cells]) / self.masses[cells]
        cell_sf = (sf - self._edge_sf[cells + 1]) / self.masses[cells]
        return self.binning.get_cell_quantiles(
            cells,
            np.where(is_lower_tail, cell_cdf, 1 - cell_sf),
            np.where(is_lower_tail, 1 - cell_cdf, cell_sf),
        )

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        cells = sample_categorical(self.masses, size, generator)
        return self.binning.get_cell_members(cells, generator.random(size))

    def mean(self) -> float:
        if not np.isfinite(base_mean := self.binning.base.mean()):
            return base_mean
        values, weights, cells = self.binning.quadrature
        return (self.masses[cells] * normalize_within_cells(weights, cells)) @ values

    def get_breakpoints(self) -> Array:
        base = self.binning.base
        base_breakpoints = self.to_z_scores(base.from_z_scores(base.get_breakpoints()))
        return np.append(compute_z_scores(self._edge_cdf, self._edge_sf), base_breakpoints)
