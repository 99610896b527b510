"""Regression adjustment for covariates, of which CUPED is the case of one number.

The slopes are those of least squares within the (group, stratum) cells, so that no treatment effect
enters them. Every group is then adjusted to the covariates' mean over all groups.
"""

from dataclasses import dataclass

import numpy as np

from urnest.analyses.compare.linear_jit import add_numeric_covariate
from urnest.analyses.compare.rows import ExperimentRows, Schema
from urnest.analyses.compare.totals import Totals, get_covariate_columns
from urnest.errors import InputError
from urnest.numerics.jit import Array

_COLLINEARITY_TOLERANCE = 1e-9
"""A column with a smaller proportion of its sum of squares left has only rounding error left."""
_MIN_UNITS_PER_COEFFICIENT = 4


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The fitted contribution of the covariates to the value or numerator."""

    coefficients: Array
    """One for each column of the design matrix, and 0 for the values' own."""
    center: float
    """The mean contribution."""
    rank: int
    explained_variance: float
    """The variance of the contribution within the cells."""
    explained_proportion: float
    """That variance relative to the outcome's."""

    def evaluate(self, rows: ExperimentRows) -> Array:
        """Return the amount to subtract from each row."""
        result = np.full(len(rows.observations), -self.center)
        for covariate, columns in zip(
            rows.covariates, get_covariate_columns(rows.schema), strict=True
        ):
            coefficients = self.coefficients[columns]
            if covariate.level_count:
                result += coefficients[covariate.values]
            else:
                slope, missing_value = coefficients
                add_numeric_covariate(
                    covariate.values, covariate.origin, slope, missing_value, result
                )
        return result


def _regress(products: Array, columns: Array, covariances: Array) -> tuple[Array, int]:
    """Return the least-squares slopes on `columns`, which may be collinear, and their rank."""
    block = products[np.ix_(columns, columns)]
    scales = np.sqrt(block.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(block / np.outer(scales, scales))
    is_kept = eigenvalues > _COLLINEARITY_TOLERANCE
    basis = eigenvectors[:, is_kept] / scales[:, None]
    return basis @ (covariances[columns] @ basis / eigenvalues[is_kept]), int(is_kept.sum())


def fit_adjustment(totals: Totals, schema: Schema, name: str) -> Adjustment:
    """Fit the covariates to the outcome `name`, or raise if one cannot be a covariate."""
    if not np.isfinite(totals.products).all():
        raise InputError(f"the squares of {name!r} or of a covariate overflow; rescale them")
    masses = np.where(totals.masses > 0, totals.masses, 1.0)
    products = totals.products - totals.sums.T @ (totals.sums / masses[:, None])
    is_varying = products.diagonal() > _COLLINEARITY_TOLERANCE * totals.products.diagonal()
    pooled_sums = totals.sums.sum(axis=0)
    outcome = np.eye(1, len(products))[0]
    if schema.value_shape and pooled_sums[1]:
        outcome[1] = -pooled_sums[0] / pooled_sums[1]
    covariances = products @ outcome
    outcome_squares = float(outcome @ covariances)

    unit_count = totals.cluster_count or totals.sizes.sum()
    used_columns: list[Array] = []
    for covariate, columns in zip(schema.covariates, get_covariate_columns(schema), strict=True):
        own = np.arange(len(products))[columns][is_varying[columns]]
        if not len(own):
            scope = "group and stratum" if schema.stratum_count > 1 else "group"
            raise InputError(
                f"covariate {covariate.name!r} is constant within each {scope}, so it explains "
                "nothing; remove it"
            )
        used_columns.append(own)
        coefficient_count = sum(map(len, used_columns))
        if _MIN_UNITS_PER_COEFFICIENT * coefficient_count > unit_count:
            raise InputError(
                f"with covariate {covariate.name!r} there are {coefficient_count:,} coefficients "
                f"for {unit_count:,.0f} units; remove it, or merge its categories"
            )
        slopes, _ = _regress(products, own, products[0])
        if (
            is_varying[0]
            and slopes @ products[0, own] > (1 - _COLLINEARITY_TOLERANCE) * products[0, 0]
        ):
            raise InputError(
                f"covariate {covariate.name!r} determines the outcome {name!r}, so adjusting for "
                "it would remove any effect; use only columns measured before assignment"
            )

    used = np.concatenate(used_columns)
    coefficients = np.zeros(len(products))
    coefficients[used], rank = _regress(products, used, covariances)
    explained_squares = max(float(coefficients @ covariances), 0.0)
    if is_varying[0] and explained_squares > (1 - _COLLINEARITY_TOLERANCE) * outcome_squares > 0:
        names = [covariate.name for covariate in schema.covariates]
        raise InputError(
            f"the covariates {names} together determine the outcome {name!r}; use only columns "
            "measured before assignment"
        )
    total_mass = totals.masses.sum()
    return Adjustment(
        coefficients,
        center=float(coefficients @ pooled_sums / total_mass),
        rank=rank,
        explained_variance=explained_squares / total_mass,
        explained_proportion=explained_squares / outcome_squares if outcome_squares > 0 else 0.0,
    )
