"""A rule receives the fields of `Observations` that it supports, and rejects the others."""

import numpy as np
import pytest

import urnest as ur

COIN = ur.Dirichlet({0: 0.5, 1: 0.5}, 2)
UNSUPPORTED = ["weights", "trials", "times", "events", "entry_times", "covariates", "groups"]


@pytest.mark.parametrize("field", [*UNSUPPORTED, "strata", "clusters", "latent"])
def test_unsupported_field_is_rejected_by_name(field):
    predictive = COIN.fit([1])
    for call in (COIN.fit, predictive.update, predictive.observe):
        with pytest.raises(ur.InputError, match=f"does not support {field}="):
            call([0, 1], **{field: [1, 1]})
    assert predictive.n == 1


def test_misspelled_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="'count'"):
        COIN.fit([0, 1], count=[1, 2])


def test_omitted_row_takes_its_time_with_it():
    rule = ur.DriftingNumbers(5)
    omitted = rule.fit([1.0, None, 2.5, 4, 3], times=[0, 1, 2, None, 9], nan_policy="omit")
    expected = rule.fit([1.0, 2.5, 3], times=[0, 2, 9])
    np.testing.assert_array_equal(omitted.icdf([0.1, 0.9]), expected.icdf([0.1, 0.9]))


def test_every_rule_gives_the_same_predictive_class():
    predictives = [COIN.fit(), ur.fit([1.5, 2.5]), ur.Custom(lambda _: {0: 1.0}).fit()]
    assert {type(predictive) for predictive in predictives} == {ur.Predictive}


def test_private_state_is_not_exposed():
    with pytest.raises(AttributeError, match="_counts"):
        _ = COIN.fit()._counts
