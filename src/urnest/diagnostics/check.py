"""`check` and `check_kernel`: which of the papers' properties a rule or a kernel has."""

import numpy as np

from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.space import LABELS
from urnest.data.validation import validate_integer
from urnest.diagnostics.enumeration import Enumeration
from urnest.diagnostics.simulation import find_simulated_counterexamples
from urnest.diagnostics.sufficientness import assess_sufficientness
from urnest.diagnostics.verdicts import PROPERTY_TITLES, KernelReport, RuleReport, Verdict
from urnest.distributions.conversion import Base, as_distribution
from urnest.errors import InputError, InputTypeError
from urnest.numerics.random import Seed
from urnest.rules.urns.conditions import KernelProperties
from urnest.rules.urns.dirichlet import KernelRule
from urnest.rules.urns.kernels import Kernel, PointMass
from urnest.rules.urns.metropolis import Metropolis

_MAX_KERNEL_LABELS = 2000
"""The kernel's matrix is dense, so `check` omits its report for a larger base."""


def check_kernel(base: Base, kernel: Kernel) -> KernelReport:
    """Test conditions (a) and (b) of [B] exactly, for a kernel on a finite base.

    Parameters
    ----------
    base : dict or SciPy distribution
        A distribution with finite support.
    kernel : Kernel
        The kernel α, or the reinforcement R.

    Returns
    -------
    KernelReport
        `balanced`, `condition_a`, `condition_b`, `reversible` and `conditional`, with a
        counterexample in `verdicts` for each that fails.

    Examples
    --------
    >>> from urnest import Matrix
    >>> check_kernel({0: 0.5, 1: 0.5}, Matrix([[0.9, 0.1], [0.1, 0.9]])).condition_b
    False
    """
    if (distribution := as_distribution(base).as_finite()) is None:
        raise InputError("exact verdicts on a kernel need a finite base")
    facts = KernelProperties(distribution, kernel.to_matrix(distribution))
    row_masses = facts.row_masses.tolist()
    counterexamples = {
        "balanced": None if facts.is_balanced else f"the rows have masses {row_masses}",
        "condition_a": facts.stationary_failure,
        "condition_b": facts.idempotent_failure,
        "reversible": facts.reversible_failure,
        "conditional": "it needs both (a) and (b)",
    }
    verdicts = {name: Verdict.from_counterexample(text) for name, text in counterexamples.items()}
    if blocks := facts.partition:
        verdicts["conditional"] = Verdict(True, "checked exactly", f"the partition is {blocks}")
    return KernelReport(row_masses, blocks, verdicts)


def check(rule: Rule | Predictive, horizon: int = 4, rng: Seed = 0) -> RuleReport:
    """Test whether a rule is c.i.d., pair symmetric, exchangeable or i.i.d.

    On labels, the joint distribution of the first observations is enumerated exactly. Elsewhere it
    is tested by simulation. Either can only refute; a proof comes from `Rule.guarantees`.

    Parameters
    ----------
    rule : Rule or Predictive
        A rule, or a fitted predictive whose future to test.
    horizon : int, default 4
        The number of observations to test.
    rng : int or numpy.random.Generator, default 0
        The source of randomness for simulation.

    Returns
    -------
    RuleReport
        `valid`, `cid`, `pair_symmetric`, `exchangeable` and `iid`, with their `verdicts`. On a
        finite base it also has the `kernel` conditions and the `sufficientness` postulates.

    Examples
    --------
    >>> import urnest as ur
    >>> report = check(ur.Urn({0: 0.5, 1: 0.5}, ur.Forgetting(keep=0.5)))
    >>> report.cid, report.verdicts["cid"].basis, report.exchangeable
    (True, 'proved from structure', False)
    """
    horizon = validate_integer(horizon, "horizon", 2)
    if not isinstance(rule, Rule | Predictive):
        raise InputTypeError("check takes a rule or a predictive; wrap a forecaster in Custom")
    start = rule.fit() if isinstance(rule, Rule) else rule
    proofs = start.rule.guarantees()
    if not start.state.is_enumerable:
        basis = "not tested: the filter's own error would refute it"
        return RuleReport(horizon, _build_verdicts({"valid": None}, proofs, basis))
    if not (start.get_distribution().is_finite or start.space == LABELS):
        counterexamples = find_simulated_counterexamples(start, horizon, np.random.default_rng(rng))
        basis = f"not refuted by simulation up to horizon {horizon}"
        return RuleReport(horizon, _build_verdicts(counterexamples, proofs, basis))
    enumeration = Enumeration(start, horizon)
    basis = f"not refuted up to horizon {horizon}"
    verdicts = _build_verdicts(enumeration.find_counterexamples(), proofs, basis)
    if enumeration.has_open_labels:
        return RuleReport(horizon, verdicts)
    is_small = len(enumeration.labels) <= _MAX_KERNEL_LABELS
    kernel_report = _check_rule_kernel(start.rule) if is_small else None
    if not verdicts["valid"].holds:
        return RuleReport(horizon, verdicts, kernel_report)
    sufficientness = assess_sufficientness(enumeration, bool(verdicts["exchangeable"].holds))
    return RuleReport(horizon, verdicts, kernel_report, sufficientness)


def _build_verdicts(
    counterexamples: dict[str, str | None], proofs: dict[str, str], basis: str
) -> dict[str, Verdict]:
    """`counterexamples` has an entry for each tested property, which is None if it passed."""
    verdicts = {}
    for name in PROPERTY_TITLES:
        if counterexample := counterexamples.get(name):
            verdicts[name] = Verdict(False, "refuted", counterexample)
        elif counterexamples["valid"]:
            verdicts[name] = Verdict(None, "not tested: the rule is not valid")
        elif name in proofs:
            verdicts[name] = Verdict(True, "proved from structure", proofs[name])
        else:
            verdicts[name] = Verdict(True if name in counterexamples else None, basis)
    return verdicts


def _check_rule_kernel(rule: object) -> KernelReport | None:
    """Return the report on a rule's `kernel`, if that is a `Kernel` and its `base` is finite.

    The fields of a user-defined rule may have these names and other meanings.
    """
    kernel = getattr(rule, "kernel", None)
    if kernel is None and isinstance(rule, KernelRule | Metropolis):
        kernel = PointMass()
    if not isinstance(kernel, Kernel):
        return None
    try:
        return check_kernel(getattr(rule, "base", None), kernel)
    except InputError, InputTypeError:
        return None
