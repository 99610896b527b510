"""Numbers, units and durations."""

import datetime
import decimal
import json

import numpy as np
import polars as pl
import pytest

from urnest.io import numerals
from urnest.io.numerals import count_numbers_and_text, parse_numbers

NAN = np.nan


def parse_text(cells, delimiter=",", **state):
    return parse_numbers(pl.Series(cells, dtype=pl.String), state, delimiter), state


def build_mixed_column(cells):
    records = [{"text" if isinstance(cell, str) else "number": cell} for cell in cells]
    return pl.Series(records, dtype=pl.Struct({"number": pl.Float64, "text": pl.String}))


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["1.5", " 2 ", "3", "-4e2", "−5", "+.5"], [1.5, 2, 3, -400, -5, 0.5], ""),
        (["1.234", "2.125", "4"], [1.234, 2.125, 4], ""),
        (["1.200", "980.000"], [1.2, 980], ""),
        (["0,531", "1,078"], [0.531, 1.078], ""),
        (["1.200", "3,50", "1.234.567,5"], [1200, 3.5, 1234567.5], ""),
        (["1,200", "3.5"], [1200, 3.5], ""),
        (["1,200", "1,234,567"], [1200, 1234567], ""),
        (["1 200", "1'200", "1\u202f200"], [1200] * 3, ""),
        (["12.5%", "3 %", "0"], [12.5, 3, 0], "%"),
        (["(12.50)", "3.25-", "4."], [-12.5, -3.25, 4], ""),
        (["($12.50)", "$(1.00)", "-$2", "$-3", "$ 4", "5"], [-12.5, -1, -2, -3, 4, 5], "$"),
        (["₹100", "₹1,23,456.50"], [100, 123456.5], "₹"),
        (["USD 12.50", "9 USD"], [12.5, 9], "USD"),
        (["CHF 9", "CHF 1'200.50"], [9, 1200.5], "CHF"),
        (["R$ 4", "R$ 1.200,50"], [4, 1200.5], "R$"),
        (["980 €", "1.200,00 €"], [980, 1200], "€"),
        (["5 days", "1 day", "2 days"], [5, 1, 2], "days"),
        (["1.2 mg/dL", "0.9mg/dL"], [1.2, 0.9], "mg/dL"),
        (["24.5 kg/m2", "31 kg/m2"], [24.5, 31], "kg/m2"),
        (["-3 °C", "21.5°C"], [-3, 21.5], "°C"),
        (["19m 42s", "45s", "2m", "1h2m3.5s", "-1m 5s"], [1182, 45, 120, 3723.5, -65], "s"),
        (["0:19:42", "26:00:00.5", "1:23.5", "-0:00:30"], [1182, 93600.5, 83.5, -30], "s"),
        (["0 days 00:19:42", "-1 days +23:59:00", "2 days", "NaT"], [1182, -60, 172800, NAN], "s"),
        (["1 day, 0:00:01", "-1 day, 23:00:00"], [86401, -3600], "s"),
        (["PT19M42S", "P1DT1H"], [1182, 90000], "s"),
        (
            ["1", None, "NA", "n/a", "#N/A", "null", "none", "-", ".", "?", "NaN"],
            [1] + [NAN] * 10,
            "",
        ),
    ],
)
def test_text_is_parsed_with_its_unit(cells, expected, unit):
    parsed, state = parse_text(cells)
    assert parsed.errors.rows() == []
    np.testing.assert_allclose(parsed.values, expected, rtol=1e-15)
    assert parsed.missing.tolist() == np.isnan(expected).tolist()
    assert state["unit"] == unit


