"""The rows of an experiment in a partitioned table. Only mergeable summaries leave a partition."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

lazy import polars as pl

from urnest.analyses.compare.covariates import (
    Covariate,
    check_level_count,
    convert_covariate,
    find_typical_value,
    split_columns,
)
from urnest.analyses.compare.parsing import (
    MAX_GROUP_COUNT,
    check_group_count,
    convert_values,
    find_leading_origin,
    order_names,
    parse_rows,
    parse_samples,
)
from urnest.analyses.compare.rows import ExperimentRows, Schema
from urnest.data.conversion import is_dask_collection
from urnest.data.encoding import EncodedLabels, encode_labels
from urnest.data.labels import get_label_sort_key
from urnest.data.observations import NanPolicy, Observations
from urnest.data.partitioned import (
    DaskTable,
    PartitionedColumn,
    PartitionedTable,
    convert_to_polars,
)
from urnest.data.space import Space
from urnest.errors import InputError
from urnest.numerics.jit import Array

_MAX_COLLECTED_ROW_COUNT = 20_000_000
"""The most rows, or distinct rows, that the exact estimator takes from a partitioned table."""
_REPEATS_COLUMN = "\0repeats"


@dataclass(frozen=True)
class _Columns:
    """The name of the table's column for each role."""

    values: str | list[str]
    fields: dict[str, str]
    """By `Observations` field."""
    covariates: dict[str, str]

    @property
    def names(self) -> list[str]:
        values = [self.values] if isinstance(self.values, str) else self.values
        return list(dict.fromkeys([*values, *self.fields.values(), *self.covariates.values()]))

    def select_fields(self, frame: Any) -> dict[str, Any]:
        fields = {field: frame[name] for field, name in self.fields.items()}
        return fields | {"covariates": {key: frame[name] for key, name in self.covariates.items()}}


@dataclass(frozen=True)
class _Survey:
    """What the partitions must agree on before any of them is encoded."""

    row_count: int
    labels: dict[str, dict[Any, None]]
    """The distinct labels of each column of groups, strata or categories."""
    origins: dict[str | None, float]
    """Those of the numeric covariates and, under None, of the values."""

    def __add__(self, other: _Survey) -> _Survey:
        names = self.labels | other.labels
        labels = {name: self.labels.get(name, {}) | other.labels.get(name, {}) for name in names}
        return _Survey(self.row_count + other.row_count, labels, other.origins | self.origins)


def _survey_partition(columns: _Columns, frame: Any) -> _Survey:
    encoded = {
        name: encode_labels(frame[name])
        for field, name in columns.fields.items()
        if field in ("groups", "strata")
    }
    if (group_count := len(encoded[columns.fields["groups"]].labels)) > MAX_GROUP_COUNT:
        check_group_count(group_count)
    origins: dict[str | None, float] = {}
    for key, name in columns.covariates.items():
        if isinstance(converted := convert_covariate(key, frame[name]), EncodedLabels):
            check_level_count(key, len(converted.labels))
            encoded[name] = converted
        elif (origin := find_typical_value(converted)) is not None:
            origins[name] = origin
    head = convert_values(frame.head(1000)[columns.values])
    if len(values := Observations.parse(Space(True, head.shape[1:]), head, "omit").values):
        origins[None] = find_leading_origin(values)
    labels = {name: dict.fromkeys(column.labels.tolist()) for name, column in encoded.items()}
    return _Survey(len(frame), labels, origins)


@dataclass(frozen=True)
class _DistinctRows:
    """The distinct rows of a table, with a column of their repetitions."""

    frame: pl.DataFrame

    def __post_init__(self) -> None:
        if len(self.frame) > _MAX_COLLECTED_ROW_COUNT:
            raise InputError(
                "only means and ratios of groups with 100 units and 10 events each come from "
                "aggregates; this comparison needs the rows in memory, and there are over "
                f"{_MAX_COLLECTED_ROW_COUNT:,} distinct ones. Round the values, or filter the table"
            )

    @classmethod
    def from_partition(cls, frame: Any) -> _DistinctRows:
        groups = convert_to_polars(frame).group_by(pl.all(), maintain_order=True)
        return cls(groups.agg(pl.len().cast(pl.Int64).alias(_REPEATS_COLUMN)))

    def __add__(self, other: _DistinctRows) -> _DistinctRows:
        frame = pl.concat([self.frame, other.frame], how="vertical_relaxed")
        return _DistinctRows(frame.group_by(pl.exclude(_REPEATS_COLUMN), maintain_order=True).sum())


