"""The estimate of `SmoothSurvival`: a smooth hazard, averaged with Kaplan–Meier's."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.ties import find_atoms, find_lattice_step, has_many_ties
from urnest.rules.survival.hazard_process import (
    BinnedDurations,
    HazardPosterior,
    fit_hazard_process,
)
from urnest.rules.survival.risk_table import RiskTable
from urnest.rules.survival.smooth_distribution import PiecewiseWeibull

# The constants below were set on the development populations of bench/durations.py.
_QUANTILE_LEVELS = np.linspace(0, 1, 18)
_EVEN_EDGE_COUNT = 22
_LOWER_MARGIN = 2.0
"""The bins begin this many standard deviations of log time below the first event."""
_MAX_SPAN = 12.0
"""The evenly spaced edges stay within this many standard deviations of the mean."""
_SPREAD_PRIOR_COUNT = 0.5
_WIDE_COUNT = 1.5
"""The weight, in observations, of a wide distribution that tempers the fit of a small sample."""
_WIDE_SCALE = 3.0
_MAX_CELL_COUNT = 250
_MIN_CELL_EVENT_COUNT = 4
_CONCENTRATION = 800.0
"""The weight of the smooth curve beside Kaplan–Meier's, in events, without heaps."""
_TIE_WIDTH = 0.01
"""Kaplan–Meier's step at a tie takes this proportion of the distance from the previous time."""
_MAX_INTERVAL_COUNT = 300
_INTERVAL_GRID_LENGTH = 60
"""More distinct intervals than `_MAX_INTERVAL_COUNT` have their ends rounded to such a grid."""


class Intervals(NamedTuple):
    """Durations that ended in (start, end]. A risk table has them as censored at their starts."""

    starts: Array
    ends: Array
    counts: Array


@dataclass(frozen=True, eq=False)
class HazardFit:
    distribution: PiecewiseWeibull
    process: HazardPosterior
    bin_ends: Array
    """The times of the upper edges of the bins of `process`."""


class _Curves(NamedTuple):
    """Totals up to each positive time of a risk table, without the events at atoms."""

    log_times: Array
    at_risk: Array
    event_counts: Array
    exposures: Array
    """The integral of the number at risk over log time, from the first time."""

    def compute_exposures(self, log_times: Array) -> Array:
        below = self.at_risk[0] * np.minimum(log_times - self.log_times[0], 0)
        return np.interp(log_times, self.log_times, self.exposures) + below


def _find_atoms(times: Array, event_counts: Array) -> tuple[Array, float]:
    """Return which `times` are atoms, and the step to which the others are rounded up, or 0."""
    is_atom = (times == 0) & (event_counts > 0)
    rows = np.flatnonzero(event_counts)
    if len(rows) == event_counts.sum():
        return is_atom, 0.0
    sketch = QuantileSketch(times[rows], event_counts[rows], np.ones(len(rows), bool))
    is_atom[rows] |= find_atoms(sketch)
    step = find_lattice_step(sketch.values) if has_many_ties(sketch) else 0.0
    return is_atom, min(step, times[times > 0].min(initial=np.inf))


def _compute_jumps(event_counts: Array, at_risk: Array) -> Array:
    """Return Kaplan–Meier's increases of the cumulative hazard, which are finite here."""
    return -np.log1p(-event_counts / np.maximum(at_risk, event_counts + 0.5))


def _compute_weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    totals = weights.cumsum()
    return values[np.searchsorted(totals, totals[-1] * levels.clip(1e-12, 1 - 1e-12))]


def _standardize(events: Array, counts: Array, curves: _Curves) -> tuple[float, float]:
    """Return the mean and standard deviation of the log times of the events."""
    span = np.ptp(curves.log_times)
    if not len(events):
        return float(curves.log_times[-1]), 1.0
    center = float(np.average(events, weights=counts))
    prior_squares = _SPREAD_PRIOR_COUNT * np.clip(span / 2, 1 / counts.sum(), 1.0) ** 2
    squares = counts @ (events - center) ** 2 + prior_squares
    return center, math.sqrt(squares / (counts.sum() + _SPREAD_PRIOR_COUNT))


