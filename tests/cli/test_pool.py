"""`urnest pool`, and the --output option of all subcommands."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

from urnest.cli.main import main

CONTENT = "store,sold,visits\n=1+1,3,20\n<b>,9,30\nc,4,25\nc,2,5\nd,0,0\n"
COLUMNS = ["-c", "sold", "--trials", "visits", "--by", "store"]


@pytest.fixture
def input_path(tmp_path):
    path = tmp_path / "stores.csv"
    path.write_text(CONTENT)
    return path


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_json_has_a_row_for_each_group(input_path):
    fields = json.loads(run_command("pool", input_path, *COLUMNS, "--json").stdout)
    assert (fields["metric"], fields["by"], fields["statistic"]) == ("sold", "store", "rate")
    sizes = {row["group"]: row["n"] for row in fields["groups"]}
    assert sizes == {"<b>": 30, "=1+1": 20, "c": 30, "d": 0}


def test_keys_stay_text_in_files(input_path, tmp_path):
    files = ["--output", tmp_path / "out.csv", "--report", tmp_path / "out.html"]
    result = run_command("pool", input_path, *COLUMNS, "--threshold", 0.2, *files)
    assert "P(> 0.2)" in result.stdout
    assert "'=1+1" in pl.read_csv(tmp_path / "out.csv")["group"]
    assert "<b>" not in (tmp_path / "out.html").read_text()


def test_another_subcommand_writes_parquet(input_path, tmp_path):
    run_command("estimate", input_path, "-c", "sold", "--output", tmp_path / "out.parquet")
    assert "mean" in pl.read_parquet(tmp_path / "out.parquet")["statistic"]


def test_output_never_replaces_the_input(input_path, tmp_path):
    (tmp_path / "link.csv").hardlink_to(input_path)
    for name, message in [("stores.csv", "input"), ("link.csv", "input"), ("out.txt", ".parquet")]:
        result = run_command("pool", input_path, *COLUMNS, "--output", tmp_path / name)
        assert isinstance(result.exception, SystemExit)
        assert message in result.stderr
    assert input_path.read_text() == CONTENT


def test_labels_need_a_chosen_label(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("store,status\na,late\na,lost\nb,fine\nb,late\nb,late\n")
    arguments = ["pool", path, "-c", "status", "--by", "store"]
    assert "--label" in run_command(*arguments).stderr
    assert "rate of status = late" in run_command(*arguments, "--label", "late").stdout


def test_output_never_replaces_the_rows_to_predict(input_path, tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("visits\n10\n")
    result = run_command("regress", input_path, "-t", "sold", "--predict", path, "--output", path)
    assert "would change the input" in result.stderr
    assert path.read_text() == "visits\n10\n"
