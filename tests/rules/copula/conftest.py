"""Fixtures for the tests of the copula rule."""

import numpy as np
import pytest


@pytest.fixture
def compute_wasserstein():
    """The trimmed Wasserstein distance of each column, in standard deviations of `expected`."""

    def compute_distance(observed, expected):
        levels = np.linspace(0.02, 0.98, 97)
        differences = np.quantile(observed, levels, axis=0) - np.quantile(expected, levels, axis=0)
        return np.abs(differences).mean(axis=0) / expected.std(axis=0)

    return compute_distance
