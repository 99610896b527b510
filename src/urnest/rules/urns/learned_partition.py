"""`LearnedBins` and `LearnedBlocks`: block urns ([S] Example 3.2), averaged over the partition."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from urnest.core.exchangeable import ExchangeableState
from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import check_saved_shape
from urnest.data.observations import Observations
from urnest.data.validation import validate_integer, validate_real
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.weights import sum_by_cell, take_columns
from urnest.distributions.partitions import FinitePartition, LabelPartition
from urnest.errors import InputError
from urnest.numerics.arrays import sample_by_component, to_row_list, unwrap_scalar
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.numerics.special import log_rising_factorials
from urnest.rules.urns.dirichlet import get_cell_observations
from urnest.rules.urns.kernels import Bins, Blocks
from urnest.rules.urns.set_partitions import ContiguousPartitions, PartitionFamily, SetPartitions

# An update takes O(m²) for m ordered cells, and O(3^k) for k unordered labels.
_MAX_CELL_COUNT = 1500
_MAX_LABEL_COUNT = 14

_CONCENTRATION_GRID = np.geomspace(0.25, 4096, 8)
_BLOCK_WEIGHT_GRID = np.array([0.3, 1, 3])
_BOUNDARY_COUNT_GRID = np.array([1.5, 5, 16])
"""Divided by the number of cells, these are block weights that give about this many boundaries."""
_MIN_SETTING_WEIGHT = 1e-16
"""A setting of the parameters with less posterior weight does not affect the predictive."""


class _LearnedPartitionRule(Rule):
    concentration: float | None
    block_weight: float | None

    def __post_init__(self) -> None:
        freeze_fields(self)
        if self.concentration is not None:
            validate_real(self.concentration, "concentration", 0)
        if self.block_weight is not None:
            validate_real(self.block_weight, "block_weight", 0)
        self.start()

    def _create_state(
        self, partition: FinitePartition, family: PartitionFamily, block_weights: Array
    ) -> LearnedPartitionState:
        """Return the initial state. `block_weights` is the grid for a `block_weight` of None."""
        concentrations = _CONCENTRATION_GRID
        if self.concentration is not None:
            concentrations = np.array([float(self.concentration)])
        if self.block_weight is not None:
            block_weights = np.array([float(self.block_weight)])
        return LearnedPartitionState(partition, family, concentrations, block_weights)

    def guarantees(self) -> dict[str, str]:
        reason = "it is a mixture of exchangeable block urns"
        return dict.fromkeys(("cid", "pair_symmetric", "exchangeable"), reason)


@register("LearnedBins")
@dataclass(frozen=True)
class LearnedBins(_LearnedPartitionRule):
    """The histogram urn of [S] Example 3.1, averaged exactly over its bins.

    σ_n = Σ_Π P(Π | x_1, …, x_n) · σ_n^Π, where Π ranges over the partitions of fine cells into runs
    and σ^Π is `Dirichlet` with those bins. The predictive has `best_partition` and `together`.

    Parameters
    ----------
    base : dict or distribution
        The first predictive, σ_0.
    cells : int or array_like, default 64
        The number of cells of equal base mass, up to 1,500, or their edges. On a finite base
        without edges, the cells are the labels in order.
    concentration : float, optional
        The weight of the base, in observations. By default it is averaged over a grid.
    block_weight : float, optional
        P(Π) is proportional to this to the power of the number of bins. By default it is averaged
        over a grid.

    Examples
    --------
    >>> from scipy import stats
    >>> p = LearnedBins(stats.uniform(), cells=10).fit(np.linspace(0, 0.299, 100))
    >>> [round(edge, 2) for edge in p.best_partition().edges]
    [0.3]
    """

    base: Base
    cells: int | Sequence[float] | Array = 64
    concentration: float | None = None
    block_weight: float | None = None

    @cached_property
    def _partition(self) -> FinitePartition:
        base = as_distribution(self.base).tabulate()
        if np.ndim(self.cells):
            edges = cast(Array, self.cells)
        elif (finite := base.as_finite()) is not None:
            return _build_singleton_partition(finite)
        else:
            cell_count = validate_integer(self.cells, "cells", 2)
            _check_count(cell_count, _MAX_CELL_COUNT, "cells")
            cdf = np.arange(1, cell_count) / cell_count
            edges = base.inverse_cdf(cdf, cdf[::-1].copy())
        return cast(FinitePartition, Bins(edges).build_partition(base))

    @cached_property
    def _family(self) -> PartitionFamily:
        cell_count = len(self._partition.base_masses)
        _check_count(cell_count, _MAX_CELL_COUNT, "cells")
        return ContiguousPartitions(cell_count)

    def start(self) -> LearnedPartitionState:
        block_weights = _BOUNDARY_COUNT_GRID / self._family.cell_count
        return self._create_state(self._partition, self._family, block_weights)


@register("LearnedBlocks")
@dataclass(frozen=True)
class LearnedBlocks(_LearnedPartitionRule):
    """The block urn of [S] Example 3.2, averaged exactly over all partitions of the labels.

    σ_n = Σ_Π P(Π | x_1, …, x_n) · σ_n^Π, where σ^Π is `Dirichlet` with the kernel `Blocks(Π)`. The
    predictive has `best_partition` and `together`.

    Parameters
    ----------
    base : dict or distribution
        The first predictive σ_0, on up to 14 labels.
    concentration : float, optional
        The weight of the base, in observations. By default it is averaged over a grid.
    block_weight : float or None, default 1
        P(Π) is proportional to this to the power of the number of blocks. With None it is averaged
        over a grid.

    Examples
    --------
    >>> p = LearnedBlocks(dict.fromkeys("abcd", 0.25)).fit(list("abcd"), counts=[90, 10, 95, 12])
    >>> p.best_partition().blocks, round(p.together("a", "b"), 3)
    ((('a', 'c'), ('b', 'd')), 0.0)
    """

    base: Base
    concentration: float | None = None
    block_weight: float | None = 1.0

    @cached_property
    def _partition(self) -> FinitePartition:
        finite = as_distribution(self.base).as_finite()
        if finite is None:
            raise InputError("LearnedBlocks needs a finite base; on the line, use LearnedBins")
        return _build_singleton_partition(finite)

    @cached_property
    def _family(self) -> PartitionFamily:
        label_count = len(self._partition.base_masses)
        _check_count(label_count, _MAX_LABEL_COUNT, "labels")
        return SetPartitions(label_count)

    def start(self) -> LearnedPartitionState:
        return self._create_state(self._partition, self._family, _BLOCK_WEIGHT_GRID)


def _build_singleton_partition(base: FiniteDistribution) -> LabelPartition:
    """Return a cell for each label with mass, in ascending order if the labels are numbers."""
    labels, masses = base.get_support_points()
    order = np.argsort(labels) if labels.dtype.kind in "iuf" else np.arange(len(labels))
    ordered_base = FiniteDistribution(labels[order], masses[order], base.space)
    return LabelPartition(ordered_base, np.arange(len(labels)))


def _check_count(count: int, maximum: int, noun: str) -> None:
    if count > maximum:
        raise InputError(f"there are {count:,} {noun}, and the limit for averaging is {maximum:,}")


class LearnedPartitionState(ExchangeableState):
    """The cell counts, and the log joint probability of each setting of the parameters.

    A setting is a pair of a concentration and a block weight, in row-major order.
    """

    saved_attributes = ("_counts", "_log_joint")

    def __init__(
        self,
        partition: FinitePartition,
        family: PartitionFamily,
        concentrations: Array,
        block_weights: Array,
    ) -> None:
        super().__init__(partition.base.space)
        self._partition = partition
        self._family = family
        self._concentrations = concentrations
        self._log_block_weights = np.log(block_weights)
        self._block_masses = family.sum_by_block(partition.base_masses)
        prior_log_weights = np.tile(self._log_block_weights[:, None], len(self._block_masses))
        self._prior_log_totals = family.compute_log_totals(prior_log_weights)
        self._counts = np.zeros(family.cell_count)
        setting_count = len(concentrations) * len(block_weights)
        self._log_joint = np.full(setting_count, -np.log(setting_count))

    def copy(self) -> Self:
        return copy.copy(self)  # an update replaces arrays, and never mutates them

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_shape("counts", state["counts"], self._counts.shape)
        check_saved_shape("log_joint", state["log_joint"], self._log_joint.shape)
        super().set_state(state)

    def get_sufficient_observations(self) -> Observations:
        return get_cell_observations(self._partition, self._counts)

    def _compute_log_weights(self) -> Array:
        """Return each block's log factor in the evidence, in a row for each setting."""
        block_counts = self._family.sum_by_block(self._counts)
        shapes = np.outer(self._concentrations, self._block_masses)
        log_likelihoods = log_rising_factorials(shapes, block_counts)
        log_likelihoods -= block_counts * np.log(self._block_masses)
        log_weights = log_likelihoods[:, None] + self._log_block_weights[:, None]
        return log_weights.reshape(-1, len(block_counts))

    def _add_counts(self, increments: Array) -> float:
        """Add `increments` to the counts, and return the log probability of their cells."""
        previous_log_evidence = np.logaddexp.reduce(self._log_joint)
        self._counts = self._counts + increments
        log_totals = self._family.compute_log_totals(self._compute_log_weights())
        log_totals = log_totals.reshape(len(self._concentrations), -1)
        log_denominators = log_rising_factorials(self._concentrations, self._counts.sum())
        log_totals -= self._prior_log_totals + log_denominators[:, None]
        self._log_joint = log_totals.ravel() - np.log(log_totals.size)
        log_ratio = np.logaddexp.reduce(self._log_joint) - previous_log_evidence
        return float(log_ratio + increments @ np.log(self._partition.base_masses))

    def update(self, observations: Observations) -> Array:
        cells, within_scores = self._partition.assign_cells(observations.values)
        cell_count = len(self._counts)
        scores = [self._add_counts(np.bincount([cell], minlength=cell_count)) for cell in cells]
        return within_scores + scores

    def absorb(self, observations: Observations) -> Array | float:
        counts = observations.counts
        cells, within_scores = self._partition.assign_cells(observations.values)
        score = self._add_counts(np.bincount(cells, counts, len(self._counts)))
        return score + float(within_scores.sum() if counts is None else within_scores @ counts)

    @property
    def _setting_weights(self) -> Array:
        return np.exp(self._log_joint - np.logaddexp.reduce(self._log_joint))

    def _compute_block_probabilities(self) -> tuple[Array, Array]:
        """Return each relevant setting's concentration, and its joint probability with a block."""
        weights = self._setting_weights
        is_relevant = weights > _MIN_SETTING_WEIGHT
        log_weights = self._compute_log_weights()[is_relevant]
        probabilities = self._family.compute_block_probabilities(log_weights)
        concentrations = self._concentrations.repeat(len(self._log_block_weights))
        return concentrations[is_relevant, None], probabilities * weights[is_relevant, None]

    def get_distribution(self) -> Distribution:
        concentrations, probabilities = self._compute_block_probabilities()
        unit_weights = probabilities / (concentrations + self.n)
        block_counts = self._family.sum_by_block(self._counts)
        base_terms = (concentrations * unit_weights).sum(axis=0)
        data_terms = unit_weights.sum(axis=0) * block_counts / self._block_masses
        density_ratios = self._family.sum_by_cell_pair(base_terms + data_terms).diagonal()
        masses = density_ratios * self._partition.base_masses
        return self._partition.build_distribution(0.0, masses / masses.sum())

    @property
    def parameters(self) -> dict[str, Any]:
        row, column = divmod(int(self._log_joint.argmax()), len(self._log_block_weights))
        return {
            "concentration": float(self._concentrations[row]),
            "block_weight": float(np.exp(self._log_block_weights[column])),
        }

    def best_partition(self) -> Bins | Blocks:
        """Find the most probable partition, at the most probable parameters.

        Returns
        -------
        Bins or Blocks
            The partition, as a kernel for `Dirichlet`.
        """
        log_weights = self._compute_log_weights()[self._log_joint.argmax()]
        cell_blocks = self._family.sample_partitions(log_weights, 1, None)[0]
        if (cell_edges := self._partition.get_edges()) is not None:
            edges = cell_edges[np.diff(cell_blocks) > 0]
            return Bins(edges if len(edges) else [-np.inf])
        labels = cast(FiniteDistribution, self._partition.base).labels
        label_blocks = cell_blocks[self._partition.get_label_cells()]
        block_count = cell_blocks.max() + 1
        return Blocks([to_row_list(labels[label_blocks == index]) for index in range(block_count)])

    def together(self, first: Any, second: Any) -> Any:
        """Compute the posterior probability that two values are in the same block.

        Parameters
        ----------
        first, second : object or array_like
            Values, or lists of them.

        Returns
        -------
        float or numpy.ndarray
            The probability for each pair, with the axes of `first` and then those of `second`.
        """
        first_values, first_shape = self.space.parse_points(first)
        second_values, second_shape = self.space.parse_points(second)
        first_cells, _ = self._partition.assign_cells(first_values)
        second_cells, _ = self._partition.assign_cells(second_values)
        _, probabilities = self._compute_block_probabilities()
        table = self._family.sum_by_cell_pair(probabilities.sum(axis=0)).clip(0, 1)
        pairs = table[np.ix_(first_cells, second_cells)]
        return unwrap_scalar(pairs.reshape(first_shape + second_shape))

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        log_weights = self._compute_log_weights()

        def sample_setting(index: int, size: int) -> Array:
            setting_key = random_key.derive(index)
            return self._family.sample_partitions(log_weights[index], size, setting_key)

        generator = random_key.create_generator()
        settings = sample_categorical(self._setting_weights, draw_count, generator)
        cell_blocks = sample_by_component(settings, sample_setting)
        block_count = cell_blocks.max() + 1
        base_masses = self._partition.base_masses
        prior_masses = sum_by_cell(cell_blocks, np.tile(base_masses, (draw_count, 1)), block_count)
        counts = sum_by_cell(cell_blocks, np.tile(self._counts, (draw_count, 1)), block_count)
        concentrations = self._concentrations[settings // len(self._log_block_weights), None]
        masses = random_key.sample_dirichlet(concentrations * prior_masses + counts, draw_count)
        cell_masses = take_columns(masses, cell_blocks) * base_masses
        cell_masses /= take_columns(prior_masses, cell_blocks)
        return self._partition.build_cell_measures(cell_masses)
