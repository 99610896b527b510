"""Two-parameter families for the number of species with each rate λ.

A family gives the expected numbers f_k of species that are seen k times, up to a common factor.
For a further sample of t times the size, it gives the new species and the unseen mass.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from urnest.numerics.jit import Array

_LOG_RATES = np.concatenate([np.arange(-22, -5, 0.25), np.arange(-5, 5.0, 0.08)])
"""The quadrature nodes, which are denser where the counts are informative."""


class Family(ABC):
    """`parameters` has a row of two for each draw, with a uniform prior within `bounds`."""

    bounds: tuple[tuple[float, float], tuple[float, float]]
    log_prior = 0.0

    @abstractmethod
    def compute_log_frequencies(self, parameters: Array, max_count: int) -> Array:
        """Return log(f_k / f_1), with a column for each k from 1 to `max_count`."""

    @abstractmethod
    def compute_new_species(self, parameters: Array, size_ratios: Array) -> Array:
        """Return the expected new species over f_1, with a column for each t."""

    @abstractmethod
    def compute_unseen_decay(self, parameters: Array, size_ratios: Array) -> Array:
        """Return the factor on the unseen mass, for one t in each row."""


class GeneralizedGamma(Family):
    """λ^(−1−d) e^(−bλ): the Pitman–Yor family, from equal rates through log-series to power laws.

    The parameters are log(2 f_2 / f_1) and q = 1 / (1 + b).
    """

    bounds = (-6.0, 4.0), (0.0, 1.15)

    def compute_log_frequencies(self, parameters: Array, max_count: int) -> Array:
        log_singleton_rate, q = np.hsplit(parameters, 2)
        k = np.arange(1, max_count)
        ratios = (np.exp(log_singleton_rate) + (k - 1) * q) / (k + 1)
        return np.pad(np.log(ratios).cumsum(axis=1), ((0, 0), (1, 0)))

    def compute_new_species(self, parameters: Array, size_ratios: Array) -> Array:
        log_singleton_rate, q = np.hsplit(parameters, 2)
        scaled_discount = q - np.exp(log_singleton_rate) + 1e-13
        return np.expm1(scaled_discount / q * np.log1p(q * size_ratios)) / scaled_discount

    def compute_unseen_decay(self, parameters: Array, size_ratios: Array) -> Array:
        log_singleton_rate, q = parameters.T
        return np.exp(-np.exp(log_singleton_rate) / q * np.log1p(q * size_ratios))


class EqualRates(GeneralizedGamma):
    """Nearly equal rates, as of random identifiers: a boundary case with a separate prior mass."""

    bounds = (-6.0, 4.0), (0.0, 0.01)
    log_prior = -0.7


class Quadrature:
    """Nodes of log λ, and how a species with each rate is counted.

    Among T units, a species is in each with probability p = 1 − exp(−λ / T), and its count is
    binomial. Infinitely many units give the Poisson count of individuals.
    """

    def __init__(self, log_rates: Array, unit_count: float = math.inf) -> None:
        self.log_rates = log_rates
        self.unit_count = unit_count
        self.rates = np.exp(log_rates)
        self.scaled_odds = self.rates
        """T p / (1 − p), which is the ratio of the probabilities of the counts 1 and 0."""
        if unit_count < math.inf:
            self.scaled_odds = unit_count * np.expm1(self.rates / unit_count)
        self.log_singleton_weights = np.log(self.scaled_odds * np.gradient(log_rates)) - self.rates


class QuadratureFamily(Family):
    """A family without closed forms, which is integrated over the nodes of a `Quadrature`."""

    def __init__(self, quadrature: Quadrature) -> None:
        self._quadrature = quadrature

    @abstractmethod
    def _compute_log_intensity(self, parameters: Array, log_rates: Array) -> Array:
        """Return the log number of species per unit of log rate."""

    def compute_singleton_weights(self, parameters: Array) -> Array:
        """Return the distribution of a singleton's rate over the nodes."""
        log_intensity = self._compute_log_intensity(parameters, self._quadrature.log_rates)
        log_weights = log_intensity + self._quadrature.log_singleton_weights
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def compute_log_frequencies(self, parameters: Array, max_count: int) -> Array:
        k = np.arange(max_count)
        powers = self._quadrature.scaled_odds[:, None] ** k
        moments = self.compute_singleton_weights(parameters) @ powers
        return np.log(moments) + np.log((1 - k / self._quadrature.unit_count) / (k + 1)).cumsum()

    def compute_new_species(self, parameters: Array, size_ratios: Array) -> Array:
        detection_probabilities = -np.expm1(-np.outer(self._quadrature.rates, size_ratios))
        weights = self.compute_singleton_weights(parameters)
        return weights @ (detection_probabilities / self._quadrature.scaled_odds[:, None])

    def compute_unseen_decay(self, parameters: Array, size_ratios: Array) -> Array:
        rates = self._quadrature.rates
        weights = self.compute_singleton_weights(parameters)
        weights *= np.exp(-rates / self._quadrature.unit_count)  # T p / scaled_odds
        return (weights * np.exp(-np.outer(size_ratios, rates))).sum(axis=1) / weights.sum(axis=1)


class TiltedPowerLaw(QuadratureFamily):
    """`GeneralizedGamma` by quadrature, because its closed forms need Poisson counts."""

    bounds = (-4.0, 3.0), (0.02, 1.0)
    log_prior = -1.5
    """The others predict real tables slightly better, but only this one has nearly equal rates."""

    def _compute_log_intensity(self, parameters: Array, log_rates: Array) -> Array:
        log_singleton_rate, q = np.hsplit(parameters, 2)
        return (np.exp(log_singleton_rate) / q - 1) * log_rates - (1 / q - 1) * np.exp(log_rates)


class LogNormal(QuadratureFamily):
    """A log-quadratic intensity. The parameters are a location and the root of the curvature.

    The location is the slope at low curvature, and the mode at high curvature.
    """

    bounds = (-5.0, 4.0), (0.0, 1.2)

    def _compute_log_intensity(self, parameters: Array, log_rates: Array) -> Array:
        location, root_curvature = np.hsplit(parameters, 2)
        curvature = root_curvature**2
        return location * (1 + 2 * curvature) * log_rates - curvature * log_rates**2


class Zipf(QuadratureFamily):
    """A power law above a minimum rate. The parameters are that rate's log, and the exponent."""

    bounds = (-6.0, 2.0), (0.3, 1.8)

    def _compute_log_intensity(self, parameters: Array, log_rates: Array) -> Array:
        log_min_rate, exponent = np.hsplit(parameters, 2)
        soft_cutoff = np.logaddexp(0, (log_min_rate - log_rates) / 0.1)
        return -exponent * log_rates - soft_cutoff


_POISSON_QUADRATURE = Quadrature(_LOG_RATES)
POISSON_FAMILIES = (
    GeneralizedGamma(),
    EqualRates(),
    LogNormal(_POISSON_QUADRATURE),
    Zipf(_POISSON_QUADRATURE),
)
