"""Means and ratios from aggregates, against exact weights and against partitioned tables."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import urnest as ur
from urnest.analyses.compare import partitions, rows
from urnest.data import partitioned
from urnest.data.encoding import encode_labels
from urnest.errors import InputError

ROW_COUNT = 1200
DRAW_COUNT = 6000


def create_table(seed=0, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    user = rng.integers(row_count, size=row_count)
    before = rng.lognormal(0, 1, row_count)
    return pd.DataFrame(
        {
            "y": before * rng.lognormal(0, 1.3, row_count) * (rng.random(row_count) < 0.6),
            "visits": rng.geometric(0.3, row_count),
            "before": np.where(rng.random(row_count) < 0.1, np.nan, before),
            "arm": np.where(user % 2, "new", "old"),
            "period": rng.integers(2, size=row_count),
            "user": user,
            "country": rng.choice(["de", "fr", "it"], row_count),
            "weight": rng.uniform(0.5, 2, row_count),
            "count": rng.integers(1, 4, row_count),
        }
    )


def sample_exact_differences(table, value, by, options):
    """The Bayesian bootstrap with a stored weight for each unit."""
    rng = np.random.default_rng(1)
    if "clusters" in options:
        weights = rng.exponential(size=(DRAW_COUNT, ROW_COUNT))[:, table["user"]]
    else:
        shapes = table["count"] if "counts" in options else 1
        weights = rng.standard_gamma(shapes, size=(DRAW_COUNT, ROW_COUNT))
    weights *= table["weight"].to_numpy() if "weights" in options else 1
    columns = np.column_stack([table["y"], table["visits"] if value != "y" else np.ones(ROW_COUNT)])
    strata = table["country"] if "strata" in options else pd.Series(0, table.index)
    results = []
    for group in sorted(set(table[by])):
        means = 0
        for stratum, proportion in strata.value_counts(normalize=True).items():
            mask = ((table[by] == group) & (strata == stratum)).to_numpy()
            means += proportion * (weights @ (columns * mask[:, None])) / (weights @ mask)[:, None]
        results.append(means[:, 0] / means[:, 1])
    return results[1] - results[0]


DESIGNS = {
    "rows": ("y", "arm", {}),
    "ratio": (["y", "visits"], "arm", {}),
    "counts and weights": ("y", "arm", {"counts": "count", "weights": "weight"}),
    "strata": (["y", "visits"], "arm", {"strata": "country"}),
    "clusters": ("y", "arm", {"clusters": "user"}),
    "linked clusters": ("y", "period", {"clusters": "user"}),
}


def compare_columns(table, value, by, options, **arguments):
    columns = {field: table[name] for field, name in options.items()}
    statistic = "mean" if value == "y" else "ratio"
    return ur.compare(
        table[value], by=table[by], statistic=statistic, rng=0, **columns, **arguments
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_aggregates_agree_with_exact_weights_on_heavy_tails(design, monkeypatch):
    monkeypatch.delattr(rows.ExperimentRows, "split_groups")  # the exact estimator needs it
    table = create_table()
    result = compare_columns(table, *DESIGNS[design], method="bootstrap", draws=DRAW_COUNT)
    expected = sample_exact_differences(table, *DESIGNS[design])
    assert stats.ks_2samp(result.difference.values, expected).pvalue > 0.001
    assert result.difference.std() == pytest.approx(expected.std(), rel=0.05)


def test_one_outlier_gets_its_exponential_weight():
    noise = np.random.default_rng(0).normal(size=(2, 5000))
    noise[1, :12] = [1e3, *[1.0] * 11]
    draws = ur.compare(*noise, method="bootstrap", draws=20_000, rng=0).statistics["B"].values
    assert stats.skew(draws) == pytest.approx(2 * (1e6 / (1e6 + 5000)) ** 1.5, abs=0.15)


def test_close_pairs_keep_the_precision_of_their_differences():
    rng = np.random.default_rng(0)
    first = rng.lognormal(0, 2, 3000)
    changes = 1e-6 * rng.normal(size=3000)
    result = ur.compare(first, first + changes, paired=True, rng=0)
    assert result.difference.std() == pytest.approx(stats.sem(changes), rel=0.05)


@pytest.mark.parametrize("offset", [1e9, 1.7e15])
def test_large_offset_does_not_change_the_difference(offset):
    first, second = np.random.default_rng(0).integers(0, 100, (2, 1000)).astype(float)
    result = ur.compare(first + offset, second + offset, rng=0)
    (record,) = (row for row in result.get_records() if row["statistic"].startswith("difference"))
    assert record["estimate"] == pytest.approx(second.mean() - first.mean(), abs=1e-9)
    assert result.difference.std() == pytest.approx(np.hypot(*stats.sem([first, second], 1)), 0.05)


def test_large_group_without_events_has_an_interval():
    treated = np.append(np.full(30, 20.0), np.zeros(4970))
    assert ur.compare(np.zeros(5000), treated, rng=0).statistics["A"].interval()[1] > 0


def test_larger_group_lends_its_tail_to_the_smaller():
    rng = np.random.default_rng(0)
    small = np.minimum(rng.lognormal(0, 2, 300), 30)
    large = rng.lognormal(0, 2, 30_000)
    highs = [
        ur.compare(small, large, method=method, rng=0).statistics["A"].interval()[1] - small.mean()
        for method in ("bootstrap", "calibrated")
    ]
    assert highs[1] > 1.5 * highs[0]


def test_chunks_do_not_change_the_result(monkeypatch):
    table = create_table()
    options = {"strata": "country", "covariates": ["before"]}
    expected = compare_columns(table, "y", "arm", options).difference.values
    monkeypatch.setattr(rows, "_CHUNK_LENGTH", 1)
    monkeypatch.setattr(rows, "_MIN_THREADED_LENGTH", 1)
    observed = compare_columns(table, "y", "arm", options).difference.values
    np.testing.assert_allclose(observed, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("value", "by", "options"),
    [
        (["y", "visits"], "arm", {"strata": "period", "weights": "weight"}),
        ("y", "period", {"clusters": "user"}),
    ],
)
def test_partitioned_tables_give_the_single_machine_answer(
    value, by, options, tmp_path, monkeypatch
):
    table = create_table().sort_values(["country", "arm"], ignore_index=True)
    table.loc[::50, "y"] = np.nan
    pl.from_pandas(table).write_parquet(tmp_path, partition_by="country")
    (tmp_path / "_SUCCESS").touch()
    monkeypatch.setattr(partitioned, "_BATCH_LENGTH", 500)
    monkeypatch.setattr(partitioned, "_BUCKET_LENGTH", 500)
    monkeypatch.delattr(partitions.PartitionedRows, "collect")
    expected, *results = (
        compare_columns(
            source,
            value,
            by,
            options,
            covariates={name: source[name] for name in ("before", "country")},
            allocation="1:1",
            nan_policy="omit",
        )
        for source in (
            table,
            dd.from_pandas(table, 5),
            partitioned.open_partitioned_table(tmp_path),
        )
    )
    for result in results:
        np.testing.assert_allclose(result.difference.values, expected.difference.values, atol=1e-9)
        assert result.notes == expected.notes
        assert result.sizes == expected.sizes


def test_partitioned_quantile_is_collected_or_refused(monkeypatch):
    table = create_table()
    frame = dd.from_pandas(table, 3)

    def compare_medians(source, column):
        return ur.compare(source[column], "median", by=source["arm"], draws=200, rng=0)

    assert compare_medians(frame, "y").to_dict() == compare_medians(table, "y").to_dict()
    monkeypatch.setattr(partitions, "_MAX_COLLECTED_ROW_COUNT", 100)
    expected = compare_medians(table, "visits")
    observed = compare_medians(frame, "visits")
    assert (observed.estimates, observed.sizes) == (expected.estimates, expected.sizes)
    with pytest.raises(InputError, match="over 100 distinct"):
        compare_medians(frame, "y")


def test_directory_without_valid_parquet_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no \.parquet files"):
        partitioned.open_partitioned_table(tmp_path)
    (tmp_path / "a.parquet").write_text("y,arm\n1,A\n")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        partitioned.open_partitioned_table(tmp_path)


@pytest.mark.parametrize("create_column", [list, pl.Series, pd.Series, pd.Categorical])
@pytest.mark.parametrize(
    "labels",
    [["b", "a"] * 200, ["b"] * 400 + ["a"], ["b", None] * 200, [7, -2, 3] * 99, [2**60, 1] * 200],
)
def test_encoded_labels_decode_to_the_column(create_column, labels):
    encoded = encode_labels(create_column(labels))
    assert [[*encoded.labels.tolist(), None][code] for code in encoded.codes] == labels


def test_outlier_in_balanced_groups_does_not_shorten_the_interval_towards_zero():
    first, second = np.random.default_rng(0).exponential(size=(2, 1000))
    second[0] = 100
    plain, calibrated = (
        ur.compare(first, second, method=method, draws=20_000, rng=0).difference
        for method in ("bootstrap", "calibrated")
    )
    assert stats.skew(plain.values) > 1.3
    assert abs(stats.skew(calibrated.values)) < 0.3
    assert calibrated.std() == pytest.approx(plain.std(), rel=0.04)
    second[0] = 1e5
    assert ur.compare(first, second, rng=0).statistics["B"].values.min() > 0
