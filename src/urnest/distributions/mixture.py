"""Weighted sums of distributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.quadrature import compute_interval_midpoints
from urnest.distributions.quantiles import LEVEL_TOLERANCE, compute_mixture_quantiles
from urnest.numerics.arrays import concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.numerics.special import compute_z_scores


class MixtureDistribution(Distribution):
    """A weighted sum of distributions, on the space of the first."""

    def __init__(self, weights: Sequence[float], parts: Sequence[Distribution]) -> None:
        self.space = parts[0].space
        self.period = parts[0].period
        self.has_density = any(part.has_density for part in parts)
        self.components = [
            (weight, part) for weight, part in zip(weights, parts, strict=True) if weight > 0
        ]

    def pmf(self, points: Array) -> Array:
        return np.sum([weight * part.pmf(points) for weight, part in self.components], axis=0)

    def logpdf(self, points: Array) -> Array:
        terms = [np.log(weight) + part.logpdf(points) for weight, part in self.components]
        return np.logaddexp.reduce(terms)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        terms = [weight * np.array(part.cdf_sf(points)) for weight, part in self.components]
        cdf, sf = np.sum(terms, axis=0)
        total = cdf + sf
        return cdf / total, sf / total

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        first_weight, first = self.components[0]
        if len(self.components) == 1:
            return first.inverse_cdf(cdf, sf)
        second_weight, second = self.components[1]
        if len(self.components) > 2 or (finite := second.as_finite()) is None:
            return super().inverse_cdf(cdf, sf)
        atoms, atom_cdf, atom_sf = finite.cdf_table
        ranks = np.searchsorted(self.cdf_sf(atoms)[0], cdf * (1 - LEVEL_TOLERANCE))
        return compute_mixture_quantiles(
            cdf[None],
            atoms=atoms[None],
            atom_cdf=second_weight * atom_cdf[None],
            ranks=ranks[None],
            continuous_weight=first_weight,
            invert_continuous=lambda cdf, sf: first.inverse_cdf(cdf[0], sf[0])[None],
            upper_tail=(sf[None], second_weight * atom_sf[None]),
        )[0]

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        weights, parts = zip(*self.components, strict=True)
        part_indices = sample_categorical(np.array(weights), size, generator)
        sizes = np.bincount(part_indices, minlength=len(parts))
        # An empty sample takes its dtype and shape from the first part.
        sampled_parts = np.flatnonzero(sizes) if size else [0]
        values_by_part = concatenate_values(
            [parts[index].sample(int(sizes[index]), generator) for index in sampled_parts]
        )
        values = np.empty_like(values_by_part)
        values[np.argsort(part_indices, kind="stable")] = values_by_part
        return values

    def mean(self) -> Any:
        return sum(weight * part.mean() for weight, part in self.components)

    def get_support_points(self) -> tuple[Array, Array]:
        values = []
        weights = []
        for weight, part in self.components:
            part_values, part_weights = part.get_support_points()
            values.append(part_values)
            weights.append(weight * part_weights)
        return concatenate_values(values), np.concatenate(weights)

    def get_breakpoints(self) -> Array:
        points = np.concatenate(
            [
                part.from_z_scores(compute_interval_midpoints(part.get_breakpoints()))
                for _, part in self.components
            ]
        )
        cdf, sf = self.cdf_sf(points)
        masses = self.pmf(points)
        return np.append(compute_z_scores(cdf, sf), compute_z_scores(cdf - masses, sf + masses))
