"""Species sampling with any weight function: the general form of [S] (1.5)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.core.stepwise import Stepwise
from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base
from urnest.distributions.unseen import Unseen
from urnest.errors import InvalidMass
from urnest.numerics.jit import Array
from urnest.rules.species.pitman_yor import create_species_partition


@dataclass(frozen=True)
class SpeciesSampling(Rule):
    """Repeat species j with probability p_j(counts), or else draw a new one from `base`.

    This is [S] (1.5). The first observation is always new.

    Parameters
    ----------
    weights : callable
        Maps the list of the species' counts, in order of appearance, to the probability of each
        of them and, last, of a new species.
    base : distribution, default Unseen()
        The distribution of a new species. It must have no atoms.

    Examples
    --------
    >>> rule = SpeciesSampling(lambda counts: [n / (sum(counts) + 1) for n in [*counts, 1]])
    >>> rule.fit(list("aab")).pmf("a")
    0.5
    """

    weights: Callable[[list[int]], Sequence[float]]
    base: Base = field(default_factory=Unseen)

    def __post_init__(self) -> None:
        freeze_fields(self)
        self.start()

    def start(self) -> State:
        return _SpeciesSamplingState(self)


class _SpeciesSamplingState(Stepwise):
    rule: SpeciesSampling

    def __init__(self, rule: SpeciesSampling) -> None:
        self._partition = create_species_partition(rule.base)
        self._counts = np.zeros(0, np.int64)
        super().__init__(rule)

    def get_observed_atoms(self) -> Array:
        return self._partition.first_values

    def predict(self) -> Distribution:
        if not self.n:
            return self._partition.base
        counts = self._counts.tolist()
        weights, _ = NUMBERS.parse_points(self.rule.weights(counts))
        if (
            len(weights) != len(self._counts) + 1
            or weights.min() < 0
            or abs(weights.sum() - 1) > 1e-9
        ):
            raise InvalidMass(
                f"for counts {self._counts.tolist()} the weights are {weights.tolist()}; there "
                "must be one for each species and one for a new species, not negative, with sum 1"
            )
        return self._partition.build_distribution(weights[-1], weights[:-1])

    def learn(self, value: Any) -> None:
        rows, _ = self.space.parse_rows([value])
        (cell,), _ = self._partition.assign_cells(rows)
        if cell == len(self._counts):
            self._counts = np.append(self._counts, 0)
        self._counts[cell] += 1
