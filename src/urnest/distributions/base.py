"""`Distribution`, the interface of a fixed distribution, and its finite case."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from urnest.data.conversion import as_array
from urnest.data.labels import factorize
from urnest.data.space import LABELS, NUMBERS, Space
from urnest.distributions.quadrature import build_normal_quadrature
from urnest.distributions.quantiles import LEVEL_TOLERANCE, invert_cdf
from urnest.errors import InputTypeError, InvalidMass
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.numerics.special import compute_z_scores, normal_cdf

_NO_CUTS = np.empty(0)
_SUPPORT_SAMPLE_SIZE = 4096
"""The size of the sample that represents a distribution without a quantile function."""
_TOTAL_MASS_TOLERANCE = 1e-9


def build_unordered_error(quantity: str) -> InputTypeError:
    """Return the error for a `quantity` that labels and vectors do not have."""
    return InputTypeError(
        f"{quantity} needs observations that are single numbers; for labels, use pmf"
    )


class Distribution:
    """Atoms plus a diffuse part. Methods take validated points, and return one row per point.

    Attributes
    ----------
    space : Space
        The space of one value.
    has_density : bool
        Whether the diffuse part has a density. With `is_finite`, it is that before rounding.
    is_finite : bool
        Whether all the mass is on the `FiniteDistribution` that `as_finite` returns.
    period : float or None
        The length of the circle, for angles.
    """

    space: Space = NUMBERS
    has_density = False
    is_finite = False
    period: float | None = None

    def pmf(self, points: Array) -> Array:
        """Return the mass at each point.

        Parameters
        ----------
        points : ndarray
            Validated values, one per row.

        Returns
        -------
        ndarray
            Zero where the point is not an atom.
        """
        return np.zeros(len(points))

    def logpdf(self, points: Array) -> Array:
        """Return the log density of the diffuse part.

        Parameters
        ----------
        points : ndarray
            Validated values, one per row.

        Returns
        -------
        ndarray
            −∞ outside the support of that part.
        """
        return np.full(len(points), -np.inf)

    def log_score(self, points: Array) -> Array:
        """Return the log mass at atoms, and the log density elsewhere.

        Parameters
        ----------
        points : ndarray
            Validated values, one per row.

        Returns
        -------
        ndarray
            One log score per point.
        """
        masses = self.pmf(points)
        return np.where(masses > 0, safe_log(masses), self.logpdf(points))

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        """Return P(X ≤ point) and P(X > point)."""
        raise build_unordered_error("a distribution function")

    def inverse_cdf(self, cdf: Array, sf: Array, /) -> Array:
        """Return the quantiles at the levels `cdf`. `sf` is 1 − `cdf`, to relative precision."""
        return invert_cdf(self.cdf_sf, cdf, sf)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        """Return independent samples.

        Parameters
        ----------
        size : int
            The number of samples.
        generator : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray
            One sample per row.
        """
        return self.from_z_scores(generator.standard_normal(size))

    def mean(self) -> Any:
        """Return the mean, or raise `InputTypeError` if the values are labels.

        Returns
        -------
        float or ndarray
            The mean, with the shape of one value.
        """
        values, weights, _ = self.get_quadrature()
        return weights @ values

    def to_z_scores(self, points: Array) -> Array:
        """Return Φ⁻¹ of the CDF."""
        return compute_z_scores(*self.cdf_sf(points))

    def from_z_scores(self, z_scores: Array, /) -> Array:
        """Return the quantiles at the levels Φ(`z_scores`)."""
        return self.inverse_cdf(normal_cdf(z_scores), normal_cdf(-z_scores))

    def get_breakpoints(self) -> Array:
        """Return the z-scores at which the quantile function is not smooth."""
        return np.empty(0)

    def get_quadrature(self, cuts: Array = _NO_CUTS) -> tuple[Array, Array, Array]:
        """Return ascending nodes, their weights, and their cells among the z-scores `cuts`."""
        z_scores, weights, cells = build_normal_quadrature(self.get_breakpoints(), cuts)
        return self.from_z_scores(z_scores), weights, cells

    def get_support_points(self) -> tuple[Array, Array]:
        """Return values and weights that represent this distribution, on any space."""
        if self.space == NUMBERS:
            return self.get_quadrature()[:2]
        values = self.sample(_SUPPORT_SAMPLE_SIZE, np.random.default_rng(0))
        return values, np.full(len(values), 1 / len(values))

    def as_finite(self) -> FiniteDistribution | None:
        """Return this distribution if `is_finite`, and None otherwise."""
        return None

    def tabulate(self, *, allow_truncation: bool = True) -> Distribution:
        """Return a discrete SciPy base as a `FiniteDistribution` if possible, or else `self`.

        With `allow_truncation`, the table omits the values whose mass is negligible.
        """
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # distributions are immutable


class FiniteDistribution(Distribution):
    """Masses on distinct labels, numbers or vectors."""

    is_finite = True

    def __init__(self, labels: Array, masses: Array, space: Space = LABELS) -> None:
        self.labels = labels
        self.masses = masses
        self.space = space

    @classmethod
    def from_mapping(cls, probabilities: Mapping[Any, Any]) -> FiniteDistribution:
        """Validate and convert a user's mapping of label to probability."""
        masses = NUMBERS.parse_rows(list(probabilities.values()))[0]
        total = masses.sum()
        if not (len(masses) and (masses >= 0).all() and abs(total - 1) < _TOTAL_MASS_TOLERANCE):
            minimum = masses.min() if len(masses) else 0
            raise InvalidMass(
                f"a base's probabilities must not be negative, and sum to 1, not {total:g}"
                f" (the minimum is {minimum:g})"
            )
        return cls(as_array(list(probabilities)), masses / total)

    def with_masses(self, masses: Array) -> FiniteDistribution:
        """Return a distribution with other masses, which reuses the index of the labels."""
        clone: FiniteDistribution = FiniteDistribution(self.labels, masses, self.space)
        clone._label_indices = self._label_indices
        return clone

    def as_finite(self) -> Self:
        return self

    @property
    def has_scalar_labels(self) -> bool:
        """Whether each label is a single number."""
        return self.labels.dtype.kind in "biuf" and self.labels.ndim == 1

    @cached_property
    def _label_indices(self) -> dict[Any, int]:
        return {label: index for index, label in enumerate(factorize(self.labels)[0])}

    def get_indices(self, points: Array) -> Array:
        """Return the index of each point among the labels, or −1."""
        indices = self._label_indices
        if points.shape == (1,):
            return np.array([indices.get(points.item(), -1)])
        distinct, codes = factorize(points)
        return np.array([indices.get(label, -1) for label in distinct], np.int64)[codes]

    @cached_property
    def cdf_table(self) -> tuple[Array, Array, Array]:
        """The k ascending atoms with mass, and `cdf` and `sf` after 0, 1, …, k of them."""
        if not self.has_scalar_labels:
            raise build_unordered_error("a distribution function or quantile")
        order = np.argsort(self.labels)
        order = order[self.masses[order] > 0]
        masses = self.masses[order]
        cdf = np.append(0.0, masses.cumsum())
        sf = np.append(masses[::-1].cumsum()[::-1], 0.0)
        return self.labels[order].astype(np.float64), cdf / cdf[-1], sf / sf[0]

    def pmf(self, points: Array) -> Array:
        return np.append(self.masses, 0.0)[self.get_indices(points)]

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        atoms, cdf, sf = self.cdf_table
        ranks = np.searchsorted(atoms, points, side="right")
        return cdf[ranks], sf[ranks]

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        atoms, atom_cdf, _ = self.cdf_table
        return atoms[np.searchsorted(atom_cdf[1:], cdf * (1 - LEVEL_TOLERANCE))]

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self.labels[sample_categorical(self.masses, size, generator)]

    def mean(self) -> Any:
        if self.labels.dtype.kind not in "biuf":
            raise build_unordered_error("a mean")
        return self.masses @ self.labels

    def get_breakpoints(self) -> Array:
        _, cdf, sf = self.cdf_table
        return compute_z_scores(cdf, sf)

    def get_support_points(self) -> tuple[Array, Array]:
        has_mass = self.masses > 0
        return self.labels[has_mass], self.masses[has_mass]
