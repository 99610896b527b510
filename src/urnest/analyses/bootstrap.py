"""The Bayesian bootstrap."""

from dataclasses import replace
from typing import Any

import numpy as np

from urnest.analyses.clusters import encode_clusters, sample_cluster_weights
from urnest.analyses.compare.units import compute_masses
from urnest.data.conversion import as_array, is_numeric
from urnest.data.labels import check_single_type
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import LABELS, Space
from urnest.data.validation import check_allocation_size, validate_integer
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.distributions.measures.designs import ClusteredMeasures
from urnest.errors import InputError
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.offsets import OffsetPosterior, find_origin, subtract_origin
from urnest.posterior.posterior import Posterior


def bootstrap(
    data: Any,
    draws: int = 4000,
    rng: Seed = None,
    *,
    counts: Any = None,
    weights: Any = None,
    clusters: Any = None,
    nan_policy: NanPolicy = "raise",
) -> Posterior:
    """Draw Dirichlet(1, …, 1) weights on the observed rows: the Bayesian bootstrap [1]_.

    Parameters
    ----------
    data : array_like
        A column of numbers or labels, or a table.
    draws : int, default 4000
        The number of posterior draws.
    rng : int or numpy.random.Generator, optional
        The source of randomness. Different data give independent draws under one seed.
    counts : array_like, optional
        The number of repetitions of each row.
    weights : array_like, optional
        Survey weights, which multiply each row's random weight. Only their ratios matter, and
        unequal ones widen the intervals.
    clusters : array_like, optional
        The independent unit of each row, such as its subject or school. The rows of a cluster
        share one random weight, whose distribution gives a mean the tails of Student's t.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value, count, weight or cluster.

    Returns
    -------
    Posterior
        Draws from which to compute any statistic.

    References
    ----------
    .. [1] Rubin, D. B. (1981). The Bayesian bootstrap. Annals of Statistics 9, 130–134.

    Examples
    --------
    >>> import numpy as np
    >>> posterior = bootstrap([[1, 2.0], [2, 3.9], [3, 6.2], [4, 7.9]], rng=0)
    >>> slope = posterior.apply(lambda xy, w: np.polyfit(xy[:, 0], xy[:, 1], 1, w=w**0.5)[0])
    >>> round(slope.median(), 1)
    2.0
    """
    draw_count = validate_integer(draws, "draws")
    check_allocation_size(draw_count, f"{draw_count:,} draws")
    array = as_array(list(data) if isinstance(data, tuple) else data)
    if array.ndim > 2:
        raise InputError(f"the data have shape {array.shape}; pass a column or a table")
    has_numbers = is_numeric(array)
    space = Space(has_numbers, array.shape[1:]) if has_numbers or array.ndim == 2 else LABELS
    observations = Observations.parse(
        space, array, nan_policy, counts=counts, weights=weights, clusters=clusters
    )
    observations.check_not_empty()
    if space == LABELS:
        check_single_type(observations.values)
    random_key = RandomKey.from_seed(rng, observations.compute_fingerprint())

    if origin := find_origin(observations.values):
        # The input keeps the integers that parsing rounded to float64.
        mask = observations.retained_mask
        input_values = array.ravel() if mask is None else array.ravel()[mask]
        observations = replace(observations, values=subtract_origin(input_values, origin))
    observations = encode_clusters(_normalize_weights(observations))
    measures = _sample_measures(observations, draw_count, random_key)
    if origin:
        return OffsetPosterior(measures, origin, random_key)
    return Posterior(measures, space, random_key)


def _sample_measures(rows: Observations, draw_count: int, random_key: RandomKey) -> RandomMeasures:
    if rows.clusters is None:
        return BootstrapMeasures(rows.values, draw_count, random_key, rows.counts, rows.weights)
    cluster_weights = sample_cluster_weights(rows, draw_count, random_key)
    values = np.array(rows.values)  # a copy, which neither the caller nor a statistic can change
    values.flags.writeable = False
    return ClusteredMeasures(cluster_weights, rows.clusters, values, compute_masses(rows))


def _normalize_weights(observations: Observations) -> Observations:
    """Scale the weights to at most 1, and drop the rows whose weight is 0."""
    if (weights := observations.weights) is None:
        return observations
    if not weights.any():
        raise InputError("the weights are all zero; at least one must be positive")
    return replace(observations, weights=weights / weights.max())[weights > 0]
