"""`clusters=` in `estimate`, `bootstrap` and the `estimate` command."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import urnest as ur
from urnest.cli.main import main
from urnest.errors import InputError


def sample_clusters(cluster_count, rng, sizes=None):
    """Return standard normal values with intraclass correlation 0.5, and their clusters."""
    sizes = rng.integers(2, 20, cluster_count) if sizes is None else sizes
    clusters = np.repeat(np.arange(cluster_count), sizes)
    values = rng.normal(size=cluster_count)[clusters] + rng.normal(size=len(clusters))
    return values / np.sqrt(2), clusters


def get_bounds(result):
    return np.array([(row.low, row.high) for row in result.groups[0].intervals])


def get_widths(result):
    return np.ptp(get_bounds(result), axis=1)


@pytest.mark.parametrize("cluster_count", [5, 10, 30])
def test_intervals_cover_with_few_unequal_clusters(cluster_count):
    rng = np.random.default_rng(0)
    expected = np.array([0, 0, 1, stats.norm.ppf(0.9), 0, 0.5])
    is_covered = []
    width_ratios = []
    for seed in range(120):
        values, clusters = sample_clusters(cluster_count, rng)
        options = {"clusters": clusters, "draws": 300, "rng": seed}
        bounds = np.vstack(
            [
                get_bounds(ur.estimate(values, "mean,median,sd,q0.9", **options))[:4],
                ur.bootstrap(values, **options).mean().interval(),
                get_bounds(ur.estimate(values > 0, **options)),
            ]
        )
        is_covered.append((bounds[:, 0] <= expected) & (expected <= bounds[:, 1]))
        totals = np.bincount(clusters, values - values.mean())
        error = np.sqrt(cluster_count * totals.var(ddof=1)) / len(values)
        t_width = 2 * stats.t.ppf(0.975, cluster_count - 1) * error
        width_ratios.append(np.ptp(bounds[[0, 4]], axis=1) / t_width)
    assert np.mean(is_covered, axis=0).min() > 0.87
    assert np.mean(is_covered) > 0.93
    np.testing.assert_allclose(np.median(width_ratios, axis=0), 1.1, atol=0.25)


def test_single_row_clusters_match_independent_rows():
    values = np.random.default_rng(0).gamma(3, size=200)
    names = "mean,median,sd,q0.9,above4,es0.9,total10"
    clustered = ur.estimate(values, names, clusters=np.arange(200), rng=0)
    ratios = get_widths(clustered) / get_widths(ur.estimate(values, names, rng=0))
    np.testing.assert_allclose(ratios, 1, atol=0.3)
    assert ratios[0] == pytest.approx(1)
    assert ur.bootstrap(values, clusters=np.arange(200), rng=0).mean().std() == pytest.approx(
        ur.bootstrap(values, rng=0).mean().std(), rel=0.06
    )


@pytest.mark.parametrize("cluster_count", [40, 400])
def test_duplicated_rows_add_no_information(cluster_count):
    values = np.random.default_rng(0).normal(size=cluster_count)
    options = {"clusters": np.arange(cluster_count), "counts": [9] * cluster_count, "rng": 0}
    expected = 2 * stats.t.ppf(0.975, cluster_count - 1) * stats.sem(values)
    assert np.ptp(ur.bootstrap(values, **options).mean().interval()) == pytest.approx(
        expected, rel=0.1
    )
    assert get_widths(ur.estimate(values, "mean", **options))[0] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    "convert, names",
    [
        (np.exp, "mean,median,sd,variance,q0.9,above1,below1,es0.8,total50"),
        (lambda values: np.floor(np.exp(values + 1)), "mean,q0.9,sd,above2"),
        (lambda values: values > 0, None),
        (lambda values: np.where(values > 0, "yes", "no"), None),
        (lambda values: np.array(list("abc"))[np.digitize(values, [-0.5, 0.5])], None),
    ],
)
def test_clusters_widen_each_kind_of_interval(convert, names):
    values, clusters = sample_clusters(10, np.random.default_rng(1), sizes=30)
    clustered = ur.estimate(convert(values), names, clusters=clusters, draws=500, rng=0)
    independent = ur.estimate(convert(values), names, draws=500, rng=0)
    row_count = len(clustered.groups[0].rows)
    assert (get_widths(clustered) > get_widths(independent))[:row_count].all()
    assert get_widths(clustered)[-1] >= get_widths(independent)[-1]  # a count's range is integral
    assert np.isfinite(get_bounds(clustered)).all()
    assert get_bounds(clustered).min() >= 0


@pytest.mark.parametrize("step", [1, 0.5])
def test_quantile_interval_of_discrete_data_ends_at_levels(step):
    values, clusters = sample_clusters(10, np.random.default_rng(1), sizes=30)
    levels = step * np.floor(np.exp(values + 1)).clip(0, 9)
    result = ur.estimate(levels, "median,q0.9", clusters=clusters, rng=0)
    assert not (get_bounds(result) % step).any()


def test_rate_without_events_depends_on_cluster_count():
    result = ur.estimate([False] * 200, clusters=np.arange(200) // 10, rng=0)
    assert 0.08 < result.groups[0].rows[0].high < 0.2


def test_modes_posterior_and_plot_use_clusters():
    values, clusters = sample_clusters(10, np.random.default_rng(1), sizes=30)
    result = ur.estimate(values, "modes", clusters=clusters, draws=300, rng=0)
    posterior = result.groups[0].posterior()
    shuffled = np.random.default_rng(0).permutation(clusters)
    independent = ur.estimate(values, clusters=shuffled, draws=300, rng=0).groups[0].posterior()
    assert result.groups[0].rows[0].low == 1
    assert posterior.mean().std() > 2 * independent.mean().std()
    grid = np.linspace(-2, 2, 9)
    assert posterior.pdf(grid).std().mean() > 1.5 * independent.pdf(grid).std().mean()
    assert result.draw_figure().axes


def test_result_counts_clusters_of_each_group_without_missing_rows():
    result = ur.estimate(
        [1.2, 2.3, 3.1, None, 5.5, 6.1, 7.7, 8.4],
        "mean",
        by=list("aaaabbbb"),
        clusters=["u", "u", "v", "w", "u", "v", "w", None],
        nan_policy="omit",
        rng=0,
    )
    assert result.omitted == 2
    assert [group["clusters"] for group in result.to_dict()["groups"]] == [2, 3]
    assert result.get_records()[0]["clusters"] == 2
    assert "3 observations in 2 clusters" in str(result)


@pytest.mark.parametrize("function", [ur.estimate, ur.bootstrap])
@pytest.mark.parametrize(
    "options, message",
    [
        ({"clusters": list("aaaa")}, "only one cluster, 'a'"),
        ({"clusters": list("aaab"), "counts": [1, 1, 1, 0]}, "only one cluster"),
        ({"clusters": list("aaab"), "counts": [1000, 1, 1, 1]}, "weight in one cluster"),
        ({"clusters": list("aab")}, "4 observations but 3 clusters"),
        ({"clusters": ["a", "b", None, "b"]}, "clusters are missing"),
    ],
)
def test_invalid_clusters_are_rejected(function, options, message):
    with pytest.raises(InputError, match=message):
        function([1.5, 2.5, 4.0, 7.1], **options)


def test_error_names_group_with_one_cluster():
    with pytest.raises(InputError, match="group 'b' has only one cluster"):
        ur.estimate([1.5, 2.5, 4.0, 7.1], by=list("aabb"), clusters=[1, 2, 3, 3])


def test_bootstrap_of_frame_shares_weights_within_clusters():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "y": [2.0, 1, 5, 3, 9]})
    posterior = ur.bootstrap(frame, 50, 0, clusters=list("aabbc"), weights=[1, 3, 1, 1, 0])
    weights = posterior.apply(lambda _, weights: weights).values
    np.testing.assert_allclose(weights[:, 1], 3 * weights[:, 0])
    np.testing.assert_allclose(weights[:, 2], weights[:, 3])
    np.testing.assert_allclose(posterior.mean().values, weights @ frame.to_numpy()[:4])


def test_bootstrap_of_labels_and_offsets():
    clusters = [1, 1, 2, 2, 3, 3]
    labels = ur.bootstrap(list("abaacb"), 50, 0, clusters=clusters)
    np.testing.assert_allclose(labels.pmf(["a", "b", "c"]).values.sum(axis=1), 1)
    offsets = ur.bootstrap(2**60 + np.array([0, 2] * 3), 50, 0, clusters=clusters)
    np.testing.assert_allclose(offsets.std().values, 1)


def test_command_reads_cluster_column(tmp_path):
    values, clusters = sample_clusters(8, np.random.default_rng(0))
    path = tmp_path / "data.csv"
    pd.DataFrame({"y": values, "subject": clusters}).to_csv(path, index=False)
    arguments = ["estimate", str(path), "-c", "y", "--clusters", "subject", "--json"]
    (group,) = json.loads(CliRunner().invoke(main, arguments).stdout)["groups"]
    assert group["clusters"] == 8
    expected = ur.estimate(values, clusters=clusters, rng=0).groups[0].rows[0]
    assert group["statistics"][0]["high"] == pytest.approx(expected.high, abs=0.08)
