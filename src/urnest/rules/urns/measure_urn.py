"""`MeasureUrn`: measure-valued Pólya sequences, with any reinforcement."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.core.stepwise import Stepwise
from urnest.data.validation import validate_real
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.conversion import Base, as_distribution, parse_measure
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.partitions import KernelPartition, LabelPartition, check_in_support
from urnest.errors import BrokenPromise, InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.resampling import FinitePathEnsemble, PathEnsemble
from urnest.rules.ensemble.grid import GridState, ParameterGrid
from urnest.rules.urns.conditions import MASS_TOLERANCE, KernelProperties
from urnest.rules.urns.dirichlet import DirichletState, get_exchangeable_guarantees
from urnest.rules.urns.kernels import Kernel, PointMass
from urnest.rules.urns.schedule_base import get_repeating_entry

_CONCENTRATION_GRID = ParameterGrid("concentration", np.geomspace(0.01, 1e4, 31).tolist())
_MIN_TOTAL_MASS = 1e-300
"""Avoids 0 / 0 before any mass is added."""


@dataclass(frozen=True)
class _FunctionKernel(Kernel):
    """A user's function from a value to a measure."""

    function: Callable[[Any], Base]

    def at(self, value: Any) -> Base:
        return self.function(value)

    def build_partition(self, base: Distribution) -> KernelPartition:
        raise BrokenPromise("a function does not define the cells of a conditional distribution")


class ConditionalReinforcement(NamedTuple):
    """A reinforcement that is `mass` times the base's conditional distribution given a cell."""

    partition: KernelPartition
    mass: float


@register("MeasureUrn")
@dataclass(frozen=True)
class MeasureUrn(Rule):
    """The measure-valued Pólya sequence σ_n ∝ θ · ν + Σ R(x_i): [S] (2.2). It need not be c.i.d.

    With `weights` instead of a concentration, σ_n = (1 − a_n) · ν + a_n · Σ R(x_i) / n: [S] (1.6).

    Parameters
    ----------
    base : dict or distribution
        The first predictive, ν.
    concentration : float, optional
        The mass θ of the base. Without it or `weights`, it is averaged over a grid, by evidence.
    reinforcement : Kernel or callable, optional
        R: a kernel, or a function from a value to a distribution or to a dict of masses with any
        total. By default, `PointMass()`.
    weights : sequence of float or callable, optional
        a_1, a_2, …: a list whose last entry repeats, or a function of n. R must then have mass 1.

    Examples
    --------
    >>> MeasureUrn({0: 0.5, 1: 0.5}, 2, lambda x: {x: 1 + x}).fit([1]).pmf(1)
    0.75
    """

    base: Base
    concentration: float | None = None
    reinforcement: Kernel | Callable[[Any], Base] | None = None
    weights: Sequence[float] | Callable[[int], float] | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        if self.concentration is not None:
            validate_real(self.concentration, "concentration", 0)
            if self.weights is not None:
                raise InputError("give MeasureUrn a concentration or weights, not both")
        if self.weights is not None and not callable(self.weights):
            weights = tuple(validate_real(weight, "a_n", 0, 1, "[]") for weight in self.weights)
            if not weights:
                raise InputError("weights is an empty list; it must have at least one a_n")
            object.__setattr__(self, "weights", weights)
        self.start()

    @cached_property
    def kernel(self) -> Kernel:
        """The reinforcement as a kernel."""
        reinforcement = self.reinforcement or PointMass()
        if isinstance(reinforcement, Kernel):
            return reinforcement
        if not callable(reinforcement):
            raise InputTypeError(
                f"the reinforcement is {reinforcement!r}; it must be a kernel or a function"
            )
        return _FunctionKernel(reinforcement)

    @cached_property
    def base_distribution(self) -> Distribution:
        return as_distribution(self.base)

    @cached_property
    def kernel_properties(self) -> KernelProperties | None:
        """The reinforcement matrix and its properties, if the base is finite."""
        finite = self.base_distribution.as_finite()
        return None if finite is None else KernelProperties(finite, self.kernel.to_matrix(finite))

    @cached_property
    def conditional_reinforcement(self) -> ConditionalReinforcement | None:
        """The reinforcement's cells and mass, if it has the exchangeable form of Theorem 2.1."""
        facts = self.kernel_properties
        if facts is None:
            try:
                partition = self.kernel.build_partition(self.base_distribution)
            except BrokenPromise:
                return None
            return ConditionalReinforcement(partition, 1.0)
        if not facts.is_balanced or facts.block_indices is None:
            return None
        mass = float(facts.row_masses @ facts.base.masses)
        return ConditionalReinforcement(LabelPartition(facts.base, facts.block_indices), mass)

    def start(self) -> State:
        conditional = self.conditional_reinforcement
        if conditional is not None and self.weights is None:
            scaled = None if self.concentration is None else self.concentration / conditional.mass
            return DirichletState(conditional.partition.copy_empty(), scaled)
        if self.concentration is None and self.weights is None:
            return GridState(self, _CONCENTRATION_GRID, self._create_state)
        return self._create_state(self.concentration)

    def _create_state(self, concentration: float | None) -> State:
        if self.kernel_properties is None:
            return _MixtureUrnState(self, concentration)
        return _FiniteUrnState(self, concentration, self.kernel_properties)

    def guarantees(self) -> dict[str, str]:
        if self.conditional_reinforcement is None or self.weights is not None:
            return {}
        return get_exchangeable_guarantees(self.conditional_reinforcement.partition)


