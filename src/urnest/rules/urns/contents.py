"""`UrnContents`: the weights of the base and of each cell in formula (2) of [B]."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from urnest.core.state import check_saved_capacity, check_saved_shape
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.forest import ScheduleTail, sample_urn_limit, sample_urn_paths
from urnest.distributions.partitions import KernelPartition
from urnest.numerics.arrays import ensure_capacity
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.urns.polya_jit import EPOCH_BITS, update_urn

_MAX_EPOCH_AGE = 4
"""A weight that is this many epochs old underflows to zero."""


class UrnContents:
    """The weights, in the scaled form of `polya_jit.update_urn`, so that a step is O(1)."""

    has_constant_kernel: ClassVar[bool] = True
    _scale: Array
    _weights: Array

    def __init__(self, partition: KernelPartition) -> None:
        self.partition = partition
        self.set_weights(1.0, np.zeros(len(partition.base_masses)))

    @property
    def coarse_step_count(self) -> int:
        """The number of future steps that use a coarser kernel than `partition`."""
        return 0

    def add_values(
        self, values: Array, gains: Array, check_scores: Callable[[Array], None] | None = None
    ) -> Array:
        """Absorb the values and return their log scores, or roll back if `check_scores` raises."""
        previous_cell_count = len(self.partition.base_masses)
        cells, within_scores = self.partition.assign_cells(values)
        self._weights = ensure_capacity(self._weights, len(self.partition.base_masses))
        scores = np.empty(len(cells))
        previous_scale = self._scale.copy()
        previous_weights = self._weights.take(cells, axis=0)
        try:
            update_urn(cells, gains, self.partition.base_masses, self._scale, self._weights, scores)
            scores += within_scores
            if check_scores is not None:
                check_scores(scores)
        except BaseException:
            self._scale = previous_scale
            self._weights[cells] = previous_weights
            self.partition.truncate_cells(previous_cell_count)
            raise
        return scores

    def get_weights(self) -> tuple[float, Array]:
        """Return the weight of the base, and the weight of each cell."""
        mantissa, epoch, base_factor = self._scale
        stored_weights, cell_epochs = self._weights[: len(self.partition.base_masses)].T
        exponents = EPOCH_BITS * np.maximum(cell_epochs - epoch, -_MAX_EPOCH_AGE)
        base_exponent = -EPOCH_BITS * int(min(epoch, _MAX_EPOCH_AGE))
        base_weight = math.ldexp(mantissa * base_factor, base_exponent)
        return base_weight, np.ldexp(stored_weights * mantissa, exponents.astype(np.int64))

    def set_weights(self, base_weight: float, cell_weights: Array) -> None:
        self._scale = np.array([1.0, 0.0, base_weight])
        self._weights = np.column_stack([cell_weights, np.zeros(len(cell_weights))])

    def skip_steps(self, step_count: int) -> None:
        """Record that the weights include `step_count` observations that were not added here."""

    def get_distribution(self) -> Distribution:
        return self.partition.build_distribution(*self.get_weights())

    def get_weight_rows(self) -> Array:
        return self.partition.build_weight_rows(*self.get_weights())

    def sample_paths(self, gains: Array, path_count: int, random_key: RandomKey) -> Array:
        """Return future paths with one step for each of `gains`."""
        weight_rows = self.get_weight_rows()
        return sample_urn_paths(self.partition, weight_rows, gains[None], path_count, random_key)

    def sample_limit(
        self, gains: Array, tail: ScheduleTail, draw_count: int, random_key: RandomKey
    ) -> RandomMeasures:
        """Return draws of the limit, after steps with these `gains` and then the `tail`."""
        return sample_urn_limit(
            self.partition, self.get_weight_rows(), gains[None], tail, draw_count, random_key
        )

    def get_state(self) -> dict[str, Any]:
        first_values = self.partition.get_first_values()
        return {"first_values": first_values, "scale": self._scale, "weights": self._weights}

    def set_state(self, state: dict[str, Any]) -> None:
        self.partition.restore_cells(state["first_values"])
        check_saved_shape("scale", state["scale"], self._scale.shape)
        check_saved_capacity("weights", state["weights"], (len(self.partition.base_masses), 2))
        self._scale = state["scale"].astype(np.float64)
        self._weights = state["weights"].astype(np.float64)
