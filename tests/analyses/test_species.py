"""`species`: exact cases, the forms of its input, and the coverage of its intervals."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import assert_mean
from scipy import stats

import urnest as ur
from urnest.cli.main import main

COUNTS = [1, 1, 1, 1, 2, 2, 3, 5, 9, 40]
ZIPF_COUNTS = np.random.default_rng(0).poisson(300 / np.arange(1, 2001))
RULES = [None, ur.PitmanYor(), ur.Dirichlet(ur.Unseen())]


def test_dirichlet_urn_matches_closed_form():
    result = ur.species([9, 6, 5, 0], rule=ur.Dirichlet(ur.Unseen(), 1), draws=40_000, rng=0)
    assert result.seen == 3
    assert_mean(result.prob_new(), 1 / 21)
    assert_mean(result.new_species(20), (1 / np.arange(21, 41)).sum())


@pytest.mark.parametrize("theta, discount", [(3, 0.4), (10, -0.5)])
def test_pitman_yor_urn_matches_its_predictive(theta, discount):
    rule = ur.PitmanYor(theta, discount)
    result = ur.species(COUNTS, rule=rule, rng=0)
    predictive = rule.fit(range(10), counts=COUNTS)
    simulated = [len(set(path) - set(range(10))) for path in predictive.simulate(700, 2000, rng=0)]
    assert stats.ks_2samp(np.asarray(result.new_species(700)), simulated).pvalue > 1e-4
    posterior = predictive.posterior(2000, rng=0)
    entropy = posterior.apply(lambda _, weights: stats.entropy(weights))
    simpson = 1 - posterior.apply(lambda _, weights: weights @ weights)
    for actual, exact in ((result.shannon(), entropy), (result.simpson(), simpson)):
        assert actual.mean() == pytest.approx(exact.mean(), abs=0.1 * exact.std())
        assert actual.std() == pytest.approx(exact.std(), rel=0.1)


def test_only_singletons_give_wide_interval_and_note():
    result = ur.species([1, 1, 1, 1], rng=0)
    low, high = result.new_species(100).interval()
    assert low < 30 < 80 < high <= 100
    assert "cannot bound the total" in repr(result)
    assert np.isfinite(result.shannon().interval()).all()


def test_proportions_are_rejected():
    with pytest.raises(ValueError, match="proportions"):
        ur.species([0.5, 0.3, 0.2])


def test_input_forms_give_equal_results():
    labels = np.repeat(list("abcdefghij"), COUNTS)
    forms = [
        {"counts": dict(zip("abcdefghij", COUNTS, strict=True))},
        {"labels": labels},
        {"labels": [*"abcdefghij", "j"], "counts": [*COUNTS[:-1], 15, 25]},
        {"frequencies": {1: 4, 2: 2, 3: 1, 5: 1, 9: 1, 40: 1}},
        {"frequencies": np.bincount(COUNTS)[1:]},
    ]
    expected = ur.species(COUNTS, draws=200, rng=0).rows
    assert all(ur.species(**form, draws=200, rng=0).rows == expected for form in forms)


def test_classical_estimates_match_formulas():
    result = ur.species(COUNTS, draws=10)
    assert result.chao1.estimate == pytest.approx(10 + 64 / 65 * 16 / 4)
    assert result.good_turing.estimate == 4 / 65
    curve = result.curve(65)
    expected = [
        sum(stats.hypergeom.sf(0, 65, k, int(m)) for k in COUNTS) for m in curve["individuals"]
    ]
    np.testing.assert_allclose(curve["kinds"], expected, atol=1e-9)


def test_new_species_draws_are_consistent_across_sizes():
    result = ur.species(COUNTS, rng=0)
    new = np.asarray(result.new_species([0, 10, 1000, 10**9]))
    np.testing.assert_array_equal(new[:, 2], result.new_species(1000))
    assert (np.diff(new) >= 0).all()
    assert (new[:, 0] == 0).all()


def test_entropy_of_common_species_equals_plug_in_estimate():
    counts = np.array([500, 300, 200, 100, 50])
    row = next(row for row in ur.species(counts, rng=0).rows if "Shannon" in row.statistic)
    assert row.low < row.estimate < row.high
    assert row.estimate == pytest.approx(stats.entropy(counts), abs=0.02)


def test_records_hold_rows_of_table():
    result = ur.species(COUNTS, draws=100, rng=0)
    assert result.to_dataframe()["estimate"].to_list() == [row.estimate for row in result.rows]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "counts", [[9, 6, 5], [500, 300, 200], [50] * 3, [40], [17, 22, 19, 25, 14, 23]]
)
def test_complete_sample_has_no_false_certainty(counts, rule):
    result = ur.species(counts, rule=rule, rng=0)
    # A species with proportion 0.1 / n is missed by nine samples in ten.
    assert 0.1 < result.prob_new().interval()[1] * sum(counts) < 10
    assert result.good_turing.high > 0
    assert result.chao1.high > len(counts)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999])
def test_every_estimate_is_inside_its_interval(rule, level):
    rng = np.random.default_rng(0)
    samples = [[1], [2], [1, 1], [1] * 50, [3, 3], [9, 6, 5], [10**6, 1], [0, 0, 4, 1], ZIPF_COUNTS]
    samples += [rng.geometric(rng.uniform(0.05, 0.9), rng.integers(2, 40)) for _ in range(4)]
    for counts in samples:
        result = ur.species(counts, rule=rule, level=level, draws=100, rng=rng)
        for row in result.rows:
            assert row.low <= row.estimate <= row.high, (counts, row)
        _, means, lows, highs = map(np.array, result.curve(points=8).values())
        assert ((lows <= means) & (means <= highs)).all(), counts


def sample_statistics(abundances, rng):
    """Return the draws and the true value of five statistics, from one simulated sample."""
    proportions = abundances / abundances.sum()
    counts, later_counts = rng.multinomial([1500, 3000], proportions)
    result = ur.species(counts, draws=200, rng=rng)
    unseen = proportions[counts == 0]
    sizes = np.geomspace(1, 1e6, 600)
    effort = sizes[np.argmax(np.exp(-np.outer(sizes, unseen)) @ unseen <= 0.05)]
    return [
        (result.new_species(3000), np.count_nonzero(later_counts[counts == 0])),
        (result.prob_new(), unseen.sum()),
        (result.shannon(), stats.entropy(proportions)),
        (result.simpson(), 1 - proportions @ proportions),
        (result.effort(0.95), effort),
    ]


def test_intervals_have_nominal_coverage():
    """Pool three communities. bench/unseen_species.py measures each with more replicates."""
    rng = np.random.default_rng(0)
    replicates = [
        [(*draws.interval(), truth) for draws, truth in sample_statistics(abundances, rng)]
        for _ in range(25)
        for abundances in (1 / np.arange(1, 2001), rng.lognormal(0, 1.5, 800), np.ones(700))
    ]
    low, high, truth = np.array(replicates).T
    # Shannon's entropy has a documented coverage of 85% in the Zipf community.
    expected = np.array([0.95, 0.95, (0.85 + 2 * 0.95) / 3, 0.95, 0.95])
    minimum = expected - 3 * np.sqrt(expected * (1 - expected) / len(replicates))
    coverage = np.mean((low <= truth) & (truth <= high), axis=1)
    assert (coverage >= minimum).all(), coverage
    # The test has the power to reject intervals of half the width, for every statistic.
    narrow_coverage = np.mean(np.abs(truth - (low + high) / 2) <= (high - low) / 4, axis=1)
    assert (narrow_coverage < minimum).all(), narrow_coverage


@pytest.mark.parametrize(
    "text, options",
    [
        ("word\na\nb\nb\nc\nc\nc\n", []),
        ("plot,species,count\n1,a,1\n1,b,2\n1,c,1\n2,c,2\n", []),
        ("Abundance\n1\n2\n3\n0\n", []),
        ("times;kinds\n1;1\n2;1\n3;1\n", ["--counts", "times", "--frequencies", "kinds"]),
    ],
)
def test_command_matches_function(text, options, tmp_path):
    arguments = ["species", "-", "--json", "--draws", "200", "--plot", str(tmp_path / "s.png")]
    outcome = CliRunner().invoke(main, [*arguments, *options], input=text)
    assert json.loads(outcome.stdout) == ur.species([1, 2, 3], draws=200, rng=0).to_dict()


def test_command_does_not_guess_whether_numbers_are_labels():
    outcome = CliRunner().invoke(main, ["species", "-"], input="x\n1\n2\n")
    assert "--counts" in outcome.stderr
