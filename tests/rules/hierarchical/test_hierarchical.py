import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.errors import InputError
from urnest.numerics.random import RandomKey


def simulate_groups(effects, seed=0, size=6):
    groups = np.arange(len(effects)).repeat(size)
    return effects[groups] + np.random.default_rng(seed).normal(size=len(groups)), groups


def test_normal_groups_get_linear_shrinkage_and_calibrated_intervals():
    effects = np.random.default_rng(1).normal(0, 0.5, 600)
    values, groups = simulate_groups(effects)
    state = ur.Hierarchical().fit(values, groups=groups).state
    oracle = 0.25 / (0.25 + 1 / 6) * values.reshape(-1, 6).mean(axis=1)
    errors = [np.mean((means - effects) ** 2) for means in (state.compute_group_means(), oracle)]
    assert errors[0] < 1.04 * errors[1]
    low, high = np.quantile(state.sample_group_means(500, RandomKey(0)), [0.025, 0.975], axis=0)
    assert 0.92 < ((low < effects) & (effects < high)).mean() < 0.98


def test_bimodal_effects_halve_the_error_of_linear_shrinkage():
    effects = np.tile([-1.0, 1.0], 200)
    values, groups = simulate_groups(effects)
    means = ur.Hierarchical().fit(values, groups=groups).state.compute_group_means()
    assert np.mean((means - effects) ** 2) < 0.5 / 7  # the oracle linear rule's error is 1 / 7


def test_distant_groups_keep_their_own_location_and_scale():
    effects = np.random.default_rng(1).normal(0, 300, 30)
    values, groups = simulate_groups(effects, size=8)
    predictive = ur.Hierarchical().fit(values, groups=groups)
    raw_means = values.reshape(-1, 8).mean(axis=1)
    np.testing.assert_allclose(predictive.state.compute_group_means(), raw_means, atol=0.1)
    low, median, high = predictive.given(group=3).icdf([0.025, 0.5, 0.975])
    assert median == pytest.approx(raw_means[3], abs=0.3)
    assert 2 < high - low < 8


def test_small_group_borrows_the_skewed_shape_and_the_atom():
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(5)
    values = rng.lognormal(rng.normal(0, 0.3, 200)[groups]) * (rng.random(1000) < 0.6)
    group = ur.Hierarchical().fit(values, groups=groups).given(group=7)
    assert 0.25 < group.pmf(0) < 0.55
    assert group.cdf(-1e-9) == 0
    assert group.icdf(0.99) > 5 * group.icdf(0.6)


def test_large_group_gets_its_own_shape():
    rng = np.random.default_rng(0)
    values, groups = simulate_groups(rng.normal(0, 0.5, 800))
    own = rng.choice([-2.0, 2.0], 2000) + rng.normal(0, 0.2, 2000)
    predictive = ur.Hierarchical().fit([*values, *own], groups=[*groups, *[-1] * 2000])
    assert np.diff(predictive.given(group=-1).cdf([-1, 1])) < 0.05
    low, high = predictive.given(group=-1).posterior(500, rng=0).mean().interval()
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(own), rel=0.25)


def test_new_group_has_the_spread_of_all_groups():
    effects = np.random.default_rng(1).normal(0, 2, 300)
    values, groups = simulate_groups(effects)
    predictive = ur.Hierarchical().fit(values, groups=groups)
    levels = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(predictive.icdf(levels), np.quantile(values, levels), atol=0.3)
    assert predictive.given(group="unseen").mean() == predictive.mean()
    assert predictive.posterior(1000, rng=0).mean().std() == pytest.approx(effects.std(), rel=0.15)


