"""Urns whose weights q_n are known in advance."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.forest import EXACT_STEP_COUNT, ScheduleTail
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.limit import Limit
from urnest.rules.ensemble.grid import GridState, ParameterGrid
from urnest.rules.urns.contents import UrnContents
from urnest.rules.urns.schedule_base import Schedule


class FixedSchedule(Schedule):
    """A schedule that depends only on n. A subclass is a frozen dataclass."""

    @abstractmethod
    def compute_gains(self, steps: Array) -> Array:
        """Return g_n for each n of `steps`."""

    @abstractmethod
    def compute_tail(self, n: int) -> ScheduleTail:
        """Return the combined effect of all steps from n on."""

    def get_grid(self) -> ParameterGrid | None:
        """Return the values to average over, if a parameter was left `None`."""
        return None

    def create_state(self, rule: Rule, create_contents: Callable[[], UrnContents]) -> State:
        grid = self.get_grid()
        if grid is None:
            return FixedUrnState(create_contents(), self)
        template: Any = self

        def create_member(value: float) -> State:
            return FixedUrnState(create_contents(), replace(template, **{grid.name: value}))

        return GridState(rule, grid, create_member)


class FixedUrnState(State):
    """The state of an urn with a `FixedSchedule`."""

    updates_in_place = True

    def __init__(self, contents: UrnContents, schedule: FixedSchedule) -> None:
        super().__init__(contents.partition.base.space)
        self._contents = contents
        self._schedule = schedule

    def _compute_next_gains(self, step_count: int) -> Array:
        return self._schedule.compute_gains(np.arange(self.n, self.n + step_count))

    def get_distribution(self) -> Distribution:
        return self._contents.get_distribution()

    def get_observed_atoms(self) -> Array | None:
        return self._contents.partition.get_observed_atoms()

    def update(self, observations: Observations) -> Array:
        values = observations.values
        return self._contents.add_values(
            values,
            self._compute_next_gains(len(values)),
            lambda scores: self.warn_if_impossible(scores, values, self.n),
        )

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        gains = self._compute_next_gains(step_count)
        return self._contents.sample_paths(gains, path_count, random_key)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        step_count = self._contents.coarse_step_count + EXACT_STEP_COUNT
        gains = self._compute_next_gains(step_count)
        tail = self._schedule.compute_tail(self.n + step_count)
        return self._contents.sample_limit(gains, tail, draw_count, random_key)

    def get_limit(self) -> Limit:
        contents = self._contents
        if contents.coarse_step_count:  # the closed forms need a constant kernel
            return Limit(self.get_distribution(), contents.partition)
        n = self.n  # later updates must not change the result
        tail = self._schedule.compute_tail(n)

        def compute_variance_factor(step_count: int | None) -> float:
            if step_count is None:
                return float(tail.variance)
            gains = self._schedule.compute_gains(np.arange(n, n + step_count))
            return float(1 - np.prod(1 - gains**2))

        base_weight, _ = contents.get_weights()
        return Limit(
            self.get_distribution(),
            contents.partition,
            base_weight=tail.retained_mass * base_weight,
            variance_factor=compute_variance_factor,
        )

    def get_state(self) -> dict[str, Any]:
        return self._contents.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._contents.set_state(state)
        self._contents.skip_steps(self.n)
