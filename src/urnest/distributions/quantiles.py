"""Quantiles of a distribution that has no closed-form quantile function."""

from collections.abc import Callable

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.roots import find_first_float

LEVEL_TOLERANCE = 1e-14
"""The relative tolerance that keeps a level which equals a step of the CDF on that step."""


def invert_cdf(cdf_sf: Callable[[Array], tuple[Array, Array]], cdf: Array, sf: Array) -> Array:
    """Return the minimum points at which `cdf_sf` reaches these levels, by bisection."""
    is_lower_tail = cdf <= sf
    min_cdf = cdf * (1 - LEVEL_TOLERANCE)
    max_sf = sf * (1 + LEVEL_TOLERANCE)

    def reaches_level(points: Array) -> Array:
        point_cdf, point_sf = cdf_sf(points)
        return np.where(is_lower_tail, point_cdf >= min_cdf, point_sf <= max_sf) & (point_cdf > 0)

    return find_first_float(reaches_level, cdf.shape)


def compute_mixture_quantiles(
    levels: Array,
    *,
    atoms: Array,
    atom_cdf: Array,
    ranks: Array,
    continuous_weight: Array | float,
    invert_continuous: Callable[[Array, Array], Array],
    upper_tail: tuple[Array, Array] | None = None,
) -> Array:
    """Return the quantiles of atoms plus one other part, which is inverted only once.

    Each row is one distribution. Any array but `ranks` may have a single row for all.

    Parameters
    ----------
    levels : ndarray of shape (rows, level_count)
        The values of the mixture's CDF to invert.
    atoms : ndarray of shape (rows, atom_count)
        The atoms, in ascending order.
    atom_cdf : ndarray of shape (rows, atom_count + 1)
        The mixture's mass on the first 0, 1, …, atom_count atoms.
    ranks : ndarray of shape (rows, level_count)
        For each level, the number of atoms at which the mixture's CDF is less than the level.
    continuous_weight : float or ndarray of shape (rows, 1)
        The mixture's mass on the other part, which may have atoms too.
    invert_continuous : callable
        Maps the `cdf` and `sf` levels of the other part to its quantiles, of the same shape.
    upper_tail : tuple of ndarray, optional
        The complements of `levels` and of `atom_cdf`, which keep the upper tail precise.
    """

    def remove_atoms(tail_levels: Array, atom_totals: Array) -> Array:
        remainder = tail_levels - np.take_along_axis(atom_totals, ranks, axis=1)
        return remainder / np.maximum(continuous_weight, 1e-300)

    cdf = remove_atoms(levels, atom_cdf)
    sf = 1 - cdf if upper_tail is None else remove_atoms(*upper_tail)
    infinity = np.full((len(atoms), 1), np.inf)
    edges = np.hstack([-infinity, atoms, infinity])
    previous_atoms = np.take_along_axis(edges, ranks, axis=1)
    next_atoms = np.take_along_axis(edges, ranks + 1, axis=1)
    quantiles = invert_continuous(cdf.clip(0, 1), sf.clip(0, 1)).clip(previous_atoms, next_atoms)
    return np.where((sf < 0) & (ranks < atoms.shape[1]), next_atoms, quantiles)
