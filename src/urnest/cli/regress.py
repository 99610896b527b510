"""`urnest regress`."""

import os
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import click
from click.core import ParameterSource
lazy import polars as pl

from urnest.cli.options import (
    create_cell_state,
    level_option,
    open_table,
    output_options,
    parse_support,
    reader_options,
    seed_option,
    show_result,
)
from urnest.errors import InputError
from urnest.numerics.jit import Array
lazy from urnest.analyses.regress import load_regression, regress
lazy from urnest.analyses.regress.predictor import ARCHIVE_KIND
lazy from urnest.cli.regress_output import predict_table, show_predictions
lazy from urnest.core.archive import check_replaceable
lazy from urnest.io.cells import ColumnReader
lazy from urnest.io.predictors import get_inherited_state, has_dates, read_predictor
lazy from urnest.io.reader import parse_table, read_content

_INDEX_NAMES = ("", "Unnamed: 0", "Unnamed: 0.1", "__index_level_0__")
"""The headers under which pandas saves row numbers, which are no predictor."""
_FIT_OPTIONS = frozenset(
    {"target", "columns", "exclude", "labels", "weights", "support", "rule", "save"}
    | {"plot", "report"}
)
_INPUT_OPTIONS = ("file", "predict", "model")
_OUTPUT_OPTIONS = ("save", "output", "plot", "report")


class _NewTable(NamedTuple):
    """The rows to predict, and the bytes of their file."""

    reader: ColumnReader
    content: bytes


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _check_paths(options: dict[str, Any]) -> None:
    """Refuse, before a long fit, an output path that is unwritable or has another use."""
    paths = {name: options[name] for name in _INPUT_OPTIONS + _OUTPUT_OPTIONS if options[name]}
    for (first, first_path), (second, path) in combinations(paths.items(), 2):
        if second in _OUTPUT_OPTIONS and _is_same_file(Path(first_path), Path(path)):
            other = "FILE" if first == "file" else f"--{first}"
            raise click.UsageError(f"--{second} {path!r} is also {other}; choose another path")
    for name in _OUTPUT_OPTIONS:
        if name in paths and not os.access(Path(paths[name]).resolve().parent, os.W_OK):
            raise click.UsageError(
                f"the directory of --{name} {paths[name]!r} does not exist or is not writable"
            )
    if options["save"]:
        check_replaceable(options["save"], ARCHIVE_KIND, "choose another path for --save")


def _open_new_table(path: str, names: Sequence[str], options: dict[str, Any]) -> _NewTable:
    content = read_content(path)
    settings = {name: options[name] for name in ("encoding", "sheet", "summary_rows")}
    table = parse_table(content, names, **settings)
    return _NewTable(ColumnReader(table, create_cell_state(options)), content)


