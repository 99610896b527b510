"""Expectations under each draw of a random measure."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array
from urnest.posterior.draws import create_undefined_error


def as_numeric_columns(values: Array) -> Array:
    """`values` as a float64 matrix with one row for each value. Raise for labels."""
    if values.dtype.kind not in "biuf":
        raise InputTypeError(
            "a mean or variance needs numbers; for labels, use pmf, expect or apply"
        )
    return values.reshape(len(values), -1).astype(np.float64, copy=False)


def compute_mean_directions(measures: RandomMeasures, period: float) -> Array:
    """The circular mean of each draw, from −`period`/2 to `period`/2."""
    frequency = 2 * math.pi / period
    means = measures.expect(
        lambda angles: np.column_stack([np.cos(frequency * angles), np.sin(frequency * angles)])
    )
    return np.angle(means[:, 0] + 1j * means[:, 1]) * period / (2 * math.pi)


def compute_scaled_variances(
    measures: RandomMeasures, reference: RandomMeasures
) -> tuple[Array, Array]:
    """Each draw's variance divided by scale², and a scale that keeps the squares in range.

    The centre and the scale come from `reference`, so that all its parts round alike.
    """
    values, weights = reference.get_atoms(0)
    columns = as_numeric_columns(values)
    center = weights @ columns
    scale = np.abs(columns - center).max(axis=0)
    if not scale.all():  # the first draw is a point mass, but the others may not be
        scale = reference.expect(lambda x: np.abs(as_numeric_columns(x) - center)).max(axis=0)
        scale = np.where(scale > 0, scale, 1.0)

    def compute_powers(values: Array) -> Array:
        deviations = (as_numeric_columns(values) - center) / scale
        return np.hstack([deviations, deviations**2])

    first_moments, second_moments = np.split(measures.expect(compute_powers), 2, axis=1)
    return np.maximum(second_moments - first_moments**2, 0.0), scale


def compute_expectations(
    measures: RandomMeasures, function: Callable[[Any], Any], is_vectorized: bool
) -> Array:
    """The mean of a user's function in each draw, of shape (draw_count, *result_shape)."""
    result_shape: tuple[int, ...] = ()

    def compute_columns(values: Array) -> Array:
        nonlocal result_shape
        with np.errstate(all="ignore"):
            results = np.asarray(function(values)) if is_vectorized else _map_rows(function, values)
        if results.shape[:1] != (len(values),):
            raise InputError(f"the function gave shape {results.shape} for {len(values)} values")
        if results.dtype.kind == "c" or not np.isfinite(results := results.astype(float)).all():
            raise create_undefined_error("the function's mean")
        result_shape = results.shape[1:]
        return results.reshape(len(values), -1)

    means = measures.expect(compute_columns)
    return means.reshape(measures.draw_count, *result_shape)


def _map_rows(function: Callable[[Any], Any], values: Array) -> Array:
    try:
        return np.array([function(value) for value in to_row_list(values)])
    except (ValueError, ArithmeticError) as error:
        raise create_undefined_error(f"the function's mean ({error})") from error
