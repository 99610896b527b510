"""Extreme scales, ties and tiny samples: valid input gets an answer, and the rest an InputError."""

import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import urnest as ur
from urnest.cli.main import main
from urnest.errors import InputError

SEEDED = settings(max_examples=40, derandomize=True, deadline=None)
SCALES = st.sampled_from([1e-300, 1e-150, 1e-9, 1.0, 1e9, 1e150, 1e300])
UNITS = st.lists(st.one_of(st.integers(-2, 2), st.floats(-3, 3, width=32)), min_size=1, max_size=9)
RULES = {
    "smooth": lambda s: ur.Smooth(),
    "bounded": lambda s: ur.Smooth((-3 * s, 3 * s)),
    "angles": lambda s: ur.Smooth(ur.Circle(5 * s)),
    "counts": lambda s: ur.Counts(),
    "copula": lambda s: ur.Copula(stats.norm(0, s), 0.9),
    "dirichlet": lambda s: ur.Dirichlet(stats.norm(0, s), 2),
    "bins": lambda s: ur.Dirichlet(stats.norm(0, s), kernel=ur.Bins([-s, s])),
    "equal bins": lambda s: ur.Dirichlet(stats.norm(0, s), 1, ur.EqualBins(s)),
    "sign flip": lambda s: ur.Urn(stats.norm(0, s), ur.PowerLaw(0.9), ur.Symmetry.sign_flip()),
    "refining": lambda s: ur.Refining(stats.norm(0, s), ur.Concentration(1), depth=4),
    "metropolis": lambda s: ur.Metropolis(stats.norm(0, s), ur.Distance(s)),
    "measure urn": lambda s: ur.MeasureUrn(stats.norm(0, s), None, weights=[0.5]),
    "pitman-yor": lambda s: ur.PitmanYor(1, 0.3, stats.norm(0, s)),
    "learned bins": lambda s: ur.LearnedBins(stats.norm(0, s), 6),
    "drifting": lambda s: ur.DriftingNumbers(),
    "drifting at 5": lambda s: ur.DriftingNumbers(5),
}


def has_extreme_range(x):
    differences = np.diff(np.unique(np.append(x, 0)))
    return len(differences) > 0 and differences.min() < max(1e-300, 1e-60 * differences.sum())


def has_collinear_columns(x):
    columns = np.column_stack([x, x[::-1]]) / (np.abs(x).max() or 1)
    return np.linalg.matrix_rank(columns - columns.mean(axis=0), tol=1e-6) < 2


def has_invalid_counts(x):
    counts = np.ceil(np.abs(x))
    return counts.sum() > 2**53 or not (counts == 1).any()


REFUSALS = {
    "smooth": ("more than floats can resolve", has_extreme_range),
    "bounded": ("more than floats can resolve", has_extreme_range),
    "angles": ("more than floats can resolve", has_extreme_range),
    "counts": ("is not a count", lambda x: x.max() > 1e15),
    "drifting": ("outside the support", lambda x: np.abs(x).max() > 1e300),
    "drifting at 5": ("outside the support", lambda x: np.abs(x).max() > 1e300),
    "estimate": ("more than floats can resolve", has_extreme_range),
    "compare": ("only one row", lambda x: len(x) == 1),
    "species": ("the limit is|are empty|singleton", has_invalid_counts),
    "joint": ("at least 2 rows|constant|linear function", has_collinear_columns),
}
"""For each case, the only refusal that it may give, and the inputs that may get it."""


def assert_expected_refusal(error, name, x):
    assert name in REFUSALS, f"{name} refused the valid input {x}: {error}"
    pattern, is_invalid = REFUSALS[name]
    assert re.search(pattern, str(error)), error
    assert is_invalid(x), f"{name} refused the valid input {x}: {error}"


@pytest.mark.parametrize("name", RULES)
@given(UNITS, SCALES)
@example([1e-20, 0, 2e-20], 1e-300)  # subnormal values
@SEEDED
def test_numeric_rule_handles_extreme_values(name, units, scale):
    x = np.array(units, float) * scale
    x = np.abs(x).round() if name == "counts" else x
    try:
        p = RULES[name](scale).fit(x)
        p.update(x[:2])
        quantiles, scores = p.icdf([0.1, 0.5, 0.9]), p.log_score(x)
        post = p.posterior(20, rng=0, horizon=3 if name in ("metropolis", "measure urn") else None)
        interval_bounds = [
            *post.mean().interval(),
            *post.median().interval(),
            *post.std().interval(),
        ]
    except InputError as error:
        assert_expected_refusal(error, name, x)
        return
    assert np.isfinite([*quantiles, *scores, *interval_bounds, p.mean(), *p.sample(3, rng=0)]).all()
    assert (np.diff(quantiles) >= 0).all()
    assert ((p.cdf(x) >= 0) & (p.cdf(x) <= 1)).all()


