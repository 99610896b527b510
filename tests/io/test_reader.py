"""The structure of tables: headers, rows, quotes, formats and column types."""

import csv
import datetime
import decimal
import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from command_helpers import convert_to_frame

from urnest.errors import InputError
from urnest.io import delimited
from urnest.io.reader import is_line_oriented, parse_table

ROWS = [("a", "1.5"), ("b", "2")]


def parse(content, names=("v",), **options):
    return parse_table(content.encode() if isinstance(content, str) else content, names, **options)


def write_workbook(fill_sheet):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        fill_sheet(book, book.add_worksheet())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "k,v\na,1.5\nb,2",
        "k|v\ra|1.5\rb|2\r",
        "\ufeffk;v\r\na;1.5\r\n;\r\n\r\nb;2\r\n",
        'Sizes, "by group\n\nk\tv\n a \t1.5\nb\t2\t\t\n',
        "sep=;\nk;v\na;1.5\nb;2\n",
        "v\n\nk,v\na,1.5\nb,2\n",
        '"k", "v"\n"a" , "1.5"\n"b","2"\n',
        gzip.compress(b"k,v\na,1.5\nb,2\n"),
    ],
)
def test_layout_does_not_change_the_rows(content):
    table = parse(content)
    assert table.names == ["k", "v"]
    assert convert_to_frame(table).rows() == ROWS


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_cells_written_by_the_csv_module_round_trip(delimiter, quoting, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 64)
    monkeypatch.setattr(delimited, "_CHUNK_BYTES_PER_COLUMN", 64)
    rng = np.random.default_rng(0)
    characters = list('xé"",;|\t\n #')
    rows = [
        tuple("".join(rng.choice(characters, rng.integers(6))).strip() or None for _ in "ab")
        for _ in range(300)
    ]
    rows = [(*row, str(index)) for index, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("a", "b", "v"), *rows])
    table = parse(text.getvalue())
    assert convert_to_frame(table).rows() == rows
    heights = [1 + "".join(filter(None, row)).count("\n") for row in rows]
    assert table.line_numbers.tolist() == (2 + np.cumsum([0, *heights[:-1]])).tolist()


@pytest.mark.parametrize("cell", ['12" pipe', '"Big" burger', 'say "hi"', "x" * 300_000])
def test_irregular_quotes_are_literal(cell):
    assert convert_to_frame(parse(f"k,v\n{cell},1\n{cell},2\n")).rows() == [
        (cell, "1"),
        (cell, "2"),
    ]


@pytest.mark.parametrize("row_count", [1, 600_000])
@pytest.mark.parametrize(
    ("middle", "message"),
    [
        ("a,1,234\nb\n", "has more cells"),
        ("r,1,,x\n", "has more cells"),
        ('"a,1\nb,2\nc",3\n', "opens a quote that runs on"),
        ('"Best buy,1\nb,2\n27" monitor,4\n', "opens a quote that runs on"),
        ('"a,1\n', "opens a quote that is never closed"),
    ],
)
def test_invalid_row_is_named_at_every_size(row_count, middle, message):
    rows = "item,1.5\n" * row_count
    with pytest.raises(InputError, match=f"line {row_count + 2} {message}"):
        parse("k,v\n" + rows + middle + rows)


@pytest.mark.parametrize("row_count", [1, 600_000])
def test_header_that_resembles_a_zlib_stream_is_text(row_count):
    table = parse("x^2,v\n" + "x^3,84.482\n" * row_count, ["x^2"])
    assert table.get_column("v").to_list() == ["84.482"] * row_count
    assert table.get_column("x^2")[0] == "x^3"


def test_short_row_is_padded():
    assert convert_to_frame(parse("k,v\na,1\nSource: ONS\n")).rows()[1] == ("Source: ONS", None)


def test_only_required_columns_are_loaded():
    names = [f"c{index}" for index in range(3000)]
    table = parse(",".join(names) + "\n" + ",".join(map(str, range(3000))), ["C2999"])
    assert list(table.cache) == [2999]
    assert table.get_column("c17").to_list() == ["17"]


@pytest.mark.parametrize(
    ("content", "name", "cells"),
    [
        ("1.5\n2\n", "value", ["1.5", "2"]),
        ("v\n1,5\n2,25\n3\n", "v", ["1,5", "2,25", "3"]),
        ("v\n1.200,50 €\n2,25 €\n", "v", ["1.200,50 €", "2,25 €"]),
        ("v\na;b\nc\nd\n", "v", ["a;b", "c", "d"]),
    ],
)
def test_single_column_is_not_split(content, name, cells):
    table = parse(content, [])
    assert table.names == [name]
    assert table.get_column(None).to_list() == cells


