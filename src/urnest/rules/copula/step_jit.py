"""The step of the copula rule, u ← (1 − g) u + g H_ρ(u, v), on z-scores.

u is the predictive CDF at a point, v is the predictive CDF at the observation, and H_ρ is the
conditional CDF of the Gaussian copula. `z_score` is Φ⁻¹(u) and `observed` is Φ⁻¹(v).
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit_inline
from urnest.numerics.special import compute_z_score, exp, normal_cdf_sf


def compute_step_weights(indices: Array) -> Array:
    """Return g_i = (2 − 1/i) / (i + 1), the weight of the i-th observation."""
    return (2 - 1 / indices) / (indices + 1)


def compute_next_weights(n: int, step_count: int) -> Array:
    """Return the weights of the `step_count` observations that follow the first `n`."""
    return compute_step_weights(np.arange(n + 1.0, n + step_count + 1))


@jit_inline
def compute_conditional_z(z_score: float, observed: float, rho: float) -> float:
    """Return Φ⁻¹(H_ρ(u, v))."""
    return (z_score - rho * observed) * (1 / math.sqrt(1 - rho * rho))


@jit_inline
def compute_log_copula(z_score: float, observed: float, rho: float) -> float:
    """Return the log density of the Gaussian copula, without its constant −½ log(1 − ρ²)."""
    return 0.5 * (z_score * z_score - compute_conditional_z(z_score, observed, rho) ** 2)


@jit_inline
def mix_copula_term(
    cdf: float, sf: float, conditional_z: float, retained: float, weight: float
) -> tuple[float, float]:
    """Return `retained` · `cdf` + `weight` · H_ρ(u, v), and the same for the upper tail."""
    conditional_cdf, conditional_sf = normal_cdf_sf(conditional_z)
    return retained * cdf + weight * conditional_cdf, retained * sf + weight * conditional_sf


@jit_inline
def apply_step(z_score: float, observed: float, rho: float, weight: float) -> tuple[float, float]:
    """Return the z-score after one step, and its derivative with respect to `z_score`."""
    conditional_z = compute_conditional_z(z_score, observed, rho)
    cdf, sf = normal_cdf_sf(z_score)
    retained = 1 - weight
    cdf, sf = mix_copula_term(cdf, sf, conditional_z, retained, weight)
    new_z = compute_z_score(cdf, sf)
    retained_slope = retained * exp(0.5 * (new_z * new_z - z_score * z_score))
    density_ratio = exp(0.5 * (new_z * new_z - conditional_z * conditional_z))
    return new_z, retained_slope + weight / math.sqrt(1 - rho * rho) * density_ratio
