"""The independent units of a group: its rows, or its clusters if it has any."""

from typing import Any, NamedTuple

import numpy as np

from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.jit import Array

_MIN_EFFECTIVE_SIZE = 1.01
"""With fewer effective units, one row or cluster has over 99.5% of a group's weight."""
_MEDIAN_SAMPLE_SIZE = 10_000
"""A larger group is thinned to about this size for its approximate median."""
_QUANTILE_COUNT = 32
"""The number of quantiles that represent a set of pooled rows."""


class PseudoObservations(NamedTuple):
    """A part of an urn's base measure: values that a group's sample may have missed."""

    values: Array
    counts: Array
    """The weight of each value, in units."""
    is_shared: bool = False
    """Whether all groups use the same random weights, as paired groups do for their tails."""


def compute_masses(group: Observations) -> Array:
    """Return each row's count times its survey weight."""
    counts = np.ones(len(group)) if group.counts is None else group.counts
    return counts if group.weights is None else counts * group.weights


def compute_effective_size(group: Observations) -> float:
    """Return Kish's effective number of units, (Σ w)² / Σ w²."""
    masses = compute_masses(group)
    if group.clusters is not None:
        cluster_masses = np.bincount(group.clusters, masses)
        return float(cluster_masses.sum() ** 2 / (cluster_masses @ cluster_masses))
    unit_masses = masses if group.counts is None else masses / group.counts
    return float(masses.sum() ** 2 / (masses @ unit_masses))


def get_first_column(group: Observations) -> Array:
    """Return the values or, for a ratio, the numerators."""
    return group.values if group.values.ndim == 1 else group.values[:, 0]


def estimate_median(group: Observations) -> float:
    """Return the median of the first column, from a subsample if the group is large."""
    stride = len(group) // _MEDIAN_SAMPLE_SIZE + 1
    values = get_first_column(group)[::stride]
    masses = compute_masses(group)[::stride]
    return float(np.quantile(values, 0.5, weights=masses, method="inverted_cdf"))


def find_nearest_group(centers: Array, center: float, excluded_index: int) -> int:
    """Return the most similar other group, so that a distant one affects no other comparison."""
    indices = (index for index in range(len(centers)) if index != excluded_index)
    return min(indices, key=lambda index: abs(centers[index] - center))


def select_quantile_rows(values: Array, masses: Array) -> tuple[Array, Array]:
    """Return the rows at evenly spaced weighted quantiles, and the proportion of each."""
    order = np.lexsort(values.reshape(len(values), -1).T[::-1])
    cumulative_masses = masses[order].cumsum()
    targets = cumulative_masses[-1] * np.arange(0.5, _QUANTILE_COUNT) / _QUANTILE_COUNT
    ranks, counts = np.unique(np.searchsorted(cumulative_masses, targets), return_counts=True)
    return values[order[ranks]], counts / _QUANTILE_COUNT


def get_unit_name(group: Observations) -> str:
    return "row" if group.clusters is None else "cluster"


def check_replication(name: Any, group: Observations) -> None:
    """Raise if a group has one independent unit, which shows no sampling variation."""
    if compute_effective_size(group) >= _MIN_EFFECTIVE_SIZE:
        return
    if group.size == 1:
        raise InputError(
            f"group {name!r} has only one row, so it has no interval; give one row for each "
            "observation. For totals such as 500 conversions of 10,000 visitors, use --trials or "
            "trials=, or give one row for each outcome with --counts or counts="
        )
    unit = get_unit_name(group)
    raise InputError(
        f"group {name!r} has all or nearly all of its weight in one {unit}, so it has no "
        f"interval; each group needs at least 2 independent {unit}s"
    )
