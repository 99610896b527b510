"""`BetaStacy` against Kaplan–Meier, the Dirichlet urn and its exact moments."""

import lifelines
import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.errors import InputError

CONTINUOUS = stats.expon(scale=8)
FINITE = dict.fromkeys(range(41), 1 / 41)
BASES = {"continuous": CONTINUOUS, "geometric": stats.geom(0.1, loc=-1), "finite": FINITE}
GRID = np.arange(0, 30, 0.5)
over_bases = pytest.mark.parametrize("base", BASES.values(), ids=BASES)


def sample_rows(size, *, delayed=False, seed=0):
    """Return tied durations, some of them zero, and their other columns."""
    generator = np.random.default_rng(seed)
    durations = generator.exponential(8, size).round().clip(0, 35)
    columns = {"events": generator.random(size) < 0.6}
    if delayed:
        is_delayed = generator.random(size) < 0.5
        columns["entry_times"] = np.floor(is_delayed * durations * generator.random(size))
    return durations, columns


def select_rows(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


@over_bases
def test_small_concentration_gives_scipy_kaplan_meier(base):
    durations, columns = sample_rows(80)
    expected = stats.ecdf(stats.CensoredData.right_censored(durations, ~columns["events"])).sf
    predictive = ur.BetaStacy(base, 1e-12).fit(durations, **columns)
    times = GRID[durations.max() >= GRID]
    np.testing.assert_allclose(predictive.ccdf(times), expected.evaluate(times), atol=1e-10)
    np.testing.assert_allclose(
        predictive.risk_table.compute_kaplan_meier(times), expected.evaluate(times), atol=1e-14
    )


def test_small_concentration_gives_lifelines_kaplan_meier_with_delayed_entry():
    durations, columns = sample_rows(120, delayed=True)
    durations += 1
    expected = lifelines.KaplanMeierFitter().fit(
        durations, columns["events"], entry=columns["entry_times"]
    )
    predictive = ur.BetaStacy(CONTINUOUS, 1e-12).fit(durations, **columns)
    np.testing.assert_allclose(predictive.ccdf(GRID), expected.predict(GRID), atol=1e-10)
    assert predictive.icdf(0.5) == expected.median_survival_time_


@over_bases
@pytest.mark.parametrize("size", [10, 60])
def test_without_censoring_it_is_the_dirichlet_urn(base, size):
    durations, _ = sample_rows(size)
    actual = ur.BetaStacy(base, 3).fit(durations)
    expected = ur.Dirichlet(base, 3).fit(durations)
    for method in ("cdf", "ccdf", "pmf", "log_score"):
        np.testing.assert_allclose(
            getattr(actual, method)(GRID), getattr(expected, method)(GRID), rtol=1e-10
        )
    levels = np.linspace(0.013, 0.999, 40)
    np.testing.assert_allclose(actual.icdf(levels), expected.icdf(levels), rtol=1e-9)
    assert actual.log_evidence == pytest.approx(expected.log_evidence, rel=1e-12)
    assert actual.mean() == pytest.approx(expected.mean(), rel=1e-5)


def test_predictive_is_the_formula_of_susarla_and_van_ryzin():
    predictive = ur.BetaStacy(CONTINUOUS, 2).fit([1, 3, 5], events=[1, 0, 1])
    weight_at_3, weight_at_4 = 2 * CONTINUOUS.sf([3, 4])
    expected = (weight_at_4 + 1) / (2 + 3) * (weight_at_3 + 2) / (weight_at_3 + 1)
    assert predictive.ccdf(4) == pytest.approx(expected, rel=1e-13)


@over_bases
def test_log_score_is_conditional_on_entry(base):
    durations, columns = sample_rows(25, delayed=True)
    predictive = ur.BetaStacy(base, 2).fit()
    for end, is_event, entry in zip(durations, *columns.values(), strict=True):
        expected = predictive.log_score(end) if is_event else np.log(predictive.ccdf(end))
        expected -= np.log(predictive.ccdf(entry)) if entry else 0
        actual = predictive.observe(end, events=is_event, entry_times=entry)
        assert actual == pytest.approx(expected, abs=1e-11)


@over_bases
@pytest.mark.parametrize("concentration", [1e-100, 2, 1e100])
def test_order_batches_counts_merging_and_saving_agree(base, concentration, tmp_path):
    durations, columns = sample_rows(90, delayed=True)
    columns["entry_times"][:5] = durations[:5]
    rule = ur.BetaStacy(base, concentration)
    expected = rule.fit(durations, **columns)
    backwards = rule.fit()
    backwards.observe(durations[::-1], **select_rows(columns, slice(None, None, -1)))
    parts = [rule.fit(durations[rows], **select_rows(columns, rows)) for rows in np.s_[:40, 40:]]
    parts[0].save(tmp_path / "part.urn")
    loaded = ur.load(tmp_path / "part.urn")
    loaded.update(durations[40:], **select_rows(columns, slice(40, None)))
    rows, counts = np.unique(np.c_[durations, *columns.values()], axis=0, return_counts=True)
    counted = rule.fit(rows[:, 0], events=rows[:, 1], entry_times=rows[:, 2], counts=counts)
    for actual in (backwards, ur.merge([*parts, rule.fit()]), loaded, counted):
        assert (actual.n, actual.fingerprint) == (90, expected.fingerprint)
        assert actual.log_evidence == pytest.approx(expected.log_evidence, rel=1e-10)
        np.testing.assert_array_equal(actual.ccdf(GRID), expected.ccdf(GRID))
    assert np.isfinite(expected.posterior(20, rng=0).mean().values).all()


@over_bases
def test_draws_have_the_exact_beta_moments(base):
    durations, columns = sample_rows(20, delayed=True)
    predictive = ur.BetaStacy(base, 4).fit(durations, **columns)
    times = np.unique(durations)[[0, 3, -1]]
    survivals = predictive.posterior(10_000, rng=0).ccdf(times).values
    for time, draws in zip(times, survivals.T, strict=True):
        # E S(t)² is the probability that each of the next two units survives t.
        future = predictive.copy()
        future.update(time, events=False)
        for power, expected in enumerate(np.cumprod([predictive.ccdf(time), future.ccdf(time)]), 1):
            assert abs(np.mean(draws**power) - expected) < 4 * stats.sem(draws**power)


def test_all_censored_data_say_nothing_beyond_the_follow_up():
    predictive = ur.BetaStacy(CONTINUOUS, 1e-6).fit([2, 3, 4], events=[0, 0, 0])
    np.testing.assert_allclose(predictive.ccdf([4, 12]), [1, np.exp(-1)], rtol=1e-5)
    posterior = predictive.posterior(1000, rng=0)
    assert posterior.ccdf(9).interval() == pytest.approx((0, 1), abs=1e-6)
    # Most draws have ended by this knot of the tail, and conditioning on it is still defined.
    assert posterior.remaining_lifetime(4 + 8 * np.log(8.001)).mean() == pytest.approx(8, rel=0.15)


def test_zero_durations_are_an_atom():
    predictive = ur.BetaStacy(CONTINUOUS, 1).fit([0, -0.0, 0, 5], events=[1, 1, 0, 1])
    assert predictive.pmf(0) == pytest.approx(2 / 5)
    posterior = predictive.posterior(20_000, rng=0)
    assert stats.kstest(posterior.pmf(0).values, stats.beta(2, 3).cdf).pvalue > 0.01
    np.testing.assert_allclose(posterior.cdf(0).values, posterior.pmf(0).values, atol=1e-12)
    assert not posterior.cdf(-1).values.any()


def test_events_beyond_a_bounded_base_are_atoms():
    predictive = ur.BetaStacy(stats.uniform(0, 2), 1).fit([1, 5, 7], events=[0, 1, 1])
    assert predictive.icdf(1) == 7
    posterior = predictive.posterior(rng=0)
    assert posterior.pmf(7).mean() == pytest.approx(predictive.pmf(7), abs=0.02)
    assert not posterior.ccdf(7).values.any()


def test_simulated_paths_have_the_ties_of_the_urn():
    paths = ur.BetaStacy(CONTINUOUS, 30).fit().simulate(3, 10_000, rng=0)
    assert np.mean(paths[:, 0] == paths[:, 2]) == pytest.approx(1 / 31, abs=0.006)


def test_enumeration_confirms_exchangeability_after_censoring():
    rule = ur.BetaStacy({0: 0.2, 1: 0.3, 4: 0.5}, 2)
    report = ur.check(rule.fit([1, 0, 4], events=[0, 0, 1], entry_times=[0, 0, 1]), horizon=3)
    assert report.valid and report.exchangeable and not report.iid


@pytest.mark.parametrize(
    ("durations", "columns", "message"),
    [
        ([1, None, -2], {"nan_policy": "omit"}, "row 2 .* is -2"),
        ([1, 2], {"entry_times": [0, 3]}, "row 1 .* is 3, after its end at 2"),
        ([1, 40], {"events": [1, 0]}, "censored or enters at 40"),
        ([1] * 40 + [50], {"entry_times": [0] * 40 + [45]}, "censored or enters at 45"),
    ],
)
def test_invalid_rows_change_nothing(durations, columns, message):
    predictive = ur.BetaStacy(FINITE, 1).fit([3])
    with pytest.raises(InputError, match=message):
        predictive.update(durations, **columns)
    assert predictive.n == 1
    assert predictive.risk_table.times.tolist() == [3]


@pytest.mark.parametrize(
    ("base", "concentration", "message"),
    [
        (stats.norm(), 1, "negative durations"),
        ({"a": 1.0}, 1, "single numbers"),
        (ur.Unseen(), 1, "single numbers"),
        (CONTINUOUS, 0, "concentration is 0"),
    ],
)
def test_invalid_parameters(base, concentration, message):
    with pytest.raises(InputError, match=message):
        ur.BetaStacy(base, concentration)
