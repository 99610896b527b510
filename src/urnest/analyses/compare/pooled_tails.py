"""The tails that a group has not shown: those of its nearest group, and those of neither.

Two skewed samples of one population differ mostly in which of them drew the largest values. So
once their medians are aligned, the values of either beyond the other's extreme enter both urns.
Both urns also hold the unseen tails of both groups, from the model that `estimate` uses.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from urnest.analyses.compare.design import Design
from urnest.analyses.compare.units import (
    PseudoObservations,
    compute_effective_size,
    compute_masses,
    estimate_median,
    find_nearest_group,
    select_quantile_rows,
)
from urnest.data.observations import Observations
from urnest.numerics.jit import Array
from urnest.rules.density.tails import estimate_unseen_tail

# The constants below were set on the development populations of bench/real_compare.py.
_POOLED_WEIGHT = 0.3
"""The pseudo-count of a unit beyond the other group's extreme, for groups of equal size."""
_MAX_POOLED_COUNT = 1.0
"""The most that one group's units add to a tail. A sample misses about one unit's mass there."""
_UNSEEN_WEIGHT = 0.25
"""The factor on each group's unseen tail. An urn holds two, beside the pooled units."""
_MAX_EXTRAPOLATION = 2.0
"""How far an unseen value may lie beyond the extreme, in distances of that from the median.

Further values hardly change an interval, but would dominate an expected loss and its error.
"""
_MAX_SPREAD_RATIO = 3.0
"""A neighbor with a larger multiple of a group's spread is scaled down to this multiple."""
_NOISY_SPREAD_SIZE = 10
"""The multiple grows by the factor 1 + this / n, since a small group's spread is imprecise."""
_FULL_WEIGHT_SIZE = 50
"""In a difference of means, the tails of larger groups of equal size have weight this / n."""
_UNSEEN_ATOM_COUNT = 10
_TAIL_ROW_FACTOR = 4
"""The fit of an unseen tail gets this many times √n of the outermost rows."""
_DIRECTIONS = (1, -1)


class _Tail(NamedTuple):
    """One end of a group. Its values are multiplied by the direction, so larger is further out."""

    extreme: float
    is_bound: bool
    """Whether several units have the extreme value."""
    unseen_values: Array
    unseen_counts: Array


@dataclass(frozen=True, eq=False)
class _Sample:
    """A group's values, with the summaries that pooling needs."""

    values: Array
    clusters: Array | None
    unit_counts: Array
    """The mass of each row, scaled to sum to `size`."""
    size: float
    center: float
    spread: float
    tails: dict[int, _Tail]
    """The tail in each direction."""

    def align_values(self, values: Array, target: _Sample, direction: int) -> Array:
        """Map `values`, which are multiplied by `direction`, to the location of `target`."""
        max_spread = _MAX_SPREAD_RATIO * (1 + _NOISY_SPREAD_SIZE / target.size) * target.spread
        scale = max_spread / self.spread if self.spread > max_spread else 1.0
        return direction * target.center + scale * (values - direction * self.center)


def create_tail_priors(
    design: Design, *, use_residuals: bool, allow_extrapolation: bool, is_linear: bool
) -> list[PseudoObservations | None]:
    """Return the pseudo-observations in both tails of each group of scalars.

    With `use_residuals`, the variation between strata is removed first. Without
    `allow_extrapolation`, all values are within the range of the group and its neighbor.
    `is_linear` says whether the statistic is a mean.
    """
    groups = list(design.groups.values())
    samples = [_summarize_group(_center_strata(g) if use_residuals else g) for g in groups]
    means = np.array([(sample.unit_counts / sample.size) @ sample.values for sample in samples])
    centers = np.where([sample.spread > 0 for sample in samples], means, np.inf)
    priors: list[PseudoObservations | None] = []
    for index, sample in enumerate(samples):
        neighbor = samples[find_nearest_group(centers, means[index], index)]
        values = []
        counts = []
        for direction in _DIRECTIONS:
            if design.is_paired:
                tail = _pool_paired_tail(sample, neighbor, samples, direction, design.cluster_count)
            else:
                tail = _pool_tail(sample, neighbor, direction)
            values.append(direction * tail.values)
            counts.append(tail.counts)
        bounded_values = _apply_bounds(
            np.concatenate(values), (sample, neighbor), -design.origin, allow_extrapolation
        )
        weight = compute_mean_weight(sample.size, neighbor.size) if is_linear else 1.0
        prior = PseudoObservations(
            bounded_values, weight * np.concatenate(counts), design.is_paired
        )
        priors.append(prior if sample.spread and prior.counts.any() else None)
    return priors


def compute_mean_weight(size: float, other_size: float) -> float:
    """Return the weight of the tails in a difference of means.

    The skewness of two means cancels as far as their groups are equal in size.
    """
    smaller, larger = sorted([size, other_size])
    return min(max(_FULL_WEIGHT_SIZE / smaller, (1 - smaller / larger) ** 2), 1.0)


def _center_strata(group: Observations) -> Observations:
    """Give each stratum the mean of the group, within the range of the group."""
    assert group.strata is not None
    masses = compute_masses(group)
    masses = masses / masses.sum()
    totals = np.bincount(group.strata, masses * group.values)
    means = totals[group.strata] / np.bincount(group.strata, masses)[group.strata]
    values = group.values - means + totals.sum()
    return replace(group, values=values.clip(group.values.min(), group.values.max()))


