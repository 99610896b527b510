"""The design of an experiment: its groups, and the clusters, pairs and strata that link them."""

from typing import Any

import numpy as np

from urnest.analyses.compare.units import compute_masses, get_unit_name
from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import hash_values

_MIN_PAIRED_OCCUPANCY = 0.9
"""Groups count as paired if more than this proportion of (cluster, group) cells have rows."""
_MAX_STRATA_PER_UNIT = 0.75
"""With more strata for each unit, most strata have a single unit."""


class Design:
    """Groups whose strata and clusters are shared integer codes.

    Attributes
    ----------
    groups : dict
        The `Observations` of each group, the control first.
    origin : float
        The offset that has been subtracted from all values.
    cluster_count : int
        The number of clusters in all groups together, or 0 if the rows are independent.
    is_paired : bool
        Whether nearly every cluster occurs in every group.
    stratum_proportions : numpy.ndarray
        Each stratum's proportion of the pooled mass. Without strata, it is [1].
    """

    def __init__(self, groups: dict[Any, Observations], origin: float) -> None:
        self.groups = groups
        self.origin = origin
        clusters = [group.clusters for group in groups.values() if group.clusters is not None]
        self.cluster_count = 1 + max((int(codes.max()) for codes in clusters), default=-1)
        cell_count = sum(len(np.unique(codes)) for codes in clusters)
        self.is_paired = cell_count > _MIN_PAIRED_OCCUPANCY * self.cluster_count * len(groups)
        self.stratum_proportions = _pool_strata(list(groups.values()))

    @property
    def control(self) -> Observations:
        return next(iter(self.groups.values()))

    @property
    def is_stratified(self) -> bool:
        return self.control.strata is not None

    def split_strata(self, name: Any) -> list[tuple[Observations, float]]:
        """Return a group's rows in each stratum, with the pooled proportion of that stratum."""
        strata = self.groups[name].group_by("strata").values()
        return list(zip(strata, self.stratum_proportions.tolist(), strict=True))

    def check_strata(self, *, allow_mostly_singletons: bool) -> None:
        """Raise if all, or unless allowed most, of a group's strata have a single unit."""
        stratum_count = len(self.stratum_proportions)
        for name, group in self.groups.items() if self.is_stratified else ():
            unit_count = self._count_stratified_units(group)
            is_mostly_singletons = stratum_count > _MAX_STRATA_PER_UNIT * unit_count + 0.5
            if unit_count == stratum_count or (
                is_mostly_singletons and not allow_mostly_singletons
            ):
                raise InputError(
                    f"most strata have one {get_unit_name(group)} in group {name!r}, which shows "
                    "no variation; merge strata, or give pairs as clusters"
                )

    def _count_stratified_units(self, group: Observations) -> int:
        """Return the number of rows or clusters in each stratum, summed."""
        if group.clusters is None or group.strata is None:
            return group.size
        return len(np.unique(group.strata * self.cluster_count + group.clusters))

    def compute_fingerprint(self) -> int:
        """Hash the data, so that different experiments get independent draws under one seed."""
        fingerprint = sum(group.compute_fingerprint() for group in self.groups.values())
        return hash_values(fingerprint, self.origin) if self.origin else fingerprint


def _pool_strata(groups: list[Observations]) -> Array:
    strata = [(group.strata, compute_masses(group)) for group in groups if group.strata is not None]
    if not strata:
        return np.ones(1)
    code_count = 1 + max(codes.max() for codes, _ in strata)
    totals = np.array([np.bincount(codes, masses, code_count) for codes, masses in strata])
    return compute_stratum_proportions(totals)[totals.any(axis=0)]


def compute_stratum_proportions(masses: Array) -> Array:
    """Return the pooled proportions, from `masses` of shape (groups, strata)."""
    if not masses[:, masses.any(axis=0)].all():
        raise InputError("a stratum has no rows in one of the groups; merge it with another")
    return masses.sum(axis=0) / masses.sum()
