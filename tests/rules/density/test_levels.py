"""Data with few levels are discrete, and the quantiles of rounded data are recorded values."""

import numpy as np
import pytest

import urnest as ur
from urnest.rules.density.ties import find_lattice_step

SCALES = {
    "half stars": (np.arange(1, 11) / 2, [1, 3, 2, 7, 4, 20, 11, 29, 8, 15]),
    "quarters": (np.arange(9) / 4, [8, 5, 9, 14, 20, 14, 12, 8, 10]),
    "grades": (np.array([2, 2.3, 2.7, 3, 3.3, 3.7, 4]), [7, 8, 12, 20, 20, 18, 15]),
    "agreement": (np.arange(-2.0, 3), [7, 13, 25, 35, 20]),
    "fifths": (np.arange(6) / 5, [15, 30, 25, 13, 9, 8]),
    "thirds": (np.arange(4) / 3, [20, 35, 25, 20]),
    "tens": (np.arange(10.0, 60, 10), [15, 25, 25, 20, 15]),
    "one to five": (np.arange(1.0, 6), [10, 12, 23, 35, 20]),
    "zero to ten": (np.arange(11.0), [2, 1, 2, 3, 3, 8, 7, 13, 21, 17, 23]),
}


def sample_scale(name, size, seed=0):
    levels, percentages = SCALES[name]
    return np.random.default_rng(seed).choice(levels, size, p=np.array(percentages) / 100)


@pytest.mark.parametrize("name", SCALES)
def test_quantiles_and_samples_are_levels(name):
    levels, _ = SCALES[name]
    predictive = ur.fit(sample_scale(name, 400))
    assert predictive.pmf(levels).sum() > 0.999
    assert np.isin(predictive.icdf([0.005, 0.3, 0.5, 0.9, 0.995]), levels).all()
    assert np.isin(predictive.sample(1000, rng=0), levels).mean() > 0.995
    intervals = predictive.posterior(500, rng=0).quantile([0.1, 0.5, 0.9]).interval()
    assert np.isin(intervals, levels).all()


@pytest.mark.parametrize("size", [10, 30, 200])
def test_intervals_cover_statistics_of_ratings(size):
    population = np.repeat(*SCALES["half stars"])
    expected = [population.mean(), population.std(), *np.quantile(population, [0.5, 0.9])]
    is_covered = []
    for seed in range(150):
        posterior = ur.fit(sample_scale("half stars", size, seed)).posterior(400, rng=0)
        draws = [posterior.mean(), posterior.std(), posterior.quantile([0.5, 0.9])]
        low, high = ur.Draws.stack_columns(draws).interval()
        is_covered.append((low <= expected) & (expected <= high))
    coverage = np.mean(is_covered, axis=0)
    assert 0.915 < coverage[:2].mean() < 0.985
    assert coverage[2:].min() >= 0.93


def test_unobserved_levels_have_mass_in_a_small_sample():
    predictive = ur.fit([2, 3, 3, 3.5, 3.5, 4, 4, 4, 4, 5])
    assert (predictive.pmf([1.5, 2.5, 4.5]) > 0.005).all()
    assert predictive.pmf(3.25) == predictive.cdf(-0.1) == 0


@pytest.mark.parametrize("value", [3.27, 5.5, 7.0, -1.0, 1e9])
def test_update_absorbs_a_new_level(value):
    predictive = ur.fit(sample_scale("half stars", 200))
    expected = predictive.log_score(value)
    log_scores = predictive.observe([4.0, value, 3.0])
    assert log_scores[1] == pytest.approx(expected)
    assert np.isfinite(log_scores).all()
    assert predictive.pmf(value) == pytest.approx(1 / 203, rel=0.5)


def test_stream_of_levels_can_become_continuous():
    predictive = ur.fit(sample_scale("half stars", 20))
    assert np.isfinite(predictive.observe(np.random.default_rng(0).normal(3, 1, 500))).all()
    assert predictive.description.startswith("Smooth density")


