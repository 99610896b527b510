"""The support of numbers: bounds, or a circle for angles."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from urnest.data.validation import validate_real
from urnest.errors import ImpossibleObservation, InputError
from urnest.numerics.jit import Array


@dataclass(frozen=True)
class Circle:
    """Declares, as `support=`, that values are angles or times of day with this period.

    "degrees" and "radians" stand for `Circle(360)` and `Circle(2π)`.

    Parameters
    ----------
    period : float
        The circumference, such as 24 for hours of the day. It must be positive.

    Examples
    --------
    >>> import urnest as ur
    >>> predictive = ur.fit([23.5, 0.25, 23.75, 0.5], support=ur.Circle(24))
    >>> bool(predictive.pdf(0.0) > predictive.pdf(12.0))
    True
    """

    period: float

    def __post_init__(self) -> None:
        validate_real(self.period, "the period", 0)


def wrap_angles(angles: Array, start: float, period: float) -> Array:
    """Reduce `angles` modulo `period` to [`start`, `start + period`]."""
    is_outside = np.isfinite(angles) & ((angles < start) | (angles > start + period))
    return np.where(is_outside, start + (np.where(is_outside, angles, 0) - start) % period, angles)


Support = tuple[float | None, float | None] | Circle | Literal["degrees", "radians"] | None

_MAX_COUNT = 2**50
"""Up to this, float64 resolves fractions of the cell [count, count + 1)."""
_NAMED_CIRCLES = frozendict(degrees=Circle(360), radians=Circle(2 * math.pi))


def parse_support(support: Support) -> tuple[float, float, float | None]:
    """The lower bound, the upper bound and the period."""
    if isinstance(support, str):
        support = _NAMED_CIRCLES.get(support, support)
    if support is None:
        return -math.inf, math.inf, None
    if isinstance(support, Circle):
        return -math.inf, math.inf, float(support.period)
    if isinstance(support, str) or np.array(support, object).shape != (2,):
        raise InputError(
            f"support is {support!r}; it must be (low, high), with None for no bound, or for "
            "angles 'degrees', 'radians' or Circle(period)"
        )
    low, high = support
    low = (
        -math.inf
        if low is None
        else validate_real(low, "the support's low end", -math.inf, brackets="[)")
    )
    high = (
        math.inf
        if high is None
        else validate_real(high, "the support's high end", low, brackets="(]")
    )
    return low, high, None


def check_bounds(values: Array, low: float, high: float) -> None:
    if values.min() < low or values.max() > high:
        index = int(np.argmax((values < low) | (values > high)))
        raise ImpossibleObservation(
            f"observation {index}, {values[index]:g}, is outside the support [{low:g}, {high:g}]",
            index,
        )


def check_counts(values: Array) -> None:
    is_invalid = (values != np.floor(values)) | (values < 0) | (values > _MAX_COUNT)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"observation {index}, {values[index]:g}, is not a count from 0 to 2^50; "
            "for other numbers, use fit(data, kind='measurements')"
        )
