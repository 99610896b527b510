"""Urns whose weights q_n depend on latent variables ([B] Examples 8 and 9)."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.core.stepwise import Stepwise
from urnest.data.observations import Observations
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.forest import (
    EXACT_STEP_COUNT,
    ScheduleTail,
    sample_urn_limit,
    sample_urn_paths,
)
from urnest.distributions.partitions import KernelPartition
from urnest.errors import InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.posterior.limit import Limit
from urnest.rules.urns.contents import UrnContents
from urnest.rules.urns.schedule_base import Schedule

_PARTICLE_COUNT = 512
"""The size of the particle filter. It resamples below half this effective sample size."""
_MAX_GAIN = 1 - 1e-16
"""Keeps log(1 − gain) finite."""


class LatentSchedule(Schedule):
    """A schedule that depends on latent variables λ_n, each drawn before its observation.

    The methods act on many particles at once. `memory` holds each particle's summary of its λ_n.
    """

    supported_fields = frozenset({"latent"})

    @abstractmethod
    def sample_latents(
        self, predictive: Any, n: int, size: int, generator: np.random.Generator
    ) -> Array:
        """Return λ_{n+1} for each of `size` particles."""

    @abstractmethod
    def apply_latents(self, predictive: Any, memory: Array, latents: Array) -> tuple[Array, Array]:
        """Return each particle's gain g_n, and its memory after `latents`."""

    def create_memory(self, size: int) -> Array:
        return np.zeros(size)

    def compute_tail(self, n: int, memory: Array) -> ScheduleTail | None:
        """Return the effect of all steps from n on, or None if it depends on the observations."""
        return None

    def create_state(self, rule: Rule, create_contents: Callable[[], UrnContents]) -> State:
        contents = create_contents()
        if not contents.has_constant_kernel:
            raise InputTypeError(
                f"the schedule {type(self).__name__} is random; {type(rule).__name__} takes a "
                "schedule that is fixed or a function of the history"
            )
        return LatentUrnState(rule, contents.partition, self)


