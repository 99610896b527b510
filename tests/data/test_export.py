"""Exported text cannot act on a terminal or a spreadsheet."""

import json

import polars as pl
import pytest

from urnest.data.export import escape_json, format_csv


@pytest.mark.parametrize("control", "\x1b\r\x7f\x9b\u202e\u2066\u200f\u2028")
def test_controls_are_escaped(control):
    label = f"a{control}b"
    frame = pl.DataFrame({label: [label]})
    escaped = f"a\\u{ord(control):04x}b\n"
    assert format_csv(frame) == format_csv(frame.cast(pl.Categorical)) == escaped * 2
    line = escape_json(frame.write_ndjson())
    assert control not in line
    assert json.loads(line) == {label: label}


def test_formulas_are_quoted_and_numbers_are_not():
    frame = pl.DataFrame({"=a": ["=1+1", "-2", "@b", "é", None]})
    assert format_csv(frame) == "'=a\n'=1+1\n-2\n'@b\né\n\n"
    assert format_csv(pl.DataFrame({"a": ["-0,5", "-1+1"]})) == 'a\n"-0,5"\n\'-1+1\n'
