"""`GridState`: one rule, averaged over a grid of values of a parameter that was left `None`."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.numerics.jit import Array
from urnest.rules.ensemble.state import EnsembleState, update_member

_MIN_INTERRUPTIBLE_BATCH_SIZE = 1000
"""From this size an update lasts long enough for Ctrl-C, and outweighs copying the members."""


class ParameterGrid(NamedTuple):
    """A parameter's name, and its candidate values in ascending order."""

    name: str
    values: Sequence[float]


class GridState(EnsembleState):
    """A member for each value of the grid, under a uniform prior."""

    def __init__(
        self, rule: Rule, grid: ParameterGrid, create_state: Callable[[float], State]
    ) -> None:
        members = [Predictive(rule, create_state(value)) for value in grid.values]
        super().__init__(members, np.zeros(len(members)))
        self._grid = grid

    @property
    def parameters(self) -> dict[str, Any]:
        median_index = int(np.searchsorted(np.cumsum(self.weights), 0.5))
        return {self._grid.name: self._grid.values[median_index]}

    def _update_members(
        self, observations: Observations, is_per_row: bool
    ) -> tuple[list[Predictive], Array]:
        members = [_stage_member(member, observations.size) for member in self.members]
        scores = [update_member(member, observations, is_per_row) for member in members]
        return members, np.array(scores)


def _stage_member(member: Predictive, batch_size: int) -> Predictive:
    """Return the cheapest copy that protects `member` from a failure in a later member's update."""
    if not member.state.updates_in_place:
        return copy.copy(member)  # it calls user code, and replaces its state instead of mutating
    # The members of one grid reject the same values, so only Ctrl-C can separate them.
    return member.copy() if batch_size >= _MIN_INTERRUPTIBLE_BATCH_SIZE else member
