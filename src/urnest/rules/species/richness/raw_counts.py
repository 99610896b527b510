"""Tests that counts come from an unprocessed sample, as every richness estimate assumes."""

import math

import numpy as np

from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.species.richness.frequencies import Frequencies

_ERROR_EVIDENCE = 6.0
"""The log likelihood ratio against an unprocessed sample above which the counts are rejected."""
_NOTE_EVIDENCE = 2.5
"""The same for a note."""
_MIN_SPECIES = 7
"""Fewer species may be a few common categories with round counts, so they get only a note."""
_MAX_RETAINED_FRACTION = 0.1
"""The observed over the minimum expected rare species. A higher ratio is no evidence."""
_LOG_ODDS = np.linspace(-12, 12, 481)


def check_raw_counts(data: Frequencies) -> list[str]:
    """Reject counts that were scaled or filtered, and return notes if that is only suspected."""
    divisor = math.gcd(*map(int, data.counts))
    scaling_evidence = data.richness * math.log(divisor)
    if data.counts[0] > divisor:  # without singletons after division, a coincidence is likelier
        scaling_evidence /= 3
    findings = [
        (
            scaling_evidence,
            f"every count is a multiple of {divisor:,}, as if the counts were multiplied, rounded "
            "or duplicated",
        )
    ]
    for cutoff in map(int, data.counts[:3]):
        if cutoff > 1:
            widths = {1, min(math.isqrt(cutoff) + 1, cutoff - 1)}
            removed = "singletons" if cutoff == 2 else f"singletons and all counts below {cutoff:,}"
            findings.append(
                (
                    max(_measure_truncation(data, cutoff, width) for width in widths),
                    f"many species have counts near {cutoff:,} and few have less, as if the "
                    f"{removed} were filtered out, or the counts were rescaled",
                )
            )
    for evidence, cause in findings:
        if evidence > _ERROR_EVIDENCE and data.richness >= _MIN_SPECIES:
            raise InputError(
                f"{cause}; unseen species are estimated from the singletons, so give the raw counts"
            )
    notes = [
        f"{cause.capitalize()}. If so, the coverage is too high: give the raw counts."
        for evidence, cause in findings
        if evidence > _NOTE_EVIDENCE and data.richness > 1
    ]
    return notes[:1]


def _measure_truncation(data: Frequencies, cutoff: int, width: int) -> float:
    """The log likelihood ratio for a deficit of species with counts just below `cutoff`.

    Take three adjacent bins of `width` counts, the second of which starts at `cutoff`. In any
    Poisson mixture their expected numbers of species satisfy a·c ≥ κ·b², where κ is the ratio for
    a single Poisson rate (the inequality behind Chao1). The null hypothesis is its boundary.
    """
    edges = cutoff + width * np.arange(-1.0, 3.0)
    observed = np.diff(
        np.append(0, data.species_counts.cumsum())[np.searchsorted(data.counts, edges)]
    )
    # The log of the Poisson pmf has second derivative about -1 / count.
    log_curvature = -(width**2) / (cutoff + width / 2)
    lower, middle, upper = observed
    if lower * max(upper, 1) >= _MAX_RETAINED_FRACTION * math.exp(log_curvature) * middle**2:
        return 0.0
    log_weights: Array = np.outer(_LOG_ODDS, [0, 1, 2]) + np.array([log_curvature, 0, 0])
    log_probabilities = log_weights - np.logaddexp.reduce(log_weights, axis=1, keepdims=True)
    nonzero = observed[observed > 0]
    return float(nonzero @ np.log(nonzero / nonzero.sum()) - (log_probabilities @ observed).max())
