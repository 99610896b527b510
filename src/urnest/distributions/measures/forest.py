"""Paths and limits of formula (2), for learning rates that do not depend on the observations.

The current predictive is given as `weight_rows`, the result of `KernelPartition.build_weight_rows`.
It and `learning_rates` have either one row for all draws or a row for each.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import ConstantMeasures, MixtureMeasures
from urnest.distributions.measures.forest_jit import fill_roots, fill_tree_weights
from urnest.distributions.measures.weights import sum_by_cell
from urnest.errors import NeedsHorizon
from urnest.numerics.arrays import as_float_array
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.search import search_sorted
from urnest.numerics.threads import run_parallel

EXACT_STEP_COUNT = 100
"""The number of exact steps, after which a moment-matched Dirichlet process replaces the rest."""


class ScheduleTail(NamedTuple):
    """The combined effect of all the steps after some index."""

    variance: Any
    """ρ = 1 − ∏(1 − g²); at 1 the limit is a single α(Z)."""
    retained_mass: Any
    """∏ q, the proportion of the predictive that remains in the limit."""


@dataclass(frozen=True, eq=False)
class Forest:
    """The predictive of each draw after the exact steps, and the parameters of the remainder.

    The limit keeps the proportion `retained_mass` of that predictive. The rest is a Dirichlet
    process centred on it, whose concentration gives the exact variance.
    """

    weight_rows: Array
    predictive_weights: Array
    """The weight that the current predictive still has, as a column."""
    tree_weights: Array
    """The weight of each tree in each draw, padded with zeros."""
    tree_columns: Array
    """The column of `weight_rows` that the root of each tree sampled."""
    concentrations: Array
    """The concentration of the remainder, as a column."""
    retained_mass: float

    @property
    def draw_count(self) -> int:
        return len(self.tree_weights)

    def sample_cell_masses(self, random_key: RandomKey) -> Array:
        """Return the limit's mass on each cell of a finite partition."""
        tree_masses = sum_by_cell(self.tree_columns, self.tree_weights, self.weight_rows.shape[1])
        masses = self.predictive_weights * self.weight_rows + tree_masses
        remainder = random_key.derive("remainder").sample_dirichlet(
            self.concentrations * masses, self.draw_count
        )
        return self.retained_mass * masses + (1 - self.retained_mass) * remainder

    def add_predictive(
        self, predictive: Distribution, random_part: RandomMeasures
    ) -> RandomMeasures:
        """Return the limit, as the mixture of the current predictive and its `random_part`."""
        weights = np.broadcast_to(self.predictive_weights[:, 0], self.draw_count)
        constant_part = ConstantMeasures(predictive, self.draw_count)
        return MixtureMeasures(constant_part, random_part, 1 - self.retained_mass * weights)


class UrnPartition(Protocol):
    """The members of `KernelPartition` that this module uses."""

    @property
    def base(self) -> Distribution: ...

    def sample_cells(
        self, columns: Array, indices: Array, generator: np.random.Generator, /
    ) -> Array: ...

    def build_urn_limit(self, forest: Forest, random_key: RandomKey) -> RandomMeasures: ...


def sample_columns(weight_rows: Array, sizes: Array, generator: np.random.Generator) -> Array:
    """Sample `sizes[draw]` columns from each draw's row, and concatenate them."""
    totals = np.cumsum(weight_rows, axis=1)
    row_indices = np.arange(len(sizes)).repeat(sizes) if len(weight_rows) > 1 else None
    levels = generator.random(sizes.sum())
    return search_sorted(totals / totals[:, -1:], levels, row_indices, inclusive=True)


def sample_urn_paths(
    partition: UrnPartition,
    weight_rows: Array,
    learning_rates: Array,
    path_count: int,
    random_key: RandomKey,
) -> Array:
    """Return future paths, with one step for each column of `learning_rates`."""
    step_count = learning_rates.shape[1]
    hazards = np.zeros(learning_rates.shape)
    step_hazards = -np.log1p(-np.minimum(learning_rates[:, :-1], 1 - 1e-16))
    np.cumsum(step_hazards, axis=1, out=hazards[:, 1:])
    roots = np.empty((path_count, step_count), np.int64)
    root_counts = np.empty(path_count, np.int64)
    fill_paths = partial(fill_roots, random_key.value, hazards, roots, root_counts)
    run_parallel(fill_paths, path_count, 8 * step_count)
    # Number the roots of all paths consecutively.
    roots += (np.cumsum(root_counts) - root_counts)[:, None]
    generator = random_key.create_generator()
    root_columns = sample_columns(weight_rows, root_counts, generator)
    values = partition.sample_cells(root_columns, roots.ravel(), generator)
    return values.reshape(path_count, step_count, *partition.base.space.shape)


def sample_urn_limit(
    partition: UrnPartition,
    weight_rows: Array,
    learning_rates: Array,
    tail: ScheduleTail,
    draw_count: int,
    random_key: RandomKey,
) -> RandomMeasures:
    """Return draws of the limit: exact steps with `learning_rates`, then one for the `tail`."""
    if np.any(tail.variance >= 1) or (learning_rates >= 1).any():
        raise NeedsHorizon("this rule forgets so fast that its limit collapses onto one point")
    step_count = learning_rates.shape[1]
    tree_weights = np.zeros((draw_count, step_count))
    fill_draws = partial(
        fill_tree_weights, random_key.value, as_float_array(learning_rates), tree_weights
    )
    run_parallel(fill_draws, draw_count, 10 * step_count)
    tree_counts = (tree_weights > 0).sum(axis=1)
    if learning_rates.all():  # otherwise a tree without weight may precede one with weight
        tree_weights = tree_weights[:, : max(tree_counts.max(), 1)]
    tree_columns = np.zeros(tree_weights.shape, np.int64)
    generator = random_key.create_generator()
    tree_columns[tree_weights > 0] = sample_columns(weight_rows, tree_counts, generator)

    retained_mass = float(tail.retained_mass)
    precisions = (1 - retained_mass) ** 2 / np.maximum(np.reshape(tail.variance, (-1, 1)), 1e-30)
    forest = Forest(
        weight_rows=weight_rows,
        predictive_weights=np.prod(1 - learning_rates, axis=1, keepdims=True),
        tree_weights=tree_weights,
        tree_columns=tree_columns,
        concentrations=np.maximum(precisions - 1, 1e-9),
        retained_mass=retained_mass,
    )
    return partition.build_urn_limit(forest, random_key)
