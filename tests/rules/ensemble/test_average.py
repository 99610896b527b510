"""`Average`: its weights, and rules that are incomparable or refuted."""

import math

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from examples import NORMAL

BASE = dict(enumerate([0.1, 0.15, 0.2, 0.25, 0.3]))


def test_average_weights_are_proportional_to_evidence():
    rules = [ur.Copula(NORMAL, rho, 1) for rho in (0.3, 0.9)]
    x = NORMAL.rvs(30, random_state=0)
    evidence = np.exp([rule.fit(x).log_evidence for rule in rules]) * [0.25, 0.75]
    p = ur.Average(rules, [1, 3]).fit(x)
    np.testing.assert_allclose(p.weights, evidence / evidence.sum())
    assert p.log_evidence == pytest.approx(math.log(evidence.sum()))


def test_average_excludes_unscored_initial_batch_from_evidence():
    x = NORMAL.rvs(60, random_state=0)
    p = ur.Average([ur.Smooth(), ur.Copula(stats.norm(5, 9), 0.5, 1)]).fit(x[:30])
    assert p.weights.tolist() == pytest.approx([0.5, 0.5])
    p.update(x[30:])
    assert p.weights[0] > 0.99


def test_average_rejects_density_against_mass():
    with pytest.raises(ValueError, match="cannot be compared"):
        ur.Average([ur.Dirichlet(BASE), ur.Copula(NORMAL, 0.5, 1)])
    p = ur.Average([ur.Dirichlet(NORMAL, 1), ur.Copula(NORMAL, 0.5, 1)]).fit([0.1, 0.2])
    with pytest.raises(ValueError, match="cannot be compared"):
        p.update([0.3, 0.3])
    assert [member.n for member in p.members] == [2, 2]


def test_average_gives_refuted_rule_zero_weight():
    rules = [ur.Dirichlet(stats.expon(), 1), ur.Dirichlet(stats.norm(), 1)]
    x = [0.5, 1.5, -1, 2]
    batched = ur.Average(rules).fit()
    sequential = ur.Average(rules).fit()
    np.testing.assert_allclose(batched.observe(x), [sequential.observe(value) for value in x])
    for p in (batched, sequential, ur.Average(rules).fit(x)):
        assert p.weights.tolist() == [0, 1]
        assert p.log_evidence == pytest.approx(rules[1].fit(x).log_evidence - np.log(2))
        assert p.posterior(100, 0).cdf(-0.5).mean() > 0.1
    narrow = ur.Average([rules[0], ur.Dirichlet(stats.uniform(-1, 2), 1)]).fit([5])
    with pytest.raises(ValueError, match="outside the support"):
        narrow.update(-0.5)
    assert narrow.n == 1


def test_merge_keeps_refuted_rule_at_zero_weight():
    bases = {"a": 0.5, "b": 0.5}, {"a": 0.3, "b": 0.3, "c": 0.4}
    rule = ur.Average([ur.Dirichlet(base, 1) for base in bases])
    merged = ur.merge([rule.fit(list("acb")), rule.fit(list("ab"))])
    assert merged.weights.tolist() == [0, 1]
    assert merged.log_evidence == pytest.approx(rule.fit(list("acbab")).log_evidence)
