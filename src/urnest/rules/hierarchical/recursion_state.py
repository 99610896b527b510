"""What `PredictiveRecursion` learns: weights on a grid of effects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.core.state import State, check_saved_shape
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.conversion import as_distribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

from .conjugate_jit import BINOMIAL, NORMAL, POISSON
from .grid_mixture import Components, GridMixture, GridMixtureMeasures
from .likelihoods import Likelihood
from .recursion import (
    compute_resampling_steps,
    compute_step_sizes,
    resample_weights,
    sample_column_indices,
    scale_likelihoods,
)
from .recursion_jit import run_recursion

_CHUNK_CELLS = 500_000
"""The number of likelihoods that an update holds at once."""
_EXACT_STEP_COUNT = 16
"""Predictive resampling takes this many of the rule's own steps, and then the aggregated ones."""
_AGGREGATED_STEP_COUNT = 48
_MAX_BASE_Z_SCORE = 4.0
_PADDING = 3.0
"""A learned grid extends this many standard errors beyond the data."""
_MIN_WEIGHT = 1e-200
"""Weights decay exponentially, and one that underflowed could never recover."""


@dataclass(frozen=True)
class RecursionSettings:
    likelihood: Likelihood | Callable[..., Any]
    base: Any
    design: float | None
    """The standard error, trials or exposure of the next observation."""
    exponent: float
    grid_size: int


def _discretize_base(base: Any, size: int) -> tuple[Array, Array]:
    """Return the atoms of a finite base, or quantiles at even z-scores, and their masses."""
    distribution = as_distribution(base)
    if finite := distribution.as_finite():
        if not finite.has_scalar_labels:
            raise InputError("the effects in base must be single numbers")
        effects, masses = finite.get_support_points()
        return effects.astype(np.float64), masses.astype(np.float64)
    z_scores = np.linspace(-_MAX_BASE_Z_SCORE, _MAX_BASE_Z_SCORE, size)
    effects, indices = np.unique(distribution.from_z_scores(z_scores), return_inverse=True)
    masses = np.bincount(indices, np.exp(-0.5 * z_scores**2))
    return effects, masses / masses.sum()


def _build_wide_grid(family: int, design: float, size: int) -> Array:
    """Return the default effects without data."""
    if family == BINOMIAL:
        return np.sin(np.pi / 2 * (np.arange(size) + 0.5) / size) ** 2
    if family == NORMAL:
        return design * np.sinh(np.linspace(-5, 5, size))
    return np.geomspace(0.01, 1000, size) / design


def _build_data_grid(family: int, values: Array, column: Array, size: int) -> Array:
    """Return effects at the quantiles of the estimates, each spread by its standard error.

    The scale is the one on which the standard error does not depend on the effect.
    """
    if family == NORMAL:
        estimates, errors = values, column
    else:
        estimates, errors = np.sqrt(values / column), 0.5 / np.sqrt(column)
    if family == BINOMIAL:
        estimates = np.arcsin(estimates)
    offsets = np.linspace(-_PADDING, _PADDING, 13)
    points = np.sort(estimates[:, None] + errors[:, None] * offsets, axis=None)
    if family != NORMAL:
        points = points[(points >= 0) & (points <= (np.pi / 2 if family == BINOMIAL else np.inf))]
    # Half of the nodes are spaced evenly, so that outliers have some.
    ranks = np.linspace(0, 1, len(points)) + (points - points[0]) / (np.ptp(points) or 1.0)
    nodes = np.unique(np.interp(np.linspace(0, ranks[-1], size), ranks, points))
    if family == NORMAL:
        return nodes
    return (nodes if family == POISSON else np.sin(nodes)) ** 2