class _MeasureUrnState(Stepwise):
    """The state of a `MeasureUrn` that is not a Dirichlet sequence."""

    rule: MeasureUrn

    def __init__(self, rule: MeasureUrn, concentration: float | None) -> None:
        self._concentration = concentration
        super().__init__(rule)

    def _compute_data_weight(self, total_mass: Any, n: int) -> Any:
        """Return the weight in σ_n of the reinforcements, whose masses sum to `total_mass`."""
        if self._concentration is not None:
            return total_mass / (self._concentration + total_mass)
        if not n:
            return 0.0
        if np.any(np.abs(total_mass - n) > MASS_TOLERANCE * n):
            raise InputError("with weights, the reinforcement must have mass 1 at every value")
        weights = self.rule.weights
        if callable(weights):
            return validate_real(weights(n), f"a_{n}", 0, 1, "[]")
        return get_repeating_entry(weights, n - 1)


class _FiniteUrnState(_MeasureUrnState):
    """On a finite base, the sum of the reinforcements is a vector."""

    default_draws = State.default_draws

    def __init__(
        self, rule: MeasureUrn, concentration: float | None, facts: KernelProperties
    ) -> None:
        self._facts = facts
        self._added_masses = np.zeros(len(facts.matrix))
        super().__init__(rule, concentration)

    def _compute_masses(self, added_masses: Array, n: int) -> Array:
        totals = added_masses.sum(axis=-1, keepdims=True)
        weight = self._compute_data_weight(totals, n)
        data_masses = weight * added_masses / np.maximum(totals, _MIN_TOTAL_MASS)
        return (1 - weight) * self._facts.base.masses + data_masses

    def predict(self) -> FiniteDistribution:
        return self._facts.base.with_masses(self._compute_masses(self._added_masses, self.n))

    def check_values(self, values: Array) -> None:
        check_in_support(np.where(self._facts.base.get_indices(values) < 0, -math.inf, 0), values)

    def learn(self, value: Any) -> None:
        code = self._facts.base.get_indices(self.space.parse_rows([value])[0])[0]
        self._added_masses = self._added_masses + self._facts.matrix[code]

    def create_ensemble(self, path_count: int, random_key: RandomKey) -> PathEnsemble:
        matrix = self._facts.matrix
        return FinitePathEnsemble(
            self.predict(),
            self._added_masses,
            self.n,
            self._compute_masses,
            lambda added_masses, codes, _n: added_masses + matrix[codes],
            path_count,
            random_key,
        )


class _MixtureUrnState(_MeasureUrnState):
    """On any other base, each reinforcement is a component of a mixture."""

    def __init__(self, rule: MeasureUrn, concentration: float | None) -> None:
        self._masses: tuple[float, ...] = ()
        self._components: tuple[Distribution, ...] = ()
        super().__init__(rule, concentration)

    def predict(self) -> Distribution:
        total_mass = sum(self._masses)
        weight = self._compute_data_weight(total_mass, self.n)
        weights = [1 - weight, *(weight * mass / total_mass for mass in self._masses)]
        return MixtureDistribution(weights, [self.rule.base_distribution, *self._components])

    def _compute_reinforcement(self, value: Any) -> tuple[float, Distribution]:
        """Return R(value), as its mass and its normalised distribution."""
        conditional = self.rule.conditional_reinforcement
        if conditional is None:
            return parse_measure(self.rule.kernel.at(value))
        partition = conditional.partition.copy_empty()
        cells, _ = partition.assign_cells(self.space.parse_rows([value])[0])
        cell_weights = np.zeros(len(partition.base_masses))
        cell_weights[cells] = 1.0
        return conditional.mass, partition.build_distribution(0.0, cell_weights)

    def learn(self, value: Any) -> None:
        mass, component = self._compute_reinforcement(value)
        if (finite := component.as_finite()) is not None:
            labels = self.space.parse_rows(finite.labels)[0]
            component = FiniteDistribution(labels, finite.masses, self.space)
        if mass:
            self._masses += (mass,)
            self._components += (component,)
