"""`DensityGrid`: a density tabulated on knots that adapt to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.special import LOG_SQRT_TWO_PI, compute_z_scores
from urnest.rules.density.grid_jit import KNOT, LOG_DENSITY, MASS, UNRESOLVED, bisect_intervals
from urnest.rules.density.standardized_sample import StandardizedSample
from urnest.rules.density.tails import UnseenTail

# The number of initial knots within the range of the data.
_INTERIOR_KNOT_COUNT = 120
# Beyond the data, the distances of the knots grow by this ratio, up to this many data ranges.
_TAIL_KNOT_RATIO = 1.7
_TAIL_EXTENT = 1e6
# The distances of the knots from a bound shrink by this ratio, this many times.
_BOUND_KNOT_RATIO = 0.45
_BOUND_KNOT_COUNT = 32


@dataclass(frozen=True, eq=False)
class DensityGrid:
    """An unnormalized density at the knots, and its masses between and beyond them."""

    knots: Array
    densities: Array
    masses: Array

    @property
    def probabilities(self) -> Array:
        """The normalized `masses`."""
        return self.masses / self.masses.sum()

    def multiply(self, factors: Array) -> DensityGrid:
        """Return the product with the piecewise linear function that is `factors` at the knots."""
        padded = np.concatenate([factors[:1], factors, factors[-1:]])
        masses = self.masses * (padded[1:] + padded[:-1]) / 2
        return DensityGrid(self.knots, self.densities * factors, masses)

    def add_tail(self, tail: UnseenTail, sample_size: float) -> DensityGrid:
        """Return the sum with `tail`, where this grid has the weight of `sample_size`."""
        weight = self.masses.sum() / sample_size
        excesses = tail.direction * (self.knots - tail.extreme)
        is_beyond = excesses > 0
        densities = self.densities.copy()
        densities[is_beyond] += weight * tail.compute_intensity(excesses[is_beyond])
        counts = np.full(len(excesses), tail.count_beyond(np.zeros(1))[0])
        counts[is_beyond] = tail.count_beyond(excesses[is_beyond])
        masses = self.masses + weight * np.pad(np.abs(np.diff(counts)), 1)
        return DensityGrid(self.knots, densities, masses)

    def compute_centroids(self) -> Array:
        """Return the mean position of each of the `masses`, to first order in the log slope."""
        log_slopes = np.diff(np.log(np.maximum(self.densities, 1e-300))).clip(-3, 3)
        interior = self.knots[:-1] + np.diff(self.knots) * (0.5 + log_slopes / 12)
        return np.concatenate([self.knots[:1], interior, self.knots[-1:]])

    def compute_bin_probabilities(self, edges: Array) -> Array:
        """Return the probabilities between and beyond `edges`, which must be knots."""
        sums = np.add.reduceat(self.masses, np.append(0, np.searchsorted(self.knots, edges) + 1))
        return sums / sums.sum()

    def compute_curve(self) -> Array:
        """Return the knots, z-scores and slopes of the spline from positions to z-scores."""
        total = self.masses.sum()
        cdf = self.masses.cumsum()[:-1] / total
        sf = self.masses[::-1].cumsum()[-2::-1] / total
        z_scores = np.maximum.accumulate(compute_z_scores(cdf, sf))
        slopes = self.densities / total * np.exp(z_scores**2 / 2 + LOG_SQRT_TWO_PI)
        return np.array([self.knots, z_scores, slopes])


def tabulate_density(
    pdf: Callable[[Array], Array], sample: StandardizedSample, required_knots: Array
) -> DensityGrid:
    """Tabulate `pdf` on the sample's support, bisecting intervals until its log is near linear."""

    def compute_logpdf(points: Array) -> Array:
        return np.log(np.maximum(pdf(points), 1e-300))

    knots = np.union1d(_create_initial_knots(sample), required_knots)
    midpoints = (knots[:-1] + knots[1:]) / 2
    log_densities = compute_logpdf(np.append(knots, midpoints))
    rows = np.full((len(knots), 3), UNRESOLVED)
    rows[:, KNOT] = knots
    rows[:, LOG_DENSITY] = log_densities[: len(knots)]
    rows[-1, MASS] = 0.0
    midpoint_logs = log_densities[len(knots) :]
    while len(midpoints):
        rows, midpoints = bisect_intervals(rows, midpoint_logs, sample.zero)
        if len(midpoints):
            midpoint_logs = compute_logpdf(midpoints)
    knots = rows[:, KNOT].copy()
    densities = np.exp(rows[:, LOG_DENSITY])
    bound_distances = np.array([knots[0] - sample.low, sample.high - knots[-1]])
    # A Pareto tail of index 2.5, at half the knots' span from its origin, has this width.
    tail_width = (knots[-1] - knots[0]) / 5
    tail_masses = densities[[0, -1]] * np.minimum(bound_distances, tail_width)
    masses = np.concatenate([tail_masses[:1], rows[:-1, MASS], tail_masses[1:]])
    return DensityGrid(knots, densities, masses)


def _create_initial_knots(sample: StandardizedSample) -> Array:
    interior = sample.midpoints[sample.find_group_starts(_INTERIOR_KNOT_COUNT)]
    knot_sets = [interior, np.array([sample.minimum, sample.maximum])]
    data_range = max(sample.maximum - sample.minimum, 1.0)
    ends = (sample.minimum, sample.low, -1), (sample.maximum, sample.high, 1)
    for (extreme, bound, outward), end_spacing in zip(ends, sample.end_spacings, strict=True):
        spacing = min(max(end_spacing, 1e-9 * data_range), data_range)
        exponents = np.arange(-3, math.log(_TAIL_EXTENT * data_range / spacing, _TAIL_KNOT_RATIO))
        knot_sets.append(extreme + outward * spacing * _TAIL_KNOT_RATIO**exponents)
        if math.isfinite(bound):
            distance = max(abs(extreme - bound), spacing)
            knot_sets.append(_create_bound_knots(bound, -outward, distance))
    zero = sample.zero
    if zero > sample.low:  # the density is discontinuous there, so it has a knot on each side
        knot_sets.append(_create_bound_knots(zero, 1, max(sample.minimum - zero, 1e-3)))
        knot_sets.append(np.array([zero, zero - 1e-12 * max(abs(zero), 1.0)]))
    knots = np.unique(np.concatenate(knot_sets))
    return knots[(knots > sample.low) & (knots < sample.high)]


def _create_bound_knots(bound: float, inward: int, distance: float) -> Array:
    """Return knots that converge to `bound`, where z-scores diverge."""
    offsets = distance * _BOUND_KNOT_RATIO ** np.arange(_BOUND_KNOT_COUNT)
    return bound + inward * offsets[offsets > 1e-14 * abs(bound)]
