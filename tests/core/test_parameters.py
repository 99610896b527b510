"""No rule or predictive changes when the caller mutates an object that it was built from."""

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from examples import EXAMPLES
from urnest.core.parameters import are_equal


class Parity(ur.Kernel):
    def __init__(self):
        self.modulus = 2

    def at(self, value):
        members = [k for k in range(4) if k % self.modulus == value % self.modulus]
        return dict.fromkeys(members, 1 / len(members))


class Constant(ur.Acceptance):
    def __init__(self):
        self.probability = 0.5

    def row(self, predictive, y, others):
        return np.full(len(others), self.probability)


def keep_proportional(counts):
    return [count / (sum(counts) + 1) for count in [*counts, 1]]


def set_item(key, value):
    return lambda container: container.__setitem__(key, value)


def set_attribute(name, value):
    return lambda instance: setattr(instance, name, value)


UNIFORM = dict.fromkeys(range(4), 0.25)
NORMAL = stats.norm()
INTEGERS = [0, 1, 1, 3, 2]
REALS = [0.1, 0.7, 0.4, 1.9, 1.2]
VECTORS = [[0.1, 0.7], [0.4, 1.9], [1.2, -0.3]]
# Each is a factory for a mutable argument, and a function that mutates it.
DICT = (UNIFORM.copy, lambda base: base.update({0: 0.4, 1: 0.1}))
FROZEN = (lambda: stats.norm(loc=0), lambda base: base.kwds.update(loc=1))
PREDICTIVE = (lambda: ur.Dirichlet(UNIFORM, 1).fit([0]), lambda base: base.update([1, 1]))
SUPPORT = (lambda: [0, 10], set_item(1, 4))
WEIGHTS = (lambda: [0.5, 0.8], set_item(1, 0.1))
WEIGHT_ARRAY = (lambda: np.array([0.5, 0.8]), set_item(1, 0.1))
EDGES = (lambda: np.array([0.0, 1.0]), set_item(1, 0.5))
NESTED = (lambda: [[0, 1], [2]], lambda blocks: blocks[1].append(3))
SETS = (lambda: [{0, 1}], lambda sets: sets[0].add(3))
FINITE_RULES = {
    "Dirichlet": lambda base: ur.Dirichlet(base, 2),
    "Urn": lambda base: ur.Urn(base, ur.PowerLaw(0.9)),
    "Refining": lambda base: ur.Refining(base, ur.Concentration(1), depth=2),
    "MeasureUrn": lambda base: ur.MeasureUrn(base, 2),
    "Metropolis": lambda base: ur.Metropolis(base, ur.Distance(2)),
    "PredictiveRecursion": lambda base: ur.PredictiveRecursion("normal", base),
    "LearnedBins": ur.LearnedBins,
    "LearnedBlocks": ur.LearnedBlocks,
}
CONTINUOUS_RULES = {name: FINITE_RULES[name] for name in FINITE_RULES if name != "LearnedBlocks"}
CONTINUOUS_RULES |= {
    "Copula": lambda base: ur.Copula(base, 0.8),
    "PitmanYor": lambda base: ur.PitmanYor(1, 0.3, base),
    "SpeciesSampling": lambda base: ur.SpeciesSampling(keep_proportional, base),
}
CASES = {
    **{f"{name} dict": (DICT, build, INTEGERS) for name, build in FINITE_RULES.items()},
    **{f"{name} predictive": (PREDICTIVE, build, INTEGERS) for name, build in FINITE_RULES.items()},
    **{f"{name} SciPy": (FROZEN, build, REALS) for name, build in CONTINUOUS_RULES.items()},
    "BetaStacy": (DICT, lambda base: ur.BetaStacy(base, 2), INTEGERS),
    "mixture key": (FROZEN, lambda base: ur.Dirichlet({base: 0.5, 1.5: 0.5}, 1), REALS),
    "mean": (EDGES, lambda mean: ur.Dirichlet(stats.multivariate_normal(mean), 1), VECTORS),
    "Urn schedule": (WEIGHTS, lambda keeps: ur.Urn(UNIFORM, keeps), INTEGERS),
    "Refining schedule": (WEIGHT_ARRAY, lambda keeps: ur.Refining(UNIFORM, keeps), INTEGERS),
    "MeasureUrn weights": (WEIGHTS, lambda a: ur.MeasureUrn(UNIFORM, weights=a), INTEGERS),
    "LearnedBins cells": (EDGES, lambda edges: ur.LearnedBins(NORMAL, edges), REALS),
    "Copula rho": (WEIGHTS, lambda rho: ur.Copula([NORMAL, NORMAL], rho), VECTORS),
    "Copula margins": (
        (lambda: [NORMAL, NORMAL], set_item(0, stats.t(3))),
        lambda margins: ur.Copula(margins, 0.8),
        VECTORS,
    ),
    "Average": (WEIGHTS, lambda w: ur.Average([ur.Dirichlet(UNIFORM, c) for c in (1, 9)], w), [0]),
    "Smooth": (SUPPORT, ur.Smooth, REALS),
    "Counts": (SUPPORT, ur.Counts, INTEGERS),
    "DriftingNumbers": (SUPPORT, lambda support: ur.DriftingNumbers(5, support), REALS),
    "DriftingLabels": ((lambda: [0, 1, 2, 3], list.pop), lambda x: ur.DriftingLabels(5, x), [0]),
    "Joint": ((lambda: ["a", "b"], list.pop), ur.Joint, VECTORS),
    "Bins": (EDGES, lambda edges: ur.Dirichlet(NORMAL, 1, ur.Bins(edges)), REALS),
    "Blocks": (NESTED, lambda blocks: ur.Dirichlet(UNIFORM, 1, ur.Blocks(blocks)), INTEGERS),
    "Matrix": (
        (lambda: np.eye(4), set_item((0, 1), 3)),
        lambda rows: ur.MeasureUrn(UNIFORM, 1, ur.Matrix(rows)),
        INTEGERS,
    ),
    "SignFlip": (
        EDGES,
        lambda x: ur.Dirichlet(stats.multivariate_normal([0, 1]), 1, ur.Symmetry.sign_flip(x)),
        VECTORS,
    ),
    "Separating": (SETS, lambda sets: ur.Metropolis(UNIFORM, ur.Separating(sets)), [0, 1]),
    "Distance": (WEIGHTS, lambda scales: ur.Metropolis(UNIFORM, ur.Distance(scales)), INTEGERS),
    "known amounts": (WEIGHTS, lambda x: ur.Urn(UNIFORM, ur.Reinforcement(2, x)), INTEGERS),
    "random amounts": (DICT, lambda x: ur.Urn(UNIFORM, ur.Reinforcement(2, x)), INTEGERS),
    "user kernel": (
        (Parity, set_attribute("modulus", 4)),
        lambda kernel: ur.MeasureUrn(UNIFORM, 1, kernel),
        INTEGERS,
    ),
    "user acceptance": (
        (Constant, set_attribute("probability", 0.9)),
        lambda accept: ur.Metropolis(UNIFORM, accept),
        INTEGERS,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_mutating_an_argument_leaves_the_rule_unchanged(name, tmp_path):
    (create_argument, mutate), build_rule, data = CASES[name]
    expected = build_rule(create_argument()).fit(data)
    argument = create_argument()
    rule = build_rule(argument)
    predictives = [rule.fit(data)]
    mutate(argument)
    predictives.append(rule.fit(data))
    if not any(word in name for word in ("user", "predictive", "SpeciesSampling")):
        predictives[0].save(tmp_path / "model.urn")
        predictives.append(ur.load(tmp_path / "model.urn"))
    for predictive in predictives:
        np.testing.assert_allclose(predictive.log_score(data), expected.log_score(data))
    assert "predictive" in name or are_equal(rule, expected.rule)


def test_cases_cover_every_rule_with_data_parameters():
    covered = {type(build(create())) for (create, _), build, _ in CASES.values()}
    rules = [rule for rule, _ in EXAMPLES.values()]
    scalar_types = int | float | str
    expected = {
        type(rule)
        for rule in rules
        if not all(isinstance(value, scalar_types) for value in vars(rule).values())
    }
    assert covered | {ur.Custom} >= expected


def test_history_does_not_alias_the_data():
    data = np.array(VECTORS)
    predictive = ur.MeasureUrn(stats.multivariate_normal([0, 0]), weights=[0.5]).fit(data)
    data[:] = 0
    np.testing.assert_array_equal(predictive.history, VECTORS)


def test_rules_built_from_the_same_objects_merge():
    base = stats.rv_histogram(([1, 2], [0, 1, 2]))()
    first, second = ur.Dirichlet(base, 1).fit([0.5]), ur.Dirichlet(base, 1).fit([1.5])
    assert ur.merge([first, second]).pmf(0.5) == pytest.approx(1 / 3)
    other = ur.Dirichlet(stats.rv_histogram(([2, 1], [0, 1, 2]))(), 1).fit([1.5])
    with pytest.raises(ur.InputError, match="different rules"):
        ur.merge([first, other])
