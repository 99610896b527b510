"""Large delimited files, whose plain numbers are converted while parsing."""

import numpy as np
import polars as pl
import pytest

from urnest.errors import InputError
from urnest.io import delimited
from urnest.io.cells import ColumnReader
from urnest.io.reader import parse_table


def create_reader(text, **options):
    return ColumnReader(parse_table(text.encode(), ["value"]), options)


@pytest.mark.parametrize(("row", "addend"), [("7,2.5", 2.5), ("", 0), ("7, NA", 0)])
def test_irregular_row_in_a_large_file_is_read(row, addend):
    half = "123456,1.25\n" * 250_000
    values = create_reader(f"id,Value\n{half}{row}\n{half}").read_values("value")
    assert len(values) == 500_000 + bool(row)
    assert np.nansum(values) == 625_000 + addend


@pytest.mark.parametrize("row", ["7,2,5", "7,x"])
def test_invalid_row_in_a_large_file_is_named(row):
    half = "123456,1.25\n" * 250_000
    with pytest.raises(InputError, match="line 250002"):
        create_reader(f"id,Value\n{half}{row}\n{half}").read_values("value")


def describe_column(text, options):
    reader = create_reader(text, **options)
    try:
        values = reader.read_values("value").tobytes()
    except InputError as error:
        values = str(error)
    return values, reader.read_labels("value").tolist(), reader.table.line_numbers.tolist()


@pytest.mark.parametrize("prefix", ["", "k;"])
@pytest.mark.parametrize("plain", ["1.50", "007"])
@pytest.mark.parametrize(
    "cells",
    [
        *("2", "", " ", "NA", "NA|", "NaN", "-", "1.200", "1,5", '"3"', " 4 ", "+5", "1e3", "5 kg"),
        *("inf", "0x10", "1_0", "9" * 25, "6\r7", "8\r", "1 2", "4\x1f5"),
    ],
)
def test_typed_parsing_equals_text_parsing(prefix, plain, cells, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", 600)
    lines = ["value", *[plain] * 1300, *cells.split("|"), plain]
    text = "".join(f"{prefix}{line}\n" for line in lines)
    all_options = [{}, {"decimal": ","}] if cells == "2" else [{}]
    observed = [describe_column(text, options) for options in all_options]
    monkeypatch.setattr(delimited, "infer_plain_type", lambda text: pl.String)
    assert observed == [describe_column(text, options) for options in all_options]


@pytest.mark.parametrize("prefix", ["", "k,"])
def test_plain_numbers_are_not_stored_as_text(prefix):
    reader = create_reader(f"{prefix}value\n" + f"{prefix}1.5\n{prefix}2.5\n{prefix}NA\n" * 1000)
    assert np.nansum(reader.read_values("value")) == 4000
    assert not reader.table.cache
