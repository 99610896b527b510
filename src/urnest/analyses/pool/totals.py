"""Sums for each group, which add up over partitions of the rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from urnest.analyses.pool.parsing import GroupedRows, RowParser, sort_keys
from urnest.data.conversion import is_dask_collection
from urnest.data.encoding import encode_labels
from urnest.data.partitioned import DaskTable, PartitionedColumn
from urnest.errors import InputError
from urnest.numerics.arrays import concatenate_values
from urnest.numerics.jit import Array

type Source = Literal["trials", "exposure", "standard_errors", "numbers"]

_STANDARD_ERROR_RANGE = (1e-100, 1e100)
"""Outside this range, sums of precisions could overflow."""


@dataclass(frozen=True, eq=False)
class GroupTotals:
    """`totals / weights` is the raw estimate of each of `keys`."""

    source: Source
    keys: Array
    totals: Array
    weights: Array
    """Trials, exposure, precision, or the number of rows."""
    squares: Array
    """The weighted sum of squared deviations from the raw estimate."""
    omitted_count: int

    @classmethod
    def from_rows(cls, rows: GroupedRows) -> Self:
        observations = rows.observations
        totals = observations.values
        source: Source
        if observations.trials is not None:
            source, weights = "trials", observations.trials
        elif observations.exposure is not None:
            source, weights = "exposure", observations.exposure
        elif observations.standard_errors is not None:
            source, weights = "standard_errors", _compute_precisions(observations.standard_errors)
            totals = totals * weights
        else:
            source, weights = "trials" if rows.is_binary else "numbers", np.ones(len(totals))
        counts = rows.counts
        sums = _sum_groups(rows.codes, totals * counts, weights * counts, np.zeros(len(totals)))
        return cls(source, rows.keys, *sums, observations.omitted_count)

    def __add__(self, other: GroupTotals) -> GroupTotals:
        if not (len(self.keys) and len(other.keys)):
            keys = self.keys if len(self.keys) else other.keys
            codes = np.arange(len(keys))
        else:
            groups = encode_labels(concatenate_values([self.keys, other.keys]))
            keys, codes = sort_keys(groups, groups.codes)
        sums = _sum_groups(
            codes,
            np.append(self.totals, other.totals),
            np.append(self.weights, other.weights),
            np.append(self.squares, other.squares),
        )
        # One partition of numbers may hold only 0 and 1.
        source = self.source if self.source == other.source else "numbers"
        return GroupTotals(source, keys, *sums, self.omitted_count + other.omitted_count)

    @property
    def means(self) -> Array:
        """The raw estimates, with 0 for a group whose weight is 0."""
        return _divide_totals(self.totals, self.weights)


def _compute_precisions(standard_errors: Array) -> Array:
    low, high = _STANDARD_ERROR_RANGE
    finite = standard_errors[np.isfinite(standard_errors)]
    if len(invalid := finite[(finite < low) | (finite > high)]):
        raise InputError(f"a standard error is {invalid[0]:g}; it must be from {low:g} to {high:g}")
    return standard_errors**-2.0


def _divide_totals(totals: Array, weights: Array) -> Array:
    return totals / np.where(weights > 0, weights, 1.0)


def _sum_groups(
    codes: Array, totals: Array, weights: Array, squares: Array
) -> tuple[Array, Array, Array]:
    """Return the totals, weights and squares of each code. The first two ignore row order."""
    has_fractions = (totals != np.floor(totals)).any() or (weights != np.floor(weights)).any()
    if has_fractions and len(codes) > codes.max() + 1:
        order = np.lexsort([weights, totals])
        codes, totals, weights, squares = (x[order] for x in (codes, totals, weights, squares))
    group_totals = np.bincount(codes, totals)
    group_weights = np.bincount(codes, weights)
    group_means = _divide_totals(group_totals, group_weights)
    deviations = _divide_totals(totals, weights) - group_means[codes]
    with np.errstate(over="ignore"):  # the only user of the squares checks that they are finite
        squares = squares + weights * deviations**2
    return group_totals, group_weights, np.bincount(codes, squares)


def _sum_partition(
    parser: RowParser, names: dict[str, Any], constants: dict[str, Any], frame: Any
) -> GroupTotals:
    columns = {role: frame[name] for role, name in names.items()} | constants
    values = columns.pop("values")
    by = columns.pop("by")
    return GroupTotals.from_rows(parser.parse(values, by, columns))


def sum_partitions(
    parser: RowParser, values: Any, by: Any, columns: dict[str, Any]
) -> GroupTotals | None:
    """Reduce partitioned columns on the workers. Return None if a column is held in memory."""
    constants = {role: column for role, column in columns.items() if np.isscalar(column)}
    series = {role: column for role, column in columns.items() if role not in constants}
    series |= {"values": values, "by": by}
    if isinstance(values, PartitionedColumn):
        table = values.table
        if not all(getattr(column, "table", None) is table for column in series.values()):
            raise InputError("with a partitioned table, by= and all columns must be of that table")
        names = {role: column.key for role, column in series.items()}
    elif all(is_dask_collection(column) and column.ndim == 1 for column in series.values()):
        text_names = {"by"} if parser.label is None else {"by", "values"}
        table = DaskTable.from_series(series, text_names)
        names = {role: role for role in series}
    else:
        return None
    required = [name for key in names.values() for name in ([key] if isinstance(key, str) else key)]
    totals: GroupTotals = table.reduce(
        partial(_sum_partition, parser, names, constants), list(dict.fromkeys(required))
    )
    return totals
