"""The multivariate copula rule agrees with the reference package and with its recursion."""

import numpy as np
import pytest
from helpers import case
from scipy import special, stats

import urnest as ur
from urnest.numerics.special import compute_z_scores, normal_cdf

BIVARIATE_NORMAL = stats.multivariate_normal([0, 0])


def load_ozone_case():
    reference = case("copula_ozone")
    inputs = {key: np.array(value) for key, value in reference["inputs"].items()}
    return inputs, reference["outputs_without_clipping_numpy"]


@pytest.mark.parametrize("base", [BIVARIATE_NORMAL, [stats.norm(), stats.norm()]])
def test_joint_density_matches_the_reference_package(base):
    inputs, outputs = load_ozone_case()
    predictive = ur.Copula(base, inputs["rho"], orders=1).fit(inputs["y"][:50])
    predictive.update(inputs["y"][50:])
    expected = np.array(outputs["logpdf"])[:, 1]
    np.testing.assert_allclose(predictive.logpdf(inputs["grid"]), expected, atol=1e-7)


def test_joint_posterior_matches_stepwise_resampling(compute_wasserstein):
    rho = 0.7
    scale = np.sqrt(1 - rho**2)
    draw_count = 4000
    predictive = ur.Copula(BIVARIATE_NORMAL, rho, orders=1).fit(load_ozone_case()[0]["y"])
    points = np.array([[0.0, 0.5], [-1.2, -1.3]])
    (chain,) = predictive.state.get_state()["chains"]
    z_scores = chain.apply_steps(points.T.copy(), np.empty((2, 0)))[0]
    cdf = np.tile(special.ndtr(z_scores)[:, None], (1, draw_count, 1))
    ratios = 1.0
    rng = np.random.default_rng(0)
    for index in range(predictive.n + 1, 5000):
        odds = (2 - 1 / index) / (index - 1 + 1 / index)
        for coordinate in range(2):
            z = compute_z_scores(cdf[coordinate])
            conditional_z = (z - rho * rng.normal(size=(draw_count, 1))) / scale
            cdf[coordinate] = (cdf[coordinate] + odds * normal_cdf(conditional_z)) / (1 + odds)
            next_odds = odds * np.exp((z**2 - conditional_z**2) / 2) / scale
            ratios = ratios * (1 + next_odds) / (1 + odds)
            odds = next_odds
    observed = np.asarray(predictive.posterior(10_000, rng=0).pdf(points))
    assert compute_wasserstein(observed, ratios * predictive.pdf(points)).max() < 0.06
