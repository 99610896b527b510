"""Class logits from a stack of a softmax regression and two kinds of boosting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.conditional.trees.boosting import boost_by_folds
from urnest.rules.conditional.trees.class_features import ClassFeatures
from urnest.rules.conditional.trees.forest import Forest, predict_forests
from urnest.rules.conditional.trees.softmax import (
    compute_log_losses,
    compute_log_probabilities,
    fit_softmax_by_folds,
)

# The constants below were set on the development tables of bench/classification.py.
_GREEDY_PARAMETERS = frozendict(
    learning_rate=0.15,
    num_leaves=20,
    min_data_in_leaf=8,
    feature_fraction=0.7,
    lambda_l2=2.0,
    max_delta_step=4.0,
)
"""Trees that start from the class frequencies. They find interactions and steps."""
_RANDOM_PARAMETERS = frozendict(_GREEDY_PARAMETERS, extra_trees=True, learning_rate=0.25)
"""Trees with random splits, which start from the softmax regression."""
_BIN_COUNT = 255
_FREQUENCY_BIN_COUNT = 6
"""Finer bins of an out-of-fold frequency identify a level and a fold, and so leak its labels."""
_WIDE_COLUMN_COUNT = 250
_WIDE_PARAMETERS = frozendict(max_bin=31, feature_fraction=0.4)
"""For more features than `_WIDE_COLUMN_COUNT`, where the search for splits dominates the time."""
_MIN_IMPROVEMENT = 0.5
"""A smaller fall of the log loss, summed over all rows, does not prolong boosting."""
_MIN_BOOSTED_ROW_COUNT = 30
_MAX_SOFTMAX_ROW_COUNT = 30_000
_MAX_SOFTMAX_LOGIT_COUNT = 300_000
"""Bounds the rows times the classes of the softmax regression's sample."""
_CHUNK_LENGTH = 5000
_CLASS_PRIOR_COUNT = 0.5
_STACKING_PENALTY = 8.0
"""The prior precision of the members' weights, around equal ones."""
_ESCAPE_COUNT = 0.1
"""The weight, in rows, of the uniform distribution that keeps every probability positive."""


def _iterate_chunks(row_count: int) -> Iterator[slice]:
    return (slice(k, k + _CHUNK_LENGTH) for k in range(0, max(row_count, 1), _CHUNK_LENGTH))


def _compute_prior_logits(class_totals: Array) -> Array:
    logits = np.log(class_totals)
    return np.diff(logits) if len(logits) == 2 else logits


def _fit_member_weights(members: Array, class_totals: Array, codes: Array, weights: Array) -> Array:
    """Return non-negative weights of `members`, of shape (members, rows, outputs)."""
    prior = _compute_prior_logits(class_totals)
    initial = np.full(len(members), 1 / len(members))

    def compute_objective(candidate: Array) -> tuple[float, Array]:
        logits = prior + np.tensordot(candidate, members, 1)
        losses, gradients = compute_log_losses(logits, codes, len(class_totals))
        deviations = candidate - initial
        gradient = np.tensordot(members, gradients * weights[:, None], 2)
        objective = weights @ losses + _STACKING_PENALTY * deviations @ deviations / 2
        return objective, gradient + _STACKING_PENALTY * deviations

    return minimize(compute_objective, initial, jac=True, bounds=[(0, None)] * len(members)).x


