"""`plan_sample_size` against closed forms, and `urnest plan`."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import stats

import urnest as ur
from urnest.analyses.compare.sequential import compute_critical_value
from urnest.cli.main import main

Z_SQUARED = (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) ** 2
NORMAL = np.random.default_rng(0).normal(10, 2, 20_000)
SMALL = NORMAL[:500]


def test_mean_matches_closed_form():
    expected = 2 * Z_SQUARED * SMALL.var(ddof=1) / (0.02 * SMALL.mean()) ** 2
    plan = ur.plan_sample_size(SMALL, relative_effect=0.02)
    assert int(plan) == plan.total_size / 2 == np.ceil(expected)
    assert int(ur.plan_sample_size(SMALL, absolute_effect=-0.02 * SMALL.mean())) == int(plan)
    # For normal data, log(variance / mean²) has variance (2 + 4 cv²) / n.
    margin = np.log(plan.size_interval[1] / plan.group_size)
    assert margin == pytest.approx(1.96 * np.sqrt(2.16 / 500), rel=0.2)


def test_rate_uses_the_variance_under_the_alternative():
    expected = Z_SQUARED * (0.05 * 0.95 + 0.075 * 0.925) / 0.025**2
    plans = [
        ur.plan_sample_size(500, 0.5, trials=10_000),
        ur.plan_sample_size([False, True], 0.5, counts=[9500, 500]),
        ur.plan_sample_size(np.arange(10_000), 0.5, statistic="below500"),
    ]
    assert [int(plan) for plan in plans] == pytest.approx([expected] * 3, abs=1.5)


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("distribution", [stats.norm(10, 2), stats.lognorm(1)])
def test_quantile_matches_closed_form(distribution, level):
    quantile = distribution.ppf(level)
    variance = level * (1 - level) / distribution.pdf(quantile) ** 2
    pilot = distribution.rvs(20_000, random_state=1)
    plan = ur.plan_sample_size(pilot, 0.02, statistic=f"q{level}", rng=0)
    assert int(plan) == pytest.approx(2 * Z_SQUARED * variance / (0.02 * quantile) ** 2, rel=0.1)


def test_median_of_rounded_values_matches_closed_form():
    plan = ur.plan_sample_size((5 * NORMAL).round(), absolute_effect=2, statistic="median", rng=0)
    assert int(plan) == pytest.approx(2 * Z_SQUARED * 100 * np.pi / 2 / 4, rel=0.1)


def test_heap_at_the_median_does_not_shrink_the_size():
    pilot = np.append(NORMAL, np.full(200, 10.0))
    plan = ur.plan_sample_size(pilot, absolute_effect=0.5, statistic="median", rng=0)
    assert int(plan) == pytest.approx(2 * Z_SQUARED * 4 * np.pi / 2 / 0.25, rel=0.15)


def test_sd_matches_closed_form():
    plan = ur.plan_sample_size(NORMAL, 0.05, statistic="sd")
    assert int(plan) == pytest.approx(Z_SQUARED / np.log(1.05) ** 2, rel=0.05)


@pytest.mark.parametrize(
    ("name", "columns", "function"),
    [
        ("mean", 0, lambda x, w: w @ x),
        ("ratio", [0, 1], lambda x, w: (w @ x[:, 0]) / (w @ x[:, 1])),
    ],
)
def test_function_matches_named_statistic(name, columns, function):
    pilot = SMALL.reshape(-1, 2)[:, columns]
    expected = int(ur.plan_sample_size(pilot, 0.01, statistic=name))
    observed = int(ur.plan_sample_size(pilot, 0.01, statistic=function, rng=0))
    assert observed == pytest.approx(expected, rel=0.08)


def test_expected_shortfall_matches_the_bootstrap():
    variance = 2000 * ur.bootstrap(NORMAL[:2000], 2000, 0).expected_shortfall(0.9).std() ** 2
    plan = ur.plan_sample_size(NORMAL[:2000], absolute_effect=0.1, statistic="es0.9")
    assert int(plan) == pytest.approx(2 * Z_SQUARED * variance / 0.01, rel=0.12)


def test_sizes_count_clusters():
    plan = ur.plan_sample_size(SMALL.repeat(4), 0.02, clusters=np.arange(500).repeat(4))
    assert (int(plan), plan.unit) == (int(ur.plan_sample_size(SMALL, 0.02)), "cluster")


def test_allocation_and_sequential_scale_the_size():
    size = int(ur.plan_sample_size(SMALL, 0.002))
    unequal = ur.plan_sample_size(SMALL, 0.002, allocation="9:1")
    assert list(unequal.group_sizes.values()) == pytest.approx([5 * size, 5 * size / 9], rel=1e-4)
    three = ur.plan_sample_size(SMALL, 0.002, allocation={"a": 1, "b": 1, "c": 1})
    assert three.group_sizes == {"a": size, "b": size, "c": size}
    plan = ur.plan_sample_size(SMALL, 0.002, sequential=True)
    z_score = compute_critical_value(plan.total_size, plan.total_size, 0.95) + stats.norm.ppf(0.8)
    assert int(plan) == pytest.approx(size * z_score**2 / Z_SQUARED, rel=1e-4)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0.1, 0.2, -0.3], {}, "the mean of 'x' is 0"),
        ([3, 3, 3], {}, "'x' is constant"),
        ([], {}, "empty"),
        ([1, None], {}, "'x'.*missing"),
        ([0, 1, 1], {"relative_effect": 0.6}, "'x' from 0.6667 to 1.067"),
        ([1, 2, 3, 4, 4, 5] * 20, {"statistic": "q0.6"}, "'x' is on an atom"),
        ([1, 2, 4], {"statistic": "below9"}, "no sampling variance"),
        ([1, 2, 4], {"statistic": "sd", "relative_effect": -1}, "must stay positive"),
        ([1, 2], {"statistic": "total30"}, "plan for the mean"),
        ([1, 2], {"statistic": "ratio"}, "takes two columns"),
        ([1, 2], {"absolute_effect": 1}, "exactly one"),
        ([1, 2], {"relative_effect": 0}, "relative_effect is 0"),
        ([1, 2], {"relative_effect": 1e-200}, "needs more than"),
        ([10, 20], {"relative_effect": 1e308}, "overflows"),
        ([1, 2], {"power": 0.01}, "power is 0.01"),
        ([1, 2], {"allocation": "1"}, "at least 2 groups"),
    ],
)
def test_invalid_input_is_refused(values, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.plan_sample_size(
            pl.Series("x", values, pl.Float64), **({"relative_effect": 0.05} | options)
        )


def test_command_plans_a_ratio_and_writes_a_report(tmp_path):
    table = pl.DataFrame(SMALL.reshape(-1, 2), ["revenue", "orders"])
    table.write_csv(tmp_path / "pilot.csv")
    arguments = ["plan", str(tmp_path / "pilot.csv"), "-c", "revenue", "--per", "orders", "--json"]
    report = tmp_path / "plan.html"
    result = CliRunner().invoke(main, [*arguments, "--relative-effect=0.05", f"--report={report}"])
    assert json.loads(result.output) == ur.plan_sample_size(table, 0.05, 0.8, "ratio").to_dict()
    assert "ratio of revenue per orders" in report.read_text(encoding="utf-8")
    result = CliRunner().invoke(main, arguments)
    assert isinstance(result.exception, SystemExit)
    assert "--relative-effect" in result.output
