"""Masking one file or pipe into another, in blocks, so that memory does not grow with its length."""

import contextlib
import errno
import heapq
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from rtmask.files.chunk_writing import carried_chunks, left_behind
from rtmask.files.formats import FORMATS, VIDEO_SUFFIXES
from rtmask.files.pcm import raw_source, stream_writer, wav_source
from rtmask.files.reading import open_audio
from rtmask.files.source import AudioInfo, Block, Source, Write, log
from rtmask.files.writing import create_tracks, report_lost
from rtmask.options import Options, checked_channels, checked_rate
from rtmask.progress import Progress, no_progress
from rtmask.stream import Stream, aligned

# Counted from 1. None is the one that a player would choose.
Tracks = Collection[int] | Literal["all"] | None

_STANDARD_INPUT, _STANDARD_OUTPUT = 0, 1
_UNNOTICED_SECONDS = 0.002  # Matroska rounds its times to milliseconds.


def process(
    source: Path | None,
    target: Path | None,
    options: Options,
    *,
    tracks: Tracks = None,
    force: bool = False,
    raw_input: AudioInfo | None = None,
    raw_output: bool = False,
    progress: Progress = no_progress,
) -> None:
    """Mask the sound `tracks` of `source` into `target`. None stands for standard input or output.

    `raw_input` describes an input with no header, and `raw_output` leaves the header off a pipe.
    """
    name = str(source or "standard input")
    read_from = identity(source or _STANDARD_INPUT)
    if read_from is not None and read_from == identity(target or _STANDARD_OUTPUT):
        raise ValueError(
            f"{target or 'standard output'} is the input itself: choose another name for the output"
        )
    with contextlib.ExitStack() as stack:
        sounds = _opened(source, raw_input, tracks, stack)
        if not _keeps_times(source, target):
            sounds = [_from_the_first_picture(sound) for sound in sounds]
        streams = [_stream_for(sound, options, name) for sound in sounds]
        first = sounds[0]
        seconds = first.frames / first.rate if first.frames else first.seconds
        with _created(target, sounds, force, raw_output) as writes:
            # Each step masks a block of the track that is furthest behind.
            for reached in heapq.merge(*map(_masking, sounds, streams, writes)):
                progress(name, max(reached - first.start_seconds, 0), seconds or 0)
    if tracks is None and first.tracks > 1:
        is_copied = target and (form := FORMATS.get(target.suffix.lower())) and form.tracks
        log.warning(
            "%s: masked sound track %d of %d%s. Choose with --track N or --track all.",
            *(name, first.track, first.tracks, ", and copied the others" if is_copied else ""),
        )


def _stream_for(sound: AudioInfo, options: Options, name: str) -> Stream:
    try:
        checked_rate(sound.rate), checked_channels(sound.channels)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return Stream(sound.rate, sound.channels, **vars(options))


def _masking(sound: Source, stream: Stream, write: Write) -> Iterator[float]:
    """Yields the time that it has reached."""
    done = 0
    yield sound.start_seconds
    for block in aligned(stream.process, stream.delay, sound.blocks()):
        write(block)
        done += len(block)
        yield sound.start_seconds + done / sound.rate


def _keeps_times(source: Path | None, target: Path | None) -> bool:
    """Whether the pictures go along, so that the sound's time says where it belongs."""
    form = FORMATS.get(target.suffix.lower()) if target else None
    return bool(form and source and (form.video or form == FORMATS.get(source.suffix.lower())))


def _from_the_first_picture(sound: Source) -> Source:
    """Sound that starts late is led in by silence, so that it can be laid back under its pictures."""
    if sound.late_seconds < _UNNOTICED_SECONDS:
        return sound

    def blocks() -> Iterator[Block]:
        frames = round(sound.late_seconds * sound.rate)
        for at, block in enumerate(sound.blocks()):
            for done in range(0, 0 if at else frames, sound.block_frames):
                yield np.zeros((min(sound.block_frames, frames - done), sound.channels), block.dtype)
            yield block

    return replace(
        sound, start_seconds=sound.start_seconds - sound.late_seconds, late_seconds=0, blocks=blocks
    )


def output_name(source: Path, suffix: str | None) -> str:
    """That of `source` with the suffix that is asked for, else its own, else one that holds as much."""
    if not suffix and source.suffix.lower() in FORMATS:
        return source.name
    if not suffix and source.suffix.lower() in VIDEO_SUFFIXES and identity(source):
        from rtmask.files.carrying import suffix_for  # PyAV takes long to import.

        suffix = suffix_for(source)
    return source.stem + (suffix or ".wav")


def identity(file: Path | int) -> tuple[int, int] | None:
    """The same for all the names of a file, and None for anything but a file."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _opened(
    source: Path | None, raw: AudioInfo | None, tracks: Tracks, stack: contextlib.ExitStack
) -> list[Source]:
    """Each track has a reader of its own, so that memory does not depend on how the file interleaves them."""
    numbers = [None] if tracks is None else [1] if tracks == "all" else sorted(set(tracks))
    if source:
        first = stack.enter_context(open_audio(source, raw, numbers[0]))
    else:
        pipe = stack.enter_context(open(_STANDARD_INPUT, "rb", closefd=False))  # noqa: SIM115
        if pipe.isatty():
            raise ValueError("standard input is a terminal: pipe audio into it, or name a file")
        first = raw_source(pipe, "standard input", raw) if raw else wav_source(pipe, "standard input")
    if (numbers[-1] or 1) > first.tracks:
        raise ValueError(
            f"{source or 'standard input'} has no sound track {numbers[-1]}: it has {first.tracks}"
        )
    others = range(2, first.tracks + 1) if tracks == "all" else numbers[1:]
    return [first, *(stack.enter_context(open_audio(source, raw, number)) for number in others if source)]


def _is_device(path: Path) -> bool:
    """A named pipe, /dev/null or Windows' NUL is written to, never replaced."""
    return path.is_fifo() or path.is_char_device() or os.path.abspath(path).startswith("\\\\.\\")  # noqa: PTH100


def _is_terminal(descriptor: int) -> bool:
    """Windows calls NUL a terminal too, but gives it no size."""
    try:
        return os.isatty(descriptor) and bool(os.get_terminal_size(descriptor))
    except OSError:
        return False


@contextlib.contextmanager
def _closed_pipe_as_on_posix() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.EINVAL and error.filename is None:  # Windows' word for it.
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
        raise


@contextlib.contextmanager
def _created(
    target: Path | None, tracks: Sequence[AudioInfo], force: bool, raw: bool
) -> Iterator[list[Write]]:
    if target and not _is_device(target):
        with create_tracks(target, tracks, force=force) as writes:
            yield writes
        return
    if len(tracks) > 1:
        raise ValueError(
            "a pipe carries one sound track: choose one with --track, or name a .mka or .mkv file"
        )
    with _closed_pipe_as_on_posix(), open(target or _STANDARD_OUTPUT, "wb", closefd=bool(target)) as pipe:
        if _is_terminal(pipe.fileno()):
            raise ValueError("standard output is a terminal: pipe it to a program, or name a file")
        yield [stream_writer(pipe, tracks[0], raw=raw)]
    lost: list[str] = []
    if not carried_chunks(tracks[0], None, lost).is_all:
        lost += left_behind(tracks[0], None)
    report_lost(target or "standard output", lost)
