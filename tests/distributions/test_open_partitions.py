"""Open partitions reject new observations outside the support, but restore saved ones."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import urnest as ur
from urnest.distributions.conversion import as_distribution
from urnest.distributions.open_partitions import PointPartition
from urnest.errors import ImpossibleObservation


def test_restore_cells_accepts_value_that_assign_cells_rejects():
    partition = PointPartition(as_distribution(stats.uniform()))
    values = np.array([-3.0, 0.5])
    with pytest.raises(ImpossibleObservation):
        partition.assign_cells(values)
    assert len(partition.base_masses) == 0
    partition.restore_cells(values)
    assert partition.first_values.tolist() == [-3.0, 0.5]
    assert partition.assign_cells(np.array([0.7, 0.5]))[0].tolist() == [2, 1]


def test_load_keeps_saved_value_outside_support(tmp_path):
    # Format 1 of Dirichlet(stats.vonmises(1, loc=3), 2).fit([-3.0, 0.5]). The support is 3 ± π.
    predictive = ur.load(Path(__file__).with_name("von_mises.v1.urn"))
    predictive.save(tmp_path / "copy.urn")
    for loaded in (predictive, ur.load(tmp_path / "copy.urn")):
        assert loaded.n == 2
        assert loaded.pmf([-3.0, 0.5]) == pytest.approx([0.25, 0.25])
        assert loaded.icdf(0.1) == -3.0
