"""The intervals of `estimate`, for one group and for many."""

import multiprocessing
import sys

import numpy as np
import pytest

import urnest as ur
from urnest.errors import InputError
from urnest.rules.species.pitman_yor import PitmanYorState

STATISTICS = "mean,median,q0.01,q0.9,sd,variance,above1,below1,es0.9,total1,total30"
GENERATORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(0, 2, size),
    "constant": lambda rng, size: np.full(size, 3.5),
    "ratings": lambda rng, size: rng.integers(1, 6, size),
    "zero-inflated": lambda rng, size: rng.exponential(size=size) * (np.arange(size) % 5 == 0),
    "tied": lambda rng, size: rng.choice([9.99, 19.99], size),
    "binary": lambda rng, size: np.zeros(size, bool),
    "yes-no": lambda rng, size: ["no"] * size,
    "labels": lambda rng, size: [f"label {k}" for k in rng.zipf(1.5, size)],
    "unique labels": lambda rng, size: [f"label {k}" for k in range(size)],
}


@pytest.mark.parametrize("size", [1, 2, 5, 200])
@pytest.mark.parametrize("name", GENERATORS)
def test_estimate_is_inside_its_interval(name, size):
    data = GENERATORS[name](np.random.default_rng(size), size)
    statistics = None if isinstance(data, list) else STATISTICS
    for level in (0.01, 0.5, 0.999):
        group = ur.estimate(data, statistics, level=level, draws=100, rng=0).groups[0]
        for row in filter(None, [*group.rows, group.next_range]):
            assert row.low <= row.estimate <= row.high, row


def test_angle_estimate_is_inside_its_interval():
    angles = np.random.default_rng(0).uniform(0, 360, 8)
    for row in ur.estimate(angles, support="degrees", level=0.1, rng=0).groups[0].rows:
        assert row.low <= row.estimate <= row.high


@pytest.mark.parametrize("exponent", [1.5, 4])
def test_label_intervals_match_the_full_posterior(exponent):
    labels = [str(k) for k in np.random.default_rng(0).zipf(exponent, 500)]
    group = ur.estimate(labels, rng=0).groups[0]
    posterior = group.posterior()
    for row, draws in [(group.rows[0], posterior.pmf("1")), (group.rows[-1], posterior.prob_new())]:
        # The difference of two sets of 4,000 draws has a standard error of 0.0035.
        assert (draws < row.low).mean() < 0.04
        assert (draws > row.high).mean() == pytest.approx(0.025, abs=0.015)


def test_many_labels_need_no_draws_for_each_label(monkeypatch):
    monkeypatch.setattr(PitmanYorState, "sample_posterior", None)
    rows = ur.estimate(np.arange(100_000), kind="labels", rng=0).groups[0].rows
    assert rows[-1].low > 0.99


def test_identifier_column_is_refused_as_groups():
    with pytest.raises(InputError, match=r"100,000 distinct values.*limit is 20,000"):
        ur.estimate(np.zeros(100_000), by=np.arange(100_000))


def test_integer_keys_give_the_same_intervals_as_floats():
    values = np.random.default_rng(0).normal(size=20)
    keys = np.arange(20) % 2
    expected = ur.estimate(values, by=keys, rng=0).to_dict()
    assert ur.estimate(values, by=keys * 1.0, rng=0).to_dict() == expected


def test_datetime_keys_are_named_as_datetimes():
    keys = np.array(["2020-01-01", "2020-01-02"] * 2, "datetime64[ns]")
    assert str(ur.estimate([1.0, 2, 3, 4], by=keys).groups[0].name) == "2020-01-01 00:00:00"


def test_tuple_is_a_column():
    assert (
        ur.estimate((1.5, 2.5, 3), rng=0).to_dict() == ur.estimate([1.5, 2.5, 3], rng=0).to_dict()
    )


def test_binary_codes_other_than_zero_and_one_get_proportions():
    row = ur.estimate([2, 5, 5], kind="binary").groups[0].rows[0]
    assert (row.statistic, row.estimate) == ("share of 5", pytest.approx(2.5 / 4))


def create_grouped_data(count):
    rng = np.random.default_rng(0)
    keys = rng.permutation(np.arange(count).repeat(rng.choice([20, 30, 45], count)))
    return rng.gamma(3, size=len(keys)) + keys, keys


def test_shared_random_numbers_preserve_each_group_interval():
    x, keys = create_grouped_data(120)
    x[(keys % 10 == 0) & (np.arange(len(x)) % 2 == 0)] = 0  # some groups have an atom
    groups = ur.estimate(x, "mean,q0.9", by=keys, rng=0).groups
    assert [(g.name, g.predictive.n) for g in groups] == list(enumerate(np.bincount(keys)))
    for group in groups[::5]:
        posterior = group.posterior()
        for row, draws in zip(group.rows, (posterior.mean(), posterior.quantile(0.9)), strict=True):
            # The difference of two sets of 4,000 draws has a standard error of 0.0035.
            assert (draws < row.low).mean() == pytest.approx(0.025, abs=0.015)
            assert (draws > row.high).mean() == pytest.approx(0.025, abs=0.015)


def test_equal_groups_have_independent_draws():
    x = np.tile(np.random.default_rng(0).normal(size=20), 101)
    first, second = ur.estimate(x, "mean", by=np.arange(101).repeat(20), rng=0).groups[:2]
    correlation = np.corrcoef(first.posterior().mean(), second.posterior().mean())[0, 1]
    assert abs(correlation) < 4 / np.sqrt(4000)


def test_worker_processes_preserve_results_and_propagate_errors(monkeypatch):
    x, keys = create_grouped_data(1000)
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("URNEST_THREADS", threads)
        results.append(ur.estimate(x, "mean,median", by=keys, draws=200, rng=0))
    assert results[0].to_dict() == results[1].to_dict()
    assert results[1].groups[-1].predictive.cdf(1002) == results[0].groups[-1].predictive.cdf(1002)
    with pytest.raises(ValueError, match="outside the support"):
        ur.estimate(x, by=keys, support=(None, 990), draws=200)


def test_binary_group_may_lack_one_label():
    result = ur.estimate(["won", "lost", "won", "won"], kind="binary", by=list("aabb"), rng=0)
    assert result.groups[1].predictive.pmf("lost") == pytest.approx(1 / 6)


def estimate_many_groups():
    x = np.random.default_rng(0).random(2000) < 0.5
    return len(ur.estimate(x, by=np.arange(2000) // 2, draws=10, rng=0).groups)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parallel_estimate_works_after_fork(monkeypatch):
    monkeypatch.setenv("URNEST_THREADS", "2")
    estimate_many_groups()
    child = multiprocessing.get_context("fork").Process(target=estimate_many_groups)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    assert code == 0
