"""Listening through any mask, with the engine's own analysis and synthesis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtmask.dsp.bands import BAND_CENTRES_HZ
from rtmask.dsp.frame import BANDS
from rtmask.engine import Engine
from rtmask.kernels.memory import round_up
from rtmask.mask import Mask, frame_times
from rtmask.options import Options
from rtmask.stream import aligned, channels_of, checked_audio, working_type

_CHUNK_HOPS = 512
_LENGTH_SLACK_S = 0.05  # A grid's last whole frame has its centre less than this before the end.


def _interpolation(points: NDArray[Any], knots: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """For each point, the knots on either side and the upper one's share. The end values are held."""
    position = np.interp(points, knots, np.arange(len(knots)))
    return np.floor(position).astype(int), np.ceil(position).astype(int), (position % 1).astype(np.float32)


def apply_mask(
    audio: ArrayLike, rate: int, mask: Mask | ArrayLike, *, max_attenuation: float | None = None
) -> NDArray[Any]:
    """`audio` with each unit scaled by the mask. The result has the shape, type and timing of `audio`.

    mask: a `Mask` on any grid, whose `binary` is applied, or gains from 0 to 1 in the shape that
        `estimate_mask` gives. They are interpolated between band centres, and the top band's holds above it.
    max_attenuation: how far a 0 turns a unit down, in dB. Default: to silence.
    """
    array = checked_audio(audio)
    engine = Engine(
        rate,
        channels_of(array),
        Options(max_attenuation=np.inf if max_attenuation is None else max_attenuation),
    )
    hop, rate = engine.hop_samples, engine.rate
    if isinstance(mask, Mask):
        gains, times, frequencies = mask.binary, mask.times, mask.frequencies
        if not 0 <= len(array) / rate - (times[-1] if len(times) else 0) < _LENGTH_SLACK_S:
            raise ValueError(f"the mask is not of this audio, which lasts {len(array) / rate:.2f} s")
    else:
        gains, times, frequencies = (
            np.asarray(mask),
            frame_times(len(array), rate, 2 * hop, hop),
            BAND_CENTRES_HZ,
        )
        if gains.shape != (len(times), BANDS):
            raise ValueError(f"a mask for this audio has the shape {len(times), BANDS}, not {gains.shape}")
        if not ((gains >= 0) & (gains <= 1)).all():
            raise ValueError("a mask's values must be between 0 and 1")
    if not len(times):
        return array.copy()

    below, above, rise = _interpolation(np.arange(hop + 1) * rate / (2 * hop), frequencies)
    first = 0

    def replay(chunk: NDArray[Any]) -> NDArray[Any]:
        nonlocal first
        # The frame that a hop completes has its centre where that hop starts.
        earlier, later, share = _interpolation(np.arange(first, first + len(chunk), hop) / rate, times)
        before, after = (gains[rows].astype(np.float32) for rows in (earlier, later))
        bands = before + share[:, None] * (after - before)
        engine.replay(chunk, bands[:, below] + rise * (bands[:, above] - bands[:, below]))
        first += len(chunk)
        return chunk

    samples = np.zeros((round_up(len(array), hop), engine.channels), working_type(array.dtype))
    samples[: len(array)] = array.reshape(len(array), -1)
    chunks, done = np.split(samples, range(_CHUNK_HOPS * hop, len(array), _CHUNK_HOPS * hop)), 0
    for masked in aligned(replay, engine.delay_samples, chunks):  # Each moves back over what has been read.
        samples[done : (done := done + len(masked))] = masked
    return samples[: len(array)].reshape(array.shape).astype(array.dtype, copy=False)