@dataclass(frozen=True)
class _PartitionParser:
    """Encodes any partition with the codes of the whole table. Workers get a copy."""

    columns: _Columns
    survey: _Survey
    schema: Schema
    nan_policy: NanPolicy
    name: str

    def parse_partition(self, frame: Any, repeats: Any = None) -> ExperimentRows:
        fields = self.columns.select_fields(frame)
        fields["groups"] = encode_labels(fields["groups"]).recode(self.schema.names)
        if (name := self.columns.fields.get("strata")) is not None:
            fields["strata"] = self._encode_column(frame, name)
        if repeats is not None:
            fields["counts"] = fields.get("counts", 1) * repeats
        for covariate in self.schema.covariates:
            name = self.columns.covariates[covariate.name]
            if covariate.level_count:
                values = self._encode_column(frame, name).codes + 1
            else:
                values = convert_covariate(covariate.name, frame[name])  # type: ignore[assignment]
            fields["covariates"][covariate.name] = replace(covariate, values=values)
        rows = parse_rows(frame[self.columns.values], fields, self.nan_policy, self.name)
        return replace(rows, schema=self.schema)

    def _encode_column(self, frame: Any, name: str) -> EncodedLabels:
        return encode_labels(frame[name]).recode(list(self.survey.labels[name]))

    def summarize_partition(self, summarize: Callable[[ExperimentRows], Any], frame: Any) -> Any:
        return self.parse_partition(frame).reduce(summarize)

    def count_assigned_units(self, frame: Any) -> Array:
        return self.parse_partition(frame).count_assigned_units()


class PartitionedRows:
    """A `RowSource` whose every pass reads the table again, in bounded memory."""

    def __init__(
        self,
        table: PartitionedTable,
        columns: _Columns,
        control: Any,
        nan_policy: NanPolicy,
        name: str,
    ) -> None:
        self._table = table
        self._columns = columns
        self._control = control
        survey: _Survey = table.reduce(partial(_survey_partition, columns), columns.names)
        covariates = []
        for key, column in columns.covariates.items():
            is_categorical = column in survey.labels and column not in survey.origins
            level_count = len(survey.labels[column]) if is_categorical else 0
            check_level_count(key, level_count)
            origin = survey.origins.get(column, 0.0)
            covariates.append(
                Covariate(key, convert_values([]), level_count + is_categorical, origin)
            )
        groups = sorted(survey.labels[columns.fields["groups"]], key=get_label_sort_key)
        self.schema = Schema(
            names=order_names(groups, control),
            stratum_count=len(survey.labels.get(columns.fields.get("strata", ""), ())) or 1,
            value_shape=() if isinstance(columns.values, str) else (len(columns.values),),
            has_clusters="clusters" in columns.fields,
            origin=survey.origins.get(None, 0.0),
            covariates=tuple(covariates),
        )
        self._parser = _PartitionParser(columns, survey, self.schema, nan_policy, name)
        has_repeats = columns.fields.keys() & {"counts", "trials"}
        self.max_size = math.inf if has_repeats else survey.row_count

    def _reduce_frames(self, function: Callable[[Any], Any]) -> Any:
        columns = self._columns
        return self._table.reduce(function, columns.names, columns.fields.get("clusters"))

    def reduce[Summary](self, summarize: Callable[[ExperimentRows], Summary]) -> Summary:
        return self._reduce_frames(partial(self._parser.summarize_partition, summarize))

    def count_assigned_units(self) -> Array:
        return self._reduce_frames(self._parser.count_assigned_units)

    def collect(self) -> ExperimentRows:
        parser = self._parser
        columns = self._columns
        if parser.survey.row_count > _MAX_COLLECTED_ROW_COUNT:
            frame = self._table.reduce(_DistinctRows.from_partition, columns.names).frame
            return parser.parse_partition(frame, frame[_REPEATS_COLUMN])
        frame = self._table.collect(columns.names)
        fields = columns.select_fields(frame)
        return parse_samples(
            [frame[columns.values]],
            fields,
            by=fields.pop("groups"),
            control=self._control,
            is_paired=False,
            nan_policy=parser.nan_policy,
            name=parser.name,
        )


def open_partitioned_rows(
    values: Any, fields: Mapping[str, Any], control: Any, nan_policy: NanPolicy, name: str
) -> PartitionedRows | None:
    """Return the rows if all columns are Dask's or of one `PartitionedTable`, and else None."""
    if not (is_dask_collection(values) or isinstance(values, PartitionedColumn)):
        return None
    fields = dict(fields)
    covariates = split_columns(fields.pop("covariates", {}), row_count=-1)
    others = [*fields.values(), *covariates.values()]
    if isinstance(values, PartitionedColumn):
        if not all(getattr(column, "table", None) is values.table for column in others):
            raise InputError("with a partitioned table, every column must be one of that table")
        columns = _Columns(
            values.key,
            {field: column.key for field, column in fields.items()},
            {key: column.key for key, column in covariates.items()},
        )
        return PartitionedRows(values.table, columns, control, nan_policy, name)
    if not all(is_dask_collection(column) and column.ndim == 1 for column in others):
        return None
    value_series = {f"value {key}": column for key, column in split_columns(values, -1).items()}
    columns = _Columns(
        list(value_series) if len(value_series) > 1 else next(iter(value_series)),
        {field: field for field in fields},
        {key: f"covariate {key}" for key in covariates},
    )
    series = value_series | fields | {columns.covariates[k]: x for k, x in covariates.items()}
    table = DaskTable.from_series(series, text_names={"groups", "strata", "clusters"})
    return PartitionedRows(table, columns, control, nan_policy, name)
