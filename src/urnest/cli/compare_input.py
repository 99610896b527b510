"""How `urnest compare` reads its columns, from a file or from a directory of Parquet files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from urnest.analyses.experiment.metrics import Metric
from urnest.cli.durations import read_durations
from urnest.cli.options import create_cell_state
from urnest.data.encoding import encode_labels
from urnest.data.partitioned import open_partitioned_table
from urnest.errors import InputError
from urnest.io.cells import ColumnReader
from urnest.io.labels import fold_labels
from urnest.io.parsed import convert_to_text
from urnest.io.reader import parse_table, read_content
from urnest.io.table import Table, fold_name, match_names
from urnest.numerics.jit import Array

_DESIGN_OPTIONS = ("strata", "clusters", "counts", "weights", "trials")
_TEXT_OPTIONS = ("decimal", "encoding", "sheet", "label_variants", "na_labels")
_COVARIATE_HINT = " (a covariate holds either numbers or words)"


@dataclass(frozen=True)
class ComparisonInput:
    """A table, and its columns in each role, as its header spells them."""

    table: Any
    """A dict of parsed columns, or the path of a directory."""
    metrics: list[Metric]
    by: str
    design: dict[str, str]
    """By the name of the option."""
    covariates: list[str]
    control: Any
    units: dict[str, str] = field(default_factory=dict)
    censoring: dict[str, Any] = field(default_factory=dict)
    """The arguments `events` and `entry_times` of durations."""


def _split_ratio(column: str, names: Sequence[str]) -> list[str]:
    """Return [numerator, denominator] for "a/b" if both are among `names`, and "a/b" is not."""
    if not match_names(names, [column]):
        for index, character in enumerate(column):
            parts = [column[:index].strip(), column[index + 1 :].strip()]
            if character == "/" and all(part and match_names(names, [part]) for part in parts):
                return parts
    return [column]


def _split_outcomes(options: dict[str, Any], names: Sequence[str]) -> list[list[str]]:
    """Return the one or two columns of each --column. --per applies to those without a ratio."""
    outcomes = [_split_ratio(column, names) for column in options["columns"]]
    per = [] if options["per"] is None else [options["per"]]
    return [(outcome + per)[:2] for outcome in outcomes]


def _create_metrics(outcomes: list[list[str]], get_name: Callable[[str], str]) -> list[Metric]:
    metrics = [
        Metric(get_name(column), per=get_name(per[0]) if per else None) for column, *per in outcomes
    ]
    if len(set(metrics)) < len(metrics):
        raise InputError(f"--column names the same column twice: {[x.title for x in metrics]}")
    return metrics


def _get_design(options: dict[str, Any], get_name: Callable[[str], str]) -> dict[str, str]:
    return {role: get_name(options[role]) for role in _DESIGN_OPTIONS if options[role]}


def _read_outcome(reader: ColumnReader, column: str) -> Array:
    values = reader.read_values(column, allow_labels=False)
    if np.fmax.reduce(np.abs(values), initial=0) > 2**53:  # float64 would round such integers
        integers = convert_to_text(reader.table.get_column(column)).cast(pl.Int64, strict=False)
        if integers.count() == np.count_nonzero(~np.isnan(values)):
            return np.array(integers.to_list())
    return values


def _read_design_column(reader: ColumnReader, role: str, column: str) -> Array:
    """Read the column that the option `role` names."""
    if role == "counts":
        return reader.read_counts(column)
    if role in ("weights", "trials"):
        return reader.read_numbers(column)
    return reader.read_keys([column])


def _match_label_variant(control: str | None, keys: Array) -> str | None:
    """Return the spelling under which --label-variants merge has kept the group `control`."""
    labels = pl.Series([key for key in set(keys) if key is not None], dtype=pl.String)
    matches = labels.filter(
        fold_labels(labels) == fold_labels(pl.Series([control], dtype=pl.String))
    )
    return next(iter(matches), control)


def _open_file(file: str, options: dict[str, Any]) -> tuple[ColumnReader, list[Metric]]:
    content = read_content(file)
    settings = {name: options[name] for name in ("encoding", "sheet")}
    others = [*options["by"], *options["covariates"]]
    others += [options[role] for role in (*_DESIGN_OPTIONS, "event", "entry") if options[role]]
    header: list[str] = []
    if any("/" in column for column in options["columns"]):
        plain_names = [column for column in options["columns"] if "/" not in column] + others
        header = parse_table(content, plain_names, summary_rows="keep", **settings).names
    outcomes = _split_outcomes(options, header)
    names = [name for outcome in outcomes for name in outcome] + others
    table = parse_table(content, names, summary_rows=options["summary_rows"], **settings)
    reader = ColumnReader(table, create_cell_state(options))
    return reader, _create_metrics(outcomes, reader.get_name)


def _read_file(file: str, options: dict[str, Any]) -> ComparisonInput:
    reader, metrics = _open_file(file, options)
    design = _get_design(options, reader.get_name)
    covariates = list(map(reader.get_name, options["covariates"]))
    columns: dict[str, Any] = {
        name: _read_design_column(reader, role, name) for role, name in design.items()
    }
    # A column in several roles is read as numbers, which serve as labels too.
    for name in covariates:
        columns[name] = reader.read_values(name, is_key=True, hint=_COVARIATE_HINT)
    for metric in metrics:
        columns[metric.column] = _read_outcome(reader, metric.column)
        if metric.per is not None:
            columns.setdefault(metric.per, reader.read_numbers(metric.per))
    censoring: dict[str, Any] = {}
    if options["event"] or options["entry"]:
        if metrics[0].per is not None:
            raise InputError("--event and --entry do not apply to a ratio of sums")
        columns[metrics[0].column], censoring = read_durations(reader, metrics[0].column, options)
    by = ", ".join(map(reader.get_name, options["by"]))
    control = options["control"]
    if by:
        if by in columns.keys() - {design.get("strata"), design.get("clusters")}:
            raise InputError(f"column {by!r} is given to --by, so it cannot have another role")
        columns[by] = reader.read_keys(options["by"])
        if options["label_variants"] == "merge":
            control = _match_label_variant(control, columns[by])
    return ComparisonInput(
        columns, metrics, by, design, covariates, control, reader.units, censoring
    )


def _convert_control(control: str | None, labels: Sequence[Any]) -> Any:
    """Return the label of a typed column that `control` spells."""
    if control is None or all(isinstance(label, str) for label in labels):
        return control
    for label in labels:
        if fold_name(control) in (fold_name(str(label)), str(label).removesuffix(".0")):
            return label
    return int(control) if control.removeprefix("-").isdecimal() else control


def _open_directory(directory: str, options: dict[str, Any]) -> ComparisonInput:
    if options["event"] or options["entry"]:
        raise InputError("--event and --entry apply to a file, not to a directory")
    if len(options["by"]) != 1:
        raise InputError("a directory of Parquet files needs exactly one --by")
    given = [name for name in _TEXT_OPTIONS if options[name] is not None]
    if given := given + ["summary_rows"] * (options["summary_rows"] == "drop"):
        raise InputError(f"--{given[0].replace('_', '-')} applies to a file, not to a directory")
    table = open_partitioned_table(directory)
    assert table is not None
    header = Table(list(table.names), np.empty(0), lambda _: [])

    def get_name(name: str) -> str:
        return header.names[header.find_column(name)]

    by = get_name(options["by"][0])
    control = options["control"]
    if control is not None:
        labels = encode_labels(table.sample([by], None)[by]).labels
        control = _convert_control(control, labels.tolist())
    metrics = _create_metrics(_split_outcomes(options, header.names), get_name)
    covariates = list(map(get_name, options["covariates"]))
    design = _get_design(options, get_name)
    return ComparisonInput(directory, metrics, by, design, covariates, control)


def read_input(file: str, options: dict[str, Any]) -> ComparisonInput:
    """Read the columns that `options` name. A directory is only opened."""
    is_directory = file != "-" and Path(file).is_dir()
    return _open_directory(file, options) if is_directory else _read_file(file, options)
