"""`State`: what a family of rules implements."""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from urnest.data.observations import Observations
from urnest.data.space import Space
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.limit import Limit
from urnest.posterior.posterior import Posterior, Target


@dataclass(frozen=True, eq=False)
class Context:
    """What a conditional rule's prediction is conditioned on."""

    covariates: Array = field(default_factory=lambda: np.empty((1, 0)))
    """One row for all points, or a row for each point."""
    is_table: bool = True
    """False if the caller passed a number or a vector, which `covariates` holds as one row."""
    group: Hashable = None


class State(ABC):
    """What a rule has learned. A `Predictive` wraps it, and passes it only validated input.

    A subclass defines `update`, `get_distribution` and `sample_posterior`, and lists its
    `saved_attributes`. Every other member has a default.

    Parameters
    ----------
    space : Space
        The space of one observation.

    Attributes
    ----------
    n : int
        The number of observations before the current update. `Predictive` maintains it.
    is_refuted : bool
        Whether an earlier observation had probability zero. `Predictive` maintains it.
    saved_attributes : tuple of str
        The attributes that `get_state` saves, under their names without a leading underscore.
    updates_in_place : bool
        True if `update` validates before it mutates, so that it needs no copy to roll back.
    scores_initial_observations : bool
        Whether the data of `Rule.fit` are each scored before they are seen.
    is_batch_invariant : bool
        Whether `absorb` equals `update`. If not, it scores a whole batch and then learns it.
    default_posterior_seed : int or None
        The seed of a posterior without `rng`. None means a new seed for each call.
    default_draws : int
        The default number of posterior draws.
    target : {"limit", "current"}
        What `sample_posterior` draws.
    """

    n = 0
    is_refuted = False
    saved_attributes: ClassVar[tuple[str, ...]] = ()
    updates_in_place = False
    scores_initial_observations = True
    is_batch_invariant = True
    default_posterior_seed: int | None = None
    default_draws = 4000
    target: Target = "limit"

    def __init__(self, space: Space) -> None:
        self.space = space

    @abstractmethod
    def update(self, observations: Observations) -> Array:
        """Learn from observations without `counts`; return each log score from just before it."""

    @abstractmethod
    def get_distribution(self) -> Distribution:
        """Return the distribution of the next observation. Later updates must not change it."""

    @abstractmethod
    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        """Return draws of the limit of the predictive distribution."""

    # Learning

    def absorb(self, observations: Observations) -> Array | float:
        """As `update`, but with `counts`. An override may return only the total log score."""
        return self.update(observations.expand_counts())

    def initialize(self, observations: Observations | None) -> Array | float:
        """As `absorb`, for the data of `Rule.fit`. None means that there are no data."""
        return 0.0 if observations is None else self.absorb(observations)

    def update_scalar(self, value: Any) -> float | None:
        """Learn in place from one unparsed value and return its log score, or None to decline."""
        return None

    def monitor(self, observations: Observations, levels: Array, forecasts: Array) -> Array:
        """As `update`, and fill a row of `forecasts` with each tail probability and quantiles."""
        raise InputError("monitor needs a rule for drifting streams; fit with half_life=")

    def sample_forecast(self, times: Any, random_key: RandomKey) -> Array:
        """Return future observations of shape (times, paths), for unparsed `times` or steps."""
        raise InputError("forecast needs a drifting stream of numbers; fit them with half_life=")

    def warn_if_impossible(self, log_scores: Array, values: Array, first_index: int) -> None:
        """Warn of the first value with probability zero. `first_index` is that of `values[0]`."""
        if not self.is_refuted and (is_impossible := log_scores == -math.inf).any():
            index = int(is_impossible.argmax())
            warnings.warn(
                f"observation {first_index + index}, {values[index : index + 1].tolist()[0]!r}, "
                "had probability zero under this rule, so the log evidence is -inf from here on",
                stacklevel=2,
            )

    def denoise_observations(self, observations: Observations) -> Observations:
        """Remove floating-point error from the data of `Rule.fit`, before they are hashed."""
        return observations

    def snap_to_atoms(self, points: Array) -> Array:
        """Replace the points that differ from an atom only by floating-point error."""
        return points

    def round_quantiles(self, quantiles: Array) -> Array:
        """Move quantiles of the value before rounding to the grid on which data are recorded."""
        return quantiles

    def hash_observations(self, observations: Observations) -> int:
        """Return the term that these observations add to the fingerprint of the data."""
        return observations.compute_fingerprint()

    def get_fingerprint(self, summed_hashes: int) -> int:
        """Return the hash of the data that makes draws from different data independent."""
        return summed_hashes

    # Prediction

    def condition(self, context: Context) -> State:
        """Return the state given `context`. Later updates must not mutate the result."""
        raise InputError("this rule does not use covariates or groups")

    def get_mixing(self) -> State:
        """Return the state of the next latent effect. Later updates must not mutate the result."""
        raise InputError("this rule has no mixing distribution; PredictiveRecursion has one")

    def create_posterior(
        self, measures: RandomMeasures, random_key: RandomKey, distribution: Distribution
    ) -> Posterior:
        """Wrap the result of `sample_posterior`. `distribution` is the current predictive."""
        atoms = self.get_observed_atoms()
        return Posterior(measures, self.space, random_key, self.target, distribution, atoms)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        """Return future paths. By default, each is an i.i.d. sample from one posterior draw."""
        measures = self.sample_posterior(path_count, random_key)
        return measures.sample(step_count, random_key.derive("values").create_generator())

    @property
    def simulates_in_python(self) -> bool:
        """Whether `sample_paths` takes an interpreted step for each value of each path."""
        return False

    @property
    def is_enumerable(self) -> bool:
        """Whether the predictive is exact, so that `check` can test it to high precision."""
        return True

    def get_limit(self) -> Limit | None:
        """Return what theory says about the limit, if it says more than `Rule.guarantees`."""
        return None

    def get_observed_atoms(self) -> Array | None:
        """Return the distinct observed atoms in order of appearance, if the state keeps them."""
        return None

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that were learned from the data."""
        return {}

    @property
    def description(self) -> str | None:
        """The fitted rule in a few words. None stands for the name of the rule's class."""
        return None

    # Copying, merging and saving

    def copy(self) -> Self:
        """Return an independent copy."""
        return copy.deepcopy(self)

    def stage_update(self) -> Self:
        """Return the state to update. `Predictive` keeps it only if the update succeeds."""
        return self if self.updates_in_place else self.copy()

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float | None:
        """Fill this new state from `parts`; return its log evidence, or None if order matters."""
        return None

    def get_state(self) -> dict[str, Any]:
        """Return what was learned, as arrays, plain values and registered dataclasses."""
        return {name.removeprefix("_"): getattr(self, name) for name in self.saved_attributes}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state` into this new state, whose `n` is already set.

        Compiled code trusts the shapes of its arrays, so an override must validate them.
        """
        for name in self.saved_attributes:
            key = name.removeprefix("_")
            check_saved_type(key, state[key], getattr(self, name, None))
            setattr(self, name, state[key])


def check_saved_type(name: str, value: Any, initial: Any) -> None:
    """Raise unless a saved value has the type, dtype and rank of the attribute's initial value."""
    if initial is not None and type(value) is not type(initial):
        raise InputError(
            f"invalid state: {name} is a {type(value).__name__}, expected {type(initial).__name__}"
        )
    if isinstance(initial, np.ndarray) and (value.dtype, value.ndim) != (
        initial.dtype,
        initial.ndim,
    ):
        raise InputError(
            f"invalid state: {name} has dtype {value.dtype} and {value.ndim} dimensions, expected "
            f"{initial.dtype} and {initial.ndim}"
        )


def check_saved_shape(name: str, array: Array, expected: tuple[int, ...]) -> None:
    """Raise unless a saved array has exactly the `expected` shape."""
    if array.shape != expected:
        raise InputError(f"invalid state: {name} has shape {array.shape}, expected {expected}")


def check_saved_capacity(name: str, array: Array, minimum: tuple[int, ...]) -> None:
    """As `check_saved_shape`, for a buffer that may have spare rows."""
    check_saved_shape(name, array[: minimum[0]], minimum)


def check_saved_curve(name: str, curve: Array) -> None:
    """Raise unless a saved array holds the knots, heights and slopes of a spline."""
    check_saved_type(name, curve, np.empty((0, 0)))
    check_saved_shape(name, curve, (3, max(curve.shape[1], 2)))
