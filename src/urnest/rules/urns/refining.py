"""`Refining`: the urn of [B] Example 11, whose kernels get finer as observations arrive."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.space import NUMBERS
from urnest.data.validation import check_allocation_size, validate_integer
from urnest.distributions.base import Distribution
from urnest.distributions.binning import Binning
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.forest import (
    ScheduleTail,
    sample_columns,
    sample_urn_limit,
    sample_urn_paths,
)
from urnest.distributions.partitions import FinitePartition, IntervalPartition, LabelPartition
from urnest.errors import BrokenPromise, InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.urns.contents import UrnContents
from urnest.rules.urns.kernels import Kernel, bind_kernel
from urnest.rules.urns.schedules import ScheduleLike, as_schedule

_MAX_DEPTH = 20
"""The finest default partition has 2^depth cells, so this limits the memory."""
_MIN_RELATIVE_MASS = 1e-13
"""An interval with less of its tail's mass lies between edges that differ only by rounding."""


@register("Refining")
@dataclass(frozen=True)
class Refining(Rule):
    """The urn σ_{n+1} = q_n σ_n + (1 − q_n) σ_0(· | H_n(x_{n+1})): [B] Example 11.

    H_n(x) is the cell of x in partition n, counted from zero. The limit is a random histogram.

    Parameters
    ----------
    base : dict or distribution
        The first predictive σ_0, on a finite set or on single numbers.
    schedule : Schedule, float, sequence of float or callable
        The weights q_n, as in `Urn`, but not random.
    partitions : sequence of Blocks or Bins, optional
        Partitions that are each finer than the one before. The last repeats.
    depth : int, default 8
        Without `partitions`, the number of times that the base's quantiles are halved, up to 20.

    Examples
    --------
    >>> from scipy import stats
    >>> from urnest import Concentration
    >>> round(Refining(stats.uniform(), Concentration(1)).fit([0.1, 0.2]).pdf(0.2), 6)
    2.333333
    """

    base: Base
    schedule: ScheduleLike
    partitions: Sequence[Kernel] | None = None
    depth: int = 8

    def __post_init__(self) -> None:
        if self.partitions is not None:
            object.__setattr__(self, "partitions", tuple(self.partitions))
        freeze_fields(self)
        self.start()

    def _build_partitions(self) -> list[FinitePartition]:
        base = as_distribution(self.base).tabulate()
        if self.partitions is None:
            return _build_dyadic_partitions(base, validate_integer(self.depth, "depth"))
        partitions = [bind_kernel(kernel, base) for kernel in self.partitions]
        if not partitions or not all(partition.is_finite for partition in partitions):
            raise InputError(
                f"partitions is {self.partitions!r}; it must be one or more Blocks or Bins"
            )
        return cast(list[FinitePartition], partitions)

    @cached_property
    def _hierarchy(self) -> tuple[FinitePartition, list[Array]]:
        """The finest partition, and for each coarser one the cell that holds each finest cell."""
        partitions = self._build_partitions()
        probes = _get_probe_values(partitions)
        cells = [partition.get_cell_indices(probes) for partition in partitions]
        for level in range(1, len(cells)):
            parents = np.zeros(len(partitions[level].base_masses), np.int64)
            parents[cells[level]] = cells[level - 1]
            if (parents[cells[level]] != cells[level - 1]).any():
                raise BrokenPromise(
                    f"partition {level + 1} is not finer than partition {level}: the partitions "
                    "must be nested for the sequence to be c.i.d."
                )
        finest = partitions[-1]
        ancestors = np.zeros((len(cells) - 1, len(finest.base_masses)), np.int64)
        ancestors[:, cells[-1]] = np.reshape(cells[:-1], (len(ancestors), len(probes)))
        return finest, list(ancestors)

    def start(self) -> State:
        schedule = as_schedule(self.schedule)
        return schedule.create_state(self, lambda: _RefiningContents(*self._hierarchy))

    def guarantees(self) -> dict[str, str]:
        return dict.fromkeys(("cid", "pair_symmetric"), "[B] Example 11: the partitions are nested")


