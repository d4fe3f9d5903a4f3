"""Gaussian-kernel SVMs by Nystroem's approximation, for several problems that share their landmarks.

With k(x) the kernel between x and each landmark, f(x) = a.k(x) + b, and the norm of f is a'K a, where K is
the kernel among the landmarks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.estimators.svm.gaussian_kernel import landmark_table

Array = NDArray[np.float32]

COST = 10.0
_JITTER = 1e-3  # Near-duplicate landmarks would get huge opposite coefficients, which float32 cannot add up.
_NEWTON_STEPS = 4
_BLOCK_UNITS = 4096
_SPREAD = 0.35  # The mean squared length of a projected unit, which sets the kernel's width.


def kernel_rows(points: Array, landmarks: Array) -> Array:
    """(points, landmarks + 1): k(x), and a 1 for the bias."""
    table = np.zeros((len(landmarks) + 1, points.shape[1] + 2), np.float32)
    table[:-1, :-1], table[:-1, -1] = landmark_table(landmarks)[: len(landmarks)], -1
    exponents = (
        np.column_stack([points, np.ones(len(points), np.float32), np.square(points).sum(axis=1)]) @ table.T
    )
    return np.exp(exponents, out=exponents)


def fit_nystroem(points: Array, labels: NDArray[np.bool_], worth: Array, landmarks: Array) -> Array:
    """Minimise a'K a / 2 + COST times the squared hinge losses, weighted by `worth`.

    Returns a, then b. Each Newton step is a least-squares fit to the units that lie inside the margin.
    """
    rows, targets = kernel_rows(points, landmarks), np.where(labels, np.float32(1), np.float32(-1))
    penalty = _JITTER * np.eye(len(landmarks) + 1)
    penalty[:-1, :-1] += kernel_rows(landmarks, landmarks)[:, :-1] / (2 * COST)
    gram, moments = np.zeros_like(penalty), np.zeros(len(penalty))
    values, counted = np.zeros_like(targets), np.zeros_like(labels)
    for _ in range(_NEWTON_STEPS):
        inside = targets * values < 1
        for sign, changed in ((1, inside & ~counted), (-1, counted & ~inside)):
            for units in np.array_split(np.flatnonzero(changed), changed.sum() // _BLOCK_UNITS + 1):
                roots = np.sqrt(worth[units], dtype=float)  # The columns are too alike for float32 sums.
                block = rows[units] * roots[:, None]
                gram += sign * (block.T @ block)
                moments += sign * (roots * targets[units] @ block)
        solution = np.linalg.solve(gram + penalty, moments).astype(np.float32)
        values, counted = rows @ solution, inside
    return solution


def choose_landmarks(points: Array, count: int, rng: np.random.Generator) -> Array:
    from sklearn.cluster import KMeans

    pooled = points.reshape(-1, points.shape[-1])
    sample = pooled[rng.choice(len(pooled), min(30 * count, len(pooled)), replace=False)]
    means = KMeans(count, init="random", n_init=1, max_iter=10, random_state=int(rng.integers(2**31)))
    return means.fit(sample).cluster_centers_.astype(np.float32)


def principal_projection(points: Array, importance: NDArray[Any], dimensions: int) -> Array:
    """(dimensions, features): the main components of centred, weighted features, at the kernel's width."""
    weighted = points.reshape(-1, points.shape[-1]) * importance
    variances, directions = np.linalg.eigh(weighted.T @ weighted / len(weighted))
    scale = np.sqrt(_SPREAD / variances[-dimensions:].sum())
    return (directions[:, -dimensions:].T * importance * scale).astype(np.float32)
