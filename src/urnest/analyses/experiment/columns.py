"""The named columns of an experiment's table, as the arguments of `compare`."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import narwhals as nw

from urnest.analyses.compare.covariates import parse_covariate
from urnest.analyses.compare.parsing import convert_values
from urnest.analyses.experiment.metrics import ResolvedMetric, validate_column_name
from urnest.data.conversion import stack_arrays
from urnest.data.encoding import EncodedLabels, encode_labels
from urnest.data.partitioned import open_partitioned_table
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array

_LABEL_FIELDS = ("groups", "strata", "clusters")
_SAMPLE_SIZE = 8192
"""A subsample of this many rows gives correlations to about 0.01."""
_MIN_SAMPLED_CLUSTERS = 400
"""However many rows they have. This many give correlations to about 0.05."""
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_MAX_LISTED_NAMES = 60


def _select_indices(total_count: int, count: int) -> Array:
    """Return an index from each of `count` equal ranges.

    The offsets in the ranges are aperiodic, since a fixed stride can miss an alternating group.
    """
    steps = np.arange(count)
    bounds = np.arange(count + 1) * total_count // count
    offsets = steps * _GOLDEN_RATIO
    offsets -= np.floor(offsets)
    return bounds[:-1] + (offsets * np.diff(bounds)).astype(np.int64)


def _check_names(required_names: Sequence[str], names: Sequence[str]) -> None:
    for name in required_names:
        if name not in names:
            listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
            raise InputError(f"there is no column {name!r}; the columns are {listed}")


def _select_columns(table: Any, names: list[str]) -> dict[str, Any]:
    """Return the columns `names` of a dict or of a dataframe, in their own types."""
    if isinstance(table, Mapping):
        columns = {str(key): column for key, column in table.items()}
        _check_names(names, list(columns))
        return columns
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"the table has columns of the same name: {error}") from None
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise InputTypeError(
            f"table has type {type(table).__name__}; pass a dataframe, a dict from names to "
            "columns, or the path of Parquet files"
        )
    is_lazy = isinstance(frame, nw.LazyFrame)
    keys = {str(key): key for key in (frame.collect_schema() if is_lazy else frame.columns)}
    _check_names(names, list(keys))
    if isinstance(frame, nw.LazyFrame):
        frame = frame.select(names).collect()
    return {name: frame.get_column(keys[name]).to_native() for name in names}


class ExperimentColumns:
    """The columns that `metrics` and `design` name. Each is converted once for all metrics.

    `design` maps fields of `Observations`, among them "groups", to column names or None.
    """

    def __init__(
        self, table: Any, metrics: Sequence[ResolvedMetric], design: Mapping[str, str | None]
    ) -> None:
        self.design = {
            field: validate_column_name(name, "by" if field == "groups" else field)
            for field, name in design.items()
            if name is not None or field == "groups"
        }
        self._metrics = metrics
        names: list[str | None] = [*self.design.values()]
        for metric in metrics:
            names += [*metric.outcome_columns, metric.trials, *metric.covariates]
        self._names = [name for name in dict.fromkeys(names) if name is not None]
        self._converted: dict[tuple[str, str], Any] = {}
        self._partitioned = open_partitioned_table(table)
        if self._partitioned is None:
            self._columns = _select_columns(table, self._names)
            self._row_count: int | None = None
        else:
            _check_names(self._names, self._partitioned.names)

    def get_outcome(self, metric: ResolvedMetric) -> Any:
        names = metric.outcome_columns
        if len(names) == 1:
            return self._get_column("numbers", names[0])
        if self._partitioned is not None:
            return self._partitioned[names]
        return stack_arrays([self._get_column("numbers", name) for name in names]).T

    def get_fields(self, metric: ResolvedMetric) -> dict[str, Any]:
        """Return the columns of `metric` other than its outcome, by `Observations` field."""
        fields = {
            field: self._get_column("labels" if field in _LABEL_FIELDS else "numbers", name)
            for field, name in self.design.items()
        }
        if metric.trials is not None:
            fields["trials"] = self._get_column("numbers", metric.trials)
        if metric.covariates:
            fields["covariates"] = {
                name: self._get_column("covariate", name) for name in metric.covariates
            }
        return fields

    def sample_rows(self) -> ExperimentColumns:
        """Return a subsample of whole clusters, in memory, of the columns that were used."""
        cluster_name = self.design.get("clusters")
        if self._partitioned is not None:
            table = self._partitioned.sample(self._names, cluster_name)
            return ExperimentColumns(table, self._metrics, self.design)
        if self._row_count is None or self._row_count <= _SAMPLE_SIZE:
            return self
        if cluster_name is None:
            rows = _select_indices(self._row_count, _SAMPLE_SIZE)
        else:
            rows = _select_cluster_rows(self._get_column("labels", cluster_name))
        sample = copy.copy(self)
        sample._converted = {
            (kind, name): (
                replace(column, codes=column.codes[rows]) if kind == "labels" else column[rows]
            )
            for (kind, name), column in self._converted.items()
        }
        if cluster_name is not None:
            clusters = sample._converted["labels", cluster_name]
            sample._converted["labels", cluster_name] = encode_labels(clusters.codes)
        return sample

    def _get_column(self, kind: str, name: str) -> Any:
        if self._partitioned is not None:
            return self._partitioned[name]
        if (kind, name) not in self._converted:
            self._converted[kind, name] = self._convert_column(kind, name)
        return self._converted[kind, name]

    def _convert_column(self, kind: str, name: str) -> Any:
        if kind == "covariate":
            assert self._row_count is not None  # the design columns are converted first
            return parse_covariate(name, self._columns[name], self._row_count)
        convert: Callable[[Any], Any] = encode_labels if kind == "labels" else convert_values
        column = convert(self._columns[name])
        if self._row_count is None:
            self._row_count = len(column)
        if len(column) != self._row_count:
            first_name = next(iter(self._converted))[1]
            raise InputError(
                f"column {name!r} has {len(column):,} rows, and column {first_name!r} has "
                f"{self._row_count:,}"
            )
        return column


def _select_cluster_rows(clusters: EncodedLabels) -> Array:
    cluster_count = len(clusters.labels)
    count = max(cluster_count * _SAMPLE_SIZE // len(clusters), _MIN_SAMPLED_CLUSTERS)
    is_selected = np.zeros(cluster_count + 1, bool)  # the last entry is that of missing labels
    is_selected[_select_indices(cluster_count, min(count, cluster_count))] = True
    return np.flatnonzero(is_selected.take(clusters.codes))
