"""`Rule`: the base class of all rules."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from urnest.core.predictive import Predictive
from urnest.core.state import State
from urnest.data.observations import NanPolicy, Observations
from urnest.errors import InputError


class Rule(ABC):
    """A strategy for predicting the next observation from the earlier ones. It is immutable.

    A subclass is a frozen dataclass of parameters that defines `start`.

    Examples
    --------
    >>> import urnest as ur
    >>> rule = ur.Dirichlet({0: 0.5, 1: 0.5}, concentration=2)
    >>> rule.fit().pmf(1), rule.fit([1, 1]).pmf(1)
    (0.5, 0.75)
    """

    @abstractmethod
    def start(self) -> State:
        """Create the state before any data.

        Returns
        -------
        State
            A new state, which gives σ_0.
        """

    @property
    def supported_fields(self) -> frozenset[str]:
        """The optional fields of `Observations` that the rule uses. The others are rejected."""
        return frozenset({"counts"})

    def guarantees(self) -> dict[str, str]:
        """List the properties that hold by construction.

        Returns
        -------
        dict of str to str
            The reason for each of "cid", "pair_symmetric", "exchangeable" and "iid" that holds.
        """
        return {}

    def fit(
        self,
        data: Any = None,
        *,
        counts: Any = None,
        nan_policy: NanPolicy = "raise",
        **columns: Any,
    ) -> Predictive:
        """Learn from data.

        Parameters
        ----------
        data : array_like, optional
            One observation, or any container of them. Without data, the result is σ_0.
        counts : array_like, optional
            The number of repetitions of each row.
        nan_policy : {"raise", "omit"}, default "raise"
            What to do with a row that has a missing value.
        **columns : array_like
            Other fields of `Observations` that the rule supports, such as `times` or `latent`.

        Returns
        -------
        Predictive
            The distribution of the next observation.
        """
        predictive = Predictive(self)
        columns["counts"] = counts
        if data is None:
            if names := [name for name, column in columns.items() if column is not None]:
                raise InputError(f"{names[0]}= were given without data")
            predictive.initialize(None)
        else:
            observations = predictive.parse_observations(data, nan_policy, **columns)
            observations.check_not_empty()
            predictive.initialize(observations)
        return predictive

    def fit_observations(self, observations: Observations) -> Predictive:
        """As `fit`, for observations that an analysis parsed before it selected the rule."""
        self.check_fields(observations.get_columns())
        predictive = Predictive(self)
        values = predictive.space.parse_rows(observations.values)[0]
        predictive.initialize(replace(observations, values=values))
        return predictive

    def check_fields(self, names: Iterable[str]) -> None:
        """Raise unless the rule supports each of these optional fields of `Observations`."""
        for name in names:
            if name not in self.supported_fields:
                supported = ", ".join(f"{field}=" for field in sorted(self.supported_fields))
                raise InputError(
                    f"this {type(self).__name__} rule does not support {name}=, only {supported}"
                )

    def __deepcopy__(self, _memo: object) -> Self:
        return self
