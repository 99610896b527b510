"""The column types, weights and options that `regress` and the estimators accept."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import urnest as ur
from urnest.analyses.regress import evaluation
from urnest.analyses.regress.encoding import PredictorEncoder, get_categorical_names
from urnest.core.codec import Decoder, Encoder
from urnest.data.conversion import get_named_columns
from urnest.errors import InputError, InputTypeError, UnseenValueWarning
from urnest.sklearn import Classifier, Regressor


def fit_encoder(table, rule_name="trees"):
    return PredictorEncoder.fit(get_named_columns(table), rule_name, get_categorical_names(table))


def encode_table(table, encoder=None):
    return (encoder or fit_encoder(table)).encode(get_named_columns(table))


def create_frame(row_count=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", None], row_count),
            "zone": pd.Categorical(rng.choice([10, 20, 30], row_count)),
            "is_open": rng.random(row_count) < 0.5,
            "x": np.where(np.arange(row_count) % 9, rng.normal(size=row_count), np.nan),
            "time": pd.date_range("2024-01-01", periods=row_count, freq="7h", tz="Europe/Paris"),
            "delay": pd.to_timedelta(rng.integers(100, size=row_count), "min"),
        }
    )
    return frame, 5.0 * (frame["shop"] == "south").to_numpy() + rng.normal(0, 0.3, row_count)


def test_containers_give_equal_covariates():
    frame = create_frame()[0].drop(columns="zone")
    expected = encode_table(frame)
    assert fit_encoder(frame).categorical_indices == [0, 1]
    for table in (pl.from_pandas(frame), frame.astype(object), frame.to_dict("list")):
        np.testing.assert_array_equal(encode_table(table), expected)


def test_encoder_round_trips_through_codec():
    frame = create_frame()[0]
    frame["bin"] = pd.cut(frame["x"], 3)
    encoder = fit_encoder(frame)
    serializer = Encoder()
    document = json.dumps(serializer(encoder), allow_nan=False)
    restored = Decoder(serializer.arrays)(json.loads(document))
    np.testing.assert_array_equal(encode_table(frame, restored), encode_table(frame, encoder))


def test_categorical_integers_are_labels():
    assert fit_encoder(pd.DataFrame({"k": pd.Categorical([7, 3, 7])})).categorical_indices == [0]
    assert fit_encoder({"k": pd.Categorical([7, 3, 7])}).categorical_indices == [0]
    assert fit_encoder({"k": pd.Categorical([7.5, 3, 7.5])}).categorical_indices == []
    assert fit_encoder({"k": [7, 3, 7]}).categorical_indices == []


@pytest.mark.parametrize(
    ("frequency", "period_count", "expected"),
    [
        ("min", 60, ["elapsed"]),
        ("h", 72, ["elapsed", "time_of_day"]),
        ("D", 60, ["elapsed", "weekday"]),
        ("D", 800, ["elapsed", "weekday", "day_of_year"]),
        ("MS", 36, ["elapsed", "day_of_year"]),
        ("YS", 20, ["elapsed"]),
    ],
)
def test_calendar_features_are_the_repeated_cycles(frequency, period_count, expected):
    times = pd.date_range("2020-01-01", periods=period_count, freq=frequency)
    assert fit_encoder({"time": times}).encoders[0].calendar.feature_names == expected


def test_date_representations_give_equal_covariates():
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(days=k) for k in range(400)] + [None]
    expected = encode_table({"date": dates})
    assert expected[0, 1:].tolist() == [2, 0, 0]  # Wednesday, January 1, not missing
    assert expected[-1, -1] == 1
    texts = [date and date.isoformat() for date in dates]
    for column in (
        texts,
        np.array(dates, "datetime64[D]"),
        pl.Series(dates),
        pd.to_datetime(dates),
    ):
        np.testing.assert_array_equal(encode_table({"date": column}), expected)


def test_timestamps_use_the_local_time_of_the_training_zone():
    times = pd.date_range("2024-03-29", periods=96, freq="h", tz="Europe/Paris")
    encoder = fit_encoder({"time": times})
    expected = encode_table({"time": times}, encoder)
    np.testing.assert_allclose(24 * expected[:, 1], times.hour)
    for column in (times.tz_convert("Asia/Tokyo"), times.tz_localize(None)):
        np.testing.assert_array_equal(encode_table({"time": column}, encoder), expected)
    with pytest.raises(InputError, match="with and without a time zone"):
        encode_table({"time": times}, fit_encoder({"time": times.tz_localize(None)}))


def test_durations_and_times_of_day_are_seconds():
    table = {
        "delay": np.array([1, 2], "timedelta64[m]"),
        "at": [datetime.time(1), datetime.time(2)],
    }
    assert encode_table(table).tolist() == [[60, 3600], [120, 7200]]


@pytest.mark.parametrize(
    ("name", "value"), [("x", "text"), ("x", np.inf), ("time", 3.0), ("delay", "long")]
)
def test_new_value_of_wrong_type_names_its_column(name, value):
    frame = create_frame()[0]
    with pytest.raises(InputError, match=f"column '{name}' must hold"):
        encode_table(frame.assign(**{name: value}), fit_encoder(frame))


def test_unseen_values_give_one_warning():
    encoder = fit_encoder({"k": ["a", "b", "a"], "x": [1.0, 2.0, 6.0]})
    with pytest.warns(UnseenValueWarning, match="3 rows: 'k' has 'c', 'x' is missing") as record:
        covariates = encode_table({"k": ["c", None, "b", "a"], "x": [1, 1, None, 1]}, encoder)
    assert len(record) == 1
    assert covariates.tolist() == [[-1, 1], [-1, 1], [1, 2], [0, 1]]


def test_thousands_of_levels_and_columns_are_encoded():
    table = {f"x{k}": np.arange(6000.0) for k in range(999)}
    table["k"] = [f"level {row % 3000}" for row in range(6000)]
    covariates = encode_table(table)
    assert covariates.shape == (6000, 1000)
    assert covariates[:, -1].max() == 2999
    with pytest.raises(InputError, match="limit is 2,500"):
        fit_encoder({f"x{k}": [0.0, 1.0] for k in range(2501)})


def test_regress_and_regressor_agree_on_mixed_table():
    frame, targets = create_frame()
    table = frame.assign(y=targets, leak=targets, id=[f"row {k}" for k in range(120)], empty=None)
    result = ur.regress(table, "y", exclude="leak")
    assert result.predictive.description == "Tree regression"
    assert list(result.columns) == list(frame)
    assert any("id, empty" in note for note in result.notes)
    quantiles = result.predict_quantiles(frame, [0.05, 0.5, 0.95])
    assert np.abs(quantiles[:, 1] - targets).mean() < 0.4
    model = Regressor().fit(frame, targets)
    np.testing.assert_allclose(model.predict_quantiles(frame, [0.05, 0.5, 0.95]), quantiles)
    with pytest.warns(UnseenValueWarning, match="120 rows"):
        unseen = result.predict_quantiles(frame.assign(shop="east"), [0.05, 0.95])
    assert np.ptp(unseen, axis=1).mean() > 1.5 * np.ptp(quantiles, axis=1).mean()


@pytest.mark.parametrize("convert", [list, np.array, lambda rows: np.array(rows, object)])
def test_classifier_reads_mixed_rows(convert):
    rows = convert([["ab"[k % 2], k / 7] for k in range(20)])
    model = Classifier().fit(rows, np.arange(20) % 2)
    assert model.encoder_.categorical_indices == [0]
    assert model.encoder_.ignored_names == []
    assert model.predict(convert([["b", 0.123], ["a", 0.123]])).tolist() == [1, 0]


def test_partial_fit_learns_each_new_label():
    noise = np.random.default_rng(0).normal(0, 0.1, 20)
    model = Regressor().fit([["a"], ["b"]] * 10, noise + [0, 1] * 10)
    model.partial_fit([["c"], ["d"]] * 10, noise + [5, -5] * 10)
    np.testing.assert_allclose(model.predict([["c"], ["d"], ["b"]]), [5, -5, 1], atol=0.4)


def test_weights_shift_predictions_and_zero_weights_omit_rows():
    rng = np.random.default_rng(0)
    table = {"x": rng.random(90), "y": np.tile([0, 10, 1000], 30) + rng.normal(size=90)}
    weights = np.tile([1, 9, 0], 30)
    result = ur.regress(table | {"w": weights}, "y", weights="w")
    assert list(result.columns) == ["x"]
    mean = result.predict({"x": [0.5]})[0]["mean"]
    assert mean == pytest.approx(9, abs=1)
    model = Regressor().fit(table["x"][:, None], table["y"], sample_weight=weights / 4)
    assert model.predict([[0.5]])[0] == pytest.approx(mean)


def test_smooth_estimator_treats_whole_weights_as_repetitions():
    x, y = np.random.default_rng(0).normal(size=(2, 15, 1))
    counts = np.arange(15) % 3
    expected = Regressor("smooth").fit(x.repeat(counts, axis=0), y.repeat(counts)).predict(x)
    np.testing.assert_allclose(Regressor("smooth").fit(x, y[:, 0], counts).predict(x), expected)
    with pytest.raises(InputError, match="are for rule='trees'"):
        Regressor("smooth").fit(x, y[:, 0], counts / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["z"]}, "no column 'z'"),
        ({"exclude": "y"}, "cannot be excluded"),
        ({"weights": [1.0]}, "there are 20 rows"),
        ({"weights": [-1.0] * 20}, r"weights\[0\] is -1"),
        ({"weights": [0] * 20}, "zero for all rows"),
        ({"weights": ["a"] * 20}, "must hold numbers"),
        ({"weights": [1] * 20, "rule": "smooth"}, "are for rule='trees'"),
        ({"support": (0, 1), "labels": True}, "target is classified"),
        ({"support": (0, 1)}, "support"),
        ({"rule": "forest"}, "rule is 'forest'"),
    ],
)
def test_invalid_option_is_refused(options, message):
    with pytest.raises((InputError, InputTypeError), match=message):
        ur.regress({"x": range(20), "y": np.arange(20.0) % 7}, "y", **options)


def test_coverage_is_randomised_at_atoms():
    rng = np.random.default_rng(0)
    table = {"x": rng.random(2000), "y": rng.poisson(0.3, 2000)}
    coverage = ur.regress(table, "y", level=0.5, rng=0).held_out[2]
    assert coverage.estimate == pytest.approx(0.5, abs=0.08)


def test_fold_of_large_table_trains_on_subsample(monkeypatch):
    monkeypatch.setattr(evaluation, "_MIN_SUBSAMPLE_ROW_COUNT", 100)
    x = np.random.default_rng(0).normal(size=(3300, 2))
    result = ur.regress({"x": x[:, 0], "y": x.sum(axis=1)}, "y", rng=0)
    (fold,) = result._folds
    assert (len(fold.model.targets), len(fold.targets)) == (1100, 660)
    assert any("fit to 1,100 of the rows" in note for note in result.notes)
    assert result.held_out[-1].estimate == pytest.approx(np.log(2) / 2, abs=0.1)


def test_unused_column_may_have_any_type():
    frame = pd.DataFrame({"x": range(20), "y": np.arange(20.0) % 7})
    nested = frame.assign(tags=[["a"] * (row % 3) for row in range(20)])
    assert ur.regress(nested, "y", exclude="tags").predict(nested) == (
        ur.regress(frame, "y").predict(frame)
    )


def test_periods_and_sentinel_timestamps_are_times():
    periods = pd.period_range("2020-01", periods=30, freq="M")
    expected = encode_table({"time": periods.to_timestamp()})
    np.testing.assert_array_equal(encode_table(pd.DataFrame({"time": periods})), expected)
    covariates = encode_table({"time": ["2020-01-01T00:00+01:00", "9999-12-31T23:59-05:00"]})
    assert np.ptp(covariates[:, 0]) == pytest.approx(7980 * 365.2425, abs=2)


def test_integer_beyond_float_range_is_refused():
    with pytest.raises(InputError, match="column 'x' must hold finite numbers"):
        fit_encoder({"x": [10**400, 1]})


def test_weighted_gain_is_relative_to_weighted_baseline():
    rng = np.random.default_rng(0)
    y = rng.normal(size=1200)
    table = {"x": rng.random(1200), "y": y}
    result = ur.regress(table, "y", weights=np.where(y > 0, 10, 1), rng=0)
    assert result.held_out[-1].estimate == pytest.approx(0, abs=0.12)
