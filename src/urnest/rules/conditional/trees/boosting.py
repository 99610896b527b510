"""Boosting by folds: a forest for each, stopped early on the rows that it has not seen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
lazy import lightgbm

from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey
from urnest.numerics.threads import map_parallel, run_single_threaded
from urnest.rules.conditional.trees.forest import COMMON_PARAMETERS, Forest

_MAX_ROUND_COUNT = 600
_MAX_STALLED_ROUNDS = 20
_EVALUATION_INTERVAL = 5
_MIN_RELATIVE_IMPROVEMENT = 0.001
_TOTAL_BIN_COUNT = 12_000
"""The search for splits takes time in proportion to the bins, so a wide table gets fewer each."""
_MIN_BIN_COUNT = 15
_FOLD_COUNT = 5
_LARGE_FOLD_COUNT = 3
_LARGE_ROW_COUNT = 20_000
"""A larger table has fewer folds."""
_CELL_COST = 1000
"""The rough nanoseconds that all rounds of one fold spend on a cell of the table."""


def assign_folds(row_count: int) -> Array:
    """Return a fixed random fold for each row."""
    fold_count = _FOLD_COUNT if row_count <= _LARGE_ROW_COUNT else _LARGE_FOLD_COUNT
    return RandomKey(0).derive("folds").create_generator().permutation(row_count) % fold_count


def map_folds[Result](
    fit_fold: Callable[[int], Result], folds: Array, cell_count: int
) -> list[Result]:
    """Call `fit_fold` with each fold of a table of `cell_count` cells, in parallel."""
    return map_parallel(fit_fold, range(folds.max() + 1), _CELL_COST * max(cell_count, 1000))


def boost(
    parameters: Mapping[str, Any],
    rows: Array,
    labels: Array,
    weights: Array | None,
    folds: Array,
    fold: int,
    offsets: Array | None = None,
    min_improvement: float = 0.0,
) -> tuple[Forest, Array]:
    """Return a forest fitted outside `fold`, and its raw scores in it, without `offsets`.

    The scores have shape (rows, outputs). LightGBM gets `offsets` as its initial scores.
    """
    settings = {**COMMON_PARAMETERS, **parameters, "seed": fold}
    bin_count = max(min(_TOTAL_BIN_COUNT // rows.shape[1], len(rows) // 8), _MIN_BIN_COUNT)
    settings["max_bin"] = min(settings.get("max_bin", 255), bin_count)
    output_count = settings.get("num_class", 1)
    if offsets is not None and output_count == 1:
        offsets = offsets.ravel()  # LightGBM warns about a column vector

    def create_dataset(mask: Array, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            rows[mask],
            labels[mask],
            reference=reference,
            weight=None if weights is None else weights[mask],
            init_score=None if offsets is None else offsets[mask],
            params=settings,
        )

    is_held_out = folds == fold
    training = create_dataset(~is_held_out)
    booster = lightgbm.Booster(settings, training)
    booster.add_valid(create_dataset(is_held_out, training), "held out")
    description = f"boosting fold {fold + 1} of {folds.max() + 1} (may stop early)"
    best_loss = np.inf
    for count in track_progress(range(1, _MAX_ROUND_COUNT + 1), description):
        booster.update()
        if count % _EVALUATION_INTERVAL != 1:
            continue
        loss = booster.eval_valid()[0][2]
        if loss < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT) - min_improvement:
            best_loss, booster.best_iteration = loss, count
        elif count - booster.best_iteration >= _MAX_STALLED_ROUNDS:
            break
    forest = Forest.from_booster(booster)
    return forest, run_single_threaded(forest.predict, rows[is_held_out], output_count)


def merge_folds(parts: Sequence[Array], folds: Array) -> Array:
    """Return the rows of each fold's part in the order of the table."""
    merged = np.empty((len(folds), *parts[0].shape[1:]))
    merged[np.argsort(folds, kind="stable")] = np.concatenate(parts)
    return merged


def boost_by_folds(
    parameters: Mapping[str, Any],
    rows: Array,
    labels: Array,
    weights: Array | None,
    folds: Array,
    offsets: Array,
    min_improvement: float,
) -> tuple[list[Forest], Array]:
    """Return each fold's forest, and the out-of-fold scores of all rows, as `boost` does."""
    results = map_folds(
        lambda k: boost(parameters, rows, labels, weights, folds, k, offsets, min_improvement),
        folds,
        rows.size,
    )
    return [forest for forest, _ in results], merge_folds([x for _, x in results], folds)
