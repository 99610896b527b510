"""How `urnest compare` reads groups and pairs."""

import json

import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main

VARIANTS = "g,v\nControl,1\ncontrol,2\ncontrol,4\nControl,7\ntreated,5\ntreated,9\n"
UNEVEN = "A,B\n1,3\n2,7\n4,8\n6,\n9,\n"


def run_compare(content, *arguments):
    command = ["compare", "-", "--json", "--draws", "200", *arguments]
    return CliRunner().invoke(main, command, input=content)


def assert_comparison(result, groups, **options):
    assert result.exit_code == 0, result.output
    expected = ur.compare(groups, draws=200, rng=0, nan_policy="omit", **options)
    assert json.loads(result.stdout) == expected.to_dict()


@pytest.mark.parametrize("option", ["--by", "--strata", "--clusters"])
def test_variants_of_a_key_are_named(option):
    content = "arm," + VARIANTS.replace("\n", "\na,").removesuffix("a,")
    result = run_compare(content, "-c", "v", "--by", "arm", option, "g")
    assert isinstance(result.exception, SystemExit)
    assert all(part in result.stderr for part in ("'Control'", "'control'", "--label-variants"))


def test_each_reading_of_variants_has_an_option():
    arguments = ["-c", "v", "--by", "g", "--control", "control", "--label-variants"]
    merged = {"Control": [1.0, 2, 4, 7], "treated": [5.0, 9]}
    assert_comparison(run_compare(VARIANTS, *arguments, "merge"), merged, name="v")
    distinct = {"control": [2.0, 4], "Control": [1.0, 7], "treated": [5.0, 9]}
    assert_comparison(run_compare(VARIANTS, *arguments, "distinct"), distinct, name="v")


def test_shorter_column_needs_a_pairing_option():
    arguments = ["-c", "A", "-c", "B"]
    message = run_compare(UNEVEN, *arguments).stderr
    assert "'B' ends after 3 rows" in message
    assert "--unpaired" in message
    groups = {"A": [1.0, 2, 4, 6, 9], "B": [3.0, 7, 8]}
    assert_comparison(run_compare(UNEVEN, *arguments, "--unpaired"), groups)
    assert json.loads(run_compare(UNEVEN, *arguments, "--paired").stdout)["omitted"] == 2


def test_scattered_missing_cells_stay_paired():
    result = run_compare("A,B\n1,3\n2,\n4,8\n6,7\n9,\n", "-c", "A", "-c", "B")
    assert json.loads(result.stdout)["omitted"] == 2


def test_columns_in_different_units_are_refused():
    result = run_compare("A,B\n1 kg,3 lb\n2 kg,7 lb\n", "-c", "A", "-c", "B")
    assert "different units" in result.stderr


def test_large_integers_are_not_rounded():
    offset = 1_700_000_000_000_000_000
    groups = {"a": [offset + 1, offset + 5, offset + 9], "b": [offset + 21, offset + 32]}
    content = "g,v\n" + "".join(f"{key},{value}\n" for key in groups for value in groups[key])
    assert_comparison(run_compare(content, "-c", "v", "--by", "g"), groups, name="v")
