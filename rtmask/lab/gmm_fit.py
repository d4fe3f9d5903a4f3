"""Fitting full-covariance Gaussian mixtures, and scoring them, with the live kernels."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.estimators.gmm.gaussians import COMPONENTS, log_likelihood, log_sum_exp, table_rows, whitened
from rtmask.kernels.functions import exp
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at, skip
from rtmask.kernels.simd import LANES, at, full

FEWEST_VECTORS = 30
VECTORS_PER_COMPONENT = 100
VARIANCE_FLOOR = 1e-4  # Added to the diagonals, as a share of each dimension's variance.
CONVERGED_NATS = 1e-3
_K_MEANS_ROUNDS = 15
_K_MEANS_VECTORS = 4000
_BLOCK_VECTORS = 256  # Sums in float32 are moved to float64 this often.
_ROUNDING = 1e-5  # Of whitened moments. Adding it keeps a collapsing covariance positive definite.
_IMPOSSIBLE = -1e30

Array = NDArray[np.float64]
_lower_triangle = functools.cache(np.tril_indices)


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    weights: Array  # (components,)
    means: Array  # (components, dimensions)
    covariances: Array  # (components, dimensions, dimensions)

    def _whitening(self) -> tuple[Array, Array]:
        """Each component's log density at its mean, and the A with log density = that - |A (1, x)|^2."""
        roots = np.linalg.cholesky(self.covariances)
        peaks = np.log(self.weights) - np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, 0, 1, 2)).sum(axis=1)
        whiteners = np.linalg.inv(roots) / np.sqrt(2)
        return peaks, np.concatenate([-whiteners @ self.means[:, :, None], whiteners], axis=2)

    def table(self) -> NDArray[np.float32]:
        """The mixture as `rtmask.estimators.gmm.gaussians` reads it."""
        count, dimensions = self.means.shape
        peaks, whiteners = self._whitening()
        table = allocate("f4", table_rows(dimensions) * COMPONENTS).reshape(-1, COMPONENTS)
        table[0] = _IMPOSSIBLE
        table[0, :count] = peaks
        table[1:, :count] = whiteners[:, *_lower_triangle(dimensions, 1, dimensions + 1)].T
        return table

    def log_likelihood(self, vectors: NDArray[Any]) -> NDArray[np.float32]:
        """The log density at each row of `vectors`."""
        if vectors.shape[1:] != self.means.shape[1:]:
            raise ValueError(
                f"vectors must have the shape (count, {self.means.shape[1]}), not {vectors.shape}"
            )
        scores, given = np.empty(len(vectors), np.float32), array_type("f4", 2, readonly=True)
        python_entry(_score_rows, given, given, array_type("f4"))(
            self.table(), np.ascontiguousarray(vectors, np.float32), scores
        )
        return scores


def _score_rows(table: Any, vectors: Any, scores: Any) -> None:
    dimensions = vectors.shape[1]
    for n in range(len(scores)):
        scores[n] = log_likelihood(floats_at(table), skip(vectors, n * dimensions), 1, dimensions)


