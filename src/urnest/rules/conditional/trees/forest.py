"""Trees that LightGBM fits, as plain arrays: they save as data, and predict without it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from urnest.core.registry import register
from urnest.errors import InputError
from urnest.numerics.arrays import as_float_array
from urnest.numerics.jit import Array, jit, jit_inline
from urnest.numerics.threads import run_parallel

COMMON_PARAMETERS = frozendict(
    verbose=-1,
    num_threads=1,  # its OpenMP pool does not survive a fork, so folds run on ours
    deterministic=True,
    force_col_wise=True,
    use_missing=False,
    feature_pre_filter=False,
)
_BLOCK_LENGTH = 256
_TREE_COST = 25
"""The nanoseconds for one row to pass one tree."""


@jit_inline
def _find_leaf(node: int, row: Array, features: Array, thresholds: Array, children: Array) -> int:
    while node >= 0:
        index = np.uint64(node)
        node = children[index, np.uint64(row[np.uint64(features[index])] > thresholds[index])]
    return ~node


@jit
def _fill_leaves(
    roots: Array, nodes: tuple[Array, Array, Array], rows: Array, out: Array, start: int, stop: int
) -> None:
    for first in range(start, stop, _BLOCK_LENGTH):
        for tree in range(len(roots)):
            for row in range(first, min(first + _BLOCK_LENGTH, stop)):
                out[row, tree] = _find_leaf(roots[tree], rows[row], nodes[0], nodes[1], nodes[2])


@jit
def _add_values(
    roots: Array,
    nodes: tuple[Array, Array, Array],
    values: Array,
    rows: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, _BLOCK_LENGTH):
        for tree in range(len(roots)):
            column = tree % out.shape[1]
            for row in range(first, min(first + _BLOCK_LENGTH, stop)):
                leaf = _find_leaf(roots[tree], rows[row], nodes[0], nodes[1], nodes[2])
                out[row, column] += values[leaf]


def _parse_field(text: str, name: str, dtype: Any) -> tuple[Array, Array]:
    """Return the entries of one field of all trees, and their number in each tree."""
    lines = [line.split() for line in re.findall(rf"\n{name}=(.*)", text)]
    entries = np.array([entry for line in lines for entry in line], dtype)
    return entries, np.array(list(map(len, lines)), np.int64)


@register("Forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees. A negative root or child is the complement of a leaf's index."""

    roots: Array
    features: Array
    thresholds: Array
    children: Array
    """For each node: the child up to its threshold, and the child above it."""
    leaf_values: Array

    def __post_init__(self) -> None:
        """Validate the indices, which compiled code trusts. Children follow their parents."""
        node_count = len(self.features)
        indices = np.append(self.roots, self.children)
        if not (
            self.roots.dtype == self.features.dtype == self.children.dtype == np.int32
            and self.roots.ndim == self.leaf_values.ndim == 1
            and self.features.shape == self.thresholds.shape == (node_count,)
            and self.children.shape == (node_count, 2)
            and (self.features >= 0).all()
            and ((indices < node_count) & (indices >= -len(self.leaf_values))).all()
            and ((self.children < 0) | (self.children > np.arange(node_count)[:, None])).all()
        ):
            raise InputError("invalid state: the indices of a forest do not form trees")

    @classmethod
    def from_booster(cls, booster: Any) -> Forest:
        """Convert a LightGBM model with numeric splits, up to its best iteration."""
        text = booster.model_to_string().partition("end of trees")[0]
        features, node_counts = _parse_field(text, "split_feature", np.int32)
        leaf_values, leaf_counts = _parse_field(text, "leaf_value", np.float64)
        node_offsets = node_counts.cumsum() - node_counts
        leaf_offsets = leaf_counts.cumsum() - leaf_counts
        sides = [_parse_field(text, f"{side}_child", np.int64)[0] for side in ("left", "right")]
        children = np.column_stack(sides)
        offsets = np.column_stack([node_offsets, -leaf_offsets]).repeat(node_counts, axis=0)
        children += np.where(children >= 0, offsets[:, :1], offsets[:, 1:])
        roots = np.where(node_counts > 0, node_offsets, ~leaf_offsets).astype(np.int32)
        thresholds, _ = _parse_field(text, "threshold", np.float64)
        return cls(roots, features, thresholds, children.astype(np.int32), leaf_values)

    def _prepare(self, rows: Array) -> tuple[tuple[Array, Array, Array], Array]:
        if self.features.max(initial=-1) >= rows.shape[1]:
            raise InputError("invalid state: a forest uses more features than there are")
        return (self.features, self.thresholds, self.children), as_float_array(rows)

    def find_leaves(self, rows: Array) -> Array:
        """Return the index of each row's leaf in each tree, among all leaves."""
        out = np.empty((len(rows), len(self.roots)), np.int32)
        fill = partial(_fill_leaves, self.roots, *self._prepare(rows), out)
        run_parallel(fill, len(rows), _TREE_COST * len(self.roots))
        return out

    def predict(self, rows: Array, output_count: int = 1) -> Array:
        """Return the raw scores, of shape (rows, outputs). The trees cycle through the outputs."""
        nodes, rows = self._prepare(rows)
        out = np.zeros((len(rows), output_count))
        add = partial(_add_values, self.roots, nodes, self.leaf_values, rows, out)
        run_parallel(add, len(rows), _TREE_COST * len(self.roots))
        return out


def predict_forests(forests: Sequence[Forest], rows: Array, output_count: int = 1) -> Array:
    """Return the raw scores of shape (forests, rows, outputs)."""
    return np.array([forest.predict(rows, output_count) for forest in forests])
