"""A mixture of multivariate t distributions, fitted by expectation-maximisation (EM)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from urnest.core.registry import register
from urnest.numerics.arrays import as_float_array
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.rules.multivariate.mixture_jit import add_moments, compute_scale_factors, run_e_step

_KMEANS_ITERATION_COUNT = 5
_EM_TOLERANCE = 1e-3
"""EM stops when the mean log density changes by less than this."""
_PRIOR_COUNT = 0.5
"""Added to each component's count, so that an empty component keeps some weight."""


def _run_kmeans(values: Array, cluster_count: int, generator: np.random.Generator) -> Array:
    """Return indicators of shape (clusters, rows), from a few of Lloyd's iterations."""
    centers = values[generator.choice(len(values), cluster_count, replace=False)]
    for _ in range(_KMEANS_ITERATION_COUNT if cluster_count > 1 else 1):
        nearest = ((centers**2).sum(axis=1) / 2 - values @ centers.T).argmin(axis=1)
        indicators = (nearest == np.arange(cluster_count)[:, None]).astype(np.float64)
        centers = indicators @ values / (indicators.sum(axis=1, keepdims=True) + 1e-9)
    return indicators


@register("StudentMixture")
@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Sufficient statistics with a row for each component, so that an update is a sum."""

    counts: Array
    """Σ r, where r is an observation's responsibility."""
    weights: Array
    """Σ r u, where u is its latent precision."""
    sums: Array
    """Σ r u x."""
    squares: Array
    """Σ r u x xᵀ."""
    min_variances: Array
    """Added to each column's variance, so that no component collapses on tied values."""
    dof: float
    shrinkage: float
    """The weight, in observations, of the pooled scale matrix in each component's."""

    @classmethod
    def from_kmeans(
        cls,
        values: Array,
        component_count: int,
        min_variances: Array,
        dof: float,
        shrinkage: float,
        generator: np.random.Generator,
    ) -> StudentMixture:
        """Return the mixture with a component for each k-means cluster."""
        indicators = _run_kmeans(values, component_count, generator)
        dimension = values.shape[1]
        zeros = np.zeros(component_count)
        sums = np.zeros((component_count, dimension))
        squares = np.zeros((component_count, dimension, dimension))
        empty = cls(zeros, zeros, sums, squares, min_variances, dof, shrinkage)
        return empty.add_rows(values, indicators, np.ones_like(indicators))

    def add_rows(
        self, values: Array, responsibilities: Array, precisions: Array, decay: float = 1.0
    ) -> StudentMixture:
        """Return the mixture with the statistics of `values`, plus the current ones × `decay`."""
        row_weights = responsibilities * precisions
        sums = decay * self.sums
        squares = decay * self.squares
        add_moments(as_float_array(values), row_weights, sums, squares)
        counts = decay * self.counts + responsibilities.sum(axis=1)
        weights = decay * self.weights + row_weights.sum(axis=1)
        return StudentMixture(
            counts, weights, sums, squares, self.min_variances, self.dof, self.shrinkage
        )

    @cached_property
    def _parameters(self) -> tuple[Array, Array, Array]:
        """The log weights, the centres, and the Cholesky factors of the scale matrices."""
        centers = self.sums / (self.weights[:, None] + 1e-9)
        scatters = self.squares - self.sums[:, :, None] * centers[:, None]
        factors = compute_scale_factors(
            as_float_array(self.counts),
            scatters,
            as_float_array(self.min_variances),
            float(self.shrinkage),
        )
        counts = self.counts + _PRIOR_COUNT
        return np.log(counts / counts.sum()), centers, factors

    def run_e_step(self, values: Array) -> tuple[Array, Array, Array]:
        """Return the rows' log densities, and each component's responsibilities and precisions."""
        return run_e_step(as_float_array(values), *self._parameters, float(self.dof))

    def logpdf(self, values: Array) -> Array:
        return self.run_e_step(values)[0]

    def run_em(self, values: Array, max_iteration_count: int) -> StudentMixture:
        """Return the mixture refitted to `values`, starting from this one."""
        mixture = self
        previous_score = -np.inf
        for _ in range(max_iteration_count):
            log_densities, responsibilities, precisions = mixture.run_e_step(values)
            # Rescaling the precisions towards a mean of one makes EM converge much sooner.
            counts = responsibilities.sum(axis=1)
            mean_precisions = np.vecdot(responsibilities, precisions) / (counts + 1e-300)
            precisions /= np.sqrt(mean_precisions + 1e-300)[:, None]
            mixture = mixture.add_rows(values, responsibilities, precisions, decay=0.0)
            score = log_densities.sum() / len(log_densities)
            if abs(score - previous_score) < _EM_TOLERANCE:
                break
            previous_score = score
        return mixture

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        log_weights, centers, factors = self._parameters
        components = sample_categorical(np.exp(log_weights), size, generator)
        rows = generator.normal(size=(size, centers.shape[1]))
        rows /= np.sqrt(generator.chisquare(self.dof, (size, 1)) / self.dof)
        for index, (center, factor) in enumerate(zip(centers, factors, strict=True)):
            is_member = components == index
            rows[is_member] = center + rows[is_member] @ factor.T
        return rows

    def _compute_reordered_factors(self, columns: Array) -> Array:
        """Return the Cholesky factors of the scale matrices of `columns`, in that order."""
        roots = self._parameters[2][:, columns]
        return as_float_array(np.linalg.cholesky(roots @ roots.mT))

    def run_marginal_e_step(self, values: Array, mask: Array) -> tuple[Array, Array, Array]:
        """As `run_e_step`, for `values` of only the columns in `mask`."""
        log_weights, centers, _ = self._parameters
        factors = self._compute_reordered_factors(np.flatnonzero(mask))
        return run_e_step(
            as_float_array(values),
            log_weights,
            as_float_array(centers[:, mask]),
            factors,
            float(self.dof),
        )

    def sample_conditional(
        self, values: Array, is_given: Array, generator: np.random.Generator
    ) -> Array:
        """Return `values` with the columns that are not given drawn conditional on the others."""
        responsibilities = self.run_marginal_e_step(values[:, is_given], is_given)[1]
        components = (responsibilities.cumsum(axis=0)[:-1] < generator.random(len(values))).sum(
            axis=0
        )
        given_count = int(is_given.sum())
        columns = np.argsort(~is_given, kind="stable")
        factors = self._compute_reordered_factors(columns)
        samples = np.empty_like(values)
        for index, center in enumerate(self._parameters[1][:, columns]):
            rows = np.flatnonzero(components == index)
            # With the given columns first, their whitened coordinates depend on no others.
            whitened = np.linalg.solve(factors[index], (values[np.ix_(rows, columns)] - center).T).T
            distances = (whitened[:, :given_count] ** 2).sum(axis=1, keepdims=True)
            chi_squares = generator.chisquare(self.dof + given_count, (len(rows), 1))
            noise = generator.normal(size=(len(rows), len(columns) - given_count))
            whitened[:, given_count:] = noise * np.sqrt((self.dof + distances) / chi_squares)
            samples[np.ix_(rows, columns)] = center + whitened @ factors[index].T
        return samples
