"""`analyze_experiment`: its arguments, its joint draws and its output."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

import urnest as ur


def create_table(row_count=1200, seed=0):
    """Variant b raises x by 1. The correlation of x and y is 0.8, and z is independent of both."""
    generator = np.random.default_rng(seed)
    before, noise, other, z = generator.standard_normal((4, row_count))
    arm = np.resize(["a", "b", "c"], row_count)
    common = (before + noise) / 2**0.5
    return pl.DataFrame(
        {
            "arm": arm,
            "before": before,
            "x": 10 + common + (arm == "b"),
            "y": 10 + 0.8 * common + 0.6 * other,
            "z": 10 + z,
            "visits": generator.integers(1, 5, row_count),
            "region": generator.choice(["north", "south", "west"], row_count),
        }
    )


TABLE = create_table()


def analyze(metrics, table=TABLE, **options):
    return ur.analyze_experiment(table, metrics, **{"by": "arm", "rng": 0} | options)


def compute_correlation(experiment):
    return np.corrcoef(experiment.differences.values.T)


def select_variant_records(experiment):
    return [record for record in experiment.get_records() if record["difference"] is not None]


def test_each_comparison_is_that_of_compare():
    experiment = analyze(["x", ("y", "visits")], covariates=["before", "region"], control="c")
    options = {"by": TABLE["arm"], "covariates": TABLE["before", "region"], "control": "c"}
    expected = ur.compare(TABLE["x"], rng=0, **options)
    assert experiment["x"].to_dict() == expected.to_dict()
    expected = ur.compare(TABLE["y", "visits"], "ratio", rng=0, name="y/visits", **options)
    assert experiment["y/visits"].to_dict() == expected.to_dict()
    own_draws = np.column_stack([part.difference for part in experiment.comparisons.values()])
    np.testing.assert_array_equal(np.sort(experiment.differences, 0), np.sort(own_draws, 0))


@pytest.mark.parametrize("convert", ["to_pandas", "to_arrow", "lazy", "to_dict"])
def test_any_table_gives_the_same_result(convert):
    options = {"covariates": "region", "draws": 200}
    actual = analyze(["x", ("y", "visits")], getattr(TABLE, convert)(), **options)
    assert repr(actual) == repr(analyze(["x", ("y", "visits")], **options))


@pytest.mark.parametrize("source", ["parquet", "dask"])
def test_partitioned_table_gives_the_same_result(source, tmp_path):
    table = tmp_path
    for index, part in enumerate(TABLE.iter_slices(700)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    if source == "dask":
        table = pytest.importorskip("dask.dataframe").from_pandas(TABLE.to_pandas(), 2)
    actual, expected = (
        analyze(["x", ("y", "visits")], rows, covariates="before") for rows in (table, TABLE)
    )
    for record, expected_record in zip(actual.get_records(), expected.get_records(), strict=True):
        assert record["estimate"] == pytest.approx(expected_record["estimate"])
    np.testing.assert_allclose(
        compute_correlation(actual), compute_correlation(expected), atol=0.06
    )


@pytest.mark.parametrize("row_count", [1200, 3 * 8192])
def test_draws_have_the_correlations_of_the_data(row_count):
    """The larger table is subsampled, at a stride equal to the period of its groups."""
    experiment = analyze(["x", "y", "z"], create_table(row_count))
    expected = np.kron([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]], [[1, 0.5], [0.5, 1]])
    np.testing.assert_allclose(compute_correlation(experiment), expected, atol=0.08)


def test_correlations_are_those_of_adjusted_residuals():
    experiment = analyze(["x", "y"], covariates="before")
    expected = 0.8 * 0.5 / (0.5 * (0.32 + 0.36)) ** 0.5
    assert compute_correlation(experiment)[0, 2] == pytest.approx(expected, abs=0.05)


def test_mean_and_median_are_correlated():
    experiment = analyze("z", statistics=["mean", "median"], draws=1000)
    assert list(experiment) == ["z (mean)", "z (median)"]
    assert compute_correlation(experiment)[0, 2] == pytest.approx((2 / np.pi) ** 0.5, abs=0.07)


def test_correlations_are_those_of_cluster_totals():
    """The shared effect of a cluster is 1/2 of the variance of a row, and 10/11 of a total's."""
    generator = np.random.default_rng(0)
    users = np.arange(1500).repeat(10)
    x, y = generator.standard_normal(1500)[users] + generator.standard_normal((2, len(users)))
    table = {"arm": users % 2, "user": users, "x": x, "y": y}
    experiment = analyze(["x", "y"], table, clusters="user")
    assert compute_correlation(experiment)[0, 1] == pytest.approx(10 / 11, abs=0.03)


