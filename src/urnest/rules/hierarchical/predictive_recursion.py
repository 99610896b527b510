"""`PredictiveRecursion`: Newton's recursion for a mixing distribution on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.data.validation import validate_integer, validate_real
from urnest.errors import InputError

from .likelihoods import LIKELIHOODS, get_likelihood
from .recursion_state import RecursionSettings, RecursionState

_MAX_GRID_SIZE = 10_000


@register("PredictiveRecursion")
@dataclass(frozen=True)
class PredictiveRecursion(Rule):
    """Values that each have their own effect, drawn from an unknown mixing distribution G.

    Observation i replaces G with (1 − g) G + g (the posterior of its effect under G), where
    g = 2 (i + 4)^−exponent. The result depends on the order, so shuffle sorted data.
    `Predictive.mixing` returns G and its posterior.

    Parameters
    ----------
    likelihood : {"normal", "binomial", "poisson"} or callable
        The distribution of a value given its effect, which is a mean, a probability or a rate.
        A callable takes an array of effects and returns a frozen SciPy distribution with them as
        parameters, such as ``lambda effects: stats.expon(scale=effects)``.
    base : distribution, optional
        The initial G: a SciPy distribution, or a dict from effect to probability. A callable
        `likelihood` needs it. By default it spans the data of `fit`, and is wide without data.
    standard_errors, trials, exposure : float, optional
        For the normal, binomial and Poisson likelihood: the value of that column for the next
        observation, and for data without the column. The default is its median in `fit`, or 1.
    exponent : float, default 1
        The rate at which the steps shrink, in (0.5, 1]. Smaller values move away from `base`
        faster, but depend more on the order and give a much wider posterior.
    grid_size : int, default 200
        The number of effects that represent a continuous `base`.

    Examples
    --------
    >>> rule = PredictiveRecursion("binomial", {0.1: 0.5, 0.9: 0.5}, trials=1)
    >>> predictive = rule.fit([9, 19, 8], trials=[10, 20, 10])
    >>> round(predictive.mixing().pmf(0.9), 2), round(predictive.pmf(1), 2)
    (0.86, 0.79)
    """

    likelihood: str | Callable[..., Any]
    base: Any = None
    standard_errors: float | None = None
    trials: int | None = None
    exposure: float | None = None
    exponent: float = 1.0
    grid_size: int = 200

    def __post_init__(self) -> None:
        freeze_fields(self)
        if callable(self.likelihood) and self.base is None:
            raise InputError("a callable likelihood needs base=, the distribution of its effects")
        for field in (likelihood.field for likelihood in LIKELIHOODS.values()):
            if (value := getattr(self, field)) is not None:
                self.check_fields([field])
                validate_real(value, field, 0)
        if self.trials is not None:
            validate_integer(self.trials, "trials")
        validate_real(self.exponent, "exponent", 0.5, 1, "(]")
        if validate_integer(self.grid_size, "grid_size", 2) > _MAX_GRID_SIZE:
            raise InputError(f"grid_size is {self.grid_size}, and the limit is {_MAX_GRID_SIZE}")
        self.start()  # validates the likelihood and the base

    @property
    def supported_fields(self) -> frozenset[str]:
        if callable(self.likelihood):
            return frozenset({"counts"})
        return frozenset({"counts", get_likelihood(self.likelihood).field})

    def start(self) -> RecursionState:
        likelihood: Any = self.likelihood
        design = None
        if not callable(likelihood):
            likelihood = get_likelihood(likelihood)
            design = getattr(self, likelihood.field)
        settings = RecursionSettings(likelihood, self.base, design, self.exponent, self.grid_size)
        return RecursionState(settings)

    def guarantees(self) -> dict[str, str]:
        return {"cid": "the mixing distribution is a martingale"}
