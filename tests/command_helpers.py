"""Running `urnest estimate`, and inspecting the tables that the reader returns."""

import json

import polars as pl
from click.testing import CliRunner

from urnest.cli.main import main


def run_estimate(content, *arguments):
    """Run the command on `content`, given on standard input."""
    command = ["estimate", "-", "--draws", "100", *map(str, arguments)]
    return CliRunner().invoke(main, command, input=content)


def get_record(content, *arguments, column="v"):
    selection = ["-c", column] if column else []
    result = run_estimate(content, *selection, "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def get_error(content, *arguments, column="v"):
    selection = ["-c", column] if column else []
    result = run_estimate(content, *selection, *arguments)
    assert isinstance(result.exception, SystemExit), result.output
    assert result.exit_code == 1
    return result.stderr


def get_group_sizes(content, *arguments, column="v"):
    groups = get_record(content, *arguments, column=column)["groups"]
    return {group["group"]: group["n"] for group in groups}


def convert_to_frame(table):
    """All columns, named by index because the header may repeat a name."""
    columns = table.get_columns(range(len(table.names)))
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})
