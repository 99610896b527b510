"""Which species occur in which sampling units, and the variance that the units show."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
lazy from scipy import sparse

from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import hash_values
from urnest.rules.species.richness.frequencies import Frequencies


@dataclass(frozen=True, eq=False)
class Incidences(Frequencies):
    """Frequencies in which a species' count is the number of units that contain it."""

    unit_count: int
    unit_indices: Array
    """The unit of each incidence, which is a distinct pair of a unit and a species."""
    count_indices: Array
    """For each incidence, the index in `counts` of its species' count."""
    size_name: ClassVar[str] = "units"

    @classmethod
    def tabulate(cls, species_codes: Array, unit_codes: Array, is_present: Array) -> Self:
        """Tabulate rows of non-negative codes. A row that is not present only declares its unit."""
        is_unit = np.bincount(unit_codes) > 0
        unit_count = int(is_unit.sum())
        if unit_count < 2:
            raise InputError(f"at least 2 sampling units are needed, but there is {unit_count}")
        if not is_present.any():
            raise InputError("no unit has a species; at least one positive count is needed")
        unit_indices = (is_unit.cumsum() - 1)[unit_codes[is_present]]
        pairs = np.sort(species_codes[is_present].astype(np.int64) * unit_count + unit_indices)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        species_indices, unit_indices = np.divmod(pairs, unit_count)
        incidence_counts = np.bincount(species_indices)
        incidence_counts = incidence_counts[incidence_counts > 0]
        counts, indices, species_counts = np.unique(
            incidence_counts, return_inverse=True, return_counts=True
        )
        return cls(
            counts.astype(float),
            species_counts.astype(float),
            unit_count,
            unit_indices,
            indices.repeat(incidence_counts),
        )

    @property
    def sample_size(self) -> float:
        """The number of units, empty ones included."""
        return float(self.unit_count)

    def compute_fingerprint(self) -> int:
        return hash_values(super().compute_fingerprint(), self.unit_count)

    def count_rare_by_unit(self, max_count: int) -> Array:
        """Return each unit's (row) number of species with each count up to `max_count`."""
        columns = np.minimum(self.counts, max_count + 1).astype(np.int64) - 1
        cells = self.unit_indices * (max_count + 1) + columns[self.count_indices]
        table = np.bincount(cells, minlength=self.unit_count * (max_count + 1))
        return table.reshape(self.unit_count, -1)[:, :-1]

    @cached_property
    def _unit_table(self) -> Any:
        """Each unit's (row) number of species with each of `counts`."""
        cells = self.unit_indices, self.count_indices
        shape = self.unit_count, len(self.counts)
        return sparse.csr_array((np.ones(len(self.unit_indices)), cells), shape)

    def estimate_sampling_variances(self, increments: Array) -> Array:
        """Delete whole units, so that the variance includes the co-occurrence of species."""
        # Blocks of rows keep the memory proportional to the number of units.
        blocks = np.array_split(increments, 1 + len(increments) * self.unit_count // 2**22)
        variances = [(self._unit_table @ block.T).var(axis=0) for block in blocks]
        return self.unit_count * np.concatenate(variances)

    def _estimate_subsample_variances(self, sizes: Array, misses: Array) -> Array:
        """Linearize in the units: each adds the species that the rest of the subsample misses."""
        n = self.sample_size
        unshared = self.compute_miss_probabilities(sizes, -1) - misses
        unshared *= n / np.maximum(sizes, 1)[:, None]
        return self.estimate_sampling_variances(unshared) * sizes * (n - sizes) / (n * (n - 1))
