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
    whole_band: NDArray[Any] | None = None  # At 48 kHz in half floats, if asked for and the file has it.


Source = str | os.PathLike[str] | Sequence[Recording]


def to_core_rate(audio: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    return audio if rate == RATE else soxr.resample(audio, rate, RATE)


def mono(audio: NDArray[np.float32]) -> Signal:
    return np.ascontiguousarray(audio[:, strongest_channel(audio)])


def load_recording(path: Path, name: str | None = None, whole_band: bool = False) -> Recording:
    """The file's strongest channel."""
    audio, rate = read_audio(path)
    if not np.isfinite(peak := np.abs(audio).max(initial=0)):
        raise ValueError(f"{path} holds samples that are not numbers: remove it")
    if not peak:
        raise ValueError(f"{path} is silent: remove it")
    samples, whole = mono(audio), None
    if whole_band and rate > 2 * RATE:
        whole = (soxr.resample(samples, rate, WHOLE_BAND_RATE) / peak).astype(np.float16)
    return Recording(name or path.stem, to_core_rate(samples, rate), whole)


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
