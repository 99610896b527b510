"""`Copula`: the recursive Gaussian copula rule of Hahn, Martin and Walker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.validation import validate_integer, validate_real
from urnest.distributions.conversion import Base
from urnest.errors import InputError
from urnest.rules.copula.multivariate import MultivariateCopulaState
from urnest.rules.copula.rosenblatt import (
    create_rosenblatt_transform,
    is_vector_base,
    validate_continuous_base,
)
from urnest.rules.copula.univariate import UnivariateCopulaState


@register("Copula")
@dataclass(frozen=True)
class Copula(Rule):
    """The recursive Gaussian copula rule, for numbers or vectors.

    The predictive CDF is P_i = (1 − g_i) P_{i−1} + g_i H_ρ(P_{i−1}, P_{i−1}(y_i)), where
    g_i = (2 − 1/i) / (i + 1) and H_ρ is the conditional CDF of the Gaussian copula.

    Parameters
    ----------
    base : distribution or list of distributions
        The continuous distribution P_0. For vectors, a multivariate normal or a list of margins.
    rho : float or list of float, optional
        The correlation ρ, from 0.01 to 0.9999; for vectors, optionally one for each coordinate.
        By default, `fit` maximizes the evidence, and updates keep the result.
    orders : int, optional
        The number of permutations of its data over which `fit` averages: by default ten for small
        data, and fewer for large. With 1, the data are used in the given order.

    References
    ----------
    Hahn, Martin and Walker (2018), "On recursive Bayesian predictive distributions".
    Fong, Holmes and Walker (2023), "Martingale posterior distributions".

    Examples
    --------
    >>> from scipy import stats
    >>> round(Copula(stats.norm(), rho=0.8, orders=1).fit([0.0]).pdf(0.0), 4)
    0.5319
    """

    base: Base
    rho: Any = None
    orders: int | None = None

    def __post_init__(self) -> None:
        """Freeze and validate the parameters."""
        freeze_fields(self)
        if self.rho is not None:
            for rho in np.ravel(self.rho).tolist():
                validate_real(rho, "rho", 0.01, 0.9999, "[]")
        if self.orders is not None:
            validate_integer(self.orders, "orders")
        self.start()  # validates the base

    def guarantees(self) -> dict[str, str]:
        reason = "each step mixes in a symmetric copula, which keeps its margins ([B] Theorem 2)"
        return dict.fromkeys(("cid", "pair_symmetric"), reason)

    def start(self) -> State:
        if is_vector_base(self.base):
            transform = create_rosenblatt_transform(self.base)
            return MultivariateCopulaState(transform, self.rho, self.orders)
        if np.ndim(self.rho):
            raise InputError(f"a univariate base takes a single rho, not rho={self.rho!r}")
        return UnivariateCopulaState(validate_continuous_base(self.base), self.rho, self.orders)