class LatentUrnState(Stepwise):
    """A particle filter over the latent values that were not observed.

    While all are observed there is one particle, and the predictive is exact.
    """

    saved_attributes = ("history", "_particle_weights", "_memory", "_base_weights", "_cell_weights")

    def __init__(self, rule: Rule, partition: KernelPartition, schedule: LatentSchedule) -> None:
        self._partition = partition
        self._schedule = schedule
        self._particle_weights = np.ones(1)
        self._memory = schedule.create_memory(1)
        self._base_weights = np.ones(1)
        self._cell_weights = np.zeros((1, len(partition.base_masses)))
        self._path_generator: np.random.Generator | None = None
        super().__init__(rule)
        if not self.simulates_in_python:
            self.default_draws = State.default_draws

    @property
    def simulates_in_python(self) -> bool:
        """Whether the future gains depend on the future observations."""
        return self._schedule.compute_tail(0, self._memory) is None

    @property
    def is_enumerable(self) -> bool:
        return False

    def predict(self) -> Distribution:
        return self._partition.build_distribution(
            float(self._particle_weights @ self._base_weights),
            self._particle_weights @ self._cell_weights,
        )

    def check_values(self, values: Array) -> None:
        self._partition.copy_empty().assign_cells(values)

    def learn_observation(self, observation: Observations) -> None:
        self.get_distribution()  # cache σ_n: a user's function may read it during this update
        cell = self._partition.assign_cells(observation.values)[0][0]
        self._reweight_particles(cell)
        if observation.latent is None:
            latents = self._sample_latents()
        else:
            latents = observation.latent.repeat(len(self._particle_weights))
        gains, self._memory = self._schedule.apply_latents(
            self.get_predictive(), self._memory, latents
        )
        self._base_weights = self._base_weights * (1 - gains)
        self._cell_weights = self._cell_weights * (1 - gains[:, None])
        self._cell_weights[:, cell] += gains

    def _reweight_particles(self, cell: int) -> None:
        """Multiply each particle's weight by its probability of `cell`."""
        base_mass = self._partition.base_masses[cell]
        if cell >= self._cell_weights.shape[1]:
            self._cell_weights = np.pad(self._cell_weights, ((0, 0), (0, 1)))
            base_mass = base_mass or 1.0  # a new point's density is common to all particles
        likelihoods = self._cell_weights[:, cell] + self._base_weights * base_mass
        if evidence := self._particle_weights @ likelihoods:
            self._particle_weights = self._particle_weights * likelihoods / evidence

    def _sample_latents(self) -> Array:
        """Return λ_{n+1} for each particle, after systematic resampling if the filter needs it."""
        generator = self._path_generator or np.random.default_rng(self.n)
        effective_size = 1 / (self._particle_weights @ self._particle_weights)
        if self._path_generator is None and effective_size < _PARTICLE_COUNT / 2:
            levels = (np.arange(_PARTICLE_COUNT) + generator.random()) / _PARTICLE_COUNT
            self._select_particles(np.searchsorted(np.cumsum(self._particle_weights)[:-1], levels))
        particle_count = len(self._particle_weights)
        predictive = self.get_predictive()
        return self._schedule.sample_latents(predictive, self.n, particle_count, generator)

    def _select_particles(self, indices: Array) -> None:
        self._base_weights = self._base_weights[indices]
        self._cell_weights = self._cell_weights[indices]
        self._memory = self._memory[indices]
        self._particle_weights = np.full(len(indices), 1 / len(indices))

    def _sample_gains(
        self, step_count: int, path_count: int, random_key: RandomKey
    ) -> tuple[Array, Array, Array]:
        """Return each path's initial weight row, its gains, and its memory after them."""
        generator = random_key.derive("latent").create_generator()
        indices = sample_categorical(self._particle_weights, path_count, generator)
        predictive = self.get_predictive()
        memory = self._memory[indices]
        gains = np.empty((path_count, step_count))
        for step in range(step_count):
            n = self.n + step
            latents = self._schedule.sample_latents(predictive, n, path_count, generator)
            gains[:, step], memory = self._schedule.apply_latents(predictive, memory, latents)
        weight_rows = self._partition.build_weight_rows(
            self._base_weights[indices], self._cell_weights[indices]
        )
        return weight_rows, gains, memory

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        if self.simulates_in_python:
            return super().sample_paths(step_count, path_count, random_key)
        weight_rows, gains, _ = self._sample_gains(step_count, path_count, random_key)
        return sample_urn_paths(self._partition, weight_rows, gains, path_count, random_key)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        if self.simulates_in_python:
            return super().sample_posterior(draw_count, random_key)
        weight_rows, gains, memory = self._sample_gains(EXACT_STEP_COUNT, draw_count, random_key)
        tail = self._schedule.compute_tail(self.n + EXACT_STEP_COUNT, memory)
        assert tail is not None
        return sample_urn_limit(
            self._partition, weight_rows, gains.clip(0, _MAX_GAIN), tail, draw_count, random_key
        )

    def copy_for_path(self, generator: np.random.Generator) -> LatentUrnState:
        clone = self.copy()
        clone.start_path(generator)
        return clone

    def start_path(self, generator: np.random.Generator) -> None:
        """Keep one random particle, which draws its future latent values from `generator`."""
        self._select_particles(sample_categorical(self._particle_weights, 1, generator))
        self._path_generator = generator
        self._distribution = None

    def get_limit(self) -> Limit:
        tail = self._schedule.compute_tail(self.n, self._memory)
        retained_mass = None if tail is None else tail.retained_mass
        return Limit(self.get_distribution(), self._partition, base_weight=retained_mass)

    def get_state(self) -> dict[str, Any]:
        return State.get_state(self) | {"first_values": self._partition.get_first_values()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the particles, since a replay of the history would lack the latent values."""
        State.set_state(self, state)
        self._partition.restore_cells(state["first_values"])
        self._distribution = None
