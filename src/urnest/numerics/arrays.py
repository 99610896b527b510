"""Array helpers used by several packages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from urnest.numerics.jit import Array


def safe_log(values: Array) -> Array:
    """The logarithm, with no warning at zero."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def concatenate_values(arrays: Sequence[Array]) -> Array:
    """Concatenate without turning numbers into text or text into fixed-width strings."""
    if any(array.dtype.kind not in "biuf" for array in arrays):
        arrays = [array.astype(object) for array in arrays]
    return np.concatenate(arrays)


def ensure_capacity(array: Array, size: int) -> Array:
    """`array` with capacity for `size` rows. Doubling makes appending amortised O(1)."""
    if size <= len(array):
        return array
    added_rows = max(size - len(array), len(array))
    return np.concatenate([array, np.zeros((added_rows, *array.shape[1:]), array.dtype)])


def unwrap_scalar(values: Any) -> Any:
    """Convert a zero-dimensional array to a Python scalar."""
    array = np.asarray(values)
    return array.item() if array.ndim == 0 else array


def to_row_list(values: Array) -> list[Any]:
    """Rows as users' functions get them: Python scalars, labels, or one-dimensional arrays."""
    return values.tolist() if values.ndim == 1 else list(values)


def sample_by_component(
    component_indices: Array, sample_paths: Callable[[int, int], Array]
) -> Array:
    """A path for each of `component_indices`, from `sample_paths(component_index, path_count)`."""
    components, path_counts = np.unique(component_indices, return_counts=True)
    paths = list(map(sample_paths, components.tolist(), path_counts.tolist(), strict=True))
    if len(paths) == 1:
        return paths[0]
    order = np.argsort(component_indices, kind="stable")
    return concatenate_values(paths)[np.argsort(order)]


def as_object_array(items: Iterable[Any]) -> Array:
    """An array with one Python object an element, tuples included."""
    return np.fromiter(items, object)


def as_float_array(values: Array) -> Array:
    """The one array type that loops are compiled for: contiguous, writable float64."""
    array = np.asarray(values, np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def as_float_vector(values: Array) -> Array:
    return as_float_array(values).reshape(-1)
