"""The model of `TreeClassification`: stacked logits and, on small tables, the smooth model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from urnest.core.refit import get_next_refit_count
from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.conditional.logistic import LogisticModel
from urnest.rules.conditional.model import MAX_COLUMN_COUNT, ConditionalModel
from urnest.rules.conditional.smooth import SmoothClassificationModel, TrainingSet
from urnest.rules.conditional.trees.boosting import assign_folds
from urnest.rules.conditional.trees.features import check_level_codes
from urnest.rules.conditional.trees.logits import StackedLogits
from urnest.rules.conditional.trees.regression import (
    MAX_SMOOTH_ROW_COUNT,
    MIN_TREE_ROW_COUNT,
    REFIT_GROWTH_FACTOR,
    count_levels,
    expand_levels,
)

_MAX_SMOOTH_CLASS_COUNT = 10
"""The smooth member tunes a process for each class, so with more it is not tried beside trees."""
_SMOOTH_WEIGHTS = np.linspace(0.025, 0.975, 20)
"""The grid of the smooth member's weight."""
_SMOOTH_PRIOR_COUNT = 7.0
"""That weight has a Beta(1 + this, 1) prior, because early stopping and stacking make the other
member's out-of-fold loss optimistic. Set on the small sets of bench/classification.py."""


def _predict_out_of_fold(smooth: SmoothClassificationModel, folds: Array) -> Array:
    """Return each row's probabilities from a refit without its fold, with the same tuning."""
    training_set = smooth.training_set
    rows = training_set.feature_map.transform(training_set.covariates)
    class_count = smooth.classifier.class_count
    probabilities = np.empty((len(rows), class_count))
    for fold in range(folds.max() + 1):
        is_training = folds != fold
        codes = training_set.targets[is_training]
        refit = LogisticModel.fit(rows[is_training], codes, class_count, smooth.classifier)
        probabilities[~is_training] = refit.predict_probabilities(rows[~is_training])
    return probabilities


def _estimate_smooth_weight(smooth: Array, stacked: Array, codes: Array) -> float:
    """Return the posterior mean of the mixture weight, given both out-of-fold probabilities."""
    observed = np.arange(len(codes)), codes, None
    mixtures = _SMOOTH_WEIGHTS * smooth[observed] + (1 - _SMOOTH_WEIGHTS) * stacked[observed]
    log_densities = np.log(mixtures).sum(axis=0) + _SMOOTH_PRIOR_COUNT * np.log(_SMOOTH_WEIGHTS)
    return float(np.average(_SMOOTH_WEIGHTS, weights=np.exp(log_densities - log_densities.max())))


@register("TreeClassificationModel")
@dataclass(frozen=True, eq=False)
class TreeClassificationModel(ConditionalModel):
    """A mixture of two members, of which one may be absent, with all rows so far."""

    covariates: Array
    codes: Array
    weights: Array
    class_count: int
    level_counts: Array
    stack: StackedLogits | None
    smooth: SmoothClassificationModel | None
    smooth_weight: float
    fitted_count: int

    is_batch_invariant = False

    @classmethod
    def fit(
        cls,
        covariates: Array,
        codes: Array,
        weights: Array | None,
        class_count: int,
        categorical: Sequence[int],
    ) -> Self:
        check_level_codes(covariates, categorical)
        row_count = len(codes)
        weights = np.ones(row_count) if weights is None else weights
        level_counts = count_levels(covariates, categorical)
        is_tiny = row_count < MIN_TREE_ROW_COUNT
        smooth = stack = None
        smooth_weight = 0.0
        if (
            row_count <= MAX_SMOOTH_ROW_COUNT
            and (is_tiny or class_count <= _MAX_SMOOTH_CLASS_COUNT)
            and np.maximum(level_counts, 1).sum() <= MAX_COLUMN_COUNT
            and not np.ptp(weights)
        ):
            training_set = TrainingSet.create(expand_levels(covariates, level_counts), codes)
            smooth = SmoothClassificationModel.fit(training_set, class_count)
            smooth_weight = 1.0
        if smooth is None or not is_tiny:
            folds = assign_folds(row_count)
            stack, probabilities = StackedLogits.fit(
                covariates, codes, weights / weights.mean(), folds, class_count, categorical
            )
            if smooth is not None:
                smooth_probabilities = _predict_out_of_fold(smooth, folds)
                smooth_weight = _estimate_smooth_weight(smooth_probabilities, probabilities, codes)
        columns = covariates.copy(), codes.copy(), weights.copy()
        return cls(*columns, class_count, level_counts, stack, smooth, smooth_weight, row_count)

    @property
    def column_count(self) -> int:
        return self.covariates.shape[1]

    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        log_scores = np.log(self.mean(covariates)[np.arange(len(targets)), targets])
        categorical = np.flatnonzero(self.level_counts).tolist()
        # An unseen level becomes a new one.
        rows = np.where((covariates < 0) & (self.level_counts > 0), self.level_counts, covariates)
        check_level_codes(rows, categorical)
        model = replace(
            self,
            covariates=np.vstack([self.covariates, rows]),
            codes=np.append(self.codes, targets),
            weights=np.append(self.weights, np.full(len(targets), self.weights.mean())),
        )
        has_new_class = not np.isin(targets, self.codes).all()
        refit_count = get_next_refit_count(self.fitted_count, REFIT_GROWTH_FACTOR)
        if has_new_class or len(model.codes) >= refit_count:
            model = self.fit(
                model.covariates, model.codes, model.weights, self.class_count, categorical
            )
        elif self.smooth is not None:
            smooth = self.smooth.update(expand_levels(covariates, self.level_counts), targets)[0]
            model = replace(model, smooth=smooth)
        return model, log_scores

    def mean(self, covariates: Array) -> Array:
        probabilities = np.zeros((len(covariates), self.class_count))
        if self.stack is not None:
            probabilities += (1 - self.smooth_weight) * self.stack.predict_probabilities(covariates)
        if self.smooth is not None:
            rows = expand_levels(covariates, self.level_counts)
            probabilities += self.smooth_weight * self.smooth.mean(rows)
        return probabilities

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        """Take each draw from one member, chosen by its weight."""
        generator = random_key.derive("member").create_generator()
        is_smooth = generator.random(draw_count) < self.smooth_weight
        draws = np.empty((draw_count, len(covariates), self.class_count))
        if self.stack is not None:
            draws = self.stack.sample_probabilities(covariates, draw_count, random_key)
        if self.smooth is not None:
            rows = expand_levels(covariates, self.level_counts)
            draws[is_smooth] = self.smooth.sample_means(rows, draw_count, random_key)[is_smooth]
        return draws
