"""A whole recording's AMS features, from the kernels that run live."""

from typing import Any, Literal

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from rtmask.dsp.frame import BANDS, PADDED_BANDS, WAVEFORM_SAMPLES
from rtmask.dsp.plan import frame_samples
from rtmask.engine import Engine
from rtmask.estimators.gmm import ESTIMATOR
from rtmask.estimators.interface import Model
from rtmask.features.ams import (
    ENVELOPE_WORK,
    FEATURES,
    STEP_ENVELOPES,
    WINDOW_ENVELOPES,
    band_envelopes,
    modulation_spectra,
)
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, record_at, round_up, skip
from rtmask.kernels.simd import LANES
from rtmask.lab.corpus import RATE, to_core_rate
from rtmask.options import Options, checked_rate
from rtmask.stream import as_floats, channels_of, checked_audio, strongest_channel


def _envelope_steps(work_address: int, signal: Any, envelopes: Any) -> None:
    work = record_at(work_address, ENVELOPE_WORK)
    for step in range(len(envelopes) // STEP_ENVELOPES):
        band_envelopes(
            work, skip(signal, step * WAVEFORM_SAMPLES), skip(envelopes, step * STEP_ENVELOPES * PADDED_BANDS)
        )


def mel_envelopes(signal: NDArray[Any]) -> NDArray[np.float32]:
    """The envelopes at 4 kHz, as (samples, 25 bands), over the whole 16 ms steps of a 16 kHz signal."""
    rows = len(signal) // WAVEFORM_SAMPLES * STEP_ENVELOPES
    work, envelopes = allocate(ENVELOPE_WORK), allocate("f4", rows * PADDED_BANDS).reshape(rows, PADDED_BANDS)
    python_entry(_envelope_steps, types.intp, array_type("f4", readonly=True), array_type("f4", 2))(
        work.ctypes.data, np.ascontiguousarray(signal, np.float32), envelopes
    )
    return envelopes[:, :BANDS]


def _modulation_frames(envelopes: Any, hop: int, features: Any) -> None:
    width = envelopes.shape[1]
    for frame in range(len(features)):
        modulation_spectra(
            skip(envelopes, frame * hop * width), width, skip(features, frame * FEATURES * width)
        )


def modulation_features(
    envelopes: NDArray[Any], hop: int = STEP_ENVELOPES, start: int = 0, frames: int | None = None
) -> NDArray[np.float32]:
    """From envelopes at 4 kHz, as (samples, channels), the AMS features, as (frames, channels, 15).

    Frame l takes the 128 samples from start + l hop on, with zeros for those that do not exist. By default
    the last frame is the last that ends within the envelopes.
    """
    samples, channels = envelopes.shape
    if frames is None:
        frames = max((samples - start - WINDOW_ENVELOPES) // hop + 1, 0)
    rows, width = max(frames - 1, 0) * hop + WINDOW_ENVELOPES, round_up(channels, LANES)
    padded = allocate("f4", rows * width).reshape(rows, width)
    used = envelopes[max(start, 0) : max(start + rows, 0)]
    padded[max(-start, 0) :][: len(used), :channels] = used
    features = np.empty((frames, FEATURES, width), np.float32)
    python_entry(_modulation_frames, array_type("f4", 2), types.intp, array_type("f4", 3))(
        padded, hop, features
    )
    return np.ascontiguousarray(features.mT[:, :channels])


def sentence_median(envelopes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each band's median over the envelope samples that are not digital silence."""
    return np.array([np.median(band[band > 0]) if band.any() else 1 for band in envelopes.T], np.float32)


def _running_features(signal: NDArray[np.float32]) -> NDArray[np.float32]:
    engine = Engine(RATE, 1, Options(model=Model.blank(ESTIMATOR)))
    return engine.trace(signal, engine.estimator_memory[0]["ams"]["features"])[0][1:, :, :BANDS].mT


def ams_features(
    audio: ArrayLike, rate: int, *, median: Literal["running", "whole"] | None = "running"
) -> NDArray[np.float32]:
    """The strongest channel's AMS features, as (frames, 25 bands, 15 modulation bands).

    The frames are those of `estimate_mask` and `ideal_mask`. `median` says what each band is divided by:
    "running" is the median of its last 4 s, as in the gmm estimator; "whole" is its median over all of
    `audio`, as in May & Gerkmann's paper; None leaves the features proportional to the input.
    """
    if median not in ("running", "whole", None):
        raise ValueError(f"median must be 'running', 'whole' or None, not {median!r}")
    array, step = checked_audio(audio), frame_samples(checked_rate(rate)) // 2
    if not np.isfinite(array).all():
        raise ValueError("audio must not hold NaN or infinity")
    if (steps := len(array) // step) < 2:
        return np.empty((0, BANDS, FEATURES), np.float32)
    channels = as_floats(array).reshape(len(array), channels_of(array))
    mono = channels[:, strongest_channel(channels)]
    # As in the engine, a step becomes 256 samples even where it is not quite 16 ms long.
    signal = to_core_rate(np.pad(mono, (0, step)), step * RATE // WAVEFORM_SAMPLES)[
        : steps * WAVEFORM_SAMPLES
    ]
    if median == "running":
        sounding = (
            abs(signal).reshape(steps, -1).max(axis=1) > 0
        )  # The engine holds its features through silence.
        return _running_features(signal) * (sounding[:-1] | sounding[1:])[:, None, None]
    envelopes = mel_envelopes(signal)
    features = modulation_features(envelopes)
    return features if median is None else features / sentence_median(envelopes)[:, None]
