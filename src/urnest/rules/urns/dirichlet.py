"""`Dirichlet`: with a kernel, it is every exchangeable measure-valued Pólya sequence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from urnest.core.exchangeable import ExchangeableState
from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import check_saved_capacity, check_saved_shape
from urnest.data.observations import Observations
from urnest.data.validation import validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.forest import sample_urn_paths
from urnest.distributions.partitions import KernelPartition
from urnest.numerics.arrays import ensure_capacity, sample_by_component
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.posterior.limit import Limit
from urnest.rules.urns.kernels import Kernel, bind_kernel
from urnest.rules.urns.polya_jit import add_log_rising_factorials, update_dirichlet

_CONCENTRATION_GRID = np.exp(np.arange(-7, 21.01, 0.05))
# The prior of log c is logistic. It is proper, so data with no ties or only ties give a finite c.
_LOG_PRIOR = 0.5 * np.log(_CONCENTRATION_GRID) - 2 * np.log1p(np.sqrt(_CONCENTRATION_GRID))
_LOG_PRIOR -= np.logaddexp.reduce(_LOG_PRIOR)

_MAX_SEQUENTIAL_BATCH_SIZE = 8
"""Up to this many observations, sequential updates are faster than rising factorials."""


class KernelRule(Rule):
    """A rule with a base and a kernel, which are validated against each other once."""

    base: Base
    kernel: Kernel | None

    def __post_init__(self) -> None:
        freeze_fields(self)
        self.start()

    @cached_property
    def partition(self) -> KernelPartition:
        """The cells on which the kernel conditions the base."""
        return bind_kernel(self.kernel, self.base)


@register("Dirichlet")
@dataclass(frozen=True)
class Dirichlet(KernelRule):
    """The Dirichlet sequence σ_n = (c · σ_0 + Σ α(x_i)) / (c + n): [B] Example 7 and [S] (2.4).

    It is exchangeable, and its posterior is exact.

    Parameters
    ----------
    base : dict or distribution
        The first predictive, σ_0.
    concentration : float, optional
        The weight c of the base, in observations. By default it is averaged over a grid, by
        evidence.
    kernel : Kernel, optional
        The kernel α, which must meet conditions (a) and (b) of [B]. By default, `PointMass()`.

    Examples
    --------
    >>> Dirichlet({"heads": 0.5, "tails": 0.5}, concentration=2).fit(["heads"] * 2).pmf("heads")
    0.75
    """

    base: Base
    concentration: float | None = None
    kernel: Kernel | None = None

    def start(self) -> DirichletState:
        return DirichletState(self.partition.copy_empty(), self.concentration)

    def guarantees(self) -> dict[str, str]:
        return get_exchangeable_guarantees(self.partition)


def create_binary_rule(no: Any = False, yes: Any = True) -> Dirichlet:
    """Return the urn on two labels whose limit has Jeffreys' Beta(½, ½) prior."""
    return Dirichlet({no: 0.5, yes: 0.5}, concentration=1)


def get_cell_observations(partition: KernelPartition, counts: Array) -> Observations:
    """Return a value from each cell whose count is positive, with that count."""
    cells = np.flatnonzero(counts)
    return Observations(partition.get_representatives(cells), counts[cells])


def get_exchangeable_guarantees(partition: KernelPartition) -> dict[str, str]:
    """Return the guarantees of a Dirichlet sequence on `partition`."""
    reason = "[S] Theorem 2.1: the kernel is a conditional distribution, and the urn is balanced"
    guarantees = dict.fromkeys(("cid", "pair_symmetric", "exchangeable"), reason)
    if partition.has_single_cell:
        guarantees["iid"] = "the kernel is the base itself"
    return guarantees


class CellCountState(ExchangeableState):
    """A count for each cell of a partition, and log weights over a grid of parameters."""

    saved_attributes = ("_counts", "_log_weights")
    updates_in_place = True

    def __init__(self, partition: KernelPartition, log_prior: Array) -> None:
        super().__init__(partition.base.space)
        self.partition = partition
        self._counts = np.zeros(len(partition.base_masses))
        self._log_weights = log_prior.copy()

    @property
    def counts(self) -> Array:
        """The number of observations in each cell of the kernel."""
        return self._counts[: len(self.partition.base_masses)]

    def get_sufficient_observations(self) -> Observations:
        return get_cell_observations(self.partition, self.counts)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"first_values": self.partition.get_first_values()}

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_shape("log_weights", state["log_weights"], self._log_weights.shape)
        super().set_state(state)
        self.partition.restore_cells(state["first_values"])
        check_saved_capacity("counts", self._counts, self.partition.base_masses.shape)


