"""Partitions with infinitely many cells, which are numbered as they are observed."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from urnest.data.conversion import as_array
from urnest.data.labels import factorize
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.binning import Binning, ReweightedDistribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import MixtureMeasures
from urnest.distributions.measures.forest import Forest
from urnest.distributions.measures.open_cells import (
    build_interval_measures,
    combine_observed_and_new,
    sample_point_cloud,
)
from urnest.distributions.measures.open_forest import OpenLimit
from urnest.distributions.measures.stick_breaking import (
    sample_pitman_yor_posterior,
    sample_stick_breaking,
)
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.partitions import KernelPartition, average_within_cells, check_in_support
from urnest.numerics.arrays import (
    as_object_array,
    concatenate_values,
    ensure_capacity,
    safe_log,
    to_row_list,
)
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical

# The Monte Carlo sample that represents a kernel: its total size, and its size per value.
_TOTAL_KERNEL_SAMPLES = 32_768
_MIN_KERNEL_SAMPLES = 16
_MAX_KERNEL_SAMPLES = 4096
_MAX_LISTED_KERNEL_POINTS = 8
"""A kernel with more points per value is too large to list for every atom of every draw."""
_MAX_DENSE_CELLS = 1000
"""With more observed points, an urn's limit generates their weights on demand."""


