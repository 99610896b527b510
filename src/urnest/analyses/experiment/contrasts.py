"""The intervals and probabilities of each group in one comparison of an experiment."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from urnest.analyses.compare.result import Comparison
from urnest.analyses.experiment.copula import extrapolate_interval
from urnest.analyses.experiment.metrics import ResolvedMetric
from urnest.posterior.draws import Draws, estimate_probability
from urnest.reporting.intervals import Interval

_RELATIVE_LEVEL = 0.999
"""Relative changes are reported if the control's interval at this level excludes 0."""
_ABSENT = Interval("", math.nan)


@dataclass(frozen=True)
class Contrast:
    """One group against the control, on one metric. What does not apply to it is NaN."""

    metric: ResolvedMetric
    group: Any
    group_title: str
    size: int
    estimate: float
    prob_best: float
    difference: Interval = _ABSENT
    simultaneous: Interval = _ABSENT
    relative: Interval = _ABSENT
    """The difference, as a proportion of the control's magnitude."""
    prob_better: float = math.nan
    prob_decision: float = math.nan

    @property
    def direction(self) -> int:
        """The sign of the simultaneous interval, which is 0 if it contains 0."""
        return int(self.simultaneous.low > 0) - int(self.simultaneous.high < 0)

    @property
    def gain_sign(self) -> int:
        return -self.direction if self.metric.is_lower_better else self.direction

    def to_record(self) -> dict[str, Any]:
        numbers = {
            "estimate": self.estimate,
            "difference": self.difference.estimate,
            "low": self.difference.low,
            "high": self.difference.high,
            "simultaneous_low": self.simultaneous.low,
            "simultaneous_high": self.simultaneous.high,
            "relative_change": self.relative.estimate,
            "relative_low": self.relative.low,
            "relative_high": self.relative.high,
            "prob_better": self.prob_better,
            "prob_best": self.prob_best,
            "prob_decision": self.prob_decision,
        }
        return {
            "metric": self.metric.title,
            "statistic": self.metric.statistic.name,
            "group": self.group,
            "n": self.size,
            **{key: None if math.isnan(value) else float(value) for key, value in numbers.items()},
        }


def _compute_relative_change(
    comparison: Comparison, draws: Draws, estimate: float, widening: float
) -> Interval:
    """Return the relative change, from draws whose deviations are multiplied by `widening`."""
    name = comparison.names[0]
    control_estimate = comparison.estimates[name]
    deviations = comparison.statistics[name].values - control_estimate
    magnitudes = Draws(np.sign(control_estimate) * (control_estimate + widening * deviations))
    if magnitudes.interval(_RELATIVE_LEVEL)[0] <= 0 or not magnitudes.values.all():
        return _ABSENT
    changes = Draws((estimate + widening * (draws.values - estimate)) / magnitudes.values)
    bounds = changes.interval(comparison.level)
    return Interval.enclose("", estimate / abs(control_estimate), *bounds)


def _get_sequential_bounds(comparison: Comparison, level: float, index: int) -> list[float]:
    bounds = comparison.get_sequential_interval(level)
    return [float(np.atleast_1d(bound)[index]) for bound in bounds]


def create_contrasts(
    metric: ResolvedMetric,
    comparison: Comparison,
    *,
    marginal_level: float,
    is_sequential: bool,
    additional_size: int | None,
) -> list[Contrast]:
    """Return an entry for each group. A simultaneous interval is one at `marginal_level`."""
    level = comparison.level
    draw_count = len(comparison.difference)

    def clip_probabilities(probabilities: Any) -> Any:
        return estimate_probability(np.reshape(probabilities, (-1, 1)) * draw_count, draw_count)[0]

    prob_best = clip_probabilities(list(comparison.prob_best.values()))
    groups = zip(comparison.estimates.items(), comparison.titles, prob_best, strict=True)
    control, *variants = [
        Contrast(metric, name, title, comparison.sizes[name], estimate, probability.item())
        for (name, estimate), title, probability in groups
    ]
    prob_better = clip_probabilities(comparison.prob_better)
    prob_decision = np.full(len(variants), math.nan)
    if additional_size is not None:
        prob_decision = clip_probabilities(comparison.forecast_decision(additional_size))
    contrasts = [control]
    for index, variant in enumerate(variants):
        draws, fixed = comparison.difference_intervals[index]
        difference = fixed
        if is_sequential:
            low, high = _get_sequential_bounds(comparison, level, index)
            difference = replace(fixed, low=low, high=high)
            low, high = _get_sequential_bounds(comparison, marginal_level, index)
        else:
            low, high = extrapolate_interval(draws, marginal_level, level)
        fixed_width = fixed.high - fixed.low
        widening = (difference.high - difference.low) / fixed_width if fixed_width else 1.0
        contrasts.append(
            replace(
                variant,
                difference=difference,
                simultaneous=replace(
                    difference, low=min(low, difference.low), high=max(high, difference.high)
                ),
                relative=_compute_relative_change(comparison, draws, fixed.estimate, widening),
                prob_better=prob_better[index].item(),
                prob_decision=prob_decision[index].item(),
            )
        )
    return contrasts
