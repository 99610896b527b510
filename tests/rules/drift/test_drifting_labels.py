"""`DriftingLabels` follows changing proportions, whatever the batching of its data."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.random import default_rng

import urnest as ur


def test_binary_proportion_drifts():
    predictive = ur.fit([False] * 500 + [True] * 20, half_life=20)
    assert predictive.posterior(rng=0).mean().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("size", [20, 200])
def test_interval_without_events_matches_stationary_rule(size):
    predictives = [ur.fit([False] * size), ur.fit([False] * size, half_life=10_000)]
    stationary, drifting = (p.posterior(20_000, 0).mean().interval()[1] for p in predictives)
    assert drifting == pytest.approx(stationary, rel=0.15)


def test_recurring_rare_labels_raise_no_extra_alarms():
    labels = default_rng(0).zipf(2, 20_000)
    tails = ur.fit(labels[:50], kind="labels", half_life="auto").monitor(labels[50:])[0]
    assert np.mean(tails < 0.001) < 0.0015


@pytest.mark.parametrize("half_life", [20, 100, "auto"])
def test_false_alarm_rate_is_nominal(half_life):
    labels = default_rng(0).geometric(0.2, 60_000)
    tails = ur.DriftingLabels(half_life).fit().monitor(labels)[0][20:]
    assert 0.01 / 1.5 < np.mean(tails < 0.01) < 0.015
    assert np.mean(tails < 0.001) < 0.0015


@pytest.mark.parametrize("half_life", [3, "auto"])
def test_tails_do_not_depend_on_batching(half_life):
    labels = default_rng(0).zipf(1.7, 1500)
    batched, sequential = (ur.DriftingLabels(half_life).fit() for _ in range(2))
    expected = [sequential.monitor([label])[0][0] for label in labels]
    np.testing.assert_allclose(batched.monitor(labels)[0], expected, rtol=1e-9)


def test_pruning_does_not_depend_on_batching():
    labels = default_rng(0).zipf(1.3, 40_000)
    batched, sequential = (ur.DriftingLabels(30).fit() for _ in range(2))
    expected = [sequential.observe(label) for label in labels.tolist()]
    np.testing.assert_allclose(batched.observe(labels), expected)
    assert math.fsum(batched.pmf(np.unique(labels))) + batched.prob_new() == pytest.approx(1)


def test_unknown_label_in_later_chunk_changes_nothing():
    predictive = ur.DriftingLabels(30, labels=["a", "b"]).fit(["a", "b", "b"])
    expected = predictive.copy()
    with pytest.raises(ur.InputError, match="not one of the labels"):
        predictive.update(["a"] * 40_000 + ["c"])
    assert predictive.observe("a") == expected.observe("a")


def sample_zipf(label_count, new_fraction, size=100_000):
    rng = default_rng(0)
    masses = 1 / np.arange(1, label_count + 1)
    labels = rng.choice(label_count, size, p=masses / masses.sum())
    return np.where(rng.random(size) < new_fraction, label_count + np.arange(size), labels)


@pytest.mark.parametrize("half_life", [20, "auto"])
@pytest.mark.parametrize(
    ("label_count", "new_fraction"), [(10, 0.05), (1000, 0), (1000, 0.05), (100_000, 0)]
)
def test_alarm_rate_is_nominal_with_rare_and_new_labels(half_life, label_count, new_fraction):
    tails = ur.DriftingLabels(half_life).fit().monitor(sample_zipf(label_count, new_fraction))[0]
    for rate in (0.05, 0.01):
        assert np.mean(tails < rate) == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("half_life", [20, "auto"])
def test_common_labels_never_alarm(half_life):
    tails = ur.DriftingLabels(half_life).fit().monitor(default_rng(0).integers(0, 10, 20_000))[0]
    assert tails.min() > 0.01


@pytest.mark.parametrize("size", [150, 400])
@pytest.mark.parametrize("labels", [None, ["no", "yes"]])
def test_first_rare_label_alarms(labels, size):
    predictive = ur.DriftingLabels(labels=labels).fit(["no"] * size)
    assert predictive.monitor(["yes"])[0][0] < 0.005


def test_single_observations_train_the_tail_probability():
    labels = sample_zipf(100, 0.02, 2000)
    batched = ur.DriftingLabels().fit(labels[:1500])
    sequential = ur.DriftingLabels().fit()
    for label in labels[:1500].tolist():
        sequential.observe(label)
    np.testing.assert_allclose(*(p.monitor(labels[1500:])[0] for p in (batched, sequential)))


def test_saved_state_continues_with_equal_tails(tmp_path):
    labels = sample_zipf(100, 0.02, 2000)
    predictive = ur.DriftingLabels().fit(labels[:1500])
    predictive.save(tmp_path / "labels.urn")
    loaded = ur.load(tmp_path / "labels.urn")
    np.testing.assert_array_equal(*(p.monitor(labels[1500:])[0] for p in (predictive, loaded)))


def test_state_saved_without_histogram_keeps_the_alarm_rate():
    labels = sample_zipf(1000, 0.02, 40_000)
    predictive = ur.DriftingLabels().fit(labels[:30_000])
    saved = predictive.state.get_state()
    saved = {key: value for key, value in saved.items() if not key.startswith("histogram")}
    restored = ur.DriftingLabels().fit()
    restored.state.n = predictive.n
    restored.state.set_state(saved)
    tails = restored.monitor(labels[30_000:])[0]
    assert np.mean(tails < 0.01) == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize(
    "clone", [lambda p: p.copy(), copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_copy_shares_no_memory_after_single_observations(clone):
    predictive = ur.DriftingLabels(30).fit(["a", "b"])
    predictive.observe("a")
    duplicate = clone(predictive)
    scores = [duplicate.observe(label) for label in "aabacdefa"]
    assert [predictive.observe(label) for label in "aabacdefa"] == scores