def test_missing_values_keep_the_rows_aligned():
    table = TABLE.with_columns(y=pl.when(pl.col("visits") > 1).then("x"))
    experiment = analyze(["x", "y"], table, nan_policy="omit")
    assert compute_correlation(experiment)[0, 2] == pytest.approx(0.75**0.5, abs=0.05)
    assert sum(experiment["x"].sizes.values()) == len(table)
    assert any(note.startswith("y: Left out") for note in experiment.notes)


@pytest.mark.parametrize(("second", "independent_count"), [("z", 2), ("x", 1)])
def test_simultaneous_intervals_widen_by_the_independent_metrics(second, independent_count):
    table = TABLE.filter(pl.col("arm") != "c")
    experiment = analyze({"first": "x", "second": second}, table, draws=20_000)
    expected = ndtri((1 + 0.95 ** (1 / independent_count)) / 2) / ndtri(0.975)
    for record in select_variant_records(experiment):
        width = record["simultaneous_high"] - record["simultaneous_low"]
        assert width / (record["high"] - record["low"]) == pytest.approx(expected, abs=0.03)


def test_few_draws_do_not_limit_the_simultaneous_intervals():
    columns = np.random.default_rng(0).standard_normal((40, 600))
    table = {"arm": np.arange(600) % 2} | {f"m{k}": column for k, column in enumerate(columns)}
    records = analyze(list(table)[1:], table, draws=100).to_dataframe().drop_nulls("low")
    widths = records["simultaneous_high"] - records["simultaneous_low"]
    expected = ndtri((1 + 0.95 ** (1 / 40)) / 2) / ndtri(0.975)
    assert (widths / (records["high"] - records["low"])).mean() == pytest.approx(expected, abs=0.05)


def test_sequential_intervals_use_bonferroni():
    experiment = analyze(["x", "y"], sequential=True, planned_size=2000, additional_size=800)
    record = select_variant_records(experiment)[1]
    comparison = experiment["x"]
    assert record["low"] == comparison.sequential_interval[0][1]
    expected = comparison.get_sequential_interval(1 - 0.05 / 4)[0][1]
    assert record["simultaneous_low"] == pytest.approx(expected)
    assert record["prob_decision"] == pytest.approx(comparison.forecast_decision(800)[1], abs=1e-3)
    expected = record["low"] / comparison.estimates["a"]
    assert record["relative_low"] == pytest.approx(expected, abs=0.002)


def test_relative_change_has_the_sign_of_the_difference():
    table = TABLE.with_columns(negative=pl.col("x") - 20, centered=pl.col("z") - 10)
    records = select_variant_records(analyze(["negative", "centered"], table))
    control, variant = (table.filter(arm=arm)["negative"].mean() for arm in "ab")
    assert control < variant < 0
    assert records[0]["relative_change"] == pytest.approx((variant - control) / -control)
    assert records[0]["relative_low"] > 0
    assert records[2]["relative_change"] is None


def test_headline_states_the_findings():
    experiment = analyze({"spend": "x", "delay": "x", "z": "z"}, lower_is_better=["delay"])
    assert experiment.headline.startswith("Compared with a, b raises spend by 1.")
    assert " and worsens delay by 1." in experiment.headline
    assert "No other difference is clear" in experiment.headline
    assert experiment["delay"].prob_better[0] == 0
    assert "no variant shows a clear change in y or z" in analyze(["y", "z"]).headline


