"""Labels and grouping keys."""

import datetime

import polars as pl
import pytest

from urnest.errors import InputError
from urnest.io.labels import parse_labels


def parse_keys(cells, **state):
    return parse_labels(pl.Series(cells), state, is_key=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["Na", "K", "Nan", "None", "NA", "N/A", "", None],
            ["Na", "K", "Nan", "None", *[None] * 4],
        ),
        (["NA", "EU", "APAC"], ["NA", "EU", "APAC"]),
        ([" a ", "a\u00a0", "caf\u00e9", "cafe\u0301"], ["a", "a", "caf\u00e9", "caf\u00e9"]),
        (["1.0", "2", "NaN"], ["1", "2", None]),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        ([1234567890123456789, None], ["1234567890123456789", None]),
        ([datetime.datetime(2024, 3, 4)], ["2024-03-04"]),
        ([{"number": 1.0, "text": None}, {"number": None, "text": "a"}], ["1", "a"]),
    ],
)
def test_keys_are_normalized(cells, expected):
    parsed = parse_keys(cells)
    assert parsed.values.tolist() == expected
    assert parsed.missing.tolist() == [label is None for label in expected]


@pytest.mark.parametrize(
    "spellings",
    [("Control", "control"), ("arm A", "arm  A"), ("arm A", "armA"), ("É", "é"), ("ab", "ａｂ.")],
)
def test_variants_of_a_key_need_an_option(spellings):
    first, second = spellings
    cells = [first, "treated", second]
    parsed = parse_keys(cells)
    assert parsed.ambiguous.tolist() == [False, False, True]
    assert repr(first) in parsed.errors["reason"][0]
    assert parse_keys(cells, label_variants="merge").values.tolist() == [first, "treated", first]
    assert parse_keys(cells, label_variants="distinct").values.tolist() == cells
    assert parse_labels(pl.Series(cells), {}).values.tolist() == cells


def test_variants_are_detected_across_batches():
    state = {}
    parse_labels(pl.Series(["web"]), state, is_key=True, is_stream=True)
    assert parse_labels(pl.Series(["Web"]), state, is_key=True, is_stream=True).ambiguous.all()


def test_null_key_needs_an_option():
    cells = ["null", "wild type"]
    assert parse_keys(cells).ambiguous.tolist() == [True, False]
    assert parse_keys(cells, na_labels="keep").values.tolist() == cells
    assert parse_keys(cells, na_labels="drop").missing.tolist() == [True, False]
    assert parse_labels(pl.Series(cells), {}).missing.tolist() == [True, False]


def test_stream_labels_do_not_depend_on_the_batch():
    parsed = parse_labels(pl.Series(["1.0", "2.5", "NA"]), {}, is_key=True, is_stream=True)
    assert parsed.values.tolist() == ["1", "2.5", "NA"]


def test_spreadsheet_error_is_invalid():
    assert parse_keys(["a", "#DIV/0!", "#N/A", "#REF!"]).errors["row"].to_list() == [1, 3]


def test_nested_column_is_refused():
    with pytest.raises(InputError, match="holds List"):
        parse_keys([[1, 2]])
