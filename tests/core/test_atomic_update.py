"""An update that raises leaves the predictive unchanged."""

import warnings

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from examples import EXAMPLES

COIN = {0: 0.5, 1: 0.5}


def assert_same_state(predictive, expected, values):
    """Both score `values` alike, now and while they learn them."""
    assert (predictive.n, predictive.log_evidence) == (expected.n, expected.log_evidence)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        np.testing.assert_array_equal(predictive.observe(values), expected.observe(values))
    np.testing.assert_array_equal(predictive.log_score(values), expected.log_score(values))


@pytest.mark.parametrize("name", EXAMPLES)
def test_rejected_batch_changes_nothing(name):
    rule, data = EXAMPLES[name]
    data = list(rule.fit().simulate(6, rng=0)[0] if data is None else data)
    predictive = rule.fit(data)
    rejected_count = 0
    for invalid in (np.nan, np.inf, -1e9, 0.123, "unknown", {}):
        if np.ndim(data[0]):
            invalid = [invalid] * len(data[0])
        for method in ("update", "observe"):
            candidate = predictive.copy()
            try:
                with warnings.catch_warnings(action="error"):
                    getattr(candidate, method)([*data[:3], invalid])
            except ur.InputError, ur.InputTypeError, Warning:
                rejected_count += 1
                assert_same_state(candidate, predictive.copy(), data[:3])
    assert rejected_count


@pytest.mark.parametrize("method", ["update", "observe"])
@pytest.mark.parametrize(
    ("rule", "data", "batch"),
    [
        (ur.Urn(COIN, [0.0, 0.5]), [0], [1]),
        (ur.Urn(COIN, [0.5, 0.0, 0.5]), [0], [0, 0, 1]),
        (ur.Urn(stats.norm(), [0.5, 0.0, 0.5]), [0.1], [0.2, 0.3, 0.4]),
        (ur.Urn(ur.Unseen(), ur.Forgetting(keep=0)), ["a"], ["a", "b", "c"]),
        (ur.Urn(COIN, lambda p: 0.0), [0], [0, 1]),
        (ur.Refining(stats.uniform(), [0.0, 0.5], depth=4), [0.1], [0.2, 0.9]),
        (ur.Refining(stats.uniform(), [0.0, 0.5], depth=3), [0.1], [0.2, 0.2, 0.2, 0.9]),
        (ur.Refining(stats.uniform(), [0.0, 0.5], depth=1), [0.1], [0.2, 0.9]),
        (ur.MeasureUrn(COIN, weights=[1.0]), [0], [0, 1]),
        (ur.Metropolis(COIN, lambda p, y, z: 0.0), [0], [0, 1]),
        (ur.Custom(lambda history: {0: 1.0, 1: 0.0}), [0], [0, 1]),
        (ur.Average([ur.Dirichlet(COIN, 1), ur.Urn(COIN, [0.0, 0.5])]), [0], [0, 1]),
    ],
)
def test_zero_probability_warning_as_error_changes_nothing(rule, data, batch, method):
    predictive = rule.fit(data)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="zero"):
        getattr(predictive, method)(batch)
    assert_same_state(predictive, rule.fit(data), batch[::-1])


def test_failure_in_a_later_grid_member_changes_nothing():
    remaining_calls = [np.inf]

    def reinforce(value):
        remaining_calls[0] -= 1
        if remaining_calls[0] < 0:
            raise KeyboardInterrupt
        return stats.norm(value)

    rule = ur.MeasureUrn(stats.norm(), None, reinforce)
    predictive = rule.fit([0.5])
    remaining_calls[0] = 5
    with pytest.raises(KeyboardInterrupt):
        predictive.update(2.0)
    remaining_calls[0] = np.inf
    assert_same_state(predictive, rule.fit([0.5]), [1.0])
