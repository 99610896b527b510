"""Merging fits of separate data."""

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from examples import COLORS, PAIRS


@pytest.mark.parametrize(
    "create_rule",
    [
        lambda: ur.Dirichlet(stats.norm(), 2),
        lambda: ur.Dirichlet(stats.norm(), kernel=ur.Bins([-1, 1])),
        lambda: ur.Dirichlet(stats.norm(), kernel=ur.Symmetry.sign_flip()),
        lambda: ur.Urn(stats.norm(), ur.Concentration(), ur.EqualBins(1.5)),
        lambda: ur.PitmanYor(),
        lambda: ur.LearnedBins(stats.norm(), 8),
        lambda: ur.Average([ur.Dirichlet(stats.norm(0, s), 2) for s in (1, 3)]),
    ],
)
def test_merging_exchangeable_fits_is_exact(create_rule):
    merged = ur.merge(
        [create_rule().fit([-3, 0, 0]), create_rule().fit([0, 2]), create_rule().fit()]
    )
    whole, points = create_rule().fit([-3, 0, 0, 0, 2]), [-3, 0, 0.5, 2]
    assert (merged.n, merged.log_evidence) == (5, pytest.approx(whole.log_evidence, abs=1e-10))
    np.testing.assert_allclose(merged.log_score(points), whole.log_score(points), rtol=1e-10)


def test_merge_preserves_evidence_within_blocks():
    rule = ur.Dirichlet(COLORS, kernel=PAIRS)
    merged = ur.merge([rule.fit(["red"]), rule.fit(["green", "grey"])])
    assert merged.log_evidence == pytest.approx(rule.fit(["red", "green", "grey"]).log_evidence)


@pytest.mark.parametrize("size, bound", [(2000, 1e-9), (300_000, 0.5 / 300_000**0.5)])
def test_merged_smooth_fits_match_one_fit(size, bound):
    x = np.random.default_rng(0).lognormal(size=size)
    merged = ur.merge([ur.fit(part) for part in np.split(x, 10)])
    whole, grid = ur.fit(x), np.linspace(0.2, 4, 300)
    assert np.abs(merged.cdf(x) - whole.cdf(x)).max() < bound
    np.testing.assert_allclose(merged.pdf(grid), whole.pdf(grid), rtol=0.08)


def test_merging_is_refused_where_order_matters():
    with pytest.raises(ValueError, match="order"):
        ur.merge([ur.fit([1.5, 2], half_life=5)] * 2)
    with pytest.raises(ValueError, match="different rules"):
        ur.merge([ur.Dirichlet(stats.norm(0, s)).fit([1]) for s in (1, 2)])
