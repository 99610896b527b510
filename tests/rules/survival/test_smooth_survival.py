import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.errors import InputError

TRUTH = stats.weibull_min(1.5, scale=10)
TIMES = np.array([2.0, 5.0, 9.0, 14.0])


def simulate_durations(size, seed=0):
    rng = np.random.default_rng(seed)
    durations = TRUTH.rvs(size, random_state=rng)
    limits = rng.uniform(0, 25, size)
    return np.minimum(durations, limits), durations <= limits


def compute_kaplan_meier(durations, events, times):
    return stats.ecdf(stats.CensoredData.right_censored(durations, ~events)).sf.evaluate(times)


def test_small_samples_beat_kaplan_meier():
    errors = []
    for seed in range(60):
        durations, events = simulate_durations(30, seed)
        smooth = ur.fit(durations, events=events).ccdf(TIMES)
        errors.append([smooth, compute_kaplan_meier(durations, events, TIMES)] - TRUTH.sf(TIMES))
    smooth_error, peer_error = np.square(errors).mean(axis=(0, 2))
    assert smooth_error < 0.8 * peer_error


@pytest.mark.parametrize("round_up", [np.asarray, np.ceil])
def test_large_irregular_sample_gives_kaplan_meier_with_greenwoods_error(round_up):
    rng = np.random.default_rng(0)
    durations = round_up(rng.choice([3.0, 12.0, 24.0], 30_000) * rng.lognormal(0, 0.1, 30_000))
    limits = round_up(rng.uniform(0, 60, 30_000))
    values, events = np.minimum(durations, limits), durations <= limits
    times = [3.0, 8.0, 12.0, 25.0]
    expected = stats.ecdf(stats.CensoredData.right_censored(values, ~events)).sf
    event_times, counts = np.unique_counts(values[events])
    at_risk = len(values) - np.searchsorted(np.sort(values), event_times)
    terms = counts / at_risk / np.maximum(at_risk - counts, 1)
    errors = expected.evaluate(times) * np.sqrt((event_times <= np.c_[times]) @ terms)
    draws = ur.fit(values, events=events).posterior(rng=0).ccdf(times)
    assert (np.abs(draws.mean() - expected.evaluate(times)) < 0.5 * errors).all()
    np.testing.assert_allclose(draws.std(), errors, rtol=0.12)


def test_delayed_entry_removes_the_bias_of_truncation():
    rng = np.random.default_rng(0)
    durations = TRUTH.rvs(6000, random_state=rng)
    entries = rng.uniform(-3, 12, 6000).clip(0)
    is_seen = durations > entries
    predictive = ur.fit(durations[is_seen], entry_times=entries[is_seen])
    np.testing.assert_allclose(predictive.ccdf(TIMES), TRUTH.sf(TIMES), atol=0.03)


def test_intervals_of_a_detection_limit_and_of_visits_cover_the_truth():
    rng = np.random.default_rng(0)
    durations = TRUTH.rvs(800, random_state=rng)
    visits = rng.uniform(1, 20, 800)
    phases = rng.uniform(0, 4, 800)
    ends = np.ceil((durations - phases) / 4) * 4 + phases
    for data in (
        stats.CensoredData.left_censored(durations.clip(4), durations < 4),
        stats.CensoredData.interval_censored((ends - 4).clip(0), ends),
        stats.CensoredData(left=visits[durations <= visits], right=visits[durations > visits]),
    ):
        draws = ur.fit(data).posterior(rng=0).ccdf(TIMES)
        low, high = draws.interval(0.995)
        assert ((low < TRUTH.sf(TIMES)) & (TRUTH.sf(TIMES) < high)).all()
        binomial_errors = np.sqrt(TRUTH.sf(TIMES) * TRUTH.cdf(TIMES) / 800)
        assert ((draws.std() > 0.75 * binomial_errors) & (draws.std() < 0.07)).all()


def test_data_say_nothing_beyond_the_last_follow_up():
    durations = TRUTH.rvs(2000, random_state=0)
    posterior = ur.fit(durations.clip(0, 8), events=durations <= 8).posterior(rng=0)
    low, high = posterior.ccdf(12).interval()
    assert low < 0.05
    assert high > 0.95 * TRUTH.sf(8)


def test_all_censored_data_bound_the_risk_like_no_successes():
    predictive = ur.fit(np.full(50, 30.0), events=np.zeros(50))
    low, high = predictive.posterior(rng=0).cdf(30).interval()
    assert low < 1e-3
    assert high == pytest.approx(stats.beta(0.5, 50.5).ppf(0.975), rel=0.3)


def test_zero_durations_and_a_heap_are_atoms():
    durations, events = simulate_durations(400)
    values = np.concatenate([durations, np.zeros(40), np.full(60, 7.0)])
    predictive = ur.fit(values, events=np.append(events, np.ones(100)))
    assert predictive.pmf(0) == pytest.approx(40 / 500)
    assert predictive.pmf(7) == pytest.approx(
        predictive.ccdf(6.9999) * 60 / (values >= 7).sum(), 0.01
    )
    assert predictive.icdf(0.05) == 0


@pytest.mark.parametrize(
    ("durations", "events"),
    [
        ([0], [1]),
        ([0], [0]),
        ([5], [1]),
        ([5, 5, 5], [1, 1, 1]),
        ([0, 2], [1, 0]),
        ([1e-9, 1e9], [1, 1]),
    ],
)
def test_degenerate_samples_give_a_proper_distribution(durations, events):
    predictive = ur.fit(durations, events=events)
    quantiles = predictive.icdf([0.1, 0.5, 0.9])
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert 0 <= predictive.posterior(200, rng=0).ccdf(durations[-1]).mean() <= 1


def test_updates_merges_units_and_saved_files_agree(tmp_path):
    durations, events = simulate_durations(120)
    expected = ur.fit(durations, events=events).ccdf(TIMES)
    first, second = (ur.fit(durations[rows], events=events[rows]) for rows in np.s_[:70, 70:])
    np.testing.assert_allclose(ur.merge([first, second]).ccdf(TIMES), expected)
    assert first.copy().observe(6.0, events=False) == pytest.approx(np.log(first.ccdf(6)))
    first.update(durations[70:], events=events[70:])
    first.save(tmp_path / "durations.urn")
    np.testing.assert_allclose(ur.load(tmp_path / "durations.urn").ccdf(TIMES), expected)
    np.testing.assert_allclose(
        ur.fit(86400 * durations, events=events).ccdf(86400 * TIMES), expected
    )


def test_invalid_durations_are_refused_by_row():
    with pytest.raises(InputError, match="row 1"):
        ur.fit([3, -1], events=[1, 1])
    with pytest.raises(InputError, match="row 2"):
        ur.fit([3, 4, 5], events=[1, 1, 0], entry_times=[0, 0, 6])
    with pytest.raises(InputError, match="half_life"):
        ur.fit([3, 4], events=[1, 1], half_life=5)


def test_two_rows_do_not_rule_out_an_early_end():
    low, high = ur.fit([4, 5], events=[1, 0]).posterior(rng=0).restricted_mean(3).interval()
    assert high - low > 0.3


def test_many_whole_months_give_their_own_mean():
    months = np.random.default_rng(0).geometric(0.15, 20_000)
    draws = ur.fit(months, events=np.ones(20_000)).posterior(rng=0).restricted_mean(24)
    assert abs(draws.mean() - months.clip(0, 24).mean()) < draws.std()
