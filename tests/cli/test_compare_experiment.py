"""`urnest compare` with several metrics, covariates, trials and Parquet directories."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.compare import compare_command
from urnest.cli.main import main


def create_table(row_count=900):
    generator = np.random.default_rng(0)
    before = generator.integers(0, 50, row_count)
    return pl.DataFrame(
        {
            "arm": np.arange(row_count) % 3,
            "revenue": before + generator.integers(0, 20, row_count),
            "sessions": generator.integers(1, 5, row_count),
            "km/h": generator.integers(10, 90, row_count),
            "before": pl.Series(before).scatter([3, 7, 11], None),
            "plan": generator.choice(["free", "paid"], row_count),
        }
    )


TABLE = create_table()


def run_compare(arguments, file="-", content=None):
    command = ["compare", str(file), "--json", "--draws", "200", *arguments.split()]
    return CliRunner().invoke(main, command, input=content or TABLE.write_csv())


def load_result(*arguments, **options):
    result = run_compare(*arguments, **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_several_metrics_give_the_library_result():
    actual = load_result(
        "-c Revenue -c revenue/Sessions -c km/h -c km/h/sessions --by arm --minimize KM/H "
        "--covariate before --covariate plan --stat mean,sd --allocation 1:1:1 --sequential "
        "--planned-size 2000 --additional-size 500"
    )
    expected = ur.analyze_experiment(
        TABLE.cast({"arm": pl.String}),
        ["revenue", ("revenue", "sessions"), "km/h", ("km/h", "sessions")],
        by="arm",
        lower_is_better="km/h",
        covariates=["before", "plan"],
        statistics=["mean", "sd"],
        allocation="1:1:1",
        sequential=True,
        planned_size=2000,
        additional_size=500,
        draws=200,
        rng=0,
    )
    assert actual["headline"] == expected.headline
    assert actual["results"] == [pytest.approx(record) for record in expected.get_records()]


def test_one_metric_gives_a_comparison():
    content = "arm,orders,visitors\nA,500,10000\nB,580,10000\n"
    actual = load_result(
        "-c orders --trials visitors --by arm --additional-size 9", content=content
    )
    expected = ur.compare(500, 580, trials=10_000, name="orders", draws=200, rng=0)
    assert actual == expected.with_forecast(9).to_dict()


def test_ratio_has_two_spellings():
    expected = load_result("-c revenue --per sessions --by arm")
    assert load_result("-c revenue/sessions --by arm") == expected
    assert expected["statistic"] == "ratio"


@pytest.mark.parametrize("metrics", ["-c revenue", "-c revenue -c revenue/sessions"])
def test_directory_gives_the_estimates_of_a_file(metrics, tmp_path):
    TABLE.write_parquet(tmp_path, partition_by="arm")
    arguments = f"{metrics} --by ARM --control 2 --covariate before"
    actual, expected = (
        [record["estimate"] for record in (result.get("results") or result["statistics"])[:3]]
        for result in (load_result(arguments, tmp_path), load_result(arguments))
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-c revenue/visits --by arm", "no column 'revenue/visits'"),
        ("-c revenue -c km/h --by arm --minimize plan", "--minimize names 'plan'"),
        ("-c revenue -c km/h --by arm --threshold 1", "--threshold"),
        ("-c revenue -c km/h --by arm --covariate revenue", "determines the outcome 'revenue'"),
        ("-c revenue --by arm --covariate before --stat median", "covariates adjust a mean"),
        ("-c revenue --by arm --covariate arm", "'arm' is given to --by"),
        ("-c revenue --by arm --planned-size 100", "needs --sequential"),
        ("-c revenue --by arm --trials sessions", "'revenue' has"),
        ("-c revenue --by arm --allocation 1:1", "1:1:1"),
        ("-c revenue/sessions --by arm --stat median", "does not apply to a ratio"),
        ("-c revenue -c km/h --stat mean,sd", "need --by"),
    ],
)
def test_invalid_options_are_refused(arguments, message):
    result = run_compare(arguments)
    assert isinstance(result.exception, SystemExit)
    assert message in result.stderr


def test_every_option_has_help():
    assert all(option.help for option in compare_command.params if option.name != "file")
