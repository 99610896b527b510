"""Detection of totals and other statistics among the rows."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from urnest.errors import InputError
from urnest.io.reader import parse_table
from urnest.io.summary_rows import find_summary_rows

VALUES = np.random.default_rng(0).lognormal(4, 0.4, 30).round(2)
ROWS = [(f"item {index}", value) for index, value in enumerate(VALUES.tolist())]
TOTAL = round(VALUES.sum(), 2)
STATISTICS = [
    ("Mean", VALUES.mean().round(1)),
    ("Median", np.median(VALUES)),
    ("SD", VALUES.std(ddof=1).round(2)),
    ("N", 30),
]


def serialize(rows, writer="write_csv"):
    buffer = io.BytesIO()
    frame = pl.DataFrame(rows, {"k": pl.String, "v": pl.Float64}, orient="row")
    getattr(frame, writer)(buffer)
    return buffer.getvalue()


def find_rows(content):
    content = content.encode() if isinstance(content, str) else content
    return find_summary_rows(parse_table(content, ["v"], summary_rows="keep"), ["v"])


def add_subtotals(label):
    blocks = [ROWS[:10], ROWS[10:11], ROWS[11:]]
    return [row for block in blocks for row in [*block, (label, sum(v for _, v in block))]]


@pytest.mark.parametrize("writer", ["write_csv", "write_excel", "write_parquet", "write_ndjson"])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        *(
            ([*ROWS, (label, TOTAL)], [30])
            for label in ["Total", "TOTAL (30 rows)", "Sum", "All", "UK total", None, "Rolled up"]
        ),
        ([("Total", TOTAL), *ROWS], [0]),
        ([*ROWS, ("Total", TOTAL), *[("A note", None)] * 20], [30]),
        ([*ROWS[:10], ("Total", TOTAL)], [10]),
        (add_subtotals("Total"), [10, 12, 32]),
        (add_subtotals(None), [10, 12, 32]),
        ([*add_subtotals("Region total"), ("Total", TOTAL)], [10, 12, 32, 33]),
        *(([*ROWS, row], [30]) for row in STATISTICS),
        ([*ROWS, *STATISTICS, ("Max", VALUES.max())], [30, 31, 32, 33, 34]),
        ([*ROWS[:5], ("Total", 50), *ROWS[5:], ("Total", TOTAL + 50)], [31]),
        ([*ROWS, ("Total", 61.5)], []),
        ([*ROWS[:-2], ("Total", VALUES.max() * 1.5), *ROWS[-2:]], []),
        ([*ROWS, ("Average", 20), ("Max", 40)], []),
    ],
)
def test_summary_rows_are_found_in_every_format(rows, expected, writer):
    assert find_rows(serialize(rows, writer)) == expected


def test_option_refuses_keeps_or_drops():
    content = serialize([*ROWS, *STATISTICS])
    with pytest.raises(InputError, match=r"line 32 is a row of totals.*--summary-rows"):
        parse_table(content, ["v"])
    assert len(parse_table(content, ["v"], summary_rows="keep")) == 34
    table = parse_table(content, ["v"], summary_rows="drop")
    assert table.get_column("k").to_list() == [label for label, _ in ROWS]
    assert table.get_column("v").cast(pl.Float64).to_list() == VALUES.tolist()


def test_total_is_found_with_decimal_commas_and_in_another_column():
    assert find_rows("k;v\na;980 €\nb;1.200 €\nc;1.450 €\nGesamt;3.630 €\n") == [3]
    assert find_rows("k,orders,v\na,10,0.5\nb,30,0.1\nc,20,0.3\nTotal,60,0.23\n") == [3]


@pytest.mark.parametrize("label", ["(Total)", "**Total**", "Totaal", "Totale", "Итого", "合計"])
def test_total_is_found_with_punctuation_or_in_another_language(label):
    assert find_rows(f"k,v\na,110\nb,95\nc,130\nd,72\ne,143\n{label},550\n") == [5]


def test_large_file_is_searched_throughout():
    block = ROWS * 5000
    assert find_rows(serialize([*block, ("Total", TOTAL * 5000), *block])) == [150_000]
    assert find_rows(serialize([*block, (None, TOTAL * 5000)])) == [150_000]
    assert find_rows(serialize([*ROWS, STATISTICS[0]] * 500)) == list(range(30, 15_500, 31))


@pytest.mark.parametrize(
    "text",
    [
        "word,v\nthe,9\nof,4\nsum,1\n",
        "rating,v\nGood,9\nPoor,4\nFair,3\nAverage,20\n",
        "kind,v\na,1\nb,1\nc,1\nd,2\ne,5\n",
        ",v\n0,a\n1,b\n2,v\n3,N\n",
        "word,v\nx,2\n" + "y,1\n" * 40 + "mean,1\n" + "z,1\n" * 40,
    ],
)
def test_ordinary_rows_are_kept(text):
    assert find_rows(text) == []


def test_random_tables_have_no_summary_rows():
    rng = np.random.default_rng(0)
    for size in rng.integers(3, 40, 150):
        columns = rng.poisson(1, size), rng.normal(size=size).round(2), np.sort(rng.zipf(2, size))
        values = np.where(rng.random((size, 3)) < 0.1, np.nan, np.column_stack(columns))
        frame = pd.DataFrame(values, columns=list("vbc")).assign(k="x")
        assert find_rows(frame.to_csv(index=False)) == []
    for labels in (["Y", "N"], ["Good", "Average", "Poor"], ["a", "b", "c", "All", None]):
        for size in rng.integers(30, 400, 10):
            rows = zip(
                rng.choice(labels, size).tolist(), rng.poisson(3, size).tolist(), strict=True
            )
            assert find_rows(serialize(list(rows))) == []


def test_total_in_an_unnamed_pandas_index_is_found():
    frame = pd.DataFrame({"v": [1.5, 2, 5, 8.5]}, index=["a", "b", "c", "Total"])
    assert find_rows(frame.to_parquet()) == [3]
