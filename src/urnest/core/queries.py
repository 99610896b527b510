"""The methods of `Predictive` that describe the next observation."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from urnest.core.state import State
from urnest.data.space import LABELS, NUMBERS, Space
from urnest.data.validation import check_allocation_size, validate_integer, validate_probabilities
from urnest.distributions.base import Distribution
from urnest.distributions.unseen import NewLabel
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import as_object_array, unwrap_scalar
from urnest.numerics.random import RandomKey, Seed
lazy from urnest.distributions.scipy_export import to_scipy


class DistributionQueries(ABC):
    """Parses a user's points, evaluates the current distribution, and shapes the result."""

    state: State

    @abstractmethod
    def get_distribution(self) -> Distribution: ...

    @abstractmethod
    def create_random_key(self, rng: Seed | RandomKey) -> RandomKey: ...

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    def space(self) -> Space:
        """The space of one observation."""
        return self.state.space

    def logpdf(self, points: Any) -> Any:
        """Evaluate the log density of the continuous part.

        Parameters
        ----------
        points : array_like
            One observation, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The log density at each point.

        Raises
        ------
        InputError
            If the distribution is discrete.
        """
        distribution = self.get_distribution()
        if not distribution.has_density:
            raise InputError(
                f"this predictive ({self.description}) is discrete, so it has no density; use pmf, "
                "or fit with kind='measurements'"
            )
        rows, shape = self.state.space.parse_points(points)
        return unwrap_scalar(distribution.logpdf(rows).reshape(shape))

    def pdf(self, points: Any) -> Any:
        """Evaluate the density of the continuous part.

        Parameters
        ----------
        points : array_like
            One observation, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The density at each point.
        """
        return unwrap_scalar(np.exp(self.logpdf(points)))

    def pmf(self, points: Any) -> Any:
        """Evaluate the probability mass.

        Parameters
        ----------
        points : array_like
            One observation, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The mass of the atom at each point, or zero where there is none.
        """
        rows, shape = self.state.space.parse_points(points)
        masses = self.get_distribution().pmf(self.state.snap_to_atoms(rows))
        return unwrap_scalar(masses.reshape(shape))

    def log_score(self, points: Any) -> Any:
        """Evaluate the log mass at an atom, and the log density elsewhere.

        Parameters
        ----------
        points : array_like
            One observation, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The log score of each point.
        """
        rows, shape = self.state.space.parse_points(points)
        log_scores = self.get_distribution().log_score(self.state.snap_to_atoms(rows))
        return unwrap_scalar(log_scores.reshape(shape))

    def _evaluate_tail(self, points: Any, upper: bool) -> Any:
        rows, shape = NUMBERS.parse_points(points)
        cdf, sf = self.get_distribution().cdf_sf(self.state.snap_to_atoms(rows))
        return unwrap_scalar((sf if upper else cdf).reshape(shape))

    def cdf(self, points: Any) -> Any:
        """Evaluate the distribution function, P(X ≤ point).

        Parameters
        ----------
        points : array_like
            One number, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The probability at each point.
        """
        return self._evaluate_tail(points, upper=False)

    def ccdf(self, points: Any) -> Any:
        """Evaluate P(X > point), with full relative precision far into the tail.

        Parameters
        ----------
        points : array_like
            One number, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The probability at each point.
        """
        return self._evaluate_tail(points, upper=True)

    def icdf(self, levels: Any) -> Any:
        """Evaluate the quantile function.

        Parameters
        ----------
        levels : array_like
            Probabilities from 0 to 1.

        Returns
        -------
        float or numpy.ndarray
            The least value at which `cdf` reaches each level.
        """
        rows, shape = NUMBERS.parse_points(validate_probabilities(levels))
        return unwrap_scalar(self.get_distribution().inverse_cdf(rows, 1 - rows).reshape(shape))

    def mean(self) -> Any:
        """Compute the mean of the next observation.

        Returns
        -------
        float or numpy.ndarray
            The mean; for angles, the mean direction.
        """
        mean = self.get_distribution().mean()
        if np.isnan(mean).any():
            raise InputError("the mean is undefined, because the base has none")
        return unwrap_scalar(mean)

    def prob_new(self) -> float:
        """Compute the probability that the next label has not been observed.

        Returns
        -------
        float
            The mass of the base `Unseen()`.
        """
        if self.space != LABELS:
            raise InputTypeError(
                "prob_new is for labels; fit with kind='labels' or the base Unseen()"
            )
        return math.exp(self.get_distribution().logpdf(as_object_array([NewLabel()]))[0])

    def sample(self, size: int | tuple[int, ...] | None = None, rng: Seed = None) -> Any:
        """Draw independent values of the next observation.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the sample. By default, one bare value.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        object or numpy.ndarray
            The sample.
        """
        lengths = () if size is None else size if isinstance(size, tuple) else (size,)
        shape = tuple(validate_integer(length, "size", 0) for length in lengths)
        check_allocation_size(math.prod(shape + self.space.shape), "this sample")
        generator = self.create_random_key(rng).derive("sample").create_generator()
        values = self.get_distribution().sample(math.prod(shape), generator)
        return unwrap_scalar(values.reshape(shape + self.space.shape))

    def to_scipy(self) -> Any:
        """Convert the current distribution for SciPy.

        Returns
        -------
        scipy.stats frozen distribution
            A continuous or a discrete distribution, which later updates do not change.
        """
        return to_scipy(self.get_distribution())
