"""`Joint`, the default rule for several numeric columns."""
