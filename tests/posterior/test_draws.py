"""Arithmetic on draws, and their intervals."""

import numpy as np
import pytest
from helpers import galaxies

import urnest as ur


def test_arithmetic_is_draw_by_draw():
    posterior = ur.fit(galaxies()).posterior(50, rng=0)
    quantiles = posterior.quantile([0.1, 0.9])
    mean = posterior.mean()
    differences = quantiles - mean
    assert isinstance(differences, ur.Draws)
    np.testing.assert_array_equal(differences, quantiles.values - mean.values[:, None])
    assert (differences[:, 1] > 0).mean() == 1
    assert np.mean(mean) == mean.summary()["mean"]
    mean += 1
    np.testing.assert_array_equal(mean, posterior.mean().values + 1)


@pytest.mark.parametrize("draw_count", [1, 2, 7, 400])
@pytest.mark.parametrize("level", [0.1, 0.5, 0.95])
def test_simultaneous_interval_is_narrowest_with_coverage(draw_count, level):
    values = np.random.default_rng(0).normal(size=(draw_count, 3))
    ordered = np.sort(values, axis=0)
    trim_count = max(
        count
        for count in range(int((draw_count - 1) * (1 - level) / 2) + 1)
        if ((values >= ordered[count]) & (values <= ordered[-1 - count])).all(axis=1).mean()
        >= level
    )
    observed = ur.Draws(values).interval(level, simultaneous=True)
    np.testing.assert_array_equal(observed, ordered[[trim_count, -1 - trim_count]])


@pytest.mark.parametrize("offset", [0, 1e12])
def test_arithmetic_refuses_two_posteriors_with_one_random_key(offset):
    first, second = (ur.bootstrap(offset + np.arange(5), 20, rng=0) for _ in range(2))
    assert (first.part(0, 20).mean() - first.mean()).std() == 0
    with pytest.raises(ur.InputError, match="not independent"):
        first.mean() - second.mean()