def test_streamed_merged_and_loaded_levels_match_the_batch_fit(tmp_path):
    levels, _ = SCALES["grades"]
    values = sample_scale("grades", 600)
    streamed = ur.fit(values[:3], kind="measurements")
    streamed.update(values[3:])
    streamed.save(tmp_path / "grades.urn")
    merged = ur.merge(map(ur.Smooth().fit, np.split(values, 100)))
    for predictive in (streamed, merged, ur.load(tmp_path / "grades.urn")):
        np.testing.assert_allclose(predictive.pmf(levels), ur.fit(values).pmf(levels), atol=0.002)


def test_levels_satisfy_the_contract():
    ur.check_contract(ur.Smooth(), sample_scale("half stars", 100))


def test_levels_convert_to_scipy():
    predictive = ur.fit(sample_scale("half stars", 100))
    assert predictive.to_scipy().pmf(3.5) == pytest.approx(predictive.pmf(3.5))


def test_small_groups_share_the_levels_of_all_groups(tmp_path):
    levels, _ = SCALES["grades"]
    groups = np.repeat(np.arange(5), [1, 2, 3, 5, 189])
    result = ur.estimate(sample_scale("grades", 200), "median,q0.9", by=groups, draws=400, rng=0)
    for group in result.groups:
        assert np.isin([(row.low, row.estimate, row.high) for row in group.intervals], levels).all()
    assert result.groups[0].rows[0].low < result.groups[0].rows[0].high
    result.plot(tmp_path / "grades.png")


def test_declared_levels_are_saved_and_absorb_another_value(tmp_path):
    ur.Smooth(levels=[1, 2, 5]).fit([2]).save(tmp_path / "levels.urn")
    predictive = ur.load(tmp_path / "levels.urn")
    assert predictive.pmf([1, 2, 5]).min() > 0.05
    assert np.isfinite(predictive.observe([3.0])).all()
    assert predictive.pmf([1, 2, 3, 5]).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"levels": [1, 1]}, "distinct values"),
        ({"levels": 5}, "distinct values"),
        ({"levels": [1, 9], "support": (0, 5)}, "outside the support"),
        ({"levels": [0, 90], "support": "degrees"}, "angles"),
    ],
)
def test_invalid_levels_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ur.Smooth(**options)


@pytest.mark.parametrize("size", [200, 2000])
def test_intervals_cover_quantiles_of_rounded_measurements(size):
    inches = np.random.default_rng(0).normal(66.4, 4.2, 100_000).round()
    population = (inches * 0.0254).round(2)  # steps of 0.02 and 0.03
    expected = np.quantile(population, [0.5, 0.9])
    is_covered = []
    for seed in range(25):
        predictive = ur.fit(np.random.default_rng(seed).choice(population, size))
        low, high = predictive.posterior(400, rng=0).quantile([0.5, 0.9]).interval()
        is_covered.append((low <= expected) & (expected <= high))
    assert np.mean(is_covered) >= 0.93
    assert predictive.log_score(1.68) == predictive.logpdf(1.68) > 1


@pytest.mark.parametrize(
    "values, expected",
    [
        ([2.3, 2.7, 3.0, 4.0], 0.1),
        ([-10, 5, 30], 5),
        ([0, 2 / 7, 5 / 7], 1 / 7),
        ([1, 2, 3, 1e14], 1),
        ([0, 1, np.e, np.pi], 0),
    ],
)
def test_find_lattice_step(values, expected):
    assert find_lattice_step(np.array(values, float)) == pytest.approx(expected)


def test_estimate_reports_quantiles_of_rounded_data_on_their_grid():
    values = np.random.default_rng(0).normal(0, 20, 500).round()
    for row in ur.estimate(values, "median,q0.9,q0.999", draws=400, rng=0).groups[0].rows:
        assert row.low % 1 == row.estimate % 1 == row.high % 1 == 0
