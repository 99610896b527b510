"""The built-in schedules of q_n, for `Urn` and `Refining`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import special

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.columns import parse_weights
from urnest.data.space import NUMBERS
from urnest.data.validation import validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.forest import ScheduleTail
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array
from urnest.rules.ensemble.grid import ParameterGrid
from urnest.rules.urns.adaptive_urn import AdaptiveSchedule
from urnest.rules.urns.contents import UrnContents
from urnest.rules.urns.dirichlet import DirichletState
from urnest.rules.urns.fixed_urn import FixedSchedule
from urnest.rules.urns.latent_urn import LatentSchedule
from urnest.rules.urns.schedule_base import Schedule, get_repeating_entry

type ScheduleLike = Schedule | Callable[[Any], float] | Sequence[float] | float

_CONCENTRATION_GRID = ParameterGrid("concentration", np.geomspace(0.01, 1e5, 43).tolist())
_HALF_LIFE_GRID = ParameterGrid("half_life", (2 ** np.arange(-1, 17, 0.5)).tolist())
_EXPONENT_GRID = ParameterGrid("exponent", np.linspace(0.525, 1.5, 40).round(3).tolist())

_DEGENERATE_TAIL = ScheduleTail(variance=1.0, retained_mass=0.0)
_CONSTANT_TAIL = ScheduleTail(variance=0.0, retained_mass=1.0)

# An infinite product takes this many factors directly, and the others from a series or an integral.
_POWER_LAW_FACTOR_COUNT = 50
_BETA_FACTOR_COUNT = 1000
_LOG_SERIES_ORDERS = np.arange(1, 12)


def as_schedule(schedule: ScheduleLike) -> Schedule:
    """Convert a user's `schedule` argument."""
    if isinstance(schedule, type):
        raise InputTypeError(f"the schedule is the class {schedule.__name__}; call it first")
    if isinstance(schedule, Schedule):
        return schedule
    if callable(schedule):
        return AdaptiveSchedule(schedule)
    return ListedSchedule(tuple(NUMBERS.parse_points(schedule)[0].tolist()))


@register("Concentration")
@dataclass(frozen=True)
class Concentration(FixedSchedule):
    """The schedule q_n = (n + c) / (n + c + 1) of the Dirichlet sequence: [B] Example 7.

    Parameters
    ----------
    concentration : float, optional
        The weight c of the base, in observations. By default it is learned from the data.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Urn({0: 0.5, 1: 0.5}, ur.Concentration(2)).fit([1, 1]).pmf(1)
    0.75
    """

    concentration: float | None = None

    is_exchangeable = True

    def __post_init__(self) -> None:
        if self.concentration is not None:
            validate_real(self.concentration, "concentration", 0)

    def compute_gains(self, steps: Array) -> Array:
        return 1 / (steps + 1.0 + float(self.concentration or 0))

    def compute_tail(self, n: int) -> ScheduleTail:
        return ScheduleTail(float(self.compute_gains(np.array(n))), 0.0)

    def get_grid(self) -> ParameterGrid | None:
        return _CONCENTRATION_GRID if self.concentration is None else None

    def create_state(self, rule: Rule, create_contents: Callable[[], UrnContents]) -> State:
        contents = create_contents()
        if contents.has_constant_kernel:
            return DirichletState(contents.partition, self.concentration)
        return super().create_state(rule, create_contents)


