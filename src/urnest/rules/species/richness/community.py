"""The interface of a model of unseen species, and the effort and diversity that follow from it."""

from abc import ABC, abstractmethod

import numpy as np
lazy from scipy.special import digamma

from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.roots import bisect_bracket
from urnest.rules.species.richness.frequencies import Frequencies

_MAX_UNPOOLED_COUNT = 40
"""Larger counts are pooled into classes, so that the cost does not grow with the sample."""
_CLASSES_PER_LOG_UNIT = 25
_MAX_UNSEEN_SPECIES = 1e12
"""Without a bound, the unseen species of some models would have infinite entropy."""
_MAX_LOG10_EFFORT = 18.0
_BISECTION_STEP_COUNT = 16
"""These give the effort to a relative error of 0.07%."""


class Community(ABC):
    """Posterior draws of a community. A species' rate is its expected count at this sample size."""

    description: str

    def __init__(self, frequencies: Frequencies, draw_count: int, random_key: RandomKey) -> None:
        self.frequencies = frequencies
        self.draw_count = draw_count
        self.random_key = random_key

    @abstractmethod
    def sample_unseen_mass(self) -> Array:
        """Return the total proportion of the unseen species. Every call gives the same draws."""

    @abstractmethod
    def compute_unseen_decay(self, sizes: Array) -> Array:
        """Return the expected factor on the unseen mass, for one further size in each draw."""

    @abstractmethod
    def sample_new_species(self, sizes: Array) -> Array:
        """Return the number of new species, with a column for each further sample size."""

    @abstractmethod
    def sample_diversity(self) -> tuple[Array, Array]:
        """Return Shannon's entropy and Simpson's 1 − Σp²."""

    def sample_effort(self, coverage: float) -> Array:
        """Return the further sample size that gives `coverage`; it is infinite beyond 10^18."""
        unseen_mass = self.sample_unseen_mass()
        _, log_sizes = bisect_bracket(
            lambda exponents: (
                unseen_mass * self.compute_unseen_decay(10**exponents) <= 1 - coverage
            ),
            np.full(self.draw_count, -1.0),
            np.full(self.draw_count, _MAX_LOG10_EFFORT),
            _BISECTION_STEP_COUNT,
        )
        sizes = np.where(log_sizes < _MAX_LOG10_EFFORT, np.ceil(10**log_sizes), np.inf)
        return np.where(unseen_mass <= 1 - coverage, 0.0, sizes)


class AbundanceCommunity(Community):
    """A community of independent individuals, whose diversity follows from the species' rates."""

    @abstractmethod
    def compute_rate_posteriors(self, counts: Array) -> tuple[Array, Array]:
        """Return the Gamma shape and scale of the rate of a species with each count, by draw."""

    @abstractmethod
    def compute_unseen_concentration(self) -> Array:
        """Return the unseen species' total rate, in units of a singleton's Gamma scale."""

    def sample_diversity(self) -> tuple[Array, Array]:
        """Return Shannon's entropy and Simpson's 1 − Σp², from between and within classes."""
        counts = self.frequencies.counts
        species_counts = self.frequencies.species_counts
        pooled_keys = _MAX_UNPOOLED_COUNT + 1 + np.floor(_CLASSES_PER_LOG_UNIT * np.log(counts))
        class_keys = np.where(counts <= _MAX_UNPOOLED_COUNT, counts, pooled_keys)
        _, classes = np.unique(class_keys, return_inverse=True)
        sizes = np.bincount(classes, species_counts)
        totals = np.bincount(classes, species_counts * counts)
        means = totals / sizes
        # These two correct for the unequal counts within a class.
        log_ratios = np.log(counts / means[classes])
        entropy_offsets = np.bincount(classes, species_counts * counts * log_ratios) / totals
        square_factors = np.bincount(classes, species_counts * counts**2) / (totals * means)

        generator = self.random_key.derive("diversity").create_generator()
        shapes, scales = self.compute_rate_posteriors(means)
        class_rates = generator.gamma(sizes * shapes) * scales + 1e-300
        unseen_mass = self.sample_unseen_mass()
        masses = class_rates / class_rates.sum(axis=1, keepdims=True) * (1 - unseen_mass[:, None])
        # Within a class the proportions are Dirichlet, and their entropy is approximately normal.
        entropies = digamma(sizes * shapes + 1) - digamma(shapes + 1) - entropy_offsets
        entropy_sds = np.sqrt(0.4 * (sizes - 1)) / (sizes * shapes + 1)
        entropies += entropy_sds * generator.normal(size=entropies.shape)
        squares = (shapes + 1) / (sizes * shapes + 1) * square_factors

        # The rate of an unseen individual's species has the distribution of a singleton's.
        singleton_shape = self.compute_rate_posteriors(np.ones(1))[0][:, 0]
        concentration = self.compute_unseen_concentration()
        unseen_entropy = digamma(concentration + 1) - digamma(singleton_shape)
        unseen_entropy = unseen_entropy.clip(0, np.log(_MAX_UNSEEN_SPECIES))
        unseen_squares = np.minimum(singleton_shape / (concentration + 1), 1)

        masses = np.column_stack([masses, unseen_mass]) + 1e-300
        entropies = np.column_stack([entropies.clip(0), unseen_entropy])
        squares = np.column_stack([squares, unseen_squares])
        shannon = (masses * (entropies - np.log(masses))).sum(axis=1)
        simpson = 1 - (masses**2 * squares).sum(axis=1)
        return shannon, simpson
