"""Scaled or filtered counts are detected, and raw counts are accepted."""

import numpy as np
import pytest

import urnest as ur
from urnest.errors import InputError
from urnest.rules.species.richness.frequencies import Frequencies
from urnest.rules.species.richness.raw_counts import check_raw_counts

RULES = [None, ur.PitmanYor(), ur.Dirichlet(ur.Unseen())]
COUNTS = np.random.default_rng(0).poisson(300 / np.arange(1, 2001))
COUNTS = COUNTS[COUNTS > 0]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (COUNTS * 10, "multiple of 10"),
        (COUNTS * 2, "multiple of 2"),
        (np.array([1, 1, 1, 1, 2, 2, 3, 5, 9, 40]) * 10, "multiple of 10"),
        (np.round(COUNTS * 7.3).astype(int), "rescaled"),
        (COUNTS[COUNTS > 1], "singletons were filtered"),
        (np.append(COUNTS[COUNTS > 1], 1), "singletons were filtered"),
        (COUNTS[COUNTS > 4], "below 5 were filtered"),
    ],
)
def test_processed_counts_are_rejected_in_every_form(counts, message, rule):
    for form in (
        {"counts": counts},
        {"labels": np.arange(len(counts)).repeat(counts)},
        {"frequencies": np.bincount(counts)[1:]},
    ):
        with pytest.raises(InputError, match=message):
            ur.species(**form, rule=rule, draws=10, rng=0)


def test_raw_samples_are_rarely_rejected():
    rng = np.random.default_rng(0)
    rejection_count = 0
    for _ in range(3000):
        rates = rng.lognormal(
            rng.uniform(0, 6), rng.choice([0, 0.3, 1, 2]), rng.choice([8, 30, 300])
        )
        try:
            check_raw_counts(Frequencies.parse(rng.poisson(rates), None, None, "raise"))
        except InputError:
            rejection_count += 1
    assert rejection_count <= 8  # a rate of 0.1% and three standard errors


def test_suspected_filter_gets_note():
    result = ur.species([2] * 6 + [3, 3, 5, 9, 40], draws=100, rng=0)
    assert "singletons were filtered" in repr(result)
