"""The state of a rule that takes c.i.d. steps, and is refitted to all its data on a schedule."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import ClassVar, Self

import numpy as np

from urnest.core.refit import get_next_refit_count
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.density.roundoff import remove_roundoff
from urnest.rules.density.sketch import QuantileSketch

# A refit is due once the data have grown by this factor, and by at least this many observations.
_REFIT_GROWTH_FACTOR = 1.3
_MIN_REFIT_INCREMENT = 2
# The number of values that are buffered before they are added to the sketch.
_MAX_PENDING = 4096


class RefittingState(State):
    """Keeps all the data, as a sketch and a buffer of pending values, and schedules the refits."""

    scores_initial_observations = False

    saved_attributes: ClassVar[tuple[str, ...]] = (
        "_sketch",
        "_pending",
        "_sketched_count",
        "_refit_count",
    )

    def __init__(self, rule: Rule) -> None:
        super().__init__(NUMBERS)
        self.rule = rule
        self._sketch = QuantileSketch(np.empty(0), np.empty(0), np.empty(0, bool))
        self._pending = np.empty(0)
        self._sketched_count = 0
        self._refit_count = 0

    @abstractmethod
    def _validate_values(self, values: Array) -> Array:
        """Return the values in their stored form, or raise if one is outside the support."""

    @abstractmethod
    def _refit(self) -> None:
        """Fit the model to `_sketch`."""

    @abstractmethod
    def _update_without_refit(self, values: Array) -> Array:
        """Take c.i.d. steps and return their log scores. Replace attributes; never mutate them."""

    def _find_first_outlier(self, values: Array) -> int | None:
        """Return the index of the first value that requires an immediate refit, if any does."""
        return None

    def denoise_observations(self, observations: Observations) -> Observations:
        values = remove_roundoff(observations.values, observations.counts)
        return replace(observations, values=values)

    def stage_update(self) -> Self:
        return copy.copy(self)  # an update replaces attributes, and never mutates them

    def _set_sketch(self, sketch: QuantileSketch) -> None:
        self._sketch = sketch
        self._pending = np.empty(0)
        self._sketched_count = int(sketch.total)

    def _fit_sketch(self, sketch: QuantileSketch) -> None:
        self._set_sketch(sketch)
        self._refit_count = get_next_refit_count(
            self._sketched_count, _REFIT_GROWTH_FACTOR, _MIN_REFIT_INCREMENT
        )
        self._refit()

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            name = type(self.rule).__name__
            raise InputError(f"{name} has no base, so it needs at least one observation to fit")
        values = self._validate_values(observations.values)
        self._fit_sketch(QuantileSketch.from_values(values, observations.counts, denoise=True))
        return 0.0

    def update(self, observations: Observations) -> Array:
        values = self._validate_values(observations.values)
        log_scores = []
        while len(values):
            capacity = min(self._refit_count - self._sketched_count, _MAX_PENDING)
            chunk = self.snap_to_atoms(values[: capacity - len(self._pending)])
            outlier_index = self._find_first_outlier(chunk)
            if outlier_index is not None:
                chunk = chunk[: outlier_index + 1]
            values = values[len(chunk) :]
            log_scores.append(self._update_without_refit(chunk))
            self._pending = np.append(self._pending, chunk)
            if outlier_index is not None or len(self._pending) == capacity:
                self._flush_pending(force_refit=outlier_index is not None)
        return np.concatenate(log_scores)

    def _flush_pending(self, force_refit: bool) -> None:
        sketch = self.get_sketch()
        if force_refit or sketch.total >= self._refit_count:
            self._fit_sketch(sketch)
        else:
            self._set_sketch(sketch)

    def get_sketch(self) -> QuantileSketch:
        """Return a sketch of all the data, including the pending values."""
        if not len(self._pending):
            return self._sketch
        return self._sketch + QuantileSketch.from_values(self._pending)

    def initialize_from_sketch(self, sketch: QuantileSketch) -> None:
        """Fit this new state to a sketch of the data."""
        values = sketch.values[sketch.is_exact] if sketch.is_exact.any() else sketch.values
        self._validate_values(values)
        self._fit_sketch(sketch)

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float:
        self._fit_sketch(reduce(add, (part.get_sketch() for part in parts)))
        return 0.0
