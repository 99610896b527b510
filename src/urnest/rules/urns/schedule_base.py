"""`Schedule`: the source of q_n, the weight that σ_n keeps when x_{n+1} is observed.

The gain g_n is 1 − q_n. Each type of schedule is defined beside the state that it creates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from urnest.core.parameters import Component
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.rules.urns.contents import UrnContents


class Schedule(Component, ABC):
    """The q_n of formula (2) of [B]."""

    is_exchangeable: ClassVar[bool] = False
    """Whether it makes the sequence exchangeable under a constant kernel."""
    supported_fields: ClassVar[frozenset[str]] = frozenset()
    """The optional fields of `Observations` that it uses."""

    @abstractmethod
    def create_state(self, rule: Rule, create_contents: Callable[[], UrnContents]) -> State:
        """Return the state, before any data, of an urn that follows this schedule."""


def get_repeating_entry(values: Any, index: Any) -> Any:
    """Return `values[index]`, where the last entry repeats indefinitely."""
    return np.asarray(values, float)[np.minimum(index, len(values) - 1)]
