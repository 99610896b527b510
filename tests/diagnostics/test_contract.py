"""Every built-in rule passes `check_contract`, and faulty rules fail it."""

from dataclasses import dataclass

import pytest

import urnest as ur
from examples import CONDITIONAL_EXAMPLES, EXAMPLES, GROUPED_EXAMPLES, GROUPS
from urnest.rules.conditional.smooth import SmoothRegressionModel


def test_every_rule_has_an_example():
    built_in = {cls for cls in ur.rule_classes() if cls.__module__.startswith("urnest.")}
    examples = EXAMPLES | CONDITIONAL_EXAMPLES | GROUPED_EXAMPLES
    assert built_in == {type(rule) for rule, *_ in examples.values()}


@pytest.mark.parametrize("name", EXAMPLES)
def test_rule_passes_contract(name):
    ur.check_contract(*EXAMPLES[name], draws=400)


@pytest.mark.parametrize("name", GROUPED_EXAMPLES)
def test_grouped_rule_passes_contract(name):
    ur.check_contract(*GROUPED_EXAMPLES[name], groups=GROUPS, draws=400)


def test_false_cid_claim_fails_contract():
    @dataclass(frozen=True)
    class FalselyCid(ur.Custom):
        def guarantees(self):
            return {"cid": "asserted without proof"}

    alternating = FalselyCid(lambda history: {len(history) % 2: 0.9, 1 - len(history) % 2: 0.1})
    with pytest.raises(AssertionError, match="same distribution"):
        ur.check_contract(alternating)


@pytest.mark.parametrize("name", CONDITIONAL_EXAMPLES)
def test_conditional_rule_passes_contract(name):
    rule, targets, covariates = CONDITIONAL_EXAMPLES[name]
    ur.check_contract(rule, targets, covariates=covariates, draws=200)


def test_biased_conditional_posterior_fails_contract(monkeypatch):
    sample_means = SmoothRegressionModel.sample_means
    monkeypatch.setattr(
        SmoothRegressionModel, "sample_means", lambda *arguments: sample_means(*arguments) + 1
    )
    rule, targets, covariates = CONDITIONAL_EXAMPLES["smooth regression"]
    with pytest.raises(AssertionError, match="must average to the predictive"):
        ur.check_contract(rule, targets, covariates=covariates, draws=200)
