"""Permutation importance of a table's columns, on a bounded sample of held-out rows."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple, cast

import numpy as np

from urnest.analyses.regress.calibration import get_fold_weights
from urnest.analyses.regress.evaluation import Fold
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey
from urnest.reporting.intervals import Interval
from urnest.rules.conditional.model import ConditionalModel, RegressionModel

_ROW_COUNT_RANGE = (200, 1000)
_CELL_COUNT = 20_000
"""The sample has this many rows times columns, within `_ROW_COUNT_RANGE`."""
_GROUP_COUNT = 30
"""More columns than this are screened in this many groups."""
_RETAINED_GROUP_COUNT = 10
_QUANTILE_LEVELS = np.linspace(0.1, 0.9, 5)
_MIN_PROBABILITY = 1e-12


class Importance(NamedTuple):
    """The held-out loss, and its increase when each column is permuted, in descending order."""

    loss_name: str
    loss: float
    row_count: int
    columns: list[Interval]


def _compute_pinball_losses(model: ConditionalModel, covariates: Array, targets: Array) -> Array:
    quantiles = cast(RegressionModel, model).compute_quantiles(covariates, _QUANTILE_LEVELS)
    errors = targets[:, None] - quantiles
    return (errors * (_QUANTILE_LEVELS - (errors < 0))).mean(axis=1)


def _compute_log_losses(model: ConditionalModel, covariates: Array, codes: Array) -> Array:
    probabilities = model.mean(covariates)[np.arange(len(codes)), codes]
    return -np.log(np.maximum(probabilities, _MIN_PROBABILITY))


def compute_importance(
    folds: Sequence[Fold],
    column_slices: Mapping[str, slice],
    *,
    is_classification: bool,
    level: float,
    random_key: RandomKey,
) -> Importance:
    """Permute the covariates of each column together; `column_slices` locates them.

    A wide table is screened first: groups of columns are permuted, and only the columns of the most
    important groups go on. The number of evaluations is thus logarithmic in the number of columns.
    """
    generator = random_key.derive("importance").create_generator()
    compute_losses = _compute_log_losses if is_classification else _compute_pinball_losses
    row_count = int(np.clip(_CELL_COUNT / len(column_slices), *_ROW_COUNT_RANGE))
    samples = [
        (fold, generator.permutation(len(fold.targets))[: row_count // len(folds)])
        for fold in folds
    ]
    original = np.concatenate([fold.covariates[rows] for fold, rows in samples])
    weights = np.concatenate([get_fold_weights(fold)[rows] for fold, rows in samples])
    weights /= weights.sum()
    boundaries = np.cumsum([len(rows) for _, rows in samples])[:-1]

    def compute_permuted_losses(names: Sequence[str]) -> Array:
        permuted = original.copy()
        for name in names:
            indices = column_slices[name]
            permuted[:, indices] = generator.permutation(original[:, indices])
        parts = zip(samples, np.split(permuted, boundaries), strict=True)
        return np.concatenate(
            [compute_losses(fold.model, part, fold.targets[rows]) for (fold, rows), part in parts]
        )

    baseline = compute_permuted_losses([])
    names = list(column_slices)
    while len(names) > _GROUP_COUNT:
        groups = [names[start::_GROUP_COUNT] for start in range(_GROUP_COUNT)]
        losses = [
            weights @ compute_permuted_losses(group)
            for group in track_progress(groups, "screening columns")
        ]
        retained = np.argsort(losses)[-_RETAINED_GROUP_COUNT:]
        names = [name for index in retained for name in groups[index]]

    z_score = NormalDist().inv_cdf((1 + level) / 2)
    intervals = []
    for name in track_progress(names, "permuting columns"):
        increases = compute_permuted_losses([name]) - baseline
        mean = float(weights @ increases)
        radius = z_score * float(np.hypot.reduce(weights * (increases - mean)))
        intervals.append(Interval(name, mean, mean - radius, mean + radius))
    intervals.sort(key=lambda interval: -interval.estimate)
    loss_name = "log loss" if is_classification else "pinball loss"
    return Importance(loss_name, float(weights @ baseline), len(original), intervals)
