"""Families of partitions of cells, summed exactly by dynamic programming.

`log_weights` has a column for each candidate block, and a row for each setting of the parameters.
A partition's weight is the product of its blocks' weights.
"""

from abc import ABC, abstractmethod

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.rules.urns.set_partitions_jit import fill_partitions, sum_subset_partitions


def _logsumexp_rows(terms: Array) -> Array:
    maxima = terms.max(axis=1)
    return maxima + np.log(np.exp(terms - maxima[:, None]).sum(axis=1))


class PartitionFamily(ABC):
    """A set of partitions of `cell_count` cells."""

    def __init__(self, cell_count: int) -> None:
        self.cell_count = cell_count

    @abstractmethod
    def sum_by_block(self, cell_values: Array) -> Array:
        """Return each candidate block's sum of `cell_values`."""

    @abstractmethod
    def sum_by_cell_pair(self, block_values: Array) -> Array:
        """Return, for each two cells, the sum of `block_values` over the blocks with both."""

    @abstractmethod
    def compute_log_totals(self, log_weights: Array) -> Array:
        """Return, for each row, the log of the total weight of all partitions."""

    @abstractmethod
    def compute_block_probabilities(self, log_weights: Array) -> Array:
        """Return, for each row, the probability that each block is in the partition."""

    @abstractmethod
    def sample_partitions(
        self, log_weights: Array, size: int, random_key: RandomKey | None
    ) -> Array:
        """Return each cell's block index in draws from one row, or in its mode without a key."""


class ContiguousPartitions(PartitionFamily):
    """Partitions into runs of adjacent cells, in O(m²). Blocks are ordered by their last cell."""

    def __init__(self, cell_count: int) -> None:
        super().__init__(cell_count)
        self._last_cells, self._first_cells = np.tril_indices(cell_count)

    @staticmethod
    def _get_blocks_ending_at(last: int) -> slice:
        return slice(last * (last + 1) // 2, (last + 1) * (last + 2) // 2)

    def sum_by_block(self, cell_values: Array) -> Array:
        # Each first cell has its own cumulative sum: differences of a single one lose small masses.
        sums = np.triu(np.tile(cell_values, (self.cell_count, 1))).cumsum(axis=1)
        return sums[self._first_cells, self._last_cells]

    def sum_by_cell_pair(self, block_values: Array) -> Array:
        table = np.zeros((self.cell_count, self.cell_count))
        table[self._first_cells, self._last_cells] = block_values
        upper = np.triu(table.cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1])
        return upper + np.triu(upper, 1).T

    def _compute_prefix_totals(self, log_weights: Array, use_maximum: bool = False) -> Array:
        """Return the log of the total, or maximum, weight of the partitions of each prefix."""
        totals = np.zeros((len(log_weights), self.cell_count + 1))
        for last in range(self.cell_count):
            terms = totals[:, : last + 1] + log_weights[:, self._get_blocks_ending_at(last)]
            totals[:, last + 1] = terms.max(axis=1) if use_maximum else _logsumexp_rows(terms)
        return totals

    def compute_log_totals(self, log_weights: Array) -> Array:
        return self._compute_prefix_totals(log_weights)[:, -1]

    def compute_block_probabilities(self, log_weights: Array) -> Array:
        totals = self._compute_prefix_totals(log_weights)
        probabilities = np.empty_like(log_weights)
        boundary_probabilities = np.zeros_like(totals)  # of a boundary just before each cell
        boundary_probabilities[:, -1] = 1.0
        for last in reversed(range(self.cell_count)):
            blocks = self._get_blocks_ending_at(last)
            terms = totals[:, : last + 1] + log_weights[:, blocks]
            conditionals = np.exp(terms - totals[:, [last + 1]])
            probabilities[:, blocks] = conditionals * boundary_probabilities[:, [last + 1]]
            boundary_probabilities[:, : last + 1] += probabilities[:, blocks]
        return probabilities

    def sample_partitions(
        self, log_weights: Array, size: int, random_key: RandomKey | None
    ) -> Array:
        totals = self._compute_prefix_totals(log_weights[None], use_maximum=random_key is None)[0]
        generator = None if random_key is None else random_key.create_generator()
        is_first_cell = np.zeros((size, self.cell_count), np.int64)
        prefix_lengths = np.full(size, self.cell_count)  # of the cells that have no block yet
        for length in range(self.cell_count, 0, -1):
            draws = np.flatnonzero(prefix_lengths == length)
            if not len(draws):
                continue
            terms = totals[:length] + log_weights[self._get_blocks_ending_at(length - 1)]
            probabilities = np.exp(terms - totals[length])
            if generator is None:
                prefix_lengths[draws] = probabilities.argmax()
            else:
                prefix_lengths[draws] = sample_categorical(probabilities, len(draws), generator)
            is_first_cell[draws, prefix_lengths[draws]] = 1
        return is_first_cell.cumsum(axis=1) - 1


class SetPartitions(PartitionFamily):
    """All partitions, in O(3^k). Block b has the cells of the bit mask b + 1."""

    def __init__(self, cell_count: int) -> None:
        super().__init__(cell_count)
        masks = np.arange(1, 2**cell_count)
        self._membership = (masks[:, None] >> np.arange(cell_count) & 1).astype(float)

    def sum_by_block(self, cell_values: Array) -> Array:
        return self._membership @ cell_values

    def sum_by_cell_pair(self, block_values: Array) -> Array:
        return (self._membership.T * block_values) @ self._membership

    def _compute_subset_totals(self, log_weights: Array) -> Array:
        return np.array([sum_subset_partitions(np.append(0.0, row), False) for row in log_weights])

    def compute_log_totals(self, log_weights: Array) -> Array:
        return self._compute_subset_totals(log_weights)[:, -1]

    def compute_block_probabilities(self, log_weights: Array) -> Array:
        totals = self._compute_subset_totals(log_weights)
        complement_totals = totals[:, -2::-1]
        return np.exp(log_weights + complement_totals - totals[:, -1:])

    def sample_partitions(
        self, log_weights: Array, size: int, random_key: RandomKey | None
    ) -> Array:
        use_maximum = random_key is None
        key = 0 if random_key is None else random_key.value
        mask_log_weights = np.append(0.0, log_weights)
        totals = sum_subset_partitions(mask_log_weights, use_maximum)
        block_indices = np.empty((size, self.cell_count), np.int64)
        fill_partitions(key, mask_log_weights, totals, use_maximum, block_indices)
        return block_indices
