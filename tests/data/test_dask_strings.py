"""Dask's stringified object columns get their types back, and text stays text."""

import dask
import dask.dataframe as dd
import pandas as pd
import pytest

import urnest as ur
from urnest.data.conversion import as_array


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def create_frame(values):
    frame = pd.DataFrame({"x": pd.Series(values, dtype=object), "y": range(len(values))})
    return dd.from_pandas(frame, npartitions=2)


def test_dask_restores_persisted_and_renamed_columns_and_keeps_text():
    frame = pd.DataFrame(
        {
            "flag": pd.Series([True, False, None, False], dtype=object),
            "version": ["1.1", "1.10", "1.2", "1.1"],
        }
    )
    lazy = dd.from_pandas(frame, npartitions=2)
    for data in (lazy.persist(), lazy.rename(columns={"flag": "other"})):
        assert ur.dask.fit(data, data.columns[0], nan_policy="omit").pmf(True) == 1.5 / 4
    fits = ur.dask.fit(lazy, "version", by="flag", nan_policy="omit")
    assert list(fits) == [False, True]
    assert fits[False].pmf("1.10") > 0


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10"], ["1.5", "2.5"], ["1", "1.0"], ["True", "False"], ["7", "8"]]
)
def test_labels_and_keys_of_unknown_source_stay_text(labels):
    frame = create_frame(labels * 4).persist()
    expected = pytest.approx(ur.fit(labels * 4, kind="labels").pmf(labels).tolist())
    assert ur.dask.fit(frame, "x", kind="labels").pmf(labels).tolist() == expected
    assert ur.dask.fit(frame["x"], kind="labels").pmf(labels).tolist() == expected
    rule = ur.Dirichlet(ur.Unseen(), concentration=1)
    assert ur.dask.fit(frame, "x", rule=rule).pmf(labels[0]) == pytest.approx(4 / 9)
    assert rule.fit(frame["x"]).pmf(labels[0]) == pytest.approx(4 / 9)
    assert set(ur.dask.fit(frame, "y", by="x")) == set(labels)
    assert ur.species(labels=frame["x"], draws=100).seen == 2


@pytest.mark.parametrize("labels", [["1.5", "2.5"], ["True", "False"]])
def test_analyses_keep_labels_and_keys_of_unknown_source_as_text(labels):
    values = labels * 4
    column = create_frame(values).persist()["x"]
    options = {"draws": 100, "rng": 0}
    outcomes = [True, True, False, True] * 2
    for analyze in (
        lambda data: ur.fit(data, kind="labels").pmf(labels).tolist(),
        lambda data: ur.estimate(data, kind="labels", **options).to_dict(),
        lambda data: ur.estimate(outcomes, by=data, **options).to_dict(),
        lambda data: ur.compare(outcomes, by=data, **options).to_dict(),
    ):
        assert analyze(column) == analyze(pd.Series(values, name="x"))


@pytest.mark.parametrize("text", ["1.10", "1e+2", "01", "-0", "1_0", " 2.5", "nan", "True", "a"])
def test_column_stays_text_unless_every_value_round_trips(text):
    values = ["1.1", "2.5", "3.5", text]
    assert as_array(create_frame(values).persist()["x"]).tolist() == values


@pytest.mark.parametrize("values", [[1.5, 2, 1e-7, 1e22], [True, False, None, True]])
def test_round_tripping_values_of_unknown_source_are_parsed(values):
    assert as_array(create_frame(values).persist()["x"]).tolist() == values


def test_numeric_source_does_not_justify_parsing_other_text():
    combined = dd.concat([create_frame([1.1, 2.5]), create_frame(["1.10", "2.5"]).persist()])
    assert as_array(combined["x"]).tolist() == ["1.1", "2.5", "1.10", "2.5"]


def test_dask_fit_refuses_key_for_series():
    with pytest.raises(ur.InputError, match="no key or other column 'x'"):
        ur.dask.fit(create_frame([1.5, 2.5])["y"], by="x")
