"""The number of species with each count, and the classical estimates from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from urnest.data.columns import parse_counts
from urnest.data.conversion import as_array
from urnest.data.labels import factorize
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import LABELS, NUMBERS
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import hash_values
from urnest.numerics.special import log_rising_factorials


def _parse_count_vector(values: Any) -> Array:
    rows, shape = NUMBERS.parse_rows(
        list(values.values()) if isinstance(values, Mapping) else values
    )
    if len(shape) > 1:
        raise InputError(
            f"the counts have shape {shape}; add them up to one count for each species"
        )
    return parse_counts(rows, len(rows))


def _parse_frequency_table(frequencies: Any) -> tuple[Array, Array]:
    """Return the counts, and the number of species with each."""
    if isinstance(frequencies, Mapping):
        return _parse_count_vector(list(frequencies)), _parse_count_vector(frequencies)
    table = as_array(frequencies)
    if table.ndim == 2 and table.shape[1] == 2:
        return _parse_count_vector(table[:, 0]), _parse_count_vector(table[:, 1])
    species_counts = _parse_count_vector(table)
    return np.arange(1.0, len(species_counts) + 1), species_counts


@dataclass(frozen=True, eq=False)
class Frequencies:
    """`species_counts[j]` species were each seen `counts[j]` times. The counts ascend."""

    counts: Array
    species_counts: Array
    size_name: ClassVar[str] = "individuals"
    """What `sample_size` counts."""

    @classmethod
    def parse(cls, counts: Any, labels: Any, frequencies: Any, nan_policy: NanPolicy) -> Self:
        """Tabulate the arguments of `species`."""
        if (frequencies is None) == (counts is None and labels is None):
            raise InputError("give counts, labels, labels with counts, or else frequencies")
        multiplicities = None
        if labels is not None:
            observations = Observations.parse(LABELS, labels, nan_policy, counts=counts)
            _, label_indices = factorize(observations.values)
            abundances = np.bincount(label_indices, observations.counts).astype(float)
        elif frequencies is None:
            abundances = _parse_count_vector(counts)
        else:
            abundances, multiplicities = _parse_frequency_table(frequencies)
        distinct, codes = np.unique(abundances, return_inverse=True)
        species_counts = np.bincount(codes, multiplicities, len(distinct)).astype(float)
        is_observed = (distinct > 0) & (species_counts > 0)
        if not is_observed.any():
            raise InputError("the data are empty; at least one individual is needed")
        return cls(distinct[is_observed], species_counts[is_observed])

    @cached_property
    def total_count(self) -> float:
        """The sum of all species' counts."""
        return float(self.counts @ self.species_counts)

    @property
    def sample_size(self) -> float:
        """The number of independent observations, which here are individuals."""
        return self.total_count

    @property
    def richness(self) -> int:
        """The number of observed species."""
        return int(self.species_counts.sum())

    def compute_fingerprint(self) -> int:
        """Return a hash that does not depend on the order or the labels of the rows."""
        return hash_values(self.counts.tobytes(), self.species_counts.tobytes())

    def count_rare_species(self, max_count: int) -> Array:
        """Return f_1, f_2, …: the numbers of species with each count up to `max_count`."""
        is_rare = self.counts <= max_count
        rare_counts = self.counts[is_rare].astype(np.int64)
        return np.bincount(rare_counts, self.species_counts[is_rare], max_count + 1)[1:]

    def estimate_good_turing(self) -> tuple[float, float]:
        """Return the probability of a new species, f_1 / n, and Esty's standard error."""
        f1, f2 = self.count_rare_species(2)
        n = self.total_count
        return f1 / n, math.sqrt(max(f1 + 2 * f2 - f1**2 / n, 0)) / n

    def estimate_chao1(self) -> tuple[float, float]:
        """Return Chao's lower bound for the number of unseen species, and its standard error."""
        f1, f2 = self.count_rare_species(2)
        correction = 1 - 1 / self.sample_size
        if f2:
            ratio = f1 / f2
            variance = f2 * (correction * ratio**2 / 2 + correction**2 * (ratio**3 + ratio**4 / 4))
            return correction * f1 * ratio / 2, math.sqrt(variance)
        unseen = correction * f1 * (f1 - 1) / 2
        total = self.richness + unseen
        variance = unseen + correction**2 * (f1 * (2 * f1 - 1) ** 2 - f1**4 / total) / 4
        return unseen, math.sqrt(max(variance, 0))

    def compute_miss_probabilities(self, sizes: Array, count_offset: int = 0) -> Array:
        """Return the probability that a subsample of each size (row) misses each count (column).

        `count_offset` is added to the counts.
        """
        n = self.sample_size
        counts = self.counts + count_offset
        starts = n - sizes[:, None] - counts + 1
        log_probabilities = log_rising_factorials(starts.clip(1), counts)
        log_probabilities -= log_rising_factorials(n - counts + 1, counts)
        return np.where(starts >= 1, np.exp(log_probabilities), 0.0)

    def compute_rarefaction(self, sizes: Array) -> tuple[Array, Array]:
        """Return the mean number of species in a subsample of each size, and its approximate sd."""
        misses = self.compute_miss_probabilities(sizes)
        variances = self._estimate_subsample_variances(sizes, misses)
        return self.richness - misses @ self.species_counts, np.sqrt(variances.clip(0))

    def _estimate_subsample_variances(self, sizes: Array, misses: Array) -> Array:
        n = self.sample_size
        variances = (misses * (1 - misses)) @ self.species_counts
        # The subsample's size is fixed, so subtract the variance that a random size would explain.
        missed_totals = misses @ (self.species_counts * self.counts)
        return variances - missed_totals**2 * sizes / (n * np.maximum(n - sizes, 1))

    def estimate_sampling_variances(self, increments: Array) -> Array:
        """Return the jackknife variance of sums over species, Σ g(count), one for each row.

        `increments` holds g(k) − g(k − 1), with a column for each of `counts`.
        """
        totals = self.species_counts * self.counts
        return (increments**2 @ totals - (increments @ totals) ** 2 / self.sample_size).clip(0)
