"""The thread pool, blockwise evaluation and the BLAS thread limit."""

import multiprocessing

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import urnest as ur
from urnest.numerics.blas import limit_blas_threads


def test_blockwise_evaluation_equals_direct_evaluation():
    rng = np.random.default_rng(0)
    predictive = ur.fit(rng.gamma(2, size=200))
    points = 10 * rng.standard_cauchy((3, 30_001))
    for method, arguments in (
        (predictive.cdf, points),
        (predictive.logpdf, points),
        (predictive.icdf, rng.random(points.shape)),
    ):
        np.testing.assert_allclose(
            method(arguments)[:, ::1000], method(arguments[:, ::1000]), rtol=1e-12
        )


def test_blas_limit_is_restored_after_overlapping_contexts():
    def get_thread_counts():
        return {
            library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
        }

    with threadpool_limits(2, "blas"):
        initial_counts = get_thread_counts()
        first = limit_blas_threads()
        second = limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == initial_counts


def compute_bootstrap_mean():
    return ur.bootstrap(np.arange(5000.0), rng=0).mean().mean()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_thread_pool_works_after_fork():
    expected = compute_bootstrap_mean()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_bootstrap_mean).get(120) == expected