def fit_gmm(
    vectors: NDArray[Any], components: int = COMPONENTS, *, seed: int = 0, rounds: int = 50
) -> GaussianMixture:
    """EM from a k-means start. Few vectors get fewer components; a component that dies out is dropped."""
    if len(vectors) < FEWEST_VECTORS:
        raise ValueError(f"a mixture needs at least {FEWEST_VECTORS} vectors, not {len(vectors)}")
    if not 1 <= components <= COMPONENTS:
        raise ValueError(f"components must be from 1 to {COMPONENTS}, not {components}")
    centre, spread = vectors.mean(axis=0, dtype=float), vectors.std(axis=0, dtype=float)
    spread[spread == 0] = 1
    standard = np.ascontiguousarray((vectors - centre) / spread, np.float32)
    count = min(components, max(len(vectors) // VECTORS_PER_COMPONENT, 1))
    mixture, fit = _k_means(standard, count, np.random.default_rng(seed)), -np.inf
    for _ in range(rounds):
        mixture, new_fit = _improve(mixture, standard)
        if new_fit - fit < CONVERGED_NATS * len(vectors):
            break
        fit = new_fit
    return GaussianMixture(
        mixture.weights, mixture.means * spread + centre, mixture.covariances * np.outer(spread, spread)
    )


def _k_means(vectors: NDArray[np.float32], count: int, rng: np.random.Generator) -> GaussianMixture:
    """One Gaussian for each cluster in a sample of the vectors."""
    sample = vectors[rng.permutation(len(vectors))[:_K_MEANS_VECTORS]].astype(float)
    centres = sample[:count]
    for _ in range(_K_MEANS_ROUNDS):
        nearest = (sample @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
        members = np.arange(len(centres))[:, None] == nearest
        members = members[members.any(axis=1)]
        centres = members @ sample / members.sum(axis=1, keepdims=True)
    spreads = [sample[own] - centre for own, centre in zip(members, centres, strict=True)]
    covariances = np.array([spread.T @ spread / len(spread) for spread in spreads])
    return GaussianMixture(
        members.mean(axis=1), centres, covariances + VARIANCE_FLOOR * np.eye(sample.shape[1])
    )


def _expect(table: Any, vectors: Any, z: Any, block_sums: Any, sums: Any) -> float:
    """Sum z z' over the vectors, weighted by each component's responsibility, where z = (1, U (x - mu)).

    Whitened moments are all of one size, so float32 holds them. Returns the total log likelihood.
    """
    dimensions, fit = vectors.shape[1], 0.0
    z[at(0)] = full(1)
    for n in range(len(vectors)):
        scores = table[at(0)]
        for i in range(dimensions):
            z[at(LANES * (i + 1))] = entry = whitened(floats_at(table), skip(vectors, n * dimensions), 1, i)
            scores -= entry * entry
        density = log_sum_exp(scores)
        fit += density
        responsibility, place = exp(scores - density), at(0)
        for i in range(dimensions + 1):
            weighted = responsibility * z[at(LANES * i)]
            for j in range(i + 1):
                block_sums[place] += weighted * z[at(LANES * j)]
                place = place + LANES
        if (len(vectors) - 1 - n) % _BLOCK_VECTORS == 0:
            for k in range(len(sums)):
                sums[k] += block_sums[k]
                block_sums[k] = 0
    return fit


def _improve(mixture: GaussianMixture, vectors: NDArray[np.float32]) -> tuple[GaussianMixture, float]:
    """One round of EM, and the log likelihood before it."""
    (count, dimensions), table = mixture.means.shape, mixture.table()
    given, floats, sums = array_type("f4", 2, readonly=True), array_type("f4"), np.zeros(table.size)
    fit = python_entry(_expect, given, given, floats, floats, array_type("f8"))(
        table, vectors, allocate("f4", LANES * (dimensions + 1)), allocate("f4", table.size), sums
    )
    sums = sums.reshape(table.shape).T[:count]
    alive = sums[:, 0] >= 0.5
    masses, (rows, columns) = sums[alive, 0], _lower_triangle(dimensions + 1)
    moments = np.empty((len(masses), dimensions + 1, dimensions + 1))
    moments[:, rows, columns] = moments[:, columns, rows] = sums[alive] / masses[:, None]
    shifts, squares = moments[:, 1:, :1], moments[:, 1:, 1:] * (1 + _ROUNDING * np.eye(dimensions))
    colouring = np.sqrt(2) * np.linalg.cholesky(mixture.covariances[alive])
    covariances = colouring @ (squares - shifts @ shifts.mT) @ colouring.mT + VARIANCE_FLOOR * np.eye(
        dimensions
    )
    means = mixture.means[alive] + (colouring @ shifts)[:, :, 0]
    return GaussianMixture(masses / masses.sum(), means, covariances), fit
