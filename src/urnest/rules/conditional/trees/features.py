"""Covariates as the features of trees, and as the basis of an additive ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

_LEVEL_PRIOR_COUNT = 10.0
"""The weight of the overall mean in the mean of each level."""
MAX_INDICATED_LEVELS = 40
"""A column with more levels enters the basis by its levels' means, which are then out of fold."""
_MIN_ROWS_PER_LEVEL = 50
_ENCODING_FOLD_COUNT = 10
_MAX_LEVEL_COUNT = 1_000_000
_KNOT_LEVELS = (0.002, 0.1, 0.3, 0.5, 0.7, 0.9, 0.998)
_RAMP_SCALE = 0.7
"""The size of a ramp between two knots, beside a linear term with standard deviation 1."""
_MAX_BASIS_WIDTH = 700
"""A wider basis has only linear terms."""
_MAX_KNOT_ROW_COUNT = 20_000


def check_level_codes(covariates: Array, categorical: Sequence[int]) -> None:
    """Raise unless each of the `categorical` columns holds valid codes."""
    for column in categorical:
        values = covariates[:, column]
        if ((values != np.floor(values)) | (values < 0) | (values >= _MAX_LEVEL_COUNT)).any():
            raise InputError(
                f"categorical column {column} must hold whole numbers from 0 to "
                f"{_MAX_LEVEL_COUNT - 1:,}"
            )


def _encode_levels(codes: Array, means: Array) -> Array:
    """Return the mean of each code's level, and 0 for a code that was not seen."""
    is_known = (codes >= 0) & (codes < len(means))
    return np.where(is_known, means[np.where(is_known, codes, 0).astype(np.int64)], 0.0)


def _sum_levels(codes: Array, targets: Array, weights: Array, count: int) -> Array:
    return np.array([np.bincount(codes, terms, count) for terms in (weights * targets, weights)])


@register("TreeFeatures")
@dataclass(frozen=True, eq=False)
class TreeFeatures:
    """A categorical column holds codes from 0, and any other code is an unseen level."""

    categorical_columns: Array
    level_means: list[Array]
    """For each categorical column, the shrunken mean of the centered target in each level."""
    sparse_columns: Array
    """The categorical columns with few rows for each level."""
    knots: Array
    """Ascending values of each feature, of shape (columns, knots). The outer ones clip it."""
    centers: Array
    scales: Array

    @classmethod
    def fit(
        cls, covariates: Array, targets: Array, weights: Array, categorical: Sequence[int]
    ) -> tuple[TreeFeatures, Array]:
        """Return the fitted map, and the features of the training rows. `weights` average 1."""
        check_level_codes(covariates, categorical)
        features = covariates.copy()
        centered = targets - np.average(targets, weights=weights)
        generator = RandomKey(0).derive("levels").create_generator()
        folds = generator.integers(_ENCODING_FOLD_COUNT, size=len(targets))
        level_means = []
        for column in categorical:
            codes = covariates[:, column].astype(np.int64)
            count = int(codes.max()) + 1
            totals = _sum_levels(codes, centered, weights, count)
            level_means.append(totals[0] / (totals[1] + _LEVEL_PRIOR_COUNT))
            features[:, column] = level_means[-1][codes]
            for fold in range(_ENCODING_FOLD_COUNT if count > MAX_INDICATED_LEVELS else 0):
                rows = folds == fold
                others = totals - _sum_levels(codes[rows], centered[rows], weights[rows], count)
                features[rows, column] = (others[0] / (others[1] + _LEVEL_PRIOR_COUNT))[codes[rows]]
        sample = features[:: len(features) // _MAX_KNOT_ROW_COUNT + 1]
        knots = np.quantile(sample, _KNOT_LEVELS, axis=0, method="nearest").T.copy()
        is_rare = knots[:, 0] == knots[:, -1]
        knots[is_rare, 0] = features.min(axis=0)[is_rare]
        knots[is_rare, -1] = features.max(axis=0)[is_rare]
        ranges = knots[:, -1] / 2 - knots[:, 0] / 2
        ranges[ranges == 0] = 1.0
        relative = (sample.clip(knots[:, 0], knots[:, -1]) - knots[:, 0]) / ranges
        centers = knots[:, 0] + ranges * relative.mean(axis=0)
        scales = ranges * np.maximum(relative.std(axis=0), 0.2)
        columns = np.array(categorical, np.int64)
        is_sparse = np.array(list(map(len, level_means))) * _MIN_ROWS_PER_LEVEL > len(targets)
        return cls(columns, level_means, columns[is_sparse], knots, centers, scales), features

    def transform(self, covariates: Array) -> Array:
        """Return the features of trees: numbers as they are, and levels as their means."""
        features = covariates.copy()
        for column, means in zip(self.categorical_columns, self.level_means, strict=True):
            features[:, column] = _encode_levels(covariates[:, column], means)
        return features

    def find_unseen(self, covariates: Array) -> Array:
        """Return whether each row has an unseen level in each categorical column."""
        codes = covariates[:, self.categorical_columns]
        return (codes < 0) | (codes >= np.array([len(means) for means in self.level_means]))

    def expand_basis(self, covariates: Array, features: Array, spare_width: int = 0) -> Array:
        """Return linear terms and, if they fit, ramps between knots and indicators of levels.

        Columns with many levels get indicators too, from the fewest levels, up to `spare_width`.
        """
        linear = (features.clip(self.knots[:, 0], self.knots[:, -1]) - self.centers) / self.scales
        level_counts = np.zeros(len(self.knots), np.int64)
        level_counts[self.categorical_columns] = [len(means) for means in self.level_means]
        is_indicated = (level_counts > 0) & (level_counts <= MAX_INDICATED_LEVELS)
        widths = np.diff(self.knots, axis=1)
        is_ramp = (
            (widths > 0) & ((widths > 0).sum(axis=1) > 1)[:, None] & (level_counts == 0)[:, None]
        )
        if len(self.knots) + is_ramp.sum() + level_counts[is_indicated].sum() > _MAX_BASIS_WIDTH:
            return linear
        order = np.argsort(level_counts, kind="stable")
        added_widths = np.where(is_indicated, 0, level_counts)[order]
        is_indicated[order] |= (added_widths > 0) & (added_widths.cumsum() <= spare_width)
        columns, ranks = np.nonzero(is_ramp)
        ramps = ((features[:, columns] - self.knots[columns, ranks]) / widths[is_ramp]).clip(0, 1)
        indicators = [
            covariates[:, column, None] == np.arange(level_counts[column])
            for column in np.flatnonzero(is_indicated)
        ]
        return np.hstack([linear[:, ~is_indicated], _RAMP_SCALE * ramps, *indicators])
