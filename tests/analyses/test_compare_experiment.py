"""Trials, covariates, repeated looks, forecasts and the sample ratio test."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import urnest as ur
from urnest.analyses.compare.sequential import compute_critical_value
from urnest.errors import InputError


def create_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    arm = np.arange(row_count) % 2
    before = rng.normal(50, 10, row_count)
    city = rng.integers(3, size=row_count)
    spend = before + 8 * city + arm + rng.normal(0, 2, row_count)
    cities = np.array(["Oslo", "Rome", "Bern"])[city]
    return pl.DataFrame({"spend": spend, "arm": arm, "before": before, "city": cities})


def get_difference(result):
    return result.estimates[1] - result.estimates[0]


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        ((500, 580), {"trials": 10_000}),
        (([500, 580],), {"trials": [10_000, 10_000]}),
        (({"old": 500, "new": 580},), {"trials": {"new": 10_000, "old": 10_000}}),
        (([200, 580, 300],), {"trials": [4000, 10_000, 6000], "by": ["A", "B", "A"]}),
    ],
)
def test_trials_give_the_interval_of_two_binomials(groups, options):
    result = ur.compare(*groups, **options, draws=100_000, rng=0)
    assert result.difference.interval() == pytest.approx((0.00174, 0.01427), abs=1e-4)
    assert list(result.sizes.values()) == [10_000, 10_000]


@pytest.mark.parametrize("successes", [11, -1, 0.5])
def test_invalid_successes_are_refused_by_name(successes):
    with pytest.raises(InputError, match=rf"'orders' has {successes} successes in 10 trials"):
        ur.compare(pl.Series("orders", [3.0, successes]), by=["A", "B"], trials=[10, 10])


@pytest.mark.parametrize("row_count", [120, 3000])
def test_covariates_match_least_squares(row_count):
    table = create_table(row_count)
    before = table["before"].to_numpy().copy()
    before[::9] = np.nan
    covariates = {"before": before, "city": table["city"], "copy": 2 * before}
    result, calibrated = (
        ur.compare(table["spend"], by=table["arm"], covariates=covariates, method=method, rng=0)
        for method in ("bootstrap", "calibrated")
    )
    columns = [table["arm"], np.nan_to_num(before), np.isnan(before), table["city"].to_dummies()]
    design = np.column_stack(columns)
    coefficients, (squares,), rank, _ = np.linalg.lstsq(design, table["spend"].to_numpy())
    variance = squares / (row_count - rank) * np.linalg.inv(design.T @ design)[0, 0]
    assert get_difference(result) == pytest.approx(coefficients[0])
    assert result.difference.std() == pytest.approx(variance**0.5, rel=0.08)
    assert 0.97 < calibrated.difference.std() / variance**0.5 < 1.03 + 20 / row_count
    # A group's own mean keeps the uncertainty of the covariates' mean.
    assert result.statistics[0].std() == pytest.approx(stats.sem(table["spend"]), rel=0.15)


def test_covariate_narrows_a_ratio():
    table = create_table(2000).with_columns(visits=pl.int_range(2000) % 3 + 20)
    plain, adjusted = (
        ur.compare(table["spend", "visits"], "ratio", by=table["arm"], covariates=columns, rng=0)
        for columns in (None, table["before", "city"])
    )
    assert adjusted.difference.std() < 0.3 * plain.difference.std()
    assert abs(get_difference(adjusted) - 1 / 21) < 3 * adjusted.difference.std()
    assert adjusted.metric == "spend / visits"


def test_separate_groups_take_a_covariate_each():
    table = create_table(100)
    parts = table.partition_by("arm")
    separate = ur.compare(
        *(part["spend"] for part in parts), covariates=[part["before"] for part in parts], rng=0
    )
    stacked = ur.compare(table["spend"], by=table["arm"], covariates=table["before"], rng=0)
    assert list(separate.estimates.values()) == pytest.approx(list(stacked.estimates.values()))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (pl.col("spend"), "'x' determines the outcome 'spend'"),
        (3 - 2 * pl.col("spend"), "'x' determines the outcome 'spend'"),
        (pl.col("spend") - pl.col("before"), "together determine"),
        (pl.lit(0.1), "'x' is constant"),
        (pl.lit("a"), "'x' is constant"),
        (pl.lit(None, pl.Float64), "'x' is constant"),
        (pl.col("arm") + 0.1, "'x' is constant within each group"),
        (pl.lit(np.inf), "'x' has an infinite value"),
        (pl.col("before").cast(pl.String), "with covariate 'x' there are 101 coefficients"),
    ],
)
def test_invalid_covariate_is_refused_by_name(expression, message):
    table = create_table(100).with_columns(x=expression)
    with pytest.raises(InputError, match=message):
        ur.compare(table["spend"], by=table["arm"], covariates=table["before", "x"])


def test_covariates_are_refused_for_a_quantile():
    table = create_table(100)
    with pytest.raises(InputError, match="not the median"):
        ur.compare(table["spend"], "median", by=table["arm"], covariates=table["before"])


def test_rare_events_keep_their_prior_despite_covariates():
    table = create_table(2000)
    events = np.isin(np.arange(2000), [1, 3, 5])
    plain, adjusted = (
        ur.compare(events, by=table["arm"], covariates=columns, rng=0)
        for columns in (None, table["before"])
    )
    assert adjusted.difference.interval() == plain.difference.interval()
    assert "covariates are not used" in adjusted.notes[0]


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_confidence_sequence_holds_far_beyond_the_planned_size(level):
    sizes = np.geomspace(10, 1e8, 500)
    steps = np.random.default_rng(0).normal(size=(4000, 500)) * np.diff(sizes, prepend=0) ** 0.5
    boundary = [compute_critical_value(size, 1000, level) * size**0.5 for size in sizes]
    error_rate = (np.abs(steps.cumsum(axis=1)) > boundary).any(axis=1).mean()
    assert 0.5 * (1 - level) < error_rate < 1 - level


def test_sequential_interval_is_narrower_than_the_normal_mixture():
    table = create_table(4000)
    result = ur.compare(table["spend"], by=table["arm"], sequential=True, planned_size=4000, rng=0)
    low, high = result.sequential_interval
    error = np.hypot(*(stats.sem(part["spend"]) for part in table.partition_by("arm")))
    assert 2.7 * error < (high - low) / 2 < 3.035 * error  # the mixture's least critical value
    assert "sequential difference" in repr(result)
    with pytest.raises(InputError, match="sequential=True"):
        _ = ur.compare(500, 580, trials=10_000).sequential_interval


@pytest.mark.parametrize("additional_size", [600, 6000])
def test_forecast_matches_continuations_of_the_urn(additional_size):
    rng = np.random.default_rng(3)
    groups = rng.lognormal(0, 1, (2, 300))
    groups[1] *= groups[0].mean() / groups[1].mean() * 1.15
    means = []
    variances = []
    third_cumulants = []
    for values in groups:
        counts = 1 + rng.multinomial(additional_size // 2, rng.dirichlet(np.ones(300), 4000))
        size = counts[0].sum()
        means.append(counts @ values / size)
        deviations = values - means[-1][:, None]
        variances.append((counts * deviations**2).sum(axis=1) / size**2)
        third_cumulants.append(2 * (counts * deviations * deviations**2).sum(axis=1) / size**3)
    # The Cornish–Fisher interval of each continuation's Bayesian bootstrap.
    shifts = (third_cumulants[1] - third_cumulants[0]) / sum(variances) * (1.96**2 - 1) / 6
    expected = (np.abs(means[1] - means[0] + shifts) > 1.96 * np.sqrt(sum(variances))).mean()
    result = ur.compare(*groups, method="bootstrap", draws=20_000, rng=0)
    assert result.forecast_decision(additional_size) == pytest.approx(expected, abs=0.04)


def test_sample_ratio_test_is_exact_for_two_groups_and_pearsons_for_more():
    two = ur.compare([50, 9], trials=[900, 130], allocation="9:1", rng=0)
    assert two.sample_ratio_pvalue == pytest.approx(2 * stats.binom.sf(129, 1030, 0.1))
    sizes = [1000, 1040, 960]
    three = ur.compare([50, 60, 70], trials=sizes, allocation={"C": 1, "B": 1, "A": 1}, rng=0)
    assert three.sample_ratio_pvalue == pytest.approx(stats.chisquare(sizes).pvalue)
    assert not three.warnings
    assert sum(three.prob_best.values()) == 1
    assert "simultaneous difference, C − A" in repr(three)


def test_sample_ratio_test_counts_assigned_clusters():
    users = np.append(np.arange(100), np.arange(100, 200).repeat(5))
    values = np.where(np.arange(600) % 3 == 0, np.nan, np.arange(600.0))
    result = ur.compare(
        values, by=users // 100, clusters=users, allocation=[1, 1], nan_policy="omit", draws=100
    )
    assert result.sample_ratio_pvalue == 1


def test_sample_ratio_mismatch_leads_every_output(tmp_path):
    result = ur.compare([500, 580], trials=[10_000, 11_000], allocation="1:1", rng=0)
    assert repr(result).startswith("WARNING: Sample ratio mismatch")
    assert next(iter(result.to_dict().values())) == result.warnings
    result.report(tmp_path / "report.html")
    assert "<h1>Sample ratio mismatch" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("allocation", ["1:1:1", "1:0", "half", [1, -1], {"A": 1, "C": 1}, 0.5])
def test_invalid_allocation_is_refused(allocation):
    with pytest.raises(InputError, match="allocation"):
        ur.compare(500, 580, trials=10_000, allocation=allocation)


def test_outputs_name_the_metric_and_intervals_have_separate_lines():
    table = create_table(90)
    result = ur.compare(table["spend"], by=table["city"], draws=200, rng=0)
    assert repr(result).startswith("spend (")
    assert "mean of spend" in result.headline
    assert set(result.to_dataframe()["metric"]) == {"spend"}
    axes = result.plot().axes[0]
    assert "spend" in axes.get_xlabel()
    assert len({line.get_ydata()[0] for line in axes.lines if line.get_linewidth() > 3}) == 2
