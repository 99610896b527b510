"""Conversion of users' containers to NumPy arrays, without changing any value."""

import datetime
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any

import numpy as np
lazy import narwhals as nw

from urnest.data.dask_strings import restore_object_columns
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array

NUMBER_TYPES = (numbers.Real, np.bool_, Decimal)
SCALAR_TYPES = (
    *(numbers.Number, np.generic, NoneType, str, bytes, tuple, frozenset, Enum),
    *(datetime.date, datetime.time, datetime.timedelta),
)
_MAX_EXACT_INTEGER = 2**53


def _is_missing(item: Any) -> bool:
    if item is None:
        return True
    is_unequal = item != item
    if isinstance(is_unequal, bool | np.bool_):
        return bool(is_unequal)
    return is_unequal is item  # pandas.NA propagates through comparisons


def is_numeric(array: Array) -> bool:
    """Whether every value that is not missing is a number or a boolean."""
    if array.dtype.kind != "O":
        return array.dtype.kind in "biuf"
    return all(item is None or isinstance(item, NUMBER_TYPES) for item in array.flat)


def _is_large_integer(item: Any) -> bool:
    """Whether `item` is an integer that float64 may not represent exactly."""
    if not isinstance(item, numbers.Integral | Decimal):
        return False
    return _MAX_EXACT_INTEGER <= abs(item) < math.inf and item == int(item)  # type: ignore[operator]


def _convert_numbers(items: list[Any], keep_integers: bool) -> Array:
    """Convert numbers and None to the narrowest array that changes no value."""
    types = set(map(type, items))
    has_missing = NoneType in types
    types.discard(NoneType)
    if types and types <= {bool, np.bool_}:
        if not has_missing:
            return np.array(items, bool)
        return as_object_array(None if item is None else bool(item) for item in items)
    is_integral = bool(types) and all(
        issubclass(item_type, numbers.Integral) for item_type in types
    )
    if is_integral and not has_missing and (array := np.array(items)).dtype.kind in "iu":
        return array
    if is_integral and keep_integers:
        return as_object_array(None if item is None else int(item) for item in items)
    with suppress(OverflowError):
        array = np.array(items, np.float64)
        large_indices = np.flatnonzero(np.abs(array) >= _MAX_EXACT_INTEGER)
        if not any(_is_large_integer(items[index]) for index in large_indices):
            return array
    exact = [item if item is None else _to_exact_number(item) for item in items]
    if not has_missing and (array := np.array(exact)).dtype.kind in "iu":
        return array
    return as_object_array(exact)


def _to_exact_number(item: Any) -> int | float:
    is_integer = isinstance(item, numbers.Integral) or (
        isinstance(item, Decimal) and item.is_finite() and item == int(item)
    )
    return int(item) if is_integer else float(item)


def stack_arrays(arrays: list[Array]) -> Array:
    """Stack arrays of one shape, without casting numbers to text."""
    if len({array.shape for array in arrays}) > 1:
        raise InputError("the rows differ in length; give each observation the same shape")
    dtype_kinds = {array.dtype.kind for array in arrays}
    if dtype_kinds <= set("biuf") or (len(dtype_kinds) == 1 and dtype_kinds != {"O"}):
        return np.array(arrays)
    items = convert_items([item for array in arrays for item in array.ravel().tolist()])
    return items.reshape(len(arrays), *arrays[0].shape, *items.shape[1:])


def _unwrap_scalar(item: Any) -> Any:
    """The Python value of an Arrow scalar or a zero-dimensional array."""
    if hasattr(item, "as_py"):
        return item.as_py()
    return np.asanyarray(item).tolist() if getattr(item, "shape", None) == () else item


def _is_array_type(item_type: type) -> bool:
    return issubclass(item_type, list) or (
        hasattr(item_type, "__array__") and not issubclass(item_type, np.generic)
    )


def convert_items(items: list[Any], keep_integers: bool = False) -> Array:
    """`as_array` of a list, each of whose items is a scalar or a row."""
    types = set(map(type, items))
    if all(issubclass(item_type, float | np.floating) for item_type in types):
        return np.array(items)
    if types == {str}:
        return as_object_array(items)
    if any(_is_array_type(item_type) or hasattr(item_type, "as_py") for item_type in types):
        items = list(map(_unwrap_scalar, items))
        types = set(map(type, items))
    if any(map(_is_array_type, types)):
        return stack_arrays([as_array(item) for item in items])
    if not types <= {int, bool, str, NoneType}:
        is_missing = math.isnan if types == {int, float} else _is_missing
        items = [None if type(item) is not int and is_missing(item) else item for item in items]
        types = set(map(type, items))
    if types - {NoneType} == {np.timedelta64}:  # a subclass of NumPy's integer
        return np.array(items, "timedelta64")
    if all(issubclass(item_type, NUMBER_TYPES) for item_type in types - {NoneType}):
        return _convert_numbers(items, keep_integers)
    if np.str_ in types:
        items = [str(item) if isinstance(item, np.str_) else item for item in items]
    return as_object_array(items)


def _convert_column(column: Any, keep_integers: bool = False) -> Array:
    dtype = column.dtype
    is_native_integer = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    is_native = is_native_integer or dtype.is_float() or dtype == nw.Boolean
    if is_native and not column.null_count():
        return as_array(column.to_numpy())
    is_castable = is_native_integer and not (keep_integers or _has_large_integers(column))
    if is_castable or dtype.is_float() or dtype == nw.Decimal:
        # A direct cast from Decimal is not correctly rounded; parsing its digits is.
        source = column.cast(nw.String) if dtype == nw.Decimal else column
        array = np.asarray(source.cast(nw.Float64).fill_null(math.nan).to_numpy(), np.float64)
        if dtype != nw.Decimal or not (np.abs(array) >= _MAX_EXACT_INTEGER).any():
            return array
    return convert_items(column.to_list(), keep_integers)


