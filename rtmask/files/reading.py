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

from rtmask.files.chunks import GRAMMARS, contents_of
from rtmask.files.containers import Ending, container_of, ending_of, is_short_vorbis
from rtmask.files.finding import survey
from rtmask.files.pcm import is_file, part_source, raw_source, wav_source
from rtmask.files.sndfile import Sequential, is_plain, native_name, soundfile_source
from rtmask.files.source import AudioInfo, Source, cut_short, for_encoding, report_interrupted
from rtmask.files.wav import parse_format


@contextlib.contextmanager
def open_audio(path: Path, raw: AudioInfo | None = None, track: int | None = None) -> Iterator[Source]:
    """Open a file, or a named pipe of WAV. One that is not audio, or is not whole, raises a ValueError.

    `raw` describes a file or pipe that has no header. `track` counts from 1; None is a player's choice.
    """
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
        if raw:
            yield raw_source(file, path, raw)
        else:
            yield _source(path, file, track, stack) if is_file(file) else wav_source(file, path)


def _source(path: Path, file: io.BufferedReader, track: int | None, stack: contextlib.ExitStack) -> Source:
    container = container_of(file)
    if not file.seek(0, os.SEEK_END):
        raise ValueError(f"{path} is empty")
    if container is None and path.suffix.lower() in (".raw", ".pcm"):
        raise ValueError(f"{path} is raw PCM: give its --rate and --channels to 'rtmask process'")
    if container == "playlist":
        raise ValueError(
            f"{path} is a playlist, and rtmask opens no file that another names: give a recording"
        )
    if container in GRAMMARS:
        return _chunked_source(path, file, container, stack)
    if (ending := ending_of(file, container)) is Ending.CUT:
        raise cut_short(path, "its end is missing")
    if ending is Ending.UNINDEXED:
        raise ValueError(f"{path} is cut short: it has no index, without which an MP4 or MOV cannot be read")
    if ending is Ending.WHOLE and is_short_vorbis(file) and (sound := _open_soundfile(path, stack)):
        return soundfile_source(path, sound)
    # soundfile cuts or pads some MP3s, and fails on some FLACs.
    return _open_compressed(path, track, ending, stack)


def _chunked_source(
    path: Path, file: io.BufferedReader, container: str, stack: contextlib.ExitStack
) -> Source:
    contents = contents_of(file, container, path)
    _, start, size = contents.samples
    if not (contents.finished or contents.streamed):
        report_interrupted(path)
    if container in ("wav", "w64") and (info := parse_format(contents.body(file, b"fmt "))):
        return part_source(file, replace(info, origin=path), start, size, "LITTLE")

    # Not PyAV first: it misreads big-endian WAV, and is slower.
    sound = _open_soundfile(path, stack)
    if sound and (contents.finished or is_plain(sound)):
        source = soundfile_source(path, sound)
        if not contents.finished:  # libsndfile would stop where the header says.
            info = AudioInfo(source.rate, source.channels, source.encoding, origin=path)
            is_little = sound.endian == "LITTLE" or sound.subtype == "PCM_U8" or container in ("wav", "w64")
            source = part_source(file, info, start, size, "LITTLE" if is_little else "BIG")
        return replace(source, speakers=_speakers(path)) if source.channels > 2 else source
    if contents.finished or contents.streamed:  # Such as AAC in CAF.
        return _open_compressed(path, None, Ending.WHOLE if contents.finished else Ending.OPEN, stack)
    if container == "wav":
        return _open_compressed(path, None, Ending.OPEN, stack, ignore_length="1")
    raise cut_short(path, "its header was never finished")


def _open_soundfile(path: Path, stack: contextlib.ExitStack) -> soundfile.SoundFile | None:
    try:
        return stack.enter_context(Sequential(native_name(path)))
    except soundfile.LibsndfileError:
        return None


def _open_compressed(
    path: Path, track: int | None, ending: Ending, stack: contextlib.ExitStack, **options: str
) -> Source:
    from rtmask.files.decoding import open_compressed  # PyAV takes long to import.

    return stack.enter_context(open_compressed(path, track, ending, **options))


def _speakers(path: Path) -> tuple[str, ...]:
    """soundfile does not tell."""
    from rtmask.files.demuxing import opened_if_known, speakers_of

    with opened_if_known(path) as container:
        tracks = container.streams.audio if container else ()
        return speakers_of(tracks[0].layout) if tracks and tracks[0].codec_context else ()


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


def find_audio(folder: Path) -> list[Path]:
    """The audio files in and below `folder`, sorted. Hidden files and other kinds of file are passed over."""
    found = survey(folder)
    if found.unreadable:
        raise ValueError(next(iter(found.unreadable.values())))
    return found.recordings
