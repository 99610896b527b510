"""`analyze_experiment`: a comparison for each metric of a table, with simultaneous intervals.

The modules, in the order in which the data pass through them:

- `analysis`: the entry function, which calls `compare` for each metric and statistic.
- `metrics`: `Metric`, and the expansion of the arguments into one for each comparison.
- `columns`: the named columns of a table, each converted once, and a subsample of its rows.
- `influences`: the cross products of the differences' influence values, on that subsample.
- `copula`: the joint distribution of all differences.
- `contrasts`: the intervals and probabilities of each group in each comparison.
- `presentation`, `result`: their table and headline, and `Experiment`.
"""