def _round_intervals(starts: Array, ends: Array, counts: Array) -> Intervals:
    """Merge intervals of log time, so that their number is bounded."""
    if len(counts) > _MAX_INTERVAL_COUNT:
        levels = np.linspace(0, 1, _INTERVAL_GRID_LENGTH)
        grid = np.unique(np.quantile(np.append(starts, ends), levels, method="nearest"))
        midpoints = (grid[1:] + grid[:-1]) / 2
        lower = np.searchsorted(midpoints, starts).clip(0, len(grid) - 2)
        starts = grid[lower]
        ends = grid[np.maximum(np.searchsorted(midpoints, ends), lower + 1)]
    pairs, indices = np.unique(starts + 1j * ends, return_inverse=True)
    return Intervals(pairs.real, pairs.imag, np.bincount(indices, counts, len(pairs)))


def _bin_durations(
    curves: _Curves, times: Array, step: float, intervals: Intervals
) -> tuple[BinnedDurations, float, float]:
    """Return the data in bins of standardised log time, with that center and scale."""
    rows = np.flatnonzero(curves.event_counts)
    counts = curves.event_counts[rows]
    events = np.log(times[rows] - step / 2) if step else curves.log_times[rows]
    typical = np.append(events, np.log(intervals.starts / 2 + intervals.ends / 2))
    center, scale = _standardize(typical, np.append(counts, intervals.counts), curves)
    low = (typical.min(initial=center) - center) / scale - _LOWER_MARGIN
    high = (np.log(intervals.ends.max(initial=times[-1])) - center) / scale + 1e-9
    edges = np.linspace(max(low, -_MAX_SPAN), min(high, _MAX_SPAN), _EVEN_EDGE_COUNT)
    if len(typical):
        order = np.argsort(typical) if len(intervals.counts) else slice(None)
        weights = np.append(counts, intervals.counts)[order]
        quantiles = _compute_weighted_quantiles(typical[order], weights, _QUANTILE_LEVELS)
        edges = np.append(edges, (quantiles - center) / scale + 1e-9)
    edges = np.unique(np.append(edges, [low, high]))
    edges = edges[np.append(np.diff(edges) > 1e-4, True)]
    log_edges = center + scale * edges

    event_totals = np.append(0, counts.cumsum())[np.searchsorted(events, log_edges)]
    exposures = curves.compute_exposures(log_edges)
    if step:  # a rounded event was at risk only until the middle of its cell
        cell_ends = curves.log_times[rows]
        knots = np.column_stack([events, cell_ends]).ravel()
        totals = np.append(0, (counts * (cell_ends - events)).cumsum()).repeat(2)[1:-1]
        exposures -= np.interp(log_edges, knots, totals) if len(rows) else 0
    with np.errstate(divide="ignore"):
        log_starts = np.maximum(np.log(intervals.starts), log_edges[0])
    starts, ends, interval_counts = _round_intervals(
        log_starts, np.log(intervals.ends), intervals.counts
    )
    overlaps = np.diff(log_edges.clip(starts[:, None], ends[:, None]), axis=1) / scale
    data = BinnedDurations(
        edges,
        np.diff(event_totals),
        np.maximum(np.diff(exposures), 0) / scale,
        overlaps,
        interval_counts,
    )
    return data, center, scale


def _tabulate_kaplan_meier(curves: _Curves) -> tuple[Array, Array]:
    """Return log times and cumulative hazards of a continuous version of Kaplan–Meier's curve.

    It takes the whole step of a tied time just before it, and passes through the middle of others.
    """
    totals = curves.event_counts.cumsum()
    count = int(min(totals[-1] / _MIN_CELL_EVENT_COUNT, _MAX_CELL_COUNT))
    rows = np.unique(np.searchsorted(totals, totals[-1] * np.arange(0.5, count) / count))
    jumps = _compute_jumps(curves.event_counts, curves.at_risk)
    hazards = jumps.cumsum()
    is_tied = curves.event_counts[rows] > 1
    tied = rows[is_tied]
    times = np.exp(curves.log_times[tied])
    widths = _TIE_WIDTH * (times - (tied > 0) * np.exp(curves.log_times[tied - 1]))
    log_times = [curves.log_times[rows], np.log(times - widths)]
    values = [hazards[rows] - jumps[rows] * ~is_tied / 2, hazards[tied] - jumps[tied]]
    # Both are increasing, so sorting keeps their pairs.
    return (
        np.sort(np.concatenate([*log_times, curves.log_times[-1:]])),
        np.sort(np.concatenate([*values, hazards[-1:]])),
    )


