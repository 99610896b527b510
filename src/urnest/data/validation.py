"""Validation of numeric arguments and of allocation sizes."""

import math
import numbers
from typing import Any

import numpy as np

from urnest.errors import InputError
from urnest.numerics.jit import Array

MAX_ARRAY_SIZE = 250_000_000
"""The largest array that one call may build: 2 GB of float64."""


def check_allocation_size(size: float, description: str) -> None:
    """Refuse an array of more than `MAX_ARRAY_SIZE` elements; `description` names its purpose."""
    if size > MAX_ARRAY_SIZE:
        raise InputError(
            f"{description} needs {size:,.0f} numbers, and the limit is {MAX_ARRAY_SIZE:,}; "
            "ask for less at a time"
        )


def validate_integer(value: Any, name: str, minimum: int = 1) -> int:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and minimum <= value < math.inf and value == int(value)):
        raise InputError(f"{name} is {value!r}; it must be a whole number from {minimum} up")
    return int(value)


def validate_real(
    value: Any, name: str, low: float, high: float = math.inf, brackets: str = "()"
) -> float:
    """`value` as a float, if it lies in the interval whose brackets are `ends`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        is_closed_endpoint = (number == low and brackets[0] == "[") or (
            number == high and brackets[1] == "]"
        )
        if low < number < high or is_closed_endpoint:
            return number
    raise InputError(
        f"{name} is {value!r}; it must be a number in {brackets[0]}{low:g}, {high:g}{brackets[1]}"
    )


def validate_probabilities(levels: Any) -> Array:
    array = np.asarray(levels, np.float64)
    is_valid = (array >= 0) & (array <= 1)
    if not is_valid.all():
        raise InputError(f"the level {array[~is_valid].flat[0]:g} is not a probability from 0 to 1")
    return array
