"""The classifier of Kim, Lu, Hu & Loizou (2009): Gaussian mixtures for four ranges of local SNR."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.lab.gmm_fit import FEWEST_VECTORS, GaussianMixture, fit_gmm
from rtmask.lab.grids import Array

SUBCLASSES = 4  # Two of noise, then two of speech.
_EM_ROUNDS = 20
_IMPOSSIBLE = -1e30


@dataclass(frozen=True, eq=False)
class KimClassifier:
    """All the components of one channel, one to a row."""

    subclasses: NDArray[np.int8]
    weights: Array  # Times the sub-class's prior.
    means: Array
    covariances: Array

    def decide(self, features: Array) -> Array:
        """ln P(speech | x) - ln P(noise | x) for each row."""
        joint = np.full((SUBCLASSES, len(features)), _IMPOSSIBLE, np.float32)
        for subclass in np.unique(self.subclasses):
            parts = (
                part[self.subclasses == subclass].astype(float)
                for part in (self.weights, self.means, self.covariances)
            )
            joint[subclass] = GaussianMixture(*parts).log_likelihood(features)
        return np.logaddexp(joint[2], joint[3]) - np.logaddexp(joint[0], joint[1])


def fit_kim(
    features: Array, labels: NDArray[np.bool_], local_snr_db: NDArray[Any], seed: int = 0
) -> KimClassifier:
    """Split each class at its median local SNR, and fit a mixture to each half that is large enough."""
    subclasses = 2 * labels.astype(np.int8)
    for label in np.unique(labels):
        subclasses[labels == label] += local_snr_db[labels == label] > np.median(
            local_snr_db[labels == label]
        )
    parts = []
    for subclass, count in enumerate(np.bincount(subclasses)):
        if count >= FEWEST_VECTORS:
            mixture = fit_gmm(features[subclasses == subclass], seed=seed, rounds=_EM_ROUNDS)
            weights = mixture.weights * count / len(labels)
            parts.append((np.full(len(weights), subclass), weights, mixture.means, mixture.covariances))
    owners, *numbers = (np.concatenate(column) for column in zip(*parts, strict=True))
    return KimClassifier(owners.astype(np.int8), *(array.astype(np.float32) for array in numbers))