ANALYSES = {
    "estimate": lambda x: ur.estimate(x, draws=50, rng=0).groups[0].rows[0].low,
    "bootstrap": lambda x: ur.bootstrap(x, 20, rng=0).std().mean(),
    "compare": lambda x: ur.compare(x, x[:2], draws=20, rng=0).to_dict()["statistics"][2]["high"],
    "species": lambda x: ur.species(np.ceil(np.abs(x)), draws=20, rng=0).shannon().mean(),
    "labels": lambda x: ur.fit(x, kind="labels").prob_new(),
    "joint": lambda x: ur.fit(np.column_stack([x, x[::-1]])).logpdf([x[0], x[-1]]),
    "regressor": lambda x: ur.sklearn.Regressor().fit(x[:, None], x[::-1]).predict(x[:1, None]),
}


@pytest.mark.parametrize("name", ANALYSES)
@given(UNITS, SCALES)
@example([1e-20, 0, 2e-20], 1e-300)  # subnormal values
@SEEDED
def test_analysis_handles_extreme_values(name, units, scale):
    x = np.array(units, float) * scale
    try:
        assert np.isfinite(ANALYSES[name](x))
    except InputError as error:
        assert_expected_refusal(error, name, x)


@pytest.mark.parametrize(
    "command", [["estimate", "--draws", "100"], ["watch"], ["species", "--draws", "100"]]
)
@given(
    st.lists(
        st.sampled_from([*'x1,;.\t"\n\n\r -{}e', "2.5", "\x00", "é", "NA", '{"x":1}']), max_size=25
    )
)
@settings(SEEDED, max_examples=100)
def test_fuzzed_text_gets_an_answer_or_a_message(command, tokens):
    for text in ("".join(tokens), "x\n" + "".join(tokens)):
        result = CliRunner().invoke(main, [*command, "-", "-c", "x"], input=text)
        assert result.exception is None or isinstance(result.exception, SystemExit), repr(text)


@pytest.mark.parametrize(
    "command", [["estimate", "--draws", "100"], ["watch"], ["species", "--draws", "100"]]
)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=9), st.sampled_from(["\n", "\r\n"]))
@settings(SEEDED, max_examples=10)
def test_valid_text_gets_an_answer(command, counts, newline):
    text = newline.join(map(str, ["x", 1, 1, 2, *counts]))
    result = CliRunner().invoke(main, [*command, "-", "-c", "x"], input=text)
    assert result.exit_code == 0, result.output
    assert result.stdout


def test_threads_and_joblib_workers_agree_with_one_process():
    def compute_means(seed):
        x = np.random.default_rng(seed).lognormal(size=3000)
        return ur.fit(x).posterior(500, rng=0).mean().mean(), ur.bootstrap(
            x, 500, rng=0
        ).median().mean()

    expected = [compute_means(seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(compute_means, range(6))) == expected
    np.testing.assert_allclose(
        joblib.Parallel(2)(map(joblib.delayed(compute_means), range(6))), expected, rtol=1e-9
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_interrupt_stops_compiled_code_and_preserves_state(request):
    # A shell starts a background job with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    x = np.random.default_rng(0).normal(size=3_000_000)
    p = ur.fit(x[:100])
    for operation in (lambda: p.update(x), lambda: ur.bootstrap(x, 1_000_000).mean()):
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            operation()
    assert p.n == 100
    assert p.cdf(0.5) == ur.fit(x[:100]).cdf(0.5)


@pytest.mark.parametrize(
    ("cause", "expected"), [(KeyboardInterrupt, KeyboardInterrupt), (ValueError, SystemError)]
)
def test_interrupt_that_numba_wraps_stays_an_interrupt(cause, expected, monkeypatch):
    def raise_wrapped(*_arguments):
        inner = SystemError()
        inner.__cause__ = cause()
        raise SystemError from inner

    predictive = ur.fit([1.5, 2.5, 4])
    monkeypatch.setattr(type(predictive.state), "absorb", raise_wrapped)
    with pytest.raises(expected):
        predictive.update([1.0, 2.0])


@pytest.mark.parametrize(
    "request_",
    [
        lambda p: p.simulate(10**6, 10**6),
        lambda p: p.sample(10**12),
        lambda p: p.posterior(10**9),
        lambda p: p.posterior(horizon=10**12),
        lambda p: p.update(1.5, counts=10**12),
    ],
)
def test_requests_past_the_limit_are_refused(request_):
    with pytest.raises(InputError, match="limit"):
        request_(ur.fit([1.5, 2.5, 4]))
