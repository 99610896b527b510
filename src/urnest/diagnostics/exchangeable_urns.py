"""The exchangeable k-colour urns of [S] Example 3.2: one for each partition of the categories."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from urnest.data.validation import validate_integer
from urnest.diagnostics.enumeration import compute_bell_number
from urnest.distributions.base import FiniteDistribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.errors import InputError
from urnest.numerics.arrays import to_row_list
from urnest.rules.urns.dirichlet import Dirichlet
from urnest.rules.urns.kernels import Blocks

_MAX_CATEGORIES = 1000
_MAX_URNS = 5_000_000


def _parse_finite_base(base: Base | int) -> FiniteDistribution:
    if np.isscalar(base):
        size = validate_integer(base, "the number of categories")
        return FiniteDistribution(np.arange(size), np.full(size, 1 / size))
    if (distribution := as_distribution(base).as_finite()) is None:
        raise InputError("k-colour urns need a finite base")
    return distribution


def count_exchangeable_urns(base: Base | int) -> int:
    """Count the exchangeable urns on a finite base, for one concentration ([S] Example 3.2).

    Parameters
    ----------
    base : dict, SciPy distribution or int
        A finite distribution, or a number of equally likely categories.

    Returns
    -------
    int
        The Bell number of the categories with positive probability.

    Examples
    --------
    >>> count_exchangeable_urns(4), count_exchangeable_urns({"a": 0.5, "b": 0.5, "c": 0})
    (15, 2)
    """
    if (size := np.count_nonzero(_parse_finite_base(base).masses)) > _MAX_CATEGORIES:
        raise InputError(f"the base has {size:,} categories, and the limit is {_MAX_CATEGORIES:,}")
    return compute_bell_number(int(size))


def iterate_set_partitions(labels: list[Any]) -> Iterator[list[list[Any]]]:
    """Yield every partition of `labels`, as a list of blocks."""
    if not labels:
        yield []
        return
    for blocks in iterate_set_partitions(labels[:-1]):
        yield [*blocks, labels[-1:]]
        for index, block in enumerate(blocks):
            yield [*blocks[:index], block + labels[-1:], *blocks[index + 1 :]]


def exchangeable_urns(base: Base | int, concentration: float | None = None) -> Iterator[Dirichlet]:
    """List every exchangeable urn on a finite base ([S] Example 3.2).

    Parameters
    ----------
    base : dict, SciPy distribution or int
        A finite distribution, or a number of equally likely categories.
    concentration : float, optional
        The concentration of each urn. By default it is learned.

    Returns
    -------
    iterator of Dirichlet
        One rule for each partition of the categories with positive probability.

    Examples
    --------
    >>> [urn.kernel.blocks for urn in exchangeable_urns(2, 1)]
    [((0,), (1,)), ((0, 1),)]
    """
    if (count := count_exchangeable_urns(base)) > _MAX_URNS:
        raise InputError(f"there are {count:,} such urns, and the limit is {_MAX_URNS:,}")
    distribution = _parse_finite_base(base)
    masses = dict(zip(to_row_list(distribution.labels), distribution.masses.tolist(), strict=True))
    partitions = iterate_set_partitions([label for label, mass in masses.items() if mass])
    return (Dirichlet(masses, concentration, Blocks(blocks)) for blocks in partitions)
