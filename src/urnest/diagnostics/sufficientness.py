"""The sufficientness postulates of [S], tested on an enumeration of predictives.

In this module, `masses` and `counts` have a row for each history and a column for each label.
"""

from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np

from urnest.diagnostics.enumeration import Enumeration
from urnest.numerics.jit import Array

# Theorem 3.2 concerns every union of blocks; these bound the unions that are tested.
_MAX_UNION_SIZE = 3
_MAX_UNION_BLOCKS = 12


@dataclass(frozen=True)
class Sufficientness:
    """Which postulates hold up to the horizon, and the urn that the predictives amount to.

    `concentration`, `base` and `partition` are None unless the rule is such an urn up to the
    horizon. An i.i.d. rule has one block and an infinite concentration.
    """

    assumption_a: bool
    postulates: dict[str, bool]
    characterised_by: list[str]
    """The results whose hypotheses all hold, each of which makes the rule an urn."""
    concentration: float | None
    base: dict[Any, float] | None
    partition: list[list[Any]] | None
    notes: list[str]


def assess_sufficientness(enumeration: Enumeration, is_exchangeable: bool) -> Sufficientness:
    """Test each postulate, and recover the urn if the predictives are those of one."""
    size = len(enumeration.labels)
    predictives = enumeration.predictive_masses
    masses = np.array([np.pad(row, (0, size - len(row))) for row in predictives.values()])
    counts = np.array([np.bincount(np.array(history, int), None, size) for history in predictives])
    is_positive = bool((masses > 0).all())
    is_possible = masses.any(axis=0)
    labels = list(compress(enumeration.labels, np.ravel(is_possible)))
    masses = masses[:, is_possible]
    counts = counts[:, is_possible]

    membership = _find_blocks(masses)
    block_count = len(membership)
    block_masses = masses @ membership.T
    block_counts = counts @ membership.T
    concentration = _recover_concentration(block_masses, block_counts)
    unions = [
        list(union)
        for union_size in range(1, min(block_count, _MAX_UNION_SIZE + 1))
        for union in combinations(range(min(block_count, _MAX_UNION_BLOCKS)), union_size)
    ]
    single_blocks = [[index] for index in range(block_count)]
    postulates = {
        "theorem_3_1": _is_kernel_average(masses, counts),
        "theorem_3_2": _are_counts_sufficient(block_masses, block_counts, unions),
        "proposition_3_1": _are_counts_sufficient(block_masses, block_counts, single_blocks),
        # Given exchangeability, its form holds for some weights exactly when the rule is an urn.
        "proposition_3_2": concentration is not None,
    }
    hypotheses = {
        "theorem_3_1": is_exchangeable,
        "theorem_3_2": is_exchangeable and block_count > 2,
        "proposition_3_1": is_exchangeable and is_positive and block_count != 2,
        "proposition_3_2": is_exchangeable and is_positive and block_count > 1,
    }
    base = partition = None
    if concentration is not None:
        base = dict(zip(labels, masses[0].tolist(), strict=True))
        partition = [list(compress(labels, block)) for block in membership]
    return Sufficientness(
        assumption_a=is_positive,
        postulates=postulates,
        characterised_by=[name for name, holds in postulates.items() if holds and hypotheses[name]],
        concentration=concentration,
        base=base,
        partition=partition,
        notes=_list_notes(is_exchangeable, is_positive, block_count),
    )


def _are_close(first: Array, second: Array | float) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-13))


def _find_blocks(masses: Array) -> Array:
    """Return a (blocks, labels) mask. Labels share a block if their masses stay in proportion."""
    profiles = (masses / masses.sum(axis=0)).T
    representatives = [
        next(index for index, other in enumerate(profiles) if _are_close(other, profile))
        for profile in profiles
    ]
    return np.array(representatives) == np.unique(representatives)[:, None]


def _recover_concentration(block_masses: Array, block_counts: Array) -> float | None:
    """Solve the first step for the concentration; return None unless every step agrees with it."""
    if block_masses.shape[1] == 1:
        return np.inf
    prior_mass, updated_mass = block_masses[:2, block_counts[1].argmax()]
    if updated_mass == prior_mass:
        return None
    concentration = float((1 - updated_mass) / (updated_mass - prior_mass))
    if not 1e-12 < concentration < np.inf:
        return None
    sizes = block_counts.sum(axis=1, keepdims=True)
    expected = (concentration * block_masses[0] + block_counts) / (concentration + sizes)
    return concentration if _are_close(block_masses, expected) else None


def _are_counts_sufficient(
    block_masses: Array, block_counts: Array, unions: list[list[int]]
) -> bool:
    """Test whether the mass of each union of blocks depends only on its count and on n."""
    sizes = block_counts.sum(axis=1)
    for union in unions:
        keys = np.column_stack([sizes, block_counts[:, union].sum(axis=1)])
        _, first_indices, codes = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        union_masses = block_masses[:, union].sum(axis=1)
        if not _are_close(union_masses, union_masses[first_indices][codes.ravel()]):
            return False
    return True


def _is_kernel_average(masses: Array, counts: Array) -> bool:
    """[S] (1.6): each σ_n − ν is one multiple, fixed by n, of the mean of the σ_1(x_i) − ν."""
    sizes = counts.sum(axis=1)
    shifts = masses - masses[0]
    summed_first_shifts = counts @ (counts[sizes == 1].T @ shifts[sizes == 1])
    for size in range(2, sizes.max() + 1):
        observed = shifts[sizes == size].ravel()
        direction = summed_first_shifts[sizes == size].ravel()
        squared_norm = direction @ direction
        multiple = observed @ direction / squared_norm if squared_norm > 1e-24 else 0.0
        if multiple < 0 or not _are_close(observed, multiple * direction):
            return False
    return True


def _list_notes(is_exchangeable: bool, is_positive: bool, block_count: int) -> list[str]:
    notes = []
    if not is_exchangeable:
        notes.append("The rule is not exchangeable, which every result assumes.")
    if not is_positive:
        notes.append("Assumption (A) fails: some sequence of labels has probability zero.")
    if block_count == 2:
        notes.append(
            "With two blocks, depending only on a block's count holds for any exchangeable rule."
        )
    return notes
