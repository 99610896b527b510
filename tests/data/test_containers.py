"""Every container of the same values gives the same result."""

from decimal import Decimal
from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import stats

import urnest as ur
from urnest.data.space import LABELS
from urnest.errors import InputTypeError

FIRST_ID = 1234567890123456789
ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "id": pa.int64(),
    "float": pa.float64(),
    "float32": pa.float32(),
    "decimal": pa.decimal128(10, 2),
    "string": pa.string(),
}
NULLABLE_DTYPES = {
    "boolean": "boolean",
    "integer": "Int64",
    "id": "Int64",
    "float": "Float64",
    "float32": "Float32",
    "decimal": object,
    "string": "string",
}


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@cache
def generate_values(value_type, size, has_missing):
    rng = np.random.default_rng(size)
    codes = rng.permutation(np.arange(size) % 3).tolist()
    floats = rng.normal(size=3)[codes]
    values = {
        "boolean": [code == 0 for code in codes],
        "integer": [2 * code + code // 2 for code in codes],
        "id": [FIRST_ID + code for code in codes],
        "float": floats.tolist(),
        "float32": floats.astype(np.float32).tolist(),
        "decimal": [Decimal(("0.35", "1.15", "8.70")[code]) for code in codes],
        "string": ["abc"[code] for code in codes],
    }[value_type]
    if has_missing:
        values[0] = values[size // 2] = None
    return values


@cache
def build_containers(value_type, size, has_missing):
    values = generate_values(value_type, size, has_missing)
    arrow = pa.array(values, ARROW_TYPES[value_type])
    mask = [value is None for value in values]
    filled = np.array([values[1] if value is None else value for value in values])
    if value_type == "float32":
        filled = filled.astype(np.float32)
    masked = np.ma.array(filled, mask=mask)
    objects = np.array(values, object)
    nullable = pd.array(values, NULLABLE_DTYPES[value_type])
    object_series = pd.Series(objects, dtype=object)
    containers = {
        "list": values,
        "list with NaN": [np.nan if value is None else value for value in values],
        "list with NA": [pd.NA if value is None else value for value in values],
        "list of NumPy scalars": list(masked),
        "list of Arrow scalars": list(arrow),
        "object array": objects,
        "masked array": masked,
        "pandas object": object_series,
        "pandas nullable": pd.Series(nullable),
        "pandas extension array": nullable,
        "pandas index": pd.Index(nullable),
        "pandas Arrow": pd.Series(pd.arrays.ArrowExtensionArray(arrow)),
        "pandas categorical": pd.Series(nullable).astype("category"),
        "Polars": pl.from_arrow(arrow).alias(""),
        "Arrow": arrow,
        "Arrow chunked": pa.chunked_array([arrow[:5], arrow[5:]]),
        "Arrow dictionary": arrow.dictionary_encode(),
        "xarray object": xr.DataArray(objects),
        "Dask object": dd.from_pandas(object_series, npartitions=3),
        "Dask nullable": dd.from_pandas(pd.Series(nullable), npartitions=3),
    }
    if not any(mask) or value_type.startswith("float"):
        dense = masked.filled(np.nan) if any(mask) else filled
        containers |= {"NumPy": dense, "pandas": pd.Series(dense), "xarray": xr.DataArray(dense)}
    return containers


def describe_predictive(predictive):
    return predictive.n, predictive.description, predictive.sample(20, rng=0).tolist()


def get_kind(value_type):
    return "labels" if value_type == "id" else None


def generate_response(size):
    return np.random.default_rng(1).normal(size=size)


def run_fit(data, value_type, values):
    return describe_predictive(ur.fit(data, kind=get_kind(value_type), nan_policy="omit"))


def run_update(data, value_type, values):
    predictive = ur.fit(values, kind=get_kind(value_type), nan_policy="omit")
    predictive.update(data, nan_policy="omit")
    return describe_predictive(predictive)


def run_estimate(data, value_type, values):
    return ur.estimate(data, kind=get_kind(value_type), **OPTIONS).to_dict()


def run_estimate_by(data, value_type, values):
    outcomes = generate_response(len(values)) > 0
    return ur.estimate(outcomes, by=data, **OPTIONS).to_dict()


def run_bootstrap(data, value_type, values):
    posterior = ur.bootstrap(data, **OPTIONS)
    return (
        posterior.pmf(values[1]) if value_type == "string" else posterior.mean()
    ).values.tolist()


def run_compare(data, value_type, values):
    if value_type == "string":
        return None
    return ur.compare(data, values[::-1][:-1], **OPTIONS).to_dict()


def run_compare_by(data, value_type, values):
    return ur.compare(generate_response(len(values)), by=data, **OPTIONS).to_dict()


def run_species(data, value_type, values):
    return ur.species(labels=data, rule=ur.PitmanYor(1, 0.5), **OPTIONS).to_dict()


def run_regress(data, value_type, values):
    result = ur.regress({"x": data, "y": generate_response(len(values))}, "y", rng=0)
    return result.predict({"x": values[:4]})


OPTIONS = {"nan_policy": "omit", "draws": 100, "rng": 0}
ANALYSES = [
    run_update,
    run_estimate,
    run_estimate_by,
    run_bootstrap,
    run_compare,
    run_compare_by,
    run_species,
    run_regress,
]


@pytest.mark.parametrize("value_type", ARROW_TYPES)
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("size", [24, 600])  # on either side of the threshold in `factorize`
def test_conversion_is_independent_of_container(size, has_missing, value_type):
    def describe_conversion(data):
        groups = ur.Observations.parse(LABELS, np.arange(size), "omit", groups=data).group_by()
        row_indices = {key: group.values.tolist() for key, group in groups.items()}
        # repr distinguishes True, 1 and 1.0.
        return repr((row_indices, run_fit(data, value_type, values)))

    values = generate_values(value_type, size, has_missing)
    expected = describe_conversion(values)
    for name, data in build_containers(value_type, size, has_missing).items():
        assert describe_conversion(data) == expected, name


@pytest.mark.parametrize("value_type", ARROW_TYPES)
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("run", ANALYSES)
def test_analysis_is_independent_of_container(run, has_missing, value_type):
    values = generate_values(value_type, 24, has_missing)
    expected = repr(run(values, value_type, values))
    containers = list(build_containers(value_type, 24, has_missing).items())
    # Over the value types, each analysis receives the containers in rotation.
    start = (list(ARROW_TYPES).index(value_type) + ANALYSES.index(run)) % len(ARROW_TYPES)
    for name, data in containers[start :: len(ARROW_TYPES)]:
        assert repr(run(data, value_type, values)) == expected, name


@pytest.mark.parametrize("value_type", ARROW_TYPES)
def test_omitted_values_equal_absent_values(value_type):
    values = generate_values(value_type, 24, True)
    present = [value for value in values if value is not None]
    for run in (run_fit, run_update, run_bootstrap):
        expected = run(present, value_type, values)
        assert repr(run(values, value_type, values)) == repr(expected)


@pytest.mark.parametrize("value_type", ARROW_TYPES)
@pytest.mark.parametrize("has_missing", [False, True])
def test_dask_fit_equals_fit(value_type, has_missing):
    values = generate_values(value_type, 24, has_missing)
    expected = run_fit(values, value_type, values)
    containers = build_containers(value_type, 24, has_missing)
    for data in (containers["Dask object"], containers["Dask nullable"]):
        for arguments in ((data,), (data.to_frame("x"), "x")):
            predictive = ur.dask.fit(*arguments, kind=get_kind(value_type), nan_policy="omit")
            assert repr(describe_predictive(predictive)) == repr(expected)


def test_missing_boolean_keeps_false_values():
    predictive = ur.fit([True] * 10 + [False] * 90 + [None], nan_policy="omit")
    assert predictive.n == 100
    assert predictive.pmf(True) == pytest.approx(10.5 / 101)


@pytest.mark.parametrize("first", [FIRST_ID, 2**63 + 1, 10**30, Decimal(FIRST_ID)])
def test_large_identifiers_stay_distinct(first):
    labels = [first, first + 1, first + 2, None]
    for data in (labels, pl.Series([x and Decimal(x) for x in labels])):
        assert ur.species(labels=data, nan_policy="omit", draws=100).seen == 3
    assert ur.species(labels=[*labels, -1], nan_policy="omit", draws=100).seen == 4


def test_table_with_missing_boolean_is_numeric():
    table = pl.DataFrame({"flag": [True, None, False, True], "x": [1.0, 2.0, 3.0, None]})
    assert ur.bootstrap(table, nan_policy="omit").mean().shape == (4000, 2)
    with pytest.raises(ValueError, match="2 of 4 observations are missing"):
        ur.bootstrap(table)


@pytest.mark.parametrize("analyze", [ur.bootstrap, ur.PitmanYor().fit])
def test_censored_data_are_refused_without_a_rule_for_them(analyze):
    with pytest.raises(InputTypeError, match="not supported"):
        analyze(stats.CensoredData([1.0, 2.0], right=[3.0]))


@pytest.mark.parametrize("data", [stats.norm(), object(), print])
@pytest.mark.parametrize("analyze", [ur.fit, ur.estimate, ur.bootstrap, ur.PitmanYor().fit])
def test_unsupported_object_is_refused(analyze, data):
    with pytest.raises(InputTypeError, match="not supported"):
        analyze(data)


def test_array_protocol_is_accepted():
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.array([0.5, 1.5, 4.0])

    assert ur.fit(Wrapper()).mean() == ur.fit([0.5, 1.5, 4.0]).mean()


def test_arbitrary_object_remains_a_valid_label():
    label = object()
    predictive = ur.PitmanYor(1, 0).fit([label])
    predictive.update(label)
    assert predictive.pmf(label) == pytest.approx(2 / 3)


@pytest.mark.parametrize("tail", [[], [None]])
def test_numpy_durations_are_not_read_as_integers(tail):
    with pytest.raises(InputTypeError, match="timedelta64"):
        ur.fit([np.timedelta64(1, "s"), np.timedelta64(5, "h"), *tail], nan_policy="omit")


def test_regress_treats_large_integers_with_nulls_as_numbers():
    times = [None] + [FIRST_ID + index * 10**15 for index in range(39)]
    floats = [time and float(time) for time in times]
    response = np.arange(40) + generate_response(40)
    observed = ur.regress({"time": pl.Series(times), "y": response}, "y").predict({"time": times})
    assert observed == ur.regress({"time": floats, "y": response}, "y").predict({"time": floats})
    assert ur.regress({"time": times, "y": response}, "time").classes is None
