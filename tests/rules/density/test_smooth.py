"""`Smooth` finds discrete levels and widely separated modes."""

import numpy as np
import pytest

import urnest as ur


def test_fit_treats_few_irregular_levels_as_atoms():
    predictive = ur.fit(np.repeat([10.0, 20, 50, 100], [80, 60, 40, 20]))
    assert predictive.pmf(20) == pytest.approx(0.3, abs=0.01)


def test_posterior_counts_modes_across_an_empty_interval():
    values = np.random.default_rng(0).normal(size=600) + np.repeat([0, 1e4, 1e4 + 8], 200)
    assert ur.fit(values).posterior(400, 0).modes().median() == 3


def test_small_heap_in_tail_is_an_atom_beside_many_larger_heaps():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(6, 0.6, 4000)
    heaps = np.repeat(np.linspace(300, 600, 20), 60)
    tail_heap = np.full(40, 2000.0)  # 0.8% of the rows
    predictive = ur.fit(np.concatenate([amounts, heaps, tail_heap]))
    assert predictive.pmf(2000) == pytest.approx(40 / 5240, rel=0.02)
