"""`estimate`, `compare`, their commands and `dask.fit` on censored durations."""

import json
import math

import dask.dataframe as dd
import numpy as np
import pytest
from click.testing import CliRunner
from command_helpers import get_error, get_record
from scipy import stats

import urnest as ur
from urnest.analyses.durations.sample import select_round_time
from urnest.cli.main import main

OPTIONS = {"draws": 400, "rng": 0}


def simulate_durations(scale, size=600, seed=0):
    """Exponential lifetimes, censored uniformly up to 20."""
    rng = np.random.default_rng(seed)
    lifetimes = rng.exponential(scale, size)
    follow_ups = rng.uniform(0, 20, size)
    return np.minimum(lifetimes, follow_ups), lifetimes <= follow_ups


def compute_restricted_mean(scale, time):
    return -scale * math.expm1(-time / scale)


def get_rows(*arguments, **options):
    (group,) = ur.estimate(*arguments, **options, **OPTIONS).groups
    return {row.statistic: row for row in group.rows}


SHORT, SHORT_EVENTS = simulate_durations(10)
LONG, LONG_EVENTS = simulate_durations(60, seed=1)
DURATIONS = np.concatenate([SHORT, LONG])
EVENTS = np.concatenate([SHORT_EVENTS, LONG_EVENTS])
GROUPS = np.repeat(["a", "b"], 600)
TABLE = "v,e,g,s\n1,yes,a,0\n2,No,a,1\n4,yes,a,0\n3,no,b,0\n5,YES,b,2\n6,,b,0\n7,no,b,0\n"


def test_default_statistics_cover_the_truth():
    rows = get_rows(SHORT, events=SHORT_EVENTS)
    expected = {
        "median": 10 * math.log(2),
        "survival10": math.exp(-1),
        "rmst10": compute_restricted_mean(10, 10),
    }
    assert list(rows) == list(expected)
    for name, row in rows.items():
        assert row.low < expected[name] < row.high < 1.4 * row.low
        assert not row.extrapolated


@pytest.mark.parametrize(
    ("duration", "expected"),
    [(69, "60"), (190, "150"), (1000, "1000"), (0.3, "0.3"), (2e-7, "2e-07"), (0, "1")],
)
def test_round_time_is_within_the_shortest_follow_up(duration, expected):
    groups = [ur.Observations(np.full(3, float(value))) for value in (duration, 5 * duration)]
    assert select_round_time(groups) == expected


def test_statistics_after_the_follow_up_are_only_bounded():
    names = "mean,median,sd,es0.9,remaining5,remaining30,survival40,below40,rmst40,survival15"
    rows = get_rows(LONG, names, events=LONG_EVENTS)
    assert not rows.pop("survival15").extrapolated
    assert all(row.extrapolated and math.isnan(row.estimate) for row in rows.values())
    assert [row.high for row in rows.values()][:6] == [math.inf] * 6
    assert rows["median"].low == LONG.max()
    assert rows["mean"].low == pytest.approx(compute_restricted_mean(60, 20), rel=0.05)
    assert rows["survival40"].low == 0
    assert rows["survival40"].high > math.exp(-20 / 60)
    assert rows["P(X < 40)"].high == 1
    assert rows["rmst40"].low == rows["mean"].low
    assert compute_restricted_mean(60, 40) < rows["rmst40"].high < 40


def test_extrapolation_has_one_note_and_valid_json():
    result = ur.estimate(DURATIONS, "median,mean", events=EVENTS, by=GROUPS, **OPTIONS)
    assert len(result.notes) == 1
    assert "unknown" in repr(result)
    group = json.loads(result.to_json())["groups"][1]
    assert (group["n"], group["events"]) == (600, LONG_EVENTS.sum())
    assert group["censored_share"] == pytest.approx(1 - LONG_EVENTS.mean())
    assert group["statistics"][0]["estimate"] is group["statistics"][0]["high"] is None


def test_all_censored_and_zero_durations():
    rows = get_rows(np.arange(1, 31), events=np.zeros(30))
    assert rows["median"].high == math.inf
    assert rows["survival20"].low > 0.6
    rows = get_rows([0] * 20 + [1, 2, 3] * 20, "survival0", events=[1] * 80)
    assert rows["survival0"].estimate == pytest.approx(0.75, abs=0.03)


