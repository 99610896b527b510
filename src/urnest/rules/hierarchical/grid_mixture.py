"""Mixtures of a likelihood over a grid of effects: one fixed mixture, and one for each draw."""

from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import special

from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.special import compute_z_scores, normal_cdf
from urnest.numerics.threads import map_blocks

_MAX_TABLE_SIZE = 20_000
"""The number of whole numbers up to which expectations are exact sums."""
_NEGLIGIBLE_TAIL = 1e-14
_QUADRATURE_Z_SCORES = np.linspace(-7, 7, 57)
_QUANTILE_NODE_COUNT = 1024
_CELL_COUNT = 512
"""The number of cells into which predictive resampling bins future observations."""


class Components:
    """The distributions of the value at each effect, as one frozen SciPy distribution."""

    def __init__(self, frozen: Any) -> None:
        self.frozen = frozen
        self.is_discrete = hasattr(frozen, "logpmf")

    def compute_log_likelihoods(self, values: Array) -> Array:
        """Return the log masses or log densities, of shape (values, effects)."""
        score = self.frozen.logpmf if self.is_discrete else self.frozen.logpdf
        return score(values[:, None])

    @cached_property
    def integers(self) -> Array | None:
        """The whole numbers that hold the mass, if the components are discrete and they are few."""
        if not self.is_discrete:
            return None
        low, high = np.min(self.frozen.support()[0]), np.max(self.frozen.support()[1])
        if high - low > _MAX_TABLE_SIZE:
            low = self.frozen.ppf(_NEGLIGIBLE_TAIL).min()
            high = self.frozen.isf(_NEGLIGIBLE_TAIL).max()
        return np.arange(low, high + 1.0) if high - low <= _MAX_TABLE_SIZE else None

    @cached_property
    def _quadrature(self) -> tuple[Array, Array]:
        """Nodes and weights, which broadcast to the shape (nodes, effects)."""
        if self.integers is not None:
            return self.integers[:, None], np.exp(self.compute_log_likelihoods(self.integers))
        weights = np.exp(-0.5 * _QUADRATURE_Z_SCORES[:, None] ** 2)
        return self.frozen.ppf(normal_cdf(_QUADRATURE_Z_SCORES)[:, None]), weights / weights.sum()

    def expect(self, function: ColumnFunction) -> Array:
        """Return each component's expectation of each column of `function`."""
        nodes, weights = self._quadrature
        columns = function(nodes.ravel())
        if self.integers is not None:
            return weights.T @ columns
        return np.tensordot(weights[:, 0], columns.reshape(*nodes.shape, -1), 1)

    def get_atoms(self, mixing_weights: Array) -> tuple[Array, Array]:
        """Return values and weights that represent one mixture."""
        nodes, weights = self._quadrature
        if self.integers is not None:
            return self.integers, weights @ mixing_weights
        return nodes.ravel(), (weights * mixing_weights).ravel()

    def compute_cell_masses(self) -> Array:
        """Return each component's mass in a partition of the values, of shape (cells, effects)."""
        quantiles = np.unique(self.frozen.ppf(np.array([[0.02], [0.25], [0.5], [0.75], [0.98]])))
        edges = quantiles[:: -(-len(quantiles) // _CELL_COUNT)]
        cdf = self.frozen.cdf(edges[:, None])
        return np.maximum(np.diff(cdf, axis=0, prepend=0.0, append=1.0), 0.0)


class GridMixture(Distribution):
    """The components under one vector of mixing weights."""

    def __init__(self, components: Components, weights: Array) -> None:
        self.has_density = not components.is_discrete
        self._components = components
        self._weights = weights

    def log_score(self, points: Array) -> Array:
        def score_block(block: Array) -> Array:
            log_likelihoods = self._components.compute_log_likelihoods(block)
            return special.logsumexp(log_likelihoods + safe_log(self._weights), axis=1)

        return map_blocks(score_block, points, 50 * len(self._weights))

    def pmf(self, points: Array) -> Array:
        return super().pmf(points) if self.has_density else np.exp(self.log_score(points))

    def logpdf(self, points: Array) -> Array:
        return self.log_score(points) if self.has_density else super().logpdf(points)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        frozen, column = self._components.frozen, points[..., None]
        cdf, sf = frozen.cdf(column) @ self._weights, frozen.sf(column) @ self._weights
        return cdf / (cdf + sf), sf / (cdf + sf)

    def inverse_cdf(self, cdf: Array, sf: Array, /) -> Array:
        if self._components.integers is not None:
            return FiniteDistribution(*self.get_support_points()).inverse_cdf(cdf, sf)
        return super().inverse_cdf(cdf, sf)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        counts = generator.multinomial(size, self._weights / self._weights.sum())
        levels = generator.random((counts.max(), len(counts)))
        levels[np.arange(len(levels))[:, None] >= counts] = np.nan  # which `ppf` skips
        values = self._components.frozen.ppf(levels)
        return generator.permutation(values[~np.isnan(levels)])

    def mean(self) -> float:
        return float(self._weights @ self._components.frozen.mean())

    def get_support_points(self) -> tuple[Array, Array]:
        return self._components.get_atoms(self._weights)

    def get_breakpoints(self) -> Array:
        integers = self._components.integers
        return np.empty(0) if integers is None else compute_z_scores(*self.cdf_sf(integers))


class GridMixtureMeasures(RandomMeasures):
    """The components under mixing weights of shape (draws, effects)."""

    def __init__(self, components: Components, weights: Array) -> None:
        self.draw_count = len(weights)
        self.has_density = not components.is_discrete
        self._components = components
        self._weights = weights

    def expect(self, function: ColumnFunction) -> Array:
        return self._weights @ self._components.expect(function)

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self._components.get_atoms(self._weights[draw])

    def cdf(self, points: Array) -> Array:
        cdf = self._components.frozen.cdf
        if len(points) == 1:
            return np.minimum(self._weights @ cdf(points.T).T, 1.0)
        columns = [(cdf(column[:, None]) * self._weights).sum(axis=1) for column in points.T]
        return np.minimum(np.column_stack(columns), 1.0)

    def ccdf(self, points: Array) -> Array:
        return np.minimum(self._weights @ self._components.frozen.sf(points[:, None]).T, 1.0)

    def quantile(self, levels: Array) -> Array:
        if self._components.integers is not None:
            return super().quantile(levels)
        # Each draw's quantile function is interpolated in z-scores between shared nodes.
        nodes = np.unique(self.get_atoms(0)[0])
        nodes = nodes[np.unique(np.linspace(0, len(nodes) - 1, _QUANTILE_NODE_COUNT).astype(int))]
        node_scores = compute_z_scores(self.cdf(nodes[None]), self.ccdf(nodes))
        targets = np.broadcast_to(compute_z_scores(levels), (self.draw_count, levels.shape[1]))
        pairs = zip(targets, node_scores, strict=True)
        quantiles = np.array([np.interp(target, scores, nodes) for target, scores in pairs])
        return quantiles if self.has_density else np.ceil(quantiles)

    def pmf(self, points: Array) -> Array:
        return super().pmf(points) if self.has_density else self._mix_likelihoods(points)

    def pdf(self, points: Array) -> Array:
        return self._mix_likelihoods(points) if self.has_density else super().pdf(points)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        if not self.has_density:
            return super().sample(size, generator)
        return self.quantile(generator.random((self.draw_count, size)))

    def _mix_likelihoods(self, points: Array) -> Array:
        return self._weights @ np.exp(self._components.compute_log_likelihoods(points)).T
