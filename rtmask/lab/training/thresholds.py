"""Choosing the thresholds with the best HIT-FA."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.estimators.interface import Model
from rtmask.lab.corpus import RATE, Recording, seconds_in
from rtmask.lab.ideal import ideal_mask
from rtmask.lab.mixing import Mixture
from rtmask.mask import estimate_mask

TUNING_SNRS_DB = (-5, 5)  # The papers' range, in which masks matter for intelligibility.
_MARGIN = 1e-4  # A model's thresholds lie strictly between 0 and 1.


def require_seconds(recordings: Sequence[Recording], least_seconds: float, kind: str) -> None:
    if (seconds := seconds_in(recordings)) < least_seconds:
        raise ValueError(
            f"too little {kind} to train on: {seconds:.1f} s, where at least {least_seconds} s are needed"
        )


def is_mixed(labels: NDArray[np.bool_]) -> bool:
    return bool(labels.any() and not labels.all())


def _sweep(scores: NDArray[Any], labels: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Each column's sorted scores, and what a threshold at each adds to the HIT-FA of all columns."""
    if not is_mixed(labels):
        raise ValueError("a threshold needs units of both speech and noise: give more, or more varied, audio")
    order = np.argsort(scores, axis=0)
    ranked, speech = np.take_along_axis(scores, order, axis=0), np.take_along_axis(labels, order, axis=0)
    # HIT - FA is the share of the noise at or below the threshold, less that of the speech.
    gains = np.cumsum(np.where(speech, -1 / labels.sum(), 1 / (~labels).sum()), axis=0)
    gains[:-1][ranked[:-1] == ranked[1:]] = -np.inf  # No threshold separates equal scores.
    return ranked, gains


def best_threshold(scores: NDArray[Any], labels: NDArray[Any]) -> float:
    """The threshold at which `scores > threshold` has the highest HIT-FA, midway between two scores."""
    ranked, gains = _sweep(scores.ravel(), labels.ravel().astype(bool))
    return float(ranked[gains.argmax() :][:2].mean(dtype=float))


def pooled_thresholds(values: NDArray[np.float32], labels: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Each channel's threshold for the best HIT-FA of all channels together.

    There a hit is worth the same in every channel. For a channel's own HIT-FA, it is worth more where
    speech is rare.
    """
    ranked, gains = _sweep(values, labels)
    last_rejected = ranked[gains.argmax(axis=0), np.arange(values.shape[1])]
    return np.where(gains.max(axis=0) > 0, last_rejected, ranked[0] - 1)


def tune_thresholds(model: Model, mixtures: Iterable[Mixture]) -> NDArray[np.float32]:
    """Set `model.thresholds`, for each lookahead, from the live engine's masks. Returns them too."""
    labels: list[NDArray[np.bool_]] = []
    scores: list[list[NDArray[np.float32]]] = [[] for _ in model.thresholds]
    for mixture in mixtures:
        labels.append(ideal_mask(mixture.speech, mixture.noise, RATE).binary)
        for lookahead, masks in enumerate(scores):
            masks.append(estimate_mask(mixture.noisy, RATE, model=model, lookahead=lookahead).probability)
    best = [best_threshold(np.concatenate(masks), np.concatenate(labels)) for masks in scores]
    model.thresholds[:] = np.clip(best, _MARGIN, 1 - _MARGIN)
    return model.thresholds
