"""Kernels that average over a finite group ([B] Example 10, [S] Example 3.5)."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.data.conversion import as_array
from urnest.data.labels import factorize
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base
from urnest.distributions.open_partitions import OpenPartition
from urnest.distributions.partitions import KernelPartition, LabelPartition
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array
from urnest.rules.urns.conditions import (
    MASS_TOLERANCE,
    check_conditions_by_simulation,
    create_condition_error,
)
from urnest.rules.urns.kernels import Kernel

_MAX_ORBIT_POINT_COUNT = 120
"""A larger orbit of permutations is represented by about this many of its points."""
_MAX_LISTED_PERMUTATION_COUNT = 50_000
"""The largest dict that `Permutations.at` builds."""
# The base's log density must be invariant at this many points, to this tolerance.
_INVARIANCE_PROBE_COUNT = 200
_INVARIANCE_TOLERANCE = 1e-7
_SIGNIFICANT_BITS = 30
"""Images that agree to this many bits, about nine digits, are the same point."""
_MAX_LOG_ORBIT_SIZE = 700
"""Keeps the size of an orbit finite as a float."""


class _GroupKernel(Kernel, ABC):
    """The uniform distribution on a value's orbit. The methods act on the rows of an array."""

    is_isometry: ClassVar[bool] = True
    """Whether the maps preserve volume, so that an invariant base has an invariant density."""

    @abstractmethod
    def compute_images(self, values: Array) -> Array:
        """Return equally likely images of each value, of shape (values, images, ...)."""

    def compute_canonical_values(self, values: Array) -> Array:
        """Return one fixed member of each value's orbit."""
        images = _round_images(self.compute_images(values))
        coordinates = images.reshape(*images.shape[:2], -1)
        first_indices = np.lexsort(np.moveaxis(coordinates, 2, 0))[:, 0]
        return images[np.arange(len(values)), first_indices]

    def compute_log_orbit_sizes(self, values: Array) -> Array:
        """Return the log of the number of distinct members of each orbit."""
        images = _round_images(self.compute_images(values)).reshape(len(values), -1, values[0].size)
        return -np.log((images == images[:, :1]).all(axis=2).mean(axis=1))

    def sample_images(self, values: Array, generator: np.random.Generator) -> Array:
        images = self.compute_images(values)
        indices = generator.integers(images.shape[1], size=len(values))
        return images[np.arange(len(values)), indices]

    def at(self, value: Any) -> Base:
        distinct, codes = factorize(self.compute_images(np.array([value]))[0])
        return dict(zip(distinct, np.bincount(codes) / len(codes), strict=True))

    def _check_invariant_density(self, base: Distribution) -> None:
        generator = np.random.default_rng(0)
        probes = base.sample(_INVARIANCE_PROBE_COUNT, generator)
        scores = base.log_score(probes)
        image_scores = base.log_score(self.sample_images(probes, generator))
        if not np.allclose(scores, image_scores, _INVARIANCE_TOLERANCE, _INVARIANCE_TOLERANCE):
            raise create_condition_error("a", "the base is not invariant under the group")

    def build_partition(self, base: Distribution) -> KernelPartition:
        if base.tabulate().is_finite:
            return super().build_partition(base)
        if base.space.is_numeric and self.is_isometry:
            self._check_invariant_density(base)
        partition = _OrbitPartition(base, self)
        check_conditions_by_simulation(partition)
        return partition


def _round_images(images: Array) -> Array:
    """Round relative to each orbit's magnitude, so that floating-point error splits no orbit."""
    magnitudes = np.abs(images).max(axis=tuple(range(1, images.ndim)), keepdims=True)
    _, exponents = np.frexp(magnitudes)
    units = np.maximum(2.0 ** (exponents - _SIGNIFICANT_BITS), np.finfo(float).smallest_subnormal)
    return np.round(images / units) * units + 0.0  # adding zero turns −0.0 into 0.0


class _OrbitPartition(OpenPartition):
    """The partition whose cells are the orbits of a group."""

    is_atomic = True

    def __init__(self, base: Distribution, group: _GroupKernel) -> None:
        super().__init__(base)
        self._group = group

    def get_cell_keys(self, values: Array) -> Array:
        return self._group.compute_canonical_values(values)

    def score_cells(self, values: Array) -> tuple[Array, Array]:
        log_sizes = self._group.compute_log_orbit_sizes(values)
        return self.base.pmf(values) * np.exp(log_sizes.clip(0, _MAX_LOG_ORBIT_SIZE)), -log_sizes

    def sample_kernel(self, values: Array, generator: np.random.Generator) -> Array:
        return self._group.sample_images(values, generator) if len(values) else values

    def get_kernel_points(self, values: Array) -> Array:
        return self._group.compute_images(values)


