"""The learned bounds of the columns, at which a density is reflected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.rules.multivariate.margins import find_bounds

_MAX_REFLECTION_COUNT = 8
"""Each reflection costs one more evaluation of the density."""
_MIN_REFLECTION_MASS = 1e-3
"""The density omits a reflection with less probability."""
_MIN_OUTSIDE_RATIO = 1e-3
"""However strong the evidence for a bound, a later row may refute it."""


@register("ColumnBounds")
@dataclass(frozen=True, eq=False)
class ColumnBounds:
    """A box into which the mass beyond each side is reflected, so that it stays near that side."""

    lows: Array
    highs: Array
    reflections: Array
    """A row for each likely way to leave the box: −1 below a column's bounds, 1 above, else 0."""
    outside_ratios: Array
    """The probability that each column's bounds are false, which scales the density beyond them."""

    @classmethod
    def fit(cls, rows: Array, sample_rows: Callable[[], Array]) -> ColumnBounds | None:
        """Learn the bounds of `rows`, if any. `sample_rows` samples the unbounded density."""
        lows, highs = np.array([find_bounds(column) for column in rows.T]).T
        if np.isinf(lows).all() and np.isinf(highs).all():
            return None
        samples = sample_rows()
        sides = (samples > highs).astype(np.int64) - (samples < lows)
        reflections, counts = np.unique(sides[sides.any(axis=1)], axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")[:_MAX_REFLECTION_COUNT]
        is_likely = counts[order] >= _MIN_REFLECTION_MASS * len(samples)
        # Without bounds, all rows would be inside them only with this probability.
        likelihoods = (sides == 0).mean(axis=0) ** len(rows)
        outside_ratios = np.maximum(likelihoods / (1 + likelihoods), _MIN_OUTSIDE_RATIO)
        return cls(lows, highs, reflections[order[is_likely]], outside_ratios)

    def find_outside(self, rows: Array) -> Array:
        """Return a mask of the rows that are beyond a bound."""
        is_outside: Array = ((rows < self.lows) | (rows > self.highs)).any(axis=1)
        return is_outside

    def reflect_rows(self, rows: Array) -> Array:
        """Reflect each value at the bounds of its column until it is within them."""
        rows = rows.copy()
        for column, low, high in zip(rows.T, self.lows, self.highs, strict=True):
            is_outside = (column < low) | (column > high)
            values = column[is_outside]
            if np.isfinite(width := high - low):
                values = high - np.abs((values - low) % (2 * width) - width)
            else:
                bound = low if np.isfinite(low) else high
                values = bound + (bound - values)
            column[is_outside] = values.clip(low, high)
        return rows

    def reflect_logpdf(self, logpdf: Callable[[Array], Array], points: Array) -> Array:
        """Return the log density with reflections, from the unbounded `logpdf`."""
        log_densities = logpdf(points)
        is_outside = self.find_outside(points)
        # A coordinate on a bound is its own image, so it doubles every term.
        is_on_bound = (points == self.lows) | (points == self.highs)
        for sides in self.reflections:
            columns = np.flatnonzero(sides)
            indices = np.flatnonzero(~is_outside & ~is_on_bound[:, columns].any(axis=1))
            bounds = np.where(sides > 0, self.highs, self.lows)[columns]
            images = points[indices]
            images[:, columns] = bounds + (bounds - images[:, columns])
            log_terms = logpdf(images) + np.log1p(-self.outside_ratios[columns].prod())
            log_densities[indices] = np.logaddexp(log_densities[indices], log_terms)
        log_densities += is_on_bound @ np.log(2 - self.outside_ratios)
        log_densities += ((points < self.lows) | (points > self.highs)) @ np.log(
            self.outside_ratios
        )
        return log_densities
