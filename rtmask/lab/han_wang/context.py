"""A stage that neither paper has: each channel decides again, from the classifiers' answers around it.

It is linear, and fitted by least squares on answers for sentences that the classifiers did not see.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import shift, uniform_filter1d
from scipy.special import expit

from rtmask.lab.grids import Array

_REGIONS = 8
_NEAR_FRAMES = 3


def _over_time(presence: Array) -> list[Array]:
    """The unit, the means of three frames at, before and after it, and the recording's mean."""
    near = uniform_filter1d(presence, _NEAR_FRAMES, axis=0)
    sides = [shift(near, (step, 0), order=0, mode="nearest") for step in (_NEAR_FRAMES, -_NEAR_FRAMES)]
    return [presence, near, *sides, np.broadcast_to(presence.mean(axis=0), presence.shape)]


def _surroundings(values: Array) -> tuple[Array, Array]:
    """Each channel's own inputs, as (frames, channels, 7), and those that all share, as (frames, 41)."""
    presence = expit(2 * values)
    own = _over_time(presence)
    own += [uniform_filter1d(own[0], 3, axis=1), uniform_filter1d(own[1], 5, axis=1)]
    regions = np.stack([part.mean(axis=1) for part in np.array_split(presence, _REGIONS, axis=1)], axis=1)
    return np.stack(own, axis=2), np.hstack([*_over_time(regions), np.ones((len(values), 1), np.float32)])


def fit_context(values: Sequence[Array], labels: NDArray[np.bool_]) -> Array:
    """Weights of the shape (channels, 48), from each recording's decision values and all their labels."""
    own, shared = (np.concatenate(parts) for parts in zip(*map(_surroundings, values), strict=True))
    weights = []
    for c, truth in enumerate(labels.T):
        inputs = np.hstack([own[:, c], shared], dtype=float)
        weights.append(np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ truth))
    return np.array(weights, np.float32)


def apply_context(weights: Array, values: Array) -> Array:
    """The probability of speech in each unit of one recording."""
    own, shared = _surroundings(values)
    split = own.shape[2]
    return np.clip(np.einsum("mci,ci->mc", own, weights[:, :split]) + shared @ weights[:, split:].T, 0, 1)
