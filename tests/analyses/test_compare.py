"""Offsets, ties, degenerate groups and the consistency of what `compare` reports."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main
from urnest.errors import InputError

OFFSET = 1_700_000_000_000_000_000
ROW_COUNT = 60
DESIGNS = {
    "independent": lambda n: {},
    "paired": lambda n: {"paired": True},
    "clusters": lambda n: {"clusters": [np.arange(n) // 2, n + np.arange(n) // 2]},
    "strata": lambda n: {"strata": [np.arange(n) % 2] * 2},
    "counts": lambda n: {"counts": [1 + np.arange(n) % 3] * 2},
    "weights": lambda n: {"weights": [1 + np.arange(n) % 3] * 2},
    "bootstrap": lambda n: {"method": "bootstrap"},
}


def get_rows(result):
    return {row["statistic"]: row for row in result.to_dict()["statistics"]}


def create_integer_groups():
    return np.random.default_rng(0).normal([[0], [50]], 100, (2, ROW_COUNT)).astype(np.int64)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("statistic", ["mean", "median", "q0.99", "sd", "es0.8", "total7", ">{}"])
def test_int64_offset_does_not_change_difference(design, statistic):
    groups = create_integer_groups()
    options = DESIGNS[design](ROW_COUNT) | {
        "draws": 4000 if statistic == "q0.99" else 400,
        "rng": 0,
    }
    expected = ur.compare(*groups, statistic.format(21), **options)
    actual = ur.compare(*(groups + OFFSET), statistic.format(OFFSET + 21), **options)
    expected_row, actual_row = (get_rows(r)["difference, B − A"] for r in (expected, actual))
    assert actual_row["estimate"] == pytest.approx(expected_row["estimate"], abs=1e-9)
    error = np.sqrt(2) * expected_row["monte_carlo_error"]
    assert actual.difference.mean() == pytest.approx(expected.difference.mean(), abs=4.5 * error)
    assert actual.difference.std() == pytest.approx(expected.difference.std(), rel=0.3)
    assert actual.expected_loss["A"] == pytest.approx(expected.expected_loss["A"], abs=4.5 * error)


@pytest.mark.parametrize("offset", [1.7e18, -1.7e18])
def test_float_offset_keeps_interval_in_compare_and_bootstrap(offset):
    a, b = np.random.default_rng(0).normal([[0], [500]], 1000, (2, 200)) + offset
    shift = (b - offset).mean() - (a - offset).mean()
    error = np.sqrt(((a - offset).var() + (b - offset).var()) / 200)
    result = ur.compare(a, b, rng=0)
    for difference in (
        result.difference,
        ur.bootstrap(b, rng=0).mean() - ur.bootstrap(a, rng=0).mean(),
    ):
        expected = shift + np.array([-1.96, 1.96]) * error
        np.testing.assert_allclose(difference.interval(), expected, atol=0.25 * error)
    assert result.statistics["A"].median() == pytest.approx(offset, abs=512)


def test_int64_with_missing_values_stays_exact():
    groups = create_integer_groups()
    a, b = (groups + OFFSET).tolist()
    result = ur.compare([*a, None], b, nan_policy="omit", rng=0)
    expected = groups[1].mean() - groups[0].mean()
    assert get_rows(result)["difference, B − A"]["estimate"] == pytest.approx(expected)
    posterior = ur.bootstrap([*a, None], nan_policy="omit", rng=0)
    assert posterior.std().mean() == pytest.approx(groups[0].std(), rel=0.03)


def test_integer_group_names_survive_missing_key():
    result = ur.compare([1, 2, 3, 4, 5], by=[0, 0, 1, 1, None], nan_policy="omit", rng=0)
    assert result.titles == ["group 0", "group 1"]


def test_medians_that_differ_by_roundoff_tie():
    assert ur.compare([0.3] * 50 + [0.4], [100.4 - 100.1] * 50 + [0.4], "median", rng=0).tied


def test_bootstrap_keeps_int64_precision():
    values = create_integer_groups()[0]
    posterior = ur.bootstrap(values + OFFSET, rng=0)
    assert posterior.std().mean() == pytest.approx(values.std(), rel=0.03)
    assert (posterior.mean() - OFFSET).mean() == pytest.approx(values.mean(), abs=1)
    assert posterior.cdf(OFFSET + 10).mean() == pytest.approx(np.mean(values <= 10), abs=0.005)
    np.testing.assert_array_equal(
        posterior.part(5, 9).std().values.round(6), posterior.std()[5:9].round(6)
    )


def test_unresolvable_offset_is_refused_for_functions_and_ratios():
    groups = 10 * create_integer_groups() + OFFSET
    with pytest.raises(InputError, match="subtract the offset"):
        ur.compare(*groups, lambda values, weights: weights @ values, draws=100, rng=0)
    with pytest.raises(InputError, match="subtract the offset"):
        ur.compare(*(np.c_[x, np.ones(ROW_COUNT)] for x in groups), "ratio", draws=100, rng=0)
    with pytest.raises(InputError, match="subtract the offset"):
        ur.compare(*groups, np.arange(ROW_COUNT), draws=100, rng=0)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_equal_medians_are_reported_as_tie(lower_is_better, tmp_path):
    ratings = np.repeat([1, 2, 3, 4, 5], [20, 40, 200, 40, 20])
    result = ur.compare(ratings, ratings, "median", lower_is_better=lower_is_better, rng=0)
    assert result.prob_tie == 1
    assert result.to_dict()["tied"] == ["A", "B"]
    assert get_rows(result)["P(B = A)"]["estimate"] > 0.999
    result.report(tmp_path / "report.html")
    for text in (result.headline, repr(result), (tmp_path / "report.html").read_text()):
        assert "A and B are tied" in text
        assert "100.0%" not in text
    assert "tie: >99.9%" in result.plot().axes[0].get_legend().get_texts()[0].get_text()


def test_tie_names_only_best_groups():
    ratings = np.repeat([1, 2, 3, 4, 5], [20, 40, 200, 40, 20])
    assert "B and C are tied" in ur.compare(ratings - 1, ratings, ratings, "median", rng=0).headline
    result = ur.compare(ratings, ratings, ratings + 1, "median", rng=0)
    assert result.headline.startswith("With probability >99.9%, C has the highest")
    assert result.tied == []


def test_tied_draws_do_not_count_as_wins():
    result = ur.compare([3] * 100, [3] * 49 + [4] * 51, "median", rng=0)
    assert 0.3 < result.prob_tie < 0.5
    assert f"{result.prob_better:.1%}, B has" in result.headline
    assert f"{result.prob_tie:.1%}, it is tied" in result.headline


def test_identical_groups_tie_in_any_row_order():
    values = np.random.default_rng(0).lognormal(size=500)
    result = ur.compare(values, np.sort(values), rng=0)
    assert result.tied == ["A", "B"]
    assert ur.compare([0.1] * 7, [0.1] * 13, rng=0).prob_tie == 1


@pytest.mark.parametrize("method", ["calibrated", "bootstrap"])
@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        ([1], {}, "'A' has only one row.*--counts"),
        ([1, 2], {"clusters": [[0, 0], [1, 2, 3, 4]]}, "'A'.*one cluster"),
        ([1, 2], {"weights": [[1, 0], [1] * 4]}, "'A' has only one row"),
        ([1, 2], {"weights": [[1, 1e-9], [1] * 4]}, "'A'.*one row"),
        (
            [1, 2, 3, 4],
            {"strata": [[0, 0, 1, 1]] * 2, "clusters": [[0, 0, 1, 1], [2, 3, 4, 5]]},
            "one cluster in group 'A'",
        ),
    ],
)
def test_group_with_one_unit_is_refused(first, options, message, method):
    with pytest.raises(InputError, match=message):
        ur.compare(first, [2, 3, 5, 8], method=method, **options)


def test_command_refuses_totals_and_accepts_suggested_counts():
    arguments = ["compare", "-", "-c", "converted", "--by", "arm"]
    totals = "arm,visitors,converted\nA,10000,500\nB,10000,580\n"
    outcome = CliRunner().invoke(main, [*arguments, "--per", "visitors"], input=totals)
    assert isinstance(outcome.exception, SystemExit)
    assert "--counts" in outcome.stderr
    counts = "arm,converted,n\nA,1,500\nA,0,9500\nB,1,580\nB,0,9420\n"
    outcome = CliRunner().invoke(main, [*arguments, "--counts", "n", "--json"], input=counts)
    difference = json.loads(outcome.stdout)["statistics"][2]
    assert [difference["low"], difference["high"]] == pytest.approx([0.0017, 0.0143], abs=6e-4)


@pytest.mark.parametrize("denominators", [[0, 0, 0, 0], [1, -1, 2, -2], [5, -4, 3, -3]])
def test_zero_denominator_is_refused_with_group_name(denominators):
    groups = {"old": np.c_[[1, 2, 3, 4], [1, 2, 1, 2]], "new": np.c_[[1, 2, 3, 4], denominators]}
    with pytest.raises(InputError, match=r"denominator.*'new'"):
        ur.compare(groups, statistic="ratio", rng=0)


@pytest.mark.parametrize("constants", [(3, 3.5), (0, 5), (-2, 7), (1e9, 1e9 + 1)])
def test_draws_of_constant_groups_surround_difference(constants):
    a, b = constants
    low, high = ur.compare([a] * 30, [b] * 30, rng=0).difference.interval()
    assert low < b - a < high


@pytest.mark.parametrize(
    ("draws", "bounds"), [(4000, (">0.999", "<0.001")), (100, (">0.99", "<0.01"))]
)
def test_extreme_probability_is_printed_as_bound(draws, bounds):
    values = np.arange(30.0)
    for shift, bound in zip((100, -100), bounds, strict=True):
        result = ur.compare(values, values + shift, threshold=1, draws=draws, rng=0)
        table_rows = [row for row in result.get_tables()[0].rows if row[0].startswith("P(")]
        assert [row[1] for row in table_rows] == [bound, bound]
        assert all(float(row[-1]) > 0 for row in table_rows)
        assert 0 < get_rows(result)["P(B > A)"]["estimate"] < 1
        assert (result.difference > 0).summary()["monte_carlo_error"] > 0
        assert "probability >99." in result.headline


GENERATORS = {
    "skewed": lambda rng, n: rng.lognormal(0, 2, (2, n)),
    "constant": lambda rng, n: rng.choice([0, 0.1, 3, 3.5], (2, 1)).repeat(n, axis=1),
    "tied": lambda rng, n: rng.integers(1, 4, (2, n)),
    "zero-inflated": lambda rng, n: rng.lognormal(size=(2, n)) * (rng.random((2, n)) < 0.15),
    "binary": lambda rng, n: rng.random((2, n)) < [[0], [0.9]],
}
STATISTICS = ["mean", "median", "q0.95", "sd", "variance", "es0.9", "above2", "below1", "total5"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("data", GENERATORS)
def test_every_estimate_is_inside_its_interval(design, data):
    rng = np.random.default_rng(0)
    for statistic in [*STATISTICS, "ratio", lambda values, weights: weights @ values**2]:
        row_count = int(rng.choice([4, 6, 40] if design in ("clusters", "strata") else [2, 3, 40]))
        groups = GENERATORS[data](rng, row_count)
        if statistic == "ratio":
            groups = np.stack([groups, rng.integers(1, 4, groups.shape)], axis=-1)
        options = DESIGNS[design](row_count) | {"level": rng.choice([0.01, 0.5, 0.95, 0.999])}
        result = ur.compare(*groups, statistic, draws=100, rng=rng, **options)
        for name, row in get_rows(result).items():
            if not name.startswith(("P(B", "expected loss")):
                assert row["low"] <= row["estimate"] <= row["high"], (statistic, options, row)
        assert "nan" not in f"{result!r} {result.headline}"


def test_compare_accepts_dataframes_pickles_and_rejects_numpy_functions():
    frame = pd.DataFrame({"v": np.arange(30.0)})
    result = ur.compare(frame, frame + 1, statistic="q0.8", rng=0)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    with pytest.raises(TypeError, match="values, weights"):
        ur.compare(frame, frame, statistic=np.median)


def test_ratio_is_omitted_when_control_is_zero():
    assert "ratio" not in str(ur.compare([0] * 300, [0, 3.5] * 100, rng=0))