def _estimate_dispersion(curves: _Curves, step: float, log_knots: Array, hazards: Array) -> float:
    """Return the variance of the counts of events at one time, relative to Poisson's."""
    rows = np.flatnonzero(curves.event_counts)
    counts = curves.event_counts[rows]
    coincidences = 0.0
    if step:
        ends = np.exp(curves.log_times[rows])
        cells = safe_log(np.maximum([ends - step, ends], 0))
        increases = np.diff(np.interp(cells, log_knots, hazards), axis=0)[0]
        coincidences = counts @ (curves.at_risk[rows] * -np.expm1(-increases))
    return float((counts @ counts - coincidences) / counts.sum())


def _correct_hazards(
    curves: _Curves, step: float, log_knots: Array, hazards: Array
) -> tuple[Array, Array]:
    """Average the curve with cumulative `hazards` at `log_knots`, and Kaplan–Meier's.

    That is the mean of an urn with the smooth base. Its concentration is smaller where events form
    heaps, which no smooth curve follows.
    """
    if (event_count := curves.event_counts.sum()) < 2 * _MIN_CELL_EVENT_COUNT:
        return log_knots, hazards
    dispersion = max(_estimate_dispersion(curves, step, log_knots, hazards), 1.0)
    weight = 1 - _CONCENTRATION / (_CONCENTRATION + event_count) / dispersion**0.5
    cell_knots, cell_hazards = _tabulate_kaplan_meier(curves)
    knots = np.union1d(log_knots, cell_knots)
    knots = knots[np.append(np.diff(knots) > 1e-12, True)]
    smooth, cell_smooth = (
        np.exp(np.interp(x, log_knots, np.log(hazards))) for x in (knots, cell_knots)
    )
    observed = np.interp(smooth, np.append(0, cell_smooth), np.append(0, cell_hazards))
    return knots, -np.log1p((1 - weight) * np.expm1(-smooth) + weight * np.expm1(-observed))


def fit_hazard(table: RiskTable, intervals: Intervals) -> HazardFit:
    """Estimate the distribution of the durations in `table` and `intervals`."""
    is_atom, step = _find_atoms(table.times, table.event_counts)
    if len(intervals.counts):  # the table lacks the intervals' units after their starts
        is_atom &= table.times == 0
    jumps = _compute_jumps(table.event_counts[is_atom], table.at_risk[is_atom])
    positive = slice(int(table.times[0] == 0), None)
    times = table.times[positive]
    at_risk = table.at_risk[positive].astype(np.float64)
    event_counts = np.where(is_atom, 0.0, table.event_counts)[positive]
    if not len(times):  # nothing shows a scale, so one unit of time has a negligible exposure
        times = np.array([intervals.ends.max(initial=0.0) or 1.0])
        at_risk = np.full(1, 1e-3 if len(intervals.counts) else 1.0)
        event_counts = np.zeros(1)
    log_times = np.log(times)
    exposures = np.append(0.0, (at_risk[1:] * np.diff(log_times)).cumsum())
    curves = _Curves(log_times, at_risk, event_counts, exposures)

    data, center, scale = _bin_durations(curves, times, step, intervals)
    process = fit_hazard_process(data)
    log_knots = center + scale * data.edges[1:]
    hazards = process.compute_cumulative_hazards()
    if event_count := event_counts.sum() + intervals.counts.sum():
        weight = _WIDE_COUNT / (_WIDE_COUNT + at_risk.max() + intervals.counts.sum())
        weight *= event_count / (event_count + _MIN_CELL_EVENT_COUNT)
        wide_cdf = expit(data.edges[1:] / _WIDE_SCALE) * expit(
            2 * (data.edges[1:] - data.edges[0] - _LOWER_MARGIN)
        )
        hazards = -np.log1p((1 - weight) * np.expm1(-hazards) - weight * wide_cdf)
    bin_ends = np.exp(log_knots)
    if not len(intervals.counts):
        log_knots, hazards = _correct_hazards(curves, step, log_knots, hazards)
    # The ramp keeps the hazard positive where rounding error leaves no increase.
    log_hazards = np.log(hazards) + 1e-12 * np.arange(len(hazards))
    distribution = PiecewiseWeibull(log_knots, log_hazards, table.times[is_atom], jumps)
    return HazardFit(distribution, process, bin_ends)
