"""A whole recording's correlogram, pitch track and pitch features, from the kernels that run live.

The correlogram is far larger than the sound, so it is not kept. One pass reduces it to what the tracker and
the segments need; once the pitch is known, a second computes it at that lag alone.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray
from scipy.signal import butter, sosfiltfilt

from rtmask.features.correlogram import (
    HALF_SUMS_FLOATS,
    LAGS,
    correlate_channels,
    correlation_at,
    join_halves,
    sum_half_frame,
    summarise,
)
from rtmask.features.envelope import ENVELOPE_STATE_FLOATS, pitch_envelope
from rtmask.features.pitch import SHORT_LAG_BIAS, UNVOICED, advance_pitch, state_before
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at, skip
from rtmask.kernels.simd import LANES, at
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.grids import MARGIN, Array, blank_rows, with_deltas

HOP = 160
RESOLVED_CHANNELS = 25  # Below 800 Hz a channel holds one harmonic. Above, several beat in its envelope.
CLEAN_UNVOICED_REWARD = 0.5
CLEAN_RANGE_DB = 35

Lags = NDArray[np.intp]  # The pitch period of each frame, in samples, or UNVOICED.
_FLAT, _ROWS, _GROUPS, _LAGS = array_type("f4"), array_type("f4", 2), array_type("f4", 3), array_type(np.intp)


def _envelope(responses: Any, state: Any, envelopes: Any) -> None:
    pitch_envelope(floats_at(responses), floats_at(state), floats_at(envelopes), len(responses))


def envelopes_of(responses: Array) -> Array:
    envelopes = blank_rows(*responses.shape[:2])
    for rows, out in zip(responses, envelopes, strict=True):
        python_entry(_envelope, _ROWS, _FLAT, _ROWS)(rows, allocate("f4", ENVELOPE_STATE_FLOATS), out)
    return envelopes


def _scan(signals: Any, weights: Any, sums: Any, correlogram: Any, summaries: Any, similarities: Any) -> None:
    width = weights.shape[1]
    for half in range(len(weights) + 1):
        for group in range(len(signals)):
            earlier = skip(sums, (2 * group + half % 2) * HALF_SUMS_FLOATS)
            later = skip(sums, (2 * group + 1 - half % 2) * HALF_SUMS_FLOATS)
            sum_half_frame(
                skip(signals, (group * signals.shape[1] + MARGIN + half * HOP) * LANES), HOP, 1, later
            )
            join_halves(earlier, later, skip(correlogram, group * LANES), width)
        if half:
            frame = half - 1
            summarise(
                floats_at(correlogram), width, skip(weights, frame * width), skip(summaries, frame * LAGS)
            )
            correlate_channels(floats_at(correlogram), width, skip(similarities, frame * width))


def scan_correlogram(signals: Array, weights: Array) -> tuple[Array, Array]:
    """Each frame's weighted sum over the channels, by lag, and each channel's correlation with the next.

    `signals` is grouped as a grid's responses are, and `weights` is (frames, channels).
    """
    summaries, similarities = np.zeros((len(weights), LAGS), np.float32), np.empty(weights.shape, np.float32)
    sums, correlogram = (
        allocate("f4", 2 * len(signals) * HALF_SUMS_FLOATS),
        allocate("f4", LAGS * weights.shape[1] + 1),
    )
    python_entry(_scan, _GROUPS, _ROWS, _FLAT, _FLAT, _ROWS, _ROWS)(
        signals, np.ascontiguousarray(weights, np.float32), sums, correlogram, summaries, similarities
    )
    return summaries, similarities


def periodicity_cues(responses: Array, envelopes: Array, weights: Array) -> tuple[Array, Array]:
    """The salience, as (frames, lags), and the cross-channel correlation, as (frames, channels - 1).

    Both come from the responses in the resolved channels and from the envelopes in the rest.
    """
    resolved = np.arange(weights.shape[1]) < RESOLVED_CHANNELS
    low_sum, low = scan_correlogram(responses[:2], (weights * resolved)[:, : 2 * LANES])
    high_sum, high = scan_correlogram(envelopes[1:], (weights * ~resolved)[:, LANES:])
    return low_sum + high_sum, np.hstack(
        [low[:, :RESOLVED_CHANNELS], high[:, RESOLVED_CHANNELS - LANES : -1]]
    )


def _viterbi(salience: Any, unvoiced_reward: float, scores: Any, lags: Any) -> None:
    state = UNVOICED
    for m in range(len(lags)):
        state = advance_pitch(
            skip(scores, m * LAGS), skip(salience, m * LAGS), unvoiced_reward, skip(scores, (m + 1) * LAGS)
        )
    for m in range(len(lags) - 1, -1, -1):
        lags[m] = state
        state = state_before(skip(scores, m * LAGS), state)


def track_pitch(salience: NDArray[Any], unvoiced_reward: float) -> Lags:
    """The best path through (frames, lags) of rewards."""
    lags, scores = np.empty(len(salience), np.intp), np.zeros((len(salience) + 1, LAGS), np.float32)
    python_entry(_viterbi, _ROWS, types.float32, _ROWS, _LAGS)(
        np.ascontiguousarray(salience + SHORT_LAG_BIAS, np.float32), unvoiced_reward, scores, lags
    )
    return lags


def clean_pitch(speech: Signal) -> Lags:
    """The pitch of speech without noise, from the autocorrelation of its lowest kHz."""
    hops = len(speech) // HOP
    rows, weights = blank_rows(1, len(speech) + 2 * MARGIN), np.zeros((hops - 1, LANES), np.float32)
    rows[0, MARGIN:-MARGIN, 0], weights[:, 0] = sosfiltfilt(butter(4, 1000, fs=RATE, output="sos"), speech), 1
    salience = scan_correlogram(rows, weights)[0]
    halves = np.square(speech[: hops * HOP]).reshape(hops, HOP).sum(axis=1)
    energy = halves[:-1] + halves[1:]
    salience[energy <= energy.max() * 10 ** (-CLEAN_RANGE_DB / 10)] = -1
    return track_pitch(salience, CLEAN_UNVOICED_REWARD)


def _at_pitch(signals: Any, lags: Any, now: Any, before: Any) -> None:
    for group in range(len(signals)):
        for m in range(len(lags)):
            if lags[m] != UNVOICED:
                frame = skip(signals, (group * signals.shape[1] + MARGIN + m * HOP) * LANES)
                unit = at(m * now.shape[1] + group * LANES)
                now[unit] = correlation_at(frame, 2 * HOP, 1, lags[m])
                before[unit] = correlation_at(skip(frame, -HOP * LANES), 2 * HOP, 1, lags[m])


def pitch_features(responses: Array, envelopes: Array, lags: Lags) -> Array:
    """(frames, channels, 6): Han & Wang's (2011) features at the pitch lag t, each for A and then A_E:

        A(c, m, t)        A(c, m, t) - A(c, m - 1, t)        A(c, m, t) - A(c - 1, m, t)

    The frame before is read at this frame's lag. All six are 0 in unvoiced frames.
    """
    now, before = np.zeros((2, 2, len(lags), len(responses) * LANES), np.float32)
    for i, signals in enumerate((responses, envelopes)):
        python_entry(_at_pitch, _GROUPS, _LAGS, _ROWS, _ROWS)(signals, lags, now[i], before[i])
    features = with_deltas(np.moveaxis(now, 0, 2), np.moveaxis(before, 0, 2))
    features[lags == UNVOICED] = 0
    return features
