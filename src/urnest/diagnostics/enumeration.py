"""The exact joint distribution of the first few labels, and the properties that it refutes."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from urnest.core.predictive import Predictive
from urnest.distributions.unseen import NewLabel
from urnest.errors import BrokenPromise, InputError, InvalidMass
from urnest.numerics.arrays import as_object_array, to_row_list
from urnest.numerics.jit import Array
from urnest.rules.urns.conditions import TOLERANCE

type History = tuple[int, ...]
"""Label indices. On an open set of labels, new ones are indexed in order of appearance."""

MAX_HISTORIES = 50_000
MAX_HORIZON = 60


def _are_different(first: float, second: float) -> bool:
    return abs(first - second) > TOLERANCE * max(first, second) + 1e-300


def compute_bell_number(size: int) -> int:
    """Count the partitions of a set, by Bell's triangle."""
    row = [1]
    for _ in range(size):
        row = [row[-1], *(row[-1] + total for total in accumulate(row))]
    return row[0]


class Enumeration:
    """The probability of every history up to a horizon, and the predictive masses after each."""

    def __init__(self, start: Predictive, horizon: int) -> None:
        self.horizon = horizon
        distribution = start.get_distribution()
        finite = distribution.as_finite()
        self.has_open_labels = finite is None
        known_labels = distribution.get_support_points()[0] if finite is None else finite.labels
        self.labels = [x for x in to_row_list(known_labels) if not isinstance(x, NewLabel)]
        self._known_count = len(self.labels)
        self._check_size()
        if self.has_open_labels:
            self.labels += [f"species {index + 1}" for index in range(horizon)]
        self.probabilities: dict[History, float] = {(): 1.0}
        self.predictive_masses: dict[History, Array] = {}
        self._validity_counterexample: str | None = None
        frontier: list[tuple[History, Predictive]] = [((), start)]
        while frontier and not self._validity_counterexample:
            frontier = [child for node in frontier for child in self._expand_history(*node)]

    def _check_size(self) -> None:
        if self.horizon > MAX_HORIZON:
            raise InputError(f"the horizon is {self.horizon:,}, and the limit is {MAX_HORIZON}")
        length = self.horizon - 1
        if not self.has_open_labels:
            history_count = self._known_count**length
        elif self._known_count:
            history_count = math.prod(self._known_count + depth + 1 for depth in range(length))
        else:
            history_count = compute_bell_number(length)
        if history_count > MAX_HISTORIES:
            raise InputError(
                f"horizon {self.horizon} means {history_count:,} histories, and the limit is "
                f"{MAX_HISTORIES:,}; choose a shorter horizon"
            )

    def _expand_history(
        self, history: History, predictive: Predictive
    ) -> Iterator[tuple[History, Predictive]]:
        """Record the masses after `history`, and yield its extensions below the horizon."""
        try:
            if not self.has_open_labels:
                known_labels = set(self.labels)
                support = to_row_list(predictive.get_distribution().get_support_points()[0])
                self.labels += [label for label in support if label not in known_labels]
            candidates = as_object_array(self.labels[: self._count_candidates(history)])
            masses = np.exp(predictive.log_score(candidates))
            self.predictive_masses[history] = masses
            for index in np.flatnonzero(masses).tolist():
                self.probabilities[(*history, index)] = self.probabilities[history] * masses[index]
                if len(history) + 1 < self.horizon:
                    child = predictive.copy()
                    child.update(as_object_array([self.labels[index]]))
                    yield (*history, index), child
        except (InvalidMass, BrokenPromise) as error:
            if self._validity_counterexample is None:
                self._validity_counterexample = f"after {self._get_labels(history)}: {error}"

    def _get_labels(self, history: History) -> list[Any]:
        return [self.labels[index] for index in history]

    def _count_candidates(self, history: History, new_label_count: int = 1) -> int:
        """Count the labels that can follow `history`."""
        if not self.has_open_labels:
            return len(self.labels)
        return max([self._known_count - 1, *history]) + 1 + new_label_count

    def _get_probability(self, history: History) -> float:
        if self.has_open_labels:
            new_indices = dict.fromkeys(index for index in history if index >= self._known_count)
            canonical = {index: self._known_count + k for k, index in enumerate(new_indices)}
            history = tuple(canonical.get(index, index) for index in history)
        return self.probabilities.get(history, 0.0)

    def find_counterexamples(self) -> dict[str, str | None]:
        """Return a shortest counterexample, or None, for each property that can be tested."""
        if self._validity_counterexample:
            return {"valid": self._validity_counterexample}
        return {
            "valid": None,
            "cid": self._find_cid_counterexample(),
            "pair_symmetric": self._find_swap_counterexample(last_pair_only=True),
            "exchangeable": self._find_swap_counterexample(last_pair_only=False),
            "iid": self._find_iid_counterexample(),
        }

    def _find_cid_counterexample(self) -> str | None:
        """[B] Theorem 2: σ_n must be stationary for the kernel y ↦ σ_{n+1}(·, y)."""
        for history in self.predictive_masses:
            if len(history) + 2 > self.horizon:
                continue
            intermediates = range(self._count_candidates(history))
            for z in range(self._count_candidates(history, new_label_count=0)):
                next_step = self._get_probability((*history, z))
                later_step = sum(self._get_probability((*history, y, z)) for y in intermediates)
                if _are_different(next_step, later_step):
                    total = self.probabilities[history]
                    return (
                        f"after {self._get_labels(history)}, {self.labels[z]!r} has probability "
                        f"{next_step / total:.6g} next, but {later_step / total:.6g} one step later"
                    )
        return None

    def _find_swap_counterexample(self, last_pair_only: bool) -> str | None:
        """Find a history whose probability changes when two neighbours are swapped."""
        for history, probability in self.probabilities.items():
            indices = range(len(history) - 1)
            for k in indices[-1:] if last_pair_only else indices:
                swapped = (*history[:k], history[k + 1], history[k], *history[k + 2 :])
                swapped_probability = self._get_probability(swapped)
                if _are_different(probability, swapped_probability):
                    return (
                        f"{self._get_labels(history)} has probability {probability:.6g}, but "
                        f"{self._get_labels(swapped)} has {swapped_probability:.6g}"
                    )
        return None

    def _find_iid_counterexample(self) -> str | None:
        base_masses = self.predictive_masses[()]
        base_count = self._known_count if self.has_open_labels else len(base_masses)
        for history, masses in self.predictive_masses.items():
            for index, mass in enumerate(masses[:-1] if self.has_open_labels else masses):
                base_mass = base_masses[index] if index < base_count else 0.0
                if _are_different(mass, base_mass):
                    return (
                        f"{self.labels[index]!r} has probability {base_mass:.6g} at first, but "
                        f"{mass:.6g} after {self._get_labels(history)}"
                    )
        return None
