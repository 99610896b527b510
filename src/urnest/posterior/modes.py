"""Counting the modes of the density in each draw."""

from collections.abc import Callable

import numpy as np

from urnest.distributions.base import Distribution
from urnest.numerics.jit import Array, jit

_GRID_Z_SCORES = np.linspace(-3.5, 3.5, 241)
"""The predictive quantiles that resolve the peaks; they span 99.95% of its probability."""
_MIN_DENSITY = 1e-305


def count_modes(
    predictive: Distribution,
    compute_densities: Callable[[Array], Array],
    dip: float,
    min_mass: float,
) -> Array:
    """The number of modes of each row of `compute_densities(grid)`. See `Posterior.modes`."""
    quantiles = np.unique(predictive.from_z_scores(_GRID_Z_SCORES))
    # The midpoints between quantiles locate the valleys.
    grid = np.unique(np.append(quantiles, quantiles[:-1] / 2 + quantiles[1:] / 2))
    densities = compute_densities(grid)
    # Next to an interval of zero density, the grid spacing overstates the width of a cell.
    cell_masses = np.gradient(predictive.cdf_sf(grid)[0]).clip(0)
    predictive_densities = np.exp(predictive.logpdf(grid)).clip(_MIN_DENSITY)
    masses = densities * np.minimum(np.gradient(grid), cell_masses / predictive_densities)
    masses /= masses.sum(axis=1, keepdims=True)
    return _count_peaks(densities, masses, dip, min_mass, predictive.period is not None)


@jit
def _count_peaks(
    densities: Array, masses: Array, dip: float, min_mass: float, is_periodic: bool
) -> Array:
    """Count the peaks of each row that have `min_mass` and are separated by a relative `dip`."""
    grid_size = densities.shape[1]
    counts = np.zeros(len(densities), np.int64)
    for draw in range(len(densities)):
        start = np.argmin(densities[draw]) if is_periodic else 0
        peak = valley = 0.0
        mode_mass = mass_after_valley = 0.0
        is_falling = False
        for offset in range(grid_size):
            index = (start + offset) % grid_size
            density = densities[draw, index]
            if not is_falling and density < (1 - dip) * peak:
                is_falling = True
                valley = density
            if is_falling and density <= valley:
                valley = density
                mass_after_valley = 0.0
            mode_mass += masses[draw, index]
            mass_after_valley += masses[draw, index]
            if is_falling and (1 - dip) * density > valley:
                counts[draw] += mode_mass - mass_after_valley >= min_mass
                peak = density
                mode_mass = mass_after_valley
                is_falling = False
            peak = max(peak, density)
        counts[draw] = max(counts[draw] + (mode_mass >= min_mass), 1)
    return counts
