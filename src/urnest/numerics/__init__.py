"""Compiler options, special functions, random numbers, splines and parallelism; no models."""
