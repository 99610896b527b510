"""Acceptance functions f_n for `Metropolis` ([B] Examples 12 to 14)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import cycle
from types import SimpleNamespace
from typing import Any

import numpy as np

from urnest.core.parameters import Component, freeze_fields
from urnest.core.registry import register
from urnest.data.labels import Region, is_in_region
from urnest.data.validation import validate_real
from urnest.errors import InputError, InputTypeError, NeedsHorizon
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array
from urnest.rules.urns.schedule_base import get_repeating_entry

_DECAY_PROBES = (0.0, *np.geomspace(1e-3, 1e2, 30).tolist())
"""The scaled distances at which a user's `decay` is validated."""


class Acceptance(Component, ABC):
    """A symmetric function f_n(y, z) that works on arrays: [B] Theorems 3 and 4.

    A subclass defines `row`. Every other member has a default.

    Examples
    --------
    >>> import urnest as ur
    >>> class Half(ur.Acceptance):
    ...     def row(self, predictive, y, others):
    ...         return np.full(len(others), 0.5)
    >>> ur.Metropolis({0: 0.5, 1: 0.5}, Half()).fit([1]).pmf(1)
    0.75
    """

    @abstractmethod
    def row(self, predictive: Any, y: Array, others: Array) -> Array:
        """Evaluate f_n(y, z) for many z.

        Parameters
        ----------
        predictive : Predictive
            The predictive from before y, which has `n` and `history`.
        y : numpy.ndarray
            An array of one observation.
        others : numpy.ndarray
            The values z, one in each row.

        Returns
        -------
        numpy.ndarray
            f_n(y, z) for each z.
        """

    @property
    def is_adaptive(self) -> bool:
        """Whether f_n uses more of the history than n. If not, `row` accepts one y for each z."""
        return True

    @property
    def needs_symmetry_check(self) -> bool:
        """Whether `Metropolis` tests the symmetry at each observation, and not only for f_0."""
        return False

    def evaluate_pairs(self, n: int, ys: Array, zs: Array) -> Array:
        """Return f_n(y, z) for each pair, for an acceptance that is not adaptive."""
        return self.row(SimpleNamespace(n=n), ys, zs)

    def evaluate_paths(self, n: int, labels: Array, masses: Array, codes: Array) -> Array | None:
        """Return f_n(labels[code], labels) for each path, or None if it needs the paths' histories.

        `masses` has each path's σ_n, and `codes` the index of its next observation.
        """
        if self.is_adaptive:
            return None
        size = len(labels)
        matrix = self.evaluate_pairs(n, labels.repeat(size), np.tile(labels, size))
        return matrix.reshape(size, size)[codes]

    def check_limit(self) -> None:
        """Raise `NeedsHorizon` if the limit is known to be a single point."""

    def count_steps_to_limit(self, n: int) -> int | None:
        """Return the number of steps after which σ is constant under the kernel δ, if known."""
        return None


@dataclass(frozen=True)
class FunctionAcceptance(Acceptance):
    """A user's function f(p, y, z) of single values."""

    function: Callable[[Any, Any, Any], float]

    @property
    def needs_symmetry_check(self) -> bool:
        return True

    def row(self, predictive: Any, y: Array, others: Array) -> Array:
        value = to_row_list(y)[0]
        return np.array([self.function(predictive, value, z) for z in to_row_list(others)], float)


def as_acceptance(accept: Acceptance | Callable[[Any, Any, Any], float]) -> Acceptance:
    """Convert a user's `accept` argument."""
    if isinstance(accept, Acceptance):
        return accept
    if isinstance(accept, type) or not callable(accept):
        raise InputTypeError(
            f"accept is {accept!r}; it must be a function f(p, y, z), or an Acceptance such as "
            "Distance(scale=1)"
        )
    return FunctionAcceptance(accept)


