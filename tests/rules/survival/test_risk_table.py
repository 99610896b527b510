"""`RiskTable` against counts by definition."""

import numpy as np
import pytest

from urnest.data.observations import Observations
from urnest.rules.survival.risk_table import RiskTable


@pytest.mark.parametrize("names", [(), ("events",), ("events", "entry_times", "counts")])
def test_counts_follow_their_definitions_and_add_up(names):
    generator = np.random.default_rng(0)
    ends = generator.integers(0, 8, 60).astype(float)
    columns = {
        "events": generator.integers(0, 2, 60).astype(float),
        "entry_times": np.round(ends * generator.random(60)),
        "counts": generator.integers(1, 4, 60).astype(float),
    }
    observations = Observations(ends, **{name: columns[name] for name in names})
    defaults = {"events": np.ones(60), "entry_times": np.zeros(60), "counts": np.ones(60)}
    events, entries, counts = (defaults | observations.get_columns()).values()
    times = np.arange(0, 9, 0.5)[:, None]
    is_at_risk = ((entries < times) | (entries == 0)) & (times <= ends)
    whole = RiskTable.from_observations(observations)
    first, second = map(RiskTable.from_observations, (observations[:25], observations[25:]))
    for table in (whole, first + RiskTable.create_empty() + second):
        np.testing.assert_array_equal(table.get_at_risk(times[:, 0]), is_at_risk @ counts)
        expected_events = (is_at_risk & (times == ends)) @ (counts * events)
        np.testing.assert_array_equal(table.event_counts, expected_events[:16:2])
