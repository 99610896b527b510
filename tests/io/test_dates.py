"""Timestamps."""

import datetime

import numpy as np
import polars as pl
import pytest

from urnest.io.dates import parse_times


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03-04", "2024-03-04"),
        ("2024-03-04T12:30:15.25Z", "2024-03-04T12:30:15.25"),
        ("2024-03-04 12:30:00 +02:00", "2024-03-04T10:30"),
        ("20240304T123000Z", "2024-03-04T12:30"),
        ("2024/03/04", "2024-03-04"),
        ("4.3.2024", "2024-03-04"),
        ("01.03.24", "2024-03-01"),
        ("01.03.98 12:30", "1998-03-01T12:30"),
        ("4 March 2024", "2024-03-04"),
        ("04-Mar-24", "2024-03-04"),
        ("March 4, 2024", "2024-03-04"),
        ("3/14/2024, 1:30 PM", "2024-03-14T13:30"),
        ("14/03/24", "2024-03-14"),
        ("2024-03", "2024-03-01"),
        ("Mar 2024", "2024-03-01"),
        ("2024Q2", "2024-04-01"),
        ("[10/Oct/2000:13:55:36 -0700]", "2000-10-10T20:55:36"),
        ("2024-03-04 12:30:15,123", "2024-03-04T12:30:15.123"),
        ("Mon, 04 Mar 2024 12:30:00 GMT", "2024-03-04T12:30"),
        ("Mon Mar  4 12:30:00 2024", "2024-03-04T12:30"),
    ],
)
def test_supported_format_is_parsed(text, expected):
    parsed = parse_times(pl.Series([text, "NA", "soon"]), {})
    assert parsed.values[0] == np.datetime64(expected)
    assert parsed.missing.tolist() == [False, True, False]
    assert parsed.invalid.tolist() == [False, False, True]


def test_date_order_is_ambiguous_until_a_cell_decides_it():
    state = {}
    parsed = parse_times(pl.Series(["03/03/2024", "03/04/2024"]), state)
    assert parsed.ambiguous.tolist() == [False, True]
    assert "--dates" in parsed.errors["reason"][0]
    parse_times(pl.Series(["13/04/2024"]), state)
    assert parse_times(pl.Series(["03/04/2024"]), state).values[0] == np.datetime64("2024-04-03")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pl.Series([datetime.date(2024, 3, 4)]), np.datetime64("2024-03-04")),
        (
            pl.Series([datetime.datetime(2024, 3, 4, 12)]).dt.replace_time_zone("Europe/Paris"),
            np.datetime64("2024-03-04T11:00"),
        ),
        (pl.Series([datetime.timedelta(minutes=2)]), 120.0),
        (pl.Series(["0:02:00"]), 120.0),
        (pl.Series([1_700_000_000]), 1.7e9),
    ],
)
def test_native_types_and_numbers_are_converted(cells, expected):
    assert parse_times(cells, {}).values[0] == expected


def test_invalid_first_batch_does_not_fix_the_type():
    state = {}
    assert parse_times(pl.Series(["oops"]), state).invalid.all()
    assert parse_times(pl.Series(["1.5"]), state).values.tolist() == [1.5]
    assert parse_times(pl.Series(["2024-03-04"]), state).invalid.all()
