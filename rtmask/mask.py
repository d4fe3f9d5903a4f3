"""Time-frequency masks, and the estimators' masks of a whole recording."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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


def frame_times(samples: int, rate: int, frame_samples: int, hop_samples: int) -> NDArray[np.float64]:
    """The centres, in s, of the frames that fit whole into a recording."""
    return (np.arange(0, samples - frame_samples + 1, hop_samples) + frame_samples / 2) / rate


def mask_rows(engine: Engine, blocks: Iterable[NDArray[Any]]) -> Iterator[NDArray[np.float32]]:
    """The band probabilities of the frames that fit whole into a recording, as its blocks decide them."""
    lookahead = np.zeros((engine.lookahead * engine.hop_samples, engine.channels), np.float32)
    early_rows = 1  # The first frame is half before the start.
    for block in itertools.chain(blocks, [lookahead]):
        (rows,) = engine.trace(as_floats(block), engine.band_probability)
        yield rows[early_rows:]
        early_rows = max(early_rows - len(rows), 0)


def estimate_mask(audio: ArrayLike, rate: int, **options: Unpack[Keywords]) -> Mask:
    """The mask that `enhance` works from: 25 mel bands, for each whole 32 ms frame, 16 ms apart.

    A unit has the highest probability that any channel gives it.
    """
    array = checked_audio(audio)
    engine = Engine(rate, channels_of(array), Options(**options))
    step = _CHUNK_VALUES // engine.channels
    probability = np.concatenate(
        [*mask_rows(engine, (array[i : i + step] for i in range(0, len(array), step)))]
    )
    times = frame_times(len(array), engine.rate, engine.frame_samples, engine.frame_samples // 2)
    return Mask(probability, probability > np.float32(engine.threshold), times, BAND_CENTRES_HZ.copy())
