"""Quantiles of atoms plus a continuous part, against closed forms."""

import numpy as np
from scipy import stats

from urnest.data.space import NUMBERS
from urnest.distributions.base import FiniteDistribution
from urnest.distributions.conversion import as_distribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.composite import ConstantMeasures, MixtureMeasures
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.quantiles import invert_cdf

# Half of the mass is uniform on [0, 1], and half is on an atom inside and an atom above that range.
UNIFORM = as_distribution(stats.uniform())
ATOMS = FiniteDistribution(np.array([0.5, 2.0]), np.array([0.5, 0.5]), NUMBERS)
LEVELS = np.array([0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.8, 1.0])
EXPECTED_QUANTILES = [0.2, 0.5, 0.5, 0.5, 0.7, 1.0, 2.0, 2.0]


def test_mixture_distribution_quantiles_match_closed_form():
    mixture = MixtureDistribution([0.5, 0.5], [UNIFORM, ATOMS])
    np.testing.assert_allclose(mixture.inverse_cdf(LEVELS, 1 - LEVELS), EXPECTED_QUANTILES)
    np.testing.assert_allclose(invert_cdf(mixture.cdf_sf, LEVELS, 1 - LEVELS), EXPECTED_QUANTILES)


def test_mixture_measures_quantiles_use_weight_of_each_draw():
    atoms = AtomicMeasures(ATOMS.labels[None], np.full((2, 2), 0.5))
    measures = MixtureMeasures(ConstantMeasures(UNIFORM, 2), atoms, np.array([0.5, 0.0]))
    np.testing.assert_allclose(measures.quantile(LEVELS[None]), [EXPECTED_QUANTILES, LEVELS])


def test_mixture_quantile_is_precise_in_upper_tail():
    mixture = MixtureDistribution([0.5, 0.5], [as_distribution(stats.norm()), ATOMS])
    quantile = mixture.inverse_cdf(np.array([1.0]), np.array([1e-30]))
    np.testing.assert_allclose(quantile, stats.norm.isf(2e-30))
