"""Kernels: the measure that an urn adds when it observes a value."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from urnest.core.parameters import Component
from urnest.core.registry import register
from urnest.data.labels import factorize
from urnest.data.space import NUMBERS
from urnest.data.validation import check_allocation_size, validate_real
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.binning import Binning
from urnest.distributions.conversion import Base, as_distribution, parse_measure
from urnest.distributions.open_partitions import (
    OpenIntervalPartition,
    PointPartition,
    SampledPartition,
)
from urnest.distributions.partitions import IntervalPartition, KernelPartition, LabelPartition
from urnest.errors import BrokenPromise, InputError, InputTypeError
from urnest.numerics.arrays import as_object_array, to_row_list
from urnest.numerics.jit import Array
from urnest.rules.urns.conditions import (
    MASS_TOLERANCE,
    KernelProperties,
    check_conditions_by_simulation,
)

# A user's `cell_of` is validated at these z-scores of the base, and at most this far from them.
_PROBE_Z_SCORES = np.linspace(-3, 3, 41)
_MAX_PROBE_DISTANCE = 1e6


class Kernel(Component):
    """The kernel α of [B], or the reinforcement R of [S].

    A subclass defines `at`, or `sample` and `cell`. Rules that guarantee a c.i.d. sequence test
    conditions (a) and (b) of [B] on it: exactly on a finite base, and otherwise by simulation.

    Examples
    --------
    >>> import urnest as ur
    >>> class SignBlind(ur.Kernel):
    ...     def at(self, value):
    ...         return {value: 0.5, -value: 0.5}
    >>> ur.Dirichlet(dict.fromkeys([-2, -1, 1, 2], 0.25), 1, SignBlind()).fit([2]).pmf(-2)
    0.375
    """

    def at(self, value: Any) -> Base:
        """Return the measure α(value).

        Parameters
        ----------
        value : object
            One observation.

        Returns
        -------
        dict or distribution
            Anything that can be a base. The masses of a dict need not sum to one.
        """
        raise InputTypeError(f"{type(self).__name__} must define at(value) to be used in this way")

    def sample(self, value: Any, rng: np.random.Generator) -> Any:
        """Draw from α(value).

        Parameters
        ----------
        value : object
            One observation.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        object
            One draw.
        """
        _, distribution = parse_measure(self.at(value))
        return distribution.sample(1, rng)[0]

    def cell(self, value: Any) -> Hashable:
        """Return the statistic on which α conditions the base.

        Parameters
        ----------
        value : object
            One observation.

        Returns
        -------
        hashable
            A key that is equal for all values with the same α(value). By default, the value.
        """
        return tuple(value) if isinstance(value, np.ndarray) else value

    def to_matrix(self, base: FiniteDistribution) -> Array:
        """Return the mass that α puts on each label, in a row for each label."""
        check_allocation_size(len(base.labels) ** 2, "this kernel as a matrix")
        rows = []
        for label in to_row_list(base.labels):
            mass, distribution = parse_measure(self.at(label))
            rows.append(mass * distribution.pmf(base.labels))
            if not math.isclose(rows[-1].sum(), mass, rel_tol=MASS_TOLERANCE):
                raise InputError(f"the kernel at {label!r} puts mass outside the base's labels")
        return np.array(rows)

    def build_partition(self, base: Distribution) -> KernelPartition:
        """Return the cells on which this kernel conditions `base`, or raise `BrokenPromise`."""
        if (finite := base.tabulate().as_finite()) is not None:
            facts = KernelProperties(finite, self.to_matrix(finite))
            return LabelPartition(finite, facts.validate_blocks())
        partition = SampledPartition(base, self.cell, self.sample)
        check_conditions_by_simulation(partition)
        return partition


def bind_kernel(kernel: Kernel | None, base: Base) -> KernelPartition:
    """Return the partition of a user's `kernel` on `base`. None stands for `PointMass()`."""
    kernel = kernel or PointMass()
    if not isinstance(kernel, Kernel):
        raise InputTypeError(f"the kernel is {kernel!r}; it must be a Kernel, such as Bins(edges)")
    return kernel.build_partition(as_distribution(base))


class _PartitionKernel(Kernel):
    """A kernel that is the base's conditional distribution by construction."""

    def to_matrix(self, base: FiniteDistribution) -> Array:
        check_allocation_size(len(base.labels) ** 2, "this kernel as a matrix")
        return cast(LabelPartition, self.build_partition(base)).to_matrix()


@register("PointMass")
@dataclass(frozen=True)
class PointMass(_PartitionKernel):
    """The kernel α(x) = δ_x, by which an observation reinforces only itself: [S] (1.1).

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Dirichlet({0: 0.5, 1: 0.5}, 1, ur.PointMass()).fit([1]).pmf(1)
    0.75
    """

    def build_partition(self, base: Distribution) -> KernelPartition:
        if (finite := base.as_finite()) is not None:
            return LabelPartition(finite, np.arange(len(finite.labels)))
        return PointPartition(base)


