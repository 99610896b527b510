"""The provenance of draws, which detects arithmetic on draws that are not independent."""

import uuid
from collections.abc import Iterable, Mapping

from urnest.errors import InputError
from urnest.numerics.random import RandomKey

type Sources = Mapping[int, str]
"""For each random key behind some draws, the identifier of the posterior that used it."""


def create_sources(random_key: RandomKey) -> Sources:
    """The sources of a new posterior that draws from `random_key`."""
    return frozendict({random_key.value: uuid.uuid4().hex})


def merge_sources(operand_sources: Iterable[Sources]) -> Sources:
    """The union of the sources. Raise if two different posteriors used one random key."""
    merged: dict[int, str] = {}
    for sources in operand_sources:
        for key, posterior_id in sources.items():
            if merged.setdefault(key, posterior_id) != posterior_id:
                raise InputError(
                    "these draws come from two posteriors with the same data and the same seed, "
                    "so they are not independent; give each its own rng=, or take both statistics "
                    "from one posterior"
                )
    return merged