class DirichletState(CellCountState):
    """The state of a Dirichlet sequence, for one concentration or a grid of them."""

    def __init__(self, partition: KernelPartition, concentration: float | None) -> None:
        if concentration is None:
            super().__init__(partition, _LOG_PRIOR)
            self._concentrations = _CONCENTRATION_GRID
        else:
            super().__init__(partition, np.zeros(1))
            concentration = validate_real(concentration, "concentration", 1e-100, 1e100)
            self._concentrations = np.array([concentration])

    @property
    def parameters(self) -> dict[str, Any]:
        median_index = np.searchsorted(np.cumsum(np.exp(self._log_weights)), 0.5)
        return {"concentration": float(self._concentrations[median_index])}

    @property
    def description(self) -> str:
        return f"Dirichlet urn, concentration {self.parameters['concentration']:.3g}"

    def get_observed_atoms(self) -> Array | None:
        return self.partition.get_observed_atoms()

    def _assign_cells(self, values: Array) -> tuple[Array, Array]:
        cells, within_scores = self.partition.assign_cells(values)
        self._counts = ensure_capacity(self._counts, len(self.partition.base_masses))
        return cells, within_scores

    def update(self, observations: Observations) -> Array:
        cells, within_scores = self._assign_cells(observations.values)
        scores = np.empty(len(cells))
        update_dirichlet(
            cells,
            self.partition.base_masses,
            self._counts,
            float(self.n),
            self._concentrations,
            self._log_weights,
            scores,
        )
        return scores + within_scores

    def absorb(self, observations: Observations) -> Array | float:
        if observations.size <= _MAX_SEQUENTIAL_BATCH_SIZE:
            return super().absorb(observations)
        cells, within_scores = self._assign_cells(observations.values)
        if observations.counts is not None:
            # A second assignment scores each value as a repeat, even if it was a new point before.
            _, repeat_scores = self.partition.assign_cells(observations.values)
            within_scores = within_scores + (observations.counts - 1) * repeat_scores
        increments = np.bincount(cells, observations.counts)
        return float(self._add_counts(increments, observations.size) + within_scores.sum())

    def _add_counts(self, increments: Array, total: int) -> float:
        """Add `increments`, which sum to `total`; return the log probability of their cells."""
        cells = np.flatnonzero(increments)
        increments = increments[cells]
        masses = self.partition.base_masses[cells]
        counts = self._counts[cells]
        # A new point of a diffuse base contributes one factor c. Its repeats do not depend on c.
        is_new = (masses == 0) & (counts == 0)
        terms = np.column_stack([masses, counts + is_new, increments - is_new])
        repeat_terms = terms[(masses == 0) & (increments > is_new)]
        repeat_score = np.zeros(1)
        add_log_rising_factorials(
            np.ones(1), np.column_stack([repeat_terms, np.ones(len(repeat_terms))]), repeat_score
        )
        numerators = np.column_stack(np.unique(terms[masses > 0], axis=0, return_counts=True))
        denominator = [1, self.n, total, -1]
        log_joint = self._log_weights + is_new.sum() * np.log(self._concentrations)
        add_log_rising_factorials(
            self._concentrations, np.vstack([numerators, denominator]), log_joint
        )
        log_evidence = np.logaddexp.reduce(log_joint)
        self._log_weights = log_joint - log_evidence
        self._counts[cells] += increments
        return float(log_evidence + repeat_score[0])

    def _compute_weights(self) -> tuple[float, Array]:
        """Return the predictive's weight on the base, and on each cell."""
        unit_weights = np.exp(self._log_weights) / (self._concentrations + self.n)
        return unit_weights @ self._concentrations, unit_weights.sum() * self.counts

    def compute_cell_masses(self) -> Array:
        """Return the probability that the next observation falls in each cell."""
        base_weight, cell_weights = self._compute_weights()
        return base_weight * self.partition.base_masses + cell_weights

    def get_distribution(self) -> Distribution:
        return self.partition.build_distribution(*self._compute_weights())

    def _sample_grid_indices(self, size: int, random_key: RandomKey) -> Array:
        generator = random_key.derive("concentration").create_generator()
        return sample_categorical(np.exp(self._log_weights), size, generator)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        concentrations = self._concentrations[self._sample_grid_indices(draw_count, random_key)]
        return self.partition.sample_dirichlet_process(
            concentrations, self.counts.copy(), random_key
        )

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        def sample_component(grid_index: int, size: int) -> Array:
            concentration = self._concentrations[grid_index]
            total = concentration + self.n
            rows = self.partition.build_weight_rows(concentration / total, self.counts / total)
            gains = 1 / (total + 1 + np.arange(step_count)[None])
            component_key = random_key.derive(grid_index)
            return sample_urn_paths(self.partition, rows, gains, size, component_key)

        grid_indices = self._sample_grid_indices(path_count, random_key)
        return sample_by_component(grid_indices, sample_component)

    def get_limit(self) -> Limit:
        total = self._concentrations[0] + self.n

        def compute_variance_factor(step_count: int | None) -> float:
            proportion = 1 if step_count is None else step_count / (total + step_count)
            return proportion / (total + 1)

        factor = compute_variance_factor if len(self._concentrations) == 1 else None
        return Limit(
            self.get_distribution(), self.partition, base_weight=0.0, variance_factor=factor
        )
