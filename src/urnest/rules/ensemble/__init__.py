"""Bayesian model averages: over a user's rules (`average`), or over one parameter (`grid`)."""
