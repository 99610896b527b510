"""`check`, `check_kernel` and the exchangeable urns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paper_cases import build_case_rule
from scipy import stats

import urnest as ur
from examples import COLORS, NORMAL, PLANE, Sphere, weigh_species_by_count


def test_check_distinguishes_proof_from_failure_to_refute():
    assert (
        ur.check(build_case_rule("block_urn")).verdicts["exchangeable"].basis
        == "proved from structure"
    )
    impostor = ur.check(build_case_rule("finite_horizon_impostor"), 6)
    assert impostor.verdicts["exchangeable"].basis == "not refuted up to horizon 6"
    assert "not refuted" in repr(impostor)
    assert ur.check(build_case_rule("finite_horizon_impostor"), 7).exchangeable is False


def test_check_returns_shortest_counterexample():
    verdicts = ur.check(build_case_rule("constant_q"), 5).verdicts
    assert verdicts["exchangeable"].detail.startswith("[0, 1, 0] has probability 0.0493827")


def test_check_recovers_urn_from_predictives():
    source = build_case_rule("balanced_m2")
    sufficientness = ur.check(ur.Custom(lambda xs: source.fit(xs or None))).sufficientness
    assert sufficientness.concentration == pytest.approx(1.5)
    assert sufficientness.partition == [[0, 1], [2], [3]]
    assert list(sufficientness.base.values()) == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert len(sufficientness.characterised_by) == 4


def test_sufficientness_notes_two_block_exception():
    sufficientness = ur.check(build_case_rule("two_blocks_not_mvps"), 5).sufficientness
    assert sufficientness.postulates["proposition_3_1"]
    assert not sufficientness.postulates["theorem_3_1"]
    assert sufficientness.characterised_by == []
    assert sufficientness.concentration is None
    assert "two blocks" in sufficientness.notes[0]


def test_assumption_a_fails_with_zero_probability():
    assert not ur.check(build_case_rule("separating")).sufficientness.assumption_a
    assert not ur.check(ur.Dirichlet({0: 0.5, 1: 0.5, 2: 0}, 1)).sufficientness.assumption_a


def test_check_enumerates_open_label_sets():
    assert ur.check(ur.SpeciesSampling(weigh_species_by_count), 5).exchangeable
    report = ur.check(ur.Urn(ur.Unseen(), ur.Forgetting(keep=0.75)))
    assert (report.cid, report.exchangeable) == (True, False)
    assert ur.check(ur.SpeciesSampling(lambda ns: [1 / (len(ns) + 1)] * (len(ns) + 1))).cid is False


@pytest.mark.parametrize("width", [0.02, 0.3, 1.0])
def test_simulation_refutes_gaussian_smoothed_urn(width):
    assert ur.check(ur.MeasureUrn(NORMAL, 1, lambda x: stats.norm(x, width)), 3).cid is False


@pytest.mark.parametrize(
    "rule, exchangeable",
    [
        (ur.Dirichlet(NORMAL, 1), True),
        (ur.Dirichlet(PLANE, 1, Sphere()), True),
        (ur.Copula(NORMAL, 0.8), False),
        (
            ur.Custom(
                lambda xs: stats.norm(sum(xs) / (len(xs) + 1), (1 + 1 / (len(xs) + 1)) ** 0.5)
            ),
            True,
        ),
    ],
)
def test_simulation_passes_coherent_rules(rule, exchangeable):
    report = ur.check(rule, 3)
    assert (report.cid, report.exchangeable, report.iid) == (True, exchangeable, False)


def test_default_rules_are_martingales_between_refits():
    rng = np.random.default_rng(0)
    for x in (
        rng.normal(size=60),
        rng.normal(size=60).round(1),
        rng.normal(size=60).clip(0),
        rng.poisson(3, 60),
    ):
        assert ur.check(ur.fit(x), 3).cid


def test_exchangeable_urns_lists_every_partition():
    assert [ur.count_exchangeable_urns(k) for k in range(1, 7)] == [1, 2, 5, 15, 52, 203]
    partitions = [
        ur.check(urn, 3).sufficientness.partition for urn in ur.exchangeable_urns(COLORS, 1)
    ]
    assert len(set(map(repr, partitions))) == 15


def test_oversized_enumeration_is_rejected_with_its_size():
    with pytest.raises(ValueError, match="274,877,906,944"):
        ur.check(ur.Dirichlet(COLORS, 1), 20)
    with pytest.raises(ValueError, match="51,724,158,235,372"):
        ur.exchangeable_urns(20)


@given(st.integers(0, 2**32), st.integers(2, 4), st.booleans())
@settings(max_examples=40, derandomize=True, deadline=None)
def test_theorems_3_and_4_for_random_members_of_sigma(seed, size, point_masses):
    rng = np.random.default_rng(seed)
    base = dict(enumerate(rng.dirichlet(np.ones(size))))
    blocks = np.arange(size) if point_masses else rng.integers(0, size, size)
    kernel = ur.Blocks([np.flatnonzero(blocks == b).tolist() for b in range(size)])

    def accept(p, y, z):
        return np.random.default_rng([seed, *p.history, min(y, z), max(y, z)]).random()

    rule = ur.Metropolis(base, accept, kernel)
    beta = ur.Matrix([rule.fit([y]).pmf(list(base)) for y in base])
    theorem_3 = ur.check_kernel(base, beta)
    assert theorem_3.condition_a
    assert theorem_3.reversible or not point_masses
    # Custom hides the structure, so only the enumeration can vouch for the rule.
    theorem_4 = ur.check(ur.Custom(lambda xs: rule.fit(xs or None)), 3)
    assert theorem_4.cid
    assert theorem_4.pair_symmetric or not point_masses