def _summarize_group(group: Observations) -> _Sample:
    masses = compute_masses(group)
    proportions = masses / masses.sum()
    size = compute_effective_size(group)
    center = estimate_median(group)
    return _Sample(
        values=group.values,
        clusters=group.clusters,
        unit_counts=size * proportions,
        size=size,
        center=center,
        spread=float(proportions @ np.abs(group.values - center)),
        tails={sign: _fit_tail(group, proportions, size, center, sign) for sign in _DIRECTIONS},
    )


def _fit_tail(
    group: Observations, proportions: Array, size: float, center: float, direction: int
) -> _Tail:
    """Fit one tail of a group of `size` effective units, whose rows have `proportions`."""
    values = direction * group.values
    extreme = float(values.max())
    extreme_rows = np.flatnonzero(values == extreme)
    if group.clusters is not None:
        is_bound = bool(np.ptp(group.clusters[extreme_rows]))
    else:
        is_bound = group[extreme_rows[:2]].size > 1
    unseen = None
    if not is_bound:
        inner_count = max(len(values) - _TAIL_ROW_FACTOR * math.isqrt(group.size), 0)
        rows = np.argpartition(values, inner_count)[inner_count:]
        rows = rows[np.argsort(values[rows])]
        weights = group.size * proportions[rows]
        weights[0] += max(group.size - weights.sum(), 0)  # the inner rows add only their count
        unseen = estimate_unseen_tail(values[rows], weights, 1)
    if unseen is None:
        atoms = np.full(_UNSEEN_ATOM_COUNT, extreme)
        return _Tail(extreme, is_bound, atoms, np.zeros(_UNSEEN_ATOM_COUNT))
    atoms, row_counts = unseen.discretize(_UNSEEN_ATOM_COUNT)
    atoms = np.minimum(atoms, extreme + _MAX_EXTRAPOLATION * (extreme - direction * center))
    return _Tail(extreme, is_bound, atoms, _UNSEEN_WEIGHT * size / group.size * row_counts)


def _pool_tail(sample: _Sample, neighbor: _Sample, direction: int) -> PseudoObservations:
    """Return one tail of `sample`, with its values multiplied by `direction`."""
    own_tail = sample.tails[direction]
    other_tail = neighbor.tails[direction]
    other_values = neighbor.align_values(direction * neighbor.values, sample, direction)
    # A unit of a larger group stands for less of the population.
    own_weight = min(neighbor.size / sample.size, 1)
    other_weight = min(sample.size / neighbor.size, 1)
    parts = [
        _select_exceedances(
            direction * sample.values, own_weight * sample.unit_counts, other_values.max()
        ),
        _select_exceedances(other_values, other_weight * neighbor.unit_counts, own_tail.extreme),
        (own_tail.unseen_values, own_tail.unseen_counts),
        (
            neighbor.align_values(other_tail.unseen_values, sample, direction),
            other_weight * other_tail.unseen_counts,
        ),
    ]
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    return PseudoObservations(values[counts > 0], counts[counts > 0])


def _select_exceedances(values: Array, unit_counts: Array, extreme: float) -> tuple[Array, Array]:
    """Return atoms and pseudo-counts for the `values` above `extreme`."""
    rows = np.flatnonzero(values > extreme)
    if not len(rows):
        return np.empty(0), np.empty(0)
    atoms, proportions = select_quantile_rows(values[rows], unit_counts[rows])
    return atoms, proportions * min(_POOLED_WEIGHT * unit_counts[rows].sum(), _MAX_POOLED_COUNT)


def _pool_paired_tail(
    sample: _Sample, neighbor: _Sample, samples: list[_Sample], direction: int, cluster_count: int
) -> PseudoObservations:
    """As `_pool_tail`, with the same counts in all `samples`, so that they can share weights.

    Each group's most extreme cluster enters the urns with its groups exchanged, which adds little
    variance where the pairs agree.
    """
    assert neighbor.clusters is not None
    cluster_extremes = np.full(cluster_count, -np.inf)
    np.maximum.at(cluster_extremes, neighbor.clusters, direction * neighbor.values)
    cluster_counts = {}
    for source in samples:
        assert source.clusters is not None
        row = np.argmax(direction * source.values)
        cluster_counts[source.clusters[row]] = min(source.unit_counts[row], 1)
    values = cluster_extremes[list(cluster_counts)]
    counts = 2 * _POOLED_WEIGHT / len(samples) * np.array(list(cluster_counts.values()))
    exchanged = np.where(np.isfinite(values), values, direction * neighbor.center)
    unseen_counts = np.mean([source.tails[direction].unseen_counts for source in samples], axis=0)
    return PseudoObservations(
        np.append(
            neighbor.align_values(exchanged, sample, direction),
            sample.tails[direction].unseen_values,
        ),
        np.append(counts, unseen_counts),
    )


def _apply_bounds(
    values: Array, samples: tuple[_Sample, _Sample], zero: float, allow_extrapolation: bool
) -> Array:
    """Move to the extreme of `samples` the `values` that pass a tied extreme, or reach `zero`."""
    for direction in _DIRECTIONS:
        extreme = max(sample.tails[direction].extreme for sample in samples)
        tails = [s.tails[direction] for s in samples if s.tails[direction].extreme == extreme]
        if len(tails) > 1 or tails[0].is_bound or not allow_extrapolation:
            limit = extreme
        else:
            limit = direction * zero if extreme <= direction * zero else np.inf
        values = np.where(direction * values < limit, values, direction * extreme)
    return values