@register("Separating")
@dataclass(frozen=True)
class Separating(Acceptance):
    """f_n(y, z) = 1 if y and z are on the same side of the set A_n, and else 0: [B] Example 12.

    Parameters
    ----------
    sets : sequence or callable
        The sets A_n, of which the last repeats, or a function from the predictive to A_n. A set is
        a collection of labels, `slice(low, high)` for the interval (low, high], or a predicate.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Metropolis({0: 0.25, 1: 0.25, 2: 0.5}, ur.Separating([{0, 1}])).fit([0]).pmf(0)
    0.75
    """

    sets: Sequence[Region] | Callable[[Any], Region]

    def __post_init__(self) -> None:
        if callable(self.sets):
            return
        object.__setattr__(self, "sets", tuple(self.sets))
        freeze_fields(self)
        if not self.sets or not all(
            isinstance(region, Collection | slice) or callable(region) for region in self.sets
        ):
            raise InputTypeError(
                f"sets is {self.sets!r}; Separating takes a list of sets, as in "
                "Separating([{0, 1}])"
            )

    @property
    def is_adaptive(self) -> bool:
        return callable(self.sets)

    def row(self, predictive: Any, y: Array, others: Array) -> Array:
        sets = self.sets
        region = sets(predictive) if callable(sets) else sets[min(predictive.n, len(sets) - 1)]
        return np.asarray(is_in_region(region, others) == is_in_region(region, y), float)

    def count_steps_to_limit(self, n: int) -> int | None:
        # After a step with the last set, all the mass is on one side of it.
        return None if callable(self.sets) else max(len(self.sets) - n, 1)


@register("Distance")
@dataclass(frozen=True)
class Distance(Acceptance):
    """f_n(y, z) = decay(metric(y, z) / scale_n): [B] Example 13.

    Parameters
    ----------
    scale : float, sequence of float or callable, default 1
        A number, a list whose last entry repeats, or a function of the predictive.
    decay : callable, optional
        A function that decreases from 1 at zero. By default, 1 / (1 + t).
    metric : callable, optional
        The distance between two values. By default it is Euclidean.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Metropolis({0: 0.5, 1: 0.5}, ur.Distance(1)).fit([1]).pmf(0)
    0.25
    """

    scale: float | Sequence[float] | Callable[[Any], float] = 1.0
    decay: Callable[[float], float] | None = None
    metric: Callable[[Any, Any], float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.scale):
            scales = np.ravel(self.scale).tolist()
            validated = tuple(validate_real(scale, "the scale", 0) for scale in scales)
            object.__setattr__(self, "scale", validated)
        if self.decay is not None:
            values = np.array([self.decay(distance) for distance in _DECAY_PROBES])
            if values[0] != 1 or (np.diff(values) > 0).any() or values[-1] < 0:
                raise InputError("the decay must be 1 at zero, never increase, and not be negative")

    @property
    def is_adaptive(self) -> bool:
        return callable(self.scale)

    @property
    def needs_symmetry_check(self) -> bool:
        return self.metric is not None

    def _compute_distances(self, y: Array, others: Array) -> Array:
        if self.metric is not None:
            return np.array([*map(self.metric, cycle(to_row_list(y)), to_row_list(others))], float)
        points = np.asarray(others.tolist() if others.dtype == object else others, float)
        differences = (points - np.array(y.tolist(), float)).reshape(len(others), -1)
        return np.hypot.reduce(np.abs(differences), axis=1)

    def row(self, predictive: Any, y: Array, others: Array) -> Array:
        if callable(self.scale):
            scale = self.scale(predictive)
        else:
            scale = get_repeating_entry(self.scale, predictive.n)
        distances = self._compute_distances(y, others) / validate_real(float(scale), "the scale", 0)
        if self.decay is None:
            return 1 / (1 + distances)
        return np.array([*map(self.decay, distances.tolist())])

    def check_limit(self) -> None:
        if not self.is_adaptive:
            raise NeedsHorizon("with a bounded scale, the limit of this rule is a single point")


@register("Ehrenfest")
@dataclass(frozen=True)
class Ehrenfest(Acceptance):
    """f_n = 1 + σ_n(0) σ_n(1) on two labels, so a drawn label becomes less likely: [B] Example 14.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Metropolis({0: 0.5, 1: 0.5}, ur.Ehrenfest()).fit([1]).pmf(1)
    0.375
    """

    def row(self, predictive: Any, y: Array, others: Array) -> Array:
        finite = predictive.get_distribution().as_finite()
        if finite is None or len(finite.masses) != 2:
            raise InputError("the Ehrenfest model needs a base with two labels")
        return np.full(len(others), 1 + np.prod(finite.masses))

    def evaluate_paths(self, n: int, labels: Array, masses: Array, codes: Array) -> Array:
        return 1 + masses.prod(axis=1, keepdims=True) * np.ones(2)
