"""Urns whose weights q_n are a user's function of the history."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.core.stepwise import Stepwise, StepwisePathEnsemble
from urnest.data.validation import validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import InterleavedMeasures
from urnest.distributions.measures.forest import EXACT_STEP_COUNT
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.resampling import measure_convergence
from urnest.rules.urns.contents import UrnContents
from urnest.rules.urns.schedule_base import Schedule

# These floors keep the concentration of the remainder finite and positive.
_MIN_VARIANCE_FACTOR = 1e-12
_MIN_BASE_CONCENTRATION = 1e-9


@dataclass(frozen=True)
class AdaptiveSchedule(Schedule):
    """q_n = keep(predictive)."""

    keep: Callable[[Any], float]

    def create_state(self, rule: Rule, create_contents: Callable[[], UrnContents]) -> State:
        return AdaptiveUrnState(rule, create_contents(), self.keep)


class AdaptiveUrnState(Stepwise):
    """The state of an urn with an `AdaptiveSchedule`."""

    def __init__(self, rule: Rule, contents: UrnContents, keep: Callable[[Any], float]) -> None:
        self.contents = contents
        self._keep = keep
        super().__init__(rule)

    def predict(self) -> Distribution:
        return self.contents.get_distribution()

    def get_observed_atoms(self) -> Array | None:
        return self.contents.partition.get_observed_atoms()

    def learn(self, value: Any) -> None:
        keep = validate_real(self._keep(self.get_predictive()), f"q_{self.n}", 0, 1, "[]")
        self.contents.add_values(self.space.parse_rows([value])[0], np.array([1 - keep]))

    def check_values(self, values: Array) -> None:
        self.contents.partition.copy_empty().assign_cells(values)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        """Run a few steps, then draw a Dirichlet process with the variance left in a pilot run."""
        pilot_key = random_key.derive("pilot")
        step_counts, variance_factors, missing_variances = measure_convergence(
            self.get_distribution(),
            self.n,
            lambda path_count: StepwisePathEnsemble(self, path_count, pilot_key),
            is_cid=True,
        )
        stage = int(np.searchsorted(step_counts, EXACT_STEP_COUNT, side="right")) - 1
        step_count = int(step_counts[stage])
        ensemble = StepwisePathEnsemble(self, draw_count, random_key)
        if stage:
            ensemble.advance(step_count)
        concentration = 1 / max(variance_factors[stage], _MIN_VARIANCE_FACTOR) - 1

        def sample_remainder(draw_index: int, _size: int) -> RandomMeasures:
            contents = cast(AdaptiveUrnState, ensemble.states[draw_index]).contents
            base_weight, cell_weights = contents.get_weights()
            return contents.partition.sample_dirichlet_process(
                np.array([max(concentration * base_weight, _MIN_BASE_CONCENTRATION)]),
                concentration * cell_weights,
                random_key.derive(draw_index),
            )

        measures = InterleavedMeasures.from_choices(np.arange(draw_count), sample_remainder)
        measures.convergence = {
            "steps": step_count,
            "missing_variance": 0.0,
            "variance_from_remainder": float(missing_variances[stage]),
        }
        return measures
