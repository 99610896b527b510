"""`compare`: the difference in a statistic between the groups of an experiment.

The modules, in the order in which the data pass through them:

- `comparison`: the entry function, which validates the options.
- `parsing`, `covariates`: the user's columns as the `ExperimentRows` of `rows`.
- `partitions`: the same interface for a Dask dataframe or a directory of Parquet files.
- `groups`: the choice between the two ways to draw each group's statistic.
- `totals`, `adjustment`: the first pass, and the slopes of the covariates.
- `linear_model`, `large_sample`: means and ratios of large groups, from mergeable aggregates.
- `design`, `estimator`: any statistic, from an exact weight for each unit.
- `units`: the masses, effective size and center of one group.
- `calibration`: each group's urn, as a Dirichlet shape and a choice of pseudo-observations.
- `events`: the pseudo-observations for binary data, rare events and constant groups.
- `pooled_tails`: the pseudo-observations for the tails that a group has not shown.
- `decision`: differences, probabilities and expected losses.
- `sequential`, `allocation`: intervals for repeated looks, and the sample ratio test.
- `result`: `Comparison`, which presents them.
"""
