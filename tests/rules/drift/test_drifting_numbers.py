"""`DriftingNumbers` follows changes in level and scale, with calibrated tail probabilities."""

import numpy as np
import pytest
from helpers import DATA, assert_mean
from numpy.random import default_rng
from scipy import stats

import urnest as ur

SIZE = 100_000


def compute_alarm_ratios(values, half_life, support=None, warm_up=20):
    """Return the observed over the nominal false alarm rate, at 1% and 0.1%."""
    tails = ur.DriftingNumbers(half_life, support).fit().monitor(values)[0][warm_up:]
    return np.array([np.mean(tails < rate) / rate for rate in (0.01, 0.001)])


def assert_calibrated(ratios):
    assert ((ratios > 1 / 1.5) & (ratios < 1.5)).all(), ratios


@pytest.mark.parametrize("half_life", ["auto", 10, 50])
@pytest.mark.parametrize(
    ("history", "level", "scale"),
    [
        ([1e9], 0.2, 0.02),
        ([*default_rng(0).normal(0.2, 0.02, 300), 1e300], 0.2, 0.02),
        (default_rng(0).normal(size=1000), 1e6, 1),
        (default_rng(0).normal(size=1000), 0, 1e6),
        (default_rng(0).normal(0, 1e6, 1000), 0, 1),
        ([3.0] * 1000, 3, 1),
    ],
)
def test_predictive_follows_extreme_change(half_life, history, level, scale):
    predictive = ur.fit(history, half_life=half_life, kind="measurements")
    predictive.update(default_rng(1).normal(level, scale, 700))
    low, median, high = (predictive.icdf([0.05, 0.5, 0.95]) - level) / scale
    assert abs(median) < 0.7
    assert 2 < high - low < 5
    assert 0.6 < predictive.posterior(500, rng=0).std().median() / scale < 1.7


def test_weight_halves_after_one_half_life():
    predictive = ur.fit(default_rng(0).normal(size=3000), half_life=200)
    predictive.update(default_rng(1).normal(100, 1, 200))
    assert predictive.cdf(50) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("half_life", ["auto", 20, 500])
@pytest.mark.parametrize("distribution", [stats.norm(), stats.lognorm(1), stats.uniform()])
def test_false_alarm_rate_is_nominal(half_life, distribution):
    values = distribution.rvs(300_000, random_state=0)
    assert_calibrated(compute_alarm_ratios(values, half_life, warm_up=0))


@pytest.mark.parametrize("half_life", [2000, 10_000])
@pytest.mark.parametrize("distribution", [stats.expon(), stats.gamma(0.5), stats.lognorm(1)])
def test_false_alarm_rate_is_nominal_at_sharp_edge(half_life, distribution):
    values = distribution.rvs(400_000, random_state=1)
    assert_calibrated(compute_alarm_ratios(values, half_life, warm_up=0))


@pytest.mark.parametrize("half_life", ["auto", 200])
def test_false_alarm_rate_is_nominal_with_support(half_life):
    rng = default_rng(0)
    assert_calibrated(compute_alarm_ratios(rng.exponential(size=SIZE), half_life, (0, None)))
    for values, support in [
        (rng.poisson(3, SIZE), (0, None)),
        (np.minimum(rng.normal(90, 10, SIZE), 100), (0, 100)),
    ]:
        assert (compute_alarm_ratios(values, half_life, support) < 1.5).all()


@pytest.mark.parametrize("proportion", [0.01, 0.05, 0.15])
def test_recurring_remote_mode_is_learned(proportion):
    rng = default_rng(0)
    is_remote = rng.random(SIZE) < proportion
    values = np.where(is_remote, rng.normal(200, 20, SIZE), rng.normal(5, 0.5, SIZE))
    assert ur.fit(values, half_life="auto").ccdf(100) == pytest.approx(proportion, rel=0.5)
    assert (compute_alarm_ratios(values, "auto") < 1.5).all()


