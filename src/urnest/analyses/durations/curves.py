"""The survival curves that the plots of `estimate` and `compare` show."""

from collections.abc import Sequence

import numpy as np

from urnest.analyses.durations.sample import DurationSample
from urnest.posterior.posterior import Posterior
from urnest.reporting.plots.survival import SurvivalCurve
from urnest.rules.survival.risk_table import RiskTable

MAX_CURVE_COUNT = 8
_GRID_SIZE = 300
_MAX_STEP_COUNT = 2000
"""More Kaplan–Meier steps than this are narrower than a pixel."""


def create_curves(
    titles: Sequence[str],
    samples: Sequence[DurationSample],
    posteriors: Sequence[Posterior],
    level: float,
) -> list[SurvivalCurve]:
    """Return each group's curve, which ends at its last follow-up."""
    groups = zip(titles, samples, posteriors, strict=True)
    return [_create_curve(title, sample, posterior, level) for title, sample, posterior in groups]


def _create_curve(
    title: str, sample: DurationSample, posterior: Posterior, level: float
) -> SurvivalCurve:
    times = np.linspace(0, sample.last_time, _GRID_SIZE)
    low, high = posterior.ccdf(times).interval(level)
    curve = SurvivalCurve(title, times, sample.predictive.ccdf(times), low, high)
    if sample.observations.interval_starts is not None:  # Kaplan–Meier needs exact event times
        return curve
    table = RiskTable.from_observations(sample.observations)
    step_times = np.append(0.0, table.times)
    if len(step_times) > _MAX_STEP_COUNT:
        step_times = np.linspace(0, sample.last_time, _MAX_STEP_COUNT)
    steps = step_times, table.compute_kaplan_meier(step_times)
    return curve._replace(steps=steps, count_at_risk=table.get_at_risk)
