"""`QuantileSketch`: a mergeable summary, of bounded size, of any number of values."""

from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.rules.density.roundoff import remove_roundoff, remove_sorted_roundoff

# Data with more distinct values than this are compressed to about `_GROUP_COUNT` group means.
_MAX_DISTINCT_VALUES = 3000
_GROUP_COUNT = 1500
# The number of points into which a merge expands each group mean.
_POINTS_PER_GROUP = 32
# The probability in each tail within which the groups shrink geometrically.
_TAIL_PROBABILITY = 0.05
# About √2 − 1. It keeps probabilities off the steps of the ECDF, where roundoff would decide.
_PROBABILITY_OFFSET = 0.4142


def find_group_starts(values: Array, weights: Array | None, group_count: int) -> Array:
    """Return the first indices of about `group_count` groups of ascending values.

    Each group is narrow in both rank and value. Equal values stay in one group. Half of the
    boundaries are uniform in rank, a fifth geometric in the tails, and the rest uniform in arcsinh.
    """
    cumulative = None if weights is None else np.cumsum(weights)
    total = len(values) if cumulative is None else cumulative[-1]

    def get_quantiles(probabilities: Array) -> Array:
        ranks = probabilities * total
        rows = ranks.astype(np.int64) if cumulative is None else np.searchsorted(cumulative, ranks)
        return values[np.minimum(rows, len(values) - 1)]

    tail = np.geomspace(0.5 / total, _TAIL_PROBABILITY, group_count // 10)
    body = (np.arange(group_count // 2) + _PROBABILITY_OFFSET) / (group_count // 2)
    quantiles = get_quantiles(np.concatenate([tail, body, 1 - tail]))
    # Values are halved so that their differences cannot overflow.
    lower, median, upper = get_quantiles(np.array([0.25, 0.5, 0.75])) / 2
    unit = upper - lower or (values[-1] / 2 - values[0] / 2) * 1e-3
    with np.errstate(all="ignore"):
        low, high = np.arcsinh((values[[0, -1]] / 2 - median) / unit).clip(-700, 700)
        arcsinh_grid = np.linspace(low, high, group_count * 3 // 10 + 2)[1:-1]
        value_edges = 2 * (median + unit * np.sinh(arcsinh_grid))
    starts = np.searchsorted(values, quantiles)
    stops = np.searchsorted(values, quantiles, side="right")
    is_tied = stops - starts > 1 if weights is None else weights[starts] > 2 * total / group_count
    minimum_group = [0, np.searchsorted(values, values[0], side="right")]
    value_starts = np.searchsorted(values, value_edges)
    all_starts = np.unique(np.concatenate([minimum_group, starts, stops[is_tied], value_starts]))
    return all_starts[all_starts < len(values)]


@register("QuantileSketch")
@dataclass(frozen=True, eq=False)
class QuantileSketch:
    """Ascending values with weights. Where `is_exact` is false, a value is a group's mean."""

    values: Array
    weights: Array
    is_exact: Array

    @classmethod
    def from_values(
        cls,
        values: Array,
        weights: Array | None = None,
        is_exact: Array | None = None,
        *,
        denoise: bool = False,
    ) -> QuantileSketch:
        """Summarize values in any order. `denoise` removes floating-point error from exact ones."""
        if denoise and is_exact is not None and not is_exact.all():
            assert weights is not None
            values = values.copy()
            values[is_exact] = remove_roundoff(values[is_exact], weights[is_exact])
            denoise = False
        if weights is None:
            values = np.sort(values)
        else:
            order = np.argsort(values, kind="stable")
            values = values[order]
            weights = weights[order]
            is_exact = None if is_exact is None else is_exact[order]
        is_change = values[1:] != values[:-1]
        if denoise:
            corrected = remove_sorted_roundoff(values, weights, is_change)
            if corrected is not values:
                values = corrected
                is_change = values[1:] != values[:-1]
        if np.count_nonzero(is_change) < _MAX_DISTINCT_VALUES:
            starts = np.append(0, np.flatnonzero(is_change) + 1)
        else:
            starts = find_group_starts(values, weights, _GROUP_COUNT)
        stops = np.append(starts[1:], len(values))
        minima = values[starts]
        maxima = values[stops - 1]
        if weights is None:
            totals = (stops - starts).astype(np.float64)
        else:
            totals = np.add.reduceat(weights, starts)
        means = minima
        is_exact_group = minima == maxima
        if not is_exact_group.all():
            with np.errstate(all="ignore"):
                sums = np.add.reduceat(values if weights is None else values * weights, starts)
            means = np.where(np.isfinite(sums), sums / totals, minima / 2 + maxima / 2)
            means = means.clip(minima, maxima)
        if is_exact is not None:
            is_exact_group &= np.logical_and.reduceat(is_exact, starts)
        return cls(means + 0.0, totals, is_exact_group)  # the addition turns −0.0 into 0.0

    @property
    def total(self) -> float:
        """The number of observations."""
        return float(round(self.weights.sum()))

    def __add__(self, other: QuantileSketch) -> QuantileSketch:
        columns = zip(_expand_groups(self), _expand_groups(other), strict=True)
        values, weights, is_exact = (np.concatenate(pair) for pair in columns)
        return QuantileSketch.from_values(values, weights, is_exact, denoise=True)

    def __getitem__(self, rows: Array) -> QuantileSketch:
        return QuantileSketch(self.values[rows], self.weights[rows], self.is_exact[rows])

    def compute_quantiles(self, *probabilities: float) -> Array:
        """Return interpolated quantiles, which are continuous in the data."""
        midranks = np.cumsum(self.weights) - self.weights / 2
        return 2 * np.interp(np.array(probabilities) * self.total, midranks, self.values / 2)


def _expand_groups(sketch: QuantileSketch) -> tuple[Array, Array, Array]:
    """Return unsorted values, weights and `is_exact`, with each group mean as uniform points.

    Unexpanded, the means of one sketch would alias with the group boundaries of another.
    """
    values, weights, is_exact = sketch.values, sketch.weights, sketch.is_exact
    if is_exact.all():
        return values, weights, is_exact
    is_mean = ~is_exact
    half_spacings = np.diff(values / 2)
    left_proportions = weights[:-1] / (weights[:-1] + weights[1:])
    left_extents = np.append(0, half_spacings * (1 - left_proportions))
    right_extents = np.append(half_spacings * left_proportions, 0)
    # The shorter side bounds the width, so that a group does not extend into an empty interval.
    max_extents = 3 * np.minimum(left_extents, right_extents)
    widths = 2 * np.minimum(left_extents + right_extents, max_extents)
    offsets = np.arange(0.5, _POINTS_PER_GROUP) / _POINTS_PER_GROUP - 0.5
    points = values[is_mean, None] + widths[is_mean, None] * offsets
    point_weights = np.repeat(weights[is_mean] / _POINTS_PER_GROUP, _POINTS_PER_GROUP)
    return (
        np.append(values[is_exact], points),
        np.append(weights[is_exact], point_weights),
        np.repeat([True, False], [np.count_nonzero(is_exact), points.size]),
    )
