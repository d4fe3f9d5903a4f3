"""What the published systems extract from one recording."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from rtmask.features.correlogram import LAGS
from rtmask.features.pitch import UNVOICED
from rtmask.lab.corpus import Signal
from rtmask.lab.grids import Array, Grid, grid_named, with_deltas
from rtmask.lab.han_wang.periodicity import (
    RESOLVED_CHANNELS,
    Lags,
    envelopes_of,
    periodicity_cues,
    pitch_features,
    track_pitch,
)
from rtmask.lab.han_wang.segmentation import Segments, onset_segments

PITCH_TOLERANCE = 0.05
_UNVOICED_REWARDS = np.arange(-0.04, 0.121, 0.01)
_SALIENCE_WEIGHT = 0.5
_ENVELOPE_WEIGHT = 0.4
_PRIOR_WEIGHT = 0.025


@dataclass(frozen=True, eq=False)
class Observation:
    features: Array  # (frames, channels, 51): the pitch features, then the AMS features.
    lags: Lags
    energy: Array
    similarity: Array
    onsets: Segments


@dataclass(frozen=True, eq=False)
class PitchTracker:
    """Finds one talker's pitch in noise."""

    lag_rewards: Array  # From how often the training speech has each period.
    unvoiced_reward: float

    def track(self, salience: Array) -> Lags:
        return track_pitch(_SALIENCE_WEIGHT * salience + self.lag_rewards, self.unvoiced_reward)


def pitch_agreement(lags: Lags, clean_lags: Lags) -> NDArray[np.bool_]:
    """The frames that are unvoiced in both tracks, or within 5 % of the clean pitch."""
    return np.abs(lags - clean_lags) <= PITCH_TOLERANCE * clean_lags


def fit_tracker(training_lags: Lags, validation: list[tuple[Array, Lags]]) -> PitchTracker:
    """From the training speech's pitch, and from mixtures' saliences with their clean pitch."""
    counts = gaussian_filter1d(
        np.bincount(training_lags[training_lags != UNVOICED], minlength=LAGS) + 1e-9, 4
    )
    rewards = (_PRIOR_WEIGHT * np.log(counts / counts.max() + 1e-3)).astype(np.float32)
    return max(
        (PitchTracker(rewards, float(reward)) for reward in _UNVOICED_REWARDS),
        key=lambda tracker: sum(
            pitch_agreement(tracker.track(cue), clean).sum() for cue, clean in validation
        ),
    )


def _unit_rms(signal: Signal) -> Signal:
    return signal / np.float32(max(np.sqrt(np.square(signal, dtype=float).mean()), 1e-20))


def ams_with_deltas(grid: Grid, signal: Signal, over_median: bool = False) -> Array:
    """Kim's 45 features, as (frames, channels, 45)."""
    return _ams_features(grid.ams(grid.responses(_unit_rms(signal))), over_median)


def _ams_features(ams: Array, over_median: bool) -> Array:
    return with_deltas(_over_median(ams) if over_median else ams)


def _over_median(ams: Array) -> Array:
    """As May & Gerkmann do. Otherwise a noise with a new spectrum passes for speech where it is strong."""
    levels = ams[:, :, :1]
    loudest = levels.max(axis=(1, 2))
    audible = loudest >= 1e-6 * loudest.max()  # Digital silence would pull the median to 0.
    return ams / (np.median(levels[audible], axis=0) + np.float32(1e-4))


class Hearing:
    """A recording in the gammatone filterbank. It takes 8 MB a second, so keep only its observations."""

    def __init__(self, signal: Signal) -> None:
        self._grid, self._signal = grid_named("gammatone"), _unit_rms(signal)
        self._responses = self._grid.responses(self._signal)
        self._envelopes = envelopes_of(self._responses)
        self._ams = self._grid.ams(self._responses)

    def ams(self, over_median: bool) -> Array:
        return _ams_features(self._ams, over_median)

    def features(self, lags: Lags, over_median: bool) -> Array:
        """Han & Wang's 51 features."""
        pitch = pitch_features(self._responses, self._envelopes, lags)
        return np.concatenate([pitch, self.ams(over_median)], axis=2)

    @functools.cached_property
    def cues(self) -> tuple[Array, Array, Array]:
        """Each unit's energy, each lag's salience, and the cross-channel correlation.

        In the salience, a channel counts by how far it stands above its usual level, which is the noise's.
        """
        energy = self._grid.energies(self._signal)
        weights = np.log1p(energy / (np.percentile(energy, 25, axis=0) + 1e-6)) ** 2 + 1e-9
        weights[:, RESOLVED_CHANNELS:] *= _ENVELOPE_WEIGHT
        return energy, *periodicity_cues(
            self._responses, self._envelopes, weights / weights.sum(axis=1, keepdims=True)
        )

    def observe(self, tracker: PitchTracker, over_median: bool) -> Observation:
        energy, salience, similarity = self.cues
        lags = tracker.track(salience)
        features = self.features(lags, over_median)
        return Observation(features, lags, energy, similarity, onset_segments(self._responses))

    def with_pitch(self, observation: Observation, lags: Lags, over_median: bool) -> Observation:
        return replace(observation, features=self.features(lags, over_median), lags=lags)
