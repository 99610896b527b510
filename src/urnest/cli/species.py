"""`urnest species`."""

import re
from typing import Any

import click
import numpy as np

from urnest.cli.options import draw_options, open_table, output_options, show_result, table_options
from urnest.distributions.unseen import Unseen
from urnest.errors import InputError
from urnest.rules.species.pitman_yor import PitmanYor
from urnest.rules.urns.dirichlet import Dirichlet
lazy from urnest.analyses.species import species
lazy from urnest.cli.species_matrix import is_text_column, read_matrix
lazy from urnest.io.cells import ColumnReader
lazy from urnest.io.numerals import parse_numbers
lazy from urnest.io.table import Table

_COUNT_NAMES = re.compile(r"(?i)counts?|abundances?|individuals|freq(uency)?|occurrences|n|number")
_MIN_ROW_NUMBERS = 5  # fewer consecutive integers may well be counts
_MAX_LONG_TABLE_NUMBERS = 2  # a table with more columns of numbers may be a matrix
_ORIENTATIONS = ("units-by-species", "species-by-units", "sites-by-species", "species-by-sites")


def _is_row_number(table: Table, name: str) -> bool:
    differences = np.diff(parse_numbers(table.get_column(name), {}, table.delimiter).values)
    return len(table) >= _MIN_ROW_NUMBERS and bool((differences == 1).all())


def _infer_count_column(table: Table, names: list[str]) -> str | None:
    """The one column among `names` whose name says that it holds counts."""
    candidates = [
        name for name in names if _COUNT_NAMES.fullmatch(name) and not is_text_column(table, name)
    ]
    if not candidates:
        return None
    # "number" may as well be an identifier, and so may "n" if no value repeats.
    first = candidates[0]
    is_unique = len(table) >= _MIN_ROW_NUMBERS and table.get_column(first).is_unique().all()
    is_ambiguous = first.lower() == "number" or (first.lower() == "n" and is_unique)
    if len(candidates) > 1 or is_ambiguous:
        raise InputError(
            f"{' or '.join(map(repr, candidates))} may hold counts; pass --counts with the "
            "column's name if so, or --no-counts if each row is one individual"
        )
    return first


def _infer_columns(
    table: Table, column: str | None, has_counts: bool, key_names: list[str]
) -> tuple[str | None, str | None]:
    """The columns of labels and of counts, where the names and contents are unambiguous."""
    names = [name for name in table.names if name and name not in key_names]
    candidates = [
        name
        for name in names
        if name != column and not (name.lower() in ("n", "number") and _is_row_number(table, name))
    ]
    counts = _infer_count_column(table, candidates) if has_counts else None
    if column is not None:
        if counts is not None:
            click.echo(f"Taking the counts from column {counts!r}.", err=True)
        return column, counts
    text_names = [name for name in candidates if is_text_column(table, name)]
    if len(candidates) - len(text_names) > _MAX_LONG_TABLE_NUMBERS and not counts and has_counts:
        raise InputError(
            f"{len(candidates) - len(text_names):,} columns hold numbers. For a matrix, say what "
            f"its rows and columns are with --matrix: {', '.join(_ORIENTATIONS)}. For a long "
            "table, specify which column holds the labels (--column) or the counts (--counts)"
        )
    if len(text_names) == 1 and (counts or len(candidates) == 1 or not has_counts):
        return text_names[0], counts
    if candidates == [counts]:
        return None, counts
    raise InputError(
        f"specify which of {', '.join(map(repr, names))} holds the labels (--column) or the "
        "counts (--counts); for a site-by-species matrix, state its orientation with --matrix"
    )