@pytest.mark.parametrize(
    ("content", "names", "message"),
    [
        ("", ["v"], "empty"),
        ("[]", ["v"], "empty"),
        ("2024\n2.5\n4\n", [], "a name or a value"),
        ("Report,2024\na,b,c,d\n1,2,3,4\n5,6,7,8\n", ["v"], "are 'a', 'b', 'c', 'd'"),
        ("k,v\nä,1\n".encode("cp1252"), ["v"], "--encoding"),
        ("k,v\na,1\n".encode("utf-16-le"), ["v"], "--encoding"),
        (gzip.compress(b"v\n1\n")[:-4], ["v"], "gzip"),
        (b"PAR1 truncated", ["v"], "Parquet"),
        (b"PK\x03\x04 truncated", ["v"], "workbook"),
        ('{"v": 1}\n{"v": \n', ["v"], "line 2: it is not valid JSON"),
        ('[{"v": 1}, 2]', ["v"], "one object for each row"),
    ],
)
def test_invalid_file_gets_a_message(content, names, message):
    with pytest.raises(InputError, match=message):
        parse(content, names).get_column("v")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.234, float("nan"), 4], [1.234, None, 4.0]),
        ([1234567890123456789, None], [1234567890123456789, None]),
        ([2**64 + 1], [str(2**64 + 1)]),
        ([True, None], [True, None]),
        (["1.200", "980"], ["1.200", "980"]),
        ([1.234, "3,5"], [{"number": 1.234, "text": None}, {"number": None, "text": "3,5"}]),
    ],
)
def test_json_values_keep_their_types(values, expected):
    records = [{"v": value, "nested": {"a": [1]}} for value in values]
    for content in (json.dumps(records, indent=1), "\n".join(map(json.dumps, records))):
        assert parse(content).get_column("v").to_list() == expected


def test_excel_cells_keep_their_types():
    duration = datetime.timedelta(hours=30, seconds=42)
    columns = {
        "mixed": [1.234, "3,5", "1.200"],
        "v": [2.3e-10, 0.123456789012345, 5.0],
        "integer": [1, None, 123456789012345],
        "boolean": [True, False, None],
        "date": [datetime.date(2024, 3, 1)] * 3,
        "duration": [duration, None, datetime.timedelta(seconds=5)],
        "finish": [duration, "DNF", None],
    }
    formats = {"date": "yyyy-mm-dd", "duration": "[h]:mm:ss", "finish": "[h]:mm:ss"}

    def fill_sheet(book, sheet):
        for index, (name, cells) in enumerate(columns.items()):
            style = book.add_format({"num_format": formats.get(name, "General")})
            sheet.write_column(0, index, [name, *cells], style)

    table = parse(write_workbook(fill_sheet))
    mixed = table.get_column("mixed").struct.unnest().rows()
    assert mixed == [(1.234, None), (None, "3,5"), (None, "1.200")]
    assert table.get_column("integer").dtype == pl.Int64
    assert table.get_column("finish").to_list() == ["30:00:42", "DNF", None]
    for name in ("v", "integer", "boolean", "date", "duration"):
        assert table.get_column(name).to_list() == columns[name]


def test_excel_merged_and_error_cells_are_not_missing():
    def fill_sheet(book, sheet):
        sheet.merge_range("AA2:AB2", "A title")
        sheet.write_row("AA3", ["k", "v"])
        sheet.merge_range("AA4:AA5", "a")
        sheet.merge_range("AA6:AA7", "b")
        sheet.write_column("AB4", ["x", "y", "z"])
        sheet.write_formula("AB7", "=1/0", None, "#DIV/0!")

    table = parse(write_workbook(fill_sheet))
    assert convert_to_frame(table).rows() == [("a", "x"), ("a", "y"), ("b", "z"), ("b", "#DIV/0!")]
    assert table.line_numbers.tolist() == [4, 5, 6, 7]


def test_sheet_is_chosen_by_its_names_or_by_the_option():
    def fill_sheet(book, sheet):
        sheet.write_column(0, 0, ["v", 1])
        book.add_worksheet("Second").write_column(0, 0, ["v", 2])
        book.add_worksheet("Third").write_column(0, 0, ["w", 3])
        book.add_worksheet("Empty")

    content = write_workbook(fill_sheet)
    assert convert_to_frame(parse(content, ["w"])).item() == 3
    assert convert_to_frame(parse(content, sheet="Second")).item() == 2
    with pytest.raises(InputError, match="--sheet"):
        parse(content)


def test_parquet_columns_arrive_as_plain_types_without_the_pandas_index():
    columns = {
        "v": (pd.Categorical([7, 9]), [7, 9]),
        "label": (pd.Categorical(["a", None]), ["a", None]),
        "price": ([decimal.Decimal("1.10"), decimal.Decimal("0.30")], [1.1, 0.3]),
        "wait": (pd.to_timedelta([5, 90], "s"), [datetime.timedelta(0, s) for s in (5, 90)]),
        "month": (pd.PeriodIndex(["1969-12", None], freq="M"), ["1969-12", None]),
        "quarter": (pd.PeriodIndex(["2024Q4", "2025Q1"], freq="Q"), ["2024Q4", "2025Q1"]),
        "week": (pd.PeriodIndex(["2024-01-03", None], freq="W"), ["2024-01-01", None]),
    }
    frame = pd.DataFrame({name: cells for name, (cells, _) in columns.items()})
    table = parse(frame.set_axis([9, 4]).to_parquet(index=True))
    assert table.names == list(columns)
    for name, (_, expected) in columns.items():
        assert table.get_column(name).to_list() == expected
    assert table.get_column("label").dtype == pl.String


@pytest.mark.parametrize(
    ("head", "encoding", "expected"),
    [
        (b"k,v\n", "cp1252", True),
        (b"[id],v\n", None, True),
        (b'{"v": 1}\n', None, True),
        (b'[\n {"v": 1', None, False),
        (b"PAR1", None, False),
        (gzip.compress(b"v\n"), None, False),
        ("v\n".encode("utf-16"), "UTF-16", False),
    ],
)
def test_is_line_oriented(head, encoding, expected):
    assert is_line_oriented(head, encoding) == expected
