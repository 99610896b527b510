"""Floating-point error must not hide ties or a rounding grid, nor distinct values be merged."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import urnest as ur
from urnest.rules.density.roundoff import remove_roundoff

GRID = np.linspace(-6, 6, 41) + 0.013


def generate_pairs(size, offset=70.0):
    rng = np.random.default_rng(size)
    before = (offset + rng.normal(0, 15, size)).round(1)
    return before, (before + rng.normal(0, 2, size)).round(1)


DECIMAL_ERRORS = {
    "difference": lambda before, after: after - before,
    "timestamp difference": lambda before, after: (after + 1.7e9) - (before + 1.7e9),
    "sum": lambda before, after: (after + 0.1 + 0.2) - 0.3 - before,
    "unit round trip": lambda before, after: (after - before) * 2.54 / 2.54,
    "converted operands": lambda before, after: (after * 1.8 - before * 1.8) / 1.8,
    "float32": lambda before, after: (after - before).round(1).astype(np.float32),
    "float32 difference": lambda before, after: np.float32(after) - np.float32(before),
}


@pytest.mark.parametrize("size", [15, 300, 20_000])
@pytest.mark.parametrize("name", DECIMAL_ERRORS)
def test_fit_equals_fit_of_rounded_values(name, size):
    before, after = generate_pairs(size)
    observed = ur.fit(DECIMAL_ERRORS[name](before, after))
    expected = ur.fit((after - before).round(1) + 0.0)
    assert observed.description == expected.description
    np.testing.assert_array_equal(observed.cdf(GRID), expected.cdf(GRID))
    np.testing.assert_array_equal(observed.sample(5, rng=0), expected.sample(5, rng=0))


@pytest.mark.parametrize("size", [300, 20_000])
def test_remove_roundoff_recovers_mixed_precision_differences(size):
    before, after = generate_pairs(size)
    corrected = remove_roundoff(np.float32(after).astype(float) - before)
    np.testing.assert_array_equal(corrected, (after - before).round(1))


@pytest.mark.parametrize("atom", [10.1, 350.1])
def test_update_adds_to_a_float32_atom_of_angles(atom):
    angles = np.random.default_rng(0).normal(0, 20, 200).round(1) % 360
    predictive = ur.fit(np.float32(np.append(angles, [atom] * 200)), support="degrees")
    (wrapped_atom,) = predictive.parameters["spikes"]
    before = predictive.pmf(wrapped_atom)
    predictive.update(np.float32(atom))
    assert predictive.pmf(wrapped_atom) > before


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("factor", [1 / 2.54, 5 / 9, 1e-30 / 3])
def test_non_decimal_grid_is_recovered(factor, dtype):
    before, after = generate_pairs(2000)
    observed = ur.fit((dtype(after) - dtype(before)).astype(float) * factor)
    expected = ur.fit((after - before).round(1) * factor)
    assert observed.description == expected.description
    np.testing.assert_allclose(observed.cdf(GRID * factor), expected.cdf(GRID * factor), atol=1e-3)


def test_update_merge_dask_and_estimate_recover_the_grid():
    before, after = generate_pairs(3000)

    def fit_in_parts(values):
        updated = ur.fit(values[:50])
        updated.update(values[50:])
        merged = ur.merge(map(ur.Smooth().fit, np.split(values, 30)))
        with dask.config.set(scheduler="synchronous"):
            distributed = ur.dask.fit(dd.from_pandas(pd.Series(values), npartitions=7))
        estimated = ur.estimate(values, by=before > 70, draws=10).groups[0].predictive
        return updated, merged, distributed, estimated

    pairs = zip(fit_in_parts(after - before), fit_in_parts((after - before).round(1)), strict=True)
    for observed, expected in pairs:
        assert observed.description == expected.description
        np.testing.assert_allclose(observed.cdf(GRID), expected.cdf(GRID), atol=1e-9)


def test_constant_with_roundoff_is_one_atom():
    assert ur.fit([0.3] * 50 + [0.1 + 0.2] * 50).pmf(0.3) == ur.fit([0.3] * 100).pmf(0.3)
    predictive = ur.fit([0.3] * 50)
    predictive.update([0.1 + 0.2] * 50)
    assert predictive.pmf(0.1 + 0.2) == predictive.pmf(0.3) == pytest.approx(100.5 / 101)


@pytest.mark.parametrize("size", [500, 300_000])
@pytest.mark.parametrize("variants", [[0.3, 0.1 + 0.2], [0.0, 0.1 + 0.2 - 0.3, 0.3 - 0.1 - 0.2]])
def test_fit_merges_atom_variants_among_continuous_values(variants, size):
    rng = np.random.default_rng(0)
    predictive = ur.fit(np.append(rng.normal(size=size), rng.choice(variants, size // 4)))
    assert predictive.parameters["spikes"] == variants[:1]
    assert predictive.pmf(variants[0]) == pytest.approx(0.2, abs=0.002)


def test_counts_with_roundoff_are_counts():
    counts = np.random.default_rng(0).poisson(4, 500)
    noisy = (counts * 0.1 + 0.7) / 0.1 - 7
    observed = ur.fit(noisy)
    expected = ur.fit(counts)
    observed.update(0.1 * 3 / 0.1)
    expected.update(3)
    np.testing.assert_array_equal(observed.pmf(range(12)), expected.pmf(range(12)))
    with pytest.raises(ValueError, match="not a count"):
        observed.update(3.0001)


def test_roundoff_at_a_bound_is_inside_the_support():
    predictive = ur.fit([0.3 - 0.1 - 0.2, 0.5, 1.2, 0.7], support=(0, None))
    predictive.update(0.3 - 0.1 - 0.2)
    assert predictive.n == 5
    with pytest.raises(ValueError, match="outside the support"):
        predictive.update(-1e-6)


DISTINCT_VALUES = {
    "normal": lambda z: z,
    "float32": lambda z: z.astype(np.float32).astype(float),
    "narrow float32": lambda z: (1000 + z / 100).astype(np.float32).astype(float),
    "tiny": lambda z: z * 1e-200,
    "large offset": lambda z: 1e9 + z * 1e-4,
    "narrow": lambda z: 1 + z * 1e-13,
    "nanoseconds": lambda z: 1.7e18 + z * 1000,
    "large integers": lambda z: 1e15 + z.round(),
    "sentinel": lambda z: np.append(z, [1e15] * len(z)),
    "rounded with sentinel": lambda z: np.append(z.round(1), [1e15] * len(z)),
    "p-values": lambda z: np.append(np.exp(-60 * np.abs(z)), 1.0),
    "narrow modes": lambda z: np.arange(len(z)) % 10 + z * 1e-7,
    "two close levels": lambda z: 1 + (z > 0) * 1e-12,
    "dyadic": lambda z: np.arange(len(z)) % 20 + (z > 0) / 128,
    "prices": lambda z: np.arange(len(z)) % 20 * 1e4 + (z > 0) * 0.01,
}


@pytest.mark.parametrize("size", [10, 1000, 50_000])
@pytest.mark.parametrize("name", DISTINCT_VALUES)
def test_distinct_values_are_unchanged(name, size):
    values = DISTINCT_VALUES[name](np.random.default_rng(size).normal(size=size))
    np.testing.assert_array_equal(remove_roundoff(values), values)


def test_labels_are_never_merged():
    assert (
        ur.estimate([0.3, 0.1 + 0.2], kind="labels").groups[0].rows[1].statistic != "share unseen"
    )


@pytest.mark.parametrize("size", [31, 301, 3001])
def test_constant_non_decimal_step_is_one_atom(size):
    steps = np.diff(np.linspace(0, 1, size))
    assert ur.fit(steps).parameters["spikes"] == [pytest.approx(1 / (size - 1))]


def test_fit_finds_atom_of_differences_among_continuous_values():
    before = generate_pairs(200)[0]
    values = np.append((before + 0.3).round(1) - before, np.random.default_rng(0).normal(size=800))
    assert ur.fit(values).pmf(0.3) == pytest.approx(0.2, abs=0.002)


def test_drifting_fit_ignores_roundoff():
    observed = ur.fit([0.3, 0.1 + 0.2] * 50, half_life=50)
    assert observed.log_score(0.31) == ur.fit([0.3] * 100, half_life=50).log_score(0.31)


def test_estimate_removes_roundoff_from_table_with_missing_values():
    before, after = generate_pairs(100)
    table = pd.DataFrame({"change": np.append(after - before, np.nan)})
    observed = ur.estimate(table, nan_policy="omit", rng=0)
    assert (
        observed.to_dict() == ur.estimate(table.round(1) + 0.0, nan_policy="omit", rng=0).to_dict()
    )