def _has_large_integers(column: Any) -> bool:
    present = column.drop_nulls()
    return len(present) > 0 and max(-int(present.min()), int(present.max())) >= _MAX_EXACT_INTEGER


def _convert_ndarray(data: Array, keep_integers: bool) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        if not np.ma.is_masked(data):
            data = data.data
        elif data.dtype.kind in "fmM":
            return np.asarray(data.filled(np.array(None).astype(data.dtype).flat[0]))
        else:
            data = np.where(np.ma.getmaskarray(data), None, data.data.astype(object))  # type: ignore[call-overload]
    if data.dtype.kind not in "OT":
        return np.asarray(data)
    items = convert_items(np.asarray(data).ravel().tolist(), keep_integers)
    return items.reshape(data.shape + items.shape[1:])


def is_container(data: Any) -> bool:
    if isinstance(data, SCALAR_TYPES):
        return False
    return isinstance(data, Iterable) or hasattr(data, "__array__")


def create_unsupported_type_error(data: Any) -> InputTypeError:
    return InputTypeError(
        f"data of type {type(data).__name__} are not supported; pass a list, an array, a series "
        "or a dataframe"
    )


def is_dask_collection(data: Any) -> bool:
    """Whether `data` is a Dask dataframe or series. It does not import Dask."""
    return type(data).__module__.startswith("dask.dataframe")


def _compute_if_lazy(data: Any, keep_text: bool = False) -> Any:
    return restore_object_columns(data, keep_text).compute() if is_dask_collection(data) else data


def as_array(data: Any, *, keep_integers: bool = False, keep_text: bool = False) -> Array:
    """Any container as an array; one number, string or tuple has no dimensions.

    A missing value is NaN among numbers and None among objects. Booleans and integers of 2^53 or
    more become objects if a value is missing; with `keep_integers`, all integers do. Pass
    `keep_text` for labels and keys, so that Dask's strings are not parsed by their appearance.
    """
    data = _compute_if_lazy(data, keep_text)
    if isinstance(data, np.ndarray):
        return _convert_ndarray(data, keep_integers)
    if isinstance(data, Mapping | Set) and not isinstance(data, frozenset):
        raise InputTypeError(
            f"a {type(data).__name__} is not a sequence of observations; pass a list, "
            "with counts= for repetitions"
        )
    if isinstance(data, SCALAR_TYPES) or hasattr(data, "as_py") or type(data).__name__ == "NAType":
        return convert_items([data]).reshape(())
    if not is_container(data):
        raise create_unsupported_type_error(data)
    package = type(data).__module__.partition(".")[0]
    if package != "builtins":
        native = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(native, nw.Series):
            return _convert_column(native, keep_integers)
        if isinstance(native, nw.DataFrame):
            columns = [_convert_column(column, keep_integers) for column in native.iter_columns()]
            if not columns:
                raise InputError("the dataframe has no columns")
            return np.ascontiguousarray(stack_arrays(columns).swapaxes(0, 1))
        if hasattr(data, "to_pylist"):
            data = data.to_pylist()
        elif package != "pandas" and hasattr(data, "__array__"):
            # pandas' indexes and extension arrays cast to float in `__array__`, so are iterated.
            return _convert_ndarray(np.asarray(data), keep_integers)
    return convert_items(list(data), keep_integers)


def get_column_names(data: Any) -> list[str] | None:
    """The names of a dataframe's columns; None for anything else."""
    if is_dask_collection(data) and data.ndim == 1:  # a Dask series has `columns` too
        return None
    names = getattr(data, "column_names", getattr(data, "columns", None))
    return None if names is None else list(map(str, names))


def get_named_columns(
    table: Any, is_selected: Callable[[str], bool] = lambda _name: True
) -> dict[str, Array]:
    """The columns of a dataframe or a mapping. One that is not selected may have any type."""
    if isinstance(table, Mapping):
        columns = {
            str(name): np.atleast_1d(as_array(column))
            for name, column in table.items()
            if is_selected(str(name))
        }
    elif get_column_names(table) is not None:
        frame = nw.from_native(_compute_if_lazy(table), eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise create_unsupported_type_error(table)
        columns = {
            str(column.name): _convert_column(column)
            for column in frame.iter_columns()
            if is_selected(str(column.name))
        }
    else:
        raise InputTypeError("expected a dataframe, or a dict from names to columns")
    if len({column.shape for column in columns.values()}) > 1:
        raise InputError("the columns differ in length")
    return columns


def find_missing_cells(values: Array) -> Array:
    return find_missing_rows(values.ravel()).reshape(values.shape)


def find_missing_rows(values: Array) -> Array:
    """A mask of the rows that contain None, NaN or NaT."""
    if values.dtype.kind == "O":
        is_missing = np.equal(values, None)  # type: ignore[call-overload]
    elif values.dtype.kind in "fmM":
        is_missing = np.isnan(values)
    else:
        return np.zeros(len(values), bool)
    if values.ndim == 1:
        return is_missing
    if not is_missing.any():  # a reduction along short rows is far slower
        return np.zeros(len(values), bool)
    return is_missing.any(axis=tuple(range(1, values.ndim)))
