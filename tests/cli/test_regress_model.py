"""`urnest regress` saves a model, and predicts from it into a file."""

import csv
import datetime
import json
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main
from urnest.io.cells import ColumnReader
from urnest.io.predictors import get_inherited_state, read_known_labels, read_predictor
from urnest.io.reader import parse_table

PREDICTION_NAMES = ["y_mean", "y_median", "y_low", "y_high"]


def run_regress(*arguments):
    result = CliRunner().invoke(main, ["regress", *map(str, arguments)])
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result


def create_table(row_count=40):
    generator = np.random.default_rng(0)
    x = generator.normal(size=row_count)
    shops = np.resize(["007", "010"], row_count)
    y = x + 10 * (shops == "010") + 0.1 * generator.normal(size=row_count)
    return pl.DataFrame({"x": x, "shop": shops, "y": y})


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    training_path = directory / "training.csv"
    create_table().with_columns(id=pl.format("{}?", pl.row_index())).write_csv(training_path)
    options = ["-t", "y", "--labels", "shop", "--exclude", "ID", "--save", directory / "y.urn"]
    assert run_regress(training_path, *options).exit_code == 0
    training_path.unlink()
    return directory / "y.urn"


def test_csv_output_keeps_input_cells_and_escapes_formulas(model_path):
    Path("new.csv").write_text("id,Shop,x,y_mean,a,a\n007,010,1.50,NA,=1+1,1e3\n08,007,0,,b,-1.0\n")
    assert "2 rows" in run_regress("new.csv", "--model", model_path, "--output", "out.csv").stdout
    header, first, second = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[:7] == ["id", "Shop", "x", "y_mean", "a", "a_2", "y_2_mean"]
    assert first[:6] == ["007", "010", "1.50", "NA", "'=1+1", "1e3"]
    assert second[:6] == ["08", "007", "0", "", "b", "-1.0"]
    assert [float(first[7]), float(second[7])] == pytest.approx([11.5, 0], abs=0.4)


def test_parquet_output_converts_only_lossless_numbers(model_path):
    Path("new.csv").write_text("shop,x,version,count\n010,1.5,1.10,3\n007,2,1.2,\n")
    run_regress("new.csv", "--model", model_path, "--output", "out.parquet")
    observed = pl.read_parquet("out.parquet").drop(PREDICTION_NAMES)
    assert observed.rows() == [("010", 1.5, "1.10", 3), ("007", 2.0, "1.2", None)]


def test_parquet_columns_keep_their_types(model_path):
    time = datetime.datetime(2024, 3, 4, tzinfo=datetime.UTC)
    expected = pl.DataFrame(
        {"shop": ["010"], "x": [1], "price": [Decimal("1.10")], "time": [time], "tags": [[1]]}
    ).cast({"shop": pl.Categorical})
    expected.write_parquet("new.parquet")
    run_regress("new.parquet", "--model", model_path, "--output", "out.parquet")
    observed = pl.read_parquet("out.parquet").drop(PREDICTION_NAMES)
    assert (observed.schema, observed.rows()) == (expected.schema, expected.rows())
    result = run_regress("new.parquet", "--model", model_path, "--output", "out.csv")
    assert "column 'tags'" in result.stderr
    expected.drop("tags").write_parquet("new.parquet")
    run_regress("new.parquet", "--model", model_path, "--output", "out.csv")
    assert "010,1,1.10,2024-03-04T00:00:00.000000+00:00," in Path("out.csv").read_text()


def test_command_and_library_share_the_model_file(model_path):
    Path("new.csv").write_text("shop,x\n010,1\n999,1\n")
    record = json.loads(run_regress("new.csv", "--model", model_path, "--json").stdout)
    assert ["shop" in note for note in record["notes"]] == [True]
    rows = {"shop": ["010"], "x": [1]}
    assert ur.load_regression(model_path).predict(rows) == [pytest.approx(record["predictions"][0])]
    ur.regress(create_table(), "y", rng=0).save("library.urn")
    result = run_regress("--model", "library.urn", "--predict", "new.csv", "--json", "--level", 0.5)
    narrow, wide = json.loads(result.stdout)["predictions"][0], record["predictions"][0]
    assert narrow["median"] == pytest.approx(wide["median"])
    assert wide["low"] < narrow["low"] < narrow["high"] < wide["high"]


def test_saved_trees_give_the_same_predictions_and_draws():
    table = create_table(1100)
    result = ur.regress(table, "y", rng=0)
    result.save("y.urn")
    predictor = ur.load_regression("y.urn")
    rows = table.head(3)
    assert predictor.predict(rows) == result.predict(rows)
    assert predictor.posterior(rows).mean().tolist() == result.posterior(rows).mean().tolist()
    with pytest.raises(ur.BadFile, match="holds a saved regression"):
        ur.load("y.urn")


def test_unnamed_columns_and_periods_keep_their_form(model_path):
    frame = pd.DataFrame({"shop": ["007"], "x": [1], "month": [pd.Period("2024-01")]})
    frame.to_csv("new.csv")
    run_regress("new.csv", "--model", model_path, "--output", "out.csv")
    assert next(csv.reader(Path("out.csv").read_text().splitlines()))[:2] == ["", "shop"]
    frame.to_parquet("new.parquet")
    run_regress("new.parquet", "--model", model_path, "--output", "out.csv")
    assert "007,1,2024-01," in Path("out.csv").read_text()


