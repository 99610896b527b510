"""Comparisons whose tolerance comes from standard errors."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
DATA = ROOT / "examples" / "data"


def case(name):
    return json.loads((ROOT / "tests" / "cases" / f"{name}.json").read_text())


def galaxies():
    return np.loadtxt(DATA / "galaxies.csv", skiprows=1)


def assert_mean(draws, expected, errors=4.5):
    draws = np.asarray(draws, float)
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert np.all(np.abs(draws.mean(axis=0) - expected) <= errors * error + 1e-11), (
        draws.mean(axis=0),
        expected,
    )


def assert_moments(draws, mean, variance):
    assert_mean(draws, mean)
    assert_mean((np.asarray(draws, float) - mean) ** 2, variance)
