"""`Rule`, `State` and `Predictive`, with saving, loading and merging."""
