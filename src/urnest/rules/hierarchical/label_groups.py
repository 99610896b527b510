"""Groups of labels: each is a Pólya urn whose base is the pooled predictive."""

import numpy as np

from urnest.core.predictive import Predictive
from urnest.data.labels import factorize
from urnest.data.observations import Observations
from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.unseen import NewLabel
from urnest.numerics.arrays import as_object_array, concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.rules.hierarchical.concentration import count_pairs, weigh_concentrations

_CONCENTRATIONS = np.geomspace(0.1, 1e5, 49)
"""They have equal prior probabilities."""


class LabelGroups:
    """The fit to `rows`, whose `groups` are codes from 0, given the `pooled` predictive."""

    def __init__(self, pooled: Predictive, rows: Observations) -> None:
        assert rows.groups is not None
        self._base = pooled.get_distribution()
        codes = factorize(rows.values)[1]
        self._labels = rows.values[np.unique(codes, return_index=True)[1]]
        if (finite := self._base.as_finite()) is not None:
            self._labels = finite.labels
            codes = finite.get_indices(rows.values)
        self._masses = self._base.pmf(self._labels)
        _, label_codes, counts = count_pairs(rows.groups, codes, rows.counts)
        self._sizes = np.bincount(rows.groups, rows.counts).astype(np.float64)
        self._weights = weigh_concentrations(
            _CONCENTRATIONS, self._sizes, counts, self._masses[label_codes]
        )
        self.parameters = {"concentration": float(np.exp(self._weights @ np.log(_CONCENTRATIONS)))}

    def needs_refit(self, values: Array) -> bool:
        return False

    def create_distribution(self, rows: Observations) -> Distribution:
        """Return the distribution of the next label of a group with `rows`."""
        if not rows:
            return self._base
        weight = float(self._weights @ (rows.size / (rows.size + _CONCENTRATIONS)))
        labels, _, counts = self._count_labels(rows)
        if (finite := self._base.as_finite()) is not None and len(labels) == len(finite.labels):
            return finite.with_masses((1 - weight) * finite.masses + weight * counts / rows.size)
        own = FiniteDistribution(labels, counts / rows.size, self._base.space)
        return MixtureDistribution([1 - weight, weight], [self._base, own])

    def _count_labels(self, rows: Observations) -> tuple[Array, Array, Array]:
        """Return the pooled labels and any new ones of `rows`, their base masses and counts."""
        values = concatenate_values([self._labels, rows.values])
        codes = factorize(values)[1]
        labels = values[np.unique(codes, return_index=True)[1]]
        counts = np.bincount(codes[len(self._labels) :], rows.counts, len(labels))
        return labels, np.pad(self._masses, (0, len(labels) - len(self._masses))), counts

    def sample_measures(
        self, rows: Observations, draw_count: int, random_key: RandomKey
    ) -> RandomMeasures:
        """Draw the distribution of a group with `rows`, and of its base and concentration."""
        labels, masses, counts = self._count_labels(rows)
        if not self._base.is_finite:
            labels = concatenate_values([labels, as_object_array([NewLabel()])])
            masses = np.append(masses, max(1 - masses.sum(), 0))
            counts = np.append(counts, 0)
        check_allocation_size(4 * draw_count * len(labels), f"draws of {len(labels):,} labels")
        indices = sample_categorical(self._weights, draw_count, random_key.create_generator())
        grid = _CONCENTRATIONS[:, None]
        # A group is worth at most concentration + 1 observations of the base.
        base_sizes = (self._sizes * (grid + 1) / (grid + self._sizes)).sum(axis=1)
        bases = random_key.derive("base").sample_dirichlet(
            base_sizes[indices, None] * masses, draw_count
        )
        weights = random_key.derive("group").sample_dirichlet(
            grid[indices] * bases + counts, draw_count
        )
        return AtomicMeasures(labels[None], weights)