@register("Forgetting")
@dataclass(frozen=True)
class Forgetting(FixedSchedule):
    """The constant schedule q_n = q, which is exponential smoothing: [B] Example 6.

    With neither parameter, the half-life is learned from the data.

    Parameters
    ----------
    keep : float, optional
        The weight q, from 0 to 1.
    half_life : float, optional
        The number of observations that halves a weight, so that q = 2^(−1 / half_life).

    Examples
    --------
    >>> import urnest as ur
    >>> round(ur.Urn({"a": 0.5, "b": 0.5}, ur.Forgetting(keep=0.9)).fit(list("aaab")).pmf("b"), 9)
    0.42805
    """

    keep: float | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        if self.keep is not None and self.half_life is not None:
            raise InputError(
                f"keep is {self.keep!r} and half_life is {self.half_life!r}; give Forgetting "
                "either keep or half_life, not both"
            )
        if self.keep is not None:
            validate_real(self.keep, "keep", 0, 1, "[]")
        if self.half_life is not None:
            validate_real(self.half_life, "half_life", 0, brackets="(]")

    def compute_gains(self, steps: Array) -> Array:
        if self.half_life is not None:
            return np.full(np.shape(steps), -math.expm1(-math.log(2) / self.half_life))
        return np.full(np.shape(steps), float(1 - (self.keep or 0)))

    def compute_tail(self, n: int) -> ScheduleTail:
        return _DEGENERATE_TAIL if self.compute_gains(np.array(n)) else _CONSTANT_TAIL

    def get_grid(self) -> ParameterGrid | None:
        return _HALF_LIFE_GRID if self.keep is None and self.half_life is None else None


@register("PowerLaw")
@dataclass(frozen=True)
class PowerLaw(FixedSchedule):
    """The schedule 1 − q_n = (n + offset)^(−exponent), for formula (2) of [B].

    Parameters
    ----------
    exponent : float, optional
        Up to ½, the limit is one point. At 1, the schedule is `Concentration(offset - 1)`. Above 1,
        the limit keeps a part of the base. By default it is learned from the data.
    offset : float, default 2
        A number above 1. A larger one gives the base more weight.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Urn({0: 0.5, 1: 0.5}, ur.PowerLaw(2)).fit([1]).pmf(1)
    0.625
    """

    exponent: float | None = None
    offset: float = 2.0

    def __post_init__(self) -> None:
        if self.exponent is not None:
            validate_real(self.exponent, "the exponent", 0)
        validate_real(self.offset, "the offset", 1)

    def compute_gains(self, steps: Array) -> Array:
        return (steps + float(self.offset)) ** -float(self.exponent or 0)

    def _compute_log_product(self, n: int, power: int) -> float:
        """Return log ∏_{k≥n} (1 − g_k^power), with Hurwitz's zeta for the later factors."""
        rate = power * float(self.exponent or 0)
        if rate <= 1:
            return -math.inf
        end = n + _POWER_LAW_FACTOR_COUNT
        direct_sum = np.log1p(-(self.compute_gains(np.arange(n, end)) ** power)).sum()
        series = special.zeta(rate * _LOG_SERIES_ORDERS, end + self.offset) / _LOG_SERIES_ORDERS
        return float(direct_sum - series.sum())

    def compute_tail(self, n: int) -> ScheduleTail:
        variance = -math.expm1(self._compute_log_product(n, 2))
        return ScheduleTail(variance, math.exp(self._compute_log_product(n, 1)))

    def get_grid(self) -> ParameterGrid | None:
        return _EXPONENT_GRID if self.exponent is None else None


def _prepend_gains(gains: Array, tail: ScheduleTail) -> ScheduleTail:
    """Return the combined effect of steps with these `gains`, followed by `tail`."""
    variance = 1 - np.prod(1 - gains**2) * (1 - tail.variance)
    return ScheduleTail(variance, np.prod(1 - gains) * tail.retained_mass)


@dataclass(frozen=True)
class ListedSchedule(FixedSchedule):
    """q_0, q_1, … as listed in `keeps`, whose last entry repeats."""

    keeps: tuple[float, ...]

    def __post_init__(self) -> None:
        if not self.keeps:
            raise InputError("the schedule is an empty list; it must have at least one weight q")
        for keep in self.keeps:
            validate_real(keep, "q", 0, 1, "[]")

    def compute_gains(self, steps: Array) -> Array:
        return 1 - get_repeating_entry(self.keeps, steps)

    def compute_tail(self, n: int) -> ScheduleTail:
        listed_gains = self.compute_gains(np.arange(n, len(self.keeps)))
        return _prepend_gains(listed_gains, Forgetting(self.keeps[-1]).compute_tail(0))