@dataclass(frozen=True)
class Symmetry(_GroupKernel):
    """The kernel α(x) = Σ_g δ_{g(x)} / |G|, for a finite group G: [B] Example 10.

    The base must be invariant under G. `sign_flip` and `permutations` create two common groups.

    Parameters
    ----------
    maps : sequence of callable
        Every element g of the group, the identity included.

    Examples
    --------
    >>> import urnest as ur
    >>> from scipy import stats
    >>> ur.Dirichlet(stats.norm(), 1, ur.Symmetry([lambda x: x, lambda x: -x])).fit([2]).pmf(-2)
    0.25
    """

    maps: Sequence[Callable[[Any], Any]]

    is_isometry = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "maps", tuple(self.maps))
        if not self.maps or not all(map(callable, self.maps)):
            raise InputTypeError(
                f"maps is {self.maps!r}; Symmetry takes the whole group, identity included, as "
                "functions"
            )

    @staticmethod
    def sign_flip(centre: float = 0.0) -> SignFlip:
        """Create the kernel α(x) = (δ_x + δ_{2 · centre − x}) / 2: [S] Example 3.5.

        Parameters
        ----------
        centre : float, default 0
            The point about which the base is symmetric.

        Returns
        -------
        Kernel
            The kernel of the reflection.

        Examples
        --------
        >>> import urnest as ur
        >>> from scipy import stats
        >>> ur.Dirichlet(stats.norm(1), 1, ur.Symmetry.sign_flip(1)).fit([3]).pmf(-1)
        0.25
        """
        return SignFlip(centre)

    @staticmethod
    def permutations() -> Permutations:
        """Create the kernel that is uniform on the permutations of x: [B] Example 10.

        Returns
        -------
        Kernel
            A kernel for a base on vectors or tuples, with exchangeable coordinates.

        Examples
        --------
        >>> import urnest as ur
        >>> base = dict.fromkeys([(0, 0), (0, 1), (1, 0), (1, 1)], 0.25)
        >>> ur.Dirichlet(base, 1, ur.Symmetry.permutations()).fit([(0, 1)]).pmf((1, 0))
        0.375
        """
        return Permutations()

    def compute_images(self, values: Array) -> Array:
        images = [[function(value) for function in self.maps] for value in to_row_list(values)]
        return np.array(images, np.float64)

    def at(self, value: Any) -> Base:
        """Return the uniform distribution on the orbit of `value`.

        Parameters
        ----------
        value : object
            One observation.

        Returns
        -------
        dict
            The probability of each image g(value).
        """
        images = (function(value) for function in self.maps)
        counts = Counter(
            tuple(image) if isinstance(image, np.ndarray | list) else image for image in images
        )
        return {image: count / len(self.maps) for image, count in counts.items()}


@register("SignFlip")
@dataclass(frozen=True)
class SignFlip(_GroupKernel):
    """The result of `Symmetry.sign_flip`."""

    centre: float = 0.0

    def __post_init__(self) -> None:
        freeze_fields(self)

    def _reflect_values(self, values: Array) -> Array:
        return 2 * np.asarray(self.centre) - values

    def compute_images(self, values: Array) -> Array:
        return np.stack([values, self._reflect_values(values)], axis=1)

    def sample_images(self, values: Array, generator: np.random.Generator) -> Array:
        shape = (len(values),) + (1,) * (values.ndim - 1)
        is_flipped = generator.integers(2, size=shape, dtype=bool)
        return np.where(is_flipped, self._reflect_values(values), values)


@register("Permutations")
@dataclass(frozen=True)
class Permutations(_GroupKernel):
    """The result of `Symmetry.permutations`. It scores and samples without listing the group."""

    def compute_canonical_values(self, values: Array) -> Array:
        return np.sort(values, axis=1)

    def compute_log_orbit_sizes(self, values: Array) -> Array:
        dimension = values.shape[1]
        columns = np.arange(dimension)
        starts_tie = np.diff(self.compute_canonical_values(values), prepend=-np.inf) > 0
        tie_starts = np.maximum.accumulate(np.where(starts_tie, columns, 0), axis=1)
        # The ranks 1, 2, … within a tie multiply to the factorial of its length.
        ranks = columns - tie_starts + 1
        return math.lgamma(dimension + 1) - np.log(ranks).sum(axis=1)

    def sample_images(self, values: Array, generator: np.random.Generator) -> Array:
        return generator.permuted(values, axis=1)

    def compute_images(self, values: Array) -> Array:
        dimension = values.shape[1]
        if math.factorial(dimension) <= _MAX_ORBIT_POINT_COUNT:
            return values[:, list(itertools.permutations(range(dimension)))]
        # With every rotation of a few random orders, each coordinate's marginal is exact.
        generator = np.random.default_rng(0)
        order_count = max(1, _MAX_ORBIT_POINT_COUNT // dimension)
        orders = [generator.permutation(dimension) for _ in range(order_count)]
        return values[:, [np.roll(order, shift) for order in orders for shift in range(dimension)]]

    def build_partition(self, base: Distribution) -> KernelPartition:
        finite = base.as_finite()
        if finite is None:
            if not base.space.shape:
                raise InputError("permutations of coordinates need a base on vectors or tuples")
            return super().build_partition(base)
        labels = to_row_list(finite.labels)
        multisets = as_array([frozenset(Counter(label).items()) for label in labels])
        partition = LabelPartition(finite, factorize(multisets)[1])
        for index in np.flatnonzero(finite.masses):
            label = labels[index]
            stabilizer_size = math.prod(map(math.factorial, Counter(label).values()))
            expected = stabilizer_size / math.factorial(len(label))
            if not math.isclose(partition.proportions[index], expected, rel_tol=MASS_TOLERANCE):
                raise create_condition_error(
                    "a", f"the base is not the same on all permutations of {label!r}"
                )
        return partition

    def at(self, value: Any) -> Base:
        if math.factorial(len(value)) > _MAX_LISTED_PERMUTATION_COUNT:
            raise InputError(
                f"{len(value)}! permutations are too many to list; the limit is "
                f"{_MAX_LISTED_PERMUTATION_COUNT:,}"
            )
        images = dict.fromkeys(itertools.permutations(value))
        return dict.fromkeys(images, 1 / len(images))
