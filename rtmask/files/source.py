"""What the readers and writers of audio have in common."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Block = NDArray[Any]  # (samples, channels), of a type that a Stream takes.
Write = Callable[[Block], None]

# Over all channels: enough to hide Python's cost, and still within the processor's cache.
BLOCK_VALUES = 2**17

log = logging.getLogger("rtmask")


class Encoding(NamedTuple):
    bits: int  # As stored.
    carrier: str  # The type of its blocks.


# By libsndfile's names.
ENCODINGS = {
    "PCM_U8": Encoding(8, "int16"),
    "PCM_16": Encoding(16, "int16"),
    "PCM_24": Encoding(24, "int32"),
    "PCM_32": Encoding(32, "int32"),
    "FLOAT": Encoding(32, "float32"),
    "DOUBLE": Encoding(64, "float64"),
    "ULAW": Encoding(8, "int16"),
    "ALAW": Encoding(8, "int16"),
}


# By FFmpeg's names, in the order of the bits of WAV's channel mask.
SPEAKERS = (
    "FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC", "SL", "SR",
    "TC", "TFL", "TFC", "TFR", "TBL", "TBC", "TBR",
)  # fmt: skip


@dataclass(frozen=True)
class AudioInfo:
    """All about a sound track but its samples. A writer keeps what its format can hold."""

    rate: int
    channels: int
    encoding: str = "PCM_16"
    frames: int | None = None  # Exact, or None.
    seconds: float | None = None  # A guess at the length, where `frames` is not known.
    stated_frames: int = 0  # Without its codec's padding, where MP4 says so.
    speakers: tuple[str, ...] = ()  # One for each channel, or none where the file does not say.
    codec: str | None = None  # FFmpeg's name, where PyAV reads it.
    lossless: bool = True
    bit_rate: int | None = None  # Of lossy audio, in bit/s.
    start_seconds: float = 0.0  # The time of its first sample, on the clock of `origin`.
    late_seconds: float = 0.0  # How long after the first picture that is.
    origin: Path | None = None  # The file that holds it, and all that goes with it.
    track: int = 1  # Its place among the sound tracks of `origin`.
    tracks: int = 1  # How many those are.

    @property
    def frame_bytes(self) -> int:
        return self.channels * ENCODINGS[self.encoding].bits // 8

    @property
    def block_frames(self) -> int:
        return max(BLOCK_VALUES // self.channels, 1)


@dataclass(frozen=True, kw_only=True)
class Source(AudioInfo):
    """An open recording. `blocks()` runs through it once, and raises a ValueError if it proves damaged."""

    blocks: Callable[[], Iterator[Block]]


class Sink(NamedTuple):
    """Where a track's blocks go, and whether it cuts off what passes full scale."""

    write: Write
    clips: bool


class NoSound(ValueError):
    """A silent film: whole, with nothing to mask."""


def report_interrupted(name: object) -> None:
    log.warning("%s was never finished by what recorded it: all the sound that is there is used.", name)


def cut_short(name: object, evidence: str) -> ValueError:
    return ValueError(
        f"{name} is cut short or damaged: {evidence}. To use what is left, convert it with ffmpeg"
    )


def for_encoding(block: Block, encoding: str) -> Block:
    """`block` in the type that carries `encoding`, rounded to its bits: the libraries would round down."""
    bits, carrier = ENCODINGS[encoding]
    dtype = np.dtype(carrier)
    if dtype.kind == "f":
        scale = 1.0 if block.dtype.kind == "f" else 2.0 ** (1 - 8 * block.itemsize)
        return np.ascontiguousarray(block if scale == 1 else block * scale, dtype)
    full_scale = 2 ** (8 * dtype.itemsize - 1)
    step = 2 * full_scale >> bits if encoding.startswith("PCM") else 1
    if block.dtype != dtype:
        scaled = for_encoding(block, "FLOAT" if dtype == np.int16 else "DOUBLE") * full_scale
        block = np.rint(scaled, out=scaled).clip(-full_scale, full_scale - 1, out=scaled).astype(dtype)
    if step > 1:
        block = block.clip(-full_scale, full_scale - step)
        block += step // 2
        block &= -step
    return np.ascontiguousarray(block)