class OpenPartition(KernelPartition):
    """A subclass defines `get_cell_keys`, `score_cells` and `sample_kernel`."""

    _cell_indices: dict[Hashable, int]
    _mass_buffer: Array
    _value_buffer: Array

    def __init__(self, base: Distribution) -> None:
        self.base = base
        self._clear_cells()

    @abstractmethod
    def get_cell_keys(self, values: Array) -> Array:
        """Return a key for each value, which is equal for the values in one cell."""

    @abstractmethod
    def score_cells(self, values: Array) -> tuple[Array, Array]:
        """Return the base's mass on each value's cell, and the value's log score within it."""

    # Cells

    @property
    def base_masses(self) -> Array:
        return self._mass_buffer[: len(self._cell_indices)]

    @property
    def first_values(self) -> Array:
        """The first value that was observed in each cell."""
        values = self._value_buffer[: len(self._cell_indices)]
        return values if self.base.space.is_numeric else as_array(values)

    def get_representatives(self, cells: Array) -> Array:
        return self.first_values[cells]

    def assign_cells(self, values: Array) -> tuple[Array, Array]:
        keys = self.get_cell_keys(values)
        base_log_scores = self.base.log_score(values)
        check_in_support(base_log_scores, values)
        masses, log_scores = self.score_cells(values)
        cells, new_rows = self._add_cells(keys, values, masses)
        diffuse_rows = new_rows[masses[new_rows] == 0]
        log_scores[diffuse_rows] = base_log_scores[diffuse_rows]
        return cells, log_scores

    def _add_cells(self, keys: Array, values: Array, masses: Array) -> tuple[Array, Array]:
        """Number the new cells. Return each value's cell, and the first row in each new cell."""
        distinct, codes = factorize(keys)
        first_rows = np.empty(len(distinct), np.int64)
        first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
        indices = self._cell_indices
        start = len(indices)
        cells = np.array([indices.setdefault(key, len(indices)) for key in distinct], np.int64)
        stop = len(indices)
        new_rows = first_rows[cells >= start]
        self._mass_buffer = ensure_capacity(self._mass_buffer, stop)
        self._value_buffer = ensure_capacity(self._value_buffer, stop)
        self._mass_buffer[start:stop] = masses[new_rows]
        self._value_buffer[start:stop] = values[new_rows]
        return cells[codes], new_rows

    # Copying and saving

    def _clear_cells(self) -> None:
        space = self.base.space
        self._cell_indices = {}
        self._mass_buffer = np.empty(0)
        self._value_buffer = np.empty((0, *space.shape), float if space.is_numeric else object)

    def copy_empty(self) -> Self:
        clone: Self = copy.copy(self)
        clone._clear_cells()
        return clone

    def __deepcopy__(self, _memo: object) -> Self:
        # Labels are shared, not copied, because a label may equal only itself.
        clone: Self = copy.copy(self)
        clone._cell_indices = dict(self._cell_indices)
        clone._mass_buffer = self._mass_buffer.copy()
        clone._value_buffer = self._value_buffer.copy()
        return clone

    def truncate_cells(self, cell_count: int) -> None:
        while len(self._cell_indices) > cell_count:
            self._cell_indices.popitem()

    def get_first_values(self) -> Array:
        return self.first_values

    def restore_cells(self, first_values: Array | None) -> None:
        # There is no check of the support: the version that saved the values may define another.
        if first_values is not None and len(first_values):
            masses, _ = self.score_cells(first_values)
            self._add_cells(self.get_cell_keys(first_values), first_values, masses)

    # The kernel

    def _sample_representatives(self, columns: Array, generator: np.random.Generator) -> Array:
        """Return a value in the cell of each column, and a new sample for each base column."""
        base_positions = np.flatnonzero(columns == len(self._cell_indices))
        new_values = self.base.sample(len(base_positions), generator)
        if not self._cell_indices:
            return new_values
        rows = columns.copy()
        rows[base_positions] += np.arange(len(base_positions))
        return concatenate_values([self.first_values, new_values])[rows]

    def sample_cells(self, columns: Array, indices: Array, generator: np.random.Generator) -> Array:
        representatives = self._sample_representatives(columns, generator)
        return self.sample_kernel(representatives[indices], generator)

    def get_kernel_points(self, values: Array) -> Array:
        size = _TOTAL_KERNEL_SAMPLES // max(len(values), 1)
        size = min(max(size, _MIN_KERNEL_SAMPLES), _MAX_KERNEL_SAMPLES)
        samples = self.sample_kernel(np.repeat(values, size, axis=0), np.random.default_rng(0))
        return samples.reshape(len(values), size, *values.shape[1:])

    # Distributions and random measures

    def build_kernel_mixture(self, values: Array, weights: Array) -> Distribution:
        """Return Σ weights · α(values)."""
        return _KernelMixture(self, values, weights)

    def build_distribution(self, base_weight: float, weights: Array) -> Distribution:
        if not (observed_weight := weights.sum()):
            return self.base
        observed = self.build_kernel_mixture(self.first_values, weights / observed_weight)
        return MixtureDistribution([base_weight, observed_weight], [self.base, observed])

    def build_weight_rows(self, base_weights: Array | float, weights: Array) -> Array:
        base_column = np.reshape(base_weights, (-1, 1))
        cell_columns = np.broadcast_to(weights, (len(base_column), len(self._cell_indices)))
        return np.hstack([cell_columns, base_column])

    def _build_measures(
        self, masses: Array, new_atoms: AtomicMeasures, random_key: RandomKey
    ) -> RandomMeasures:
        """Return Σ weight · α(value), with `masses` on the cells and the rest on `new_atoms`."""
        sample = self.base.sample(1, random_key.create_generator())
        if self.get_kernel_points(sample).shape[1] > _MAX_LISTED_KERNEL_POINTS:
            return sample_point_cloud(
                self.base, self.get_kernel_points, self.first_values, masses, new_atoms, random_key
            )
        atoms = combine_observed_and_new(self.first_values, masses, new_atoms)
        shape = self.base.space.shape
        points = self.get_kernel_points(atoms.values.reshape(-1, *shape))
        weights = np.repeat(atoms.weights / points.shape[1], points.shape[1], axis=1)
        return AtomicMeasures(points.reshape(len(atoms.values), -1, *shape), weights)

    def sample_dirichlet_process(
        self, concentrations: Array, counts: Array, random_key: RandomKey
    ) -> RandomMeasures:
        weights = self._sample_dirichlet_weights(concentrations, counts, random_key)
        new_atoms = sample_stick_breaking(self.base, concentrations, random_key.derive("sticks"))
        return self._build_measures(weights[:, :-1], new_atoms, random_key)

    def _build_random_part(self, limit: OpenLimit, random_key: RandomKey) -> RandomMeasures:
        return self._build_measures(limit.sample_cell_masses(), limit.new_atoms, random_key)

    def build_urn_limit(self, forest: Forest, random_key: RandomKey) -> RandomMeasures:
        limit = OpenLimit(forest, self.base, random_key)
        random_part = self._build_random_part(limit, random_key)
        if not forest.retained_mass:
            return random_part
        weights = forest.weight_rows[0]
        return forest.add_predictive(
            self.build_distribution(weights[-1], weights[:-1]), random_part
        )


