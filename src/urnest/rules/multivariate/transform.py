"""A transform of each column towards normality."""

from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array

_LINEAR_WIDTH = 1e4
"""At this width, arcsinh is linear over the range of a standardised column."""
_MAX_FIT_ROW_COUNT = 2000
_NONLINEAR_PENALTY = 2.0
"""In nats, for the two parameters of a nonlinear transform."""
_CENTRAL_WIDTHS = (0.3, 0.7, 1.5)
"""Widths for an origin at a quartile, in interquartile ranges. These shorten both tails."""
_OUTER_OFFSETS = (0, 0.15, 0.5, 1.5)
"""Origins beyond an extreme, in its distances from the median. These act like a logarithm."""


def _list_nonlinear_candidates(column: Array) -> list[tuple[float, float]]:
    """Return pairs of an origin and a positive width."""
    low, median, high = np.quantile(column, [0.25, 0.5, 0.75])
    candidates = [
        (origin, ratio * (high - low))
        for origin in (low, median, high)
        for ratio in _CENTRAL_WIDTHS
    ]
    candidates += [
        (extreme + (extreme - median) * offset, abs(extreme - median) * (offset + 0.1) / 2)
        for extreme in (column.min(), column.max())
        for offset in _OUTER_OFFSETS
    ]
    return [(origin, width) for origin, width in candidates if width > 0]


def _fit_column(column: Array, is_transformable: bool) -> tuple[float, float, float, float]:
    """Return the origin, width, shift and scale that maximise the penalised normal likelihood."""
    candidates = [(0.0, _LINEAR_WIDTH)]
    if is_transformable:
        candidates += _list_nonlinear_candidates(column)
    origins, widths = np.array(candidates).T[:, :, None]
    arguments = (column - origins) / widths
    values = np.arcsinh(arguments)
    log_jacobians = -np.log(widths * np.hypot(1, arguments)).sum(axis=1)
    log_likelihoods = log_jacobians - len(column) * np.log(values.std(axis=1) + 1e-300)
    log_likelihoods[1:] -= _NONLINEAR_PENALTY
    best = int(np.argmax(log_likelihoods))
    return *candidates[best], values[best].mean(), values[best].std() or 1 / _LINEAR_WIDTH


@register("ArcsinhTransform")
@dataclass(frozen=True, eq=False)
class ArcsinhTransform:
    """Johnson's family, (arcsinh((x − origin) / width) − shift) / scale, for each column.

    It ranges from linear, through logarithmic, to the inverse of two heavy tails.
    """

    origin: Array
    width: Array
    shift: Array
    scale: Array

    @classmethod
    def fit(cls, rows: Array, is_transformable: Array) -> ArcsinhTransform:
        """Fit standardised rows. A column that is not transformable gets a linear map."""
        columns = rows[:: len(rows) // _MAX_FIT_ROW_COUNT + 1].T
        return cls(*np.array(list(map(_fit_column, columns, is_transformable, strict=True))).T)

    def select_columns(self, mask: Array) -> ArcsinhTransform:
        return ArcsinhTransform(
            self.origin[mask], self.width[mask], self.shift[mask], self.scale[mask]
        )

    def apply(self, rows: Array) -> tuple[Array, Array]:
        """Return the transformed rows, and the log Jacobian at each."""
        arguments = (rows - self.origin) / self.width
        log_jacobians = -np.log(self.width * self.scale * np.hypot(1, arguments)).sum(axis=1)
        return (np.arcsinh(arguments) - self.shift) / self.scale, log_jacobians

    def invert(self, values: Array) -> Array:
        arguments = (values * self.scale + self.shift).clip(-600, 600)  # sinh overflows at 710
        return self.origin + self.width * np.sinh(arguments)
