"""A Gaussian process with fixed hyperparameters, fitted by Laplace's approximation.

The function is a penalised combination of a constant, the columns, and Matérn kernels at inducing
points. The inducing points keep the cost linear in the number of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from urnest.core.registry import register
from urnest.core.state import check_saved_shape
from urnest.numerics.jit import Array
from urnest.numerics.linear import compute_matern_kernel
from urnest.numerics.threads import map_parallel
lazy from urnest.numerics.blas import limit_blas_threads

_CHUNK_SIZE = 512
"""Rows in one parallel task."""
_MAX_GRAM_CHUNK_COUNT = 32
"""Bounds the memory of the partial Gram matrices."""
_PIVOT_TOLERANCE = 1e-5
"""An inducing point is dropped if the others leave less than this of its prior variance."""
_INTERCEPT_SCALE = 3.0
"""The prior standard deviation of the constant, in amplitudes."""
_LINEAR_SCALE = 0.5
"""The prior standard deviation of the linear term, in amplitudes."""
_MAX_NEWTON_STEP_COUNT = 30
_NEWTON_TOLERANCE = 0.05
"""Newton's method stops when a step gains fewer nats than this."""


class LikelihoodTerms(NamedTuple):
    """Each row's log likelihood, and its derivatives with respect to the function's value."""

    log_likelihoods: Array
    gradients: Array
    curvatures: Array
    """The negated second derivatives, or their expectations."""


type Likelihood = Callable[[Array, Array], LikelihoodTerms]
"""Takes the function's values at some rows, and the indices of those rows."""


def create_normal_likelihood(targets: Array, variances: Array) -> Likelihood:
    """Return the likelihood of the mean of normal `targets` with known `variances`."""

    def compute_terms(means: Array, indices: Array) -> LikelihoodTerms:
        residuals = targets[indices] - means
        precisions = 1 / variances[indices]
        return LikelihoodTerms(-(residuals**2) * precisions / 2, residuals * precisions, precisions)

    return compute_terms


def map_chunks[Output](
    function: Callable[[slice], Output], row_count: int, chunk_size: int = _CHUNK_SIZE
) -> list[Output]:
    """Apply `function` to slices of the rows in parallel. The thread count changes no slice."""
    starts = range(0, max(row_count, 1), chunk_size)
    chunks = [slice(start, start + chunk_size) for start in starts]
    with limit_blas_threads():
        return map_parallel(function, chunks, 1000 * chunk_size)


@register("MaternBasis")
@dataclass(frozen=True, eq=False)
class MaternBasis:
    """Basis functions whose coefficients are independent under the prior."""

    inverse_length_scales: Array
    inducing_points: Array
    """In units of the length scales."""
    inverse_factor: Array
    """The inverse Cholesky factor of the kernel matrix of the inducing points."""

    @classmethod
    def create(cls, inducing_points: Array, inverse_length_scales: Array) -> MaternBasis:
        scaled = inducing_points * inverse_length_scales
        kernel = compute_matern_kernel(scaled, scaled)
        factor, pivots, rank, _ = lapack.dpstrf(kernel, _PIVOT_TOLERANCE, lower=1)
        inverse_factor = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0])
        return cls(inverse_length_scales, scaled[pivots[:rank] - 1], inverse_factor)

    def evaluate(self, rows: Array) -> Array:
        """Return the design matrix: the constant, the linear terms, and then the kernel terms."""
        scales = self.inverse_length_scales
        scaled = rows * scales
        expected_shape = (len(self.inverse_factor), scaled.shape[1])
        check_saved_shape("inducing_points", self.inducing_points, expected_shape)
        kernel_start = 1 + rows.shape[1]
        matrix = np.empty((len(rows), kernel_start + len(self.inducing_points)))
        matrix[:, 0] = _INTERCEPT_SCALE
        matrix[:, 1:kernel_start] = _LINEAR_SCALE * scaled / np.sqrt(scales @ scales + 1e-300)

        def fill_kernel_terms(chunk: slice) -> None:
            kernel = compute_matern_kernel(scaled[chunk], self.inducing_points)
            np.matmul(kernel, self.inverse_factor.T, out=matrix[chunk, kernel_start:])

        map_chunks(fill_kernel_terms, len(rows))
        return matrix