def _read_training_columns(
    reader: ColumnReader, target: str, weights: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Read the predictors, and then the target. An excluded column is not parsed."""
    label_names = set(map(reader.get_name, options["labels"]))
    excluded_names = {reader.get_name(name) for name in options["exclude"]}
    if target in excluded_names or target == weights:
        raise click.UsageError(f"the target {target!r} cannot also be in --exclude or --weights")
    default_names = [
        name for name in reader.table.names if name not in (*_INDEX_NAMES, *excluded_names, weights)
    ]
    names = dict.fromkeys(map(reader.get_name, options["columns"] or default_names))
    predictors = [name for name in names if name != target and name not in excluded_names]
    if target not in label_names and has_dates(reader, target):
        raise InputError(f"the target {target!r} holds dates; it must hold numbers or labels")
    columns: dict[str, Any] = {}
    for name in [*predictors, target]:
        if name in label_names:
            # The categorical type keeps the encoder from reading ISO 8601 labels as dates.
            labels = reader.read_labels(name, is_key=True)
            columns[name] = pl.Series(labels.tolist(), dtype=pl.Categorical)
        else:
            columns[name] = read_predictor(reader, name)
    return columns


def _read_weights(reader: ColumnReader, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = reader.read_numbers(name)
    reader.check_rows(name, ~(weights >= 0), "is negative or missing; a weight is at least 0")
    return weights


def _fit_and_report(options: dict[str, Any]) -> None:
    names = [options["target"], *options["columns"], *options["labels"], options["weights"]]
    reader = open_table(options["file"], names, options)
    target = reader.get_name(options["target"])
    weights = options["weights"] and reader.get_name(options["weights"])
    columns = _read_training_columns(reader, target, weights, options)
    new_table = None
    if options["predict"] is not None:
        predictors = [name for name in columns if name != target]
        new_table = _open_new_table(options["predict"], predictors, options | {"sheet": None})
    result = regress(
        columns,
        target,
        rule=options["rule"],
        support=options["support"],
        weights=_read_weights(reader, weights),
        level=options["level"],
        rng=options["seed"],
    )
    result.parser_states = {name: get_inherited_state(reader, name) for name in result.columns}
    if options["save"] is not None:
        result.save(options["save"])
    if new_table is not None:
        result.predictions, result.prediction_notes = predict_table(
            result, *new_table, options["output"]
        )
        options = options | {"output": None}
    show_result(result, reader.units, options)


def _predict_from_model(context: click.Context, options: dict[str, Any]) -> None:
    given = [
        parameter
        for parameter in context.command.params
        if context.get_parameter_source(str(parameter.name)) is not ParameterSource.DEFAULT
    ]
    for parameter in given:
        if parameter.name in _FIT_OPTIONS:
            raise click.UsageError(f"{parameter.opts[0]} is for a fit, and --model does not fit")
    if (options["file"] is None) == (options["predict"] is None):
        raise click.UsageError("with --model, pass the rows to predict once: as FILE or --predict")
    predictor = load_regression(options["model"])
    if any(parameter.name == "level" for parameter in given):
        predictor.level = options["level"]
    path = options["file"] or options["predict"]
    new_table = _open_new_table(path, list(predictor.encoder.column_slices), options)
    predictions, notes = predict_table(predictor, *new_table, options["output"])
    show_predictions(predictor, predictions, notes, options["as_json"])


@click.command("regress")
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option("--target", "-t", help="The column to predict. A fit requires it.")
@click.option(
    "--column", "-c", "columns", multiple=True, help="A predictor; by default, all the others."
)
@click.option("--exclude", multiple=True, help="A column that is not a predictor. Repeatable.")
@click.option("--labels", multiple=True, help="A column of numbers or dates that are only labels.")
@click.option("--weights", help="A column of sample weights.")
@click.option("--support", callback=parse_support, help="The target's bounds, as '0,' or '0,100'.")
@click.option(
    "--rule",
    type=click.Choice(["trees", "smooth", "copula"]),
    default="trees",
    show_default=True,
    help="The conditional rule.",
)
@click.option("--save", type=click.Path(dir_okay=False), help="Write the fitted model.")
@click.option(
    "--model",
    type=click.Path(exists=True, dir_okay=False),
    help="Predict the rows of FILE with a saved model.",
)
@click.option(
    "--predict",
    type=click.Path(exists=True, dir_okay=False),
    help="A table of new rows to predict after the fit.",
)
@level_option
@seed_option
@output_options
@click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="The order in 03/04/2024.")
@reader_options
def regress_command(**options: Any) -> None:
    """The distribution of one column of FILE given the others, with a held-out score.

    With --predict or --model, --output gets the columns of the new rows and their predictions.

    \b
      urnest regress sales.csv --target price --exclude id --save price.urn
      urnest regress new.csv --model price.urn --output predictions.csv
    """
    if options["model"] is None and None in (options["file"], options["target"]):
        raise click.UsageError("pass FILE and --target to fit, or FILE and --model to predict")
    _check_paths(options)
    if options["model"] is None:
        _fit_and_report(options)
    else:
        _predict_from_model(click.get_current_context(), options)
