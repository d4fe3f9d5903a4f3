"""Writing audio files. The suffix chooses the format, and a file appears whole or not at all."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtmask.atomic import is_partial, replacing
from rtmask.files.chunk_writing import append_chunks, carried_chunks, pcm_writer
from rtmask.files.formats import FORMATS, Format, Unfit
from rtmask.files.source import SPEAKERS, AudioInfo, Block, Sink, Write, log

_FREELY_ORDERED = ("mov", "caf", "aiff", "RAW")  # The others hold speakers only in WAV's order.
_FRONT = ("FL", "FR", "FC", "LFE")
_UNHEARD_CLIPPING_DB = 0.1
_USUAL_OVERSHOOT_DB = 1.0  # Of lossy sound that was encoded at full scale.


@contextlib.contextmanager
def create_audio(path: Path, info: AudioInfo, *, force: bool = False) -> Iterator[Write]:
    """Yield a function that appends (samples, channels) blocks.

    The file appears once the `with` block ends without an exception. A name that is taken, or a format
    that cannot hold the audio, raises a ValueError at the start.
    """
    with create_tracks(path, [info], force=force) as (write,):
        yield write


@contextlib.contextmanager
def create_tracks(path: Path, tracks: Sequence[AudioInfo], *, force: bool = False) -> Iterator[list[Write]]:
    """As `create_audio`, for tracks of one origin, in its order. Write to whichever is furthest behind."""
    form, lost = _format_for(path, tracks), list[str]()
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name a file")
    _check_free(path, force)
    try:
        # A link stays a link: the file that it points to is replaced.
        with replacing(
            Path(os.path.realpath(path)) if path.is_symlink() else path, tracks[0].origin
        ) as partial:
            inlets = [_Inlet(info, form) for info in tracks]
            with _writer(partial, form, [inlet.info for inlet in inlets], lost) as sinks:
                yield [inlet.into(sink) for inlet, sink in zip(inlets, sinks, strict=True)]
            _check_free(path, force)
    except Unfit as unfit:
        raise ValueError(f"cannot write {path}: {unfit}") from None
    except OSError as error:
        if not is_partial(error.filename):  # The caller's, not this file's.
            raise
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise OSError(f"cannot write {path}: {cause}") from None
    if (peak_db := max(inlet.peak_db for inlet in inlets)) > _USUAL_OVERSHOOT_DB:
        lost.append(f"peaks of up to {peak_db:.1f} dB over full scale")
    report_lost(path, lost)


def report_lost(name: object, lost: list[str]) -> None:
    if lost:
        log.warning("%s is without what it cannot hold: %s.", name, ", ".join(dict.fromkeys(lost)))


class _Inlet:
    """Puts a track's channels in the order that its format needs, and watches for clipping."""

    def __init__(self, info: AudioInfo, form: Format) -> None:
        self.info, self.peak_db = info, 0.0
        self.order: list[int] | None = None
        ordered = tuple(name for name in SPEAKERS if name in info.speakers)
        if (
            form.container not in _FREELY_ORDERED
            and len(ordered) == info.channels
            and ordered != info.speakers
        ):
            self.info = replace(info, speakers=ordered)
            if info.speakers[:4] != _FRONT:  # Programs disagree on the order of Apple's surround channels.
                self.order = list(map(info.speakers.index, ordered))

    def into(self, sink: Sink) -> Write:
        may_clip = self.info.origin and sink.clips

        def write(block: Block) -> None:
            if may_clip and block.dtype.kind == "f" and (peak := np.abs(block).max(initial=0)) > 1:
                self.peak_db = max(self.peak_db, 20 * math.log10(peak))
                if self.info.lossless and self.peak_db > _UNHEARD_CLIPPING_DB:
                    raise Unfit(
                        f"it would clip a peak of +{self.peak_db:.1f} dBFS. Use .wav, or .mov for video"
                    )
            sink.write(block[:, self.order] if self.order else block)

        return write


def _format_for(path: Path, tracks: Sequence[AudioInfo]) -> Format:
    if (form := FORMATS.get(suffix := path.suffix.lower())) is None:
        raise ValueError(f"cannot write {path}: end its name in one of {' '.join(FORMATS)}")
    if (channels := max(info.channels for info in tracks)) > form.max_channels:
        other = ".mkv" if form.video else ".wav"
        raise ValueError(f"cannot write {path}: {suffix} cannot hold {channels} channels. Use {other}")
    if len(tracks) > 1 and not form.tracks:
        raise ValueError(
            f"cannot write {path}: {suffix} holds one sound track. Use .mka or .mkv, or one --track"
        )
    return form


def _check_free(path: Path, force: bool) -> None:
    if not force and os.path.lexists(path):
        raise ValueError(f"{path} already exists: add --force to replace it")


@contextlib.contextmanager
def _writer(path: Path, form: Format, tracks: Sequence[AudioInfo], lost: list[str]) -> Iterator[list[Sink]]:
    chunks = carried_chunks(tracks[0], form, lost)
    if not form.codecs:
        with pcm_writer(path, form, tracks[0], chunks, lost) as sinks:
            yield sinks
        return
    from rtmask.files.muxing import container_writer  # PyAV takes long to import.

    if chunks.is_all and chunks.after:  # FFmpeg need only write the samples.
        tracks = [replace(tracks[0], origin=None, speakers=())]
    with container_writer(path, form, tracks, lost) as sinks:
        yield sinks
    if chunks.after:
        append_chunks(path, form.container, chunks.after)
