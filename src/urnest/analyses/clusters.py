"""The Bayesian bootstrap of whole clusters, which `bootstrap` and `estimate` share."""

from dataclasses import replace
from typing import Any

import numpy as np

from urnest.analyses.compare.units import check_replication, compute_effective_size, compute_masses
from urnest.data.labels import factorize
from urnest.data.observations import Observations
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

_MAX_STORED_CLUSTER_COUNT = 200
"""With more clusters, all draws have one shape, and no draws × clusters matrix is stored."""
_MIN_SHAPE = 0.02
"""At this Dirichlet shape, nearly all of a draw's weight is on one cluster."""


def encode_clusters(observations: Observations, group_name: Any = None) -> Observations:
    """Replace cluster labels with codes from 0, or raise if there is no replication."""
    if observations.clusters is None:
        return observations
    labels, codes = factorize(observations.clusters)
    if len(labels) == 1:
        subject = "the data have" if group_name is None else f"group {group_name!r} has"
        raise InputError(
            f"{subject} only one cluster, {labels[0]!r}; an interval needs at least 2 independent "
            "clusters"
        )
    encoded = replace(observations, clusters=codes)
    check_replication("data" if group_name is None else group_name, encoded)
    return encoded


def sample_cluster_weights(
    observations: Observations, draw_count: int, random_key: RandomKey
) -> RandomMeasures:
    """Draw Dirichlet weights on the cluster codes, under which a mean is about Student's t.

    A mean of k clusters under shape a has variance proportional to 1 / (k a + 1). Each draw takes
    k a + 1 from a χ² distribution, which is the uncertainty of the variance between clusters.
    """
    assert observations.clusters is not None
    masses = np.bincount(observations.clusters, compute_masses(observations))
    codes = np.arange(len(masses))[:, None]
    size = compute_effective_size(observations)
    if len(masses) > _MAX_STORED_CLUSTER_COUNT:
        shapes = np.full(len(masses), max(1 - 4 / size, _MIN_SHAPE))  # the variance of Student's t
        return BootstrapMeasures(codes, draw_count, random_key, shapes)
    generator = random_key.create_generator()
    draw_shapes = np.maximum((generator.chisquare(size - 1, draw_count) - 1) / size, _MIN_SHAPE)
    weights: Array = generator.standard_gamma(draw_shapes[:, None], (draw_count, len(masses)))
    weights += np.finfo(float).tiny
    return AtomicMeasures(codes[None], weights / weights.sum(axis=1, keepdims=True))
