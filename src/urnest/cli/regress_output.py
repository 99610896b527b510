"""The predictions of `urnest regress`, printed or appended to the input's columns."""

import io
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import click
import polars as pl

from urnest.analyses.regress.predictor import RegressionPredictor
from urnest.analyses.regress.report import format_predictions
from urnest.core.atomic_file import replace_atomically
from urnest.data.export import escape_json, format_csv
from urnest.errors import InputError
from urnest.io.cells import ColumnReader
from urnest.io.parquet import convert_to_plain_type
from urnest.io.parsed import convert_to_text, is_mixed
from urnest.io.predictors import read_new_rows
from urnest.io.table import Table, fold_name, translate_errors
from urnest.numerics.jit import Array
from urnest.reporting.records import convert_to_json_value
from urnest.reporting.text import escape_unprintable, format_count


def _deduplicate_names(names: Sequence[str]) -> list[str]:
    """Append _2, _3, ... to the repeats of a name, as a dataframe's names are distinct."""
    reserved = set(names)
    distinct: dict[str, None] = {}
    for name in names:
        candidates = (f"{name}_{number}" for number in itertools.count(2))
        if name in distinct:
            name = next(x for x in candidates if x not in reserved and x not in distinct)
        distinct[name] = None
    return list(distinct)


def _get_input_frame(table: Table, content: bytes) -> pl.DataFrame:
    """Return the unparsed columns of `table`, which was read from `content`."""
    if content.startswith(b"PAR1"):  # `table` has converted decimals and categoricals
        with translate_errors("Parquet", pl.exceptions.PolarsError):
            return pl.read_parquet(io.BytesIO(content))[table.line_numbers - 1]
    columns = table.get_columns(range(len(table.names)))
    for name, cells in zip(table.names, columns, strict=True):
        if cells.dtype == pl.List:  # the JSON reader's placeholder, which has none of the content
            raise InputError(
                f"column {name!r} holds arrays or objects, which --output copies only from an "
                "uncompressed Parquet file; remove or flatten the column"
            )
    named_columns = zip(_deduplicate_names(table.names), columns, strict=True)
    return pl.DataFrame(
        {
            name: convert_to_text(cells) if is_mixed(cells) else cells
            for name, cells in named_columns
        }
    )


def _append_predictions(
    frame: pl.DataFrame, target: str, predictions: Mapping[str, pl.Series]
) -> pl.DataFrame:
    """Append `TARGET_NAME` for each prediction, or `TARGET_2_NAME` and so on if one exists."""
    reserved = set(map(fold_name, frame.columns))
    numbered = (f"{target}_{number}" for number in itertools.count(2))
    prefix = next(
        prefix
        for prefix in itertools.chain([target], numbered)
        if reserved.isdisjoint(fold_name(f"{prefix}_{name}") for name in predictions)
    )
    return frame.hstack([cells.alias(f"{prefix}_{name}") for name, cells in predictions.items()])


def _convert_lossless_numbers(cells: pl.Series) -> pl.Series:
    """Convert text to numbers if that is reversible, which it is not for 007 or 1.10."""
    if cells.dtype != pl.String:
        return cells
    text = cells.replace("", None)
    for dtype in (pl.Int64, pl.Float64):
        numbers = text.cast(dtype, strict=False)
        formatted = numbers.cast(pl.String)
        is_equal = formatted.eq_missing(text) | formatted.str.strip_suffix(".0").eq_missing(text)
        if text.count() and is_equal.all():
            return numbers
    return cells


def _convert_for_csv(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    if isinstance(dtype, pl.Extension):
        return _convert_for_csv(convert_to_plain_type(cells))
    if dtype.is_nested() or dtype == pl.Binary:
        raise InputError(
            f"column {cells.name!r} holds {dtype}, which CSV cannot store; "
            "pass --output FILE.parquet"
        )
    has_time_zone = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
    return cells.dt.to_string("iso:strict") if has_time_zone or dtype == pl.Duration else cells


def _name_predictions(predictor: RegressionPredictor, values: Array) -> dict[str, pl.Series]:
    columns = dict(zip(predictor.prediction_names, map(pl.Series, values.T), strict=True))
    if not predictor.classes:
        return columns
    labels = _convert_lossless_numbers(pl.Series(list(columns)))
    probabilities = {f"probability_{label}": cells for label, cells in columns.items()}
    return {"predicted": labels.gather(values.argmax(axis=1))} | probabilities


def predict_table(
    predictor: RegressionPredictor, reader: ColumnReader, content: bytes, output: str | None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the predictions and the notes on them. With `output`, write the former there instead.

    `content` is the file that `reader` reads.
    """
    covariates, note = predictor.encoder.encode_with_note(read_new_rows(reader, predictor))
    notes = [] if note is None else [note]
    values = predictor.predict_covariates(covariates)
    if output is None:
        return predictor.convert_to_records(values), notes
    is_csv = output.lower().endswith(".csv")
    frame = _get_input_frame(reader.table, content)
    if is_csv:
        frame = pl.DataFrame({cells.name: _convert_for_csv(cells) for cells in frame})
    elif reader.table.delimiter is not None:
        frame = pl.DataFrame({cells.name: _convert_lossless_numbers(cells) for cells in frame})
    frame = _append_predictions(frame, predictor.target, _name_predictions(predictor, values))
    with replace_atomically(output) as file:
        if is_csv:
            file.write(format_csv(frame).encode())
        else:
            frame.write_parquet(file)
    return [], [f"Wrote {format_count(len(frame), 'row')} with predictions to {output}.", *notes]


def show_predictions(
    predictor: RegressionPredictor,
    predictions: Sequence[Mapping[str, Any]],
    notes: Sequence[str],
    as_json: bool,
) -> None:
    """Print the result of `predict_table` for a saved model."""
    rule = predictor.predictive.description
    if as_json:
        fields = {
            "target": predictor.target,
            "columns": list(predictor.encoder.column_slices),
            "rule": rule,
            "level": predictor.level,
            "predictions": predictions,
            "notes": notes,
        }
        click.echo(escape_json(json.dumps(convert_to_json_value(fields), indent=2)))
        return
    paragraphs = list(map(escape_unprintable, notes))
    if predictions:
        section = format_predictions(predictions, rule, bool(predictor.classes), predictor.level)
        paragraphs.insert(0, section.to_text())
    click.echo("\n\n".join(paragraphs) or "The table has no rows.")
