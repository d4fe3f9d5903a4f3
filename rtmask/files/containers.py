"""Telling containers apart, and whether a file holds all that its container promises.

Decoders are made for players: they stop quietly where a broken download or copy ends.
"""

import os
import re
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

_SIGNATURES = {
    "wav": rb"(RIFF|RIFX|RF64)....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "aiff": rb"FORM....AIF[FC]",
    "caf": rb"caff",
    "ogg": rb"OggS",
    "mp4": rb"....ftyp",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
}
_LONGEST_OGG_PAGE_BYTES = 65_307


class Chunk(NamedTuple):
    name: bytes
    start: int  # Of its contents.
    size: int


def container_of(file: BinaryIO) -> str | None:
    """By the first bytes, since suffixes are often wrong. None for the rest, which FFmpeg tells apart."""
    file.seek(0)
    head = file.read(12)
    return next(
        (name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None
    )


def chunks(
    file: BinaryIO, position: int, header: str, alignment: int, counted_bytes: int = 0
) -> Iterator[Chunk]:
    """The chunks from `position` on. `header` is the struct of a name and a size."""
    header_bytes, end = struct.calcsize(header), file.seek(0, os.SEEK_END)
    while position + header_bytes <= end:
        file.seek(position)
        name, size = struct.unpack(header, file.read(header_bytes))
        if not name[:4].strip(b"\0"):  # Silence or padding, which would take long to step through.
            return
        yield Chunk(name[:4], position + header_bytes, size - counted_bytes)
        position += header_bytes + max(size - counted_bytes, 0) + -size % alignment


def _end_of(name: bytes, found: Iterator[Chunk]) -> int:
    return next((chunk.start + chunk.size for chunk in found if chunk.name == name), 0)


def _w64_end(file: BinaryIO) -> int:
    end = _end_of(b"data", chunks(file, 40, "<16sq", 8, 24))
    return end if end < 2**62 else 0  # Written to a pipe.


def _avi_end(file: BinaryIO) -> int:
    parts = [
        chunk for chunk in chunks(file, 0, "<4sI", 2) if chunk.name == b"RIFF" and chunk.size != 0xFFFFFFFF
    ]
    return parts[-1].start + parts[-1].size if parts else 0


def _mp4_end(file: BinaryIO) -> int:
    position, end = 0, file.seek(0, os.SEEK_END)
    while position + 8 <= end:
        file.seek(position)
        size, name, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\xff"))
        if size == 0 or name not in (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"sidx", b"uuid"):
            break
        position += max(long_size if size == 1 else size, 8)
    return position


def _matroska_end(file: BinaryIO) -> int:
    file.seek(0)
    head = file.read(256)
    at = (
        head.find(b"\x18\x53\x80\x67") + 4
    )  # The segment, then its size, whose leading zeros count its bytes.
    if not 4 <= at < len(head):
        return 0
    length = 9 - head[at].bit_length()
    unknown = 2 ** (7 * length) - 1
    size = int.from_bytes(head[at : at + length]) & unknown
    return 0 if size == unknown else at + length + size


def _ogg_end(file: BinaryIO) -> int:
    """Ogg states no length, but marks its last page."""
    end = file.seek(0, os.SEEK_END)
    start = file.seek(max(end - 2 * _LONGEST_OGG_PAGE_BYTES, 0))
    tail = file.read()
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < 27 or not page[5] & 4:
        return end + 1
    return start + len(tail) - len(page) + 27 + page[26] + sum(page[27 : 27 + page[26]])


# Where the audio ends, by the container's own account. For WAV, see wav.py.
_PROMISED_END: dict[str | None, Callable[[BinaryIO], int]] = {
    "w64": _w64_end,
    "aiff": lambda file: _end_of(b"SSND", chunks(file, 12, ">4sI", 2)),
    "caf": lambda file: _end_of(b"data", chunks(file, 8, ">4sq", 1)),
    "ogg": _ogg_end,
    "mp4": _mp4_end,
    "matroska": _matroska_end,
    "avi": _avi_end,
}


def ends_early(file: BinaryIO, container: str | None) -> bool:
    return container in _PROMISED_END and _PROMISED_END[container](file) > file.seek(0, os.SEEK_END)


def is_short_vorbis(file: BinaryIO) -> bool:
    """Whether this may be one page of mono or stereo Vorbis, whose end FFmpeg misplaces."""
    file.seek(0)
    data = file.read(2 * _LONGEST_OGG_PAGE_BYTES)
    is_vorbis = re.match(rb"OggS.{24}\x01vorbis.{4}[\x01\x02]", data, re.DOTALL)
    return bool(is_vorbis) and data.count(b"\x01vorbis") == 1 and not file.read(1)


def mp3_frame_bytes(header: bytes, rate: int) -> int:
    """The length that a layer III frame's header gives it, or 0 if this is no such header."""
    if len(header) < 3 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    if rate >= 32_000:
        samples, kilobits = 1152, (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
    else:
        samples, kilobits = 576, (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
    return samples * 125 * kilobits[header[2] >> 4] // rate + (header[2] >> 1 & 1)
