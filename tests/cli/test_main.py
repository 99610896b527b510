"""The command reports input errors in one line, and does not hide defects."""

import pytest
from click.testing import CliRunner
from helpers import DATA

import urnest as ur
from urnest.cli.main import main


def run_estimate_raising(error, monkeypatch):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr(ur.Smooth, "start", raise_error)
    return CliRunner().invoke(main, ["estimate", str(DATA / "galaxies.csv")])


@pytest.mark.parametrize("error_type", [ValueError, TypeError])
def test_internal_error_propagates(error_type, monkeypatch):
    error = error_type("operands could not be broadcast together")
    assert run_estimate_raising(error, monkeypatch).exception is error


@pytest.mark.parametrize("error_type", [ur.InputError, ur.InputTypeError])
def test_input_error_is_one_line(error_type, monkeypatch):
    result = run_estimate_raising(error_type("level is 2"), monkeypatch)
    assert (result.exit_code, result.stderr) == (1, "Error: level is 2\n")
