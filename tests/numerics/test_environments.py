"""Results are the same at interpreter shutdown, under any joblib backend, and without the JIT."""

import json
import os
import subprocess
import sys

import joblib
import numpy as np
import pytest

import urnest as ur
from urnest.numerics.processes import map_batches

AFTER_MAIN_THREAD = """
import threading
import urnest as ur
from urnest.numerics.processes import map_batches
{warm_up}

def run():
    threading.main_thread().join()
    mean = ur.bootstrap(range(3000), rng=0).mean().mean()
    print([mean, sum(map_batches(list, range(1000), ""))])

threading.Thread(target=run).start()
"""
MODELS = """
import urnest as ur
from scipy import stats

values = [0.3, -1.2, 0.8, 2.1, -0.4]
results = [ur.bootstrap(values, 5, rng=0).mean().mean()]
for rule in (ur.Dirichlet(stats.norm(), 2), ur.Urn(stats.norm(), ur.PowerLaw(0.9)), ur.Smooth()):
    predictive = rule.fit(values)
    results += [predictive.cdf(0.5), predictive.posterior(2, rng=0).cdf(0.5).mean()]
results.append(ur.DriftingNumbers(5).fit(values).cdf(0.5))
results.append(ur.fit(list("abaca")).prob_new())
"""


def run_script(source, **environment):
    process = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", source],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "Traceback" not in process.stderr, process.stderr
    return json.loads(process.stdout)


@pytest.mark.parametrize("warm_up", ["", "ur.bootstrap(range(3000)).mean()"])
def test_parallel_code_runs_after_main_thread_exits(warm_up):
    expected = [ur.bootstrap(range(3000), rng=0).mean().mean(), sum(range(1000))]
    source = AFTER_MAIN_THREAD.format(warm_up=warm_up)
    assert run_script(source, URNEST_THREADS="2") == expected


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_map_batches_works_under_any_joblib_backend(backend, monkeypatch):
    monkeypatch.setenv("URNEST_THREADS", "2")
    with joblib.parallel_config(backend):
        assert map_batches(lambda batch: list(batch), range(1000), "") == list(range(1000))


def test_disabled_jit_gives_the_compiled_results():
    namespace = {}
    exec(MODELS, namespace)
    observed = run_script(MODELS + "print(results)", NUMBA_DISABLE_JIT="1")
    np.testing.assert_allclose(observed, namespace["results"], rtol=1e-4)
