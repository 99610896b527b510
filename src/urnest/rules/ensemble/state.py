"""`EnsembleState`: several predictives, weighted by their prior weights times their evidence."""

from abc import abstractmethod
from typing import Any

import numpy as np

from urnest.core.predictive import Predictive
from urnest.core.state import State, check_saved_shape
from urnest.data.observations import Observations
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import InterleavedMeasures
from urnest.distributions.mixture import MixtureDistribution
from urnest.numerics.arrays import sample_by_component
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical


def update_member(member: Predictive, observations: Observations, is_per_row: bool) -> Any:
    """Update `member`; return each observation's log score if `is_per_row`, or else their sum."""
    if is_per_row:
        return member.apply_update(observations, lambda state: state.update(observations))
    return np.sum(member.apply_update(observations, lambda state: state.absorb(observations)))


class EnsembleState(State):
    """A mixture of the predictives in `members`. A subclass defines how they are updated."""

    saved_attributes = ("_log_weights",)
    updates_in_place = True  # `_update_members` stages the members

    def __init__(self, members: list[Predictive], log_weights: Array) -> None:
        spaces = {member.space for member in members}
        super().__init__(max(spaces, key=lambda space: space.is_numeric))
        self.members = members
        self._log_weights = log_weights - np.logaddexp.reduce(log_weights)
        self.default_draws = min(member.state.default_draws for member in members)

    @property
    def weights(self) -> Array:
        """The posterior probability of each member."""
        return np.exp(self._log_weights)

    @abstractmethod
    def _update_members(
        self, observations: Observations, is_per_row: bool
    ) -> tuple[list[Predictive], Array]:
        """Return the updated members and their log scores. A failure must change no member."""

    def _update_weights(self, member_scores: Array) -> Array:
        """Apply Bayes' rule to log scores of shape (members, rows); return the mixture's scores."""
        log_joints = self._log_weights[:, None] + np.cumsum(member_scores, axis=1)
        log_evidences = np.logaddexp.reduce(log_joints, axis=0)
        if log_evidences[-1] == -np.inf:  # every member is refuted, so the weights are undefined
            scores = np.diff(log_evidences.clip(-1e300), prepend=0)
            return np.where(log_evidences > -np.inf, scores, -np.inf)
        scores = np.diff(log_evidences, prepend=0.0)
        self._log_weights = log_joints[:, -1] - log_evidences[-1]
        return scores

    def update(self, observations: Observations) -> Array:
        members, member_scores = self._update_members(observations, is_per_row=True)
        scores = self._update_weights(member_scores)
        self.members = members
        return scores

    def absorb(self, observations: Observations) -> Array | float:
        members, member_scores = self._update_members(observations, is_per_row=False)
        score = float(self._update_weights(member_scores[:, None])[0])
        self.members = members
        return score

    def get_distribution(self) -> Distribution:
        distributions = [member.get_distribution() for member in self.members]
        finite = [part for part in distributions if isinstance(part, FiniteDistribution)]
        if len(finite) == len(distributions) and all(
            np.array_equal(part.labels, finite[0].labels) for part in finite
        ):
            return finite[0].with_masses(self.weights @ [part.masses for part in finite])
        return MixtureDistribution(self.weights.tolist(), distributions)

    @property
    def simulates_in_python(self) -> bool:
        return any(member.state.simulates_in_python for member in self.members)

    def get_observed_atoms(self) -> Array | None:
        return self.members[self._log_weights.argmax()].state.get_observed_atoms()

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        def sample_member(index: int, size: int) -> RandomMeasures:
            return self.members[index].state.sample_posterior(size, random_key.derive(index))

        indices = sample_categorical(self.weights, draw_count, random_key.create_generator())
        return InterleavedMeasures.from_choices(indices, sample_member)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        def sample_member(index: int, size: int) -> Array:
            state = self.members[index].state
            return state.sample_paths(step_count, size, random_key.derive(index))

        indices = sample_categorical(self.weights, path_count, random_key.create_generator())
        return sample_by_component(indices, sample_member)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"members": [member.get_state() for member in self.members]}

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_shape("log_weights", state["log_weights"], self._log_weights.shape)
        super().set_state(state)
        for member, saved in zip(self.members, state["members"], strict=True):
            member.set_state(saved)
