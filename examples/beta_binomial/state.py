"""What the beta-binomial rule learns: the total numbers of successes and failures."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
lazy from scipy import stats

from urnest.core.state import State, check_saved_shape
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.data.support import check_bounds, check_counts
from urnest.distributions.base import FiniteDistribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

from .state_jit import compute_log_beta, score_and_count


class BetaBinomialState(State):
    saved_attributes = ("_shapes",)
    updates_in_place = True  # `update` validates before it mutates

    def __init__(self, trial_count: int, prior_count: float) -> None:
        super().__init__(NUMBERS)
        self._trial_count = trial_count
        self._prior_count = prior_count
        self._outcomes = np.arange(trial_count + 1.0)
        self._shapes = np.full(2, prior_count)
        """The parameters of the Beta posterior."""

    def update(self, observations: Observations) -> Array:
        values = as_float_vector(observations.values)
        check_counts(values)
        check_bounds(values, 0, self._trial_count)
        return score_and_count(values, self._trial_count, self._shapes)

    def get_distribution(self) -> FiniteDistribution:
        masses = stats.betabinom.pmf(self._outcomes, self._trial_count, *self._shapes)
        return FiniteDistribution(self._outcomes, masses, NUMBERS)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> AtomicMeasures:
        probabilities = random_key.sample_dirichlet(self._shapes, draw_count)[:, :1]
        masses = stats.binom.pmf(self._outcomes, self._trial_count, probabilities)
        return AtomicMeasures(self._outcomes[None], masses)

    # The members below are optional.

    @property
    def parameters(self) -> dict[str, Any]:
        return {"shapes": self._shapes.tolist()}

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float:
        prior_log_beta = compute_log_beta(*self._shapes)
        log_evidence = -prior_log_beta
        for part, part_evidence in zip(parts, log_evidences, strict=True):
            shapes = np.array(part.parameters["shapes"])
            self._shapes += shapes - self._prior_count
            # Without its ratio of Beta functions, a part's evidence is its binomial coefficients.
            log_evidence += part_evidence - compute_log_beta(*shapes) + prior_log_beta
        return log_evidence + compute_log_beta(*self._shapes)

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_shape("shapes", state["shapes"], (2,))
        super().set_state(state)
