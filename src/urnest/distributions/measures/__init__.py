"""Random measures: one distribution for each posterior draw."""
