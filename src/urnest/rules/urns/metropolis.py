"""`Metropolis`: the whole class Σ of [B]."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.core.stepwise import Stepwise
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.weights import sum_by_cell
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.partitions import FinitePartition, KernelPartition, LabelPartition
from urnest.errors import BrokenPromise, InvalidMass
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.resampling import FinitePathEnsemble, PathEnsemble
from urnest.rules.urns.acceptance import Acceptance, as_acceptance
from urnest.rules.urns.kernels import Kernel, PointMass, bind_kernel
from urnest.rules.urns.tilted import TiltedDistribution

# The symmetry of f_n is tested on this many values: pairwise for f_0, then against each y.
_INITIAL_PROBE_COUNT = 30
_UPDATE_PROBE_COUNT = 8
_SYMMETRY_TOLERANCE = 1e-9
_ROUNDING_TOLERANCE = 1e-12
"""How far floating-point error may take a mass below 0, or an acceptance above 1."""
_MAX_VECTORIZED_LABEL_COUNT = 100
"""Vectorised paths evaluate f_n on all pairs of labels at each step."""


@register("Metropolis")
@dataclass(frozen=True)
class Metropolis(Rule):
    """Any c.i.d. strategy of the class Σ: [B] Theorems 3 and 4.

    After y is observed, σ_{n+1} = ∫ α(z) f_n(y, z) σ_n(dz) + α(y) (1 − ∫ f_n(y, z) σ_n(dz)).

    Parameters
    ----------
    base : dict or distribution
        The first predictive, σ_0.
    accept : Acceptance or callable
        f_n, such as `Separating`, `Distance`, `Ehrenfest` or a function `f(p, y, z)` of the current
        predictive. It must be symmetric in y and z, and from 0 to 1. On a discrete base it may
        exceed 1 while no mass becomes negative, which is condition (3).
    kernel : Kernel, optional
        The kernel α, which must meet conditions (a) and (b). By default, `PointMass()`.

    Examples
    --------
    >>> Metropolis({0: 0.5, 1: 0.5}, lambda p, y, z: 0.5).fit([1]).pmf(1)
    0.75
    """

    base: Base
    accept: Acceptance | Callable[[Any, Any, Any], float]
    kernel: Kernel | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        as_acceptance(self.accept)
        state = self.start()
        probes = state.get_probes(_INITIAL_PROBE_COUNT)
        for index in range(len(probes)):
            state.check_symmetry(probes[[index]], probes)

    @cached_property
    def partition(self) -> KernelPartition:
        """The cells on which the kernel conditions the base."""
        return bind_kernel(self.kernel, as_distribution(self.base).tabulate())

    @cached_property
    def acceptance(self) -> Acceptance:
        return as_acceptance(self.accept)

    @property
    def has_point_kernel(self) -> bool:
        return self.kernel in (None, PointMass())

    def start(self) -> MetropolisState:
        if self.partition.base.is_finite:
            return _FiniteMetropolisState(self)
        return _DiffuseMetropolisState(self)

    def guarantees(self) -> dict[str, str]:
        guarantees = {"cid": "[B] Theorem 4: f_n is symmetric, and the kernel meets (a) and (b)"}
        if self.has_point_kernel:
            guarantees["pair_symmetric"] = "[B] Theorem 4: f_n is symmetric, and the kernel is δ"
        return guarantees


class MetropolisState(Stepwise):
    """The validation of f_n and the posterior, which are common to all bases."""

    rule: Metropolis

    def check_values(self, values: Array) -> None:
        self.rule.partition.copy_empty().assign_cells(values)

    def get_probes(self, max_count: int) -> Array:
        """Return typical values of the base, at which to test f_n."""
        base = self.rule.partition.base
        if (finite := base.as_finite()) is not None:
            return finite.labels[np.argsort(-finite.masses, kind="stable")[:max_count]]
        return base.sample(max_count, np.random.default_rng(0))

    def compute_acceptances(self, y: Array, others: Array) -> Array:
        """Return f_n(y, z) for each z of `others`."""
        acceptances = self.rule.acceptance.row(self.get_predictive(), y, others)
        is_valid = (acceptances >= 0) & (acceptances < np.inf)
        if not is_valid.all():
            raise BrokenPromise(
                f"f_{self.n} is {acceptances[~is_valid][0]:g}; it must be finite and not negative"
            )
        return acceptances

    def check_symmetry(self, y: Array, others: Array) -> None:
        """Raise unless f_n(y, z) = f_n(z, y) for each z of `others`."""
        forward = self.compute_acceptances(y, others)
        backward = np.array([self.compute_acceptances(z, y)[0] for z in others[:, None]])
        is_different = np.abs(forward - backward) > _SYMMETRY_TOLERANCE
        if is_different.any():
            index = int(is_different.argmax())
            pair = (to_row_list(y)[0], to_row_list(others)[index])
            raise BrokenPromise(
                f"f_{self.n} is not symmetric: it is {forward[index]:g} at {pair!r} and "
                f"{backward[index]:g} at {pair[::-1]!r}, so the sequence would not be c.i.d."
            )

    def _validate_observation(self, value: Any) -> Array:
        """Return `value` as an array of one row, after any test of the symmetry at it."""
        y = self.space.parse_rows([value])[0]
        if self.rule.acceptance.needs_symmetry_check:
            self.check_symmetry(y, self.get_probes(_UPDATE_PROBE_COUNT))
        return y

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        self.rule.acceptance.check_limit()
        step_count = self.rule.acceptance.count_steps_to_limit(self.n)
        if step_count is None or not self.rule.has_point_kernel:
            return super().sample_posterior(draw_count, random_key)
        ensemble = self.create_ensemble(draw_count, random_key)
        ensemble.advance(step_count)
        measures = ensemble.get_measures()
        measures.convergence = {"steps": step_count, "missing_variance": 0.0}
        return measures


class _FiniteMetropolisState(MetropolisState):
    """On a finite base, σ_n is a vector of masses."""

    def __init__(self, rule: Metropolis) -> None:
        self._partition = cast(LabelPartition, rule.partition)
        self._masses = self._partition.base.masses
        super().__init__(rule)
        labels = self._partition.base.labels
        first_code = np.zeros(1, np.int64)
        self._is_vectorized = (
            len(labels) <= _MAX_VECTORIZED_LABEL_COUNT
            and rule.acceptance.evaluate_paths(0, labels, self._masses[None], first_code)
            is not None
        )
        if self._is_vectorized:
            self.default_draws = State.default_draws

    def predict(self) -> FiniteDistribution:
        return self._partition.base.with_masses(self._masses)

    def _compute_next_masses(
        self, masses: Array, acceptances: Array, codes: Array, n: int
    ) -> Array:
        """Return σ_{n+1} in a row for each of `codes`, the index of the observed label."""
        partition = self._partition
        cells = partition.blocks
        cell_masses = sum_by_cell(cells, masses * acceptances, len(partition.base_masses))
        cell_masses[np.arange(len(codes)), cells[codes]] += 1 - cell_masses.sum(axis=1)
        if cell_masses.min() < -_ROUNDING_TOLERANCE:
            raise InvalidMass(
                f"f_{n} breaks condition (3) of [B]: it is so far above 1 that a mass becomes "
                f"{cell_masses.min():.3g}"
            )
        return cell_masses.clip(0)[:, cells] * partition.proportions

    def _check_condition_3(self) -> None:
        """Raise if any possible observation would make a mass negative."""
        labels = self._partition.base.labels
        codes = np.flatnonzero(self._masses)
        acceptances = np.array([self.compute_acceptances(labels[[code]], labels) for code in codes])
        self._compute_next_masses(self._masses[None], acceptances, codes, self.n)

    def learn(self, value: Any) -> None:
        y = self._validate_observation(value)
        base = self._partition.base
        acceptances = self.compute_acceptances(y, base.labels)
        if acceptances.max() > 1:
            self._check_condition_3()
        codes = base.get_indices(y)
        self._masses = self._compute_next_masses(self._masses[None], acceptances, codes, self.n)[0]

    def create_ensemble(self, path_count: int, random_key: RandomKey) -> PathEnsemble:
        if not self._is_vectorized:
            return super().create_ensemble(path_count, random_key)
        labels = self._partition.base.labels

        def update_masses(masses: Array, codes: Array, n: int) -> Array:
            acceptances = self.rule.acceptance.evaluate_paths(n, labels, masses, codes)
            return self._compute_next_masses(masses, np.asarray(acceptances), codes, n)

        return FinitePathEnsemble(
            self.predict(),
            self._masses,
            self.n,
            lambda masses, _n: masses,
            update_masses,
            path_count,
            random_key,
        )


class _DiffuseMetropolisState(MetropolisState):
    """σ_n is the base times ∏ f, plus α at each observation, with f averaged over α's cells."""

    step_cost = 10.0

    def __init__(self, rule: Metropolis) -> None:
        self._partition = rule.partition.copy_empty()
        self._tilted = TiltedDistribution.from_base(self._partition.base)
        if (edges := self._partition.get_edges()) is not None:
            self._tilted = self._tilted.insert_edges(edges)
        # Each observation's value, its cell, and the weight of its α.
        self._values = self._partition.base.sample(0, np.random.default_rng(0))
        self._cells = np.empty(0, np.int64)
        self._weights = np.zeros(0)
        super().__init__(rule)

    def predict(self) -> Distribution:
        data_weight = self._weights.sum()
        if not data_weight:
            return self._tilted
        cell_weights = np.bincount(self._cells, self._weights, len(self._partition.base_masses))
        data_distribution = self._partition.build_distribution(0.0, cell_weights / data_weight)
        return MixtureDistribution(
            [self._tilted.mass, data_weight], [self._tilted, data_distribution]
        )

    def learn(self, value: Any) -> None:
        y = self._validate_observation(value)
        self.get_distribution()  # cache σ_n for the snapshot, which shares the mutable partition
        snapshot = copy.copy(self)
        snapshot.history = list(self.history) if self.rule.acceptance.is_adaptive else []
        factor = _AcceptanceFactor(snapshot, y)
        weights = self._weights * factor(self._values) if self.n else self._weights
        # On a finite partition, the factor is constant between the edges of the grid.
        kinks = None if self._partition.is_finite else y
        self._tilted = self._tilted.multiply_by(factor, kinks)
        self._cells = np.append(self._cells, self._partition.assign_cells(y)[0])
        self._values = np.concatenate([self._values, y])
        self._weights = np.append(weights, max(1 - self._tilted.mass - weights.sum(), 0.0))

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        """Draw every step from σ_n, then pass it through the Metropolis move of each earlier y."""
        acceptance = self.rule.acceptance
        if acceptance.is_adaptive:
            return super().sample_paths(step_count, path_count, random_key)
        generator = random_key.create_generator()
        values = self.get_distribution().sample(step_count * path_count, generator)
        for step in range(step_count - 1):
            end = (step + 1) * path_count
            proposals = values[end:]
            ys = np.concatenate([values[end - path_count : end]] * (step_count - step - 1))
            acceptances = acceptance.evaluate_pairs(self.n + step, ys, proposals)
            is_rejected = generator.random(len(proposals)) >= acceptances
            proposals[is_rejected] = ys[is_rejected]
            proposals[:] = self._partition.sample_kernel(proposals, generator)
        return values.reshape(step_count, path_count, *self.space.shape).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class _AcceptanceFactor:
    """The function z ↦ ∫ f_n(y, ·) dα(z), where `state` is a snapshot from just before y."""

    state: MetropolisState
    y: Array

    def __call__(self, points: Array) -> Array:
        partition = self.state.rule.partition
        codes = np.arange(len(points))
        if partition.is_finite:  # one evaluation serves all the points of a cell
            cells = cast(FinitePartition, partition).get_cell_indices(points)
            _, first_indices, codes = np.unique(cells, return_index=True, return_inverse=True)
            points = points[first_indices]
        images = partition.get_kernel_points(points)
        acceptances = self.state.compute_acceptances(self.y, images.reshape(-1, *images.shape[2:]))
        if (maximum := acceptances.max(initial=0)) > 1 + _ROUNDING_TOLERANCE:
            raise BrokenPromise(
                f"f_{self.state.n} is {maximum:g} and exceeds 1, which needs a discrete base"
            )
        return acceptances.reshape(len(points), -1).mean(axis=1)[codes]
