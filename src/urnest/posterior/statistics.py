"""Statistics by name, as in `--stat mean,median,q0.9`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, Protocol

import numpy as np

from urnest.distributions.base import Distribution
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior

_NUMBER_PATTERN = r"(-?\d*\.?\d+(?:e[-+]?\d+)?)"


class PredictiveProtocol(Protocol):
    """The queries that a statistic makes of a predictive."""

    def mean(self) -> Any: ...
    def icdf(self, levels: Any, /) -> Any: ...
    def cdf(self, points: Any, /) -> Any: ...
    def ccdf(self, points: Any, /) -> Any: ...
    def pmf(self, points: Any, /) -> Any: ...
    def get_distribution(self) -> Distribution: ...


@dataclass(frozen=True)
class Statistic:
    """A functional of a distribution, with how to evaluate it on a posterior or a predictive."""

    name: str
    compute_draws: Callable[[Posterior], Draws]
    compute_predictive_value: Callable[[PredictiveProtocol], float] | None = None
    """The same statistic of the predictive, an estimate without Monte Carlo error."""
    compute_tail_probability: Callable[[PredictiveProtocol], float] | None = None
    """The probability of the tail on which the statistic depends."""
    threshold: float | None = None
    """The threshold at which that tail begins, if the name gives one."""
    compute_estimate_draws: Callable[[Posterior], Draws] | None = None
    """Replaces `compute_draws` on the observed data, where that would add sampling noise."""
    source: Any = None
    """The argument of `parse_statistic`, from which a pickled statistic is rebuilt."""
    compute_influence: Callable[[Array, PredictiveProtocol], Array] | None = None
    """The influence of each value, up to an affine map. None means the value itself."""
    level: float | None = None
    """The level of a quantile."""
    is_linear: bool = False
    """Whether the statistic is a mean or a ratio of means, so that sums determine it."""
    time: float | None = None
    """The time in the name of a statistic of durations, such as 365 in `rmst365`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_statistic, (self.source,)


def _create_quantile(name: str, level: float) -> Statistic:
    tail_probability = None if level == 0.5 else lambda _: min(level, 1 - level)
    return Statistic(
        name,
        methodcaller("quantile", level),
        methodcaller("icdf", level),
        tail_probability,
        compute_influence=lambda values, predictive: _indicate_tail(values, predictive.icdf(level)),
        level=level,
    )


def _indicate_tail(values: Array, threshold: float) -> Array:
    """Return whether each value exceeds `threshold` or, if none does, whether it equals it."""
    return values > threshold if values.max() > threshold else values == threshold


def _compute_squared_deviations(values: Array, predictive: PredictiveProtocol) -> Array:
    deviations = values - predictive.mean()
    squares: Array = (deviations / (np.abs(deviations).max() or 1.0)) ** 2
    return squares


def _compute_ratio_of_sums(posterior: Posterior) -> Draws:
    if (means := posterior.mean()).shape[1:] != (2,):
        raise InputError("the ratio of sums needs two columns: a numerator and a denominator")
    return means[:, 0] / means[:, 1]


def _create_exceedance(operator: str, threshold: float) -> Statistic:
    def compute_probability(source: Posterior | PredictiveProtocol) -> Any:
        return (
            source.ccdf(threshold)
            if operator == ">"
            else source.cdf(threshold) - source.pmf(threshold)
        )

    def compute_tail_probability(predictive: PredictiveProtocol) -> float:
        probability = compute_probability(predictive)
        return min(probability, 1 - probability)

    return Statistic(
        f"P(X {operator} {str(threshold).removesuffix('.0')})",
        compute_probability,
        compute_probability,
        compute_tail_probability,
        threshold,
        compute_influence=lambda values, _: (
            values > threshold if operator == ">" else values < threshold
        ),
    )


def _create_restricted_mean(name: str, limit: float) -> Statistic:
    def compute_predictive_value(predictive: PredictiveProtocol) -> float:
        distribution = predictive.get_distribution()
        values, weights, _ = distribution.get_quadrature(
            distribution.to_z_scores(np.array([limit]))
        )
        return float(weights @ np.minimum(values, limit))

    return Statistic(
        name,
        methodcaller("restricted_mean", limit),
        compute_predictive_value,
        compute_influence=lambda values, _: np.minimum(values, limit),
        time=limit,
    )


