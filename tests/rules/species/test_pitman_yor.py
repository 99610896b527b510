"""`PitmanYor` learns its parameters."""

import numpy as np
import pytest

import urnest as ur


def test_discount_of_either_sign_is_learned():
    zipf = ur.PitmanYor(10, 0.6).fit().simulate(20_000, rng=0)[0]
    assert ur.fit(zipf).parameters["discount"] == pytest.approx(0.6, abs=0.05)
    uniform = ur.fit(np.random.default_rng(0).integers(0, 52, 2000), kind="labels")
    assert uniform.parameters["discount"] < 0
    assert uniform.prob_new() < 1e-3
