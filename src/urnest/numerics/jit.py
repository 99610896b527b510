"""Numba decorators with the package's compiler options."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, reduce, wraps
from types import FunctionType, SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

from urnest.numerics.cache import CheckedFunctionCache

Array = NDArray[Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Python's versions of these raise outside their domains, where compiled code gives inf or NaN.
_IEEE_FUNCTIONS = ("exp", "expm1", "log", "log1p", "sqrt", "sinh", "cosh")
_IEEE_MATH = SimpleNamespace(vars(math) | {name: getattr(np, name) for name in _IEEE_FUNCTIONS})


def _convert_to_numpy(value: Any) -> Any:
    if type(value) is int:
        return np.int64(value)
    return np.float64(value) if type(value) is float else value


def _interpret(function: Callable[..., Any]) -> Any:
    """For NUMBA_DISABLE_JIT=1: run `function` in Python with the arithmetic of compiled code.

    That is 64-bit integers that wrap around, and IEEE floats that neither raise nor warn.
    """

    @cache  # on the first call, when the function's module has defined all its globals
    def bind_ieee_math() -> Callable[..., Any]:
        namespace = function.__globals__ | {"math": _IEEE_MATH}
        return FunctionType(
            function.__code__, namespace, None, function.__defaults__, function.__closure__
        )

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return bind_ieee_math()(*map(_convert_to_numpy, arguments))

    call.py_func = function  # type: ignore[attr-defined]
    return call


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a scalar formula that is inlined into loops, so that they can vectorise."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _interpret(function))
    options = {"forceinline": True, "no_cpython_wrapper": True, "fastmath": {"contract"}}
    return cast(Function, numba.njit(function, **options, **_OPTIONS))


def _compile_with_cache[Function: Callable[..., Any]](
    function: Function, fastmath: set[str]
) -> Function:
    if numba.config.DISABLE_JIT:
        return cast(Function, _interpret(function))
    compiled = numba.njit(function, fastmath=fastmath, **_OPTIONS)
    with suppress(RuntimeError):  # without a writable cache directory, each process recompiles
        compiled._cache = CheckedFunctionCache(function)
    return cast(Function, compiled)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop over validated arrays, and cache it on disk."""
    return _compile_with_cache(function, {"contract"})


def jit_reassociate[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit`, but the compiler may reorder floating-point sums."""
    return _compile_with_cache(function, {"contract", "reassoc", "nsz"})


@intrinsic  # type: ignore[untyped-decorator]
def _emit_polynomial(_context: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule on a tuple, highest power first, unrolled so that callers vectorise."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result = builder.extract_value(arguments[0], 0)
        for k in range(1, len(coefficients)):
            result = builder.fmul(result, arguments[1], flags=["contract"])
            result = builder.fadd(
                result, builder.extract_value(arguments[0], k), flags=["contract"]
            )
        return result

    return x(coefficients, x), emit


def _interpret_polynomial(coefficients: Any, x: Any) -> Any:
    return reduce(lambda result, coefficient: result * x + coefficient, coefficients)


evaluate_polynomial: Any = _interpret_polynomial if numba.config.DISABLE_JIT else _emit_polynomial


class _FirstRunNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run. Numba sends this event only on a cache miss."""

    _is_shown = False

    def on_start(self, compile_event: Any) -> None:
        module = compile_event.data["dispatcher"].py_func.__module__ or ""
        if not self._is_shown and module.startswith("urnest."):
            self._is_shown = True
            print("urnest: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())
