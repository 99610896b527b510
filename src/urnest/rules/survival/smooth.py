"""`SmoothSurvival`: the default rule for censored durations."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State, check_saved_shape
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.survival.hazard_fit import HazardFit, Intervals, fit_hazard
from urnest.rules.survival.measures import HazardMeasures, sample_hazard_measures
from urnest.rules.survival.risk_table import RiskTable, validate_durations

_BASE_PRECISION = 0.1
"""The weight, in units at risk, of the estimate itself. Beyond the data it is all there is."""
_PRECISION_FACTOR = 1.05
"""Smoothing lowers the error a little, so each unit at risk counts for this many."""
_MAX_KNOT_COUNT = 120
_TAIL_CELL_COUNT = 20


@register("SmoothSurvival")
@dataclass(frozen=True)
class SmoothSurvival(Rule):
    """A smooth hazard for durations with censoring and delayed entry, then a beta-Stacy urn.

    The hazard averages Gaussian processes around the Weibull and the log-normal, and moves towards
    Kaplan–Meier's as far as the data demand. The urn has that mean and the units at risk as its
    weight, so beyond the last follow-up its draws say almost nothing. Every update refits it.

    Examples
    --------
    >>> predictive = SmoothSurvival().fit([2, 3, 5, 8, 9, 9], events=[1, 1, 0, 1, 0, 0])
    >>> round(predictive.ccdf(8), 1)
    0.5
    """

    @property
    def supported_fields(self) -> frozenset[str]:
        return frozenset({"counts", "events", "entry_times", "interval_starts"})

    def start(self) -> SmoothSurvivalState:
        return SmoothSurvivalState()


def _split_intervals(observations: Observations) -> tuple[Observations, Intervals]:
    """Return the rows with each interval as censored at its start, and the intervals."""
    validate_durations(observations)
    if (starts := observations.interval_starts) is None:
        return observations, Intervals(*np.empty((3, 0)))
    ends = observations.values
    is_invalid = (starts < 0) | ((starts > ends) & (starts < np.inf))
    if observations.entry_times is not None:
        is_invalid |= starts < observations.entry_times
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"row {row} ended in ({starts[row]:g}, {ends[row]:g}], which is not an interval after "
            "its entry"
        )
    is_interval = starts < ends
    counts = np.ones(len(ends)) if observations.counts is None else observations.counts
    events = ~is_interval * (1.0 if observations.events is None else observations.events)
    rows = replace(
        observations, values=np.minimum(starts, ends), events=events, interval_starts=None
    )
    return rows, Intervals(starts[is_interval], ends[is_interval], counts[is_interval])


def _thin_times(times: Array) -> Array:
    """Return times between which the number at risk changes little: more of them at both ends."""
    if len(times) <= _MAX_KNOT_COUNT:
        return times
    ranks = np.geomspace(1, len(times), _MAX_KNOT_COUNT // 4).astype(np.int64) - 1
    even_ranks = np.linspace(0, len(times) - 1, _MAX_KNOT_COUNT // 2).astype(np.int64)
    return times[np.concatenate([ranks, even_ranks, len(times) - 1 - ranks])]


class SmoothSurvivalState(State):
    """All the data, as a risk table and intervals. An update replaces attributes."""

    table: RiskTable
    scores_initial_observations = False
    is_batch_invariant = False

    def __init__(self) -> None:
        super().__init__(NUMBERS)
        self._intervals = Intervals(*np.empty((3, 0)))

    @cached_property
    def _fit(self) -> HazardFit:
        return fit_hazard(self.table, self._intervals)

    @property
    def last_time(self) -> float:
        """The last follow-up."""
        return float(self._intervals.ends.max(initial=self.table.times[-1]))

    @property
    def description(self) -> str:
        return "Smooth hazard for censored durations"

    def _set_data(self, tables: Sequence[RiskTable], intervals: Sequence[Intervals]) -> None:
        self.table = tables[0] if len(tables) == 1 else RiskTable.concatenate(tables)
        self._intervals = Intervals(*map(np.concatenate, zip(*intervals, strict=True)))
        vars(self).pop("_fit", None)

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            raise InputError("SmoothSurvival has no base, so it needs at least one duration to fit")
        rows, intervals = _split_intervals(observations)
        self._set_data([RiskTable.from_observations(rows)], [intervals])
        return 0.0

    def initialize_from_table(self, table: RiskTable) -> None:
        """Fit this new state to a risk table of the data."""
        self._set_data([table], [self._intervals])

    def absorb(self, observations: Observations) -> Array:
        rows, intervals = _split_intervals(observations)
        distribution = self._fit.distribution
        hazards = distribution.compute_cumulative_hazards(rows.values)
        scores = distribution.log_score(rows.values)
        if rows.events is not None:
            scores = np.where(rows.events > 0, scores, -hazards)
        if observations.interval_starts is not None:
            increases = distribution.compute_cumulative_hazards(intervals.ends)
            is_interval = rows.values < observations.values
            scores[is_interval] += safe_log(-np.expm1(hazards[is_interval] - increases))
        if rows.entry_times is not None:
            scores += (rows.entry_times > 0) * distribution.compute_cumulative_hazards(
                rows.entry_times
            )
        self._set_data(
            [self.table, RiskTable.from_observations(rows)], [self._intervals, intervals]
        )
        return scores if rows.counts is None else scores * rows.counts

    def update(self, observations: Observations) -> Array:
        rows = (observations[index : index + 1] for index in range(len(observations)))
        return np.concatenate([self.absorb(row) for row in rows])

    def get_distribution(self) -> Distribution:
        return self._fit.distribution

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        if len(self._intervals.counts):
            return self._sample_process(draw_count, random_key)
        distribution = self._fit.distribution
        table = self.table

        def get_precision(times: Array) -> Array:
            return _PRECISION_FACTOR * table.get_at_risk(times) + _BASE_PRECISION

        knots = np.union1d(_thin_times(table.times), distribution.atoms)
        return sample_hazard_measures(distribution, get_precision, knots, draw_count, random_key)

    def _sample_process(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        """Draw the smooth hazard, since intervals make the hazards of distinct times dependent."""
        fit = self._fit
        generator = random_key.derive("process").create_generator()
        edges = fit.distribution.compute_cumulative_hazards(fit.bin_ends)
        zero_hazard = fit.distribution.compute_cumulative_hazards(np.zeros(1))
        hazards = (edges - zero_hazard) * np.exp(
            fit.process.sample_log_ratios(draw_count, generator)
        )
        increases = np.diff(np.sort(hazards, axis=1), axis=1, prepend=0.0)
        # An atom at 0 precedes the bins, and halves of the remaining mass follow them.
        widths = np.append(zero_hazard, np.full(_TAIL_CELL_COUNT, np.log(2)))
        precisions = np.append(self.table.at_risk[0], np.full(_TAIL_CELL_COUNT, _BASE_PRECISION))
        shapes = np.maximum(precisions * np.array([np.exp(-widths), -np.expm1(-widths)]), 1e-300)
        outer = -np.log(generator.beta(shapes[0], shapes[1], (draw_count, len(widths))).clip(1e-30))
        steps = np.column_stack(
            [
                np.zeros(draw_count),
                outer[:, 0],
                increases,
                outer[:, 1:],
                np.full(draw_count, np.inf),
            ]
        )
        edges = np.concatenate([[0], zero_hazard, edges, edges[-1] + widths[1:].cumsum(), [np.inf]])
        is_kept = np.append(True, np.diff(edges) > 0)
        return HazardMeasures(
            fit.distribution, edges[is_kept], steps.cumsum(axis=1).compress(is_kept, axis=1)
        )

    def copy(self) -> Self:
        return copy.copy(self)

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float:
        self._set_data([part.table for part in parts], [part._intervals for part in parts])
        return 0.0

    def get_state(self) -> dict[str, Any]:
        return {"table": self.table, "intervals": np.array(self._intervals)}

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_shape("intervals", state["intervals"], (3, state["intervals"].shape[-1]))
        self._set_data([state["table"]], [Intervals(*state["intervals"])])
