"""WAV headers, read and written without seeking.

libsndfile takes the stand-in lengths of streamed WAV at their word, and cannot write WAV to a pipe.
"""

import struct
from typing import BinaryIO, NamedTuple

from rtmask.files.source import ENCODINGS, AudioInfo, cut_short

UNKNOWN_SIZE = 0xFFFFFFFF
_EXTENSIBLE = 0xFFFE
_FORMAT_TAGS = {"FLOAT": 3, "DOUBLE": 3, "ALAW": 6, "ULAW": 7}  # The others are 1.
_ENCODING_OF = {(_FORMAT_TAGS.get(name, 1), bits): name for name, (bits, _) in ENCODINGS.items()}
_SKIP_BYTES = 2**16


class Header(NamedTuple):
    info: AudioInfo | None  # None unless the samples are plain and little-endian.
    data_bytes: int | None  # None where the writer did not know.


def read_header(file: BinaryIO, name: object) -> Header:
    """Read up to the first sample."""

    def take(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise cut_short(name, "it ends within its header")
        return data

    riff = file.read(12)
    if riff[:4] not in (b"RIFF", b"RIFX", b"RF64") or riff[8:] != b"WAVE":
        fix = "send WAV (ffmpeg -f wav, sox -t wav), or give --rate and --channels for raw PCM"
        raise ValueError(f"{name} {'is not WAV' if riff else 'is empty'}: {fix}")
    order = ">" if riff[:4] == b"RIFX" else "<"
    info, long_size = None, None
    while True:
        chunk, size = struct.unpack(f"{order}4sI", take(8))
        if chunk == b"data":
            return Header(info, long_size or (None if _is_stand_in(size) else size))
        size += size % 2
        body = take(min(size, _SKIP_BYTES))
        for done in range(_SKIP_BYTES, size, _SKIP_BYTES):
            take(min(size - done, _SKIP_BYTES))
        if chunk == b"ds64":
            long_size = int.from_bytes(body[8:16], "little")
        elif chunk == b"fmt " and order == "<" and size >= 16:
            tag, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", body)
            encoding = _ENCODING_OF.get(
                (int.from_bytes(body[24:26], "little") if tag == _EXTENSIBLE else tag, bits)
            )
            if encoding and rate and 0 < 8 * frame_bytes == channels * bits:
                info = AudioInfo(rate, channels, encoding)


def _is_stand_in(size: int) -> bool:
    """FFmpeg writes 4 GiB for a length that it does not know, and SoX and arecord about 2 GiB."""
    return 2**31 - 2**16 <= size <= 2**31 or size >= 2**32 - 2**16


def header_for(info: AudioInfo) -> bytes:
    """The header of a stream, with its length if that is known and fits."""
    size = UNKNOWN_SIZE if info.frames is None else min(info.frames * info.frame_bytes, UNKNOWN_SIZE)
    tag, bits = _FORMAT_TAGS.get(info.encoding, 1), ENCODINGS[info.encoding].bits
    layout = struct.pack(
        "<HHIIHH", tag, info.channels, info.rate, info.rate * info.frame_bytes, info.frame_bytes, bits
    )
    layout += b"" if tag == 1 else bytes(2)
    start = struct.pack(
        "<4sI8sI", b"RIFF", min(size + len(layout) + 20, UNKNOWN_SIZE), b"WAVEfmt ", len(layout)
    )
    return start + layout + struct.pack("<4sI", b"data", size)
