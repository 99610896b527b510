"""A number given covariates: a stacked location, plus a residual from `ResidualUrn`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from urnest.core.registry import register
from urnest.distributions.quantiles import compute_mixture_quantiles
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.search import search_sorted_rows
from urnest.rules.conditional.model import Evaluation
from urnest.rules.conditional.trees.features import TreeFeatures
from urnest.rules.conditional.trees.location import StackedLocation
from urnest.rules.conditional.trees.residual_urn import ResidualUrn

# The constants below were set on the development tables of bench/regression.py.
_MIN_SKEWNESS = 1.0
"""A non-negative target with more skewness is transformed by arcsinh."""
_TRANSFORM_SCALE = 0.3
"""The value, relative to the median positive one, above which that is nearly a logarithm."""
_OUTLIER_RANGES = 3.0
"""The location is fitted to targets within this many central ranges of the 1% and 99% quantiles."""
_RESIDUAL_FACTOR = 0.99
"""The average of the folds errs less than each does out of its fold."""
_UNSEEN_VARIANCE = 0.25
"""The least variance of an unseen level's effect, relative to that of the residuals."""
_MAX_EXTRAPOLATION = 1.0
"""Means count values up to this many ranges beyond the data."""
_CHUNK_LENGTH = 20_000


@register("TargetScaler")
@dataclass(frozen=True)
class TargetScaler:
    """An optional arcsinh, and then standardisation."""

    arcsinh_scale: float
    """0 for none."""
    center: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, targets: Array) -> TargetScaler:
        deviations = (targets - targets.mean()) / (np.ptp(targets) or 1.0)
        is_skewed = np.mean(deviations**3) > _MIN_SKEWNESS * np.mean(deviations**2) ** 1.5
        arcsinh_scale = 0.0
        if is_skewed and targets.min() >= 0:
            arcsinh_scale = _TRANSFORM_SCALE * float(np.median(targets[targets > 0]))
        values = _clip_outliers(cls(arcsinh_scale).transform(targets))
        magnitude = float(np.ptp(values)) or abs(float(values[0])) or 1.0
        return cls(
            arcsinh_scale,
            float(values.mean()),
            magnitude * (float((values / magnitude).std()) or 1.0),
        )

    def transform(self, targets: Array) -> Array:
        values = np.arcsinh(targets / self.arcsinh_scale) if self.arcsinh_scale else targets
        return (values - self.center) / self.scale

    def invert(self, values: Array) -> Array:
        values = self.center + self.scale * values
        return (
            self.arcsinh_scale * np.sinh(values.clip(-200, 200)) if self.arcsinh_scale else values
        )

    def compute_log_slopes(self, targets: Array) -> Array:
        widths = (
            np.hypot(targets, self.arcsinh_scale) if self.arcsinh_scale else np.ones(len(targets))
        )
        return -np.log(self.scale * widths)


def _clip_outliers(values: Array) -> Array:
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    margin = _OUTLIER_RANGES * (high - low) or np.inf
    return values.clip(low - margin, high + margin)


def widen_range(targets: Array) -> tuple[float, float]:
    """Return the limits of the values that count towards a mean."""
    margin = _MAX_EXTRAPOLATION * np.ptp(targets)
    return targets.min() - margin, targets.max() + margin


def _collect_urn_features(feature_map: TreeFeatures, covariates: Array, locations: Array) -> Array:
    """Return the features and the location. Sparse levels are omitted: their means overfit."""
    features = feature_map.transform(covariates)
    features[:, feature_map.sparse_columns] = 0.0
    return np.column_stack([features, locations])


class _Rows(NamedTuple):
    """The distribution at each of some rows of covariates."""

    members: Array
    """The locations by fold, row and member."""
    edges: Array
    """The transformed values at the edges of each row's bins."""
    bin_masses: Array
    atom_masses: Array


