"""A learned table that corrects the shape of a mixture.

It has a probability for each narrow bin of the mixture's z-score, so within a bin it multiplies the
density by a constant. Its constants were tuned on the false alarm rates that the tests require.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline
from urnest.numerics.linear import convolve_gaussian
from urnest.numerics.random import sum_values
from urnest.numerics.special import compute_z_score, log
from urnest.rules.drift.record import Record

BIN_COUNT = 256
TABLE_FIELDS = (
    ("bin_counts", float, BIN_COUNT),  # discounted
    ("bin_masses", float, BIN_COUNT),
    ("bin_cdf", float, BIN_COUNT),  # the mass of all earlier bins
    ("bin_sf", float, BIN_COUNT),  # the mass of all later bins
    ("table_age", float),  # the log discount since the last refit
    ("table_score", float),  # the running mean log of the table's factor on the density
    ("next_refit_count", int),
    ("last_outlier_index", int),
    ("has_recurring_outliers", bool),
    # Feedback controls in [0, 1], which rise while a tail has too many or too few observations.
    ("extra_decay", float),
    ("smoothing", float),
    ("lower_thinning", float),
    ("upper_thinning", float),
)

# Bins are uniform in z / √(1 + (z / 7.5)²), so they widen in the tails and end at about z = 6.5.
_COMPRESSION_SCALE = 7.5
_MAX_COMPRESSED_Z = 4.9
_COMPRESSED_EDGES = np.linspace(-_MAX_COMPRESSED_Z, _MAX_COMPRESSED_Z, BIN_COUNT + 1)
_Z_EDGES = _COMPRESSED_EDGES / np.sqrt(1 - (_COMPRESSED_EDGES / _COMPRESSION_SCALE) ** 2)
_CDF_EDGES = np.array([0.0, *(0.5 * math.erfc(-z / math.sqrt(2)) for z in _Z_EDGES[1:-1]), 1.0])
_LOWER_PRIOR_MASSES = np.diff(_CDF_EDGES[: BIN_COUNT // 2 + 1])
_PRIOR_MASSES = np.concatenate([_LOWER_PRIOR_MASSES, _LOWER_PRIOR_MASSES[::-1]])

_SMOOTHING_PASSES = ((16.0, 12.0), (8.0, 6.0), (4.0, 4.0), (2.0, 8.0), (1.0, 20.0))
"""A bandwidth in bins, and the squared standardized residual at which half of it is corrected."""
_TABLE_HALF_LIFE = 15_000.0
"""The half-life of the counts in observations, unless the rule's is longer."""
_MAX_EXTRA_DECAY = 12.0
"""The multiple of the usual decay that is added while there are too many false alarms."""
_MIN_TABLE_SCORE = -0.1
"""A table with a lower mean log factor is from another regime, and loses 90% of its counts."""
_SCORE_WINDOW = 200
"""The number of observations that `table_score` effectively covers."""
_OUTLIER_BIN_COUNT = 36
"""The bins at each end whose observations are outliers."""
_MAX_BURST_INTERVAL = 20
"""Outliers that are at most this many observations apart belong to one burst."""
_MAX_RECURRENCE_INTERVAL = 5000
"""Bursts that are fewer observations apart than this recur."""
_THINNING_TAIL = 0.0005
"""The one-sided tail probability whose frequency controls the thinning."""


