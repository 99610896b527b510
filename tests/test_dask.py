"""Fitting and drawing on a expected Dask cluster give the results of one process."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import stats

import urnest as ur

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.lognormal(size=40_000),
        "visits": RNG.poisson(2, 40_000),
        "shop": RNG.choice(list("abc"), 40_000),
    }
)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as connected:
        assert os.getpid() not in connected.run(os.getpid).values()
        yield connected


def test_partitioned_fit_equals_local_fit():
    partitioned = dd.from_pandas(FRAME, npartitions=11)
    grid = np.linspace(0, 10, 50)
    np.testing.assert_allclose(
        ur.dask.fit(partitioned, "size").cdf(grid), ur.fit(FRAME["size"]).cdf(grid), atol=2e-3
    )
    np.testing.assert_allclose(
        ur.dask.fit(partitioned["visits"]).pmf(range(9)), ur.fit(FRAME["visits"]).pmf(range(9))
    )
    assert ur.dask.fit(partitioned, "shop").pmf("a") == pytest.approx(
        ur.fit(FRAME["shop"]).pmf("a")
    )


def test_parquet_directory_is_fitted_by_key(tmp_path):
    dd.from_pandas(FRAME, npartitions=5).to_parquet(tmp_path)
    rule = ur.Dirichlet(stats.expon(), kernel=ur.Bins([1, 2, 4]))
    fits = ur.dask.fit(tmp_path, "size", by="shop", rule=rule)
    assert sorted(fits) == ["a", "b", "c"]
    for shop, rows in FRAME.groupby("shop"):
        assert fits[shop].log_evidence == pytest.approx(rule.fit(rows["size"]).log_evidence)


def test_missing_values_follow_nan_policy():
    partitioned = dd.from_pandas(
        pd.DataFrame({"x": [np.nan, np.nan, 1.5, 2.5, 4.0, np.nan]}), npartitions=3
    )
    assert ur.dask.fit(partitioned, "x", nan_policy="omit").n == 3
    with pytest.raises(ValueError, match="missing"):
        ur.dask.fit(partitioned, "x")


@pytest.mark.parametrize(
    "statistic",
    [
        lambda posterior: posterior.mean() - posterior.median(),
        lambda posterior: posterior.apply(lambda values, weights: weights @ values**2),
        lambda posterior: posterior.total(5),
        lambda posterior: posterior.total(100_000),
    ],
)
def test_distributed_draws_equal_local_draws(statistic):
    for posterior in (
        ur.bootstrap(FRAME["size"], 100, rng=0),
        ur.fit(FRAME["size"]).posterior(100, rng=0),
    ):
        observed = ur.dask.draws(posterior, statistic, pieces=7)
        expected = statistic(posterior)
        np.testing.assert_allclose(observed, expected, rtol=1e-13)
        assert (observed - expected).std() < 1e-13 * max(abs(expected.mean()), 1)
