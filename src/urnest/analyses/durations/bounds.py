"""Statistics of censored durations, bounded where they depend on times after the last follow-up.

The data identify the survival curve up to the last follow-up. The probability that remains there
may end at once or never. These two extremes bound a statistic in each posterior draw, whatever the
shape of the model's tail.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from urnest.analyses.durations.sample import DurationSample
from urnest.data.space import NUMBERS
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic
from urnest.reporting.intervals import Interval

EXTRAPOLATION_NOTE = (
    "* Extrapolated: this depends on times after the last follow-up, about which the data say "
    "nothing. The interval of a statistic allows for any such times."
)
_GRID_SIZE = 256
"""The number of cells of the follow-up, for the statistics that have no bound in closed form."""


@dataclass(frozen=True, eq=False)
class BoundedDraws:
    """The least and the greatest value of a statistic that the data allow, in each draw."""

    lower: Array
    upper: Array

    def get_limits(self, level: float) -> tuple[float, float]:
        return Draws(self.lower).interval(level)[0], Draws(self.upper).interval(level)[1]

    def subtract(self, other: Self) -> BoundedDraws:
        return BoundedDraws(self.lower - other.upper, self.upper - other.lower)

    def divide(self, other: Self) -> BoundedDraws:
        """Return the bounds of the ratio of two statistics that are not negative."""
        with np.errstate(divide="ignore", invalid="ignore"):
            lower = np.where(other.upper > 0, self.lower / other.upper, 0.0)
            upper = np.where(other.lower > 0, self.upper / other.lower, math.inf)
        return BoundedDraws(lower, upper)

    def create_interval(self, name: str, estimate: float, level: float) -> Interval:
        """Return the extrapolated interval, without `estimate` unless most draws are exact."""
        low, high = self.get_limits(level)
        if (self.lower == self.upper).mean() > 0.5:
            return Interval.enclose(name, estimate, low, high, extrapolated=True)
        return Interval(name, math.nan, low, high, extrapolated=True)


@dataclass(frozen=True, eq=False)
class DurationStatistic:
    """One group's statistic."""

    draws: Draws
    estimate: float
    bounds: BoundedDraws
    interval: Interval


def check_statistic(statistic: Statistic) -> None:
    """Raise unless `statistic` has a meaning for censored durations."""
    if callable(statistic.source) or statistic.name in ("rate", "ratio", "modes"):
        raise InputError(
            f"the statistic {statistic.name!r} does not apply to censored durations; use one such "
            "as median, q0.25, survival12, rmst365 or remaining12"
        )


def evaluate_statistic(
    statistic: Statistic, sample: DurationSample, posterior: Posterior, level: float
) -> DurationStatistic:
    """Return the draws of `statistic` under the `posterior` of `sample`, and its interval."""
    try:
        draws = statistic.compute_draws(posterior)
    except InputError:
        if statistic.time is None or statistic.time <= sample.last_time:
            raise
        raise InputError(
            f"{statistic.name} is far beyond the last follow-up, {sample.last_time:.15g}, so the "
            "data say nothing about it; choose an earlier time"
        ) from None
    if statistic.compute_predictive_value is None:
        estimate = float(draws.median())
    else:
        estimate = float(statistic.compute_predictive_value(sample.predictive))
    limits = draws.interval(level)
    bounds = _compute_bounds(statistic, sample, posterior, draws.values)
    if bounds is None or (bounds.get_limits(level) == limits and np.isfinite(limits[1])):
        bounds = BoundedDraws(draws.values, draws.values)
        interval = Interval.enclose(statistic.name, estimate, *limits)
    else:
        if statistic.level is not None:
            estimate = min(estimate, sample.last_time)
        interval = bounds.create_interval(statistic.name, estimate, level)
    return DurationStatistic(draws, estimate, bounds, interval)


def _compute_bounds(
    statistic: Statistic, sample: DurationSample, posterior: Posterior, values: Array
) -> BoundedDraws | None:
    """Bound the draws `values`. Return None if the follow-up determines them."""
    last_time = sample.last_time
    if statistic.level is not None:
        return _bound_quantile(values, last_time)
    infinite = np.full(len(values), math.inf)
    zeros = np.zeros(len(values))
    time = statistic.threshold if statistic.time is None else statistic.time
    if time is None:
        if sample.is_complete:
            return None
        if statistic.name == "mean":
            return BoundedDraws(_integrate_survival(posterior, last_time), infinite)
        clipped = _clip_durations(posterior, last_time)
        return BoundedDraws(statistic.compute_draws(clipped).values, infinite)
    if statistic.name.startswith("remaining"):
        if time >= last_time:
            return BoundedDraws(zeros, infinite)
        return _bound_quantile(values, last_time - time)
    if time <= last_time:
        return None
    survival = posterior.ccdf(last_time).values
    if statistic.name.startswith("rmst"):
        area = _integrate_survival(posterior, last_time)
        return BoundedDraws(area, area + (time - last_time) * survival)
    if statistic.name.startswith("P(X <"):
        return BoundedDraws(1 - survival, zeros + 1)
    return BoundedDraws(zeros, survival)


def _bound_quantile(values: Array, limit: float) -> BoundedDraws:
    return BoundedDraws(np.minimum(values, limit), np.where(values > limit, math.inf, values))


def _integrate_survival(posterior: Posterior, time: float) -> Array:
    return posterior.restricted_mean(time).values if time else np.zeros(posterior.draws)


def _clip_durations(posterior: Posterior, limit: float) -> Posterior:
    """Return the posterior of min(X, `limit`), rounded down to a grid."""
    times = np.linspace(0, limit, _GRID_SIZE + 1)
    masses = np.diff(posterior.cdf(times[1:]).values, axis=1, prepend=0, append=1).clip(0)
    return Posterior(AtomicMeasures(times[None], masses), NUMBERS, RandomKey.from_seed(0))
