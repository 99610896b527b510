"""`Joint`: the atoms, levels and bounds of its columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import urnest as ur


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=600)
    latent = np.sqrt(0.5) * (factor + rng.normal(size=(7, 600)))
    return pd.DataFrame(
        {
            "normal": factor,
            "revenue": np.where(latent[0] > 0.84, np.exp(latent[0]), 0),
            "top_coded": np.minimum(np.exp(2 + latent[1]), 20),
            "binary": (latent[2] > 0) * 1.0,
            "rating": np.round(2 * latent[3] + 7).clip(1, 10) / 2,
            "count": rng.poisson(np.exp(latent[4])),
            "proportion": 1 / (1 + np.exp(-2 * latent[5])),
            "positive": np.exp(latent[6]),
        }
    )


@pytest.fixture(scope="module")
def predictive(frame):
    return ur.fit(frame)


@pytest.fixture(scope="module", params=["sample", "simulate"])
def samples(request, frame, predictive):
    if request.param == "sample":
        return pd.DataFrame(predictive.sample(10_000, rng=0), columns=frame.columns)
    return pd.DataFrame(predictive.simulate(2, 5000, rng=0).reshape(-1, 8), columns=frame.columns)


@pytest.mark.parametrize(
    "name, atom", [("revenue", 0), ("top_coded", 20), ("binary", 1), ("rating", 3.5), ("count", 0)]
)
def test_samples_have_atoms(frame, samples, name, atom):
    assert (samples[name] == atom).mean() == pytest.approx((frame[name] == atom).mean(), abs=0.02)


def test_samples_respect_bounds_and_levels(samples):
    assert samples.drop(columns="normal").min().min() >= 0
    assert samples.top_coded.max() == 20
    assert samples.proportion.max() <= 1
    assert set(samples.binary) == {0, 1}
    assert set(samples.rating) <= set(np.arange(11) / 2)
    assert not (samples["count"] % 1).any()


def test_samples_keep_dependence(frame, samples):
    np.testing.assert_allclose(samples.corr("spearman"), frame.corr("spearman"), atol=0.07)
    actual, expected = (rows.groupby(rows.revenue > 0).normal.mean() for rows in (samples, frame))
    np.testing.assert_allclose(actual, expected, atol=0.12)


def test_means_and_posterior_match_data(frame, predictive):
    np.testing.assert_allclose((predictive.mean() - frame.mean()) / frame.std(), 0, atol=0.05)
    zeros = predictive.posterior(200, rng=0).expect(lambda row: row[1] == 0)
    assert zeros.mean() == pytest.approx((frame.revenue == 0).mean(), abs=0.01)


def test_real_frame_keeps_zeros_and_correlations():
    path = Path(__file__).parents[3] / "examples/data/nsw_trial.csv"
    frame = pd.read_csv(path).select_dtypes("number")
    samples = pd.DataFrame(ur.fit(frame).sample(10_000, rng=0), columns=frame.columns)
    np.testing.assert_allclose((samples == 0).mean(), (frame == 0).mean(), atol=0.02)
    np.testing.assert_allclose(samples.corr("spearman"), frame.corr("spearman"), atol=0.08)


def test_table_of_only_discrete_columns(frame):
    samples = ur.fit(frame[["binary", "rating"]]).sample(5000, rng=0)
    expected = frame.rating[frame.binary == 1].mean()
    assert samples[samples[:, 0] == 1, 1].mean() == pytest.approx(expected, abs=0.06)


def test_levels_with_roundoff_error(frame):
    levels = np.random.default_rng(0).integers(1, 4, len(frame)) / 10 + 0.2
    samples = ur.fit(np.column_stack([frame.normal, levels])).sample(1000, rng=0)
    np.testing.assert_allclose(np.unique(samples[:, 1]), [0.3, 0.4, 0.5])


def test_bounded_density_integrates_to_one_and_matches_samples():
    rows = np.random.default_rng(0).beta(1, 2, (300, 2))
    predictive = ur.fit(rows)
    axis = np.arange(0.005, 1, 0.01)
    masses = predictive.pdf(np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)) * 1e-4
    samples = predictive.sample(20_000, rng=0)
    assert predictive.parameters["supports"] == [(0, 1), (0, 1)]
    assert 0 <= samples.min() < samples.max() <= 1
    assert masses.sum() == pytest.approx(1, abs=0.01)
    assert (samples[:, 0] < 0.1).mean() == pytest.approx(masses[:10].sum(), abs=0.01)
    assert 0 < predictive.pdf([-0.01, 0.3]) < predictive.pdf([0.01, 0.3]) / 100


def test_bounds_do_not_lower_held_out_score():
    rows = datasets.load_wine().data
    bounded = ur.fit(rows[::2]).logpdf(rows[1::2]).mean()
    center = rows.mean(axis=0)  # centered columns have no bounds
    assert bounded > ur.fit(rows[::2] - center).logpdf(rows[1::2] - center).mean() - 0.01


def test_coincidental_bound_costs_little_score():
    rng = np.random.default_rng(0)
    held_out = rng.normal(2, 1, (2000, 2))
    differences = []
    for rows in rng.normal(2, 1, (20, 15, 2)):
        unbounded = ur.fit(rows - 2).logpdf(held_out - 2)
        differences.append(ur.fit(rows).logpdf(held_out) - unbounded)
    assert np.mean(differences) > -0.03


def test_row_beyond_bound_is_absorbed_in_any_batch(frame):
    rows = frame[["revenue", "top_coded"]].to_numpy()
    later = np.vstack([rows[500:505], [-3, 25], rows[505:510]])
    batched = ur.fit(rows[:500])
    sequential = batched.copy()
    assert batched.parameters["supports"] == [(0, np.inf), (0, 20)]
    log_scores = batched.observe(later)
    assert np.isfinite(log_scores).all()
    np.testing.assert_allclose([sequential.observe(row) for row in later], log_scores)
    samples = batched.sample(20_000, rng=0)
    assert samples[:, 0].min() < 0
    assert samples[:, 1].max() > 20
    assert (samples[:, 0] == 0).mean() == pytest.approx((rows[:510, 0] == 0).mean(), abs=0.02)


def test_saved_predictive_keeps_margins(frame, predictive, tmp_path):
    predictive.save(tmp_path / "joint.urn")
    loaded = ur.load(tmp_path / "joint.urn")
    np.testing.assert_array_equal(loaded.sample(50, rng=0), predictive.sample(50, rng=0))
    np.testing.assert_array_equal(loaded.logpdf(frame), predictive.logpdf(frame))
