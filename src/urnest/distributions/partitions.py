"""A kernel bound to a base, as a partition of the observations into cells.

A kernel α that keeps a sequence c.i.d. is the base's conditional distribution given a cell, so an
urn needs only a weight for each cell. This module has the interface and the finite partitions.
Those of `open_partitions` number their cells as they are observed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.binning import Binning, ReweightedDistribution, normalize_within_cells
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.forest import Forest
from urnest.distributions.measures.reweighted import HistogramMeasures
from urnest.errors import ImpossibleObservation
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.search import search_sorted

_KERNEL_LEVELS = np.arange(0.5, 32) / 32
"""The levels of the quantiles that represent the base's distribution within a cell."""


def check_in_support(log_scores: Array, values: Array) -> None:
    """Raise `ImpossibleObservation` for the first value whose log score is −∞ or NaN."""
    if not (is_possible := log_scores > -np.inf).all():
        index = int(is_possible.argmin())
        raise ImpossibleObservation(
            f"observation {index}, {values[index : index + 1].tolist()[0]!r}, is outside the "
            "support of the base; correct it, or use a base that allows it (with fit, say which "
            "kind= the data are)",
            index,
        )


def average_within_cells(values: Array, weights: Array, cells: Array) -> Array:
    """Replace each value by the weighted mean of its cell."""
    return np.bincount(cells, normalize_within_cells(weights, cells) * values)[cells]


class KernelPartition(ABC):
    """The cells of a kernel α, and the distributions and random measures with weights on them.

    Attributes
    ----------
    base : Distribution
        The base measure.
    is_atomic : bool or None
        Whether the kernel's distributions are discrete; None if only some are, or it is unknown.
    is_finite : bool
        Whether the cells are finitely many and known in advance.
    """

    base: Distribution
    is_atomic: bool | None
    is_finite = False

    # Cells

    @property
    @abstractmethod
    def base_masses(self) -> Array:
        """The base's mass on each cell, which is zero for a point of a diffuse base."""

    @property
    def has_single_cell(self) -> bool:
        """Whether one cell has all the mass, so that the kernel is the base itself."""
        return False

    @abstractmethod
    def assign_cells(self, values: Array) -> tuple[Array, Array]:
        """Return each value's cell and its log score within the cell.

        The first value in a cell without mass gets its log density under the base instead.
        """

    @abstractmethod
    def get_representatives(self, cells: Array) -> Array:
        """Return one value in each of `cells`."""

    def get_edges(self) -> Array | None:
        """Return the edges, if the cells are finitely many intervals."""
        return None

    def get_label_cells(self) -> Array | None:
        """Return the cell of each label, if the base is finite."""
        return None

    def get_observed_atoms(self) -> Array | None:
        """Return the distinct observed values in order of appearance, if each is a cell."""
        return None

    # Copying and saving

    def copy_empty(self) -> Self:
        """Return this partition without the cells that observations added."""
        return self

    def truncate_cells(self, cell_count: int) -> None:  # noqa: B027
        """Remove the cells that `assign_cells` added after the first `cell_count`."""

    def get_first_values(self) -> Array | None:
        """Return the first value observed in each cell, or None if `is_finite`."""
        return None

    def restore_cells(self, first_values: Array | None) -> None:  # noqa: B027
        """Number the cells again from the result of `get_first_values`."""

    # The kernel

    @abstractmethod
    def sample_cells(
        self, columns: Array, indices: Array, generator: np.random.Generator, /
    ) -> Array:
        """Return an independent value from the cell of each of `columns[indices]`.

        Each occurrence of the base's column in `columns` is one new cell drawn from the base.
        """

    @abstractmethod
    def sample_kernel(self, values: Array, generator: np.random.Generator) -> Array:
        """Return one sample from α(value) for each value."""

    @abstractmethod
    def get_kernel_points(self, values: Array) -> Array:
        """Return equally likely points that represent α(value), of shape (values, points, ...)."""

    def compute_conditional_means(
        self, function: Callable[[Array], Array], values: Array, weights: Array
    ) -> Array:
        """Return ∫ function dα(value) at the quadrature nodes of an α-invariant distribution."""
        points = self.get_kernel_points(values)
        return function(points.reshape(-1, *points.shape[2:])).reshape(len(values), -1).mean(axis=1)

    # Distributions and random measures

    @abstractmethod
    def build_distribution(self, base_weight: float, weights: Array) -> Distribution:
        """Return base_weight · base + Σ weights[j] · base(· | cell j)."""

    @abstractmethod
    def build_weight_rows(self, base_weights: Array | float, weights: Array) -> Array:
        """Return such sums as rows of weights. An open partition adds a column for the base."""

    @abstractmethod
    def build_urn_limit(self, forest: Forest, random_key: RandomKey) -> RandomMeasures:
        """Return draws of an urn's limit, given the `forest` of its first steps."""

    @abstractmethod
    def sample_dirichlet_process(
        self, concentrations: Array, counts: Array, random_key: RandomKey
    ) -> RandomMeasures:
        """Sample the process with parameter c · base + Σ counts[j] δ(cell j), for each c."""

    def _sample_dirichlet_weights(
        self, concentrations: Array, counts: Array, random_key: RandomKey
    ) -> Array:
        """Sample that process's weights on the columns of `build_weight_rows`."""
        draw_count = len(concentrations)
        check_allocation_size(
            draw_count * len(counts), f"{draw_count:,} draws on {len(counts):,} cells"
        )
        if np.ptp(concentrations) == 0:
            concentrations = concentrations[:1]
        shapes = self.build_weight_rows(concentrations, counts)
        return random_key.sample_dirichlet(shapes, draw_count)