@register("KnownReinforcement")
@dataclass(frozen=True)
class KnownReinforcement(FixedSchedule):
    """`Reinforcement` with the D_n listed in `amounts`, whose last entry repeats."""

    total: float
    amounts: tuple[float, ...]

    def _compute_totals(self, steps: Array) -> Array:
        """Return total + D_1 + … + D_n for each n of `steps`."""
        partial_sums = np.append(0.0, np.cumsum(self.amounts))
        repeat_counts = np.maximum(steps - len(self.amounts), 0)
        return self.total + partial_sums[steps - repeat_counts] + repeat_counts * self.amounts[-1]

    def compute_gains(self, steps: Array) -> Array:
        return get_repeating_entry(self.amounts, steps) / self._compute_totals(steps + 1)

    def compute_tail(self, n: int) -> ScheduleTail:
        end = max(n, len(self.amounts))
        last_gain = float(self.compute_gains(np.array(end)))
        tail = ScheduleTail(last_gain, 0.0) if last_gain else _CONSTANT_TAIL
        return _prepend_gains(self.compute_gains(np.arange(n, end)), tail)


@register("RandomReinforcement")
@dataclass(frozen=True)
class RandomReinforcement(LatentSchedule):
    """`Reinforcement` with independent D_n from `amounts`. The memory is their sum."""

    total: float
    amounts: Base

    def __post_init__(self) -> None:
        freeze_fields(self)

    @cached_property
    def _distribution(self) -> Distribution:
        return as_distribution(self.amounts)

    def sample_latents(
        self, predictive: Any, n: int, size: int, generator: np.random.Generator
    ) -> Array:
        return self._distribution.sample(size, generator)

    def apply_latents(self, predictive: Any, memory: Array, latents: Array) -> tuple[Array, Array]:
        amounts = parse_weights(latents, "reinforcements", len(memory))
        return amounts / (self.total + memory + amounts), memory + amounts

    def compute_tail(self, n: int, memory: Array) -> ScheduleTail:
        amounts, weights, _ = self._distribution.get_quadrature()
        mean = weights @ amounts
        if not mean:
            return _CONSTANT_TAIL
        size_biased_mean = weights @ amounts**2 / mean
        return ScheduleTail(size_biased_mean / (self.total + memory + size_biased_mean), 0.0)


def Reinforcement(total: float, amounts: Any) -> Schedule:
    """Create the schedule of the generalised Pólya urn: [B] Example 9.

    q_n = (total + D_1 + … + D_n) / (total + D_1 + … + D_{n+1}).

    Parameters
    ----------
    total : float
        The initial number of balls.
    amounts : sequence of float, or distribution
        The numbers D_n of balls that the draws add, of which the last repeats; or their
        distribution. Pass random amounts that you observed as `fit(x, latent=amounts)`.

    Returns
    -------
    Schedule
        A schedule for `Urn`.

    Examples
    --------
    >>> import urnest as ur
    >>> round(ur.Urn({0: 0.6, 1: 0.4}, ur.Reinforcement(5, [1, 3])).fit([1, 0]).pmf(1), 4)
    0.3333
    """
    total = validate_real(total, "the total", 0)
    if isinstance(amounts, Sequence | np.ndarray | int | float):
        listed = NUMBERS.parse_rows(amounts)[0]
        validated = parse_weights(listed, "amounts", len(listed) or 1)
        return KnownReinforcement(total, tuple(validated.tolist()))
    minimum = as_distribution(amounts).inverse_cdf(np.zeros(1), np.ones(1))[0]
    if minimum < 0:
        raise InputError(
            f"the distribution of the amounts allows negative ones, down to {minimum:g}; use one "
            "whose support starts at 0 or above"
        )
    return RandomReinforcement(total, amounts)