def _create_remaining_lifetime(name: str, age: float) -> Statistic:
    def compute_median_end(predictive: PredictiveProtocol) -> float:
        survival = np.array([predictive.ccdf(age) / 2])
        return float(predictive.get_distribution().inverse_cdf(1 - survival, survival)[0])

    def compute_influence(values: Array, predictive: PredictiveProtocol) -> Array:
        is_survivor = values > age
        median_end = predictive.icdf(1 - is_survivor.mean() / 2)
        return _indicate_tail(values, median_end) - is_survivor / 2

    return Statistic(
        name,
        methodcaller("remaining_lifetime", age),
        lambda predictive: compute_median_end(predictive) - age,
        lambda predictive: predictive.ccdf(age) / 2,
        compute_influence=compute_influence,
        time=age,
    )


def _create_survival(name: str, time: float) -> Statistic:
    return replace(_create_exceedance(">", time), name=name, time=time)


_DURATION_STATISTICS = frozendict(
    rmst=_create_restricted_mean, survival=_create_survival, remaining=_create_remaining_lifetime
)
_NAMED_STATISTICS = frozendict(
    (statistic.name, statistic)
    for statistic in (
        Statistic("mean", methodcaller("mean"), methodcaller("mean"), is_linear=True),
        Statistic("rate", methodcaller("mean"), methodcaller("mean"), is_linear=True),
        _create_quantile("median", 0.5),
        Statistic("sd", methodcaller("std"), compute_influence=_compute_squared_deviations),
        Statistic(
            "variance", methodcaller("variance"), compute_influence=_compute_squared_deviations
        ),
        Statistic("modes", methodcaller("modes")),
        Statistic("ratio", _compute_ratio_of_sums, is_linear=True),
    )
)


def parse_statistic(name: str | Callable[[Array, Array], float]) -> Statistic:
    """The statistic with this name, or the one that a function of (values, weights) computes."""
    return replace(_create_statistic(name), source=name)


def _create_statistic(name: str | Callable[[Array, Array], float]) -> Statistic:
    if callable(name):
        if getattr(name, "__module__", None) == "numpy" and name is not np.dot:
            raise InputTypeError(
                "a function gets (values, weights), which NumPy's do not take; name the statistic, "
                "as in 'median', or pass one such as lambda x, w: np.average(x, weights=w)"
            )
        title = getattr(name, "__name__", "statistic").replace("<lambda>", "statistic")
        return Statistic(title, lambda posterior: posterior.apply(name))
    key = str(name).replace(" ", "").lower()
    if key in _NAMED_STATISTICS:
        return _NAMED_STATISTICS[key]
    match = re.fullmatch(rf"({'|'.join(_DURATION_STATISTICS)}){_NUMBER_PATTERN}", key)
    if match and 0 <= float(match[2]) < np.inf:
        return _DURATION_STATISTICS[match[1]](key, float(match[2]))
    if match := re.fullmatch(rf"(q|p|es|total|above|below|>|<){_NUMBER_PATTERN}", key):
        prefix = match[1]
        number = float(match[2])
        level = number / 100 if prefix == "p" else number
        if prefix in ("q", "p") and 0 < level < 1:
            return _create_quantile(key, level)
        if prefix == "es" and 0 < level < 1:
            return Statistic(
                key,
                lambda posterior: posterior.expected_shortfall(level),
                None,
                lambda _: 1 - level,
                compute_influence=lambda values, predictive: values.clip(predictive.icdf(level)),
            )
        if prefix == "total" and number >= 1 and number.is_integer():
            steps = int(number)
            return Statistic(
                f"total of the next {steps:,}",
                lambda posterior: posterior.total(steps),
                lambda predictive: steps * predictive.mean(),
                lambda _: 1 / steps,
                compute_estimate_draws=lambda posterior: posterior.mean().scale(steps),
            )
        if prefix in ("above", "below", ">", "<"):
            is_int64 = match[2].lstrip("-").isdigit() and abs(number) < 2**63
            threshold = int(match[2]) if is_int64 else number
            return _create_exceedance(">" if prefix in ("above", ">") else "<", threshold)
    raise InputError(
        f"{name!r} is not a statistic; use {', '.join(_NAMED_STATISTICS)}, a quantile such as q0.9 "
        "or p90, an expected shortfall such as es0.99, above100, below0, total30, or for "
        "durations rmst365, survival12 or remaining12"
    )