def test_covariates_skip_other_statistics_with_one_note():
    metrics = ["x", ur.Metric("y", covariates=[], statistic="mean")]
    experiment = analyze(metrics, statistics=["mean", "sd"], covariates="before", draws=200)
    assert sum("not x (sd)" in note for note in experiment.notes) == 1
    adjusted = [note.partition(":")[0] for note in experiment.notes if "Adjusting" in note]
    assert adjusted == ["x (mean)"]


def test_trials_of_one_metric_are_not_assigned_units():
    table = TABLE.with_columns(views=pl.when(arm="b").then(30).otherwise(10))
    metrics = [ur.Metric("visits", trials="views"), "x"]
    experiment = analyze(metrics, table, allocation="1:1:1")
    assert experiment.sample_ratio_pvalue == 1
    assert experiment["visits"].sizes == {"a": 4000, "b": 12_000, "c": 4000}
    assert any("correlations of visits" in note for note in experiment.notes)


def test_sample_ratio_mismatch_leads_each_output_once(tmp_path):
    table = TABLE.rename({"x": "<b>$x$</b>"})
    experiment = analyze(["<b>$x$</b>", "y"], table, allocation="2:1:1", additional_size=1000)
    text = repr(experiment)
    assert text.startswith("WARNING: Sample ratio mismatch")
    assert text.count("mismatch") == 1
    assert max(map(len, text.splitlines())) <= 110
    experiment.report(tmp_path / "report.html")
    body = (tmp_path / "report.html").read_text().partition("<body>")[2]
    assert body.startswith("\n<h1>Sample ratio mismatch")
    assert body.count("mismatch") == 1
    assert "<b>" not in body
    panels = experiment.draw_figure().axes
    assert [axes.get_title("left") for axes in panels] == ["<b>$x$</b> (mean)", "y (mean)"]
    assert [label.get_text() for label in panels[0].get_yticklabels()] == ["b", "c"]


def test_constant_metrics_and_functions_have_intervals():
    def total(values, weights):
        return values @ weights

    metrics = ["constant", ur.Metric("x", statistic=total), "y"]
    experiment = analyze(metrics, TABLE.head(60).with_columns(constant=5), draws=200)
    assert np.isfinite(experiment.differences.values).all()
    assert "constant (mean)" in repr(experiment)


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        ([], {}, "metrics is empty"),
        (["x", "w"], {}, "no column 'w'"),
        (["x", "x"], {}, "'x .mean.' is given 2 times"),
        (("x", "y", "z"), {}, "numerator, denominator"),
        (["x", "y"], {"covariates": "y"}, "covariate 'y' determines the outcome 'y'"),
        (["x", "y"], {"lower_is_better": "z"}, "lower_is_better names 'z'"),
        (["x", "region"], {}, "metric 'region'"),
        ("x", {"counts": "before"}, "counts in column 'before'"),
        ("x", {"trials": "visits"}, "'x' has .* successes"),
        ("x", {"by": TABLE["arm"]}, "by takes the name of a column"),
        (["x", "gap"], {}, "metric 'gap'"),
        (["x", "gap"], {"nan_policy": "omit"}, "'gap' has no value in group 'c'"),
        (["gap", "x"], {"nan_policy": "omit"}, "'gap' has no value in group 'c'"),
    ],
)
def test_errors_name_the_column(metrics, options, message):
    table = TABLE.with_columns(gap=pl.when(pl.col("arm") != "c").then("x"))
    with pytest.raises((ur.InputError, ur.InputTypeError), match=message):
        analyze(metrics, table, draws=100, **options)


def test_columns_of_different_lengths_are_named():
    with pytest.raises(ur.InputError, match="column 'x' has 3 rows, and column 'arm' has 4"):
        analyze("x", {"arm": [0, 0, 1, 1], "x": [1, 2, 3]})