class _KernelMixture(Distribution):
    """Σ weights · α(values). Its CDF and mean are those of `get_kernel_points`."""

    def __init__(self, partition: OpenPartition, values: Array, weights: Array) -> None:
        self.space = partition.base.space
        self._partition = partition
        self._values = values
        self._weights = weights

    def pmf(self, points: Array) -> Array:
        cells = FiniteDistribution(self._partition.get_cell_keys(self._values), self._weights)
        cell_masses = cells.pmf(self._partition.get_cell_keys(points))
        _, log_scores = self._partition.score_cells(points)
        return cell_masses * np.exp(log_scores)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        indices = sample_categorical(self._weights, size, generator)
        return self._partition.sample_kernel(self._values[indices], generator)

    def _list_kernel_points(self) -> FiniteDistribution:
        points = self._partition.get_kernel_points(self._values)
        masses = np.repeat(self._weights / points.shape[1], points.shape[1])
        return FiniteDistribution(points.reshape(-1, *self.space.shape), masses, self.space)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        return self._list_kernel_points().cdf_sf(points)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        return self._list_kernel_points().inverse_cdf(cdf, sf)

    def get_breakpoints(self) -> Array:
        return self._list_kernel_points().get_breakpoints()

    def mean(self) -> Any:
        return self._list_kernel_points().mean()


class PointPartition(OpenPartition):
    """The partition in which each value is a cell."""

    is_atomic = True

    def get_cell_keys(self, values: Array) -> Array:
        return values

    def score_cells(self, values: Array) -> tuple[Array, Array]:
        return self.base.pmf(values), np.zeros(len(values))

    def get_observed_atoms(self) -> Array:
        return self.first_values

    def sample_kernel(self, values: Array, generator: np.random.Generator) -> Array:
        return values

    def get_kernel_points(self, values: Array) -> Array:
        return values[:, None]

    def build_kernel_mixture(self, values: Array, weights: Array) -> Distribution:
        return FiniteDistribution(values, weights, self.base.space)

    def sample_pitman_yor_process(
        self, concentrations: Array, discounts: Array, counts: Array, random_key: RandomKey
    ) -> RandomMeasures:
        """Sample `sample_pitman_yor_posterior`, with `counts` on the observed values."""
        return sample_pitman_yor_posterior(
            self.base, self.first_values, counts, concentrations, discounts, random_key
        )

    def sample_dirichlet_process(
        self, concentrations: Array, counts: Array, random_key: RandomKey
    ) -> RandomMeasures:
        discounts = np.zeros(len(concentrations))
        return self.sample_pitman_yor_process(concentrations, discounts, counts, random_key)

    def _build_measures(
        self, masses: Array, new_atoms: AtomicMeasures, random_key: RandomKey
    ) -> RandomMeasures:
        totals = masses.sum(axis=1)
        if not totals.all():
            return combine_observed_and_new(self.first_values, masses, new_atoms)
        observed = AtomicMeasures(self.first_values[None], masses / totals[:, None])
        return MixtureMeasures(observed, new_atoms, (1 - totals).clip(0))

    def _build_random_part(self, limit: OpenLimit, random_key: RandomKey) -> RandomMeasures:
        is_large = len(self.base_masses) > _MAX_DENSE_CELLS
        if is_large and limit.has_shared_shapes and self.base.space.is_numeric:
            return limit.build_bootstrap_measures(self.first_values)
        return super()._build_random_part(limit, random_key)


