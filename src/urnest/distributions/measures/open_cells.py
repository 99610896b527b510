"""Random measures Σ weight · α(atom), for the kernels of open partitions ([S] Theorem 2.1)."""

from collections.abc import Callable

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.binning import Binning
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import MixtureMeasures
from urnest.distributions.measures.reweighted import HistogramMeasures, PointCloudMeasures
from urnest.distributions.measures.weights import normalize_rows, sum_by_cell
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

_POOL_SIZE = 1024
"""The number of samples from the base that all draws of a point cloud share."""


def _compute_remaining_mass(masses: Array) -> Array:
    return (1 - masses.sum(axis=1)).clip(0)


def combine_observed_and_new(
    observed_values: Array, masses: Array, new_atoms: AtomicMeasures
) -> AtomicMeasures:
    """Return `masses` on `observed_values`, and the remaining mass on `new_atoms`."""
    observed = AtomicMeasures(observed_values[None], masses)
    return AtomicMeasures.concatenate([observed, new_atoms], _compute_remaining_mass(masses))


def sample_point_cloud(
    base: Distribution,
    get_kernel_points: Callable[[Array], Array],
    observed_values: Array,
    masses: Array,
    new_atoms: AtomicMeasures,
    random_key: RandomKey,
) -> PointCloudMeasures:
    """Apply a kernel to `combine_observed_and_new`, with the new values taken from one pool."""
    generator = random_key.derive("pool").create_generator()
    pool_indices = generator.integers(_POOL_SIZE, size=new_atoms.weights.shape)
    new_masses = new_atoms.weights * _compute_remaining_mass(masses)[:, None]
    pool_masses = sum_by_cell(pool_indices, new_masses, _POOL_SIZE)
    pool = base.sample(_POOL_SIZE, generator)
    blocks = [get_kernel_points(values) for values in (observed_values, pool) if len(values)]
    return PointCloudMeasures(blocks, np.hstack([masses, pool_masses]))


def build_interval_measures(
    binning: Binning, atoms: AtomicMeasures, is_binned: Array
) -> RandomMeasures:
    """Replace each atom for which `is_binned` is true by the base's distribution on its cell."""
    cells = binning.get_cell_indices(atoms.values)
    masses = sum_by_cell(cells, atoms.weights * is_binned, len(binning.masses))
    # A negligible multiple of the base defines the histogram in the draws that give it no weight.
    masses += 1e-200 * binning.masses
    histogram = HistogramMeasures(binning, masses / masses.sum(axis=1, keepdims=True))
    if is_binned.all():
        return histogram
    proportions, atom_weights = normalize_rows(atoms.weights * ~is_binned)
    return MixtureMeasures(histogram, AtomicMeasures(atoms.values, proportions), atom_weights)
