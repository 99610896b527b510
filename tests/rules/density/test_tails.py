"""The unseen tail, the calibration of small samples, and the positivity of positive data."""

import numpy as np
import pytest
from scipy import integrate, stats

import urnest as ur
from urnest.rules.density.tails import estimate_unseen_tail


def create_quantile_sample(distribution, size):
    return distribution.ppf((np.arange(size) + 0.5) / size)


def count_unseen(distribution, direction=1):
    values = create_quantile_sample(distribution, 2000)
    return estimate_unseen_tail(values, np.ones(2000), direction).count_beyond(np.zeros(1))[0]


def compute_coverage(distribution, size, statistic, truth, trial_count):
    samples = distribution.rvs((trial_count, size), random_state=size)
    intervals = [
        statistic(ur.fit(sample).posterior(500, rng=seed)).interval()
        for seed, sample in enumerate(samples)
    ]
    return np.mean([low <= truth <= high for low, high in intervals])


def test_unseen_tail_has_weight_only_where_the_sample_is_heavy():
    assert count_unseen(stats.pareto(1.5)) > 0.1
    assert count_unseen(stats.pareto(1.5), direction=-1) < 0.005
    assert count_unseen(stats.norm()) < 0.005


def test_intensity_and_atoms_agree_with_the_counts():
    tail = estimate_unseen_tail(create_quantile_sample(stats.lognorm(1), 30), np.ones(30), 1, 40.0)
    total, beyond_limit = tail.count_beyond(np.array([0.0, 40.0]))
    integral, _ = integrate.quad(lambda x: tail.compute_intensity(np.array([x]))[0], 0, 40)
    values, pseudo_counts = tail.discretize(12)
    assert beyond_limit == 0
    assert integral == pytest.approx(total) == pseudo_counts.sum()
    assert tail.extreme < values.min() < values.max() < tail.extreme + 40


def test_upper_limit_of_the_mean_shows_an_infinite_variance():
    sample = create_quantile_sample(stats.pareto(1.2), 200)
    low, high = ur.fit(sample).posterior(rng=0).mean().interval()
    assert high > stats.pareto(1.2).mean() > sample.mean() + 1.96 * stats.sem(sample)
    assert high - sample.mean() > 3 * (sample.mean() - low)


def test_large_normal_sample_keeps_the_classical_intervals():
    sample = create_quantile_sample(stats.norm(), 2000)
    posterior = ur.fit(sample).posterior(rng=0)
    assert np.ptp(posterior.mean().interval()) == pytest.approx(3.92 / 2000**0.5, rel=0.1)
    assert np.ptp(posterior.std().interval()) == pytest.approx(3.92 / 4000**0.5, rel=0.1)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_mean_of_a_tiny_normal_sample_is_covered(size):
    assert compute_coverage(stats.norm(), size, ur.Posterior.mean, 0, 300) >= 0.9


def test_standard_deviation_of_skewed_data_is_covered():
    distribution = stats.lognorm(1.3)
    assert compute_coverage(distribution, 30, ur.Posterior.std, distribution.std(), 200) >= 0.88


@pytest.mark.parametrize("size", [5, 30, 400])
@pytest.mark.parametrize("distribution", [stats.lognorm(1), stats.expon(), stats.norm(170, 10)])
def test_positive_data_have_positive_results(distribution, size):
    sample = distribution.rvs(size, random_state=1)
    predictive = ur.fit(sample)
    posterior = predictive.posterior(rng=0)
    assert predictive.cdf(0) == 0
    assert posterior.quantile(0.001).interval()[0] >= 0
    low, high = posterior.expect(np.log).interval()
    assert low < np.log(sample).mean() < high


def test_two_close_positive_values_have_a_positive_interval():
    assert ur.fit([100.5, 130.2]).posterior(rng=0).mean().interval()[0] > 0


def test_negative_value_lifts_the_learned_bound():
    predictive = ur.fit(stats.gamma(3).rvs(100, random_state=0))
    assert np.isfinite(predictive.logpdf(-1.0))
    assert np.isfinite(predictive.observe(-1.0))
    assert predictive.cdf(0) > 0.002


def test_small_groups_share_the_sign_of_the_column():
    values = stats.lognorm(1).rvs(40, random_state=0)
    result = ur.estimate(values, by=np.arange(40) // 2, statistics="mean", draws=500, rng=0)
    assert min(interval.low for group in result.groups for interval in group.intervals) >= 0


def test_unseen_tail_does_not_dominate_the_estimate_of_the_mean():
    result = ur.estimate([100.5, 130.5], "mean", counts=[2, 1], rng=0)
    assert result.groups[0].rows[0].estimate == pytest.approx(110.5)
    assert ur.fit([2.5] * 6).mean() == pytest.approx(2.5, rel=0.02)