@register("LaplaceFit")
@dataclass(frozen=True, eq=False)
class LaplaceFit:
    """The normal approximation of the posterior of a basis's coefficients."""

    basis: MaternBasis
    amplitude: float
    coefficients: Array
    precision_factor: Array
    """The lower Cholesky factor of the coefficients' precision matrix."""
    log_evidence: float

    @cached_property
    def covariance_factor(self) -> Array:
        """Maps standard normal vectors to errors of the coefficients."""
        return lapack.dtrtri(self.precision_factor, lower=1)[0]

    def predict(self, matrix: Array) -> tuple[Array, Array]:
        """Return the function's mean and variance at each row of a design matrix."""
        loadings = matrix @ self.covariance_factor.T
        # Far from the inducing points, the basis omits a part of the prior variance.
        kernel_terms = matrix[:, 1 + len(self.basis.inverse_length_scales) :]
        omitted_variance = self.amplitude**2 * (1 - np.vecdot(kernel_terms, kernel_terms)).clip(0)
        return matrix @ self.coefficients, np.vecdot(loadings, loadings) + omitted_variance

    def sample(self, rows: Array, draw_count: int, generator: np.random.Generator) -> Array:
        """Return draws of the function, of shape (draws, rows)."""
        noise = generator.normal(size=(len(self.coefficients), draw_count))
        coefficients = self.coefficients + noise.T @ self.covariance_factor
        return coefficients @ self.basis.evaluate(rows).T


class Design:
    """A basis at the rows with the given `indices`, to be fitted with several amplitudes."""

    def __init__(self, basis: MaternBasis, rows: Array, indices: Array) -> None:
        self._basis = basis
        self._indices = indices
        self._matrix = basis.evaluate(rows[indices])
        self._curvatures = np.empty(0)
        self._gram_matrix = np.empty(0)

    def _compute_gram_matrix(self, curvatures: Array) -> Array:
        """Return Xᵀ diag(curvatures) X. It is cached, as most likelihoods' curvatures are fixed."""

        def compute_chunk(chunk: slice) -> Array:
            weighted = self._matrix[chunk] * np.sqrt(curvatures[chunk, None])
            return weighted.T @ weighted

        if not np.array_equal(curvatures, self._curvatures):
            chunk_size = max(_CHUNK_SIZE, len(curvatures) // _MAX_GRAM_CHUNK_COUNT)
            self._gram_matrix = np.sum(map_chunks(compute_chunk, len(curvatures), chunk_size), 0)
            self._curvatures = curvatures
        return self._gram_matrix

    def fit(self, likelihood: Likelihood, amplitude: float, initial: Array | None) -> LaplaceFit:
        """Find the posterior mode by Newton's method, from the `initial` coefficients."""
        size = self._matrix.shape[1]
        penalty = amplitude**-2

        def compute_objective(candidate: Array) -> tuple[float, LikelihoodTerms]:
            terms = likelihood(self._matrix @ candidate, self._indices)
            return terms.log_likelihoods.sum() - penalty * candidate @ candidate / 2, terms

        coefficients = np.zeros(size) if initial is None else initial
        objective, terms = compute_objective(coefficients)
        factored_curvatures = None
        for _ in range(_MAX_NEWTON_STEP_COUNT):
            if factored_curvatures is None or not np.array_equal(
                terms.curvatures, factored_curvatures
            ):
                factored_curvatures = terms.curvatures
                precision = self._compute_gram_matrix(terms.curvatures) + penalty * np.eye(size)
                factor = np.linalg.cholesky(precision)
            gradient = self._matrix.T @ terms.gradients - penalty * coefficients
            step = lapack.dpotrs(factor.T, gradient)[0]
            previous_objective = objective
            objective, terms = compute_objective(coefficients + step)
            while objective < previous_objective - 1e-9:
                step /= 2
                objective, terms = compute_objective(coefficients + step)
            coefficients = coefficients + step
            if objective - previous_objective < _NEWTON_TOLERANCE:
                break
        log_evidence = objective - np.log(np.diag(factor)).sum() - size * np.log(amplitude)
        return LaplaceFit(self._basis, amplitude, coefficients, factor, log_evidence)
