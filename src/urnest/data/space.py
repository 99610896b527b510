"""The space of one observation: a label, a number or a vector."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from urnest.data.conversion import (
    NUMBER_TYPES,
    as_array,
    convert_items,
    find_missing_rows,
    get_column_names,
    get_named_columns,
    is_container,
    stack_arrays,
)
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array


@dataclass(frozen=True)
class Space:
    """What one observation is: a label, a number, or a vector of numbers."""

    is_numeric: bool
    shape: tuple[int, ...] = ()
    names: tuple[str, ...] | None = field(default=None, compare=False)
    """The names of a vector's columns, by which a dataframe's are matched."""

    def parse_rows(self, data: Any) -> tuple[Array, tuple[int, ...]]:
        """One row for each observation, and the shape in which the user arranged them."""
        if self.names is not None:
            data = _select_columns(data, self.names)
        if self.is_numeric:
            array = _as_numbers(as_array(list(data) if isinstance(data, tuple) else data))
        elif is_container(data) or isinstance(data, Sized):
            array = as_array(data, keep_integers=True, keep_text=True)
        else:  # any hashable object can be a label
            array = convert_items([data]).reshape(())
        input_shape = array.shape[: array.ndim - len(self.shape)]
        if array.size and input_shape + self.shape != array.shape:
            raise InputError(
                f"the data have shape {array.shape}, but one observation has shape {self.shape}"
            )
        return array.reshape((-1, *self.shape)), input_shape if array.size else (0,)

    def describe_column(self, predicate: Callable[[Array], Array], rows: Array) -> str:
        """For error messages, the first column of a vector in which `predicate` holds."""
        if not self.shape:
            return ""
        column_index = np.argwhere(predicate(rows))[0, 1]
        return f" in column {self.names[column_index] if self.names else int(column_index)!r}"

    def parse_points(self, data: Any) -> tuple[Array, tuple[int, ...]]:
        """As `parse_rows`, for the points at which a distribution is evaluated."""
        rows, input_shape = self.parse_rows(data)
        if find_missing_rows(rows).any():
            raise InputError("a point to evaluate is missing (NaN or None)")
        return rows, input_shape


NUMBERS = Space(is_numeric=True)
LABELS = Space(is_numeric=False)


def _select_columns(data: Any, names: tuple[str, ...]) -> Any:
    """The columns `names` of a table, a dict or a pandas row; unnamed data are unchanged."""
    if (table_names := get_column_names(data)) is not None:
        if missing_names := [name for name in names if name not in table_names]:
            raise InputError(f"the table has no column {missing_names[0]!r}")
        columns = get_named_columns(data)
        return stack_arrays([columns[name] for name in names]).T.copy()
    if hasattr(data, "keys") and set(names) <= set(data.keys()):
        return np.transpose([data[name] for name in names])
    return data


def _as_numbers(array: Array) -> Array:
    if array.dtype.kind == "O" and array.size and all(type(row) is tuple for row in array.flat):
        array = as_array([list(row) for row in array.flat])
    if array.dtype.kind not in "biuf":
        for index, item in enumerate(array.flat):
            if item is not None and (array.dtype.kind != "O" or not isinstance(item, NUMBER_TYPES)):
                invalid_value = item.item() if isinstance(item, np.str_) else item
                raise InputTypeError(f"expected numbers, but item {index} is {invalid_value!r}")
    try:
        return array.astype(np.float64, copy=False)
    except OverflowError:
        raise InputError("an integer exceeds the float64 range; rescale the data") from None
