"""The schedule on which a rule is refitted to all its data."""

import math


def get_next_refit_count(count: int, growth_factor: float, min_increment: int = 0) -> int:
    """Return the sample size at which a fit to `count` observations is replaced.

    Geometric growth keeps the amortised cost of an observation constant. The schedule depends only
    on the count, so the state does not depend on how the data were divided into batches.
    """
    return max(count + min_increment, math.ceil(count * growth_factor))