def test_monitor_returns_forecast_from_before_each_value():
    values = default_rng(0).gamma(2, size=400)
    predictive = ur.fit(values[:300], half_life="auto", support=(0, None))
    tails, quantiles = predictive.copy().monitor(values[300:], [0.1, 0.99])
    for value, tail, forecast in zip(values[300:], tails, quantiles, strict=True):
        assert tail == pytest.approx(2 * min(predictive.cdf(value), predictive.ccdf(value)))
        np.testing.assert_allclose(predictive.cdf(forecast), [0.1, 0.99], atol=1e-8)
        predictive.update(value)


def test_automatic_half_life_adapts_in_both_directions():
    rng = default_rng(0)
    predictive = ur.fit(rng.normal(size=2000), half_life="auto")
    stationary_half_life = predictive.parameters["half_life"]
    predictive.update(3 * rng.normal(size=300).cumsum())
    assert predictive.parameters["half_life"] < 1
    predictive.update(rng.normal(size=2000))
    assert min(stationary_half_life, predictive.parameters["half_life"]) > 50


def test_nile_log_score_matches_reference():
    flow = np.loadtxt(DATA / "nile.csv", delimiter=",", skiprows=1)[:, 1]
    assert ur.fit(flow[:10], half_life="auto").observe(flow[10:]).mean() > -6.418 - 0.03


def test_counts_have_masses(tmp_path):
    predictive = ur.fit(default_rng(0).poisson(3, 1000), half_life=300)
    assert predictive.pmf(np.arange(2000)).sum() == pytest.approx(1)
    assert predictive.pmf(3) == pytest.approx(0.224, abs=0.04)
    assert predictive.posterior(rng=0).pmf(3).mean() == pytest.approx(predictive.pmf(3), abs=0.01)
    path = tmp_path / "counts.urn"
    predictive.save(path)
    expected = np.log(predictive.pmf(4))
    assert ur.load(path).observe(4) == predictive.observe(4) == pytest.approx(expected)
    with pytest.raises(ValueError, match="not a count"):
        predictive.observe(2.5)


def test_posterior_and_paths_sample_current_distribution():
    predictive = ur.fit(default_rng(0).normal(size=5000), half_life=50)
    threshold = predictive.icdf(0.99)
    assert predictive.posterior(rng=0).target == "current"
    assert_mean(predictive.posterior(rng=0).ccdf(threshold), 0.01)
    assert 0.88 < (predictive.simulate(1000, 1000, rng=0) > threshold).any(axis=1).mean() < 0.99


def test_average_of_drifting_rules_learns_from_initial_data():
    random_walk = default_rng(0).normal(size=500).cumsum()
    predictive = ur.Average([ur.DriftingNumbers(5), ur.DriftingNumbers(500)]).fit(random_walk)
    assert predictive.weights[0] > 0.99
    assert predictive.posterior(10, 0).target == "current"


@pytest.mark.parametrize(("length", "scale"), [(10, 2), (10, 50), (100, 50)])
def test_incident_does_not_hide_the_next(length, scale):
    for rng in np.random.default_rng(0).spawn(20):
        parts = rng.normal(100, 2, 500), rng.normal(5000, scale, length), rng.normal(100, 2, 30)
        assert 2 * ur.fit(np.concatenate(parts), half_life="auto").ccdf(130) < 0.001


def test_forecasts_are_not_negative_until_a_value_is():
    values = np.random.default_rng(0).exponential(size=300)
    predictive = ur.DriftingNumbers().fit(values)
    assert predictive.icdf(1e-6) == 0
    assert predictive.monitor(values, quantiles=[0.001])[1].min() == 0
    assert predictive.forecast(3).icdf(0.001).min() == 0
    assert np.isfinite(predictive.log_score(-1.0))
    predictive.update(-0.01)
    assert predictive.icdf(1e-6) < 0
