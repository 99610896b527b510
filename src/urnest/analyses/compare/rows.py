"""The encoded rows of an experiment, and the interface that partitioned data share with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Protocol

import numpy as np

from urnest.analyses.compare.covariates import Covariate
from urnest.analyses.compare.units import check_replication
from urnest.data.labels import factorize
from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.threads import map_parallel
from urnest.posterior.offsets import find_origin, subtract_origin
from urnest.rules.density.roundoff import remove_roundoff

_CHUNK_LENGTH = 1 << 18
"""Shorter chunks spend more time in the interpreter, and longer ones leave the CPU cache."""
_MIN_THREADED_LENGTH = 100_000
_ROW_COST = 10.0
"""The nanoseconds that one pass spends on a row."""


@dataclass(frozen=True)
class Schema:
    """What all partitions of an experiment agree on."""

    names: list[Any]
    """The label of each group code, the control first."""
    stratum_count: int
    value_shape: tuple[int, ...]
    has_clusters: bool
    origin: float
    """An offset that sums subtract from every value, for precision."""
    covariates: tuple[Covariate, ...]
    """Without their rows."""

    @property
    def cell_count(self) -> int:
        """The number of (group, stratum) pairs."""
        return len(self.names) * self.stratum_count


class RowSource(Protocol):
    """The rows of an experiment, in memory or in partitions."""

    @property
    def schema(self) -> Schema: ...

    @property
    def max_size(self) -> float:
        """An upper bound of the number of observations."""

    def reduce[Summary](self, summarize: Callable[[ExperimentRows], Summary]) -> Summary:
        """Add up the summaries of parts of the rows. No cluster is divided between parts."""

    def collect(self) -> ExperimentRows:
        """Return all rows in memory."""

    def count_assigned_units(self) -> Array:
        """Return the number of units in each group, including those with missing values."""


@dataclass(frozen=True, eq=False)
class ExperimentRows:
    """Observations whose groups, strata and clusters are int32 codes."""

    schema: Schema
    observations: Observations
    covariates: list[Covariate]
    exact_values: Array | None = None
    """The values before parsing, if they are integers that float64 may round."""
    assigned: Observations | None = None
    """The rows before any was omitted for its outcome. None means `observations`."""

    @property
    def max_size(self) -> float:
        return self.observations.size

    def get_cells(self) -> Array:
        """Return the index of each row's (group, stratum) pair."""
        groups = self.observations.groups
        assert groups is not None
        if self.observations.strata is None:
            return groups
        return groups * np.int32(self.schema.stratum_count) + self.observations.strata

    def get_value_columns(self) -> list[Array]:
        """Return the numerators minus the origin and, for a ratio, the denominators."""
        values = self.observations.values
        if values.ndim == 1:
            values = (values - self.schema.origin if self.schema.origin else values)[:, None]
        return list(map(np.ascontiguousarray, values.T))

    def reduce[Summary](self, summarize: Callable[[ExperimentRows], Summary]) -> Summary:
        width = 2 + sum(covariate.width for covariate in self.covariates)
        # A chunk has more rows than its summary has entries.
        length = max(_CHUNK_LENGTH, 4 * width * (width + self.schema.cell_count))
        row_count = len(self.observations)
        if self.schema.has_clusters or row_count < _MIN_THREADED_LENGTH:
            return summarize(self)
        length = math.ceil(row_count / max(math.ceil(row_count / length), 2))

        def summarize_chunk(start: int) -> Summary:
            rows = slice(start, start + length)
            omitted_count = 0 if start else self.observations.omitted_count
            observations = replace(self.observations[rows], omitted_count=omitted_count)
            covariates = [covariate[rows] for covariate in self.covariates]
            return summarize(ExperimentRows(self.schema, observations, covariates))

        starts = range(0, len(self.observations), length)
        return reduce(add, map_parallel(summarize_chunk, starts, _ROW_COST * length))

    def collect(self) -> ExperimentRows:
        return self

    def count_assigned_units(self) -> Array:
        rows = self.observations if self.assigned is None else self.assigned
        assert rows.groups is not None
        group_count = len(self.schema.names)
        if rows.clusters is None:
            return np.bincount(rows.groups, rows.counts, group_count).astype(np.float64)
        pairs = np.unique(rows.clusters.astype(np.int64) * group_count + rows.groups)
        return np.bincount(pairs % group_count, minlength=group_count).astype(np.float64)

    def split_groups(
        self, adjustments: Array | None = None
    ) -> tuple[dict[Any, Observations], float]:
        """Return each group's rows, and the origin that was subtracted from their values.

        `adjustments` are subtracted from the values or numerators too.
        """
        observations = self.observations
        values = remove_roundoff(observations.values)
        if origin := find_origin(values):
            values = subtract_origin(
                values if self.exact_values is None else self.exact_values, origin
            )
        if adjustments is not None:
            values = np.array(values)
            values.reshape(len(values), -1)[:, 0] -= adjustments
        weights = observations.weights
        if weights is not None and weights.any():
            weights = weights / weights.max()
        normalized = Observations(
            values,
            counts=observations.counts,
            weights=weights,
            strata=_renumber_codes(observations.strata),
            clusters=_renumber_codes(observations.clusters),
        )
        has_weight = True if weights is None else weights > 0
        groups = {}
        for code, name in enumerate(self.schema.names):
            row_indices = np.flatnonzero((observations.groups == code) & has_weight)
            if not len(row_indices):
                raise create_empty_group_error(name)
            groups[name] = normalized[row_indices]
            check_replication(name, groups[name])
        return groups, origin


def create_empty_group_error(name: Any) -> InputError:
    return InputError(f"group {name!r} is empty; each group needs at least 2 observations")


def _renumber_codes(codes: Array | None) -> Array | None:
    """Number the codes that occur, in order of appearance."""
    return None if codes is None else factorize(codes)[1]