@register("BetaWeights")
@dataclass(frozen=True)
class BetaWeights(LatentSchedule):
    """The Beta-GOS schedule, of independent q_n ~ Beta(a + growth · n, b): [B] Example 8.

    With b = 1 and growth = 1, its mean is `Concentration(a)`. Pass weights that you observed as
    `fit(x, latent=weights)`.

    Parameters
    ----------
    a : float
        The first shape parameter at n = 0.
    b : float, default 1
        The second shape parameter.
    growth : float, default 1
        The increase of the first shape parameter with each observation.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Urn({0: 0.5, 1: 0.5}, ur.BetaWeights(3)).fit([1], latent=[0.5]).pmf(1)
    0.75
    """

    a: float
    b: float = 1.0
    growth: float = 1.0

    def __post_init__(self) -> None:
        validate_real(self.a, "a", 0)
        validate_real(self.b, "b", 0)
        validate_real(self.growth, "growth", 0, brackets="[)")

    def sample_latents(
        self, predictive: Any, n: int, size: int, generator: np.random.Generator
    ) -> Array:
        return generator.beta(self.a + self.growth * n, self.b, size)

    def apply_latents(self, predictive: Any, memory: Array, latents: Array) -> tuple[Array, Array]:
        keeps = np.asarray(latents, float)
        is_valid = (keeps >= 0) & (keeps <= 1)
        if not is_valid.all():
            raise InputError(
                f"latent has the value {keeps[~is_valid][0]:g}; the latent values of BetaWeights "
                "are weights from 0 to 1"
            )
        return 1 - keeps, memory

    def compute_tail(self, n: int, memory: Array) -> ScheduleTail:
        if not self.growth:
            return _DEGENERATE_TAIL
        shape_sums = self.a + self.b + self.growth * np.arange(n, n + _BETA_FACTOR_COUNT + 1)
        numerator = self.b * (self.b + 1)
        mean_squared_gains = numerator / (shape_sums * (shape_sums + 1))
        remainder = numerator / (self.growth * (shape_sums[-1] + (1 - self.growth) / 2))
        return ScheduleTail(-math.expm1(np.log1p(-mean_squared_gains[:-1]).sum() - remainder), 0.0)


@dataclass(frozen=True)
class Latent(LatentSchedule):
    """The schedule q_n = keep(p, (λ_1, …, λ_{n+1})), for any latent variables: [B] Example 8.

    Both functions see the predictive p from before x_{n+1}, which keeps the sequence c.i.d. Pass
    latent values that you observed as `fit(x, latent=values)`.

    Parameters
    ----------
    keep : callable
        Maps the predictive and the tuple of latent values to q_n.
    sample : callable
        Maps the predictive and a `numpy.random.Generator` to a draw of λ_{n+1}.

    Examples
    --------
    >>> import urnest as ur
    >>> schedule = ur.Latent(lambda p, latents: latents[-1], lambda p, rng: rng.random())
    >>> ur.Urn({0: 0.5, 1: 0.5}, schedule).fit([1], latent=[0.5]).pmf(1)
    0.75
    """

    keep: Callable[[Any, tuple[Any, ...]], float]
    sample: Callable[[Any, np.random.Generator], Any]

    def create_memory(self, size: int) -> Array:
        return as_object_array([()] * size)

    def sample_latents(
        self, predictive: Any, n: int, size: int, generator: np.random.Generator
    ) -> Array:
        return as_object_array(self.sample(predictive, generator) for _ in range(size))

    def apply_latents(self, predictive: Any, memory: Array, latents: Array) -> tuple[Array, Array]:
        histories = as_object_array(
            (*history, latent) for history, latent in zip(memory, latents.tolist(), strict=True)
        )
        keeps = [
            validate_real(self.keep(predictive, history), "q", 0, 1, "[]") for history in histories
        ]
        return 1 - np.array(keeps), histories
