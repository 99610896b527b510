"""Options and output that the subcommands share."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

import click
lazy from matplotlib.backend_bases import FigureCanvasBase

from urnest.data.support import Circle, Support
from urnest.reporting.result import Result
lazy from urnest.data.export import escape_json
lazy from urnest.io.cells import ColumnReader
lazy from urnest.io.reader import read_table


def _combine_options[Command: Callable[..., Any]](
    *options: Callable[[Any], Any],
) -> Callable[[Command], Command]:
    """One decorator that adds `options` in the order given."""

    def add_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


reader_options = _combine_options(
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."
    ),
    click.option("--encoding", help="The text encoding, if not UTF-8."),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option(
        "--summary-rows",
        type=click.Choice(["refuse", "keep", "drop"]),
        default="refuse",
        show_default=True,
        help="What to do with rows that look like totals or averages.",
    ),
    click.option(
        "--label-variants",
        type=click.Choice(["merge", "distinct"]),
        help="Whether labels that differ only in letter case or spacing are one label.",
    ),
    click.option(
        "--na-labels",
        type=click.Choice(["keep", "drop"]),
        help="Whether labels such as NA and null are names (keep) or missing values (drop).",
    ),
)
table_options = _combine_options(
    click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True)),
    reader_options,
)
by_option = click.option(
    "--by", multiple=True, help="A column of groups. Repeat it to group by several columns."
)
level_option = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The probability of the intervals.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed."
)


def create_draws_option[Command: Callable[..., Any]](default: int) -> Callable[[Command], Command]:
    return click.option(
        "--draws",
        type=click.IntRange(100),
        default=default,
        show_default=True,
        help="The number of posterior draws.",
    )


draw_options = _combine_options(level_option, create_draws_option(4000), seed_option)


def _validate_report_path(_context: object, _option: object, path: str | None) -> str | None:
    """Require an HTML suffix, so that --report cannot overwrite a data file."""
    if path is not None and not path.lower().endswith((".html", ".htm")):
        raise click.BadParameter(f"the name must end in .html, got {path!r}")
    return path


def _validate_plot_path(_context: object, _option: object, path: str | None) -> str | None:
    suffix = Path(path or "").suffix.lower().removeprefix(".")
    if suffix and suffix not in FigureCanvasBase.get_supported_filetypes():
        raise click.BadParameter(f"the name must end in .png, .svg or .pdf, got {path!r}")
    return path


def _validate_table_path(_context: object, _option: object, path: str | None) -> str | None:
    if path is not None and not path.lower().endswith((".csv", ".parquet")):
        raise click.BadParameter(f"the name must end in .csv or .parquet, got {path!r}")
    return path


def _protect_input(command: Callable[..., None]) -> Callable[..., None]:
    """Refuse an --output that is an input or lies in its directory, before reading anything."""

    @wraps(command)
    def run_command(**options: Any) -> None:
        inputs = [options["file"], options.get("predict")]
        if options["output"] and any(_is_input(Path(options["output"]), file) for file in inputs):
            raise click.UsageError(
                f"--output {options['output']!r} would change the input; choose another path"
            )
        command(**options)

    return run_command


def _is_input(output: Path, file: str | None) -> bool:
    if file is None:
        return False
    if file != "-" and Path(file).is_dir():
        is_inside = output.resolve().is_relative_to(Path(file).resolve())
        return is_inside and output.suffix.lower() == ".parquet"
    return output.exists() and os.path.samestat(output.stat(), os.stat(0 if file == "-" else file))


report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False),
    callback=_validate_report_path,
    help="Write an HTML page.",
)
output_options = _combine_options(
    report_option,
    click.option("--json", "as_json", is_flag=True, help="Print only JSON."),
    click.option(
        "--plot",
        type=click.Path(dir_okay=False),
        callback=_validate_plot_path,
        help="Write a plot: .png, .svg, .pdf.",
    ),
    click.option(
        "--output",
        type=click.Path(dir_okay=False),
        callback=_validate_table_path,
        help="Write the whole table, unrounded: .csv or .parquet.",
    ),
    _protect_input,
)


def parse_support(_context: object, _option: object, text: str | None) -> Support:
    """Convert the text of --support to the `support` argument of the library."""
    if text is None:
        return None
    if text == "degrees":
        return "degrees"
    if text == "radians":
        return "radians"
    try:
        if text.startswith("circle:"):
            return Circle(float(text.removeprefix("circle:")))
        lower, upper = (float(bound) if bound.strip() else None for bound in text.split(","))
    except ValueError:
        raise click.BadParameter(
            f"use LOW,HIGH (either may be blank), degrees, radians or circle:PERIOD, not {text!r}"
        ) from None
    return lower, upper


def create_cell_state(options: dict[str, Any]) -> dict[str, Any]:
    """The initial parser state of a column, from the options that were given."""
    state = {name: options.get(name) for name in ("decimal", "label_variants", "na_labels")}
    state["date_order"] = options.get("dates")
    return {name: value for name, value in state.items() if value is not None}


def open_table(file: str, names: Iterable[str | None], options: dict[str, Any]) -> ColumnReader:
    """Read a table that must have the columns `names`, of which None entries are ignored."""
    table = read_table(
        file,
        [name for name in names if name is not None],
        **{name: options[name] for name in ("encoding", "sheet", "summary_rows")},
    )
    return ColumnReader(table, create_cell_state(options))


def show_result(result: Any, units: Mapping[str, str], options: dict[str, Any]) -> None:
    """Print a result with the units of its input columns, and write the requested files."""
    result = result.with_units(units)
    if options["as_json"]:
        record = result.to_dict() | ({"units": units} if units else {})
        click.echo(escape_json(json.dumps(record, indent=2, allow_nan=False)))
    else:
        click.echo(repr(result))
    if (path := options["output"]) is not None:
        _write_table(result, path)
    write_files(result, options)


def _write_table(result: Result, path: str) -> None:
    if path.lower().endswith(".csv"):
        result.to_csv(path)
        return
    table = result.to_dataframe()
    with Path(path).open("wb") as file:  # Polars would take a path such as s3://... for a URL
        table.write_parquet(file)


def write_files(result: Result, options: dict[str, Any]) -> None:
    """Write the files that --plot and --report name."""
    if options["plot"] is not None:
        result.plot(options["plot"])
    if options["report"] is not None:
        result.report(options["report"], options["seed"])
