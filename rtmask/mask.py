"""Time-frequency masks, and the estimators' masks of a whole recording."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtmask.dsp.bands import BAND_CENTRES_HZ
from rtmask.engine import Engine
from rtmask.options import Keywords, Options
from rtmask.stream import as_floats, channels_of, checked_audio

_CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Mask:
    """Which units of a recording belong to the voice."""

    probability: NDArray[np.float32]  # (frames, bands)
    binary: NDArray[np.bool_]  # (frames, bands)
    times: NDArray[np.float64]  # Frame centres, in s.
    frequencies: NDArray[np.float64]  # Band centres, in Hz.
    gain: NDArray[np.float32] | None = None  # (frames, bins) or (frames, bins, channels), if asked for.
    bin_frequencies: NDArray[np.float64] | None = None  # In Hz, with `gain`.


def frame_times(samples: int, rate: int, frame_samples: int, hop_samples: int) -> NDArray[np.float64]:
    """The centres, in s, of the frames that fit whole into a recording."""
    return (np.arange(0, samples - frame_samples + 1, hop_samples) + frame_samples / 2) / rate


def _frame_rows(
    engine: Engine, blocks: Iterable[NDArray[Any]], *watched: NDArray[np.float32]
) -> Iterator[list[NDArray[np.float32]]]:
    """What views of the engine hold for the frames that fit whole into a recording, block by block."""
    lookahead = np.zeros((engine.lookahead * engine.hop_samples, engine.channels), np.float32)
    early_rows = 1  # The first frame is half before the start.
    for block in itertools.chain(blocks, [lookahead]):
        traces = engine.trace(as_floats(block), *watched)
        yield [rows[early_rows:] for rows in traces]
        early_rows = max(early_rows - len(traces[0]), 0)


def mask_rows(engine: Engine, blocks: Iterable[NDArray[Any]]) -> Iterator[NDArray[np.float32]]:
    """The band probabilities of the frames that fit whole into a recording, as its blocks decide them."""
    return (rows for (rows,) in _frame_rows(engine, blocks, engine.band_probability))


def estimate_mask(audio: ArrayLike, rate: int, *, gain: bool = False, **options: Unpack[Keywords]) -> Mask:
    """The mask that `enhance` works from: 25 mel bands, for each whole 32 ms frame, 16 ms apart.

    A unit has the highest probability that any channel gives it. With `gain`, the result also has the factor
    by which `enhance` scales each bin of those frames, for each channel if `audio` has two dimensions.
    """
    array = checked_audio(audio)
    engine = Engine(rate, channels_of(array), Options(**options))
    step, watched = _CHUNK_VALUES // engine.channels, engine.removals if gain else []
    blocks = (array[i : i + step] for i in range(0, len(array), step))
    traces = _frame_rows(engine, blocks, engine.band_probability, *watched)
    probability, *removals = map(np.concatenate, zip(*traces, strict=True))
    times = frame_times(len(array), engine.rate, engine.frame_samples, engine.frame_samples // 2)
    mask = Mask(probability, probability > np.float32(engine.threshold), times, BAND_CENTRES_HZ.copy())
    if not gain:
        return mask
    gains = 1 - (removals[0] if array.ndim == 1 else np.stack(removals, axis=2))
    frequencies = np.fft.rfftfreq(engine.frame_samples, 1 / engine.rate).astype(np.float64)
    return replace(mask, gain=gains, bin_frequencies=frequencies)
