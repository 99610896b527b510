"""Every file format of the same values gives the same result through the command."""

import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from urnest.cli.main import main


def generate_frame(seed, row_count):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "group": rng.choice(["north, east", 'the "west"', "süd"], row_count),
            "amount": rng.lognormal(size=row_count).round(3),
            "visits": rng.poisson(4, row_count),
            "converted": rng.random(row_count) < 0.3,
            "note": ["padding " * 30 + "end"] * row_count,
        }
    )
    is_present = pl.Series(rng.random(row_count) > 0.1)
    return frame.with_columns(pl.when(is_present).then(pl.col("amount", "visits", "converted")))


def serialize_formats(frame):
    contents = {
        "tsv": frame.write_csv(separator="\t", null_value="NA").encode(),
        "semicolons": frame.write_csv(separator=";", decimal_comma=True).encode(),
        "gzip": gzip.compress(frame.write_csv(quote_style="always").encode(), 1),
    }
    for writer in ("write_csv", "write_excel", "write_parquet", "write_ndjson", "write_json"):
        buffer = io.BytesIO()
        getattr(frame, writer)(buffer)
        contents[writer] = buffer.getvalue()
    return contents


def run_command(arguments, path, content):
    path.write_bytes(content)
    result = CliRunner().invoke(main, [*arguments, str(path), "--json"])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(("seed", "row_count"), [(0, 60), (1, 17_000)])
def test_estimate_is_the_same_in_every_format(seed, row_count, tmp_path):
    contents = serialize_formats(generate_frame(seed, row_count))
    for column in ("amount", "visits", "converted")[: 3 if row_count < 1000 else 1]:
        arguments = ["estimate", "-c", column, "--by", "group", "--draws", "100", "--stat", "mean"]
        results = {
            name: json.loads(run_command(arguments, tmp_path / "table", content))
            for name, content in contents.items()
        }
        assert results == dict.fromkeys(contents, results["write_parquet"])


def test_watch_is_the_same_in_every_format(tmp_path):
    frame = generate_frame(3, 100)
    expected = None
    for name, content in serialize_formats(frame).items():
        output = run_command(["watch", "-c", "amount", "--by", "group"], tmp_path / name, content)
        events = pl.read_ndjson(output.encode()).drop("line")
        expected = events if expected is None else expected
        assert events["value"].to_list() == frame["amount"].drop_nulls().to_list(), name
        assert events.equals(expected), name
