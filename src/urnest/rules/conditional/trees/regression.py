"""The model of `TreeRegression`: the better of two members, on the support of the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from urnest.core.refit import get_next_refit_count
from urnest.core.registry import register
from urnest.data.support import check_bounds
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import normal_cdf
from urnest.rules.conditional.model import (
    MAX_COLUMN_COUNT,
    QUADRATURE_Z_SCORES,
    Evaluation,
    RegressionModel,
)
from urnest.rules.conditional.smooth import SmoothRegressionModel, TrainingSet, select_atoms
from urnest.rules.conditional.trees.boosted import BoostedRegression, widen_range
from urnest.rules.density.levels import is_discrete
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.ties import is_count_data

MIN_TREE_ROW_COUNT = 60
"""With fewer rows, trees are not tried."""
MAX_SMOOTH_ROW_COUNT = 1000
"""With more rows, the smooth member is not tried."""
_NARROW_WIDTH = 5
_WIDE_ROW_COUNT = 350
"""The limit with more columns than that, where the smooth member costs far more than the trees."""
_TREE_PENALTY = 0.03
"""The nats for each row by which the trees' out-of-fold score is optimistic."""
_MAX_SCALE_SIZE = 12
"""Each level of a discrete scale up to this size, such as ratings, is an atom."""
_END_RATIO = 0.3
_MIN_END_COUNT = 8
"""Counts end at an extreme with so many rows, and with that ratio to the rows of its neighbour."""
_COUNT_Z_SCORES = np.linspace(-4.2, 4.2, 200)
"""The quantile function of counts has steps, so their mean needs more nodes."""
_CHUNK_LENGTH = 10_000
_SMOOTH_BAND_FACTOR = 1.3
"""The smooth member's posterior omits its bias, and the error of its hyperparameters."""
REFIT_GROWTH_FACTOR = 1.3
_LOG_ESCAPE_PROBABILITY = -11.5
"""A value that only the learned support excludes scores this much below its density."""


def expand_levels(covariates: Array, level_counts: Array) -> Array:
    """Replace each column that has a positive one of `level_counts` with indicators."""
    parts = [covariates[:, level_counts == 0]]
    parts += [
        covariates[:, k, None] == np.arange(level_counts[k]) for k in np.flatnonzero(level_counts)
    ]
    return np.hstack(parts)


def count_levels(covariates: Array, categorical: Sequence[int]) -> Array:
    """Return the number of levels of each column, and 0 for a numeric one."""
    counts = np.zeros(covariates.shape[1], np.int64)
    counts[list(categorical)] = covariates[:, list(categorical)].max(axis=0) + 1
    return counts


