"""The three likelihoods of a group's summary, and the validation of their columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import stats

from urnest.data.observations import Observations
from urnest.data.support import check_counts
from urnest.errors import InputError
from urnest.numerics.jit import Array

from .conjugate_jit import BINOMIAL, NORMAL, POISSON


@dataclass(frozen=True)
class Likelihood:
    """The distribution of a group's value given its effect and its entry in the column `field`."""

    family: int
    field: str
    kernel_name: str

    def read_columns(self, observations: Observations, default: float = 1.0) -> tuple[Array, Array]:
        """Return the validated values and the column `field`, which is `default` if absent."""
        values = np.asarray(observations.values, np.float64)
        column = getattr(observations, self.field)
        column = np.full(len(values), default) if column is None else np.asarray(column, np.float64)
        if self.family == NORMAL:
            return values, column
        check_counts(values)
        is_invalid = values > column if self.family == BINOMIAL else (values > 0) & (column == 0)
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise InputError(
                f"observation {index} is {values[index]:g}, which is impossible where "
                f"{self.field}[{index}] is {column[index]:g}"
            )
        return values, column

    def create_distribution(self, effects: Array, column: Array | float) -> Any:
        """Return the frozen SciPy distribution of the value. The arguments broadcast."""
        if self.family == NORMAL:
            return stats.norm(effects, column)
        if self.family == BINOMIAL:
            return stats.binom(np.asarray(column, np.int64), effects)
        return stats.poisson(effects * column)

    def sample_values(self, effects: Array, column: Array, generator: np.random.Generator) -> Array:
        """Return one value for each effect, without the cost of freezing a distribution."""
        if self.family == NORMAL:
            return generator.normal(effects, column)
        if self.family == BINOMIAL:
            return generator.binomial(column.astype(np.int64), effects).astype(np.float64)
        return generator.poisson(np.minimum(effects * column, 2.0**53)).astype(np.float64)


LIKELIHOODS = frozendict(
    normal=Likelihood(NORMAL, "standard_errors", "normal"),
    binomial=Likelihood(BINOMIAL, "trials", "beta"),
    poisson=Likelihood(POISSON, "exposure", "gamma"),
)


def get_likelihood(name: str) -> Likelihood:
    if not isinstance(name, str) or name not in LIKELIHOODS:
        raise InputError(f"likelihood is {name!r}; it must be 'normal', 'binomial' or 'poisson'")
    return LIKELIHOODS[name]