def test_entry_times_correct_for_delayed_entry():
    rng = np.random.default_rng(2)
    lifetimes = rng.exponential(10, 3000)
    entry_times = rng.uniform(-5, 20, 3000).clip(0)
    is_seen = lifetimes > entry_times
    row = get_rows(lifetimes[is_seen], "median", entry_times=entry_times[is_seen])["median"]
    assert row.low < 10 * math.log(2) < row.high < np.median(lifetimes[is_seen])


def test_forecast_counts_the_survivors_that_end():
    row = list(get_rows(SHORT, "median", events=SHORT_EVENTS, forecast_period=1).values())[-1]
    survivor_count = np.count_nonzero(~SHORT_EVENTS)
    assert f"{survivor_count} survivors" in row.statistic
    assert 0 < row.low < -survivor_count * math.expm1(-0.1) < row.high < survivor_count / 4
    result = ur.estimate(SHORT, events=SHORT_EVENTS, forecast_period=50, **OPTIONS)
    assert result.groups[0].rows[-1].extrapolated
    assert f"{survivor_count} survivors who would pass" in result.notes[0]


def test_counts_are_repeated_rows():
    columns = {"data": [1, 2, 3, 4, 5], "events": [1, 0, 1, 1, 0]}
    counts = [9, 4, 7, 5, 3]
    repeated = {name: np.repeat(column, counts) for name, column in columns.items()}
    expected = ur.estimate(**repeated, forecast_period=1, **OPTIONS).get_records()
    actual = ur.estimate(**columns, counts=counts, forecast_period=1, **OPTIONS).get_records()
    for record, expected_record in zip(actual, expected, strict=True):
        assert record == pytest.approx(expected_record)


def test_censored_data_match_the_columns():
    samples = [
        stats.CensoredData.right_censored(SHORT, ~SHORT_EVENTS),
        stats.CensoredData.right_censored(LONG, ~LONG_EVENTS),
    ]
    expected = ur.compare(DURATIONS, events=EVENTS, by=GROUPS, **OPTIONS).estimates
    actual = ur.compare(dict(zip("ab", samples, strict=True)), **OPTIONS).estimates
    assert actual == pytest.approx(expected)
    assert get_rows(samples[0])["rmst10"].estimate == pytest.approx(expected["a"])


def test_detection_limits_count_as_censored():
    values = np.random.default_rng(0).lognormal(size=200)
    sample = stats.CensoredData.left_censored(values.clip(0.5), values < 0.5)
    result = ur.estimate(sample, "median,mean", **OPTIONS)
    record, mean = result.get_records()
    assert mean["low"] < math.exp(0.5) < mean["high"] < 2.5
    assert record["censored_share"] == pytest.approx(np.mean(values < 0.5))
    assert record["low"] < 1 < record["high"]
    assert not result.plot().axes[0].texts


def test_compare_recovers_the_difference_in_restricted_means():
    result = ur.compare(
        DURATIONS, events=EVENTS, by=GROUPS, allocation="1:1", sequential=True, **OPTIONS
    )
    assert result.statistic_name == "rmst10"
    low, high = result.difference.interval()
    assert low < compute_restricted_mean(60, 10) - compute_restricted_mean(10, 10) < high < low + 1
    assert result.sequential_interval[0] < low
    assert result.prob_better == result.sample_ratio_pvalue == result.forecast_decision(100) == 1
    separate = ur.compare(LONG, SHORT, events=[LONG_EVENTS, SHORT_EVENTS], control="B", **OPTIONS)
    assert list(separate.estimates.values()) == pytest.approx(list(result.estimates.values()))


def test_identical_groups_have_independent_draws():
    result = ur.compare(SHORT, SHORT, "median", events=[SHORT_EVENTS] * 2, **OPTIONS)
    assert result.prob_better == pytest.approx(0.5, abs=0.1)


def test_compare_bounds_a_statistic_after_the_follow_up():
    result = ur.compare(DURATIONS, "median", events=EVENTS, by=GROUPS, **OPTIONS)
    ((_, difference),) = result.difference_intervals
    assert 10 < difference.low < 20 - 10 * math.log(2)
    assert difference.high == math.inf
    assert result.prob_better == 1
    assert result.prob_gain(25) == 0.5
    with pytest.raises(ur.InputError, match="within every group's follow-up"):
        result.forecast_decision(10)
    means = ur.compare(DURATIONS, "mean", events=EVENTS, by=GROUPS, **OPTIONS)
    assert means.prob_better == 0.5
    assert "unknown (-inf to inf)" in means.headline


