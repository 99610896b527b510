"""Jeffreys' prior, and its extensions to rare events of any size and to constant groups."""

import numpy as np

from urnest.analyses.compare.units import (
    PseudoObservations,
    compute_effective_size,
    compute_masses,
    estimate_median,
    find_nearest_group,
    get_first_column,
    select_quantile_rows,
)
from urnest.data.observations import Observations
from urnest.numerics.jit import Array

MIN_EVENT_COUNT = 10
"""With fewer effective units that differ from a group's majority value, those are rare events."""


def create_jeffreys_prior(low: float, high: float) -> PseudoObservations:
    """Return half an observation at `low` and half at `high`."""
    return PseudoObservations(np.array([low, high]), np.full(2, 0.5))


def create_exceedance_prior(group: Observations, cutoff: float) -> PseudoObservations:
    """Return half an observation on each side of `cutoff`, at the extremes of `group` if it can."""
    low, high = np.nextafter(cutoff, [-np.inf, np.inf])
    return create_jeffreys_prior(min(low, group.values.min()), max(high, group.values.max()))


def create_event_priors(
    groups: list[Observations], origin: float
) -> list[PseudoObservations | None]:
    """Return one observation for each group that is constant or nearly so, and None for others."""
    if all(group.values.ndim == 1 and group.values.min() == group.values.max() for group in groups):
        return _bracket_constants(np.array([group.values[0] for group in groups]), origin)
    baselines = list(map(_find_baseline, groups))
    events = {
        baseline: [_select_events(group, baseline) for group in groups]
        for baseline in set(baselines)
        if baseline is not None
    }
    return [
        None if baseline is None else _pool_events(groups[index], baseline, events[baseline], index)
        for index, baseline in enumerate(baselines)
    ]


def _select_events(group: Observations, baseline: float) -> Observations:
    return group[np.flatnonzero(get_first_column(group) != baseline)]


def _find_baseline(group: Observations) -> float | None:
    """Return the value that has over half of the group's mass, if the other values are rare."""
    median = estimate_median(group)
    masses = compute_masses(group)
    if masses[get_first_column(group) == median].sum() <= masses.sum() / 2:
        return None
    events = _select_events(group, median)
    return None if events and compute_effective_size(events) >= MIN_EVENT_COUNT else median


def _bracket_constants(constants: Array, origin: float) -> list[PseudoObservations | None]:
    """Place half an observation on each side of each constant, as far as the nearest other one.

    One side alone would shrink every draw of a difference toward 0. No value changes sign.
    """
    if len(distinct := np.unique(constants)) == 1:
        return [None] * len(constants)
    lower_bound = -origin if distinct[0] >= -origin else -np.inf
    upper_bound = -origin if distinct[-1] <= -origin else np.inf
    priors: list[PseudoObservations | None] = []
    for constant in constants:
        distance = np.abs(distinct[distinct != constant] - constant).min()
        values = (constant + np.array([-distance, distance])).clip(lower_bound, upper_bound)
        priors.append(create_jeffreys_prior(*values))
    return priors


def _pool_events(
    group: Observations, baseline: float, events: list[Observations], index: int
) -> PseudoObservations | None:
    """Place half an observation at `baseline`, and half on the events of two similar groups.

    `events` has each group's rows that differ from `baseline`, and `index` is that of `group`.
    """
    baseline_row = np.array([baseline])
    if group.values.ndim > 1:
        baseline_row = np.append(baseline, np.median(group.values[:, 1:], axis=0))[None]
    medians = np.array([estimate_median(rows) if rows else np.inf for rows in events])
    center = medians[index] if events[index] else baseline
    pooled = events[index], events[find_nearest_group(medians, center, index)]
    if any(pooled):
        values = np.concatenate([rows.values for rows in pooled])
        masses = np.concatenate([compute_masses(rows) for rows in pooled])
    elif group.values.ndim > 1 and not baseline:  # all numerators are 0: assume a numerator of 1
        values = baseline_row + np.eye(1, baseline_row.shape[1])
        masses = np.ones(1)
    else:
        return None
    values, proportions = select_quantile_rows(values, masses)
    return PseudoObservations(np.concatenate([baseline_row, values]), np.append(1, proportions) / 2)
