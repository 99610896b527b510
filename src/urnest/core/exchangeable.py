"""The state of an exchangeable rule, which merges exactly through its sufficient counts."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.numerics.arrays import concatenate_values


class ExchangeableState(State):
    """A state that does not depend on the order of the observations."""

    @abstractmethod
    def get_sufficient_observations(self) -> Observations:
        """Return values with counts that lead to this same state."""

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float:
        summaries = []
        # A summary forgets where in its cell each value lay; this term restores those scores.
        within_cell_evidence = 0.0
        for part, log_evidence in zip(parts, log_evidences, strict=True):
            if (summary := part.get_sufficient_observations()).size:
                summaries.append(summary)
                within_cell_evidence += log_evidence - np.sum(self.copy().initialize(summary))
        if not summaries:
            return 0.0
        values = concatenate_values([summary.values for summary in summaries])
        counts = np.hstack([np.asarray(summary.counts) for summary in summaries])
        return float(np.sum(self.initialize(Observations(values, counts))) + within_cell_evidence)