class FinitePartition(KernelPartition):
    """Finitely many cells, known in advance."""

    is_finite = True

    def __init__(self, base_masses: Array) -> None:
        self._base_masses = base_masses

    @abstractmethod
    def get_cell_indices(self, values: Array) -> Array: ...

    @abstractmethod
    def get_cell_members(self, cells: Array, levels: Array) -> Array:
        """Return the quantile at each level within each cell."""

    @abstractmethod
    def build_cell_measures(self, masses: Array) -> RandomMeasures:
        """Return Σ masses[draw, j] · base(· | cell j)."""

    @property
    def base_masses(self) -> Array:
        return self._base_masses

    @property
    def has_single_cell(self) -> bool:
        return bool(np.count_nonzero(self.base_masses) == 1)

    def get_representatives(self, cells: Array) -> Array:
        return self.get_cell_members(cells, np.full(len(cells), 0.5))

    def sample_cells(self, columns: Array, indices: Array, generator: np.random.Generator) -> Array:
        return self.get_cell_members(columns[indices], generator.random(len(indices)))

    def sample_kernel(self, values: Array, generator: np.random.Generator) -> Array:
        return self.get_cell_members(self.get_cell_indices(values), generator.random(len(values)))

    def get_kernel_points(self, values: Array) -> Array:
        distinct, codes = np.unique(self.get_cell_indices(values), return_inverse=True)
        cells, levels = np.meshgrid(distinct, _KERNEL_LEVELS, indexing="ij")
        return self.get_cell_members(cells.ravel(), levels.ravel()).reshape(cells.shape)[codes]

    def compute_conditional_means(
        self, function: Callable[[Array], Array], values: Array, weights: Array
    ) -> Array:
        return average_within_cells(function(values), weights, self.get_cell_indices(values))

    def build_weight_rows(self, base_weights: Array | float, weights: Array) -> Array:
        return np.reshape(base_weights, (-1, 1)) * self.base_masses + weights

    def build_urn_limit(self, forest: Forest, random_key: RandomKey) -> RandomMeasures:
        return self.build_cell_measures(forest.sample_cell_masses(random_key))

    def sample_dirichlet_process(
        self, concentrations: Array, counts: Array, random_key: RandomKey
    ) -> RandomMeasures:
        masses = self._sample_dirichlet_weights(concentrations, counts, random_key)
        return self.build_cell_measures(masses)

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # a finite partition is immutable