class OpenIntervalPartition(OpenPartition):
    """Intervals [low, high) of a continuous base, and single points where the bounds are NaN."""

    is_atomic = None

    def __init__(self, base: Distribution, get_bounds: Callable[[Array], Array]) -> None:
        super().__init__(base)
        self._get_bounds = get_bounds

    def _build_binning(self, values: Array) -> tuple[Binning, Array]:
        """Return the base cut at the values' intervals, and whether each value is in one."""
        bounds = self._get_bounds(values)
        edges = np.unique(bounds[np.isfinite(bounds)])
        return Binning(self.base, edges), ~np.isnan(bounds[:, 0])

    def get_cell_keys(self, values: Array) -> Array:
        lows = self._get_bounds(values)[:, 0]
        return np.where(np.isnan(lows), values, lows)

    def score_cells(self, values: Array) -> tuple[Array, Array]:
        binning, is_binned = self._build_binning(values)
        masses = binning.masses[binning.get_cell_indices(values)]
        log_scores = self.base.logpdf(values) - safe_log(masses)
        return np.where(is_binned, masses, 0.0), np.where(is_binned, log_scores, 0.0)

    def _sample_members(
        self, values: Array, indices: Array, generator: np.random.Generator
    ) -> Array:
        """Return one sample from the cell of each of `values[indices]`."""
        binning, is_binned = self._build_binning(values)
        cells = binning.get_cell_indices(values)[indices]
        members = binning.get_cell_members(cells, generator.random(len(indices)))
        if is_binned.all():
            return members
        return np.where(is_binned[indices], members, values[indices])

    def sample_kernel(self, values: Array, generator: np.random.Generator) -> Array:
        return self._sample_members(values, np.arange(len(values)), generator)

    def sample_cells(self, columns: Array, indices: Array, generator: np.random.Generator) -> Array:
        representatives = self._sample_representatives(columns, generator)
        return self._sample_members(representatives, indices, generator)

    def compute_conditional_means(
        self, function: Callable[[Array], Array], values: Array, weights: Array
    ) -> Array:
        _, cells = factorize(self.get_cell_keys(values))
        return average_within_cells(function(values), weights, cells)

    def build_kernel_mixture(self, values: Array, weights: Array) -> Distribution:
        binning, is_binned = self._build_binning(values)
        cells = binning.get_cell_indices(values)
        masses = np.bincount(cells, weights * is_binned, len(binning.masses))
        interval_weight = masses.sum()
        atom_weight = weights[~is_binned].sum()
        intervals = ReweightedDistribution(binning, masses / (interval_weight or 1))
        atoms = FiniteDistribution(
            values[~is_binned], weights[~is_binned] / (atom_weight or 1), self.base.space
        )
        return MixtureDistribution([interval_weight, atom_weight], [intervals, atoms])

    def _build_measures(
        self, masses: Array, new_atoms: AtomicMeasures, random_key: RandomKey
    ) -> RandomMeasures:
        atoms = combine_observed_and_new(self.first_values, masses, new_atoms)
        binning, is_binned = self._build_binning(atoms.values.ravel())
        return build_interval_measures(binning, atoms, is_binned.reshape(atoms.values.shape))


class SampledPartition(OpenPartition):
    """The cells of a kernel that the user defines by two functions of one value."""

    is_atomic = None

    def __init__(
        self,
        base: Distribution,
        get_key: Callable[[Any], Hashable],
        sample_value: Callable[[Any, np.random.Generator], Any],
    ) -> None:
        super().__init__(base)
        self._get_key = get_key
        self._sample_value = sample_value

    def get_cell_keys(self, values: Array) -> Array:
        return as_object_array(map(self._get_key, to_row_list(values)))

    def score_cells(self, values: Array) -> tuple[Array, Array]:
        return np.zeros(len(values)), np.zeros(len(values))

    def sample_kernel(self, values: Array, generator: np.random.Generator) -> Array:
        samples = [self._sample_value(value, generator) for value in to_row_list(values)]
        return self.base.space.parse_rows(samples)[0]
