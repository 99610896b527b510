"""`trials=` in `fit` and `estimate`."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main


@pytest.mark.parametrize("successes", [0, 7, 40])
def test_fit_equals_binary_rows(successes):
    expected = ur.fit([1] * successes + [0] * (40 - successes)).posterior(100, rng=0).mean()
    observed = ur.fit(successes, trials=40).posterior(100, rng=0).mean()
    np.testing.assert_array_equal(observed.values, expected.values)


def test_scalar_trials_combine_with_counts_and_missing_values():
    predictive = ur.fit([3, None, 5], trials=10, counts=[2, 1, 1], nan_policy="omit")
    assert predictive.n == 30
    assert predictive.mean() == pytest.approx(11.5 / 31)


@pytest.mark.parametrize("is_clustered", [False, True])
def test_estimate_equals_binary_rows(is_clustered):
    successes, trials = [3, 0, 9, 1, 8], [10, 0, 12, 9, 11]
    columns = {"by": list("aaabb")} | ({"clusters": np.arange(5)} if is_clustered else {})
    rows = np.concatenate([np.arange(n) < k for k, n in zip(successes, trials, strict=True)])
    repeated = {name: np.repeat(column, trials) for name, column in columns.items()}
    expected = ur.estimate(rows.astype(int), draws=200, rng=0, **repeated)
    observed = ur.estimate(successes, trials=trials, draws=200, rng=0, **columns)
    assert repr(observed) == repr(expected)


@pytest.mark.parametrize(
    ("successes", "options", "message"),
    [
        ([5, 11], {"trials": 10}, "'sales' has 11 successes in 10 trials"),
        ([0.5], {"trials": 10}, "'sales' has 0.5 successes"),
        ([1], {"trials": pl.Series("visits", [-2])}, "'sales' out of 'visits'"),
        ([0], {"trials": pl.Series("visits", [0])}, "'visits' is 0 in every row"),
        ([1], {"trials": 5, "kind": "counts"}, "implies binary"),
        ([1], {"trials": 5, "support": (0, 5)}, "support="),
    ],
)
@pytest.mark.parametrize("function", [ur.fit, ur.estimate])
def test_invalid_input_is_refused(function, successes, options, message):
    with pytest.raises(ur.InputError, match=message):
        function(pl.Series("sales", successes), **options)


def test_half_life_is_refused():
    with pytest.raises(ur.InputError, match="order of the outcomes"):
        ur.fit([1, 2], trials=5, half_life=10)


def test_command_reads_trials_and_names_an_empty_group(tmp_path):
    path = tmp_path / "sales.csv"
    arguments = ["estimate", str(path), "-c", "sales", "--trials", "visits", "--by", "arm"]
    path.write_text("arm,sales,visits\na,500,10000\nb,580,10000\n")
    groups = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).output)["groups"]
    rates = [group["statistics"][0]["estimate"] for group in groups]
    assert rates == pytest.approx([0.05, 0.058], abs=1e-4)
    path.write_text("arm,sales,visits\na,500,10000\nb,0,0\n")
    result = CliRunner().invoke(main, arguments)
    assert isinstance(result.exception, SystemExit)
    assert "'visits' is 0 in every row of group 'b'" in result.output
