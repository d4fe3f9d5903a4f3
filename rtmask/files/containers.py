"""Telling containers apart, and whether a file holds all that its container promises.

Decoders are made for players: they stop quietly where a broken download or copy ends. A recording that was
interrupted differs from such a copy in that it never came to promise a length.
"""

import enum
import os
import re
import struct
from collections.abc import Callable
from typing import BinaryIO

_SIGNATURES = {
    "wav": rb"(RIFF|RF64|BW64)....WAVE",
    "rifx": rb"RIFX....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "aiff": rb"FORM....AIF[FC]",
    "caf": rb"caff",
    "ogg": rb"OggS",
    "mp4": rb"....ftyp",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "playlist": rb"(\xef\xbb\xbf)?(ffconcat|#EXTM3U)",
}
_LONGEST_OGG_PAGE_BYTES = 65_307
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"sidx", b"uuid")


class Ending(enum.Enum):
    WHOLE = enum.auto()  # As far as the container tells.
    CUT = enum.auto()  # It promises more than it holds.
    OPEN = enum.auto()  # It promises no length, so it may stop within a packet.
    INTERRUPTED = enum.auto()  # The same, and it was plainly not finished.
    UNINDEXED = enum.auto()  # Interrupted, in a container whose packets cannot be found without their index.


def container_of(file: BinaryIO) -> str | None:
    """By the first bytes, since suffixes are often wrong. None for the rest, which FFmpeg tells apart."""
    file.seek(0)
    head = file.read(12)
    return next(
        (name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None
    )


def _promising(promised_bytes: int, file_bytes: int) -> Ending:
    return Ending.CUT if promised_bytes > file_bytes else Ending.WHOLE


def _avi_ending(file: BinaryIO, file_bytes: int) -> Ending:
    position = file.seek(0)
    while position < file_bytes and (header := file.read(8)).startswith(b"RIFF"):
        if (size := int.from_bytes(header[4:], "little")) in (0, 0xFFFFFFFF):
            return Ending.OPEN
        position += 8 + size
        file.seek(position + position % 2)
    return _promising(position, file_bytes)


def _mp4_ending(file: BinaryIO, file_bytes: int) -> Ending:
    position, names = 0, set()
    while position + 8 <= file_bytes:
        file.seek(position)
        size, name, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\xff"))
        names.add(name if name in _MP4_BOXES else b"")
        if size == 0 or name not in _MP4_BOXES:
            break
        position += max(long_size if size == 1 else size, 8)
    if b"moof" in names and b"sidx" not in names:  # Recorders write fragments. Downloads index theirs.
        return Ending.INTERRUPTED if position > file_bytes else Ending.OPEN
    if b"mdat" in names and not names & {b"moov", b""} and position <= file_bytes:
        return Ending.UNINDEXED
    return _promising(position, file_bytes)


def _matroska_ending(file: BinaryIO, file_bytes: int) -> Ending:
    file.seek(0)
    head = file.read(256)
    at = head.find(b"\x18\x53\x80\x67") + 4  # The segment's size, whose leading zeros count its bytes.
    if not 4 <= at < len(head):
        return Ending.WHOLE
    length = 9 - head[at].bit_length()
    unknown = 2 ** (7 * length) - 1
    size = int.from_bytes(head[at : at + length]) & unknown
    return Ending.OPEN if size in (0, unknown) else _promising(at + length + size, file_bytes)


def _ogg_ending(file: BinaryIO, file_bytes: int) -> Ending:
    """Ogg states no length, but marks its last page. Recorders write whole pages; copies stop anywhere."""
    file.seek(max(file_bytes - 2 * _LONGEST_OGG_PAGE_BYTES, 0))
    tail = file.read()
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < 27:
        return Ending.CUT
    page_bytes = 27 + page[26] + sum(page[27 : 27 + page[26]])
    if page[5] & 4:
        return _promising(page_bytes, len(page))
    return Ending.INTERRUPTED if page_bytes == len(page) else Ending.CUT


def _mp3_ending(file: BinaryIO, file_bytes: int) -> Ending:
    """Encoders leave the first frame blank, or its count at zero, until they finish."""
    file.seek(0)
    tag = file.read(10)
    tag_bytes = sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1]))
    file.seek(10 + tag_bytes if tag.startswith(b"ID3") else 0)
    blank = re.match(rb"\xff[\xe2-\xfb]..(\0{60}|\0{9,32}(Xing|Info)\0{3}.\0{4})", file.read(64), re.DOTALL)
    return Ending.INTERRUPTED if blank else Ending.WHOLE


# For WAV and its relatives, see chunks.py.
_ENDINGS: dict[str | None, Callable[[BinaryIO, int], Ending]] = {
    "ogg": _ogg_ending,
    "mp4": _mp4_ending,
    "matroska": _matroska_ending,
    "avi": _avi_ending,
    None: _mp3_ending,
}


def ending_of(file: BinaryIO, container: str | None) -> Ending:
    return _ENDINGS[container](file, file.seek(0, os.SEEK_END)) if container in _ENDINGS else Ending.WHOLE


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
