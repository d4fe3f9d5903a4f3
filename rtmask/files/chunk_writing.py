"""Writing WAV, RF64 and W64 files, and carrying chunks from a file to another of its kind."""

import contextlib
import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rtmask.files.chunks import GRAMMARS, contents_of, copied, extra_chunks, label
from rtmask.files.containers import container_of
from rtmask.files.formats import Format, Unfit
from rtmask.files.pcm import encoded
from rtmask.files.source import AudioInfo, Block, Sink
from rtmask.files.wav import FileHeader, format_for, mask_of, parse_format

_KINDS = {"WAV": "wav", "RF64": "wav", "W64": "w64"}
# FFmpeg reads these as tags, chapters and covers, so they are accounted for with those.
_UNDERSTOOD = {
    b"LIST",
    b"id3 ",
    b"ID3 ",
    b"bext",
    b"cue ",
    b"NAME",
    b"AUTH",
    b"ANNO",
    b"(c) ",
    b"info",
    b"CHAN",
    b"chan",
}


class Chunks(NamedTuple):
    """What goes around the samples."""

    before: bytes = b""
    after: bytes = b""
    fmt: bytes = b""  # The input's own, where it still applies.
    is_all: bool = False  # Whether the input has nothing else for FFmpeg to find.


def carried_chunks(info: AudioInfo, form: Format | None, lost: list[str]) -> Chunks:
    """Those of the input that `form` takes as they are. The others are added to `lost`."""
    if info.origin is None:
        return Chunks(is_all=True)
    with info.origin.open("rb") as file:
        if (container := container_of(file)) is None or container not in GRAMMARS:
            return Chunks()
        contents, grammar = contents_of(file, container, info.origin), GRAMMARS[container]
        extra = extra_chunks(contents.before + contents.after)
        foreign = [chunk for chunk in extra if chunk.name not in _UNDERSTOOD]
        if form is None or _KINDS.get(form.container, form.container) != container:
            lost += map(label, foreign)
            return Chunks(is_all=not extra)
        if form.codecs:
            return Chunks(after=copied(file, grammar, extra, lost), is_all=True)
        fmt = contents.body(file, b"fmt ")
        before, after = (copied(file, grammar, part, lost) for part in (contents.before, contents.after))
        return Chunks(before, after, fmt if parse_format(fmt) else b"", is_all=True)


def append_chunks(path: Path, container: str, chunks: bytes) -> None:
    """To a finished AIFF or CAF file."""
    with _opened(path) as file:
        file.seek(0, os.SEEK_END)
        file.write(chunks)
        if container == "aiff":
            size = file.tell() - 8
            file.seek(4)
            file.write(struct.pack(">I", size))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[io.BufferedRandom]:
    """Not truncated on opening, after which some file systems wait for the disk on closing."""
    try:
        with path.open("r+b") as file:
            yield file
    except OSError as error:
        error.filename = error.filename or path
        raise


@contextlib.contextmanager
def pcm_writer(
    path: Path, form: Format, info: AudioInfo, chunks: Chunks, lost: list[str]
) -> Iterator[list[Sink]]:
    header = None
    if form.container != "RAW":
        if not chunks.is_all and form.container != "W64":
            chunks = _translated(info)
        header = FileHeader(
            form.container, info, chunks.fmt or format_for(info), chunks.before, len(chunks.after)
        )
    if info.channels > 2 and info.speakers and not (header and mask_of(info.speakers)):
        lost.append("the speaker layout")

    def write(block: Block) -> None:
        file.write(encoded(block, info))

    with _opened(path) as file:
        start = file.write(header.packed(0) if header else b"")
        yield [Sink(write, clips=info.encoding not in ("FLOAT", "DOUBLE"))]
        if header:
            data_bytes = file.tell() - start
            file.write(bytes(-data_bytes % GRAMMARS[_KINDS[form.container]].alignment) + chunks.after)
            if len(finished := header.packed(data_bytes)) != start:
                raise Unfit("it outgrew the length that the input stated, and 4 GB. Use .rf64")
            file.seek(0)
            file.write(finished)
    if not chunks.is_all:
        lost += left_behind(info, path if header else None)


def left_behind(info: AudioInfo, written: Path | None) -> list[str]:
    """What FFmpeg finds in the input beside this track, and not in the plain audio that was `written`."""
    from rtmask.files.losses import lost_in_plain_audio  # PyAV takes long to import.

    return lost_in_plain_audio(info, written)


def _translated(info: AudioInfo) -> Chunks:
    """Another format's tags and chapters as WAV chunks. The tags are taken from an empty WAV by FFmpeg."""
    import av

    from rtmask.files import demuxing, tags

    with demuxing.opened_if_known(info.origin) as origin:
        if origin is None:
            return Chunks()
        texts, chapters = tags.file_tags(origin), tags.chapters_of(origin, info.start_seconds)
        options = {"fflags": "bitexact", "write_bext": str(int("time_reference" in map(str.lower, texts)))}
        with av.open(
            file := io.BytesIO(), "w", "wav", container_options=options, metadata_errors="surrogateescape"
        ) as wav:
            wav.metadata.update(texts)
            wav.add_stream("pcm_s16le")
            wav.start_encoding()
        before = copied(file, GRAMMARS["wav"], contents_of(file, "wav", info.origin).before, [])
        marks = [(tags.start_of(chapter), tags.title_of(chapter)) for chapter in chapters]
        return Chunks(before, _markers(marks, info.rate))


def _markers(marks: list[tuple[Any, str]], rate: int) -> bytes:
    """Cue points and their labels, from times in seconds and titles."""
    wav, points, labels = GRAMMARS["wav"], [], []
    for number, (seconds, title) in enumerate(marks, 1):
        if (frame := round(seconds * rate)) < 2**32:
            points.append(struct.pack("<II4s8xI", number, frame, b"data", frame))
            text = title.encode(errors="surrogateescape") + b"\0"
            labels.append(wav.packed(b"labl", struct.pack("<I", number) + text))
    cues = wav.packed(b"cue ", struct.pack("<I", len(points)) + b"".join(points))
    return cues + wav.packed(b"LIST", b"adtl" + b"".join(labels)) if points else b""