@register("Blocks")
@dataclass(frozen=True)
class Blocks(_PartitionKernel):
    """The kernel α(x) = σ_0(· | the block of x), on a discrete base: [S] Example 3.2.

    Parameters
    ----------
    blocks : sequence of sequences
        Disjoint lists of labels. A label in no list is a block by itself.

    Examples
    --------
    >>> import urnest as ur
    >>> base = {"a": 0.25, "b": 0.25, "c": 0.5}
    >>> ur.Dirichlet(base, 1, ur.Blocks([["a", "b"], ["c"]])).fit(["a"]).pmf("b")
    0.375
    """

    blocks: Sequence[Sequence[Hashable]]

    def __post_init__(self) -> None:
        for block in self.blocks:
            if isinstance(block, str) or not hasattr(block, "__iter__"):
                raise InputTypeError(
                    f"a block is {block!r}; each block is a list of labels, as in "
                    "Blocks([[0, 1], [2]])"
                )
        object.__setattr__(self, "blocks", tuple(map(tuple, self.blocks)))
        listed_labels = set()
        for label in itertools.chain.from_iterable(self.blocks):
            if label in listed_labels:
                raise InputError(f"{label!r} is listed twice; blocks must not overlap")
            listed_labels.add(label)

    def build_partition(self, base: Distribution) -> KernelPartition:
        finite = base.tabulate().as_finite()
        if finite is None:
            raise InputError("Blocks needs a discrete base; on the line, use Bins")
        block_indices = np.arange(len(finite.labels)) + len(self.blocks)
        for block_index, block in enumerate(self.blocks):
            codes = finite.get_indices(as_object_array(block))
            if (codes < 0).any():
                unknown_label = block[int(codes.argmin())]
                raise InputError(f"{unknown_label!r} is in a block but not in the base")
            block_indices[codes] = block_index
        return LabelPartition(finite, block_indices)


def _build_interval_partition(
    base: Distribution, get_bounds: Callable[[Array], Array]
) -> KernelPartition:
    """Partition `base` by `get_bounds`, which gives each value's (low, high), or NaN for δ."""
    partition = OpenIntervalPartition(base, get_bounds)
    if (finite := base.tabulate().as_finite()) is not None:
        keys = partition.get_cell_keys(NUMBERS.parse_rows(finite.labels)[0])
        return LabelPartition(finite, factorize(keys)[1])
    if base.space != NUMBERS:
        raise InputError("intervals need a base on single numbers")
    return partition


@register("Bins")
@dataclass(frozen=True)
class Bins(_PartitionKernel):
    """The kernel α(x) = σ_0(· | the bin of x), whose limit is a random histogram: [S] Example 3.1.

    Parameters
    ----------
    edges : array_like
        Increasing numbers. A bin includes its left edge.
    outside : {"bins", "points"}, default "bins"
        Whether the values beyond the edges form one more bin on each side, or point masses.

    Examples
    --------
    >>> import urnest as ur
    >>> from scipy import stats
    >>> round(ur.Dirichlet(stats.uniform(), 1, ur.Bins([0, 0.5, 1])).fit([0.1]).pdf(0.3), 9)
    1.5
    """

    edges: Sequence[float] | Array
    outside: Literal["bins", "points"] = "bins"

    def __post_init__(self) -> None:
        edges = NUMBERS.parse_points(self.edges)[0]
        if not len(edges) or not (edges[1:] > edges[:-1]).all():
            raise InputError(
                f"edges is {edges}; the edges of Bins must be one or more numbers that increase"
            )
        if self.outside not in ("bins", "points"):
            raise InputError(f"outside is {self.outside!r}; it must be 'bins' or 'points'")
        object.__setattr__(self, "edges", tuple(edges.tolist()))

    def _get_bounds(self, values: Array) -> Array:
        edges = np.array(self.edges)
        inner_bounds = np.column_stack([edges[:-1], edges[1:]])
        bounds = np.pad(inner_bounds, ((1, 1), (0, 0)), constant_values=np.nan)
        return bounds[np.searchsorted(edges, values, side="right")]

    def build_partition(self, base: Distribution) -> KernelPartition:
        if self.outside == "points":
            return _build_interval_partition(base, self._get_bounds)
        try:
            binning = Binning(base, np.array(self.edges))
        except TypeError:
            raise InputError(
                "Bins needs a base on single numbers; for labels, use Blocks"
            ) from None
        if (finite := base.as_finite()) is not None:
            return LabelPartition(finite, binning.get_cell_indices(finite.labels))
        return IntervalPartition(binning)


