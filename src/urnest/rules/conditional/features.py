"""Transforms of the covariates, fitted once and then applied to new rows."""

from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array

type ArcsinhParameters = tuple[float, float]
"""The origin and the width in arcsinh((x − origin) / width)."""

_MAX_STANDARDIZED_VALUE = 1e6
"""Keeps the squared distances of remote rows finite."""
_MIN_DISTINCT_COUNT = 8
"""A column with fewer distinct values has no tail to transform."""
_MIN_LOG_LIKELIHOOD_GAIN = 1.0
"""The gain per row that justifies an arcsinh column. A standard log-normal column gains 0.77."""


@register("Standardizer")
@dataclass(frozen=True, eq=False)
class Standardizer:
    """Centres and scales the columns, and drops the constant ones."""

    is_varying: Array
    magnitudes: Array
    """Each column is first divided by its maximum absolute value, to prevent overflow."""
    means: Array
    standard_deviations: Array

    @classmethod
    def fit(cls, columns: Array) -> Standardizer:
        is_varying = np.ptp(columns / 2, axis=0) > 0
        magnitudes = np.abs(columns[:, is_varying]).max(axis=0, initial=0)
        scaled = columns[:, is_varying] / magnitudes
        return cls(is_varying, magnitudes, scaled.mean(axis=0), scaled.std(axis=0))

    def transform(self, columns: Array) -> Array:
        scaled = columns[:, self.is_varying] / self.magnitudes
        z_scores = (scaled - self.means) / self.standard_deviations
        clipped = z_scores.clip(-_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE)
        return np.ascontiguousarray(clipped)


def _apply_arcsinh(column: Array, origin: float, width: float) -> Array:
    with np.errstate(over="ignore"):
        return np.arcsinh(((column - origin) / width).clip(-1e150, 1e150))


def _select_arcsinh(column: Array) -> ArcsinhParameters | None:
    """Return a transform if a long tail or an outlier compresses the column's other values."""
    distinct = np.unique(column)
    if len(distinct) < _MIN_DISTINCT_COUNT:
        return None
    minimum, percentile_1, lower_quartile, median, upper_quartile, percentile_99, maximum = (
        2 * np.quantile(distinct / 2, [0, 0.01, 0.25, 0.5, 0.75, 0.99, 1])
    )
    magnitude = np.abs(distinct).max()

    def compute_gain(parameters: ArcsinhParameters) -> float:
        origin, width = parameters
        values = _apply_arcsinh(distinct, origin, width)
        log_slopes = -np.logaddexp(values, -values) + np.log(2) - np.log(width)
        log_scale = np.log((distinct / magnitude).std())
        return log_slopes.mean() + log_scale + np.log(magnitude / values.std())

    candidates = [
        (median, upper_quartile - lower_quartile),
        (minimum, percentile_1 - minimum),
        (maximum, maximum - percentile_99),
    ]
    valid = [(origin, width) for origin, width in candidates if 0 < width < np.inf]
    best = max(valid, key=compute_gain, default=None)
    return best if best is not None and compute_gain(best) > _MIN_LOG_LIKELIHOOD_GAIN else None


def _append_arcsinh_columns(columns: Array, transforms: dict[int, ArcsinhParameters]) -> Array:
    extra = [_apply_arcsinh(columns[:, index], *pair) for index, pair in transforms.items()]
    return np.column_stack([columns, *extra])


@register("FeatureMap")
@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Standardised covariates, with an arcsinh copy of each one that has a long tail."""

    arcsinh_transforms: dict[int, ArcsinhParameters]
    standardizer: Standardizer

    @classmethod
    def fit(cls, covariates: Array) -> FeatureMap:
        transforms = {
            index: parameters
            for index, column in enumerate(covariates.T)
            if (parameters := _select_arcsinh(column)) is not None
        }
        return cls(transforms, Standardizer.fit(_append_arcsinh_columns(covariates, transforms)))

    def transform(self, covariates: Array) -> Array:
        columns = _append_arcsinh_columns(covariates, self.arcsinh_transforms)
        return self.standardizer.transform(columns)
