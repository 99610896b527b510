"""The three-parameter Indian buffet process."""

import math

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.rules.species.richness.poisson_jit import compute_poisson_quantiles

UNITS = [{"a", "b"}, {"a"}, set(), {"a", "c", "d"}, {"b", "e"}]


def test_score_follows_the_predictive_rule():
    predictive = ur.FeatureSampling(2, 1.5, 0.5).fit(UNITS[:2])
    new_mean = 2 * (2 * 3) / (2.5 * 3.5)
    old_mass = 1.5 / 3.5 * (1 - 0.5 / 3.5) * math.exp(-new_mean)
    assert predictive.pmf({"a"}) == pytest.approx(old_mass)
    assert predictive.log_score({"a", "x", "y"}) == pytest.approx(math.log(old_mass * new_mean**2))


@pytest.mark.parametrize("parameters", [(2, 1, 0), (3, -0.2, 0.6), (0.5, 4, 0.3)])
def test_merge_equals_sequential_updates_in_any_order(parameters):
    rule = ur.FeatureSampling(*parameters)
    merged = ur.merge([rule.fit(UNITS[3:]), rule.fit(UNITS[:3], counts=[2, 1, 1])])
    assert merged.log_evidence == pytest.approx(rule.fit().observe([*UNITS, UNITS[0]]).sum())
    assert merged.inclusion_probability("a") == pytest.approx(
        (4 - rule.discount) / (6 + rule.concentration)
    )


def test_expected_new_species_matches_simulated_paths():
    predictive = ur.FeatureSampling(3, 1, 0.4).fit(UNITS)
    paths = predictive.simulate(6, 500, rng=0)
    new_counts = [len(set().union(*path) - set("abcde")) for path in paths]
    assert np.mean(new_counts) == pytest.approx(predictive.expected_new_species(6), rel=0.06)


@pytest.mark.parametrize("data", [["a", "b"], "ab", [["a", None]], [[["a"]]], np.eye(2)])
def test_values_that_are_not_sets_of_labels_are_refused(data):
    with pytest.raises((ur.InputError, ur.InputTypeError)):
        ur.FeatureSampling(1).fit(data)


def test_poisson_quantiles_match_scipy():
    levels = (np.arange(2000) + 0.5) / 2000
    means = np.tile([1e-3, 2, 39, 41, 1e4], (2000, 1))
    errors = compute_poisson_quantiles(levels, means) - stats.poisson.ppf(levels[:, None], means)
    assert not errors[:, :3].any()
    assert np.abs(errors).mean(axis=0).max() < 0.02