@register("EqualBins")
@dataclass(frozen=True)
class EqualBins(_PartitionKernel):
    """The kernel α(x) = σ_0(· | the bin of x), for countably many equal bins: [S] Example 3.4.

    Parameters
    ----------
    width : float
        The width of each bin. A bin includes its left edge.
    origin : float, default 0
        One of the edges.

    Examples
    --------
    >>> import urnest as ur
    >>> from scipy import stats
    >>> round(ur.Dirichlet(stats.uniform(), 1, ur.EqualBins(0.25)).fit([0.1]).pdf(0.2), 9)
    2.5
    """

    width: float
    origin: float = 0.0

    def __post_init__(self) -> None:
        validate_real(self.width, "the width", 0)
        validate_real(self.origin, "the origin", -math.inf)

    def _get_bounds(self, values: Array) -> Array:
        indices = np.floor((values - self.origin) / self.width)
        # The division may round across an edge.
        indices += values >= self.origin + (indices + 1) * self.width
        indices -= values < self.origin + indices * self.width
        return self.origin + np.column_stack([indices, indices + 1]) * self.width

    def build_partition(self, base: Distribution) -> KernelPartition:
        return _build_interval_partition(base, self._get_bounds)


@dataclass(frozen=True)
class Partition(_PartitionKernel):
    """The kernel α(x) = σ_0(· | the cell of x), for any countable partition: [S] Theorem 2.2.

    Parameters
    ----------
    cell_of : callable
        Maps x to its cell. On a continuous base, that is the interval (low, high) with
        low ≤ x < high. On a discrete base, it is any hashable key. None means that α(x) = δ_x.

    Examples
    --------
    >>> import urnest as ur
    >>> from scipy import stats
    >>> p = ur.Dirichlet(stats.poisson(3), 1, ur.Partition(lambda k: k % 2)).fit([1, 5, 3])
    >>> round(float(p.pmf(np.arange(1, 99, 2)).sum()), 3)
    0.875
    """

    cell_of: Callable[[Any], Any]

    def _get_bounds(self, values: Array) -> Array:
        """Return each value's interval, with one call of `cell_of` for each distinct cell."""
        distinct, codes = np.unique(values, return_inverse=True)
        bounds = np.full((len(distinct), 2), np.nan)
        index = 0
        previous_high = -math.inf
        while index < len(distinct):
            value = float(distinct[index])
            cell = self.cell_of(value)
            if cell is None:
                index += 1
                previous_high = value
                continue
            if np.shape(cell) != (2,) or not previous_high <= cell[0] <= value < cell[1]:
                raise BrokenPromise(
                    f"the cell of {value:g} is {cell!r}; on a continuous base it must be an "
                    "interval (low, high) that holds the value and overlaps no other cell"
                )
            previous_high = cell[1]
            end = int(np.searchsorted(distinct, previous_high))
            bounds[index:end] = cell
            index = end
        return bounds[codes]

    def _check_cell(self, value: float) -> None:
        """Raise unless two other points of the interval of `value` have that same interval."""
        bounds = self._get_bounds(np.array([value]))[0]
        low, high = bounds
        if np.isnan(low):
            return
        for point in (low, value / 2 + high / 2):
            probe = np.clip([point], value - _MAX_PROBE_DISTANCE, value + _MAX_PROBE_DISTANCE)
            if (self._get_bounds(probe) != bounds).any():
                raise BrokenPromise(
                    f"the cells are not a partition: ({low:g}, {high:g}) overlaps another"
                )

    def build_partition(self, base: Distribution) -> KernelPartition:
        if (finite := base.tabulate().as_finite()) is not None:
            cells = map(self.cell_of, to_row_list(finite.labels))
            keys = as_object_array(object() if cell is None else cell for cell in cells)
            return LabelPartition(finite, factorize(keys)[1])
        partition = _build_interval_partition(base, self._get_bounds)
        for value in base.from_z_scores(_PROBE_Z_SCORES):
            self._check_cell(value)
        return partition


@register("Matrix")
@dataclass(frozen=True)
class Matrix(Kernel):
    """Any kernel on a finite base, as the reinforcement matrix of [S] (2.2).

    Parameters
    ----------
    rows : array_like
        A square of non-negative masses. Row i is what label i adds, in the order of the base.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.MeasureUrn({0: 0.5, 1: 0.5}, 2, ur.Matrix([[0, 2], [2, 0]])).fit([0]).pmf(1)
    0.75
    """

    rows: Sequence[Sequence[float]] | Array

    def __post_init__(self) -> None:
        masses, shape = NUMBERS.parse_points([list(row) for row in self.rows])
        is_square = len(shape) == 2 and shape[0] == shape[1]
        if not is_square or not ((masses >= 0) & np.isfinite(masses)).all():
            raise InputError("the rows of Matrix must form a square of finite, non-negative masses")
        object.__setattr__(self, "rows", tuple(map(tuple, masses.reshape(shape).tolist())))

    def to_matrix(self, base: FiniteDistribution) -> Array:
        if len(self.rows) != len(base.labels):
            raise InputError(f"the matrix has {len(self.rows)} rows for {len(base.labels)} labels")
        return np.array(self.rows)

    def build_partition(self, base: Distribution) -> KernelPartition:
        if not base.is_finite:
            raise InputError("Matrix needs a finite base")
        return super().build_partition(base)