@register("TreeRegressionModel")
@dataclass(frozen=True, eq=False)
class TreeRegressionModel(RegressionModel):
    """The member's mass beyond a bound is on that bound, and for counts on the nearest integer."""

    covariates: Array
    targets: Array
    weights: Array
    level_counts: Array
    declared_bounds: Array
    bounds: Array
    is_count: bool
    member: BoostedRegression | SmoothRegressionModel
    fitted_count: int

    is_batch_invariant = False

    @classmethod
    def fit(
        cls,
        covariates: Array,
        targets: Array,
        weights: Array | None,
        categorical: Sequence[int],
        declared_bounds: Array,
    ) -> Self:
        check_bounds(targets, *declared_bounds)
        weights = np.ones(len(targets)) if weights is None else weights
        sketch = QuantileSketch.from_values(targets)
        is_count = is_count_data(sketch)
        atoms = np.empty(0) if is_count else select_atoms(sketch)
        if not is_count and 1 < len(sketch.values) <= _MAX_SCALE_SIZE and is_discrete(sketch):
            atoms = sketch.values
        bounds = declared_bounds.copy()
        if targets.min() >= 0 and not np.isfinite(bounds[0]):
            bounds[0] = 0.0
        extremes = sketch.values[[0, -1]]
        is_bound = np.isin(extremes, atoms)
        if is_count and len(sketch.values) > 1:
            thresholds = np.maximum(_END_RATIO * sketch.weights[[1, -2]], _MIN_END_COUNT)
            is_bound = sketch.weights[[0, -1]] >= thresholds
        bounds = np.where(is_bound & (extremes != 0), extremes, bounds)

        level_counts = count_levels(covariates, categorical)
        smooth_width = np.maximum(level_counts, 1).sum()
        is_smooth_possible = smooth_width <= MAX_COLUMN_COUNT and not np.ptp(weights)
        max_smooth_rows = MAX_SMOOTH_ROW_COUNT if smooth_width <= _NARROW_WIDTH else _WIDE_ROW_COUNT
        is_tree_possible = (
            len(targets) >= MIN_TREE_ROW_COUNT and covariates.shape[1] and len(sketch.values) > 1
        )
        member: BoostedRegression | SmoothRegressionModel | None = None
        score = -np.inf
        if is_tree_possible or (not is_smooth_possible and covariates.shape[1]):
            member, score = BoostedRegression.fit(
                covariates, targets, weights / weights.mean(), atoms, categorical
            )
        if member is None or (
            is_smooth_possible and len(targets) <= max_smooth_rows and not len(atoms)
        ):
            training_set = TrainingSet.create(expand_levels(covariates, level_counts), targets)
            smooth = SmoothRegressionModel.fit(training_set)
            smooth_score = max(x.leave_one_out_log_score for x in smooth.continuous.components)
            if member is None or (
                not is_count and smooth_score / len(targets) > score - _TREE_PENALTY
            ):
                member = smooth
        columns = covariates.copy(), targets.copy(), weights.copy()
        return cls(*columns, level_counts, declared_bounds, bounds, is_count, member, len(targets))

    @property
    def column_count(self) -> int:
        return self.covariates.shape[1]

    def _convert_rows(self, covariates: Array) -> Array:
        if isinstance(self.member, BoostedRegression):
            return covariates
        return expand_levels(covariates, self.level_counts)

    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        check_bounds(targets, *self.declared_bounds)
        log_scores = self.evaluate(covariates, targets).log_score
        # An unseen level becomes a new one.
        is_unseen = (covariates < 0) & (self.level_counts > 0)
        model = replace(
            self,
            covariates=np.vstack(
                [self.covariates, np.where(is_unseen, self.level_counts, covariates)]
            ),
            targets=np.append(self.targets, targets),
            weights=np.append(self.weights, np.full(len(targets), self.weights.mean())),
        )
        is_outside = (targets != targets.clip(*self.bounds)).any() or (
            self.is_count and (targets % 1).any()
        )
        if is_outside or len(model.targets) >= get_next_refit_count(
            self.fitted_count, REFIT_GROWTH_FACTOR
        ):
            categorical = np.flatnonzero(self.level_counts).tolist()
            model = self.fit(
                model.covariates, model.targets, model.weights, categorical, self.declared_bounds
            )
        elif isinstance(self.member, SmoothRegressionModel):
            model = replace(
                model, member=self.member.update(self._convert_rows(covariates), targets)[0]
            )
        return model, log_scores

    def evaluate(self, covariates: Array, targets: Array) -> Evaluation:
        rows = self._convert_rows(covariates)
        low, high = self.bounds
        is_inside = (targets >= low) & (targets <= high)
        if self.is_count:
            upper = self.member.evaluate(rows, np.floor(targets) + 0.5)
            lower_cdf = self.member.evaluate(rows, np.floor(targets) - 0.5).cdf
            is_possible = is_inside & (targets == np.floor(targets))
            log_densities = np.where(
                is_possible, -np.inf, upper.log_density + _LOG_ESCAPE_PROBABILITY
            )
        else:
            upper = self.member.evaluate(rows, targets)
            lower_cdf = upper.cdf - upper.mass
            is_possible = is_inside
            log_densities = upper.log_density + _LOG_ESCAPE_PROBABILITY * ~is_inside
        cdf = np.where(targets < low, 0.0, np.where(targets >= high, 1.0, upper.cdf))
        sf = np.where(targets < low, 1.0, np.where(targets >= high, 0.0, upper.sf))
        masses = np.where(targets <= low, cdf, cdf - lower_cdf)
        if self.is_count:
            masses = np.maximum(masses, np.exp(upper.log_density) * 1e-6 + 1e-300)
        else:
            masses = np.where((targets == low) | (targets == high), masses, upper.mass)
        return Evaluation(cdf, sf, log_densities, masses * is_possible)

    def compute_quantiles(self, covariates: Array, levels: Array) -> Array:
        quantiles = self.member.compute_quantiles(self._convert_rows(covariates), levels)
        return (np.ceil(quantiles - 0.5) + 0.0 if self.is_count else quantiles).clip(*self.bounds)

    def mean(self, covariates: Array) -> Array:
        is_unbounded = np.isin(self.bounds, [-np.inf, 0, np.inf]).all() and self.bounds[1] > 0
        if isinstance(self.member, BoostedRegression) and is_unbounded and not self.is_count:
            return self.member.mean(covariates)
        z_scores = _COUNT_Z_SCORES if self.is_count else QUADRATURE_Z_SCORES
        densities = np.exp(-(z_scores**2) / 2)
        limits = widen_range(self.targets)
        chunks = np.array_split(covariates, len(covariates) // _CHUNK_LENGTH + 1)
        means = [
            self.compute_quantiles(rows, normal_cdf(z_scores)).clip(*limits) @ densities
            for rows in chunks
        ]
        return np.concatenate(means) / densities.sum()

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        rows = self._convert_rows(covariates)
        errors = self.member.sample_means(rows, draw_count, random_key) - self.member.mean(rows)
        factor = _SMOOTH_BAND_FACTOR if isinstance(self.member, SmoothRegressionModel) else 1.0
        return (self.mean(covariates) + factor * errors).clip(*self.bounds)
