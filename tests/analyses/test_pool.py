"""`pool_groups`."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import urnest as ur
from urnest.analyses.pool import estimator
from urnest.analyses.pool.ranks import compute_ranks
from urnest.data.partitioned import ParquetTable
from urnest.errors import InputError
from urnest.numerics.random import RandomKey


def create_rows(group_count=12, row_count=90):
    generator = np.random.default_rng(0)
    groups = generator.integers(0, group_count, row_count)
    trials = generator.integers(1, 30, row_count)
    exposure = generator.uniform(0.5, 3, row_count)
    return pd.DataFrame(
        {
            "store": [f"s{group:02}" for group in groups],
            "sales": generator.normal(20 + groups / 2, 2),
            "trials": trials,
            "successes": generator.binomial(trials, 0.2 + groups / 40),
            "exposure": exposure,
            "events": generator.poisson(exposure * (2 + groups / 3)),
            "standard_errors": generator.uniform(1, 3, row_count),
            "answer": generator.choice(["yes", "no"], row_count),
            "color": generator.choice(["red", "green", "blue"], row_count),
        }
    )


ROWS = create_rows()
SUMMARY_CASES = [("successes", "trials"), ("events", "exposure"), ("sales", "standard_errors")]


def pool_table(table, column, field=None, **options):
    columns = {} if field is None else {field: table[field]}
    return ur.pool_groups(table[column], by=table["store"], rng=0, **columns, **options)


def get_numbers(result):
    return result.to_dataframe().select(pl.selectors.numeric()).to_numpy()


def test_batting_error_is_within_five_percent_of_james_stein():
    table = pl.read_csv("examples/data/batting.csv")
    raw = table["hits"].to_numpy() / 45
    later = table["later_average"].to_numpy()
    scores = np.sqrt(45) * np.arcsin(2 * raw - 1)
    deviations = scores - scores.mean()
    shrunk = scores.mean() + (1 - 15 / (deviations**2).sum()) * deviations
    james_stein = (np.sin(shrunk / np.sqrt(45)) + 1) / 2
    pooled = ur.pool_groups(table["hits"], trials=45, rng=0).to_dataframe()["estimate"].to_numpy()
    assert ((pooled - later) ** 2).sum() <= 1.05 * ((james_stein - later) ** 2).sum()


def test_one_success_in_one_trial_does_not_lead():
    successes = [1, *range(100, 160, 3)]
    result = ur.pool_groups(successes, trials=[1, *[500] * 20], rng=0, name="hits")
    assert result.to_dataframe()["estimate"].arg_max() == 20
    assert "rate of hits" in result.headline


@pytest.mark.parametrize(("column", "field"), [*SUMMARY_CASES, ("sales", None), ("answer", None)])
def test_row_order_changes_nothing(column, field):
    first = pool_table(ROWS, column, field, draws=100)
    second = pool_table(ROWS.sample(frac=1, random_state=1), column, field, draws=100)
    assert first.keys == second.keys == sorted(set(ROWS["store"]))
    assert first.get_records() == second.get_records()
    np.testing.assert_array_equal(first.means, second.means)
    np.testing.assert_array_equal(first.ranks, second.ranks)


@pytest.mark.parametrize(("column", "field"), [*SUMMARY_CASES, ("sales", None)])
def test_table_draws_and_predictives_agree(column, field):
    result = pool_table(ROWS, column, field, draws=2000)
    table = result.to_dataframe()
    spreads = result.means.std()
    assert (np.abs(result.means.mean() - table["estimate"].to_numpy()) < 0.15 * spreads).all()
    assert (np.abs(result.means.quantile(0.975) - table["high"].to_numpy()) < 0.5 * spreads).all()
    assert table["probability_best"].sum() == pytest.approx(1)
    predictive = result.get_predictive(result.keys[3])
    assert predictive.mean() == pytest.approx(table["estimate"][3], abs=0.2 * spreads[3])
    posterior_means = predictive.posterior(500, rng=0).mean()
    assert posterior_means.mean() == pytest.approx(predictive.mean(), abs=0.3 * spreads[3])
    assert predictive.cdf(predictive.icdf(0.9)) >= 0.9 - 1e-6
    new_group = result.get_predictive("unseen")
    assert table["estimate"].min() < new_group.mean() < table["estimate"].max()
    with pytest.raises(InputError, match="update"):
        predictive.update(1)


def test_poisson_predictive_is_on_whole_numbers():
    predictive = pool_table(ROWS, "events", "exposure").get_predictive("s03")
    counts = np.arange(60)
    assert predictive.pmf(counts) @ counts == pytest.approx(predictive.mean())
    assert predictive.icdf(0.7) == np.argmax(predictive.cdf(counts) >= 0.7)


def test_repeated_keys_are_combined():
    sums = ROWS.groupby("store", as_index=False)[["successes", "trials"]].sum()
    expected = pool_table(sums, "successes", "trials").get_records()
    assert pool_table(ROWS, "successes", "trials").get_records() == expected
    result = ur.pool_groups([1.0, 6.0, 9.0], standard_errors=[1, 2, 3], by=list("aab"))
    record = result.get_records()[0]
    assert (record["raw"], record["standard_error"]) == pytest.approx((2.0, 1.25**-0.5))


def test_outcomes_labels_and_counts_equal_trials():
    is_red = ROWS["color"] == "red"
    table = ROWS.assign(red=is_red, text=np.where(is_red, "Yes", "No"), trials=1)
    expected = get_numbers(pool_table(table, "red", "trials"))
    np.testing.assert_array_equal(get_numbers(pool_table(table, "red")), expected)
    np.testing.assert_array_equal(get_numbers(pool_table(table, "text")), expected)
    np.testing.assert_array_equal(get_numbers(pool_table(table, "color", label="red")), expected)
    tally = table.groupby(["store", "red"], as_index=False).size()
    counted = pool_table(tally, "red", counts=tally["size"])
    np.testing.assert_array_equal(get_numbers(counted), expected)


def test_lower_is_better_reverses_ranks_but_not_the_threshold():
    higher = pool_table(ROWS, "sales", threshold=23).to_dataframe()
    result = pool_table(ROWS, "sales", threshold=23, lower_is_better=True)
    lower = result.to_dataframe()
    assert lower["rank_low"].to_list() == (13 - higher["rank_high"]).to_list()
    expected = (result.means.values > 23).mean(axis=0)
    np.testing.assert_array_equal(lower["probability_above"], expected)
    assert "lowest" in result.headline


def test_another_statistic_has_its_own_raw_values_and_ranks():
    result = pool_table(ROWS, "sales", statistic="q0.9", draws=200)
    expected = ROWS.groupby("store")["sales"].apply(np.quantile, 0.9, method="inverted_cdf")
    np.testing.assert_allclose(result.to_dataframe()["raw"], expected)
    assert (result.statistics.mean() > result.means.mean()).all()
    best = result.statistics.values.argmax(axis=1)
    np.testing.assert_array_equal(result.ranks.values.argmin(axis=1), best)


def test_ties_are_broken_uniformly():
    ranks = compute_ranks(np.tile([5.0, 5.0, 9.0, 5.0], (3000, 1)), 1, RandomKey(0))
    assert (np.sort(ranks) == [1, 2, 3, 4]).all()
    np.testing.assert_allclose((ranks == 2).mean(axis=0), [1 / 3, 1 / 3, 0, 1 / 3], atol=0.03)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_approximate_ranks_match_those_of_draws(monkeypatch, lower_is_better):
    monkeypatch.setattr(estimator, "MAX_RANKED_GROUP_COUNT", 100)
    monkeypatch.setattr("urnest.analyses.pool.ranks._MAX_CONTENDER_COUNT", 60)
    generator = np.random.default_rng(0)
    trials = generator.integers(5, 400, 600)
    successes = generator.binomial(trials, generator.beta(8, 16, 600))
    result = ur.pool_groups(successes, trials=trials, lower_is_better=lower_is_better, rng=0)
    table = result.to_dataframe()
    for column, expected in zip(("rank_low", "rank_high"), result.ranks.interval(), strict=True):
        assert np.abs(table[column].to_numpy() - expected).mean() < 0.015 * 600
    expected = (result.ranks.values == 1).mean(axis=0)
    np.testing.assert_allclose(table["probability_best"], expected, atol=0.06)
    assert table["probability_best"].sum() == pytest.approx(1)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_batches_of_draws_give_the_table_of_all_draws(monkeypatch, lower_is_better):
    options = {"threshold": 23, "lower_is_better": lower_is_better, "draws": 2010}
    expected = pool_table(ROWS, "sales", **options).to_dataframe()
    monkeypatch.setattr(estimator, "MAX_RANKED_GROUP_COUNT", 5)
    monkeypatch.setattr(estimator.GroupEstimator, "mean_draws", None)
    table = pool_table(ROWS, "sales", **options).to_dataframe()
    for column, tolerance in [("low", 0.3), ("high", 0.3), ("rank_low", 2), ("rank_high", 2)]:
        np.testing.assert_allclose(table[column], expected[column], atol=tolerance)
    for column in ("probability_best", "probability_above"):
        np.testing.assert_allclose(table[column], expected[column], atol=0.06)


def test_many_groups_need_no_draws_and_print_only_both_ends(monkeypatch):
    monkeypatch.setattr("urnest.data.validation.MAX_ARRAY_SIZE", 2_000_000)
    result = ur.pool_groups(np.arange(4000) % 7, trials=20, rng=0)
    assert len(result.to_dataframe()) == 4000
    assert "(3,970 more)" in repr(result)
    assert len(result.plot().axes) == 1
    with pytest.raises(InputError, match="4,000 groups"):
        _ = result.ranks


@pytest.mark.parametrize(("column", "field"), [*SUMMARY_CASES, ("answer", None)])
def test_dask_gives_the_table_of_data_in_memory(column, field):
    result = pool_table(dd.from_pandas(ROWS, npartitions=4), column, field)
    expected = pool_table(ROWS, column, field)
    assert (result.keys, result.name, result.by) == (expected.keys, column, "store")
    np.testing.assert_allclose(get_numbers(result)[:, :5], get_numbers(expected)[:, :5], rtol=1e-6)


def test_partitioned_measurements_are_close_to_those_in_memory(tmp_path):
    rows = ROWS.assign(sales=ROWS["sales"].mask(ROWS.index < 30))
    rows.to_parquet(tmp_path / "rows.parquet")
    expected = pool_table(rows, "sales", nan_policy="omit").to_dataframe()
    for source in (dd.from_pandas(rows, npartitions=3), ParquetTable(tmp_path)):
        result = pool_table(source, "sales", nan_policy="omit")
        assert result.notes == ["Left out 30 rows with a missing value."]
        np.testing.assert_allclose(result.to_dataframe()["raw"], expected["raw"])
        np.testing.assert_allclose(result.to_dataframe()["estimate"], expected["estimate"], atol=1)


def test_group_without_trials_is_a_new_group():
    result = ur.pool_groups([0, 3, 9, 5], trials=[0, 20, 20, 20], rng=0)
    record = json.loads(result.to_json())["groups"][0]
    assert record["raw"] is None
    assert record["estimate"] == pytest.approx(result.get_predictive("new").mean())
    assert "1 group without data" in repr(result)


def test_one_group_and_identical_groups():
    alone = ur.pool_groups([30], trials=[100], rng=0)
    assert alone.get_records()[0]["estimate"] == pytest.approx(0.3, abs=0.02)
    assert "only one group" in repr(alone)
    for identical in (
        ur.pool_groups([5] * 4, trials=20, rng=0),
        ur.pool_groups([7.5] * 12, by=list("abcd") * 3, rng=0),
    ):
        np.testing.assert_allclose(identical.to_dataframe()["probability_best"], 0.25, atol=0.06)
        assert identical.headline.startswith("None of the 4 groups")


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1.5, 2.5], {}, "group of each row"),
        ([1.5, 2.5], {"by": ["a", "b"]}, "more than one observation"),
        ([], {"by": []}, "empty"),
        ([1, 2], {"trials": 5, "exposure": [1, 1]}, "exclude each other"),
        ([1, 9], {"trials": 5}, "9 successes in 5 trials"),
        ([0, 0], {"trials": 0}, "no group has data"),
        ([1, 2.5], {"exposure": [1, 1]}, "2.5 events"),
        ([1, 2], {"exposure": [1, 0]}, "exposure"),
        ([1, 2], {"standard_errors": [1, 0]}, "standard.error"),
        ([1, 2], {"trials": 5, "statistic": "median"}, "only the mean or rate"),
        ([1, 2], {"trials": 5, "threshold": float("nan")}, "threshold"),
        ([1, 2], {"trials": 5, "draws": 10**9}, "limit"),
        ([1, 2], {"trials": 5, "by": ["a", None]}, "missing"),
        (list("abca"), {"by": [1, 1, 2, 2]}, "label="),
        (list("abca"), {"by": [1, 1, 2, 2], "label": "z"}, "does not occur"),
    ],
)
def test_invalid_input_is_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        ur.pool_groups(values, **options)


def test_estimate_and_compare_point_to_pool():
    assert "urnest pool" in repr(ur.estimate(ROWS["answer"] == "yes", by=ROWS["store"], draws=100))
    assert "urnest pool" in repr(ur.compare(ROWS["successes"], by=ROWS.index % 9, draws=100))
    assert "urnest pool" not in repr(ur.compare(ROWS["sales"], by=ROWS["answer"], draws=100))
    with pytest.raises(InputError, match="urnest pool"):
        ur.compare(np.arange(404.0), by=np.arange(404) % 101)
