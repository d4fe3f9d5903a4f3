"""The tables that depend on the sample rate and the delay. Streams share them and never write to them."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.bands import BAND_PLAN, plan_bands
from rtmask.dsp.fft import FFT_PLAN, MAX_POINTS, MAX_ROWS, plan_fft
from rtmask.dsp.frame import BINS, CORE_BINS, FRAME_MS
from rtmask.kernels.memory import allocate, layout, round_up
from rtmask.kernels.simd import LANES

MAX_TAPS = MAX_ROWS

PLAN = layout(
    frame_samples="i8",
    hop_samples="i8",
    hops_per_step="i8",  # Estimators think in 16 ms steps, which a short delay divides into several hops.
    bins="i8",  # That are tracked and decided: those below the Nyquist frequency, from CORE_BINS to BINS.
    bin_hz="f4",
    taps="i8",
    fft=FFT_PLAN,
    bands=BAND_PLAN,
    analysis_window=("f4", MAX_POINTS),
    window_sums=("f8", MAX_POINTS + 1),  # Of the analysis window, before each sample.
    synthesis_window=("f4", MAX_POINTS + LANES),  # Over the frame's last two hops, with the FFT's scale.
    interpolator=("f4", (LANES, MAX_TAPS)),
)


def frame_samples(rate: int) -> int:
    """The longest frame within 32 ms that the FFT takes: 512 at 16 kHz, 1408 at 44.1 kHz."""
    return FRAME_MS * (rate // 1000)


def hop_samples(frame: int, delay_ms: int) -> int:
    """The delay is two hops."""
    return frame * delay_ms // (2 * FRAME_MS)


def window_pair(frame: int, hop: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Mauler & Martin's (2007) windows: a whole frame for analysis, its last two hops for synthesis.

    Their product is a Hann window, which overlap-adds to 1. At half a frame's hop both are its root.
    """
    root_hann = np.sin(np.pi * np.arange(2 * hop) / (2 * hop))
    analysis = np.concatenate([np.sin(np.pi / 2 * np.arange(frame - hop) / (frame - hop)), root_hann[hop:]])
    return analysis, root_hann**2 / np.maximum(analysis[-2 * hop :], 1e-30)


def _interpolator(samples_per_ms: int) -> NDArray[np.float64]:
    """Windowed sincs that read a 16 kHz waveform off the input, one for each 16th of an input sample."""
    if samples_per_ms == 16:
        return np.ones((LANES, 1))
    taps = max(samples_per_ms, 16)
    offsets = np.arange(taps) - (taps / 2 - 1) - np.arange(LANES)[:, None] / LANES
    sincs = np.sinc(offsets * min(1, 16 / samples_per_ms)) * np.cos(np.pi * offsets / taps) ** 2
    return sincs / sincs.sum(axis=1, keepdims=True)


@functools.lru_cache(maxsize=32)
def make_plan(rate: int, delay_ms: int = FRAME_MS) -> NDArray[Any]:
    """One PLAN record."""
    plans = allocate(PLAN)
    plan, frame = plans[0], frame_samples(rate)
    hop = hop_samples(frame, delay_ms)
    plan["frame_samples"], plan["hop_samples"], plan["hops_per_step"] = frame, hop, FRAME_MS // delay_ms
    plan["bins"] = min(max(frame // 2, CORE_BINS), BINS)
    plan_fft(plan["fft"], frame)
    plan_bands(plan["bands"], rate / frame, rate / 2)
    analysis, synthesis = window_pair(frame, hop)
    plan["analysis_window"][:frame] = analysis
    plan["bin_hz"], plan["window_sums"][1 : frame + 1] = rate / frame, analysis.cumsum()
    plan["synthesis_window"][: 2 * hop] = synthesis * 2 / frame
    sincs = _interpolator(rate // 1000)
    plan["taps"] = taps = round_up(sincs.shape[1], LANES)
    plan["interpolator"][:, taps - sincs.shape[1] : taps] = sincs
    return plans