@register("StackedLogits")
@dataclass(frozen=True, eq=False)
class StackedLogits:
    """Each fold has a model of each member, and a prediction averages their logits."""

    feature_map: ClassFeatures
    class_totals: Array
    """The effective number of rows of each class, with the prior's."""
    coefficients: Array
    intercepts: Array
    """Of the softmax regressions, relative to the logits of `class_totals`, as all members are."""
    greedy_forests: list[Forest]
    random_forests: list[Forest]
    member_weights: Array

    @classmethod
    def fit(
        cls,
        covariates: Array,
        codes: Array,
        weights: Array,
        folds: Array,
        class_count: int,
        categorical: Sequence[int],
    ) -> tuple[StackedLogits, Array]:
        """Return the model, and the out-of-fold probabilities. `weights` average 1."""
        feature_map, features = ClassFeatures.fit(covariates, codes, weights, categorical)
        effective_weights = weights / np.mean(weights**2)  # they sum to Kish's sample size
        class_totals = np.bincount(codes, effective_weights, class_count) + _CLASS_PRIOR_COUNT
        prior = _compute_prior_logits(class_totals)

        sample_size = min(_MAX_SOFTMAX_ROW_COUNT, _MAX_SOFTMAX_LOGIT_COUNT // class_count)
        generator = RandomKey(0).derive("softmax").create_generator()
        sample = generator.permutation(len(codes))[:sample_size]
        basis = feature_map.expand_basis(covariates[sample], features[sample])
        coefficients, intercepts = fit_softmax_by_folds(
            basis, codes[sample], effective_weights[sample], folds[sample], prior, class_count
        )
        intercepts -= prior
        linear = np.empty((len(codes), len(prior)))
        for chunk in _iterate_chunks(len(codes)):
            basis = feature_map.expand_basis(covariates[chunk], features[chunk])
            by_fold = np.tensordot(basis, coefficients, 1) + intercepts
            linear[chunk] = by_fold[np.arange(len(basis)), folds[chunk]]

        members = [linear]
        greedy_forests: list[Forest] = []
        random_forests: list[Forest] = []
        if len(codes) >= _MIN_BOOSTED_ROW_COUNT and np.ptp(codes) and features.shape[1]:
            settings: dict[str, object] = {"objective": "multiclass", "num_class": class_count}
            if class_count == 2:
                settings = {"objective": "binary"}
            if features.shape[1] > _WIDE_COLUMN_COUNT:
                settings |= _WIDE_PARAMETERS
            bin_counts = np.full(features.shape[1], settings.get("max_bin", _BIN_COUNT))
            bin_counts[feature_map.find_out_of_fold_features()] = _FREQUENCY_BIN_COUNT
            settings["max_bin_by_feature"] = bin_counts.tolist()
            min_improvement = _MIN_IMPROVEMENT / len(codes)
            rows = features, codes, weights, folds
            offsets = np.tile(prior, (len(codes), 1))
            greedy_forests, greedy = boost_by_folds(
                _GREEDY_PARAMETERS | settings, *rows, offsets, min_improvement
            )
            random_forests, corrections = boost_by_folds(
                _RANDOM_PARAMETERS | settings, *rows, offsets + linear, min_improvement
            )
            members += [greedy, linear + corrections]
        stacked = np.array(members)
        member_weights = _fit_member_weights(stacked, class_totals, codes, effective_weights)
        forests = greedy_forests, random_forests
        model = cls(feature_map, class_totals, coefficients, intercepts, *forests, member_weights)
        return model, model._compute_probabilities(np.tensordot(member_weights, stacked, 1))

    def _compute_probabilities(self, logits: Array) -> Array:
        class_count = len(self.class_totals)
        logits = logits + _compute_prior_logits(self.class_totals)
        probabilities = np.exp(compute_log_probabilities(logits, class_count))
        escape_probability = _ESCAPE_COUNT / self.class_totals.sum()
        return (1 - escape_probability) * probabilities + escape_probability / class_count

    def _predict_members(self, covariates: Array) -> Array:
        """Return the logits of shape (members, folds, rows, outputs)."""
        features = self.feature_map.transform(covariates)
        basis = self.feature_map.expand_basis(covariates, features)
        linear = (np.tensordot(basis, self.coefficients, 1) + self.intercepts).swapaxes(0, 1)
        if not self.greedy_forests:
            return linear[None]
        greedy = predict_forests(self.greedy_forests, features, linear.shape[-1])
        corrections = predict_forests(self.random_forests, features, linear.shape[-1])
        return np.array([linear, greedy, linear + corrections])

    def predict_probabilities(self, covariates: Array) -> Array:
        """Return the predictive probabilities, of shape (rows, classes)."""
        chunks = _iterate_chunks(len(covariates))
        parts = [self._predict_members(covariates[chunk]).mean(axis=1) for chunk in chunks]
        logits = np.tensordot(self.member_weights, np.concatenate(parts, axis=1), 1)
        return self._compute_probabilities(logits)

    def _compute_unseen_scales(self, covariates: Array) -> Array:
        """Return the standard deviation of the effect of each row's unseen levels on a logit."""
        frequency = self.class_totals.max() / (self.class_totals.sum() + _CLASS_PRIOR_COUNT)
        variances = self.feature_map.compute_unseen_variances(covariates)
        return np.sqrt(variances) / (frequency * (1 - frequency))

    def sample_probabilities(
        self, covariates: Array, draw_count: int, random_key: RandomKey
    ) -> Array:
        """Return posterior draws of shape (draws, rows, classes).

        The logits get normal noise with the jackknife's covariance over the folds. The members'
        disagreement is added for their bias, and the errors of class frequencies and unseen levels.
        """
        members = self._predict_members(covariates)
        by_fold = np.tensordot(self.member_weights, members, 1)
        by_member = members.mean(axis=1)
        logits = by_fold.mean(axis=0)
        fold_count = len(by_fold)
        disagreements = by_member - np.average(by_member, 0, self.member_weights + 1e-9)
        directions = np.concatenate(
            [
                (by_fold - logits) * math.sqrt((fold_count - 1) / fold_count),
                disagreements * np.sqrt(self.member_weights)[:, None, None],
            ]
        )
        noise = random_key.derive("logits").sample_normals(draw_count, len(directions))
        draws = logits + np.tensordot(noise, directions, 1)
        variances = 1 / self.class_totals
        if len(variances) == 2:
            variances = variances.sum(keepdims=True)
        scales = np.sqrt(variances + self._compute_unseen_scales(covariates)[:, None] ** 2)
        noise = random_key.derive("classes").sample_normals(draw_count, len(variances))
        return self._compute_probabilities(draws + noise[:, None] * scales)
