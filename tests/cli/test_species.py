"""Which columns `urnest species` takes as counts."""

import json

import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main


def run_species(name, numbers, *arguments):
    rows = "".join(f"{number},{label}\n" for number, label in zip(numbers, "abbccc", strict=True))
    command = ["species", "-", "--json", "--draws", "200", *arguments]
    return CliRunner().invoke(main, command, input=f"{name},species\n{rows}")


def assert_counts(result, counts):
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout) == ur.species(counts, draws=200, rng=0).to_dict()


@pytest.mark.parametrize("name", ["number", "N"])
@pytest.mark.parametrize("arguments", [[], ["-c", "Species"]])
def test_row_number_is_not_taken_as_counts(name, arguments):
    assert_counts(run_species(name, range(1, 7), *arguments), [1, 2, 3])


@pytest.mark.parametrize("name", ["number", "n"])
def test_possible_identifier_needs_an_option(name):
    numbers = [1, 9, 4, 7, 12, 3]
    assert "--no-counts" in run_species(name, numbers).stderr
    assert_counts(run_species(name, numbers, "--no-counts"), [1, 2, 3])
    assert_counts(run_species(name, numbers, "-c", "species", "--counts", name), [1, 13, 22])


@pytest.mark.parametrize("name", ["count", "n"])
def test_counts_are_recognized_by_name(name):
    assert_counts(run_species(name, [1, 1, 1, 2, 1, 4]), [1, 2, 7])