def test_posterior_mean_of_a_group_matches_the_joint_draws():
    values, groups = simulate_groups(np.random.default_rng(1).normal(0, 0.5, 60))
    predictive = ur.Hierarchical().fit(np.exp(values / 2), groups=groups)
    own = predictive.given(group=4).posterior(2000, rng=0).mean()
    joint = predictive.state.sample_group_means(2000, RandomKey(0))[:, 4]
    assert own.mean() == pytest.approx(joint.mean(), abs=0.2 * joint.std())
    assert own.std() == pytest.approx(joint.std(), rel=0.2)


def test_row_order_and_counts_do_not_change_the_fit():
    values, groups = simulate_groups(np.arange(8.0))
    order = np.random.default_rng(0).permutation(48)
    first, second = (
        ur.Hierarchical().fit(values[rows], groups=groups[rows]) for rows in (slice(None), order)
    )
    assert first.state.compute_group_means().tolist() == second.state.compute_group_means().tolist()
    counted = ur.Hierarchical().fit(values, groups=groups, counts=np.full(48, 2))
    repeated = ur.Hierarchical().fit(values.repeat(2), groups=groups.repeat(2))
    assert counted.given(group=2).mean() == pytest.approx(repeated.given(group=2).mean())


def test_update_moves_only_its_group_until_the_next_refit(tmp_path):
    values, groups = simulate_groups(np.random.default_rng(1).normal(size=40))
    predictive = ur.Hierarchical().fit(values, groups=groups)
    snapshot = predictive.given(group=0)
    other_mean = predictive.given(group=1).mean()
    predictive.update([2.5, 2.0, 3.0, -2.0], groups=[0, 0, 0, "new"])
    assert predictive.given(group=0).mean() > snapshot.mean() + 0.3
    assert predictive.given(group="new").mean() < -0.5
    assert predictive.given(group=1).mean() == other_mean
    predictive.save(tmp_path / "saved.urn")
    loaded = ur.load(tmp_path / "saved.urn")
    np.testing.assert_allclose(loaded.compute_group_means(), predictive.compute_group_means())


def test_invalid_update_changes_nothing():
    predictive = ur.Hierarchical(ur.Counts()).fit([1, 2, 0, 5, 4, 3], groups=list("aaabbb"))
    with pytest.raises(InputError):
        predictive.update([1, -1], groups=["c", "c"])
    with pytest.raises(InputError, match="needs groups="):
        predictive.update(1)
    assert (predictive.n, predictive.keys) == (6, ["a", "b"])


def test_labels_learn_their_concentration():
    rng = np.random.default_rng(0)
    rates = rng.beta(3, 7, 400)
    outcomes = rng.random((400, 12)) < rates[:, None]
    rule = ur.Hierarchical(ur.Dirichlet({False: 0.5, True: 0.5}, 1))
    predictive = rule.fit(outcomes.ravel(), groups=np.arange(400).repeat(12))
    assert predictive.parameters["concentration"] == pytest.approx(10, rel=0.3)
    expected = stats.beta(3 + outcomes[0].sum(), 7 + 12 - outcomes[0].sum())
    assert predictive.given(group=0).pmf(True) == pytest.approx(expected.mean(), abs=0.02)
    draws = predictive.given(group=0).posterior(rng=0).pmf(True)
    assert draws.std() == pytest.approx(expected.std(), rel=0.1)


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        ([1.0, 2.5, 4.0], "aaa"),
        ([1.0, 2.5, 4.0], "abc"),
        ([1.0, 2.5, 1.0, 2.5], "aabb"),
        ([3.0, 3.0, 3.0, 3.0], "aabb"),
        ([1.0, 1.0, 4.0, 4.0], "aabb"),
        ([2.0], "a"),
    ],
)
def test_degenerate_designs_give_means_within_the_data(values, groups):
    predictive = ur.Hierarchical().fit(values, groups=list(groups))
    means = predictive.state.compute_group_means()
    assert ((means > min(values) - 0.05) & (means < max(values) + 0.05)).all()
    low, high = predictive.given(group="a").posterior(200, rng=0).mean().interval()
    assert low - 0.05 <= means[0] <= high + 0.05