def _build_dyadic_partitions(base: Distribution, depth: int) -> list[FinitePartition]:
    """Return the partitions into 2, 4, …, 2^depth cells of about equal base mass."""
    if depth > _MAX_DEPTH:
        raise InputError(f"depth is {depth}, and the limit is {_MAX_DEPTH}")
    if (finite := base.as_finite()) is not None:
        is_numeric = finite.labels.dtype.kind in "biuf"
        order = np.argsort(finite.labels) if is_numeric else np.arange(len(finite.labels))
        mid_cdf = np.empty(len(order))
        mid_cdf[order] = np.cumsum(finite.masses[order]) - finite.masses[order] / 2
        cell_counts = [2**level for level in range(1, depth + 1)]
        return [
            LabelPartition(finite, np.minimum(mid_cdf * count, count - 0.5) // 1)
            for count in cell_counts
        ]
    if base.space != NUMBERS:
        raise InputError("Refining needs a finite base or one on single numbers")
    cdf = np.arange(1, 2**depth) / 2**depth
    edges = base.inverse_cdf(cdf, 1 - cdf)
    strides = [2**level for level in reversed(range(depth))]
    return [IntervalPartition(Binning(base, edges[stride - 1 :: stride])) for stride in strides]


def _get_probe_values(partitions: list[FinitePartition]) -> Array:
    """Return a value from each cell with mass in the common refinement of the partitions."""
    base = partitions[0].base
    if (finite := base.as_finite()) is not None:
        return finite.labels[finite.masses > 0]
    edges = [np.asarray(partition.get_edges()) for partition in partitions]
    refinement = Binning(base, np.unique(np.concatenate(edges)))
    tail_masses = np.minimum(refinement.edge_cdf[1:], refinement.edge_sf[:-1])
    cells = np.flatnonzero(refinement.masses > _MIN_RELATIVE_MASS * tail_masses)
    return refinement.get_cell_quantiles(cells, np.full(len(cells), 0.5))


class _RefiningContents(UrnContents):
    """Weights on the finest cells. A coarse step adds to all the descendants of its cell."""

    has_constant_kernel = False
    partition: FinitePartition

    def __init__(self, finest: FinitePartition, ancestors: list[Array]) -> None:
        super().__init__(finest)
        self._ancestors = ancestors  # of the finest cells, in each partition that is still unused

    @property
    def coarse_step_count(self) -> int:
        return len(self._ancestors)

    def skip_steps(self, step_count: int) -> None:
        self._ancestors = self._ancestors[step_count:]

    def _compute_kernel_masses(self, level: int, cells: Array) -> Array:
        """Return, for each of `cells`, the base conditioned on its ancestor at `level`."""
        ancestors = self._ancestors[level]
        masses = (ancestors == ancestors[cells, None]) * self.partition.base_masses
        return masses / masses.sum(axis=1, keepdims=True)

    def add_values(
        self, values: Array, gains: Array, check_scores: Callable[[Array], None] | None = None
    ) -> Array:
        coarse_count = min(len(self._ancestors), len(values))
        if not coarse_count:
            return super().add_values(values, gains, check_scores)
        cells, scores = self.partition.assign_cells(values)
        masses = self.get_weight_rows()[0]
        for level, cell in enumerate(cells[:coarse_count]):
            scores[level] += math.log(masses[cell]) if masses[cell] else -math.inf
            kernel_masses = self._compute_kernel_masses(level, cells[[level]])[0]
            masses = masses + gains[level] * (kernel_masses - masses)
        staged = copy.copy(self)
        staged.set_weights(0.0, masses)
        staged.skip_steps(coarse_count)
        if coarse_count < len(values):
            scores[coarse_count:] = staged.add_values(values[coarse_count:], gains[coarse_count:])
        if check_scores is not None:
            check_scores(scores)
        vars(self).update(vars(staged))
        return scores

    def _sample_coarse_steps(
        self, gains: Array, path_count: int, random_key: RandomKey
    ) -> tuple[Array, list[Array]]:
        """Return the weight rows after the coarse steps among `gains`, and each step's cells."""
        generator = random_key.derive("refine").create_generator()
        weight_rows = self.get_weight_rows()
        cell_count = weight_rows.shape[1]
        step_cells = []
        for level, gain in enumerate(gains[: self.coarse_step_count]):
            check_allocation_size(
                path_count * cell_count, f"{path_count:,} draws on {cell_count:,} cells"
            )
            cells = sample_columns(weight_rows, np.ones(path_count, np.int64), generator)
            kernel_masses = self._compute_kernel_masses(level, cells)
            weight_rows = weight_rows + gain * (kernel_masses - weight_rows)
            step_cells.append(cells)
        return weight_rows, step_cells

    def sample_paths(self, gains: Array, path_count: int, random_key: RandomKey) -> Array:
        if not self.coarse_step_count:
            return super().sample_paths(gains, path_count, random_key)
        weight_rows, step_cells = self._sample_coarse_steps(gains, path_count, random_key)
        generator = random_key.derive("early").create_generator()
        columns = [
            self.partition.get_cell_members(cells, generator.random(path_count))[:, None]
            for cells in step_cells
        ]
        fine_gains = gains[None, self.coarse_step_count :]
        if fine_gains.size:
            columns.append(
                sample_urn_paths(self.partition, weight_rows, fine_gains, path_count, random_key)
            )
        return np.hstack(columns)

    def sample_limit(
        self, gains: Array, tail: ScheduleTail, draw_count: int, random_key: RandomKey
    ) -> RandomMeasures:
        weight_rows, _ = self._sample_coarse_steps(gains, draw_count, random_key)
        fine_gains = gains[None, self.coarse_step_count :]
        return sample_urn_limit(
            self.partition, weight_rows, fine_gains, tail, draw_count, random_key
        )
