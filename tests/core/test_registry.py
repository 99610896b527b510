"""A rule defined outside the package saves, loads, merges and passes the contract."""

import importlib
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import ROOT

import urnest as ur


@pytest.fixture
def rule(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("beta_binomial.rule").BetaBinomial(4)


def test_example_family_passes_contract_and_check(rule):
    ur.check_contract(rule)
    assert ur.check(ur.Custom(lambda history: rule.fit(history or None)), 3).exchangeable


def test_example_family_merges_exactly(rule):
    merged = ur.merge([rule.fit([0, 4, 3]), rule.fit([1, 1])])
    whole = rule.fit([0, 4, 3, 1, 1])
    assert (merged.n, merged.log_evidence) == (5, pytest.approx(whole.log_evidence))
    np.testing.assert_allclose(merged.pmf(range(5)), whole.pmf(range(5)))


def test_registered_rule_loads_only_after_its_module_is_imported(rule, tmp_path):
    predictive = rule.fit([0, 4, 3])
    predictive.save(tmp_path / "p.urn")
    assert ur.load(tmp_path / "p.urn").observe(2) == predictive.observe(2)
    command = [sys.executable, "-c", "import urnest; urnest.load('p.urn')"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "'BetaBinomial' is not registered" in process.stderr


def test_register_rejects_name_of_another_module():
    @dataclass(frozen=True)
    class Impostor:
        pass

    with pytest.raises(ValueError, match="already registered"):
        ur.register("Dirichlet")(Impostor)
