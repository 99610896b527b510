"""The location of a standardised target: an additive ridge regression and two kinds of boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
lazy from scipy.optimize import nnls

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.conditional.trees.boosting import assign_folds, boost, map_folds, merge_folds
from urnest.rules.conditional.trees.features import TreeFeatures
from urnest.rules.conditional.trees.forest import Forest

# The constants below were set on the development tables of bench/regression.py.
_PENALTIES = (0.25, 1, 4, 16, 64, 256, 1024, 4096)
_ROBUST_PARAMETERS = frozendict(
    objective="huber",
    alpha=0.1,
    learning_rate=0.4,
    num_leaves=20,
    min_data_in_leaf=5,
    feature_fraction=0.4,
)
"""Trees on the target itself. They find interactions and steps, and resist outliers."""
_SMOOTH_PARAMETERS = frozendict(
    objective="huber",
    alpha=0.4,
    extra_trees=True,
    learning_rate=0.17,
    num_leaves=20,
    min_data_in_leaf=5,
    max_bin=127,
    feature_fraction=0.5,
)
"""Trees with random splits, on the residuals of the ridge regression, which is a feature too."""
_MAX_RIDGE_ROW_COUNT = 20_000
_SPARE_WIDTH = 200
_ERROR_COUNT = 24
_CHUNK_LENGTH = 10_000


def _fit_ridge(basis: Array, targets: Array, weights: Array) -> tuple[Array, float, Array, Array]:
    """Return the coefficients and intercept with the best leave-one-out fits, and those fits.

    The last result has posterior errors of the coefficients and the intercept, for noise of
    variance 1, in columns whose outer products add up to about their covariance.
    """
    center = np.average(basis, axis=0, weights=weights)
    mean = float(np.average(targets, weights=weights))
    roots = np.sqrt(weights)
    scaled = (basis - center) * roots[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
    rotated = scaled @ eigenvectors
    inverses = 1 / (np.maximum(eigenvalues, 0)[:, None] + _PENALTIES)
    coefficients = eigenvectors @ ((roots * (targets - mean) @ rotated)[:, None] * inverses)
    leverages = (rotated**2 @ inverses + (weights / weights.sum())[:, None]).clip(0, 0.99)
    residuals = ((targets - mean)[:, None] - (basis - center) @ coefficients) / (1 - leverages)
    best = (weights @ np.abs(residuals)).argmin()
    noise = RandomKey(0).derive("ridge").sample_normals(len(center), _ERROR_COUNT)
    errors = eigenvectors @ (np.sqrt(inverses[:, best, None] / _ERROR_COUNT) * noise)
    return (
        coefficients[:, best].copy(),
        mean - float(center @ coefficients[:, best]),
        targets - residuals[:, best],
        np.vstack([errors, -center @ errors]),
    )


def _predict_ridge(
    feature_map: TreeFeatures, coefficients: Array, covariates: Array, features: Array
) -> Array:
    chunks = (slice(k, k + _CHUNK_LENGTH) for k in range(0, max(len(features), 1), _CHUNK_LENGTH))
    parts = [
        feature_map.expand_basis(covariates[k], features[k], _SPARE_WIDTH) @ coefficients
        for k in chunks
    ]
    return np.concatenate(parts)


@register("FoldLocation")
@dataclass(frozen=True, eq=False)
class FoldLocation:
    """The members, of which no part has seen the targets of one fold, except to stop boosting.

    Means of levels or a ridge regression from all rows would reveal those targets to the trees.
    """

    feature_map: TreeFeatures
    coefficients: Array
    intercept: float
    coefficient_errors: Array
    robust_forest: Forest
    smooth_forest: Forest

    @classmethod
    def fit(
        cls,
        covariates: Array,
        targets: Array,
        weights: Array,
        categorical: Sequence[int],
        folds: Array,
        fold: int,
    ) -> tuple[FoldLocation, Array]:
        """Return the model, and the members' locations in `fold`."""
        is_held_out = folds == fold
        rows = np.flatnonzero(~is_held_out)
        feature_map, encoded = TreeFeatures.fit(
            covariates[rows], targets[rows], weights[rows], categorical
        )
        features = feature_map.transform(covariates)
        features[rows] = encoded
        sample = rows[:: len(rows) // _MAX_RIDGE_ROW_COUNT + 1]
        basis = feature_map.expand_basis(covariates[sample], features[sample], _SPARE_WIDTH)
        coefficients, intercept, left_out, errors = _fit_ridge(
            basis, targets[sample], weights[sample]
        )
        ridge = intercept + _predict_ridge(feature_map, coefficients, covariates, features)
        residuals = targets - ridge
        residuals[sample] = targets[sample] - left_out
        robust_forest, robust = boost(_ROBUST_PARAMETERS, features, targets, weights, folds, fold)
        extended = np.column_stack([features, ridge])
        smooth_forest, smooth = boost(_SMOOTH_PARAMETERS, extended, residuals, weights, folds, fold)
        model = cls(feature_map, coefficients, intercept, errors, robust_forest, smooth_forest)
        return model, _stack_members(ridge[is_held_out], robust, smooth)

    def predict_members(self, covariates: Array) -> Array:
        """Return the locations of shape (rows, members)."""
        features = self.feature_map.transform(covariates)
        ridge = self.intercept + _predict_ridge(
            self.feature_map, self.coefficients, covariates, features
        )
        smooth = self.smooth_forest.predict(np.column_stack([features, ridge]))
        return _stack_members(ridge, self.robust_forest.predict(features), smooth)

    def predict_ridge_errors(self, covariates: Array) -> Array:
        """Return the ridge regression's error, of shape (directions, rows)."""
        features = self.feature_map.transform(covariates)
        errors = _predict_ridge(
            self.feature_map, self.coefficient_errors[:-1], covariates, features
        )
        return (errors + self.coefficient_errors[-1]).T


def _stack_members(ridge: Array, robust: Array, smooth: Array) -> Array:
    return np.column_stack([ridge, robust, ridge + smooth[:, 0]])


@register("StackedLocation")
@dataclass(frozen=True, eq=False)
class StackedLocation:
    folds: list[FoldLocation]
    member_weights: Array
    """Of the ridge regression and the two kinds of forests, by their out-of-fold error."""

    @classmethod
    def fit(
        cls, covariates: Array, targets: Array, weights: Array, categorical: Sequence[int]
    ) -> tuple[StackedLocation, Array]:
        """Return the model, and the training rows' out-of-fold locations."""
        folds = assign_folds(len(targets))
        fit_fold = partial(FoldLocation.fit, covariates, targets, weights, categorical, folds)
        results = map_folds(fit_fold, folds, covariates.size)
        members = merge_folds([locations for _, locations in results], folds)
        roots = np.sqrt(weights)
        member_weights = nnls(members * roots[:, None], targets * roots)[0]
        member_weights /= max(member_weights.sum() / 1.1, 1.0)  # noise alone could inflate them
        return cls([model for model, _ in results], member_weights), members @ member_weights

    def predict_members(self, covariates: Array) -> Array:
        """Return the locations of shape (folds, rows, members)."""
        return np.array([fold.predict_members(covariates) for fold in self.folds])

    def predict_ridge_errors(self, covariates: Array) -> Array:
        """Return the ridge regression's error in the location, of shape (directions, rows)."""
        return self.folds[0].predict_ridge_errors(covariates) * self.member_weights[::2].sum()
