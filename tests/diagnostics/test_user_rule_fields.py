"""`check` gives a verdict whatever a user-defined rule calls its fields."""

import pytest
from scipy import stats

import urnest as ur

COIN = {0: 0.5, 1: 0.5}


class UserRule(ur.Rule):
    def __init__(self, **fields):
        vars(self).update(fields)

    def start(self):
        return FairCoin(self)


class FairCoin(ur.Stepwise):
    def predict(self):
        return COIN


@pytest.mark.parametrize(
    "fields",
    [
        {"kernel": "gaussian"},
        {"kernel": None},
        {"kernel": ur.PointMass()},
        {"kernel": ur.PointMass(), "base": 2.0},
        {"kernel": ur.PointMass(), "base": stats.norm()},
        {"kernel": abs, "base": COIN},
    ],
)
def test_unrelated_fields_are_ignored(fields):
    report = ur.check(UserRule(**fields), horizon=3)
    assert report.iid
    assert report.kernel is None


def test_kernel_on_a_finite_base_is_reported():
    assert ur.check(UserRule(kernel=ur.PointMass(), base=COIN), horizon=3).kernel.conditional
