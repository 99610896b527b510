"""Export of draws to dataframes, CSV and ArviZ."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import galaxies

import urnest as ur
from urnest.posterior.export import to_arviz


def test_draws_export_preserves_values(tmp_path):
    quantiles = ur.fit(galaxies()).posterior(50, rng=0).quantile([0.1, 0.9])
    frame = quantiles.to_dataframe("q", backend="pandas")
    assert isinstance(frame, pd.DataFrame)
    np.testing.assert_array_equal(frame[["q[0]", "q[1]"]], quantiles)
    quantiles[:, 0].to_csv(tmp_path / "d.csv", "=cmd")
    np.testing.assert_array_equal(pl.read_csv(tmp_path / "d.csv")["'=cmd"], quantiles[:, 0])
    np.testing.assert_array_equal(quantiles.to_arviz("q").posterior["q"][0], quantiles)


@pytest.mark.parametrize(
    ("name", "expected"), [("draw", "draw_"), ("chain", "chain_"), ("km/h", "km_h"), ("x", "x")]
)
def test_reserved_name_is_exported(name, expected):
    draws = ur.bootstrap([1, 2, 4], 20, rng=0).mean()
    np.testing.assert_array_equal(draws.to_arviz(name).posterior[expected][0], draws.values)


def test_variable_named_after_another_variables_dimension_is_kept():
    posterior = ur.bootstrap([1, 2, 4], 20, rng=0)
    exported = to_arviz({"q": posterior.quantile([0.1, 0.9]), "q_dim_0": posterior.mean()})
    assert exported.posterior["q"].shape == (1, 20, 2)
    np.testing.assert_array_equal(exported.posterior["q_dim_0"][0], posterior.mean().values)
