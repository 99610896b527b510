"""How `urnest regress` reads the training rows and the rows to predict."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from urnest.cli.main import main

TRAINING = "shop,weight,y\n" + "".join(
    f"{shop},{index % 7}.5 kg,{offset + index % 5 / 10}\n"
    for index in range(30)
    for shop, offset in (("north", 0), ("south", 5))
)


def run_predict(new_rows, tmp_path, *arguments):
    (tmp_path / "new.csv").write_text(new_rows)
    command = ["regress", "-", "-t", "y", "--json", "--predict", str(tmp_path / "new.csv")]
    return CliRunner().invoke(main, [*command, *arguments], input=TRAINING)


def test_new_rows_use_the_training_spellings(tmp_path):
    new_rows = "shop;weight\nSouth;2,5 kg\n"
    assert "--label-variants" in run_predict(new_rows, tmp_path).stderr
    record = json.loads(run_predict(new_rows, tmp_path, "--label-variants", "merge").stdout)
    assert record["predictions"][0]["median"] == pytest.approx(5.2, abs=0.3)
    assert record["units"] == {"weight": "kg"}


def test_new_rows_in_another_unit_are_refused(tmp_path):
    assert "is not in 'kg'" in run_predict("shop,weight\nsouth,5 lb\n", tmp_path).stderr


def test_labels_and_missing_cells_are_read_for_fit_and_prediction(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=150), "shop": rng.choice(["north", "south"], 150)})
    frame["y"] = frame.x + 5 * (frame.shop == "south") + 0.1 * rng.normal(size=150)
    frame.loc[3, "x"] = frame.loc[4, "y"] = None
    new_path = tmp_path / "new.csv"

    def run_regress(*arguments):
        command = ["regress", "-", "--rule", "smooth", *map(str, arguments)]
        return CliRunner().invoke(main, command, input=frame.to_csv(index=False))

    new_path.write_text("Shop;x\nsouth;0,5\n")
    result = run_regress("-t", "y", "--predict", new_path, "--json", "--plot", tmp_path / "p.png")
    record = json.loads(result.stdout)
    assert record["n"] == 149
    assert record["predictions"][0]["median"] == pytest.approx(5.5, abs=0.15)
    assert record["held_out"][-1]["low"] > 1
    new_path.write_text("shop,x\neast,1\n")
    assert "'shop' has 'east'" in run_regress("-t", "y", "--predict", new_path).stdout
    run_regress("-t", "shop", "-c", "y", "--report", tmp_path / "r.html")
    assert "accuracy" in (tmp_path / "r.html").read_text()


def test_saved_pandas_index_is_not_a_predictor():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "y"])
    command = ["regress", "-", "-t", "y", "--json"]
    expected = CliRunner().invoke(main, command, input=frame.to_csv(index=False))
    observed = CliRunner().invoke(main, command, input=frame.to_csv(index_label="Unnamed: 0"))
    assert json.loads(observed.stdout) == json.loads(expected.stdout)
