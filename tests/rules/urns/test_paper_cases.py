"""The worked cases of the two papers, against their exact fractions."""

import math
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from paper_cases import CASES, build_case_rule, build_kernel, build_schedule, parse_fractions

import urnest as ur


def list_cases_with(expectation):
    return [name for name, entry in CASES.items() if expectation in entry["expect"]]


def test_case_file_has_38_cases():
    assert len(CASES) == 38


@pytest.mark.parametrize("name", CASES)
def test_predictives_and_evidence_match_case(name):
    entry = CASES[name]
    rule = build_case_rule(name)
    expected = entry["expect"]
    p = rule.fit()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for k, masses in enumerate(parse_fractions(expected["predictives"])):
            actual = np.exp(p.log_score(list(range(len(masses)))))
            np.testing.assert_allclose(actual, masses, rtol=0, atol=1e-12)
            p.update(entry["data"][k : k + 1])
        batched = rule.fit(entry["data"])
    for predictive in (p, batched):
        assert math.exp(predictive.log_evidence) == pytest.approx(
            parse_fractions(expected["joint"]), rel=1e-12
        )
    expected_warnings = ["observation 1, 3"] * 2 if expected["joint"] == "0" else []
    assert [str(warning.message)[:16] for warning in caught] == expected_warnings
    for key, steps in (("limit", None), ("future", expected.get("future", {}).get("steps"))):
        if key in expected and name != "q_last_value":
            event = set(expected[key]["set"])
            assert p.limit().mean(event) == pytest.approx(
                parse_fractions(expected[key]["mean"]), abs=1e-12
            )
            variance = p.limit().variance(event, steps)
            assert variance == pytest.approx(parse_fractions(expected[key]["variance"]), abs=1e-12)


@pytest.mark.parametrize("name", list_cases_with("future"))
def test_enumerated_future_moments_match_case(name):
    future = CASES[name]["expect"]["future"]
    start = build_case_rule(name).fit(CASES[name]["data"])
    size = len(CASES[name]["rule"]["base"])
    moments = np.zeros(2)
    for path in np.ndindex((size,) * future["steps"]):
        p = start.copy()
        probability = math.exp(p.observe(list(path)).sum())
        moments += probability * p.pmf(future["set"]).sum() ** np.array([1, 2])
    assert moments[0] == pytest.approx(parse_fractions(future["mean"]), abs=1e-12)
    assert moments[1] - moments[0] ** 2 == pytest.approx(
        parse_fractions(future["variance"]), abs=1e-12
    )


@pytest.mark.parametrize("name", list_cases_with("properties"))
def test_checked_properties_match_case(name):
    expected = dict(CASES[name]["expect"]["properties"])
    report = ur.check(build_case_rule(name), expected.pop("horizon"))
    assert {key: getattr(report, key) for key in expected} == expected
    for key, holds in expected.items():
        assert holds or report.verdicts[key].detail


@pytest.mark.parametrize("name", list_cases_with("kernel"))
def test_kernel_properties_match_case(name):
    spec = CASES[name]["rule"]
    expected = dict(CASES[name]["expect"]["kernel"])
    report = ur.check_kernel(
        dict(enumerate(parse_fractions(spec["base"]))), build_kernel(spec["kernel"])
    )
    np.testing.assert_allclose(
        report.row_masses, parse_fractions(expected.pop("row_masses")), atol=1e-12
    )
    if expected:
        assert report.partition == expected.pop("rcd_partition")
        assert {key: getattr(report, key) for key in expected} == expected


@pytest.mark.parametrize("name", list_cases_with("weights"))
def test_weights_of_formula_2_match_case(name):
    """On distinct labels each observation has a separate atom, whose mass is its weight."""
    data = CASES[name]["data"]
    keep = build_schedule(CASES[name]["rule"]["q"])

    def keep_with_original_history(p):
        return keep(SimpleNamespace(n=p.n, history=data[: p.n]))

    labels = list(range(len(data)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # with q = 0, a new label is impossible
        p = ur.Urn(ur.Unseen(), keep_with_original_history if callable(keep) else keep).fit(labels)
    actual = [math.exp(p.log_score("new")), *p.pmf(labels)]
    np.testing.assert_allclose(
        actual, parse_fractions(CASES[name]["expect"]["weights"]), atol=1e-12
    )
