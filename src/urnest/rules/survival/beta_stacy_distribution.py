"""The predictive distribution of the beta-Stacy urn, in closed form."""

import numpy as np

from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.quadrature import GRID_LIMIT, compute_interval_midpoints
from urnest.distributions.quantiles import LEVEL_TOLERANCE
from urnest.numerics.jit import Array
from urnest.numerics.special import compute_z_scores
from urnest.rules.survival.risk_table import RiskTable

_BASE_Z_SCORES = np.linspace(-GRID_LIMIT, GRID_LIMIT, 65)


class BetaStacyDistribution(Distribution):
    """Susarla and Van Ryzin's estimator, with delayed entry.

    The times of `table` divide [0, ∞) into segments, each with a constant number Y at risk. In a
    segment the survival is w · (Y / c + S₀(t)), for the concentration c and the base's survival
    S₀. The scale w changes only at a censoring or an entry, where it keeps the survival continuous.
    """

    def __init__(self, base: Distribution, concentration: float, table: RiskTable) -> None:
        self.has_density = base.has_density
        self._base = base
        self._times = table.times
        base_cdf, base_sf = base.cdf_sf(table.times)
        # Each of these arrays has an entry for each segment; a CDF or survival is at its start.
        self._base_cdf = np.append(0.0, base_cdf)
        self._base_sf = np.append(1.0, base_sf)
        self._risk_weights = np.append(table.at_risk, 0.0) / concentration
        self._event_weights = np.append(table.event_counts, 0.0) / concentration
        totals = self._risk_weights + self._base_sf
        survivor_totals = (table.at_risk - table.event_counts) / concentration + base_sf
        changes = np.flatnonzero(table.censored_counts != table.entry_counts)
        log_ratios = np.zeros(len(totals))
        log_ratios[changes + 1] = np.log(survivor_totals[changes]) - np.log(totals[changes + 1])
        self._log_scales = log_ratios.cumsum() - np.log(totals[0])
        self._scales = np.exp(self._log_scales)
        self._sf = np.minimum.accumulate(np.append(1.0, (self._scales * totals)[1:]))
        base_masses = self._compute_base_increments(np.arange(len(base_sf)), base_cdf, base_sf)
        masses = self._scales[:-1] * (base_masses + self._event_weights[:-1])
        self._cdf = np.append(0.0, masses.cumsum())

    def _compute_base_increments(self, segments: Array, base_cdf: Array, base_sf: Array) -> Array:
        """Return the base's mass from the start of each segment to these levels."""
        return np.where(
            base_cdf < base_sf,
            base_cdf - self._base_cdf[segments],
            self._base_sf[segments] - base_sf,
        )

    def pmf(self, points: Array) -> Array:
        segments = np.searchsorted(self._times, points)
        is_at_time = np.searchsorted(self._times, points, side="right") > segments
        weights = self._base.pmf(points) + is_at_time * self._event_weights[segments]
        return self._scales[segments] * weights

    def logpdf(self, points: Array) -> Array:
        return self._log_scales[np.searchsorted(self._times, points)] + self._base.logpdf(points)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        segments = np.searchsorted(self._times, points, side="right")
        base_cdf, base_sf = self._base.cdf_sf(points)
        scales = self._scales[segments]
        sf = np.minimum(scales * (self._risk_weights[segments] + base_sf), self._sf[segments])
        increments = self._compute_base_increments(segments, base_cdf, base_sf)
        cdf = self._cdf[segments] + scales * increments
        is_lower_tail = cdf < sf
        return np.where(is_lower_tail, cdf, 1 - sf), np.where(is_lower_tail, 1 - cdf, sf)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        is_lower_tail = cdf <= sf
        segments = np.where(
            is_lower_tail,
            np.searchsorted(self._cdf[1:], cdf * (1 - LEVEL_TOLERANCE)),
            np.searchsorted(-self._sf[1:], -sf * (1 + LEVEL_TOLERANCE)),
        )
        scales = self._scales[segments]
        masses = np.where(is_lower_tail, cdf - self._cdf[segments], self._sf[segments] - sf)
        base_cdf = self._base_cdf[segments] + masses / scales
        base_sf = np.where(
            self._risk_weights[segments] > 0, self._base_sf[segments] - masses / scales, sf / scales
        )
        starts = np.append(0.0, self._times)[segments]
        points = np.append(self._times, np.inf)[segments]
        # At a level that the base does not reach within the segment, the quantile is its end.
        is_inside = base_sf > np.append(self._base_sf[1:], -np.inf)[segments]
        base_quantiles = self._base.inverse_cdf(
            base_cdf[is_inside].clip(0, 1), base_sf[is_inside].clip(0, 1)
        )
        points[is_inside] = base_quantiles.clip(starts[is_inside], points[is_inside])
        return points

    def get_breakpoints(self) -> Array:
        # The base's own grid resolves its tails, which a segment compresses into a short interval.
        base_z_scores = compute_interval_midpoints(
            np.append(self._base.get_breakpoints(), _BASE_Z_SCORES)
        )
        points = np.append(self._times, np.unique(self._base.from_z_scores(base_z_scores)))
        cdf, sf = self.cdf_sf(points)
        masses = self.pmf(points)
        left_cdf = np.maximum(cdf - masses, 0.0)
        return np.append(compute_z_scores(cdf, sf), compute_z_scores(left_cdf, sf + masses))

    def tabulate(self, *, allow_truncation: bool = True) -> Distribution:
        if (base := self._base.as_finite()) is None:
            return self
        values = np.union1d(base.labels, self._times[self._event_weights[:-1] > 0])
        return FiniteDistribution(values, self.pmf(values), NUMBERS)