class RecursionState(State):
    saved_attributes = ("_effects", "_weights", "_design", "_step_count")
    updates_in_place = True  # `update` assigns only after the last row
    default_draws = 1000

    def __init__(self, settings: RecursionSettings) -> None:
        super().__init__(NUMBERS)
        self._settings = settings
        self._design = float(settings.design or 1)
        self._step_count = 0
        likelihood = settings.likelihood
        if settings.base is None and isinstance(likelihood, Likelihood):
            self._set_grid(_build_wide_grid(likelihood.family, self._design, settings.grid_size))
            return
        self._effects, self._weights = _discretize_base(settings.base, settings.grid_size)
        frozen = self._create_components().frozen
        if not hasattr(frozen, "ppf") or np.shape(frozen.support()[0]) != self._effects.shape:
            raise InputError(
                "likelihood must return a frozen SciPy distribution with one parameter for each "
                "effect, such as stats.expon(scale=effects)"
            )
        if (is_invalid := np.isnan(frozen.support()[0])).any():
            raise InputError(
                f"base includes the effect {self._effects[is_invalid][0]:g}, for which the "
                "likelihood is not defined"
            )

    def initialize(self, observations: Observations | None) -> Array | float:
        likelihood = self._settings.likelihood
        if observations is not None and isinstance(likelihood, Likelihood):
            values, column = self._read_columns(likelihood, observations)
            if (is_informative := (column > 0) & (column < np.inf)).any():
                values, column = values[is_informative], column[is_informative]
                if self._settings.design is None:
                    self._design = float(np.quantile(column, 0.5, method="lower"))
                if self._settings.base is None:
                    size = self._settings.grid_size
                    self._set_grid(_build_data_grid(likelihood.family, values, column, size))
        return super().initialize(observations)

    def update(self, observations: Observations) -> Array:
        values = np.asarray(observations.values, np.float64)
        column = np.full(len(values), self._design)
        if isinstance(likelihood := self._settings.likelihood, Likelihood):
            values, column = self._read_columns(likelihood, observations)
        informative = np.flatnonzero((column > 0) & (column < np.inf))
        stop = self._step_count + len(informative)
        step_sizes = compute_step_sizes(self._step_count, stop, self._settings.exponent)
        weights = self._weights.copy()
        log_scores = np.zeros(len(values))
        chunk_size = _CHUNK_CELLS // len(weights) + 1
        for start in range(0, len(informative), chunk_size):
            chunk = slice(start, start + chunk_size)
            rows = informative[chunk]
            components = self._create_components(column[rows, None])
            likelihoods, shifts = scale_likelihoods(
                components.compute_log_likelihoods(values[rows])
            )
            scores = run_recursion(weights, likelihoods, np.arange(len(rows)), step_sizes[chunk])
            log_scores[rows] = scores + shifts
            np.maximum(weights, _MIN_WEIGHT, out=weights)
        self._weights, self._step_count = weights, stop
        return log_scores

    def get_distribution(self) -> Distribution:
        mixture = GridMixture(components := self._create_components(), self._weights)
        if components.integers is not None and np.all(
            components.frozen.support()[1] <= components.integers[-1]
        ):
            return FiniteDistribution(*mixture.get_support_points(), NUMBERS)
        return mixture

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> GridMixtureMeasures:
        weights = self.sample_weights(draw_count, random_key)
        return GridMixtureMeasures(self._create_components(), weights)

    def sample_weights(self, draw_count: int, random_key: RandomKey) -> Array:
        """Return draws of the limit of the weights, by predictive resampling of binned values."""
        check_allocation_size(draw_count * len(self._weights), f"{draw_count:,} draws")
        masses = self._create_components().compute_cell_masses()
        component_masses = np.ascontiguousarray(masses.T)
        generator = random_key.create_generator()

        def simulate_likelihoods(indices: Array) -> Array:
            return masses[sample_column_indices(component_masses[indices], generator)]

        exponent = self._settings.exponent
        stop = self._step_count + _EXACT_STEP_COUNT
        exact = compute_step_sizes(self._step_count, stop, exponent)
        aggregated = compute_resampling_steps(stop, exponent, _AGGREGATED_STEP_COUNT)
        weights = np.tile(self._weights, (draw_count, 1))
        resample_weights(weights, np.append(exact, aggregated), simulate_likelihoods, generator)
        return weights

    def get_mixing(self) -> State:
        return _MixingState(self.copy())

    @property
    def parameters(self) -> dict[str, Any]:
        learned = {"effects": self._effects.tolist(), "weights": self._weights.tolist()}
        if isinstance(likelihood := self._settings.likelihood, Likelihood):
            return learned | {likelihood.field: self._design}
        return learned

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        check_saved_shape("weights", self._weights, (max(len(self._effects), 1),))

    def _set_grid(self, effects: Array) -> None:
        self._effects = effects
        self._weights = np.full(len(effects), 1 / len(effects))

    def _read_columns(
        self, likelihood: Likelihood, observations: Observations
    ) -> tuple[Array, Array]:
        values, column = likelihood.read_columns(observations, self._design)
        if likelihood.family == NORMAL and not column.all():
            raise InputError(f"standard_errors[{column.argmin()}] is 0; they must be positive")
        return values, column

    def _create_components(self, column: Array | None = None) -> Components:
        likelihood = self._settings.likelihood
        if not isinstance(likelihood, Likelihood):
            return Components(likelihood(self._effects.copy()))
        design = self._design if column is None else column
        return Components(likelihood.create_distribution(self._effects, design))


class _MixingState(State):
    """The distribution of the next effect, as a read-only view of a `RecursionState`."""

    def __init__(self, parent: RecursionState) -> None:
        super().__init__(NUMBERS)
        self.n = parent.n
        self.default_draws = parent.default_draws
        self._parent = parent
        self._effects = np.array(parent.parameters["effects"])

    def update(self, observations: Observations) -> Array:
        raise InputError("effects are not observed; update the predictive that mixing() came from")

    def get_state(self) -> dict[str, Any]:
        raise InputError(
            "a mixing distribution is not saved; save the predictive that it came from"
        )

    def get_distribution(self) -> FiniteDistribution:
        weights = np.array(self._parent.parameters["weights"])
        return FiniteDistribution(self._effects, weights, NUMBERS)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> AtomicMeasures:
        weights = self._parent.sample_weights(draw_count, random_key)
        return AtomicMeasures(self._effects[None], weights)
