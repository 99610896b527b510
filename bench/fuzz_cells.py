"""Fuzz the cell parsers: `python bench/fuzz_cells.py [SECONDS] [SEED]`.

Random columns must give a result or InputError, and formatted numbers must be read back exactly
or be reported. Any other exception ends the run with its traceback and the column.
"""

import contextlib
import datetime
import json
import random
import sys
import time

import numpy as np
import polars as pl

from urnest.data.export import format_csv
from urnest.errors import InputError
from urnest.io.cells import ColumnReader
from urnest.io.dates import parse_times
from urnest.io.labels import parse_labels
from urnest.io.numerals import parse_numbers
from urnest.io.table import Table

TOKENS = [
    *"0123456789.,.,-+−–()$€₹%:/ '\"eETZPQmshd\t\n\0\u00a0\u202e٣²İß{}",
    *[
        "000",
        "234",
        "12",
        "2024",
        "59",
        "99999999999999999999",
        "1e999",
        "inf",
        "nan",
        "NA",
        "null",
        "yes",
        "No",
        "USD",
        "kg",
        " days ",
    ],
    *[
        "March",
        "#REF!",
        "2024-03-04",
        "03/04/2024",
        " 12:30",
        ":60",
        "+02:00",
        " PM",
        "0:19:42",
        "9999-12-31",
        "Mon ",
    ],
]
NATIVE_VALUES = [
    *[True, 7, 2**100, 1.5, float("nan"), float("inf"), None, b"x", [1], {"a": 1}],
    *[datetime.date.max, datetime.datetime.min, datetime.time(1), datetime.timedelta(days=-9999)],
]
OPTIONS = {
    "decimal": ".,",
    "date_order": ["dmy", "mdy"],
    "label_variants": ["merge", "distinct"],
    "na_labels": ["keep", "drop"],
}
DELIMITERS = [",", ";", "\t", None]


def generate_column(rng: random.Random) -> pl.Series:
    size = rng.choice([0, 1, 2, 3, 5, 300])
    cells = ["".join(rng.choices(TOKENS, k=rng.randrange(5))) or None for _ in range(size)]
    text = pl.Series(cells, dtype=pl.String)
    match rng.randrange(8):
        case 0:
            return pl.Series([rng.choice(NATIVE_VALUES), None]).head(size)
        case 1:
            return text.cast(pl.Categorical)
        case 2:
            numbers = pl.Series([None if cell else 1.234 for cell in cells], dtype=pl.Float64)
            return pl.DataFrame({"number": numbers, "text": text}).to_struct()
    return text


def check_parsers(batches: list[pl.Series], rng: random.Random) -> None:
    options = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.3}
    delimiter = rng.choice(DELIMITERS)
    flags = {name: rng.random() < 0.5 for name in ("is_key", "is_stream")}
    for parse in (
        lambda cells, state: parse_numbers(cells, state, delimiter),
        lambda cells, state: parse_times(cells, state, delimiter),
        lambda cells, state: parse_labels(cells, state, **flags),
    ):
        state = dict(options)
        for cells in batches:
            with contextlib.suppress(InputError):
                parsed = parse(cells, state)
                state = json.loads(json.dumps(state))
                assert len(parsed.values) == len(cells)
                is_null = np.array([x is None or x != x for x in parsed.values.tolist()], bool)
                assert (is_null == parsed.missing | parsed.invalid).all()
    table = Table(["v"], np.arange(len(batches[0])) + 1, lambda _: batches[:1], delimiter)
    reader = ColumnReader(table, options)
    for read in (
        reader.read_values,
        reader.read_counts,
        lambda name: reader.read_values(name, allow_labels=False),
        lambda name: reader.read_keys([name, name]),
    ):
        with contextlib.suppress(InputError):
            assert len(read("v")) == len(batches[0])
    if batches[0].dtype == pl.String:
        assert not {"\0", "\u202e"} & set(format_csv(batches[0].to_frame()))


def check_round_trip(rng: random.Random) -> None:
    """With the decimal mark given, or two decimals to show it, no value may change."""
    mark = rng.choice(".,")
    separator = rng.choice(["", " ", "'", "," if mark == "." else "."])
    decimals = rng.randrange(5)
    values = [round(rng.gauss() * 10 ** rng.randrange(8), decimals) for _ in range(5)]
    template = rng.choice(["{}", "${}", "{} €", "CHF {}", "{}%", "{} mg/dL"])
    negative = rng.choice(["-{}", "−{}", "({})"])
    marks = str.maketrans({",": separator, ".": mark})
    cells = [template.format(f"{abs(x):,.{decimals}f}".translate(marks)) for x in values]
    cells = [
        negative.format(cell) if x < 0 else cell for cell, x in zip(cells, values, strict=True)
    ]
    state = {} if decimals in (1, 2, 4) else {"decimal": mark}
    parsed = parse_numbers(pl.Series(cells), state, rng.choice(DELIMITERS))
    assert parsed.values.tolist() == values, (cells, parsed)


def main(seconds: float = 60, seed: float = 0) -> None:
    rng = random.Random(seed)
    deadline = time.monotonic() + seconds
    case_count = 0
    while time.monotonic() < deadline:
        batches = [generate_column(rng) for _ in range(2)]
        try:
            check_parsers(batches, rng)
        except BaseException as error:  # a panic in Polars is not an Exception
            error.add_note(f"columns: {[(cells.dtype, cells.to_list()) for cells in batches]}")
            raise
        check_round_trip(rng)
        case_count += 1
    print(f"{case_count:,} cases passed")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