@pytest.mark.parametrize("name", ["strata", "clusters", "weights", "covariates", "trials"])
def test_compare_refuses_other_designs(name):
    with pytest.raises(ur.InputError, match=f"{name} is not supported with censored durations"):
        ur.compare(DURATIONS, events=EVENTS, by=GROUPS, **{name: np.ones(1200)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ur.estimate([1, 2], events=[1, 2]), r"events\[1\] is 2.*subtract 1"),
        (lambda: ur.estimate([1, 2], events=["no", "dead"]), r"events\[1\] is 'dead'"),
        (lambda: ur.estimate([None, 1, -2], events=[1] * 3, nan_policy="omit"), "row 2"),
        (lambda: ur.estimate([1, 2], "modes", events=[1, 0]), "does not apply"),
        (lambda: ur.estimate([1, 2], events=[1, 0], clusters=[1, 2]), "clusters is not"),
        (lambda: ur.estimate([1, 2], forecast_period=1), "needs events"),
        (lambda: ur.estimate(stats.CensoredData([1, 2]), by=[1, 2]), "reorders"),
        (lambda: ur.compare(stats.CensoredData([1, 2]), [1, 2]), "every group"),
        (lambda: ur.compare([1, 2], [3, -4], events=[[1, 1]] * 2), "group 'B'.*row 1"),
        (lambda: ur.compare([1, 2], [3, 4], events=[[1, 1]] * 2, paired=True), "paired is not"),
        (lambda: ur.compare([1, 2, 3], entry_times=[0, 0, 4], by=[0, 1, 1]), "row 2"),
    ],
)
def test_invalid_input_is_refused(call, message):
    with pytest.raises(ur.InputError, match=message):
        call()


def test_plot_shows_the_numbers_at_risk():
    curves, _ = ur.compare(DURATIONS, events=EVENTS, by=GROUPS, **OPTIONS).plot().axes
    ticks = curves.get_xticks()
    expected = [str((group >= tick).sum()) for group in (SHORT, LONG) for tick in ticks]
    assert [text.get_text() for text in curves.texts] == ["at risk", *expected]


def test_estimate_command():
    options = ["--event", "e", "--entry", "s", "--by", "g", "--forecast-period", 1]
    record = get_record(TABLE, *options)
    assert (record["kind"], record["omitted"]) == ("durations", 1)
    assert [(group["n"], group["events"]) for group in record["groups"]] == [(3, 2), (3, 1)]
    assert "2 survivors" in record["groups"][1]["statistics"][-1]["statistic"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,2,0", "'2' in column 'e' is not an event indicator"),
        ("-3,1,0", "'-3' in column 'v' is negative"),
        ("3,1,4", "'4' in column 's' is after the end in column 'v'"),
    ],
)
def test_command_errors_name_the_line_and_column(row, message):
    error = get_error(f"v,e,s\n1,1,0\n{row}\n", "--event", "e", "--entry", "s")
    assert f"line 3: {message}" in error


def test_compare_command():
    def run_compare(*options):
        command = ["compare", "-", "-c", "v", "--event", "e", "--draws", "100", *options]
        return CliRunner().invoke(main, command, input=TABLE)

    record = json.loads(run_compare("--by", "g", "--control", "b", "--json").stdout)
    assert (record["metric"], record["statistic"]) == ("v", "rmst4")
    assert [(group["group"], group["events"]) for group in record["groups"]] == [("b", 1), ("a", 2)]
    for options, message in [
        (["--by", "g", "--strata", "s"], "strata is not supported"),
        (["--by", "g", "--per", "s"], "ratio of sums"),
        (["-c", "s"], "need --by"),
    ]:
        result = run_compare(*options)
        assert isinstance(result.exception, SystemExit)
        assert message in result.stderr


@pytest.mark.parametrize("rule", [None, ur.SmoothSurvival()])
def test_dask_matches_a_local_fit(rule):
    entry_times = DURATIONS / 2 * (np.arange(1200) % 3 == 0)
    table = {"t": DURATIONS, "e": np.where(EVENTS, "yes", "no"), "s": entry_times, "g": GROUPS}
    frame = dd.from_dict(table, npartitions=3)
    actual = ur.dask.fit(frame, "t", events="e", entry_times="s", by="g", rule=rule)["b"]
    expected = ur.fit(LONG, events=LONG_EVENTS, entry_times=entry_times[600:])
    assert actual.n == 600
    draws = [predictive.posterior(20, rng=0).ccdf(9).values for predictive in (actual, expected)]
    np.testing.assert_allclose(*draws)
