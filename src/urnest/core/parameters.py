"""Private copies of the parameters of rules, kernels, schedules and acceptances."""

import copy
from collections.abc import Mapping, MutableSequence, Set, ValuesView
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from urnest.errors import InputTypeError


class Component:
    """A kernel, schedule or acceptance. A rule keeps a deep copy of a user-defined one."""


def freeze_fields(instance: Any) -> None:
    """Replace each field of a frozen dataclass with a value that the caller cannot mutate."""
    for field in fields(instance):
        object.__setattr__(instance, field.name, freeze_value(getattr(instance, field.name)))


def freeze_value(value: Any) -> Any:
    """An immutable or private equivalent of `value`. Functions and labels are kept by reference."""
    if isinstance(value, type | np.generic):
        return value
    if isinstance(value, Mapping):
        return frozendict({freeze_value(key): freeze_value(item) for key, item in value.items()})
    if type(value) is tuple or isinstance(value, MutableSequence | ValuesView):
        return tuple(map(freeze_value, value))
    if isinstance(value, Set):
        return frozenset(value)
    if hasattr(value, "__array__"):
        return freeze_value(np.asarray(value).tolist())
    if hasattr(value, "get_distribution") and hasattr(
        value, "update"
    ):  # a predictive that serves as a base
        return value.get_distribution()
    return _copy_object(value) if _has_mutable_state(value) else value


def _has_mutable_state(value: Any) -> bool:
    package = type(value).__module__.partition(".")[0]
    if package == "urnest":
        return False
    # SciPy's new-style distributions have `icdf`, and their parameters are read-only.
    is_distribution = hasattr(value, "rvs") or (hasattr(value, "icdf") and package != "scipy")
    return is_distribution or isinstance(value, Component)


def _copy_object(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError as error:
        raise InputTypeError(
            f"a rule keeps its own copy of each parameter, and {type(value).__name__} cannot be "
            f"copied ({error}); define its __deepcopy__"
        ) from error


def are_equal(first: Any, second: Any) -> bool:
    """Equality by value, also for the copies of `freeze_value`, which `==` compares by identity."""
    if first is second:
        return True
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if type(first) is not type(second):
        return bool(first == second)
    if isinstance(first, np.random.RandomState | np.random.Generator):
        return True  # every sample is drawn from an explicit generator
    if isinstance(first, Mapping):
        return are_equal(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(are_equal, first, second, strict=True))
    if is_dataclass(first):
        return all(
            are_equal(getattr(first, f.name), getattr(second, f.name)) for f in fields(first)
        )
    if hasattr(first, "whiten"):  # the `stats.Covariance` inside a multivariate normal
        return np.array_equal(first.covariance, second.covariance)
    if _has_mutable_state(first):
        return are_equal(first.__getstate__(), second.__getstate__())
    return bool(first == second)
