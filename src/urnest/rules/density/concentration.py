"""The bandwidth and concentration of the copula steps, which set the width of intervals."""

import math
from typing import Any

import numpy as np

# The copula's bandwidth √(1 − ρ²) is `_REFERENCE_BANDWIDTH` at `_REFERENCE_SIZE` observations. It
# decreases as a power of n, from `_MIN_BANDWIDTH_SIZE` observations until it is `_MIN_BANDWIDTH`.
_REFERENCE_BANDWIDTH = 0.36
_REFERENCE_SIZE = 50
_BANDWIDTH_EXPONENT = -1 / 6
_MIN_BANDWIDTH_SIZE = 20
_MIN_BANDWIDTH = 0.1
# The concentration is factor × size × (variance ratio)^exponent. These two set interval coverage.
_CONCENTRATION_FACTOR = 1.08
_CONCENTRATION_EXPONENT = 0.7
# The size of a fitted density is factor × (n − reduction). The reduction allows for the estimated
# location and scale, as Student's t does.
_SIZE_FACTOR = 0.97
_SIZE_REDUCTION = 1.8
_MIN_SIZE = 0.2


def compute_concentration(size: Any, rho: float) -> Any:
    """Return the concentration of copula steps with `rho` that are worth `size` observations.

    A kernel's CDF has less variance than a point mass's, and a lower concentration compensates.
    """
    variance_ratio = math.asin(rho**2) / (math.pi / 2)  # at the median
    return size * variance_ratio**_CONCENTRATION_EXPONENT * _CONCENTRATION_FACTOR


def compute_copula_parameters(n: Any, rho: float | None = None) -> tuple[float, Any]:
    """Return ρ, unless given, and the concentration for a density fitted to `n` observations."""
    if rho is None:
        relative_size = max(n, _MIN_BANDWIDTH_SIZE) / _REFERENCE_SIZE
        bandwidth = max(_REFERENCE_BANDWIDTH * relative_size**_BANDWIDTH_EXPONENT, _MIN_BANDWIDTH)
        rho = math.sqrt(1 - bandwidth**2)
    size = np.maximum(_SIZE_FACTOR * (n - _SIZE_REDUCTION), _MIN_SIZE)
    return rho, compute_concentration(size, rho)