class LabelPartition(FinitePartition):
    """A partition of a finite base, in which label i belongs to the cell `blocks[i]`."""

    base: FiniteDistribution
    is_atomic = True

    def __init__(self, base: FiniteDistribution, blocks: Array) -> None:
        self.base = base
        self.blocks = np.unique(blocks, return_inverse=True)[1]
        self.proportions = normalize_within_cells(base.masses, self.blocks)
        """The probability of each label within its cell."""
        super().__init__(np.bincount(self.blocks, base.masses))

    def get_label_cells(self) -> Array:
        return self.blocks

    def get_cell_indices(self, values: Array) -> Array:
        return self.blocks[self.base.get_indices(values)]

    def assign_cells(self, values: Array) -> tuple[Array, Array]:
        indices = self.base.get_indices(values)
        log_scores = np.where(indices < 0, -np.inf, safe_log(self.proportions[indices]))
        check_in_support(log_scores, values)
        return self.blocks[indices], log_scores

    def get_cell_members(self, cells: Array, levels: Array) -> Array:
        order = np.argsort(self.blocks, kind="stable")
        order = order[self.proportions[order] > 0]
        # Each cell with mass occupies one unit of the cumulative proportions.
        cumulative = np.cumsum(self.proportions[order])
        cell_starts = np.cumsum(self.base_masses > 0) - 1
        margin = 1e-9  # exceeds the rounding error of the cumulative sum
        positions = cell_starts[cells] + margin + (1 - 2 * margin) * levels
        return self.base.labels[order][search_sorted(cumulative, positions)]

    def sample_cells(self, columns: Array, indices: Array, generator: np.random.Generator) -> Array:
        if len(self.base_masses) < len(self.blocks):
            return super().sample_cells(columns, indices, generator)
        return self.base.labels[np.argsort(self.blocks)][columns[indices]]

    def build_distribution(self, base_weight: float, weights: Array) -> FiniteDistribution:
        masses = base_weight * self.base.masses + weights[self.blocks] * self.proportions
        return self.base.with_masses(masses)

    def build_cell_measures(self, masses: Array) -> RandomMeasures:
        check_allocation_size(len(masses) * len(self.blocks), "a weight for each draw and label")
        return AtomicMeasures(self.base.labels[None], masses[:, self.blocks] * self.proportions)

    def to_matrix(self) -> Array:
        """Return α as a stochastic matrix. A label in a cell without mass maps to itself."""
        rows = (self.blocks[:, None] == self.blocks) * self.proportions
        return rows + np.diag(self.base_masses[self.blocks] == 0)


class IntervalPartition(FinitePartition):
    """A partition of the line into the cells of a `Binning`."""

    def __init__(self, binning: Binning) -> None:
        super().__init__(binning.masses)
        self.binning = binning
        self.base = binning.base
        self.is_atomic = not self.base.has_density

    def get_edges(self) -> Array:
        return self.binning.edges

    def get_cell_indices(self, values: Array) -> Array:
        return self.binning.get_cell_indices(values)

    def assign_cells(self, values: Array) -> tuple[Array, Array]:
        log_scores = self.base.log_score(values)
        check_in_support(log_scores, values)
        cells = self.get_cell_indices(values)
        return cells, log_scores - np.log(self.base_masses[cells])

    def get_cell_members(self, cells: Array, levels: Array) -> Array:
        return self.binning.get_cell_members(cells, levels)

    def build_distribution(self, base_weight: float, weights: Array) -> Distribution:
        return ReweightedDistribution(self.binning, base_weight * self.base_masses + weights)

    def build_cell_measures(self, masses: Array) -> RandomMeasures:
        return HistogramMeasures(self.binning, masses)
