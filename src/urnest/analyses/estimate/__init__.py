"""`estimate`: the distribution of a column, with intervals for its statistics.

`estimation` parses the input, `groups` estimates each group, and `result` and `panels` present it.
`durations` does the same for censored durations.
"""

from urnest.analyses.estimate.estimation import estimate
from urnest.analyses.estimate.result import Estimate

__all__ = ["Estimate", "estimate"]