@pytest.mark.parametrize(
    ("cells", "row", "reason"),
    [
        (["5 kg", "7 kg", "9 lb"], 2, "not in 'kg'"),
        (["5 ms", "1.2 s", "7 ms"], 1, "not in 'ms'"),
        (["12.5%", "0.125", "3%"], 1, "not in '%'"),
        (["USD 12.50", "CHF 9", "USD 3"], 1, "not in 'USD'"),
        (["$5", "$1.2M", "$7"], 1, "not in '$'"),
        (["5", "7", "9 kg"], 2, "has a unit"),
        (["0:19:42", "5", "0:20:00"], 1, "not in 's'"),
        (["0:19:42", "19:42"], 1, "H:MM:SS"),
        (["1.5", "2.5", "3,5"], 2, "decimal mark '.'"),
        (["1.5", "12.-"], 1, "not a number"),
        (["3m", "5m,"], 1, "not a number"),
        (["1", "(2"], 1, "not a number"),
        (["1", "#DIV/0!"], 1, "not a number"),
        (["1", "P1M2X"], 1, "not a number"),
        (["1", "1e999"], 1, "infinite"),
    ],
)
def test_invalid_cell_has_a_reason(cells, row, reason):
    parsed, _ = parse_text(cells)
    assert parsed.errors["row"].to_list() == [row]
    assert reason in parsed.errors["reason"][0]
    assert np.flatnonzero(np.isnan(parsed.values)).tolist() == [row]
    assert not parsed.missing.any()
    assert not parsed.ambiguous.any()


@pytest.mark.parametrize("delimiter", [",", ";", "\t", None])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["980 €", "1.200 €", "1.450 €", "870 €", "2.100 €"], [980, 1200, 1450, 870, 2100]),
        (["€1.234", "€2.125"], [1234, 2125]),
        (["980 kg", "1.234 kg"], [980, 1234]),
        (["12", "1.200"], [12, 1200]),
        (["952", "1,009"], [952, 1.009]),
    ],
)
def test_separator_without_evidence_is_ambiguous(cells, expected, delimiter):
    parsed, _ = parse_text(cells, delimiter)
    assert parsed.ambiguous.tolist() == ["." in cell or "," in cell for cell in cells]
    assert "--decimal" in parsed.errors["reason"][0]
    assert parse_text(cells, delimiter, decimal=",")[0].values.tolist() == expected


def test_one_decimal_comma_does_not_rescale_a_column():
    assert parse_text(["1.234", "2.125", "4", "3,5"])[0].ambiguous.any()


def test_late_evidence_decides_the_decimal_mark():
    parsed, _ = parse_text(["1,234"] * 5000 + ["0,5"])
    assert parsed.values.tolist() == [1.234] * 5000 + [0.5]


@pytest.mark.parametrize("state", [{}, {"decimal": ","}])
def test_typed_numbers_are_not_reparsed(state):
    mixed = build_mixed_column([1.234, 2.125, 4.0, "3,5", "n/a", None])
    values = parse_numbers(mixed, dict(state)).values
    np.testing.assert_array_equal(values, [1.234, 2.125, 4, 3.5, NAN, NAN])
    assert parse_numbers(pl.Series([1.234, 2.125]), dict(state)).values.tolist() == [1.234, 2.125]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pl.Series(["1.5", None], dtype=pl.Categorical), 1.5),
        (pl.Series(["1.5", None], dtype=pl.Enum(["7", "1.5"])), 1.5),
        (pl.Series([decimal.Decimal("1.250"), None]), 1.25),
        (pl.Series([True, None]), 1),
        (pl.Series([datetime.timedelta(days=2, milliseconds=500), None]), 172800.5),
        (pl.Series([datetime.time(0, 19, 42), None]), 1182),
    ],
)
def test_native_types_are_converted(cells, expected):
    np.testing.assert_array_equal(parse_numbers(cells, {}).values, [expected, NAN])


def test_state_carries_the_mark_and_unit_between_batches():
    _, state = parse_text(["0,531 kg"], ";")
    parsed, _ = parse_text(["1,078 kg", "2 lb", "3"], ";", **json.loads(json.dumps(state)))
    assert parsed.values[0] == 1.078
    assert parsed.invalid.tolist() == [False, True, True]


def test_plain_numbers_skip_the_regular_expressions(monkeypatch):
    sizes = []
    analyze = numerals._analyze_text
    monkeypatch.setattr(
        numerals,
        "_analyze_text",
        lambda text, state: sizes.append(len(text)) or analyze(text, state),
    )
    parsed, _ = parse_text([f"{index}.5" for index in range(5000)] + ["NA", "1,200.5"] * 100)
    assert (sizes, parsed.missing.sum()) == ([1], 100)


def test_count_numbers_and_text():
    cells = pl.Series(["5.3 ms", "NA", "1,5", "0:19:42", "up", "2024-03-04", "A1"])
    assert count_numbers_and_text(cells) == (3, 3)
    assert count_numbers_and_text(cells, 2) == (2, 0)
