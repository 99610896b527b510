"""Softmax regression by folds, with the ridge penalty that has the best out-of-fold log loss.

Logits have the outputs on their last axis: one for each class, but only one for two classes.
"""

import numpy as np
lazy from scipy.optimize import minimize

from urnest.numerics.jit import Array
lazy from urnest.numerics.blas import limit_blas_threads

_PENALTIES = 4096 / 3.0 ** np.arange(11)
"""Tried in this descending order, until the out-of-fold loss rises."""
_MIN_LOSS_CHANGE = 0.5
"""The nats by which the loss must exceed its minimum to end the search."""
_INTERCEPT_PENALTY = 0.1
_MAX_ITERATION_COUNT = 40
_GRADIENT_TOLERANCE = 0.05
"""In posterior standard deviations, roughly."""


def compute_log_probabilities(logits: Array, class_count: int) -> Array:
    """Return the log probabilities, with the classes on the last axis."""
    if class_count == 2:
        log_normalizers = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return np.concatenate([-log_normalizers, logits - log_normalizers], axis=-1)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def compute_log_losses(logits: Array, codes: Array, class_count: int) -> tuple[Array, Array]:
    """Return the losses of logits of shape (rows, ..., outputs), and their gradients."""
    log_probabilities = compute_log_probabilities(logits, class_count)
    observed = np.arange(len(codes)), ..., codes
    gradients = np.exp(log_probabilities)
    gradients[observed] -= 1
    return -log_probabilities[observed], gradients[..., -logits.shape[-1] :]


def fit_softmax_by_folds(
    basis: Array, codes: Array, weights: Array, folds: Array, offsets: Array, class_count: int
) -> tuple[Array, Array]:
    """Return coefficients of shape (columns, folds, outputs), and intercepts with `offsets`.

    Each fold's model omits that fold's rows. All are one optimisation problem, in the principal
    components of `basis`, where a diagonal preconditioner is nearly exact.
    """
    shape = basis.shape[1] + 1, int(folds.max()) + 1, len(offsets)
    training_weights = weights[:, None] * (folds[:, None] != np.arange(shape[1]))
    center = np.average(basis, axis=0, weights=weights)
    centered = basis - center
    scaled = centered * np.sqrt(weights)[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
    eigenvalues = np.append(eigenvalues.clip(0), weights.sum())
    design = np.column_stack([centered @ eigenvectors, np.ones(len(basis))]).astype(np.float32)

    def compute_terms(coefficients: Array) -> tuple[Array, Array]:
        logits = design @ coefficients.reshape(shape[0], -1).astype(np.float32)
        return compute_log_losses(logits.reshape(-1, *shape[1:]) + offsets, codes, class_count)

    def compute_objective(point: Array, penalties: Array, scales: Array) -> tuple[float, Array]:
        coefficients = point.reshape(shape) * scales
        losses, gradients = compute_terms(coefficients)
        weighted = (gradients * training_weights[..., None]).astype(np.float32)
        gradient = (design.T @ weighted.reshape(len(design), -1)).reshape(shape)
        objective = (losses * training_weights).sum() + (penalties * coefficients**2).sum() / 2
        return objective, ((gradient + penalties * coefficients) * scales).ravel()

    best = coefficients = np.zeros(shape)
    best_loss = np.inf
    with limit_blas_threads():
        gradients = compute_terms(coefficients)[1]
        for penalty in _PENALTIES:
            penalties = np.append(np.full(shape[0] - 1, penalty), _INTERCEPT_PENALTY)[:, None, None]
            curvatures = np.average(np.abs(gradients) / 2, axis=0, weights=weights)
            scales = (eigenvalues[:, None, None] * curvatures + penalties) ** -0.5
            result = minimize(
                compute_objective,
                (coefficients / scales).ravel(),
                (penalties, scales),
                "L-BFGS-B",
                jac=True,
                options={"maxiter": _MAX_ITERATION_COUNT, "gtol": _GRADIENT_TOLERANCE},
            )
            coefficients = result.x.reshape(shape) * scales
            losses, gradients = compute_terms(coefficients)
            loss = float(weights @ losses[np.arange(len(folds)), folds])
            if loss < best_loss:
                best, best_loss = coefficients, loss
            elif loss > best_loss + _MIN_LOSS_CHANGE:
                break
    slopes = np.tensordot(eigenvectors, best[:-1], 1)
    return slopes, offsets + best[-1] - np.tensordot(center, slopes, 1)
