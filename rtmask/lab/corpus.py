"""Folders of recordings, as 16 kHz mono."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from rtmask.dsp.frame import CORE_RATE_HZ
from rtmask.files.reading import find_audio, read_audio
from rtmask.progress import Progress, no_progress
from rtmask.stream import strongest_channel

Signal = NDArray[np.float32]
RATE = CORE_RATE_HZ
WHOLE_BAND_RATE = 48_000


@dataclass(frozen=True, eq=False)
class Recording:
    name: str  # The path below its folder, without the suffix.
    samples: Signal
    whole_band: NDArray[Any] | None = None  # At 48 kHz, if asked for and the file has it.


Source = str | os.PathLike[str] | Sequence[Recording]


def to_core_rate(audio: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    return audio if rate == RATE else soxr.resample(audio, rate, RATE)


def mono(audio: NDArray[np.float32]) -> Signal:
    return np.ascontiguousarray(audio[:, strongest_channel(audio)])


def load_recording(path: Path, name: str | None = None, whole_band: bool = False) -> Recording:
    """The file's strongest channel. `whole_band`, being for hours of audio, gives half floats."""
    audio, rate = read_audio(path)
    if not np.isfinite(peak := np.abs(audio).max(initial=0)):
        raise ValueError(f"{path} holds samples that are not numbers: remove it")
    if not peak:
        raise ValueError(f"{path} is silent: remove it")
    name, samples = name or path.stem, mono(audio)
    if not whole_band:
        return Recording(name, to_core_rate(samples, rate))
    whole = (
        soxr.resample(samples / peak, rate, WHOLE_BAND_RATE).astype(np.float16) if rate > 2 * RATE else None
    )
    return Recording(name, to_core_rate(samples / peak, rate).astype(np.float16), whole)


def load_folder(
    source: Source, progress: Progress = no_progress, *, whole_band: bool = False
) -> list[Recording]:
    """Every recording in and below a folder, by name. A single file, or loaded recordings, are taken too."""
    if not isinstance(source, str | os.PathLike):
        return list(source)
    folder = Path(source)
    if folder.is_file():
        return [load_recording(folder, None, whole_band)]
    if not folder.is_dir():
        raise ValueError(f"{folder} does not exist")
    if not (paths := find_audio(folder)):
        raise ValueError(f"{folder} holds no audio files")
    names = [path.relative_to(folder).with_suffix("").as_posix() for path in paths]
    recordings: list[Recording] = []
    pool = ThreadPoolExecutor()
    try:
        for recording in pool.map(load_recording, paths, names, [whole_band] * len(paths)):
            recordings.append(recording)
            progress(f"Reading {folder}", len(recordings), len(paths))
    finally:
        pool.shutdown(cancel_futures=True)
    return recordings


def seconds_in(recordings: Sequence[Recording]) -> float:
    return sum(len(recording.samples) for recording in recordings) / RATE
