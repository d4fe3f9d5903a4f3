"""What the systems see of a mixture: as published, with the whole sentence at hand, and causally.

Both run the engine's kernels. They differ in start-up, normalisation and the reach of the plus.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray
from scipy import signal

from rtmask.dsp.bands import band_mean
from rtmask.dsp.frame import (
    BANDS,
    CORE_BINS,
    FRAME,
    FRAMES_PER_SECOND,
    PADDED_BANDS,
    POWER_FLOOR,
    WAVEFORM_SAMPLES,
)
from rtmask.dsp.neighbourhood import ARM, plus_mean
from rtmask.dsp.noise import NOISE_MEMORY, TRACKER, update_noise
from rtmask.dsp.plan import PLAN, make_plan
from rtmask.engine import Engine
from rtmask.estimators.gmm import CUES, ESTIMATOR
from rtmask.estimators.interface import Model
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at, record_at, skip
from rtmask.kernels.simd import full, lanes
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.features import mel_envelopes, modulation_features, sentence_median
from rtmask.lab.spectra import power_spectra
from rtmask.options import Options

NOISE_ONLY_FRAMES = 5
RMS_MEMORY_FRAMES = int(3 * FRAMES_PER_SECOND)

Units = NDArray[np.float32]  # (frames, bands, ...)


@dataclass(frozen=True, eq=False)
class View:
    presence: Units  # Q
    ams: Units  # Over the RMS, for GMM1.
    normalised_ams: Units  # Over each band's median, for GMM2 and GMM3.
    future_frames: int  # That the plus may use.


def _track_sentence(
    plan_address: int, frame_address: int, tracker_address: int, power: Any, presence: Any
) -> None:
    plan, frame = record_at(plan_address, PLAN), record_at(frame_address, FRAME)
    for i in range(len(power)):
        copy(skip(power, i * CORE_BINS), floats_at(frame.power), CORE_BINS)
        update_noise(record_at(tracker_address, TRACKER), frame, CORE_BINS, NOISE_MEMORY)
        band_mean(plan.bands, floats_at(frame.presence), floats_at(frame.power), skip(presence, i * BANDS))


def published_presence(noisy: Signal) -> Units:
    """SPP1's Q. The first five frames are taken for noise."""
    power = power_spectra(noisy, RATE)[:, :CORE_BINS] + np.float32(POWER_FLOOR)
    frame, tracker, presence = allocate(FRAME), allocate(TRACKER), np.empty((len(power), BANDS), np.float32)
    tracker["noise_power"][0, :CORE_BINS], tracker["mean_presence"] = (
        power[:NOISE_ONLY_FRAMES].mean(axis=0),
        0.5,
    )
    rows = array_type("f4", 2)
    python_entry(_track_sentence, types.intp, types.intp, types.intp, rows, rows)(
        make_plan(RATE).ctypes.data, frame.ctypes.data, tracker.ctypes.data, power, presence
    )
    return presence


def _plus_frames(padded: Any, future_frames: int, time_sum: Any, means: Any) -> None:
    """`padded` has a spare row before the frames and another after them."""
    for frame in range(len(means)):
        first, stop = max(frame - ARM, 0), min(frame + future_frames + 1, len(means))
        for c in lanes(BANDS):
            time_sum[c] = full(0)
            for other in range(first, stop):
                if other != frame:
                    time_sum[c] += padded[c + (other + 1) * PADDED_BANDS]
        centre, mean = skip(padded, (frame + 1) * PADDED_BANDS), skip(means, frame * PADDED_BANDS)
        plus_mean(centre, floats_at(time_sum), stop - first - 1, 1, mean)


def plus(values: Units, future_frames: int) -> Units:
    """The mean over those units of each plus that exist."""
    padded = np.pad(values.astype(np.float32), ((1, 1), (0, PADDED_BANDS - BANDS)))
    means, rows = np.empty((len(values), PADDED_BANDS), np.float32), array_type("f4", 2)
    python_entry(_plus_frames, rows, types.intp, array_type("f4"), rows)(
        np.ascontiguousarray(padded), future_frames, np.empty(PADDED_BANDS, np.float32), means
    )
    return means[:, :BANDS]


def _running_rms(noisy: Signal) -> NDArray[np.float64]:
    """After each step: of all so far at first, then with a time constant of 3 s."""
    steps = len(noisy) // WAVEFORM_SAMPLES
    squares = np.square(noisy[: steps * WAVEFORM_SAMPLES]).reshape(steps, -1).mean(axis=1, dtype=float)
    early, late = squares[:RMS_MEMORY_FRAMES], squares[RMS_MEMORY_FRAMES:]
    means, keep = np.cumsum(early) / np.arange(1, len(early) + 1), 1 - 1 / RMS_MEMORY_FRAMES
    later = signal.lfilter([1 - keep], [1, -keep], late, zi=[keep * means[-1]])[0]
    return np.sqrt(np.concatenate([means, later]) + 1e-30)


def views(noisy: Signal, warm_up_steps: int, versions: tuple[str, ...]) -> dict[str, View]:
    """Of the sentence that follows the warm-up. Of "published", "warm" and "cold", only "warm" hears that."""
    sentence = noisy[warm_up_steps * WAVEFORM_SAMPLES :]
    envelopes = mel_envelopes(sentence)
    ams = modulation_features(envelopes)

    def view(version: str) -> View:
        if version == "published":
            rms = np.sqrt(np.square(sentence).mean() + 1e-30)
            return View(
                published_presence(sentence), ams / rms, ams / sentence_median(envelopes)[:, None], ARM
            )
        heard, engine = (
            noisy if version == "warm" else sentence,
            Engine(RATE, 1, Options(model=Model.blank(ESTIMATOR))),
        )
        memory = engine.estimator_memory[0]
        traces = engine.trace(heard, memory["cues"][CUES.index("presence")], memory["ams"]["features"])
        presence_cue, normalised = (trace[-len(ams) :, ..., :BANDS] for trace in traces)
        rms = _running_rms(heard)[-len(ams) :, None, None].astype(np.float32)
        presence: Any = (presence_cue + 1) / 2
        return View(presence, ams / rms, normalised.mT.copy(), 0)

    return {version: view(version) for version in versions}