@jit_inline
def apply_table(table: Record, cdf: float, sf: float) -> tuple[int, float, float, float]:
    """Return the bin index, the corrected `cdf` and `sf`, and the factor on the density."""
    tail = min(cdf, sf)
    z_score = compute_z_score(tail, 1.0)
    compressed = z_score / math.sqrt(1 + (z_score / _COMPRESSION_SCALE) ** 2)
    index = int((compressed + _MAX_COMPRESSED_Z) * (BIN_COUNT / (2 * _MAX_COMPRESSED_Z)))
    index = min(max(index, 0), BIN_COUNT // 2 - 1)
    outer = min(max((tail - _CDF_EDGES[index]) / _PRIOR_MASSES[index], 0.0), 1.0)
    index = index if cdf < sf else BIN_COUNT - 1 - index
    lower_fraction = outer if cdf < sf else 1 - outer
    upper_fraction = 1 - outer if cdf < sf else outer
    mass = table.bin_masses[index]
    return (
        index,
        table.bin_cdf[index] + lower_fraction * mass,
        table.bin_sf[index] + upper_fraction * mass,
        mass / _PRIOR_MASSES[index],
    )


@jit_inline
def invert_table(table: Record, cdf: float, sf: float) -> tuple[bool, float]:
    """Return whether the uncorrected probability is in the lower half, and its tail probability."""
    index = 0
    step = BIN_COUNT
    while step > 1:
        step >>= 1
        if cdf <= sf:
            is_beyond = table.bin_cdf[index + step] <= cdf
        else:
            is_beyond = table.bin_sf[index + step - 1] >= sf
        index += step * is_beyond
    is_lower = index < BIN_COUNT // 2
    outer_mass = cdf - table.bin_cdf[index] if is_lower else sf - table.bin_sf[index]
    outer = min(max(outer_mass / table.bin_masses[index], 0.0), 1.0)
    edge = _CDF_EDGES[index if is_lower else BIN_COUNT - 1 - index]
    return is_lower, max(edge + outer * _PRIOR_MASSES[index], 1e-200)


@jit_inline
def _normalize_masses(masses: Array) -> None:
    factor = 1 / sum_values(masses)
    for j in range(BIN_COUNT):
        masses[j] *= factor


@jit
def _calibrate_tails(counts: Array, masses: Array, total: float) -> None:
    """Move the mass of each outer 3% towards its count."""
    for first, direction in ((0, 1), (BIN_COUNT - 1, -1)):
        observed = expected = 3.0  # pseudocounts
        for step in range(BIN_COUNT // 2):
            j = first + direction * step
            observed += counts[j]
            if observed < 0.03 * total + 3:
                masses[j] *= min(max(observed / (expected + total * masses[j]), 0.5), 2.0)
            expected += total * masses[j]
    _normalize_masses(masses)


@jit
def _thin_tails(masses: Array, lower_thinning: float, upper_thinning: float) -> None:
    """Move mass inwards from the outer few thousandths."""
    for first, direction, thinning in ((0, 1, lower_thinning), (BIN_COUNT - 1, -1, upper_thinning)):
        strength = math.expm1(4 * thinning**3)
        old_tail = new_tail = 0.0
        for step in range(BIN_COUNT):
            j = first + direction * step
            old_tail += masses[j]
            if old_tail > 0.05:
                masses[j] = old_tail - new_tail
                break
            masses[j] = old_tail / (1 + strength * math.exp(-old_tail / 0.001)) - new_tail
            new_tail += masses[j]


@jit
def fit_table(table: Record, decay_factor: float) -> None:
    """Discount the counts, and fit the masses to them from wide bandwidths to narrow ones."""
    counts = table.bin_counts[:]
    masses = table.bin_masses[:]
    for j in range(BIN_COUNT):
        counts[j] *= decay_factor
    total = sum_values(counts)
    smoothed_counts = convolve_gaussian(counts, 8.0)
    for j in range(BIN_COUNT):
        # Ratios alone could not raise a bin whose prior mass is negligible.
        masses[j] = _PRIOR_MASSES[j] + 0.005 * smoothed_counts[j] / (total + 300)
    _normalize_masses(masses)
    for bandwidth, threshold in _SMOOTHING_PASSES:
        observed = convolve_gaussian(counts, bandwidth)
        smoothed_masses = convolve_gaussian(masses, bandwidth)
        for j in range(BIN_COUNT):
            expected = total * smoothed_masses[j]
            squared_residual = (observed[j] - expected) ** 2
            variance = 0.5 * (observed[j] + expected) + 0.2
            weight = squared_residual / (squared_residual + threshold * variance)
            masses[j] *= 1 + weight * ((observed[j] + 0.1) / (expected + 0.1) - 1)
        _normalize_masses(masses)
    for _ in range(min(int(total / 500), 3)):
        _calibrate_tails(counts, masses, total)
    # Smoothing allows for a sharp edge whose position varies.
    smoothing = table.smoothing
    smoothed_masses = convolve_gaussian(masses, 1.0 + 3 * smoothing)
    factor = smoothing / sum_values(smoothed_masses)
    for j in range(BIN_COUNT):
        masses[j] = (1 - smoothing) * masses[j] + factor * smoothed_masses[j]
    _thin_tails(masses, table.lower_thinning, table.upper_thinning)
    cdf = sf = 0.0
    for j in range(BIN_COUNT):
        table.bin_cdf[j] = cdf
        table.bin_sf[BIN_COUNT - 1 - j] = sf
        cdf += masses[j]
        sf += masses[BIN_COUNT - 1 - j]


@jit_inline
def _adjust_control(control: float, learning_rate: float, error: float) -> float:
    return min(max(control + learning_rate * error, 0.0), 1.0)


@jit_inline
def count_observation(
    table: Record, index: int, bin_index: int, cdf: float, sf: float, factor: float
) -> None:
    """Count observation number `index`, and adjust the feedback controls to its forecast."""
    is_outlier = min(bin_index, BIN_COUNT - 1 - bin_index) < _OUTLIER_BIN_COUNT
    if is_outlier:
        # Outliers shape the tails only if they recur after their first burst.
        interval = index - table.last_outlier_index
        table.has_recurring_outliers = (
            table.last_outlier_index > 0
            and interval < _MAX_RECURRENCE_INTERVAL
            and (interval > _MAX_BURST_INTERVAL or table.has_recurring_outliers)
        )
        table.last_outlier_index = index
    table.bin_counts[bin_index] += not is_outlier or table.has_recurring_outliers
    # These rise while the 1% and 0.1% tails have over 1.2 times their expected frequency.
    tail = 2 * min(cdf, sf)
    table.extra_decay = _adjust_control(table.extra_decay, 0.002, (tail < 0.01) - 1.2 * 0.01)
    table.smoothing = _adjust_control(table.smoothing, 0.006, (tail < 0.001) - 1.2 * 0.001)
    # These rise while a far tail has too few observations, as it does beyond a sharp edge.
    target = 0.9 * _THINNING_TAIL
    table.lower_thinning = _adjust_control(
        table.lower_thinning, 0.06, target - (cdf < _THINNING_TAIL)
    )
    table.upper_thinning = _adjust_control(
        table.upper_thinning, 0.06, target - (sf < _THINNING_TAIL)
    )
    table.table_score += (log(factor) - table.table_score) / _SCORE_WINDOW


@jit_inline
def refit_table_if_due(table: Record, index: int, is_automatic: bool) -> None:
    """Refit at intervals that grow from 8 to 256 observations."""
    if index < table.next_refit_count:
        return
    interval = min(256, 8 + index // 8)
    age = interval * math.log(2) / _TABLE_HALF_LIFE
    if not is_automatic:
        age = min(age, table.table_age)
    # Too many false alarms mean that the mixture has changed since the counts were made.
    age *= 1 + _MAX_EXTRA_DECAY * table.extra_decay
    fit_table(table, math.exp(-age) * (0.1 if table.table_score < _MIN_TABLE_SCORE else 1.0))
    table.next_refit_count = index + interval
    table.table_age = 0.0
