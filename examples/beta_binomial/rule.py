"""The beta-binomial rule: its parameters, and what it guarantees."""

from dataclasses import dataclass

from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.data.validation import validate_integer, validate_real

from .state import BetaBinomialState


@register("BetaBinomial")
@dataclass(frozen=True)
class BetaBinomial(Rule):
    """Successes out of a fixed number of trials, whose probability has a Beta(a, a) prior.

    After s successes and f failures in all, the next count is BetaBinomial(trials, a + s, a + f).

    Parameters
    ----------
    trial_count : int
        The number of trials in each observation.
    prior_count : float, default 0.5
        The prior's parameter a.

    Examples
    --------
    >>> round(BetaBinomial(1, prior_count=1).fit([1, 1]).pmf(1), 12)
    0.75
    """

    trial_count: int
    prior_count: float = 0.5

    def __post_init__(self) -> None:
        validate_integer(self.trial_count, "trial_count")
        validate_real(self.prior_count, "prior_count", 0)

    def start(self) -> BetaBinomialState:
        return BetaBinomialState(int(self.trial_count), float(self.prior_count))

    def guarantees(self) -> dict[str, str]:
        reason = "the counts are i.i.d. given the probability of success"
        return dict.fromkeys(("cid", "pair_symmetric", "exchangeable"), reason)
