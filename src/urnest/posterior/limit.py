"""`Limit`: theoretical properties of the limit μ of a predictive."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from urnest.data.labels import is_in_region
from urnest.data.space import NUMBERS
from urnest.data.validation import validate_integer
from urnest.distributions.base import Distribution
from urnest.distributions.partitions import KernelPartition
from urnest.errors import InputError
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array
from urnest.numerics.special import compute_z_scores

Quantity = Callable[[Any], float] | Collection[Any] | slice | None


class Limit:
    """The type and the moments of the limit μ, where the theory gives them.

    `mean` and `variance` are those of ∫ f dμ. The `quantity` f is a function, a set of labels, a
    `slice(low, high)` for the interval (low, high], or None for the observation itself.

    Parameters
    ----------
    distribution : Distribution
        The current predictive σ_n, which is the mean of μ.
    partition : KernelPartition, optional
        For an urn, the partition that defines its kernel α.
    kept : float, optional
        For an urn, the limit of ∏q: the weight of the base that remains in μ.
    variance_factor : callable, optional
        Maps a number of steps, or None for the limit, to the factor ρ of `variance`.
    coherent : bool, default True
        Whether the rule is known to be c.i.d., so that μ exists.
    discrete : bool, optional
        Whether μ is discrete, unless the arguments above decide it.
    reason : str, optional
        The justification of `discrete`.

    Attributes
    ----------
    discrete : bool or None
        Whether μ is discrete; None where the theory does not say.
    reason : str
        The justification of `discrete`.
    collapses : bool or None
        Whether μ is α(Z) for a single Z, so that its intervals are uninformative.

    Examples
    --------
    >>> import urnest as ur
    >>> limit = ur.Dirichlet({"a": 0.5, "b": 0.5}, 2).fit().limit()
    >>> limit.discrete, limit.mean({"a"}), round(1 / limit.variance({"a"}))
    (True, 0.5, 12)
    """

    def __init__(
        self,
        distribution: Distribution,
        partition: KernelPartition | None = None,
        *,
        base_weight: float | None = None,
        variance_factor: Callable[[int | None], float] | None = None,
        is_cid: bool = True,
        is_discrete: bool | None = None,
        reason: str = "the theory does not decide it for this rule",
    ) -> None:
        self._distribution = distribution
        self._partition = partition
        self._variance_factor = variance_factor
        self._is_cid = is_cid
        self.collapses = None if variance_factor is None else bool(variance_factor(None) >= 1)
        self.discrete, self.reason = _classify(distribution, partition, base_weight) or (
            is_discrete,
            reason,
        )

    def _get_quadrature(self, quantity: Quantity) -> tuple[Array, Array]:
        """Nodes and weights of the predictive, split at the discontinuities of `quantity`."""
        if not self._is_cid:
            raise InputError("this rule is not known to be c.i.d., so μ may not exist")
        distribution = self._distribution
        if distribution.is_finite or distribution.space != NUMBERS:
            return distribution.get_support_points()
        breakpoints = np.empty(0)
        if isinstance(quantity, slice):
            low = -np.inf if quantity.start is None else quantity.start
            high = np.inf if quantity.stop is None else quantity.stop
            breakpoints = np.array([low, high], float)
            if self._partition is not None and self._partition.get_edges() is None:
                finite_breakpoints = breakpoints[np.isfinite(breakpoints)]
                breakpoints = self._partition.get_kernel_points(finite_breakpoints).ravel()
        z_scores = np.unique(compute_z_scores(*distribution.cdf_sf(breakpoints)))
        return distribution.get_quadrature(z_scores)[:2]

    def mean(self, quantity: Quantity = None) -> float:
        """Compute the mean of ∫ f dμ, which is ∫ f dσ_n.

        Parameters
        ----------
        quantity : callable, collection or slice, optional
            The function f. By default, the observation itself.

        Returns
        -------
        float
            The mean.
        """
        values, weights = self._get_quadrature(quantity)
        return float(weights @ _evaluate_quantity(quantity, values))

    def variance(self, quantity: Quantity = None, steps: int | None = None) -> float:
        """Compute the variance of ∫ f dμ, which is ρ · Var_{Z∼σ_n} ∫ f dα(Z).

        Parameters
        ----------
        quantity : callable, collection or slice, optional
            The function f. By default, the observation itself.
        steps : int, optional
            Use the predictive σ_{n+steps} in place of μ.

        Returns
        -------
        float
            The variance.
        """
        if self._variance_factor is None or self._partition is None:
            raise InputError(
                "the variance has a closed form only for an urn whose weights are known in "
                "advance; use posterior()"
            )
        values, weights = self._get_quadrature(quantity)
        function = partial(_evaluate_quantity, quantity)
        means = self._partition.compute_conditional_means(function, values, weights)
        if steps is not None:
            steps = validate_integer(steps, "steps", 0)
        return float(self._variance_factor(steps) * weights @ (means - weights @ means) ** 2)

    def __repr__(self) -> str:
        limit_type = {True: "discrete", False: "not discrete", None: "of unknown type"}
        text = f"The limit is {limit_type[self.discrete]}: {self.reason}."
        return f"{text} It is a single α(Z)." if self.collapses else text


def _classify(
    distribution: Distribution, partition: KernelPartition | None, base_weight: float | None
) -> tuple[bool, str] | None:
    """Whether μ is discrete and why, if the space or the kernel decides it."""
    if distribution.is_finite:
        return True, "the space is finite"
    if partition is None:
        return None
    if partition.is_atomic is False:
        return False, "the kernel is diffuse ([B] Section 5)"
    if partition.is_atomic and base_weight == 0:
        return True, "∏q tends to zero, so new values die out ([B] Theorems 15 to 17)"
    if base_weight:
        is_discrete = distribution.space.is_numeric and not distribution.has_density
        reason = f"∏q tends to {base_weight:.3g}, so μ keeps a part of the base ([B] Theorem 15)"
        return is_discrete, reason
    return None


def _evaluate_quantity(quantity: Quantity, values: Array) -> Array:
    if quantity is None:
        return NUMBERS.parse_rows(values)[0]
    if callable(quantity):
        return np.array([quantity(value) for value in to_row_list(values)], float)
    return is_in_region(quantity, values).astype(float)
