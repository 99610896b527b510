"""Cross-validation of a conditional rule against the same rule without predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from urnest.analyses.backtest import compute_mean_and_error
from urnest.core.predictive import Predictive
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey
from urnest.reporting.intervals import Interval
from urnest.reporting.text import format_percent
from urnest.rules.conditional.model import ConditionalRule, RegressionModel

_FOLD_COUNT = 5
_MAX_CROSS_VALIDATED_ROW_COUNT = 1000
"""A larger table is scored on one fold only."""
_MAX_TEST_ROW_COUNT = 10_000
"""Gives the coverage a standard error of at most 0.005."""
_MIN_SUBSAMPLE_ROW_COUNT = 20_000
_SUBSAMPLE_DIVISOR = 3
"""The fold of a large table trains on a third of the rows, to bound the cost of the evaluation."""


@dataclass(frozen=True, eq=False)
class Fold:
    """A model that was fitted without some rows, and those rows."""

    model: Any
    baseline_log_scores: Array
    """The log score of each held-out target under the same rule without predictors."""
    covariates: Array
    """A level that the model's training rows lack has the code −1."""
    targets: Array
    weights: Array | None


def get_training_row_count(row_count: int) -> int:
    """Return the number of rows to which the model of a fold is fitted, at most."""
    return min(row_count, max(_MIN_SUBSAMPLE_ROW_COUNT, row_count // _SUBSAMPLE_DIVISOR))


def _fit_rows(
    rule: ConditionalRule, covariates: Array, targets: Array, weights: Array | None, rows: Array
) -> Predictive:
    row_weights = None if weights is None else weights[rows]
    return rule.fit(targets[rows], covariates=covariates[rows], weights=row_weights)


def fit_folds(
    rule: ConditionalRule,
    covariates: Array,
    targets: Array,
    weights: Array | None,
    random_key: RandomKey,
) -> list[Fold]:
    """Return five folds, or one for a table of over 1,000 rows."""
    ranks = random_key.derive("folds").create_generator().permutation(len(targets))
    categorical: Sequence[int] = getattr(rule, "categorical", ())
    baseline_rule = replace(rule, categorical=()) if categorical else rule  # type: ignore[type-var]
    # Only the trees use weights, and they need a column to split.
    constants = np.zeros((len(targets), int(weights is not None)))
    folds = []
    fold_count = _FOLD_COUNT if len(targets) <= _MAX_CROSS_VALIDATED_ROW_COUNT else 1
    for index in track_progress(range(fold_count), "cross-validating"):
        is_test = (ranks % _FOLD_COUNT == index) & (ranks < _FOLD_COUNT * _MAX_TEST_ROW_COUNT)
        train_rows = np.flatnonzero(~is_test)
        subsample = np.argsort(ranks[train_rows])[: get_training_row_count(len(targets))]
        train_rows = train_rows[np.sort(subsample)]
        test_covariates = covariates[is_test]
        for column in categorical:
            is_seen = np.isin(test_covariates[:, column], covariates[train_rows, column])
            test_covariates[~is_seen, column] = -1
        model = _fit_rows(rule, covariates, targets, weights, train_rows).model
        baseline = _fit_rows(baseline_rule, constants, targets, weights, train_rows)
        baseline_scores = baseline.given(covariates=constants[0]).log_score(targets[is_test])
        test_weights = None if weights is None else weights[is_test]
        folds.append(Fold(model, baseline_scores, test_covariates, targets[is_test], test_weights))
    return folds


def _score_fold(fold: Fold, level: float, generator: np.random.Generator) -> dict[str, Array]:
    means = fold.model.mean(fold.covariates)
    if isinstance(fold.model, RegressionModel):
        evaluation = fold.model.evaluate(fold.covariates, fold.targets)
        # Randomised at an atom, so that a calibrated predictive has the nominal coverage.
        ranks = evaluation.cdf - evaluation.mass * generator.random(len(means))
        scores = {
            "log score": evaluation.log_score,
            "mean absolute error": np.abs(means - fold.targets),
            f"coverage of {format_percent(level)} ranges": np.abs(ranks - 0.5) <= level / 2,
        }
    else:
        scores = {
            "log score": np.log(means[np.arange(len(means)), fold.targets]),
            "accuracy": means.argmax(axis=1) == fold.targets,
        }
    return scores | {"gain over no predictors": scores["log score"] - fold.baseline_log_scores}


def _summarize_scores(name: str, scores: Array, weights: Array | None, level: float) -> Interval:
    values = scores.astype(np.float64)
    if weights is not None:  # the linearisation of a ratio estimator
        center = np.average(values, weights=weights)
        values = center + (values - center) * weights / weights.mean()
    mean, standard_error = compute_mean_and_error(values)
    bounds = mean + NormalDist().inv_cdf((1 + level) / 2) * standard_error * np.array([-1, 1])
    if scores.dtype == bool:
        mean = min(max(mean, 0.0), 1.0)
        bounds = bounds.clip(0, 1)
    return Interval(name, mean, *bounds.tolist())


def score_folds(folds: Sequence[Fold], level: float, random_key: RandomKey) -> list[Interval]:
    """Return the mean scores on held-out rows. The last is the gain over no predictors."""
    generator = random_key.derive("atoms").create_generator()
    fold_scores = [_score_fold(fold, level, generator) for fold in folds]
    fold_weights = [fold.weights for fold in folds if fold.weights is not None]
    weights = np.concatenate(fold_weights) if fold_weights else None
    return [
        _summarize_scores(
            name, np.concatenate([scores[name] for scores in fold_scores]), weights, level
        )
        for name in fold_scores[0]
    ]
