"""Each group's Pólya urn: the Dirichlet shape of its units, and its pseudo-observations."""

import numpy as np

from urnest.analyses.compare import events, pooled_tails
from urnest.analyses.compare.design import Design
from urnest.analyses.compare.units import PseudoObservations, compute_effective_size, compute_masses
from urnest.data.observations import Observations
from urnest.posterior.offsets import subtract_origin
from urnest.posterior.statistics import Statistic

MIN_TAIL_COUNT = 3
"""A tail with fewer expected units is sparse."""
_MAX_CORRECTED_SIZE = 2000
"""With more effective units, the small-sample correction is negligible."""
_MIN_GROUP_SHAPE = 0.3
"""The lower bound of the Dirichlet shape, other than in strata of about two units."""
_MIN_STRATUM_SHAPE = 0.02
"""The shape in a stratum of two units, whose variance needs nearly all weight on one of them."""


def compute_dirichlet_shape(
    group: Observations, stratum_proportion: float = 1.0, *, has_base_measure: bool
) -> float:
    """Return the Dirichlet shape of each unit's weight, which is 1 in the plain bootstrap.

    Weights as if from two units fewer have an unbiased variance, and from four fewer, that of
    Student's t. Strata divide the second two among them by `stratum_proportion`. A base measure
    adds variance of its own, and replaces one of those two.
    """
    size = compute_effective_size(group)
    if size > _MAX_CORRECTED_SIZE:
        return 1.0
    min_shape = _MIN_GROUP_SHAPE
    if stratum_proportion != 1:
        min_shape = min(1 + _MIN_STRATUM_SHAPE - 2 / size, _MIN_GROUP_SHAPE)
    removed_count = 2 + (1 if has_base_measure else 2) * stratum_proportion
    return max(1 - removed_count / size, min_shape, _MIN_STRATUM_SHAPE)


def is_binary(design: Design) -> bool:
    """Whether every value of every group is 0 or 1."""
    return not design.origin and all(
        group.values.ndim == 1 and ((group.values == 0) | (group.values == 1)).all()
        for group in design.groups.values()
    )


def has_sparse_tail(design: Design, statistic: Statistic) -> bool:
    """Whether `statistic` depends on a tail with fewer than `MIN_TAIL_COUNT` units of a group."""
    if statistic.compute_tail_probability is None or design.control.values.ndim > 1:
        return False
    cutoff = _get_cutoff(design, statistic)
    for group in design.groups.values():
        if cutoff is None and statistic.time is not None:  # a median among the survivors
            is_survivor = group.values > subtract_origin(statistic.time, design.origin)
            probability = float(np.average(is_survivor, weights=compute_masses(group))) / 2
        elif cutoff is None:
            probability = statistic.compute_tail_probability(None)  # type: ignore[arg-type]
        else:
            tails = group.values > cutoff, group.values < cutoff
            probability = min(np.average(tail, weights=compute_masses(group)) for tail in tails)
        if probability * compute_effective_size(group) < MIN_TAIL_COUNT:
            return True
    return False


def create_base_measures(
    design: Design, statistic: Statistic, *, is_binary: bool, is_sparse: bool
) -> list[list[PseudoObservations]]:
    """Return the parts of each group's base measure.

    `is_binary` and `is_sparse` are the results of `is_binary` and `has_sparse_tail`.
    """
    groups = list(design.groups.values())
    if is_binary:
        return [[events.create_jeffreys_prior(0.0, 1.0)] for _ in groups]
    if is_sparse and (cutoff := _get_cutoff(design, statistic)) is not None:
        return [[events.create_exceedance_prior(group, cutoff)] for group in groups]
    parts = [events.create_event_priors(groups, design.origin)]
    # The size of an extreme value has no effect on a central quantile or an exceedance.
    is_rank_based = statistic.level is not None or statistic.threshold is not None
    if design.control.values.ndim == 1 and (is_sparse or not is_rank_based):
        tail_priors = pooled_tails.create_tail_priors(
            design,
            # A sparse tail lies in the outermost strata, so it needs the values themselves.
            use_residuals=design.is_stratified and not is_sparse,
            # A user's function may be undefined outside the range of the data.
            allow_extrapolation=not callable(statistic.source),
            is_linear=statistic.is_linear,
        )
        parts.append(tail_priors)
    return [[part for part in row if part is not None] for row in zip(*parts, strict=True)]


def _get_cutoff(design: Design, statistic: Statistic) -> float | None:
    """Return the centered value at which the tail of `statistic` begins, if it names one."""
    if statistic.threshold is None:
        return None
    return float(subtract_origin(statistic.threshold, design.origin))
