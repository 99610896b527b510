"""`urnest species` on long tables with units, and on matrices."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from urnest.cli.main import main

MATRIX = pd.DataFrame(
    [[4, 1, 0, 0, 2], [3, 0, 1, 0, 0], [0, 0, 0, 0, 0], [7, 2, 0, 1, 0]],
    index=pd.Index(["p1", "p2", "p3", "p4"], name="plot"),
    columns=pd.Index(["oak", "ash", "elm", "fir", "yew"], name="species"),
)
UNIT_ROWS = "--matrix units-by-species"


def run_species(table, arguments):
    command = ["species", "-", "--json", "--draws", "100", *arguments.split()]
    return CliRunner().invoke(main, command, input=table.to_csv())


def read_result(table, arguments):
    result = run_species(table, arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_every_layout_of_units_gives_one_result():
    expected = read_result(MATRIX.stack().rename("count"), "--unit plot")
    assert (expected["unit_count"], expected["seen"], expected["incidences"]) == (4, 5, 8)
    assert read_result(MATRIX, UNIT_ROWS) == expected
    assert read_result(MATRIX.T, "--matrix species-by-units") == expected
    assert read_result(MATRIX.replace(0, np.nan), f"{UNIT_ROWS} --blank-as-zero") == expected
    annotated = MATRIX.assign(soil=list("xyxy"), pH=[5.5, 6.1, 7, 6], Total=MATRIX.sum(axis=1))
    assert read_result(annotated, f"{UNIT_ROWS} --exclude ph --exclude Total") == expected


def test_every_layout_of_sites_gives_one_result():
    matrix = MATRIX.drop("p3")
    expected = read_result(matrix.stack().rename("count"), "--by plot")
    assert [curve["site"] for curve in expected["curves"]] == ["p1", "p2", "p4"]
    assert read_result(matrix, "--matrix sites-by-species") == expected
    assert read_result(matrix.T, "--matrix species-by-sites") == expected


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (MATRIX, "", "with --matrix"),
        (MATRIX, "--unit plot", "with --matrix"),
        (MATRIX.assign(elevation=[90, 95, 80, 99]), UNIT_ROWS, "'elevation' may hold"),
        (MATRIX.assign(trees=MATRIX.sum(axis=1)), UNIT_ROWS, "'trees' equals the total"),
        (MATRIX.assign(s=(MATRIX > 0).sum(axis=1)), UNIT_ROWS, "'s' equals the total"),
        (pd.concat([MATRIX, MATRIX.sum().to_frame("Total").T]), UNIT_ROWS, "line 6"),
        (pd.concat([MATRIX, MATRIX.sum().to_frame("forest").T]), UNIT_ROWS, "line 6"),
        (MATRIX.replace(7, np.nan), UNIT_ROWS, "--blank-as-zero"),
        (MATRIX.replace(7, -7), UNIT_ROWS, "line 5: column 'oak' is -7"),
        (MATRIX.T, "--matrix species-by-units --unit species", "the columns are units"),
    ],
)
def test_ambiguous_matrix_is_refused(table, arguments, message):
    result = run_species(table, arguments)
    assert isinstance(result.exception, SystemExit)
    assert message in result.stderr
