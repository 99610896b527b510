"""The recursive Gaussian copula rule, for numbers and for vectors."""
