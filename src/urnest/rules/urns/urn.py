"""`Urn`: formula (2) of [B], with any schedule and kernel."""

from dataclasses import dataclass
from functools import cached_property

from urnest.core.registry import register
from urnest.core.state import State
from urnest.distributions.conversion import Base
from urnest.rules.urns.contents import UrnContents
from urnest.rules.urns.dirichlet import KernelRule, get_exchangeable_guarantees
from urnest.rules.urns.kernels import Kernel
from urnest.rules.urns.schedule_base import Schedule
from urnest.rules.urns.schedules import ScheduleLike, as_schedule


@register("Urn")
@dataclass(frozen=True)
class Urn(KernelRule):
    """The c.i.d. urn σ_{n+1} = q_n σ_n + (1 − q_n) α(x_{n+1}): [B] formula (2) and Section 5.

    Parameters
    ----------
    base : dict or distribution
        The first predictive, σ_0.
    schedule : Schedule, float, sequence of float or callable
        The weights q_n: a built-in schedule, a list whose last entry repeats, or a function `q(p)`
        of the current predictive, which has `p.n` and `p.history`.
    kernel : Kernel, optional
        The kernel α, which must meet conditions (a) and (b). By default, `PointMass()`.

    Examples
    --------
    >>> Urn({0: 0.5, 1: 0.5}, lambda p: 0.5 if p.history else 1.0).fit([0, 1]).pmf(1)
    0.75
    """

    base: Base
    schedule: ScheduleLike
    kernel: Kernel | None = None

    @cached_property
    def _schedule(self) -> Schedule:
        return as_schedule(self.schedule)

    @property
    def supported_fields(self) -> frozenset[str]:
        return super().supported_fields | self._schedule.supported_fields

    def start(self) -> State:
        return self._schedule.create_state(self, lambda: UrnContents(self.partition.copy_empty()))

    def guarantees(self) -> dict[str, str]:
        if self._schedule.is_exchangeable:
            return get_exchangeable_guarantees(self.partition)
        reason = "[B] Theorem 4: q_n does not see x_{n+1}, and the kernel meets (a) and (b)"
        return dict.fromkeys(("cid", "pair_symmetric"), reason)
