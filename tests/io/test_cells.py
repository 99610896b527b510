"""Whole columns: their type, and the error for the first invalid cell."""

import numpy as np
import polars as pl
import pytest

from urnest.errors import InputError
from urnest.io.cells import ColumnReader
from urnest.io.table import Table


def create_reader(**columns):
    series = list(map(pl.Series, columns.values()))
    line_numbers = np.arange(len(series[0])) + 1
    return ColumnReader(Table(list(columns), line_numbers, lambda ks: [series[k] for k in ks]))


@pytest.mark.parametrize(
    "cells",
    [
        ["A1", "B2", "A1"],
        ["2-door", "4-door"],
        ["SKU 12", "SKU 13"],
        ["18-24", "25-34", "under 18", "65 or over"],
        ["12 Main St", "4 High St"],
        ["red", "blue", "red", "7"],
        ["10.0.0.1", "10.0.0.2", "localhost"],
    ],
)
def test_labels_stay_labels(cells):
    assert create_reader(v=cells).read_values("v").tolist() == cells


def test_yes_no_spellings_are_binary():
    values = create_reader(v=["Yes", "n", "TRUE", "0", "NA"]).read_values("v")
    np.testing.assert_array_equal(values, [1, 0, 1, 0, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["USD 12.50", "CHF 9", "R$ 4"], "line 1: 'USD 12.50' in column 'v' is not in 'CHF'"),
        (["5 days", "3 weeks", "2 days"], "line 2: '3 weeks'"),
        (["XOF 12.50", "XOF 3.25"], "line 1: 'XOF 12.50'"),
        (["1.2 mg per dL", "3.4 mg per dL"], "line 1"),
        (["<0.5", "<0.5", "<0.1", "1.2"], "line 1: '<0.5'"),
        (["2024-03-04", "2024-03-05"], "--kind labels"),
        (["5 fl oz", "12 fl oz"], "line 1: '5 fl oz'"),
        (["5 ft 11 in", "6 ft 1 in"], "line 1"),
        (["3 L/100km", "4 L/100km"], "line 1"),
        (["1h30", "2h15"], "line 1"),
        (["１２", "１５"], "line 1"),
        (["19:42", "20:01"], "H:MM:SS"),
        (["1", "2", "#DIV/0!"], "line 3: '#DIV/0!'"),
        ([f"{index}.5" for index in range(20)] + ["timeout"] * 40, "line 21: 'timeout'"),
    ],
)
def test_amounts_are_never_analyzed_as_labels(cells, message):
    with pytest.raises(InputError, match=message):
        create_reader(v=cells).read_values("v")


def test_invalid_answer_is_named():
    with pytest.raises(InputError, match=r"line 3: 'maybe' .* yes or no"):
        create_reader(v=["yes", "no", "maybe"]).read_values("v", allow_labels=False)


@pytest.mark.parametrize("cells", [["3", "2.5"], ["3", "-1"], ["3", None], ["40%", "60%"]])
def test_invalid_count_is_refused(cells):
    with pytest.raises(InputError, match="is not a count"):
        create_reader(v=cells).read_counts("v")


def test_composite_keys_do_not_collide():
    reader = create_reader(a=["x, y", "x", "x", "x"], b=["z", "y, z", "z", None])
    assert reader.read_keys(["a", "b"]).tolist() == ['"x, y", z', 'x, "y, z"', "x, z", None]
