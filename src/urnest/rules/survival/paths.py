"""Future paths of the beta-Stacy urn, from samples of its posterior draws."""

import numpy as np

from urnest.distributions.base import Distribution
from urnest.numerics.jit import Array
from urnest.rules.survival.cells import HazardCells, compute_cumulative_hazards


def add_polya_ties(
    paths: Array, distribution: Distribution, cells: HazardCells, generator: np.random.Generator
) -> Array:
    """Make each path's values in a cell a Pólya sequence, where they were independent.

    Given its mass, a cell is a Dirichlet process whose concentration is the cell's first Beta
    shape. A draw keeps only the mean of that process, so a sample from it lacks these ties.
    """
    values = paths.ravel()
    cdf, sf = distribution.cdf_sf(values)
    half_masses = distribution.pmf(values) / 2
    hazards = compute_cumulative_hazards(cdf - half_masses, sf + half_masses)
    cell_indices = np.searchsorted(cells.edges[1:], hazards, side="right")
    groups = np.arange(len(paths)).repeat(paths.shape[1]) * len(cells.edges) + cell_indices
    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]
    group_starts = np.searchsorted(sorted_groups, sorted_groups)
    indices = np.arange(len(values))
    ranks = indices - group_starts
    concentrations = np.append(cells.compute_shapes()[: len(cells.precisions)], 0.0)
    offsets = generator.random(len(values)) * (ranks + concentrations[cell_indices[order]])
    sources = np.where(offsets < ranks, group_starts + np.minimum(offsets, ranks), indices)
    sources = sources.astype(np.int64)
    while not np.array_equal(earlier_sources := sources[sources], sources):
        sources = earlier_sources
    tied_values = np.empty_like(values)
    tied_values[order] = values[order[sources]]
    return tied_values.reshape(paths.shape)
