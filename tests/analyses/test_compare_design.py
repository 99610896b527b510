"""`compare` with pairs, clusters, strata, counts, weights and several groups."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from helpers import DATA, assert_mean, assert_moments

import urnest as ur
from urnest.cli.main import main

NSW_TRIAL = pl.read_csv(DATA / "nsw_trial.csv", infer_schema_length=None)


def run_compare(*arguments, text=None):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], input=text)


def test_nsw_trial_difference_has_known_moments():
    plain = ur.compare(
        NSW_TRIAL["re78"], by=NSW_TRIAL["treat"], method="bootstrap", draws=20_000, rng=0
    )
    assert_moments(plain.difference, 1794.34, 667.65**2)
    default = ur.compare(NSW_TRIAL["re78"], by=NSW_TRIAL["treat"], draws=20_000, rng=0)
    assert_mean(default.difference, 1794.34)
    assert default.difference.std() == pytest.approx(667.65, rel=0.03)


def test_decision_summary_matches_closed_form():
    result = ur.compare([1, 1], [0, 3], method="bootstrap", threshold=0.5, draws=40_000, rng=0)
    assert result.prob_better == pytest.approx(2 / 3, abs=0.01)
    assert result.prob_gain() == pytest.approx(0.5, abs=0.01)
    assert result.expected_loss == pytest.approx({"A": 2 / 3, "B": 1 / 6}, abs=0.015)
    assert_mean(result.ratio, 1.5)
    lower = ur.compare([1, 1], [0, 3], method="bootstrap", lower_is_better=True, rng=0)
    assert lower.expected_loss["A"] == pytest.approx(1 / 6, abs=0.03)


@pytest.mark.parametrize("statistic", ["mean", "median", lambda v, w: w @ v**2])
def test_pairing_cancels_common_noise(statistic):
    a = np.random.default_rng(0).normal(10, 1, 200)
    paired = ur.compare(a, a + 0.01, statistic=statistic, paired=True, draws=300, rng=0)
    assert paired.prob_better == 1
    assert 0.3 < ur.compare(a, a + 0.01, statistic=statistic, draws=300, rng=0).prob_better < 0.7


def test_cluster_variance_depends_on_cluster_count():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    users = [np.arange(50).repeat(20), np.arange(50, 100).repeat(20)]
    clustered = ur.compare(a.repeat(20), b.repeat(20), clusters=users, method="bootstrap", rng=0)
    assert_moments(clustered.difference, b.mean() - a.mean(), (a.var() + b.var()) / 51)


def test_strata_remove_confounding():
    site = [np.repeat([0, 1], [90, 10]), np.repeat([0, 1], [10, 90])]
    a, b = (10 * s + np.random.default_rng(k).normal(size=100) - 2 * k for k, s in enumerate(site))
    assert ur.compare(a, b, rng=0).prob_better == 1
    result = ur.compare(a, b, strata=site, statistic="q0.25", rng=0)
    assert result.prob_better < 0.01
    exact = result.posteriors["B"].apply(
        lambda v, w: np.quantile(v, 0.25, weights=w, method="inverted_cdf")
    )
    np.testing.assert_array_equal(result.statistics["B"], exact)


def test_counts_weights_and_ratios_give_expected_means():
    counted = ur.compare([0, 1], [0, 1], counts=[[90, 10], [70, 30]], rng=0)
    assert_mean(counted.difference, 20 / 101)
    weighted = ur.compare([0, 4.0] * 500, [1, 2.0] * 500, weights=[[3, 1] * 500, [1] * 1000], rng=0)
    assert weighted.difference.mean() == pytest.approx(0.5, abs=0.01)
    rows = np.array([[1, 2], [3, 4.0]] * 200)
    assert ur.compare(rows, rows * [2, 1], "ratio", rng=0).ratio.mean() == pytest.approx(
        2, abs=0.01
    )


def test_three_groups_are_compared_with_control():
    groups = {
        name: np.random.default_rng(k).normal(k, 1, 300)
        for k, name in enumerate(["old", "new", "bold"])
    }
    result = ur.compare(groups, control="new", rng=0)
    np.testing.assert_allclose(result.difference.mean(), [-1, 1], atol=0.25)
    assert result.expected_loss["bold"] == 0


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: ur.compare([1, 2]), "2 to 100 groups"),
        (lambda: ur.compare([1, 2], []), "'B' is empty"),
        (lambda: ur.compare([1, 2], [1, np.nan]), "missing"),
        (lambda: ur.compare([1, 2], [1, 2, 3], paired=True), "one length"),
        (lambda: ur.compare([1, 2], [1, 2], counts=[1, 2]), "for each group"),
        (lambda: ur.compare([1, 2], [3, 4], strata=[[0, 1], [0, 0]]), "stratum"),
        (lambda: ur.compare([1, 2], ["a", "b"]), "numbers"),
    ],
)
def test_invalid_design_is_refused(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_command_compares_groups_and_paired_columns(tmp_path):
    outcome = run_compare(
        DATA / "nsw_trial.csv",
        "-c",
        "re78",
        "--by",
        "treat",
        "--json",
        "--plot",
        tmp_path / "c.png",
    )
    rows = {row["statistic"]: row for row in json.loads(outcome.stdout)["statistics"]}
    assert rows["difference, group 1 − group 0"]["estimate"] == pytest.approx(1794.34, abs=0.01)
    paired = run_compare(DATA / "nsw_trial.csv", "-c", "re75", "-c", "re78")
    assert "with pairs" in paired.stdout


def test_report_escapes_group_names(tmp_path):
    text = "g,y\n" + "".join(
        f"{g},{y}\n" for g in ("<script>x</script>", "$a_$") for y in (1, 2, 4)
    )
    outcome = run_compare(
        "-", "-c", "y", "--by", "g", "--report", tmp_path / "r.html", "--seed", 7, text=text
    )
    assert outcome.exit_code == 0, outcome.output
    page = (tmp_path / "r.html").read_text()
    assert "<script>" not in page
    assert all(
        part in page for part in ("&lt;script&gt;", "seed 7", ur.__version__, "data:image/png")
    )


def test_strata_of_single_rows_are_refused():
    with pytest.raises(ValueError, match="most strata have one row"):
        ur.compare(np.arange(9), np.arange(9) + 1, strata=[np.arange(9)] * 2)


def test_weights_dict_is_matched_by_key():
    x = np.arange(1.0, 41)
    result = ur.compare({"x": x, "y": x}, weights={"y": np.ones(40), "x": x}, rng=0)
    assert result.statistics["x"].mean() == pytest.approx(27, abs=0.3)
    with pytest.raises(ValueError, match="keys"):
        ur.compare({"x": x, "y": x}, weights={"a": x, "b": x})


def test_missing_value_omits_its_whole_pair():
    a, b = np.random.default_rng(0).normal(size=(2, 20))
    expected = ur.compare(a[2:], b[2:], paired=True, rng=0).to_dict()
    a[:2] = np.nan
    b[1] = np.nan
    actual = ur.compare(a, b, paired=True, nan_policy="omit", rng=0).to_dict()
    assert actual["omitted"] == 2
    assert actual["statistics"] == expected["statistics"]


def test_group_with_only_zero_counts_is_refused():
    with pytest.raises(ValueError, match="'c' is empty"):
        ur.compare([1, 2, 3, 4, 5, 6], by=list("aabbcc"), counts=[2, 2, 2, 2, 0, 0])


def test_table_of_keys_gives_tuple_names():
    keys = np.c_[np.arange(40) % 2, np.arange(40) // 20]
    assert ur.compare(np.arange(40.0), by=keys, rng=0).names == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_quantile_effect_refuses_unknown_group():
    with pytest.raises(ValueError, match="no group 'C'"):
        ur.compare([1, 2], [3, 4], rng=0).quantile_effect(0.5, "C")
