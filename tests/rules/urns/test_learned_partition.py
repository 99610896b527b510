"""`LearnedBins` and `LearnedBlocks`."""

import numpy as np
import pytest
from helpers import assert_moments
from scipy import stats

import urnest as ur
from urnest.diagnostics.exchangeable_urns import iterate_set_partitions

BASE = dict(enumerate([0.1, 0.15, 0.2, 0.25, 0.3]))
DATA = [0, 0, 1, 0, 4, 1, 0, 3, 1, 1, 0]


def is_contiguous(blocks):
    return all(max(block) - min(block) == len(block) - 1 for block in blocks)


@pytest.mark.parametrize(
    "rule, is_allowed", [(ur.LearnedBlocks, all), (ur.LearnedBins, is_contiguous)]
)
def test_partition_averages_match_enumeration(rule, is_allowed):
    partitions = [blocks for blocks in iterate_set_partitions(list(BASE)) if is_allowed(blocks)]
    priors = np.array([0.6 ** len(blocks) for blocks in partitions])
    enumerated = ur.Average(
        [ur.Dirichlet(BASE, 2.5, ur.Blocks(blocks)) for blocks in partitions], priors
    ).fit(DATA)
    p = rule(BASE, concentration=2.5, block_weight=0.6).fit(DATA)
    assert p.log_evidence == pytest.approx(enumerated.log_evidence, abs=1e-11)
    np.testing.assert_allclose(p.pmf(list(BASE)), enumerated.pmf(list(BASE)), rtol=1e-11)
    is_same_block = [
        [
            [any(i in block and j in block for block in blocks) for blocks in partitions]
            for j in BASE
        ]
        for i in BASE
    ]
    np.testing.assert_allclose(
        p.together(list(BASE), list(BASE)), is_same_block @ enumerated.weights, atol=1e-11
    )
    assert sorted(map(list, p.best_partition().blocks)) == sorted(
        partitions[enumerated.weights.argmax()]
    )
    second_moment = [
        member.limit().variance({1}) + member.pmf(1) ** 2 for member in enumerated.members
    ] @ enumerated.weights
    assert_moments(p.posterior(20_000, rng=0).pmf(1), p.pmf(1), second_moment - p.pmf(1) ** 2)


def test_learned_bins_locate_density_steps_among_500_cells():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.random(2000), rng.uniform(0.3, 0.5, 2000)])
    p = ur.LearnedBins(stats.uniform(), 500).fit(x)
    np.testing.assert_allclose(p.best_partition().edges, [0.3, 0.5], atol=0.005)
    np.testing.assert_allclose(p.pdf([0.1, 0.4, 0.8]), [0.5, 3, 0.5], rtol=0.1)


def test_learned_blocks_rejects_fifteen_labels():
    with pytest.raises(ValueError, match="15 labels"):
        ur.LearnedBlocks(dict.fromkeys(range(15), 1 / 15))
