"""Rules that predict a target from covariates.

`rules` has the public classes. Each starts a state from `state`, which holds an immutable model
(`smooth` or `copula`) with the interface of `model`. `conditioned` is the result of `given`.
"""
