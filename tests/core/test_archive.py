"""Saving to special files, durability, and bases with singular covariances."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import urnest as ur

SINGULAR = [[1.0, 1.0], [1.0, 1.0]]
DIAGONAL_POINTS = [[0.5, 0.5], [2.0, 2.0]]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.mark.parametrize(
    "base",
    [
        stats.multivariate_normal([0, 0], SINGULAR, allow_singular=True),
        stats.multivariate_t([0, 0], SINGULAR, df=4, allow_singular=True),
        stats.multivariate_normal([0, 0], stats.Covariance.from_diagonal([1e-2, 1e12])),
    ],
)
def test_singular_or_ill_conditioned_base_round_trips(base, tmp_path):
    predictive = ur.Dirichlet(base, 2).fit(DIAGONAL_POINTS[:1])
    predictive.save(tmp_path / "model.urn")
    loaded = ur.load(tmp_path / "model.urn")
    points = [*DIAGONAL_POINTS, [0.0, 1.0]]
    np.testing.assert_allclose(loaded.log_score(points), predictive.log_score(points))


def test_singular_base_saved_by_the_first_release_loads():
    loaded = ur.load(Path(__file__).with_name("singular_normal.v1.urn"))
    assert loaded.pmf([0.5, 0.5]) == pytest.approx(1 / 3)


def test_copula_refuses_a_singular_base():
    with pytest.raises(ur.InputError, match="singular"):
        ur.Copula(stats.multivariate_normal([0, 0], SINGULAR, allow_singular=True))


@posix_only
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["fifo", "link", "directory"])
def test_special_file_is_refused_and_kept(name, overwrite, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to(tmp_path / "fifo")
    (tmp_path / "directory").mkdir()
    with pytest.raises(ur.BadFile, match="not a regular file"):
        ur.fit([True, False]).save(tmp_path / name, overwrite=overwrite)
    with pytest.raises(ur.BadFile, match="not a regular file"):
        ur.load(tmp_path / name)
    assert (tmp_path / "link").is_fifo()
    assert len(list(tmp_path.iterdir())) == 3


@posix_only
def test_save_syncs_the_file_then_renames_then_syncs_the_directory(tmp_path, monkeypatch):
    path = tmp_path / "model.urn"
    calls = []

    def record_sync(descriptor):
        calls.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    ur.fit([True, False]).save(path)
    assert calls == [(False, False), (True, True)]
