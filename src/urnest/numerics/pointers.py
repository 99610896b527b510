"""Addresses as arguments of compiled code, for calls too short to pay for unboxing an array."""

import ctypes
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


@intrinsic  # type: ignore[untyped-decorator]
def _emit_view(_context: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """As `numba.carray`, which does not compile without reference counting."""
    array_type = numba.types.Array(dtype.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        item_type = context.get_data_type(array_type.dtype)
        item_size = context.get_constant(numba.intp, context.get_abi_sizeof(item_type))
        lengths = cgutils.unpack_tuple(builder, arguments[1])
        strides = [item_size]
        for length in reversed(lengths[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(arguments[0], array.data.type)
        populate_array(array, data, lengths, strides, item_size, meminfo=None)
        return array._getvalue()

    return array_type(address, shape, dtype), emit


def _interpret_view(address: int, shape: tuple[int, ...], dtype: Any) -> Any:
    return numba.carray(ctypes.c_void_p(int(address)), shape, dtype)


view_address: Any = _interpret_view if numba.config.DISABLE_JIT else _emit_view
"""Return the C-ordered array at `address` with `shape` and `dtype`. Its owner must outlive it."""
