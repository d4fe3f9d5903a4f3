"""Masking one file or pipe into another, in blocks, so that memory does not grow with its length."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rtmask.files.formats import FORMATS
from rtmask.files.pipes import raw_source, stream_writer, wav_source
from rtmask.files.reading import open_audio
from rtmask.files.source import AudioInfo, Source, Write
from rtmask.files.writing import create_audio
from rtmask.options import Options, checked_channels, checked_rate
from rtmask.progress import Progress, no_progress
from rtmask.stream import Stream, aligned

_STANDARD_INPUT, _STANDARD_OUTPUT = 0, 1


def process(
    source: Path | None,
    target: Path | None,
    options: Options,
    *,
    force: bool = False,
    raw_input: AudioInfo | None = None,
    raw_output: bool = False,
    progress: Progress = no_progress,
) -> None:
    """Mask `source` into `target`. None stands for standard input or output.

    `raw_input` describes an input with no header, and `raw_output` leaves the header off a pipe.
    """
    name = source or "standard input"
    read_from = identity(source or _STANDARD_INPUT)
    if read_from is not None and read_from == identity(target or _STANDARD_OUTPUT):
        raise ValueError(
            f"{target or 'standard output'} is the input itself: choose another name for the output"
        )
    with _opened(source, raw_input) as audio:
        try:
            checked_rate(audio.rate), checked_channels(audio.channels)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        stream = Stream(audio.rate, audio.channels, **vars(options))
        seconds, done = audio.frames / audio.rate if audio.frames else audio.seconds, 0
        with _created(target, audio, force, raw_output) as write:
            for block in aligned(stream.process, stream.delay, audio.blocks()):
                write(block)
                done += len(block)
                progress(str(name), done / audio.rate, seconds or 0)


def output_name(path: Path, suffix: str | None) -> Path:
    """`path` with the suffix that is asked for, else its own, or .wav if that format cannot be written."""
    return path if not suffix and path.suffix.lower() in FORMATS else path.with_suffix(suffix or ".wav")


def identity(file: Path | int) -> tuple[int, int] | None:
    """The same for all the names of a file, and None for anything but a file."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextlib.contextmanager
def _opened(source: Path | None, raw: AudioInfo | None) -> Iterator[Source]:
    if source:
        with open_audio(source, raw) as audio:
            yield audio
        return
    with open(_STANDARD_INPUT, "rb", closefd=False) as pipe:
        if pipe.isatty():
            raise ValueError("standard input is a terminal: pipe audio into it, or name a file")
        yield raw_source(pipe, "standard input", raw) if raw else wav_source(pipe, "standard input")


@contextlib.contextmanager
def _created(target: Path | None, info: AudioInfo, force: bool, raw: bool) -> Iterator[Write]:
    # A named pipe or /dev/null is written to, never replaced.
    if target and not (target.is_fifo() or target.is_char_device()):
        with create_audio(target, info, force=force) as write:
            yield write
        return
    with open(target or _STANDARD_OUTPUT, "wb", closefd=bool(target)) as pipe:
        if pipe.isatty():
            raise ValueError("standard output is a terminal: pipe it to a program, or name a file")
        yield stream_writer(pipe, info, raw=raw)
