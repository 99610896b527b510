"""`Stepwise` and `Custom`: rules written in plain Python, one observation at a time."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.data.space import Space
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import ConstantMeasures, InterleavedMeasures
from urnest.errors import InputTypeError
from urnest.numerics.arrays import concatenate_values, to_row_list
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey
from urnest.posterior.resampling import PathEnsemble, resample_forward


class Stepwise(State):
    """The base class for the state of your own rule.

    Set your attributes, call ``super().__init__(rule)``, and define `predict` and `learn`.
    Scoring, simulation, posteriors and `check` then work.

    Parameters
    ----------
    rule : Rule
        The rule whose `start` creates this state.
    space : Space, optional
        The space of one observation. By default, that of the first prediction.

    Attributes
    ----------
    history : list
        The observations so far.
    n : int
        Their number.
    step_cost : float
        The relative time of one step, which sets the budget of forward resampling.

    Examples
    --------
    >>> class LastValue(Stepwise):
    ...     def predict(self):
    ...         last = self.history[-1] if self.n else 0
    ...         return {last: 0.9, 1 - last: 0.1}
    >>> class Persistence(Rule):
    ...     def start(self):
    ...         return LastValue(self)
    >>> Persistence().fit([0, 1]).pmf(1)
    0.9
    """

    default_draws = 400
    step_cost = 1.0

    def __init__(self, rule: Rule, space: Space | None = None) -> None:
        self.rule = rule
        self.history: list[Any] = []
        self._distribution: Distribution | None = None
        super().__init__(space or as_distribution(self.predict()).space)

    @abstractmethod
    def predict(self) -> Base:
        """Predict the next observation.

        Returns
        -------
        dict or distribution
            Anything that can be a base: a dict of probabilities, or a SciPy distribution.
        """

    def learn(self, value: Any) -> None:
        """Learn from one observation. `n` and `history` do not include it yet.

        Parameters
        ----------
        value : object
            A label, a number or a one-dimensional array.
        """

    def get_distribution(self) -> Distribution:
        if self._distribution is None:
            self._distribution = as_distribution(self.predict())
        return self._distribution

    def get_predictive(self) -> Predictive:
        """Return a view of this state, for a user's function that takes the current predictive.

        Returns
        -------
        Predictive
            The view.
        """
        return Predictive(self.rule, self)

    def check_values(self, values: Array) -> None:
        """Raise for values that are outside the rule's support."""

    def learn_observation(self, observation: Observations) -> None:
        """Call `learn`. A state that uses other fields than `values` overrides this instead."""
        self.learn(to_row_list(observation.values)[0])

    def step(self, observation: Observations) -> None:
        """Learn from one observation, and append it to `history`."""
        self.learn_observation(observation)
        self.history.append(to_row_list(observation.values)[0])
        self.n += 1
        self._distribution = None

    def update(self, observations: Observations) -> Array:
        self.check_values(observations.values)
        values = observations.values.copy()  # `history` keeps views of these rows
        observations = replace(observations, values=values)
        first_index = self.n
        log_scores = np.empty(len(values))
        for index in range(len(values)):
            observation = observations[index : index + 1]
            log_scores[index] = self.get_distribution().log_score(observation.values)[0]
            self.step(observation)
        self.warn_if_impossible(log_scores, values, first_index)
        return log_scores

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(self.history): list(self.history)})

    def get_state(self) -> dict[str, Any]:
        return {"history": self.history}

    def set_state(self, state: dict[str, Any]) -> None:
        """Replay the saved history."""
        self.n = 0
        values = self.space.parse_rows(state["history"])[0]
        if len(values):
            self.check_values(values)
        for index in range(len(values)):
            self.step(Observations(values[index : index + 1]))

    def copy_for_path(self, generator: np.random.Generator) -> Stepwise:
        """Return the copy that follows one simulated path."""
        return self.copy()

    def create_ensemble(self, path_count: int, random_key: RandomKey) -> PathEnsemble:
        """Return the simulated paths of forward resampling."""
        return StepwisePathEnsemble(self, path_count, random_key)

    @property
    def simulates_in_python(self) -> bool:
        return self.create_ensemble(1, RandomKey(0)).relative_speed <= 1

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        return self.create_ensemble(path_count, random_key).advance(step_count)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        is_cid = "cid" in self.rule.guarantees()
        return resample_forward(
            self.get_distribution(), self.n, self.create_ensemble, is_cid, draw_count, random_key
        )


class StepwisePathEnsemble(PathEnsemble):
    """One copy of the state for each path."""

    def __init__(self, start: Stepwise, path_count: int, random_key: RandomKey) -> None:
        self._generator = random_key.create_generator()
        self.relative_speed = 1 / start.step_cost
        self.states = [start.copy_for_path(self._generator) for _ in range(path_count)]

    def advance(self, steps: int) -> Array:
        paths = []
        for state in track_progress(self.states, "resampling"):
            rows = []
            for _ in range(steps):
                rows.append(state.get_distribution().sample(1, self._generator))
                state.step(Observations(rows[-1]))
            paths.append(concatenate_values(rows)[None])
        return concatenate_values(paths)

    def compute_cell_masses(self, gauge: Callable[[Distribution], Array]) -> Array:
        return np.array([gauge(state.get_distribution()) for state in self.states])

    def get_measures(self) -> RandomMeasures:
        parts = [ConstantMeasures(state.get_distribution(), 1) for state in self.states]
        return InterleavedMeasures(parts, np.arange(len(parts)))


@dataclass(frozen=True)
class Custom(Rule):
    """A rule from any one-step forecaster.

    Parameters
    ----------
    predict : callable
        Maps the list of observations so far to anything that can be a base. The keys of a dict
        may be whole distributions, to mix them with atoms or with each other.

    Examples
    --------
    >>> def laplace(history):
    ...     return {k: (history.count(k) + 1) / (len(history) + 2) for k in (0, 1)}
    >>> Custom(laplace).fit([1, 1]).pmf(1)
    0.75
    """

    predict: Callable[[list[Any]], Base]

    def __post_init__(self) -> None:
        if not callable(self.predict):
            raise InputTypeError("Custom takes a function from the history to a distribution")
        freeze_fields(self)

    def start(self) -> State:
        return _CustomState(self)


class _CustomState(Stepwise):
    rule: Custom

    def predict(self) -> Base:
        return self.rule.predict(list(self.history))
