"""An urn of out-of-fold residuals, whose partition kernel is a random forest.

A new row draws from the residuals of the training rows that share its leaves, so the scale and the
shape of the noise, and the probabilities of atoms, change with the covariates.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
lazy import lightgbm

from urnest.core.registry import register
from urnest.core.state import check_saved_shape
from urnest.numerics.jit import Array, jit
from urnest.numerics.special import normal_cdf
from urnest.numerics.threads import run_parallel
from urnest.rules.conditional.trees.forest import COMMON_PARAMETERS, Forest

# The constants below were set on the development tables of bench/regression.py.
_PARAMETERS = frozendict(
    objective="l2",
    boosting="rf",
    bagging_fraction=0.5,
    bagging_freq=1,
    feature_fraction_bynode=0.4,
    num_leaves=128,
    min_data_in_leaf=25,
    max_bin=63,
)
_TREE_COUNT = 30
_MAX_SIZE_FACTOR = 2.0
"""Splits count residuals up to this multiple of their 99% quantile, so an outlier takes none."""
_MAX_ROW_COUNT = 100_000
_MAX_BIN_COUNT = 64
_ROWS_PER_BIN = 12
_SMOOTHING_WIDTH = 0.025
"""The standard deviation, in probability, of the kernel that smooths each leaf's histogram."""
_BASE_COUNT = 1.0
"""The weight in each leaf, in rows, of all the residuals."""
_TAIL_FACTORS = np.array([0.25, 1.0, 3.0])
_TAIL_COUNTS = np.array([0.4, 0.08, 0.02])
"""The rows' worth of mass in each bin beyond an extreme, which ends at that factor of the tail."""


@jit
def _average_rows(table: Array, leaves: Array, out: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        for leaf in leaves[row]:
            for column in range(table.shape[1]):
                out[row, column] += table[leaf, column]
        for column in range(table.shape[1]):
            out[row, column] /= leaves.shape[1]


def _compute_edges(residuals: Array) -> Array:
    """Return strictly increasing edges at quantiles, which are closer in the tails, and beyond."""
    bin_count = min(max(len(residuals) // _ROWS_PER_BIN, 4), _MAX_BIN_COUNT)
    levels = (1 - np.cos(np.linspace(0, np.pi, bin_count + 1))) / 4 + np.linspace(
        0, 0.5, bin_count + 1
    )
    outer = np.geomspace(1 / len(residuals), max(levels[1], 1 / len(residuals)), 4)[1:-1]
    edges = np.quantile(residuals, np.unique(np.concatenate([levels, outer, 1 - outer]).clip(0, 1)))
    margin = 1e-5 * np.median(np.abs(edges)) + 1e-13 * np.abs(edges).max() + 1e-9
    edges = edges + margin * np.linspace(-1, 1, len(edges))
    low, high = np.quantile(edges, [0.25, 0.75])
    lower = edges[0] - (low - edges[0]) * _TAIL_FACTORS[::-1]
    return np.concatenate([lower, edges, edges[-1] + (edges[-1] - high) * _TAIL_FACTORS])


@register("ResidualUrn")
@dataclass(frozen=True, eq=False)
class ResidualUrn:
    forest: Forest
    edges: Array
    masses: Array
    """For each leaf: the probability of each bin of residuals, and then of each atom."""

    def __post_init__(self) -> None:
        check_saved_shape(
            "masses", self.masses, (len(self.forest.leaf_values), self.masses.shape[-1])
        )

    @classmethod
    def fit(
        cls, features: Array, residuals: Array, weights: Array, atom_indices: Array, atom_count: int
    ) -> tuple[ResidualUrn, float]:
        """Return the urn, and the mean leave-one-out log density of the continuous residuals.

        `atom_indices` is −1 for those.
        """
        rows = slice(None, None, len(residuals) // _MAX_ROW_COUNT + 1)
        features, residuals, weights, atom_indices = (
            x[rows] for x in (features, residuals, weights, atom_indices)
        )
        is_continuous = atom_indices < 0
        edges = _compute_edges(residuals[is_continuous] if is_continuous.any() else np.zeros(1))
        bin_count = len(edges) - 1
        cells = np.where(
            is_continuous, np.searchsorted(edges, residuals) - 1, bin_count + atom_indices
        )
        # The splits follow the size of the residuals, and which rows are atoms.
        sizes = np.abs(residuals).clip(max=_MAX_SIZE_FACTOR * np.quantile(np.abs(residuals), 0.99))
        labels = np.sqrt(sizes) + (atom_indices + 1) / max(atom_count, 1)
        settings = {**COMMON_PARAMETERS, **_PARAMETERS}
        dataset = lightgbm.Dataset(features, labels, weight=weights, params=settings)
        forest = Forest.from_booster(
            lightgbm.train(settings, dataset, _TREE_COUNT, keep_training_booster=True)
        )
        leaves = forest.find_leaves(features)
        width = bin_count + atom_count
        flat_cells = (leaves * np.int64(width) + cells[:, None]).ravel()
        counts = np.bincount(
            flat_cells, weights.repeat(leaves.shape[1]), len(forest.leaf_values) * width
        )

        base = np.bincount(cells, weights, width) + 1e-3
        base[: len(_TAIL_COUNTS)] += _TAIL_COUNTS[::-1]
        base[bin_count - len(_TAIL_COUNTS) : bin_count] += _TAIL_COUNTS
        base /= base.sum()
        kernel = np.eye(width)
        kernel[:bin_count, :bin_count] = _create_kernel(base[:bin_count])
        counts = counts.reshape(-1, width) @ kernel + _BASE_COUNT * base
        totals = counts.sum(axis=1)
        own = (weights * kernel[cells, cells])[:, None]
        held_out = (
            (counts[leaves, cells[:, None]] - own) / (totals[leaves] - weights[:, None])
        ).mean(axis=1)
        densities = held_out[is_continuous] / np.diff(edges)[cells[is_continuous]]
        score = float(np.log(np.maximum(densities, 1e-300)).sum() / max(len(densities), 1))
        return cls(forest, edges, (counts / totals[:, None]).astype(np.float32)), score

    def compute_masses(self, features: Array) -> Array:
        """Return each row's probabilities of the bins and the atoms."""
        leaves = self.forest.find_leaves(features)
        out = np.zeros((len(features), self.masses.shape[1]))
        run_parallel(
            partial(_average_rows, self.masses, leaves, out),
            len(out),
            leaves.shape[1] * out.shape[1] / 2,
        )
        return out / out.sum(axis=1, keepdims=True)


def _create_kernel(masses: Array) -> Array:
    """Return a smoothing kernel between bins that leaves their pooled `masses` unchanged.

    It is a normal kernel on the probability scale, reflected at both ends.
    """
    edges = np.append(0, masses.cumsum()) / masses.sum()
    centers = (edges[1:] + edges[:-1])[:, None] / 2
    images = [centers, -centers, 2 - centers]
    kernel = np.diff(
        sum(normal_cdf((edges - image) / _SMOOTHING_WIDTH) for image in images), axis=1
    )
    kernel = np.maximum(kernel, 0)
    return kernel / kernel.sum(axis=1, keepdims=True)
