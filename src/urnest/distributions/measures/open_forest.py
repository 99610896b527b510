"""The limit of an urn on an open partition, given the forest of its first steps."""

import numpy as np

from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.distributions.measures.composite import MixtureMeasures
from urnest.distributions.measures.forest import Forest
from urnest.distributions.measures.stick_breaking import sample_stick_breaking
from urnest.distributions.measures.weights import normalize_rows, sum_by_cell
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey


class OpenLimit:
    """The random part of the limit: weights on the observed cells, and new atoms from the base.

    Attributes
    ----------
    new_atoms : AtomicMeasures
        The normalised part outside the observed cells.
    """

    def __init__(self, forest: Forest, base: Distribution, random_key: RandomKey) -> None:
        self._forest = forest
        self._random_key = random_key
        self._cell_shapes = (
            forest.concentrations * forest.predictive_weights * forest.weight_rows[:, :-1]
        )
        self._is_new_tree = forest.tree_columns == self._cell_shapes.shape[1]

        # Divide the remainder among the observed cells together, the base, and each tree.
        column_shape = (forest.draw_count, 1)
        base_proportions = forest.weight_rows[:, -1:]
        cell_means = np.broadcast_to(
            forest.predictive_weights * (1 - base_proportions), column_shape
        )
        base_means = np.broadcast_to(forest.predictive_weights * base_proportions, column_shape)
        shapes = forest.concentrations * np.hstack([cell_means, base_means, forest.tree_weights])
        remainder = random_key.derive("proportions").sample_dirichlet(shapes, forest.draw_count)
        self._cell_weights, base_weights, tree_remainders = np.hsplit(
            (1 - forest.retained_mass) * remainder, [1, 2]
        )
        self._tree_weights = forest.retained_mass * forest.tree_weights + tree_remainders
        totals = (self._cell_weights + base_weights)[:, 0] + self._tree_weights.sum(axis=1)
        self._total_weights = np.maximum(totals, 1e-300)

        base_concentrations = np.maximum(forest.concentrations * base_means, 1e-9)[:, 0]
        sticks = sample_stick_breaking(base, base_concentrations, random_key)
        atoms = AtomicMeasures.concatenate(
            [self._sample_new_trees(base), sticks], base_weights[:, 0]
        )
        proportions, self._new_weights = normalize_rows(atoms.weights)
        self.new_atoms = AtomicMeasures(atoms.values, proportions)

    def _sample_new_trees(self, base: Distribution) -> AtomicMeasures:
        """Return an atom for each tree whose root sampled the base, with the tree's weight."""
        atom_indices = (np.cumsum(self._is_new_tree, axis=1) - 1).clip(0)
        atom_count = int(atom_indices.max()) + 1
        weights = sum_by_cell(atom_indices, self._tree_weights * self._is_new_tree, atom_count)
        # New labels are interchangeable, so all draws can share their placeholders.
        row_count = self._forest.draw_count if base.space.is_numeric else 1
        generator = self._random_key.derive("new").create_generator()
        values = base.sample(row_count * atom_count, generator)
        return AtomicMeasures(values.reshape(row_count, -1, *base.space.shape), weights)

    @property
    def has_shared_shapes(self) -> bool:
        """Whether all draws have the same Dirichlet parameters on the observed cells."""
        return len(self._cell_shapes) == 1

    def sample_cell_masses(self) -> Array:
        """Return the mass on each observed cell. `new_atoms` have the remaining mass."""
        draw_count = self._forest.draw_count
        cell_count = self._cell_shapes.shape[1]
        check_allocation_size(
            draw_count * cell_count, f"{draw_count:,} draws on {cell_count:,} cells"
        )
        masses = sum_by_cell(self._forest.tree_columns, self._tree_weights, cell_count + 1)[:, :-1]
        if cell_count:
            cell_key = self._random_key.derive("seen")
            masses += self._cell_weights * cell_key.sample_dirichlet(self._cell_shapes, draw_count)
        return masses / self._total_weights[:, None]

    def build_bootstrap_measures(self, observed_values: Array) -> RandomMeasures:
        """Return the whole random part without storing a mass for each draw and cell.

        Each cell must be a single value, and `has_shared_shapes` must be true.
        """
        shapes = self._cell_shapes[0]
        observed = BootstrapMeasures(
            observed_values[shapes > 0],
            self._forest.draw_count,
            self._random_key.derive("seen"),
            shapes[shapes > 0],
        )
        tree_cells = np.where(self._is_new_tree, 0, self._forest.tree_columns)
        trees = AtomicMeasures(observed_values[tree_cells], self._tree_weights * ~self._is_new_tree)
        atoms = AtomicMeasures.concatenate([trees, self.new_atoms], self._new_weights)
        proportions, totals = normalize_rows(atoms.weights)
        return MixtureMeasures(
            observed, AtomicMeasures(atoms.values, proportions), totals / self._total_weights
        )
