"""`Smooth` and `Counts`, the default rules for numbers, and their density estimate.

Each refit runs these stages:

1. `roundoff` and `sketch` reduce the data to a `QuantileSketch` of bounded size.
2. `ties` finds its atoms and its rounding grid.
3. `spline_density` rescales the rest to a `StandardizedSample`, and runs stages 4 to 7.
4. `mixtures` averages normal mixtures over the `transforms` by their evidence.
5. `grid` tabulates that density on adaptive knots.
6. `correction` moves it towards the observed bin counts and the sample mean.
7. `tails` adds a fraction of an observation beyond each extreme.

`refitting` schedules the refits. Between them, `smooth` takes copula steps and `counts` is an urn.
"""