def _read_long_table(
    reader: ColumnReader, column: str | None, counts: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of `species` for a table with one species in each row."""
    keys = {"units": options["unit"], "by": options["by"]}
    key_names = [reader.get_name(name) for names in keys.values() for name in names]
    column = None if column is None else reader.get_name(column)
    if column in key_names:
        raise InputError(f"column {column!r} holds the labels, so it cannot be --unit or --by too")
    if counts is None:
        column, counts = _infer_columns(reader.table, column, not options["no_counts"], key_names)
    if column is None and keys["units"]:
        raise InputError("--unit needs the column of species; name it with --column")
    read_amounts = reader.read_numbers if keys["units"] else reader.read_counts
    sample: dict[str, Any] = {"counts": None if counts is None else read_amounts(counts)}
    if options["frequencies"] is not None:
        species_counts = reader.read_counts(options["frequencies"])
        return {"frequencies": np.column_stack([sample["counts"], species_counts])}
    sample |= {argument: reader.read_keys(names) for argument, names in keys.items() if names}
    if column is not None:
        sample["labels"] = reader.read_labels(column)
    for argument, noun in {"labels": "label", "units": "unit", "by": "site"}.items():
        if argument in sample and (missing_count := sample[argument].tolist().count(None)):
            click.echo(f"Left out {missing_count:,} rows with no {noun}.", err=True)
    return sample


def _check_options(column: str | None, counts: str | None, options: dict[str, Any]) -> None:
    if options["frequencies"] is not None:
        if counts is None or column is not None:
            raise InputError("--frequencies requires --counts, and cannot be used with --column")
        if options["unit"] or options["by"]:
            raise InputError("--frequencies cannot be used with --unit or --by")
    if counts is not None and options["no_counts"]:
        raise InputError("--counts and --no-counts contradict each other")
    if options["matrix"] and (counts is not None or options["no_counts"]):
        raise InputError("the cells of a --matrix are its counts; omit --counts and --no-counts")
    if not options["matrix"] and any(options[k] for k in ("exclude", "include", "blank_as_zero")):
        raise InputError("--exclude, --include and --blank-as-zero require --matrix")


@click.command("species")
@click.option("--column", "-c", help="The column of labels.")
@click.option("--counts", help="The column of counts.")
@click.option("--no-counts", is_flag=True, help="Each row is one individual.")
@click.option("--frequencies", help="The column that says how many species have each count.")
@click.option(
    "--unit",
    multiple=True,
    metavar="COLUMN",
    help="The column of sampling units, such as plots or documents; sizes then count units. "
    "Repeat it if several columns identify a unit.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="The column of sites, to compare at equal size and coverage. It can be repeated.",
)
@click.option(
    "--matrix",
    type=click.Choice(_ORIENTATIONS),
    help="FILE is a matrix of ROWS-by-COLUMNS. Units are replicates of one community, and sites "
    "are communities to compare.",
)
@click.option(
    "--exclude", multiple=True, metavar="COLUMN", help="A matrix column of totals or metadata."
)
@click.option(
    "--include",
    multiple=True,
    metavar="COLUMN",
    help="A matrix column of abundances that looks like totals or metadata.",
)
@click.option("--blank-as-zero", is_flag=True, help="A blank cell of the matrix means absent.")
@click.option(
    "--more",
    type=click.IntRange(1),
    help="Further individuals or units; by default, the sample size. Sites are compared at the "
    "smallest one's size plus this.",
)
@click.option(
    "--target", type=float, help="A coverage to reach, or to compare sites at, such as 0.99."
)
@click.option(
    "--rule",
    type=click.Choice(["rare", "pitman-yor", "dirichlet"]),
    default="rare",
    show_default=True,
    help="The model of individuals: mixtures fitted to the rare species, or an urn.",
)
@draw_options
@output_options
@table_options
def species_command(file: str, column: str | None, counts: str | None, **options: Any) -> None:
    """Estimate the unseen species, coverage and diversity of the sample in FILE.

    \b
    Examples:
      urnest species words.csv --column word --more 1000
      urnest species trees.csv --column species --unit plot --by forest --plot curves.png
      urnest species plots.csv --matrix units-by-species --unit plot --exclude elevation
    """
    _check_options(column, counts, options)
    names = [column, counts, options["frequencies"], *options["unit"], *options["by"]]
    if options["matrix"]:  # with no required names, every column is searched for total rows
        sample = read_matrix(open_table(file, [], options), column, options)
    else:
        sample = _read_long_table(open_table(file, names, options), column, counts, options)
    rules = {"pitman-yor": PitmanYor(), "dirichlet": Dirichlet(Unseen())}
    result = species(
        **sample,
        rule=rules.get(options["rule"]),
        nan_policy="omit",
        rng=options["seed"],
        **{name: options[name] for name in ("more", "target", "level", "draws")},
    )
    show_result(result, {}, options)
