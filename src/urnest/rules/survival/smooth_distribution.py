"""A distribution of durations from its cumulative hazard: piecewise Weibull, plus atoms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from urnest.distributions.base import Distribution
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.special import compute_z_scores

_TAIL_SHAPE_RANGE = (0.5, 50.0)
"""The Weibull shapes beyond the knots. A smaller one would give the mean a misleading size."""


@dataclass(frozen=True, eq=False)
class PiecewiseWeibull(Distribution):
    """The log of the continuous cumulative hazard is linear in log time between the knots."""

    log_knots: Array
    log_hazards: Array
    """Strictly increasing."""
    atoms: Array
    jumps: Array
    """The increase of the cumulative hazard at each of the ascending `atoms`."""

    has_density = True

    @cached_property
    def _slopes(self) -> Array:
        """The Weibull shape below, between and above the knots."""
        inner = np.diff(self.log_hazards) / np.diff(self.log_knots)
        # The last segment may be short or empty, so the upper tail takes a longer average.
        start = -min(len(inner), 4) - 1
        last = np.ptp(self.log_hazards[start:]) / np.ptp(self.log_knots[start:])
        first, last = np.clip([inner[0], last], *_TAIL_SHAPE_RANGE)
        return np.concatenate([[first], inner, [last]])

    @cached_property
    def _jump_totals(self) -> Array:
        return np.append(0.0, self.jumps.cumsum())

    def _evaluate_continuous(self, times: Array) -> tuple[Array, Array]:
        """Return the log of the continuous cumulative hazard, and its slope in log time."""
        log_times = safe_log(np.maximum(times, 0.0))
        segments = np.searchsorted(self.log_knots, log_times)
        anchors = np.maximum(segments - 1, 0)
        slopes = self._slopes[segments]
        return self.log_hazards[anchors] + slopes * (log_times - self.log_knots[anchors]), slopes

    def compute_cumulative_hazards(self, times: Array, *, is_inclusive: bool = True) -> Array:
        ranks = np.searchsorted(self.atoms, times, side="right" if is_inclusive else "left")
        return (
            np.exp(np.minimum(self._evaluate_continuous(times)[0], 700)) + self._jump_totals[ranks]
        )

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        hazards = self.compute_cumulative_hazards(points)
        return -np.expm1(-hazards), np.exp(-hazards)

    def pmf(self, points: Array) -> Array:
        before = self.compute_cumulative_hazards(points, is_inclusive=False)
        return np.exp(-before) * -np.expm1(before - self.compute_cumulative_hazards(points))

    def logpdf(self, points: Array) -> Array:
        is_inside = (points > 0) & (points < np.inf)
        times = np.where(is_inside, points, 1.0)
        log_hazards, slopes = self._evaluate_continuous(times)
        log_rates = log_hazards + np.log(slopes) - np.log(times)
        return np.where(is_inside, log_rates - self.compute_cumulative_hazards(times), -np.inf)

    def log_score(self, points: Array) -> Array:
        # A first duration of 0 has neither mass nor density, so it scores as a very short one.
        is_unseen_zero = (points == 0) & (0 not in self.atoms)
        return super().log_score(np.where(is_unseen_zero, np.exp(self.log_knots[0]), points))

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        hazards = np.where(cdf < 0.5, -np.log1p(-np.minimum(cdf, 0.5)), -safe_log(sf))
        ranks = np.searchsorted(self.compute_cumulative_hazards(self.atoms), hazards * (1 - 1e-12))
        log_hazards = safe_log(np.maximum(hazards - self._jump_totals[ranks], 0.0))
        segments = np.searchsorted(self.log_hazards, log_hazards)
        anchors = np.maximum(segments - 1, 0)
        offsets = (log_hazards - self.log_hazards[anchors]) / self._slopes[segments]
        times = np.exp(self.log_knots[anchors] + offsets)
        return times.clip(np.append(0.0, self.atoms)[ranks], np.append(self.atoms, np.inf)[ranks])

    def get_breakpoints(self) -> Array:
        hazards = np.append(
            self.compute_cumulative_hazards(np.append(np.exp(self.log_knots), self.atoms)),
            self.compute_cumulative_hazards(self.atoms, is_inclusive=False),
        )
        return compute_z_scores(-np.expm1(-hazards), np.exp(-hazards))