def test_nested_json_is_not_silently_emptied(model_path):
    Path("new.json").write_text('[{"shop": "007", "x": 1, "tags": ["a"]}]')
    result = run_regress("new.json", "--model", model_path, "--output", "out.parquet")
    assert "column 'tags' holds arrays or objects" in result.stderr


def test_table_without_rows_gives_header_only(model_path):
    Path("new.csv").write_text("shop,x\n")
    run_regress("new.csv", "--model", model_path, "--output", "out.csv")
    assert Path("out.csv").read_text().split() == [",".join(["shop", "x", *PREDICTION_NAMES])]


def test_classifier_writes_label_and_probabilities():
    create_table().write_csv("data.csv")
    options = ["-t", "shop", "--labels", "shop", "--predict", "data.csv", "--output", "out.parquet"]
    assert "frequency of shop = 010" in run_regress("data.csv", *options).stdout
    observed = pl.read_parquet("out.parquet")
    assert observed["shop_predicted"].to_list() == observed["shop"].to_list()
    totals = observed["shop_probability_007"] + observed["shop_probability_010"]
    np.testing.assert_allclose(totals, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data.csv", "pass FILE and --target"),
        ("data.csv -t y --save data.csv", "is also FILE"),
        ("data.csv -t y --save other.csv", "not a file saved by urnest"),
        ("data.csv -t y --save a.csv --output a.csv", "is also --save"),
        ("data.csv -t y --save absent/y.urn", "does not exist"),
        ("data.csv -t y --plot y.txt", "must end in .png"),
        ("data.csv -t y --exclude z", "no column 'z'"),
        ("data.csv -t y --exclude y", "cannot also be"),
        ("data.csv -t y --weights x", "is negative"),
        ("data.csv -t y --support 5,", "support"),
        ("data.csv --model other.csv", "not a file saved by urnest"),
        ("data.csv --model other.csv --output other.csv", "is also --model"),
        ("data.csv --model other.csv --output data.csv", "would change the input"),
        ("data.csv --model other.csv -t y", "--target is for a fit"),
    ],
)
def test_invalid_arguments_change_no_file(arguments, message):
    create_table().write_csv("data.csv")
    Path("other.csv").write_text("a\n1\n")
    expected = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run_regress(*arguments.split()).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected


def test_dates_weights_and_support_reach_the_fit():
    start = datetime.date(2024, 1, 1)
    lines = [
        f"{start + datetime.timedelta(day):%d/%m/%Y},{weight},{day + offset + day % 3 / 7}\n"
        for day in range(25)
        for weight, offset in ((1, 0), (0, 50))
    ]
    Path("data.csv").write_text("day,weight,y\n" + "".join(lines))
    Path("new.csv").write_text("day\n10/01/2024\n")
    options = ["-t", "y", "--weights", "weight", "--support", "0,80", "--predict", "new.csv"]
    record = json.loads(run_regress("data.csv", *options, "--json").stdout)
    assert record["columns"] == ["day"]
    assert record["predictions"][0]["median"] == pytest.approx(9, abs=1.5)
    assert "holds dates" in run_regress("data.csv", "-t", "day").stderr


def create_reader(cells):
    content = "".join(f'k,"{cell}"\n' for cell in ["a", *cells]).encode()
    return ColumnReader(parse_table(content, ["a"]))


@pytest.mark.parametrize(
    ("labels", "cells", "expected"),
    [
        (["US", "NA"], ["NA", ""], ["NA", None]),
        (["US", "Paris"], ["NA", "US"], [None, "US"]),
        (["1.0", "1.5"], ["1.0", "1"], ["1.0", "1.0"]),
        (["1", "2"], ["1.0", "x"], ["1", "x"]),
        (["a", "A"], ["A", " a"], ["A", "a"]),
        ([1, 2], ["2"], [2]),
    ],
)
def test_new_labels_are_matched_with_training_labels(labels, cells, expected):
    assert read_known_labels(create_reader(cells), "a", labels).tolist() == expected


@pytest.mark.parametrize("cell", ["2024-03-14", "14/03/2024", "March 14, 2024", "14.03.2024 00:00"])
def test_dates_are_detected(cell):
    reader = create_reader([cell, "NA"])
    assert read_predictor(reader, "a").tolist() == [datetime.datetime(2024, 3, 14), None]
    assert get_inherited_state(reader, "a") == ({"date_order": "dmy"} if "/" in cell else {})


def test_ambiguous_dates_are_refused():
    with pytest.raises(ur.InputError, match="--dates dmy"):
        read_predictor(create_reader(["03/04/2024"]), "a")


def test_utc_offsets_are_converted_to_the_time_zone_of_the_model():
    start = datetime.datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    times = [start + datetime.timedelta(hours=hour) for hour in range(20)]
    result = ur.regress({"time": times, "y": np.arange(20) + np.sin(np.arange(20)) / 9}, "y")
    result.save("y.urn")
    Path("new.csv").write_text("id,time\n1,2024-01-01T02:00:00+01:00\n")
    record = json.loads(run_regress("new.csv", "--model", "y.urn", "--json").stdout)
    assert record["predictions"] == result.predict({"time": [times[10]]})
