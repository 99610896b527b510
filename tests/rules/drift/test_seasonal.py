"""Seasonal cycles in drifting numbers, and forecasts several steps ahead."""

import datetime
import pickle

import numpy as np
import pytest
from numpy.random import default_rng

import urnest as ur

HOUR = 3600.0
TIMES = 1_600_000_000 + HOUR * np.arange(2400)
WAVE = np.sin(2 * np.pi * np.arange(2400) / 24)
NOISE = default_rng(0).normal(size=2400)
VALUES = 10 * WAVE + NOISE


def compute_median_error(values, times=None, **options):
    """Return the mean absolute error of the last 1,000 medians. N(0, 1) noise alone gives 0.8."""
    medians = ur.DriftingNumbers(**options).fit().monitor(values, 0.5, times)[1][:, 0]
    return np.abs(values - medians)[-1000:].mean()


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (TIMES, {}),
        (TIMES, {"half_life": "7d"}),
        (TIMES.astype("datetime64[s]"), {}),
        (TIMES, {"seasonal_periods": datetime.timedelta(days=1)}),
        (np.arange(2400) / 2, {"seasonal_periods": [12]}),
        (None, {"seasonal_periods": 24}),
    ],
)
def test_cycle_is_learned(times, options):
    assert compute_median_error(VALUES, times, **options) < 0.9


def test_cycle_is_ignored_without_periods():
    assert compute_median_error(VALUES, TIMES, seasonal_periods=None) > 1.8
    assert "seasonal" not in ur.fit(VALUES, half_life="auto").state.get_state()


def test_irregular_times_with_gap():
    hours = default_rng(1).exponential(size=2400).cumsum() + 500 * (np.arange(2400) > 1800)
    values = 10 * np.sin(2 * np.pi * hours / 24) + NOISE
    assert compute_median_error(values, TIMES[0] + HOUR * hours) < 1.0


def test_phase_follows_clock_change():
    assert compute_median_error(VALUES, TIMES + HOUR * (np.arange(2400) >= 1370)) < 0.9


def test_empty_periods_learn_short_range_dependence():
    values = NOISE.copy()
    for index in range(1, len(values)):
        values[index] -= 0.8 * values[index - 1]
    assert compute_median_error(values, seasonal_periods=()) < 0.87


def test_scores_of_noise_are_unchanged():
    seasonal, plain = (
        ur.DriftingNumbers(seasonal_periods=periods).fit().observe(NOISE, TIMES)
        for periods in ("auto", None)
    )
    np.testing.assert_allclose(seasonal, plain)


def test_scale_follows_cycle():
    values = np.exp(WAVE) * NOISE
    quantiles = ur.DriftingNumbers().fit().monitor(values, [0.1, 0.9], TIMES)[1]
    widths = np.diff(quantiles[-480:]).reshape(-1, 24).mean(axis=0)
    assert widths[6] / widths[18] == pytest.approx(np.exp(2), rel=0.3)


def test_missing_peak_is_improbable_and_not_learned():
    rates = np.where(WAVE > 0.01, 60, 0.2)
    counts = default_rng(2).poisson(rates)
    counts[2353:2364] = 0
    tails, medians = ur.DriftingNumbers(whole=True).fit().monitor(counts, 0.5, TIMES)
    assert tails[2353:2355].max() < 1e-3
    np.testing.assert_allclose(medians[2377:2388], 60, rtol=0.25)


def test_batches_and_saving_do_not_change_scores(tmp_path):
    expected = ur.DriftingNumbers().fit().observe(VALUES, TIMES)
    ur.fit(VALUES[:1001], half_life="auto", times=TIMES[:1001]).save(tmp_path / "state.urn")
    loaded = ur.load(tmp_path / "state.urn")
    assert loaded.log_score(VALUES[1001]) == pytest.approx(expected[1001])
    assert len(pickle.dumps(loaded.state._seasonal)) < 14_000
    np.testing.assert_array_equal(loaded.observe(VALUES[1001:], TIMES[1001:]), expected[1001:])


@pytest.mark.parametrize("magnitude", [0, 1e-290, 1e290])
def test_extreme_magnitudes_give_finite_forecasts(magnitude):
    tails, medians = ur.DriftingNumbers().fit().monitor(magnitude * VALUES, 0.5, TIMES)
    assert np.isfinite([tails[1:], medians[1:, 0]]).all()


def test_set_state_rejects_profiles_of_wrong_shape():
    saved = ur.fit(VALUES[:5], half_life="auto", times=TIMES[:5]).state.get_state()
    saved["seasonal"]["profiles"] = np.zeros((2, 3), np.float32)
    with pytest.raises(ur.InputError, match="profiles has shape"):
        ur.DriftingNumbers().start().set_state(saved)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seasonal_periods": "daily"}, "seasonal_periods is 'daily'"),
        ({"seasonal_periods": 0}, "seasonal_periods"),
        ({"seasonal_periods": [2, 3, 4, 5]}, "limit is 3"),
        ({"seasonal_periods": "1d"}, "needs times="),
        ({"seasonal_periods": 7, "times": np.arange(3).astype("datetime64[D]")}, "unit"),
        ({"seasonal_periods": 7, "half_life": None}, "needs half_life="),
        ({"seasonal_periods": 7, "kind": "labels"}, "is for numbers"),
    ],
)
def test_invalid_periods_are_rejected(options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.fit([0.5, 1.5, 2.5], **{"half_life": "auto"} | options)


def test_forecast_follows_cycle():
    predictive = ur.fit(VALUES[:-24], half_life="auto", times=TIMES[:-24])
    forecast = predictive.forecast(TIMES[-24::3])
    np.testing.assert_allclose(forecast.mean(), 10 * WAVE[-24::3], atol=1)
    quantiles = forecast.icdf([0.05, 0.95])
    np.testing.assert_allclose(np.diff(quantiles), 3.29, rtol=0.25)
    np.testing.assert_allclose(quantiles[0], predictive.icdf([0.05, 0.95]), atol=0.01)
    assert forecast.cdf(quantiles[2])[2] == pytest.approx([0.05, 0.95], abs=0.001)


def test_forecast_of_random_walk_widens():
    widths = np.diff(ur.fit(NOISE.cumsum(), half_life="auto").forecast(16).icdf([0.1, 0.9]))
    assert widths[15] / widths[0] == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize(
    ("times", "message"),
    [(0, "1 to 10,000"), (10**9, "1 to 10,000"), ([1.0], "earlier"), ([np.nan], "missing")],
)
def test_forecast_rejects_invalid_times(times, message):
    with pytest.raises(ur.InputError, match=message):
        ur.fit(VALUES[:5], half_life="auto", times=TIMES[:5]).forecast(times)
