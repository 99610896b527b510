"""Validation of the copula rule's base, and its map between vectors and independent z-scores."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.special import LOG_SQRT_TWO_PI, MAX_Z_SCORE, compute_z_scores


def validate_continuous_base(base: Base) -> Distribution:
    """Return `base` as a distribution, or raise unless it is univariate and has no atoms."""
    distribution = as_distribution(base)
    if (
        not distribution.has_density
        or distribution.space != NUMBERS
        or distribution.pmf(distribution.from_z_scores(distribution.get_breakpoints())).any()
    ):
        raise InputError(
            "the base of Copula must be a continuous distribution on the line, a list of them, or "
            "a multivariate normal"
        )
    return distribution


def is_vector_base(base: Base) -> bool:
    """Return whether `base` is a list of margins or a SciPy multivariate normal."""
    return isinstance(base, Sequence) or type(base).__name__ == "multivariate_normal_frozen"


class RosenblattTransform(Protocol):
    """Maps points of shape (points, dimension) to z-scores of shape (dimension, points)."""

    dimension: int

    def to_z_scores(self, points: Array) -> tuple[Array, Array]:
        """Return the z-scores of the points, and their log densities under the base."""

    def from_z_scores(self, z_scores: Array) -> Array:
        """Return the points that have these z-scores."""


class _IndependentTransform:
    def __init__(self, margins: Sequence[Base]) -> None:
        self._margins = [validate_continuous_base(margin) for margin in margins]
        self.dimension = len(margins)

    def to_z_scores(self, points: Array) -> tuple[Array, Array]:
        pairs = list(zip(self._margins, points.T, strict=True))
        z_scores = [compute_z_scores(*margin.cdf_sf(column)) for margin, column in pairs]
        log_densities = [margin.logpdf(column) for margin, column in pairs]
        return np.array(z_scores), np.sum(log_densities, axis=0)

    def from_z_scores(self, z_scores: Array) -> Array:
        pairs = zip(self._margins, z_scores, strict=True)
        return np.column_stack([margin.from_z_scores(row) for margin, row in pairs])


class _NormalTransform:
    def __init__(self, mean: Array, covariance: Array) -> None:
        self._mean = mean
        self._cholesky = np.linalg.cholesky(covariance)
        self.dimension = len(mean)

    def to_z_scores(self, points: Array) -> tuple[Array, Array]:
        z_scores = np.linalg.solve(self._cholesky, (points - self._mean).T)
        log_determinant = np.log(np.diag(self._cholesky)).sum()
        log_densities = -(z_scores**2 / 2 + LOG_SQRT_TWO_PI).sum(axis=0) - log_determinant
        return np.ascontiguousarray(z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE)), log_densities

    def from_z_scores(self, z_scores: Array) -> Array:
        return self._mean + (self._cholesky @ z_scores).T


def create_rosenblatt_transform(base: Any) -> RosenblattTransform:
    """Return the transform of a base for which `is_vector_base` holds."""
    if isinstance(base, Sequence):
        if base:
            return _IndependentTransform(base)
    elif base.cov_object.rank == base.dim:
        return _NormalTransform(base.mean, base.cov)
    raise InputError(
        "the base of Copula needs a density on all its coordinates: one or more "
        "margins, or a multivariate normal whose covariance is not singular"
    )
