"""`species` with sampling units, and with several sites."""

import itertools
import json

import numpy as np
import pytest

import urnest as ur

INCIDENCE_COUNTS = [8, 6, 5, 3, 3, 2, 2, 1, 1, 1, 1]
ABUNDANCES = [12, 7, 4, 3, 2, 2, 1, 1, 1]
MATRIX = np.array([np.roll(np.arange(8) < k, 3 * j) for j, k in enumerate(INCIDENCE_COUNTS)]).T


def fit_matrix(matrix, **options):
    units, labels = np.indices(matrix.shape).reshape(2, -1)
    return ur.species(matrix.ravel(), labels=labels, units=units, draws=500, rng=0, **options)


def simulate_matrix(generator, unit_count, effort_sd, species_count=400):
    rates = np.exp(np.random.default_rng(0).normal(-4, 1.5, species_count))
    efforts = generator.lognormal(0, effort_sd, unit_count)
    return generator.poisson(np.outer(efforts, rates)) > 0


def test_rarefaction_equals_the_mean_over_all_subsamples():
    curve = fit_matrix(MATRIX).curve(up_to=8)
    expected = [
        np.mean(
            [MATRIX[list(rows)].any(axis=0).sum() for rows in itertools.combinations(range(8), k)]
        )
        for k in range(9)
    ]
    assert curve["units"] == list(range(9))
    np.testing.assert_allclose(curve["kinds"], expected, atol=1e-10)


def test_rarefaction_and_chao2_equal_inext():
    # The expected values are from iNEXT, ChaoRichness and estimateD.
    sites = fit_matrix(MATRIX, by=["a"] * MATRIX.size)
    estimates = [sites.compare_at_size(size)["a"].estimate for size in (1, 2, 4, 7)]
    np.testing.assert_allclose(estimates, [4.125, 6.071428571, 8.428571429, 10.5])
    assert sites.compare_at_coverage(0.8008658009)["a"].estimate == pytest.approx(8.428571429)
    assert sites["a"].chao1.estimate == pytest.approx(14.5)
    sites = ur.species(ABUNDANCES, by=["a"] * 9, draws=200, rng=0)
    estimates = [sites.compare_at_size(size)["a"].estimate for size in (5, 10, 20)]
    np.testing.assert_allclose(estimates, [3.559021809, 5.348566027, 7.452433082])
    assert sites.compare_at_coverage(0.8)["a"].estimate == pytest.approx(6.548265, abs=1e-4)


@pytest.mark.parametrize("effort_sd", [0, 1])
def test_intervals_cover_new_species_whether_or_not_species_co_occur(effort_sd):
    generator = np.random.default_rng(1)
    covered_count = 0
    for _ in range(40):
        matrix = simulate_matrix(generator, 90, effort_sd)
        result = fit_matrix(matrix[:30])
        low, high = result.new_species(60).interval()
        covered_count += low <= matrix.any(axis=0).sum() - result.seen <= high
    assert covered_count >= 35


def test_clumping_widens_intervals_at_equal_frequencies():
    spread = np.hstack([np.tile(np.eye(20), 3), np.tile(np.eye(20) + np.eye(20)[::-1], 2)])
    clumped = spread.copy()
    clumped[:, :60] = np.arange(20)[:, None] == np.arange(60) % 3
    spread_sd, clumped_sd = (fit_matrix(m).new_species(20).std() for m in (spread, clumped))
    assert clumped_sd > 1.5 * spread_sd


def test_draws_increase_with_further_units():
    result = fit_matrix(simulate_matrix(np.random.default_rng(2), 12, 1.5))
    values = result.new_species([0, 1, 2, 10, 100, 10**6]).values
    assert not values[:, 0].any()
    assert (np.diff(values) >= 0).all()
    np.testing.assert_array_equal(values[:, 3], result.new_species(10).values)


def test_hill_numbers_and_coverage_match_the_community():
    probabilities = np.random.default_rng(3).beta(0.7, 8, 300)
    matrix = np.random.default_rng(4).random((40, 300)) < probabilities
    result = fit_matrix(matrix)
    shares = probabilities / probabilities.sum()
    expected = [300, np.exp(-shares @ np.log(shares)), 1 / (shares @ shares)]
    expected.append(shares[matrix.any(axis=0)].sum())
    statistics = [*map(result.hill_number, range(3)), result.coverage()]
    for draws, value in zip(statistics, expected, strict=True):
        low, high = draws.interval(0.99)
        assert low <= value <= high
    # The sample bounds order 0 only from below, but determines the others.
    medians = [draws.median() for draws in statistics[1:]]
    np.testing.assert_allclose(medians, expected[1:], rtol=0.03)


def test_only_presence_matters_and_empty_units_count():
    arguments = {"draws": 100, "rng": 0}
    plain = ur.species(labels=list("abab"), units=[1, 1, 2, 3], **arguments)
    repeated = ur.species(
        [0.5, 2, 1, 9, 3], labels=list("ababb"), units=[1, 1, 2, 3, 3], **arguments
    )
    assert plain.to_dict() == repeated.to_dict()
    result = ur.species(labels=["a", "b", None], units=[1, 2, 3], nan_policy="omit", **arguments)
    assert (result.sample_size, result.seen) == (3, 2)


@pytest.mark.parametrize("matrix", [np.ones((2, 1)), np.ones((30, 5)), np.eye(2), np.eye(30)])
def test_degenerate_tables_have_finite_coverage(matrix):
    assert 0 <= fit_matrix(matrix).to_dict()["statistics"][0]["estimate"] <= 1
    assert json.loads(fit_matrix(matrix, by=[0] * matrix.size).to_json())["curves"]


def test_sites_are_compared_on_one_plot_with_independent_draws():
    units, labels = np.nonzero(MATRIX)
    sites = np.repeat(["$x$", "_y"], len(units))
    result = ur.species(labels=[*labels] * 2, units=[*units] * 2, by=sites, draws=500, rng=0)
    assert abs(np.corrcoef(result.hill_number(1).values.T)[0, 1]) < 0.2
    assert (result.common_size, len(result.to_dataframe())) == (16, 12)
    at_own_size = result.compare_at_size(8)["_y"]
    assert at_own_size.low < at_own_size.estimate == 11 < at_own_size.high
    figure = result.plot()
    assert len(figure.axes[0].collections) == 2
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$x$", "_y"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": ["a", "b"], "units": [1, 1]}, "at least 2 sampling units"),
        ({"labels": ["a", "b"], "units": [1]}, "units has 1"),
        ({"labels": ["a", "b"], "units": [1, None]}, "units is missing"),
        ({"counts": [1, 2], "units": [1, 2]}, "needs labels"),
        ({"counts": [1, -2], "labels": [1, 2], "units": [1, 2]}, "count 1 is -2"),
        ({"counts": [0, 0], "labels": [1, 2], "units": [1, 2]}, "no unit has a species"),
        ({"labels": [1, 2, 3], "units": [1, 2, 1], "by": list("aab")}, "site 'b': at least 2"),
        ({"labels": [1, 2], "units": [1, 2], "rule": ur.PitmanYor()}, "models individuals"),
        ({"labels": range(300), "by": range(300)}, "300 sites"),
    ],
)
def test_invalid_input_is_refused(arguments, message):
    with pytest.raises(ur.InputError, match=message):
        ur.species(**arguments)
