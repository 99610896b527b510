"""The corrections of `compare` for small samples, rare events and sparse tails."""

import numpy as np
import pytest
from helpers import assert_moments
from scipy import stats

import urnest as ur


@pytest.mark.parametrize(
    ("statistic", "size", "options"),
    [
        ("q0.99", 30, {}),
        ("es0.99", 100, {}),
        ("above8", 100, {}),
        ("mean", 30, {"strata": [np.arange(30) // 2] * 2}),
    ],
)
def test_false_positive_rate_is_bounded_for_sparse_tails_and_small_strata(statistic, size, options):
    rng = np.random.default_rng(0)
    rejection_count = 0
    for _ in range(150):
        groups = rng.normal(size=(2, size)) if options else rng.lognormal(size=(2, size))
        result = ur.compare(*groups, statistic=statistic, draws=200, rng=0, **options)
        low, high = result.difference.interval()
        rejection_count += not low <= 0 <= high
    assert rejection_count <= 18  # 7% and two and a half standard errors


def test_group_without_events_has_positive_interval_width():
    events = np.c_[np.arange(50) < 3, np.full(50, 3)]
    results = [
        ur.compare(events * [0, 1], events, statistic="ratio", rng=0),
        ur.compare([0] * 30, [12.5, 20] * 20, rng=0),
        ur.compare(np.arange(50), np.arange(50), statistic="above99", rng=0),
    ]
    for result in results:
        assert result.statistics["A"].interval()[1] > 1e-3
    assert 0.9 < results[0].prob_better < 0.99


def test_binary_strata_of_two_have_binomial_variance():
    groups = np.random.default_rng(0).random((2, 400)) < 0.5
    strata = [np.arange(400) // 2] * 2
    result = ur.compare(*groups, strata=strata, draws=1000, rng=0)
    assert result.difference.std() == pytest.approx(np.sqrt(2 * 0.25 / 400), rel=0.1)


def test_pairs_detect_shift_with_zeros_and_sparse_tails():
    rng = np.random.default_rng(0)
    x = rng.lognormal(3, 1, 60) * (rng.random(60) < 0.4)
    assert ur.compare(x, x + 2 * (x > 0), paired=True, rng=0).difference.interval()[0] > 0.3
    x = rng.normal(50, 10, 25)
    assert ur.compare(x, x + 3, "q0.9", paired=True, rng=0).difference.median() == pytest.approx(3)


@pytest.mark.parametrize(
    ("statistic", "event_probability"), [("mean", 0.3), ("mean", 0.05), ("q0.99", 1)]
)
def test_distant_third_group_changes_no_other_comparison(statistic, event_probability):
    rng = np.random.default_rng(0)
    groups = [
        (rng.random(100) < event_probability) * rng.normal(mean, 1, 100) for mean in (10, 20, 1e4)
    ]
    two = ur.compare(*groups[:2], statistic, rng=0).difference
    three = ur.compare(*groups, statistic, rng=0).difference[:, 0]
    np.testing.assert_allclose(three.interval(), two.interval(), atol=0.3 * two.std())


def test_compare_detects_shift_with_sparse_tail():
    a, b = np.random.default_rng(0).normal([[100], [200]], 1, (2, 1000))
    assert ur.compare(a, b, "q0.999", rng=0).difference.interval()[0] > 80


def test_ratio_ignores_row_order_and_varies_without_events():
    rows = np.c_[np.arange(100) % 3 == 1, np.r_[5000, np.full(99, 10)]]
    intervals = [
        ur.compare(a, rows[1:], "ratio", rng=0).statistics["B"].interval()
        for a in (rows, rows[::-1])
    ]
    np.testing.assert_allclose(*intervals, rtol=0.05)
    assert ur.compare(rows * [0, 1], rows * [0, 1], "ratio", rng=0).difference.std() > 0


def test_data_without_events_get_jeffreys_posterior():
    result = ur.compare([0] * 20, [False] * 20, rng=0)
    assert_moments(result.difference, 0, 2 * stats.beta(0.5, 20.5).var())
    low, high = ur.compare([0] * 20, [0] * 18 + [12.5, 40], rng=0).statistics["A"].interval()
    assert high - low > 1


def test_false_positive_rate_is_nominal_for_small_groups():
    rng = np.random.default_rng(0)
    intervals = np.array(
        [
            ur.compare(*rng.normal(size=(2, 12)), draws=500, rng=rng).difference.interval()
            for _ in range(1000)
        ]
    )
    assert 0.025 < np.mean(intervals.prod(axis=1) > 0) < 0.075


def simulate_intervals(statistic, sizes, factor=1.0, **options):
    rng = np.random.default_rng(0)
    intervals = []
    for _ in range(150):
        a, b = (rng.lognormal(size=size) for size in sizes)
        result = ur.compare(a, factor * b, statistic, draws=400, rng=rng, **options)
        intervals.append(result.difference.interval())
    return intervals


def compute_miss_rate(intervals, true_difference=0.0):
    return np.mean([not low <= true_difference <= high for low, high in intervals])


@pytest.mark.parametrize(
    ("statistic", "sizes", "options"),
    [
        ("sd", (30, 30), {}),
        ("sd", (30, 30), {"paired": True}),
        ("sd", (30, 1000), {}),
        ("mean", (30, 1000), {}),
    ],
)
def test_false_positive_rate_is_bounded_for_skewed_data(statistic, sizes, options):
    assert compute_miss_rate(simulate_intervals(statistic, sizes, **options)) <= 0.08


def test_interval_covers_and_detects_scale_effect():
    intervals = simulate_intervals("mean", (30, 1000), 2.5)
    assert compute_miss_rate(intervals, 1.5 * np.exp(0.5)) <= 0.08
    assert compute_miss_rate(intervals) > 0.75


def test_tail_atoms_respect_zero_and_tied_extremes():
    a, b = np.minimum(np.random.default_rng(0).lognormal([[2], [3]], 1, (2, 40)), 45)
    for posterior in ur.compare(a, b, rng=0).posteriors.values():
        assert not posterior.cdf(0).values.any()
        assert not posterior.ccdf(45).values.any()


def test_function_gets_only_values_in_range_of_data():
    a, b = np.random.default_rng(0).beta(1, 3, (2, 20))
    result = ur.compare(a, b, lambda values, weights: weights @ np.log1p(-values), draws=200, rng=0)
    assert np.isfinite(result.difference.values).all()


def test_variation_between_strata_does_not_widen_interval():
    strata = np.arange(100) % 2
    a, b = np.random.default_rng(0).normal(1000 * strata, 1, (2, 100))
    assert ur.compare(a, b, strata=[strata] * 2, rng=0).difference.std() < 0.2
