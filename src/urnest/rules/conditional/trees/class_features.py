"""The features of a classification: a level is an indicator, or its frequencies of the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.rules.conditional.trees.features import MAX_INDICATED_LEVELS, TreeFeatures

_MAX_ENCODED_CLASS_COUNT = 12
_MAX_EXTRA_COLUMN_COUNT = 200
"""Bounds the columns that encode the classes after the most frequent one."""
_MIN_ROWS_PER_ENCODED_LEVEL = 300
"""With fewer, in-sample frequencies leak the labels into the out-of-fold loss."""
_MAX_INDICATOR_COUNT = 2000


def _select_indicated_columns(covariates: Array, categorical: Sequence[int]) -> list[int]:
    """Return the columns with few and sparse levels. The order of two levels leaks nothing."""
    level_counts = {column: covariates[:, column].max() + 1 for column in categorical}
    minimum = max(2, len(covariates) / _MIN_ROWS_PER_ENCODED_LEVEL)
    columns = [k for k, count in level_counts.items() if minimum < count <= MAX_INDICATED_LEVELS]
    totals = np.cumsum([level_counts[column] for column in columns])
    return columns[: np.count_nonzero(totals <= _MAX_INDICATOR_COUNT)]


@register("ClassFeatures")
@dataclass(frozen=True, eq=False)
class ClassFeatures:
    """The features are those of `main_map`, those of each of `extra_maps`, and the indicators."""

    indicated_columns: Array
    indicated_map: TreeFeatures
    """Of `indicated_columns`. It only describes their levels."""
    main_map: TreeFeatures
    """Of all other columns, with the indicator of the most frequent class as the target."""
    extra_maps: list[TreeFeatures]
    """Of the categorical columns of `main_map`, for each further class."""

    @classmethod
    def fit(
        cls, covariates: Array, codes: Array, weights: Array, categorical: Sequence[int]
    ) -> tuple[ClassFeatures, Array]:
        """Return the fitted map, and the features of the training rows."""

        def fit_map(
            columns: Array, code: int, indices: Sequence[int]
        ) -> tuple[TreeFeatures, Array]:
            return TreeFeatures.fit(columns, 1.0 * (codes == code), weights, indices)

        totals = np.bincount(codes, weights)
        ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        indicated = _select_indicated_columns(covariates, categorical)
        indicated_map, _ = fit_map(covariates[:, indicated], ranked[0], range(len(indicated)))
        others = np.delete(np.arange(covariates.shape[1]), indicated)
        encoded = np.flatnonzero(np.isin(others, categorical)).tolist()
        fits = [fit_map(covariates[:, others], ranked[0], encoded)]
        if encoded and len(ranked) > 2:
            levels = covariates[:, others[encoded]]
            count = min(_MAX_ENCODED_CLASS_COUNT, 1 + _MAX_EXTRA_COLUMN_COUNT // len(encoded))
            fits += [fit_map(levels, code, range(len(encoded))) for code in ranked[1:count]]
        maps, features = zip(*fits, strict=True)
        model = cls(np.array(indicated, np.int64), indicated_map, maps[0], list(maps[1:]))
        return model, np.hstack([*features, *model._create_indicators(covariates)])

    def _drop_indicated(self, covariates: Array) -> Array:
        return np.delete(covariates, self.indicated_columns, axis=1)

    def _create_indicators(self, covariates: Array) -> list[Array]:
        pairs = zip(self.indicated_columns, self.indicated_map.level_means, strict=True)
        return [covariates[:, column, None] == np.arange(len(means)) for column, means in pairs]

    def _flag_many_levels(self) -> list[bool]:
        return [len(means) > MAX_INDICATED_LEVELS for means in self.main_map.level_means]

    def find_out_of_fold_features(self) -> Array:
        """Return the indices of the features whose training values are out-of-fold frequencies."""
        has_many_levels = self._flag_many_levels()
        extras = np.flatnonzero(has_many_levels * len(self.extra_maps)) + len(self.main_map.knots)
        return np.append(self.main_map.categorical_columns[has_many_levels], extras)

    def transform(self, covariates: Array) -> Array:
        """Return the features of trees."""
        others = self._drop_indicated(covariates)
        levels = others[:, self.main_map.categorical_columns]
        extras = [extra_map.transform(levels) for extra_map in self.extra_maps]
        indicators = self._create_indicators(covariates)
        return np.hstack([self.main_map.transform(others), *extras, *indicators])

    def expand_basis(self, covariates: Array, features: Array) -> Array:
        """Return the basis of the softmax regression."""
        others = self._drop_indicated(covariates)
        start = others.shape[1]
        parts = [self.main_map.expand_basis(others, features[:, :start])]
        has_many_levels = self._flag_many_levels()
        for extra_map in self.extra_maps:
            columns = features[:, start : start + len(has_many_levels)]
            parts.append(((columns - extra_map.centers) / extra_map.scales)[:, has_many_levels])
            start += len(has_many_levels)
        return np.hstack([*parts, features[:, start:]])

    def compute_unseen_variances(self, covariates: Array) -> Array:
        """Return the variance that each row's unseen levels add to the main class's frequency."""
        variances = np.zeros(len(covariates))
        for feature_map, columns in (
            (self.main_map, self._drop_indicated(covariates)),
            (self.indicated_map, covariates[:, self.indicated_columns]),
        ):
            level_variances = np.array([np.mean(means**2) for means in feature_map.level_means])
            variances += feature_map.find_unseen(columns) @ level_variances
        return variances
