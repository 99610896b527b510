"""Time to read a numeric CSV column, beside `pl.read_csv`. Usage: speed_reader.py [row_count]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import measure_seconds, print_comparison

from urnest.io.cells import ColumnReader
from urnest.io.reader import read_table


def read_column(path):
    return ColumnReader(read_table(str(path), ["value"])).read_values("value")


def measure_reading(row_count, path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.lognormal(size=row_count).round(4) for name in ("x", "value")})
    frame = frame.with_columns(
        item=pl.when(pl.col("x") > 1).then(pl.lit("nut")).otherwise(pl.lit("pipe"))
    )
    wide = pl.DataFrame(rng.random((row_count // 5000, 5000)).round(3)).rename(
        {"column_0": "value"}
    )
    for name, clean in [
        ("1 column", frame[["value"]]),
        ("5,000 columns", wide),
        ("3 columns", frame),
    ]:
        clean.write_csv(path)
        clean_time = measure_seconds(partial(read_column, path), 3)
        print_comparison(
            name, clean_time, "pl.read_csv", measure_seconds(partial(pl.read_csv, path), 3)
        )
    irregular = {
        "NA cells": pl.when(pl.col("x") < 4).then("value").alias("value"),
        "inch marks": pl.col("item").replace("pipe", '2" pipe'),
        "quoted commas": pl.col("item").replace("pipe", '"a, b"'),
        "a group named Average": pl.col("item").replace("pipe", "Average"),
    }
    for name, column in irregular.items():
        frame.with_columns(column).write_csv(path, null_value="NA", quote_style="never")
        print_comparison(
            f"3 columns, {name}",
            measure_seconds(partial(read_column, path), 3),
            "clean",
            clean_time,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        measure_reading(int(sys.argv[1]) if len(sys.argv) > 1 else 10**7, Path(directory, "t.csv"))
