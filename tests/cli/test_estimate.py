"""How `urnest estimate` reads cells and options, and what it writes."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest
import xlsxwriter
from click.testing import CliRunner
from command_helpers import get_error, get_group_sizes, get_record, run_estimate
from helpers import DATA

from urnest.cli.main import main


def assert_values(content, expected, *arguments):
    reference = "v\n" + "".join(f"{float(value)}0000\n" for value in expected)
    assert get_record(content, *arguments)["groups"] == get_record(reference)["groups"]


def write_workbook(rows, number_format="General"):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        cell_format = workbook.add_format({"num_format": number_format})
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                if cell == "#DIV/0!":
                    sheet.write_formula(row_index, column_index, "=1/0", None, cell)
                else:
                    sheet.write(row_index, column_index, cell, cell_format)
    return file.getvalue()


@pytest.mark.parametrize("arguments", [[], ["--decimal", ","]])
def test_typed_numbers_are_not_reparsed(arguments):
    cells = [1.234, 2.125, 4, "3,5"]
    workbook = write_workbook([["v"], *([cell] for cell in cells)])
    json_lines = "".join(json.dumps({"v": cell}) + "\n" for cell in cells)
    for content in (workbook, json_lines):
        assert_values(content, [1.234, 2.125, 4, 3.5], *arguments)


def test_grouped_currency_needs_the_decimal_mark():
    cells = ["980 €", "1.200 €", "1.450 €", "870 €", "2.100 €"]
    for content in (
        "v\n" + "\n".join(cells),
        "k\tv\n" + "".join(f"a\t{cell}\n" for cell in cells),
        write_workbook([["v"], *([cell] for cell in cells)]),
    ):
        assert "--decimal" in get_error(content)
        assert_values(content, [980, 1200, 1450, 870, 2100], "--decimal", ",")


def test_grouped_text_among_typed_numbers_needs_the_decimal_mark():
    cells = ["1.200", 980, "1.450"]
    json_lines = "".join(json.dumps({"v": cell}) + "\n" for cell in cells)
    for content in (write_workbook([["v"], *([cell] for cell in cells)]), json_lines):
        assert "--decimal" in get_error(content)
        assert_values(content, [1200, 980, 1450], "--decimal", ",")


def test_workbook_without_header_is_refused():
    assert "a name or a value" in get_error(write_workbook([[1.5], [2.5], [4]]), column=None)


def test_formula_without_a_saved_result_is_named():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["v", 1.5, None, 4])
        sheet.write_formula(2, 0, "=A2*2", None, "")
    assert "line 3: '#UNCALCULATED!'" in get_error(file.getvalue())


def test_durations_are_seconds_in_every_format():
    seconds = [1182, 75, 100_000]
    frame = pd.DataFrame({"v": pd.to_timedelta(seconds, "s")})
    workbook = write_workbook([["v"], *([value / 86400] for value in seconds)], "[h]:mm:ss")
    for content in (frame.to_csv(index=False), frame.to_parquet(), workbook):
        assert_values(content, seconds)
        assert get_record(content)["units"] == {"v": "s"}


def test_unit_is_shown_in_text_and_report(tmp_path):
    result = run_estimate("dose\n1.2 mg/dL\n3.5 mg/dL\n", "--report", str(tmp_path / "r.html"))
    assert "The unit of dose is mg/dL." in result.stdout
    assert "The unit of dose is mg/dL." in (tmp_path / "r.html").read_text()


def test_pandas_categoricals_and_periods_are_read():
    months = pd.PeriodIndex(["2024-01", "2024-01", "2024-02", None], freq="M")
    frame = pd.DataFrame({"v": pd.Categorical(["1.5", "2.5", "4", "1.5"]), "month": months})
    assert get_group_sizes(frame.to_parquet(), "--by", "month") == {"2024-01": 2, "2024-02": 1}
    assert_values(frame.to_parquet(), [1.5, 2.5, 4, 1.5])


def test_groups_named_like_missing_values_are_not_dropped():
    assert get_group_sizes("k,v\nNa,1\nK,2\nNa,3\n", "--by", "k") == {"K": 1, "Na": 2}
    content = "k,v\nnull,1\nwild,2\n"
    assert "line 2: 'null'" in get_error(content, "--by", "k")
    assert get_group_sizes(content, "--by", "k", "--na-labels", "keep") == {"null": 1, "wild": 1}
    assert get_group_sizes(content, "--by", "k", "--na-labels", "drop") == {"wild": 1}


def test_spreadsheet_error_gets_the_same_message_as_in_csv():
    workbook = write_workbook([["v"], [1.5], ["#DIV/0!"], [2.5]])
    assert get_error(workbook) == get_error("v\n1.5\n#DIV/0!\n2.5\n")


def test_repeated_by_is_a_composite_key():
    content = "carrier,origin,v\nAA,JFK,1\nAA,LGA,2\nUA,JFK,3\nAA,JFK,4\n"
    arguments = ["--by", "carrier", "--by", "origin"]
    assert get_group_sizes(content, *arguments) == {"AA, JFK": 2, "AA, LGA": 1, "UA, JFK": 1}
    assert get_record(content, *arguments)["by"] == "carrier, origin"


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        (["estimate", "-", "--counts", "A", "--counts=B"], "--counts"),
        (["estimate", "-", "-c", "A", "--column", "B"], "--column"),
        (["compare", "-", "-c", "A", "--per", "B", "--per", "C"], "--per"),
        (["regress", "-", "-t", "A", "-tB"], "--target"),
        (["species", "-", "--counts", "A", "--counts", "B"], "--counts"),
        (["watch", "-", "--time", "A", "--time", "B"], "--time"),
    ],
)
def test_repeated_single_valued_option_is_refused(arguments, option):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert f"{option} was given 2 times" in result.stderr


def test_summary_rows_option_keeps_or_drops_a_total():
    content = "k,v\na,1.5\nb,2\nc,4\nTotal,7.5\n"
    assert "--summary-rows" in get_error(content)
    assert get_group_sizes(content, "--summary-rows", "keep") == {None: 4}
    assert get_group_sizes(content, "--summary-rows", "drop") == {None: 3}


def run_on_file(*arguments):
    return CliRunner().invoke(main, ["estimate", *map(str, arguments)])


def test_estimate_writes_table_and_plot(tmp_path):
    result = run_on_file(
        DATA / "galaxies.csv", "--column", "velocity_km_s", "--plot", tmp_path / "g.png"
    )
    assert "95% interval" in result.stdout
    assert "20,828" in result.stdout
    assert "next observation" in result.stdout
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


def test_group_estimates_match_the_sample_means():
    result = run_on_file(
        DATA / "nsw_trial.csv", "-c", "re78", "--by", "treat", "--stat", "mean", "--json"
    )
    groups = json.loads(result.stdout)["groups"]
    assert [(group["group"], group["n"]) for group in groups] == [("0", 260), ("1", 185)]
    for group, mean in zip(groups, (4554.8, 6349.1), strict=True):
        assert group["statistics"][0]["estimate"] == pytest.approx(mean, rel=0.03)
        assert group["next"]["low"] == 0


def test_identical_groups_get_independent_draws():
    first, second = get_record("g,v\n" + "a,0\nb,0\n" * 20, "--by", "g")["groups"]
    assert first["statistics"][0]["high"] != second["statistics"][0]["high"]


@pytest.mark.parametrize("values", [["$a^$", "\x1b[2Jb"], [0, 1, 2, 2], [0, 0, 0, 2.5], [1, 0]])
def test_user_text_is_escaped_for_every_data_type(values, tmp_path):
    content = "$x^$\n" + "".join(f"{value}\n" for value in values * 3)
    result = run_estimate(content, "--plot", tmp_path / "p.svg")
    assert result.exit_code == 0, result.output
    assert "\x1b" not in result.stdout
    assert "$x^$" in (tmp_path / "p.svg").read_text()


def test_second_process_skips_compilation_and_slow_imports():
    code = (
        "import sys; from urnest.cli.main import main;"
        f"main(['estimate', {str(DATA / 'galaxies.csv')!r}], standalone_mode=False);"
        "assert not {'scipy.stats', 'matplotlib', 'pandas', 'joblib', 'threadpoolctl'} & "
        "set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    second = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert second.stderr == b""
