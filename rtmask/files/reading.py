"""Reading audio files, each with the library that reads its container correctly."""

import contextlib
import io
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from rtmask.files.containers import container_of, ends_early, is_short_vorbis
from rtmask.files.formats import AUDIO_SUFFIXES
from rtmask.files.pipes import raw_source, wav_source
from rtmask.files.sndfile import native_name, open_soundfile
from rtmask.files.source import AudioInfo, Source, cut_short, for_encoding
from rtmask.files.wav import read_header

# The rest go to PyAV. soundfile cuts or pads some MP3s and fails on some FLACs; PyAV misreads big-endian WAV.
_SOUNDFILE_CONTAINERS = ("wav", "w64", "aiff", "caf")


@contextlib.contextmanager
def open_audio(path: Path, raw: AudioInfo | None = None) -> Iterator[Source]:
    """Open a file, or a named pipe of WAV. One that is not audio, or is not whole, raises a ValueError.

    `raw` describes a file or pipe that has no header.
    """
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
        if raw:
            yield raw_source(file, path, raw)
        else:
            yield _source(path, file, stack) if file.seekable() else wav_source(file, path)


def _source(path: Path, file: io.BufferedReader, stack: contextlib.ExitStack) -> Source:
    container, file_bytes = container_of(file), file.seek(0, os.SEEK_END)
    if not file_bytes:
        raise ValueError(f"{path} is empty")
    if container is None and path.suffix.lower() in (".raw", ".pcm"):
        raise ValueError(f"{path} is raw PCM: give its --rate and --channels to 'rtmask process'")
    if ends_early(file, container):
        raise cut_short(path, "its end is missing")
    if container == "wav":
        file.seek(0)
        info, stated_bytes = read_header(file, path)
        held_bytes = file_bytes - file.tell()
        if stated_bytes and held_bytes < stated_bytes:
            raise cut_short(path, f"it holds {held_bytes} of {stated_bytes} bytes of audio")
        # It was written to a pipe, or its recorder died, or it outgrew the 4 GB that its header can state.
        if info and (not stated_bytes or held_bytes - stated_bytes >= 2**32):
            file.seek(0)
            source = wav_source(file, path)
            return replace(
                source, frames=None, seconds=held_bytes / info.frame_bytes / info.rate, origin=path
            )
    if container not in _SOUNDFILE_CONTAINERS and not is_short_vorbis(file):
        return _open_compressed(path, stack)
    try:
        source = stack.enter_context(open_soundfile(path))
    except soundfile.LibsndfileError:  # Such as AAC in CAF.
        return _open_compressed(path, stack)
    if container in ("aiff", "ogg"):  # soundfile reads only some of their tags.
        with contextlib.suppress(ValueError):
            return replace(source, tags=source.tags | _open_compressed(path, stack).tags)
    return source


def _open_compressed(path: Path, stack: contextlib.ExitStack) -> Source:
    from rtmask.files.decoding import open_compressed  # PyAV takes long to import.

    return stack.enter_context(open_compressed(path))


def read_audio(path: Path) -> tuple[NDArray[np.float32], int]:
    """A whole file as (samples, channels) at full scale 1.0, and its rate."""
    with open_audio(path) as source:
        # FFmpeg decodes all Opus at 48 kHz. At its recorded rate, a corpus of speech loads twice as fast.
        if path.suffix == ".opus" and source.channels == 1:
            with contextlib.suppress(soundfile.LibsndfileError):
                audio, rate = soundfile.read(native_name(path), dtype="float32", always_2d=True)
                if len(audio) / rate > (source.seconds or 0) - 0.1:
                    return audio, rate
        blocks = [for_encoding(block, "FLOAT") for block in source.blocks()]
        return np.concatenate([np.empty((0, source.channels), np.float32), *blocks]), source.rate


def find_audio(folder: Path, *, except_in: Path | None = None) -> list[Path]:
    """The audio files in and below `folder`, sorted. Hidden files and other kinds of file are passed over."""
    found: list[Path] = []

    def search(here: Path, above: frozenset[Path]) -> None:
        if (real := here.resolve()) in above:  # A link back up would never end.
            return
        with os.scandir(here) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
        for entry in visible:
            path = here / entry.name
            if entry.is_dir():
                search(path, above | {real})
            elif path.suffix.lower() in AUDIO_SUFFIXES:
                found.append(path)

    search(folder, frozenset([except_in.resolve()] if except_in else []))
    return sorted(found)
