"""The vectorised normal functions agree with SciPy's."""

import numpy as np
from scipy import special

from urnest.numerics.special import compute_normal_masses, compute_z_scores, normal_cdf


def test_normal_functions_keep_precision_in_tails():
    z_scores = np.linspace(-36.9, 36.9, 20_001)
    np.testing.assert_allclose(normal_cdf(z_scores), special.ndtr(z_scores), rtol=2e-12)
    np.testing.assert_allclose(
        compute_z_scores(special.ndtr(z_scores), special.ndtr(-z_scores)), z_scores, atol=2e-12
    )
    expected = [special.ndtr(-9) - special.ndtr(-10), 1, special.ndtr(-9) - special.ndtr(-10)]
    np.testing.assert_allclose(
        compute_normal_masses(np.array([-10.0, -9, 9, 10])), expected, rtol=1e-11
    )