@register("BoostedRegression")
@dataclass(frozen=True, eq=False)
class BoostedRegression:
    """It has the methods of `RegressionModel` that predict."""

    transform: TargetScaler
    feature_map: TreeFeatures
    location: StackedLocation
    urn: ResidualUrn
    atoms: Array
    target_range: Array
    residual_variance: float
    row_count: int

    @classmethod
    def fit(
        cls,
        covariates: Array,
        targets: Array,
        weights: Array,
        atoms: Array,
        categorical: Sequence[int],
    ) -> tuple[BoostedRegression, float]:
        """Return the model, and the mean out-of-fold log density of the continuous targets."""
        transform = TargetScaler.fit(targets)
        values = transform.transform(targets)
        clipped = _clip_outliers(values)
        feature_map, _ = TreeFeatures.fit(covariates, clipped, weights, categorical)
        location, locations = StackedLocation.fit(covariates, clipped, weights, categorical)
        features = _collect_urn_features(feature_map, covariates, locations)
        is_atom = np.isin(targets, atoms)
        atom_indices = np.where(is_atom, np.searchsorted(atoms, targets), -1)
        urn, score = ResidualUrn.fit(
            features, values - locations, weights, atom_indices, len(atoms)
        )
        score += float(
            transform.compute_log_slopes(targets[~is_atom]).sum() / max((~is_atom).sum(), 1)
        )
        variance = float(np.average((clipped - locations) ** 2, weights=weights))
        target_range = np.array([targets.min(), targets.max()])
        parts = transform, feature_map, location, urn
        return cls(*parts, atoms, target_range, variance, len(targets)), score

    def _predict_rows(self, covariates: Array) -> _Rows:
        feature_map = self.feature_map
        members = self.location.predict_members(covariates)
        locations = members.mean(axis=0) @ self.location.member_weights
        locations = locations.clip(*self.transform.transform(self.target_range))
        masses = self.urn.compute_masses(_collect_urn_features(feature_map, covariates, locations))
        # The effect of an unseen level varies as much as those of the column's known levels.
        # Their mean and variance are estimates, which adds to that when the levels are few.
        level_variances = np.array(
            [x.var() * (len(x) + 1) / max(len(x) - 3, 1) for x in feature_map.level_means]
        )
        bin_masses, atom_masses = np.split(masses, [len(self.urn.edges) - 1], axis=1)
        squares = ((self.urn.edges[1:] + self.urn.edges[:-1]) / 2) ** 2
        variances = np.maximum(bin_masses @ squares / bin_masses.sum(axis=1), 1e-4)
        ratios = np.maximum(level_variances / variances[:, None], _UNSEEN_VARIANCE)
        factors = np.sqrt(1 + np.vecdot(feature_map.find_unseen(covariates), ratios))
        edges = locations[:, None] + _RESIDUAL_FACTOR * factors[:, None] * self.urn.edges
        return _Rows(members, edges, bin_masses, atom_masses)

    def _iterate_chunks(self, covariates: Array) -> Iterator[tuple[slice, _Rows]]:
        for start in range(0, max(len(covariates), 1), _CHUNK_LENGTH):
            chunk = slice(start, start + _CHUNK_LENGTH) if len(covariates) > 1 else slice(None)
            yield chunk, self._predict_rows(covariates[chunk])

    def _evaluate_bins(self, rows: _Rows, targets: Array) -> tuple[Array, Array, Array]:
        """Return the continuous mass below and above `targets`, and its log density.

        They have one row of targets for each of `rows`.
        """
        values = self.transform.transform(targets)
        bins = (search_sorted_rows(rows.edges, values, inclusive=True) - 1).clip(
            0, rows.bin_masses.shape[1] - 1
        )
        lows, highs = (np.take_along_axis(rows.edges, bins + k, axis=1) for k in (0, 1))
        masses = np.take_along_axis(rows.bin_masses, bins, axis=1)
        totals = rows.bin_masses.cumsum(axis=1)
        ends = np.take_along_axis(totals, bins, axis=1)
        above = masses * ((highs - values) / (highs - lows)).clip(0, 1)
        # Beyond the outer edges, the density falls like Cauchy's, so that every score is finite.
        distances = np.abs(values - values.clip(lows, highs)) / (highs - lows)
        log_densities = np.log(masses / (highs - lows)) - 2 * np.log1p(100 * distances)
        return np.maximum(ends - above, 0), totals[:, -1:] - ends + above, log_densities

    def evaluate(self, covariates: Array, targets: Array) -> Evaluation:
        parts = []
        for chunk, rows in self._iterate_chunks(covariates):
            points = targets[chunk]
            shaped = points.reshape(len(rows.edges), -1)
            cdf, sf, log_densities = (x.ravel() for x in self._evaluate_bins(rows, shaped))
            parts.append(
                (
                    cdf + np.vecdot(rows.atom_masses, points[:, None] >= self.atoms),
                    sf + np.vecdot(rows.atom_masses, points[:, None] < self.atoms),
                    log_densities + self.transform.compute_log_slopes(points),
                    np.vecdot(rows.atom_masses, points[:, None] == self.atoms),
                )
            )
        return Evaluation(*map(np.concatenate, zip(*parts, strict=True)))

    def _invert_bins(self, rows: _Rows, cdf: Array, _sf: Array | None = None) -> Array:
        """Return the quantiles of the continuous part."""
        totals = np.pad(rows.bin_masses.cumsum(axis=1), ((0, 0), (1, 0)))
        totals /= totals[:, -1:]
        cdf = np.broadcast_to(cdf, (len(totals), cdf.shape[-1]))
        bins = (search_sorted_rows(totals, cdf, inclusive=False) - 1).clip(0, totals.shape[1] - 2)
        (starts, ends), (lows, highs) = (
            [np.take_along_axis(table, bins + k, axis=1) for k in (0, 1)]
            for table in (totals, rows.edges)
        )
        fractions = ((cdf - starts) / np.maximum(ends - starts, 1e-300)).clip(0, 1)
        return self.transform.invert(lows + fractions * (highs - lows))

    def _compute_row_quantiles(self, rows: _Rows, levels: Array) -> Array:
        if not len(self.atoms):
            return self._invert_bins(rows, levels)
        levels = np.broadcast_to(levels, (len(rows.edges), levels.shape[-1]))
        atom_cdf = np.pad(rows.atom_masses.cumsum(axis=1), ((0, 0), (1, 0)))
        below = self._evaluate_bins(rows, np.tile(self.atoms, (len(levels), 1)))[0]
        return compute_mixture_quantiles(
            levels,
            atoms=self.atoms[None],
            atom_cdf=atom_cdf,
            ranks=search_sorted_rows(atom_cdf[:, 1:] + below, levels, inclusive=False),
            continuous_weight=rows.bin_masses.sum(axis=1, keepdims=True),
            invert_continuous=lambda cdf, _sf: self._invert_bins(rows, cdf),
        )

    def compute_quantiles(self, covariates: Array, levels: Array) -> Array:
        return np.concatenate(
            [
                self._compute_row_quantiles(rows, levels[chunk] if levels.ndim > 1 else levels)
                for chunk, rows in self._iterate_chunks(covariates)
            ]
        )

    def _compute_means(self, rows: _Rows, shift: float = 0.0) -> Array:
        low, high = widen_range(self.target_range)
        values = self.transform.invert((rows.edges[:, 1:] + rows.edges[:, :-1]) / 2 + shift)
        values = values.clip(0.0 if self.target_range[0] >= 0 else low, high)
        return np.vecdot(rows.bin_masses, values) + rows.atom_masses @ self.atoms

    def mean(self, covariates: Array) -> Array:
        return np.concatenate(
            [self._compute_means(rows) for _, rows in self._iterate_chunks(covariates)]
        )

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        """Shift the location by normal noise with the jackknife's covariance over the folds.

        The members' disagreement is added for their bias, as are the errors of the ridge
        regression and of the mean residual.
        """
        rows = self._predict_rows(covariates)
        weights = self.location.member_weights
        by_fold = rows.members @ weights
        by_member = rows.members.mean(axis=0).T
        fold_count = len(by_fold)
        directions = np.vstack(
            [
                (by_fold - by_fold.mean(axis=0)) * math.sqrt((fold_count - 1) / fold_count),
                (by_member - weights @ by_member) * np.sqrt(weights)[:, None],
                self.location.predict_ridge_errors(covariates) * math.sqrt(self.residual_variance),
                np.full(len(covariates), math.sqrt(2 * self.residual_variance / self.row_count)),
            ]
        )
        noise = random_key.derive("location").sample_normals(draw_count, len(directions))
        means = self._compute_means(rows)
        slopes = (self._compute_means(rows, 0.1) - self._compute_means(rows, -0.1)) / 0.2
        return means + (noise @ directions) * slopes
