"""Named state for compiled code: one NumPy record, which Numba takes as a single argument.

Python holds the record in an array of length 1, because Numba unboxes an array much faster than a
record scalar. Both Python and compiled code read its fields as attributes of `records[0]`.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np

from urnest.core.state import check_saved_shape, check_saved_type
from urnest.errors import InputError
from urnest.numerics.jit import Array, jit

type Record = Any
"""A `numpy.record`, whose fields a type checker cannot see."""
type Fields = tuple[tuple[Any, ...], ...]
"""The name, the type and, for an array, the length of each field."""

HASH_MASK = 2**52 - 1
"""A record's hash of its data has 52 bits, so that a float holds it exactly."""


def create_dtype(fields: Fields) -> np.dtype[Any]:
    """Return the aligned record type with these fields."""
    return np.dtype((np.record, np.dtype(list(fields), align=True)))


def copy_records(records: Array) -> Array:
    """Copy as bytes: NumPy copies a record field by field, which takes twice as long."""
    return records.view(np.uint8).copy().view(records.dtype)


def export_fields(records: Array, fields: Fields, length: int | None = None) -> dict[str, Any]:
    """Return `fields` as Python scalars, and as views of the first `length` entries of arrays."""
    return {
        name: records[name][0, :length] if shape else records[name].item()
        for name, _, *shape in fields
    }


def restore_fields(
    records: Array, fields: Fields, saved: dict[str, Any], length: int | None = None
) -> None:
    """Validate the result of `export_fields`, and copy it into `records`."""
    for name, initial in export_fields(records, fields, length).items():
        value = saved[name]
        check_saved_type(name, value, initial)
        if isinstance(initial, np.ndarray):
            check_saved_shape(name, value, initial.shape)
            initial[:] = value
        elif type(value) is int and not 0 <= value < 2**63:
            raise InputError(f"invalid state: {name} is {value}, expected 0 to 2**63 - 1")
        else:
            records[name] = value


def jit_without_allocation[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit`, for a short function that allocates nothing.

    It keeps the GIL and counts no references to its arrays, which saves 40% of a call's cost.
    """
    compiled: Any = jit(function)
    if not numba.config.DISABLE_JIT:
        compiled.targetoptions.update(nogil=False, _nrt=False)
    return compiled


def compile_entry_point[Function: Callable[..., Any]](
    function: Function, example_arguments: Iterable[Any]
) -> Function:
    """Return the machine code of a compiled function, for arguments of exactly these types.

    A call to it skips Numba's type dispatch, which takes longer than the update for one label.
    """
    if numba.config.DISABLE_JIT:
        return function
    dispatcher: Any = function
    return dispatcher.compile(tuple(map(numba.typeof, example_arguments)))
