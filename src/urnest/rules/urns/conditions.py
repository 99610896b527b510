"""Conditions (a) and (b) of [B], under which a kernel keeps a sequence c.i.d."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy import stats

from urnest.distributions.base import FiniteDistribution
from urnest.distributions.open_partitions import OpenPartition
from urnest.errors import BrokenPromise, InputError
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array

TOLERANCE = 1e-10
"""The relative difference below which two probabilities are equal."""
MASS_TOLERANCE = 1e-9
"""The relative error that is allowed in a total mass."""

# A test by simulation takes this many samples, and falsely rejects at this level.
_SAMPLE_SIZE = 2000
_SIGNIFICANCE_LEVEL = 1e-7
_START_COUNT = 3
"""The number of starting points at which condition (b) is tested."""
_MIN_SAME_CELL_PROPORTION = 0.99
"""Rounding in a user's `cell` may move the other draws to a neighbouring cell."""
# Two samples of vectors are compared on this many coordinates and random projections.
_MAX_COORDINATE_COUNT = 8
_PROJECTION_COUNT = 3

_CONDITIONS = frozendict(a="the base is stationary for it", b="applying it twice changes nothing")


def create_condition_error(condition: str, detail: str) -> BrokenPromise:
    """Return the error for a kernel that violates condition "a" or "b"."""
    return BrokenPromise(
        f"the kernel breaks condition ({condition}), that {_CONDITIONS[condition]}: {detail}. The "
        "sequence would not be c.i.d.; MeasureUrn and Custom take any kernel"
    )


@dataclass(frozen=True, eq=False)
class KernelProperties:
    """The properties of a kernel on a finite base. Each `*_failure` is a counterexample or None."""

    base: FiniteDistribution
    matrix: Array
    """Row i holds the masses that an observation of label i adds."""

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # it is immutable

    @property
    def row_masses(self) -> Array:
        return self.matrix.sum(axis=1)

    @cached_property
    def _has_mass(self) -> Array:
        return self.base.masses > 0

    @property
    def is_balanced(self) -> bool:
        """Whether every possible observation adds the same positive mass."""
        masses = self.row_masses[self._has_mass]
        return bool(masses.min() > 0 and np.ptp(masses) <= TOLERANCE * masses.max())

    @cached_property
    def _transitions(self) -> Array:
        """The matrix, with each nonzero row normalised."""
        return self.matrix / np.where(self.row_masses > 0, self.row_masses, 1)[:, None]

    def _describe_mismatch(self, actual: Array, expected: Array, template: str) -> str | None:
        is_different = np.abs(actual - expected) > TOLERANCE * np.maximum(actual, expected)
        if not is_different.any():
            return None
        indices = np.argwhere(is_different)[0]
        labels = to_row_list(self.base.labels[indices])
        return template.format(*labels, actual=actual[*indices], expected=expected[*indices])

    @cached_property
    def stationary_failure(self) -> str | None:
        masses = self.base.masses
        template = "one step moves the mass of {0!r} from {expected:.6g} to {actual:.6g}"
        return self._describe_mismatch(masses @ self._transitions, masses, template)

    @cached_property
    def idempotent_failure(self) -> str | None:
        one_step = self._transitions * self._has_mass[:, None]
        template = (
            "from {0!r} to {1!r}, one step has probability {expected:.6g} and two have {actual:.6g}"
        )
        return self._describe_mismatch(one_step @ self._transitions, one_step, template)

    @cached_property
    def reversible_failure(self) -> str | None:
        flow = self.base.masses[:, None] * self._transitions
        template = (
            "the flow from {0!r} to {1!r} is {actual:.6g}, and the flow back is {expected:.6g}"
        )
        return self._describe_mismatch(flow, flow.T, template)

    @cached_property
    def block_indices(self) -> Array | None:
        """Each label's block, if the rows are the base's conditional distributions."""
        if self.stationary_failure or self.idempotent_failure:
            return None
        first_members = (self._transitions > 0).argmax(axis=1)
        return np.where(self._has_mass, first_members, np.arange(len(first_members)))

    @property
    def partition(self) -> list[list[Any]] | None:
        """The labels of each block, if the rows are the base's conditional distributions."""
        indices = self.block_indices
        if indices is None:
            return None
        return [to_row_list(self.base.labels[indices == index]) for index in np.unique(indices)]

    def validate_blocks(self) -> Array:
        """Return `block_indices`, or raise unless this is a probability kernel with (a) and (b)."""
        masses = self.row_masses[self._has_mass]
        if (np.abs(masses - 1) > MASS_TOLERANCE).any():
            raise BrokenPromise(
                "the kernel is not a probability kernel: its rows have masses from "
                f"{masses.min():g} to {masses.max():g}, not 1; MeasureUrn takes a kernel of any "
                "mass"
            )
        if self.block_indices is None:
            failures = {"a": self.stationary_failure, "b": self.idempotent_failure}
            errors = [create_condition_error(name, text) for name, text in failures.items() if text]
            raise BrokenPromise("; and ".join(map(str, errors)))
        return self.block_indices


def are_samples_different(first: Array, second: Array) -> bool:
    """Return whether a Kolmogorov–Smirnov test separates two samples of numbers or vectors."""
    pooled = np.concatenate([first, second]).astype(float).reshape(len(first) + len(second), -1)
    scale = np.abs(pooled).max() or 1.0
    centered = (pooled - np.median(pooled, axis=0)) / scale
    directions = np.random.default_rng(0).normal(size=(pooled.shape[1], _PROJECTION_COUNT))
    features = np.column_stack(
        [centered[:, :_MAX_COORDINATE_COUNT], centered @ directions, (centered**2).sum(axis=1)]
    )
    # Without rounding, floating-point error would separate equal atoms.
    return any(
        stats.ks_2samp(*np.split(column, [len(first)]), method="asymp").pvalue < _SIGNIFICANCE_LEVEL
        for column in features.round(9).T
    )


def check_conditions_by_simulation(partition: OpenPartition) -> None:
    """Raise if simulation refutes condition (a) or (b) for the kernel of `partition`."""
    base = partition.base
    if not base.space.is_numeric:
        raise InputError("on the base Unseen(), the only kernel is PointMass")
    generator = np.random.default_rng(0)
    starts = base.sample(_SAMPLE_SIZE, generator)
    images = partition.sample_kernel(starts, generator)
    if are_samples_different(base.sample(_SAMPLE_SIZE, generator), images):
        raise create_condition_error("a", "one step from the base has another distribution")
    for start in starts[:_START_COUNT]:
        samples = partition.sample_kernel(np.repeat([start], _SAMPLE_SIZE, axis=0), generator)
        one_step, intermediate = np.split(samples, 2)
        if are_samples_different(one_step, partition.sample_kernel(intermediate, generator)):
            raise create_condition_error(
                "b", f"from {start}, two steps and one have different distributions"
            )
    is_key_equal = np.asarray(partition.get_cell_keys(starts) == partition.get_cell_keys(images))
    if is_key_equal.reshape(_SAMPLE_SIZE, -1).all(axis=1).mean() < _MIN_SAME_CELL_PROPORTION:
        raise create_condition_error(
            "b", "a draw from α(x) is not in the cell of x; define cell(x), and round it if needed"
        )
