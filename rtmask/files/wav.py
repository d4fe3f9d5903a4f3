"""WAV, RF64 and W64 headers, for files and pipes.

libsndfile takes the stand-in lengths of streamed WAV at their word, cannot write WAV to a pipe, and guesses
the speakers from the number of channels.
"""

import struct
from typing import BinaryIO, NamedTuple

from rtmask.files.chunks import GRAMMARS, W64_GUID_TAIL, is_stand_in
from rtmask.files.source import ENCODINGS, SPEAKERS, AudioInfo, cut_short

UNKNOWN_SIZE = 0xFFFFFFFF
MAX_RIFF_BYTES = 2**32 - 2**17  # Larger sizes would pass for stand-ins.
_EXTENSIBLE = 0xFFFE
_SUBFORMAT_TAIL = bytes.fromhex("000000001000800000aa00389b71")
_W64_RIFF = b"riff" + bytes.fromhex("2e91cf11a5d628db04c10000")
_FORMAT_TAGS = {"FLOAT": 3, "DOUBLE": 3, "ALAW": 6, "ULAW": 7}  # The others are 1.
_ENCODING_OF = {(_FORMAT_TAGS.get(name, 1), bits): name for name, (bits, _) in ENCODINGS.items()}
_PLAIN_SPEAKERS = ((), ("FC",), ("FL", "FR"))
_SKIP_BYTES = 2**16


class Header(NamedTuple):
    info: AudioInfo | None  # None unless the samples are plain and little-endian.
    data_bytes: int | None  # None where the writer did not know.


def speakers_in(fmt: bytes) -> tuple[str, ...]:
    """Those that the chunk "fmt " names, if it names one for each channel."""
    if len(fmt) < 24:
        return ()
    tag, channels, mask = struct.unpack_from("<HH16xI", fmt)
    named = tuple(name for bit, name in enumerate(SPEAKERS) if mask >> bit & 1)
    return named if tag == _EXTENSIBLE and len(named) == channels else ()


def mask_of(speakers: tuple[str, ...]) -> int:
    """0, for none, unless they are WAV's own and in its order."""
    bits = [bit for bit, name in enumerate(SPEAKERS) if name in speakers]
    return sum(1 << bit for bit in bits) if tuple(SPEAKERS[bit] for bit in bits) == speakers else 0


def parse_format(fmt: bytes) -> AudioInfo | None:
    """What the chunk "fmt " says, or None unless the samples are plain."""
    if len(fmt) < 16:
        return None
    tag, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", fmt)
    encoding = _ENCODING_OF.get((int.from_bytes(fmt[24:26], "little") if tag == _EXTENSIBLE else tag, bits))
    if encoding and rate and 0 < 8 * frame_bytes == channels * bits:
        return AudioInfo(rate, channels, encoding, speakers=speakers_in(fmt))
    return None


def format_for(info: AudioInfo) -> bytes:
    tag, bits = _FORMAT_TAGS.get(info.encoding, 1), ENCODINGS[info.encoding].bits
    sizes = struct.pack(
        "<HIIHH", info.channels, info.rate, info.rate * info.frame_bytes, info.frame_bytes, bits
    )
    if info.channels <= 2 and info.speakers in _PLAIN_SPEAKERS:
        return struct.pack("<H", tag) + sizes + (b"" if tag == 1 else bytes(2))
    extension = struct.pack("<HHIH", 22, bits, mask_of(info.speakers), tag) + _SUBFORMAT_TAIL
    return struct.pack("<H", _EXTENSIBLE) + sizes + extension


def read_header(file: BinaryIO, name: object) -> Header:
    """Read up to the first sample, without seeking."""

    def take(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise cut_short(name, "it ends within its header")
        return data

    riff = file.read(12)
    if riff[:4] not in (b"RIFF", b"RIFX", b"RF64", b"BW64") or riff[8:] != b"WAVE":
        fix = "send WAV (ffmpeg -f wav, sox -t wav), or give --rate and --channels for raw PCM"
        raise ValueError(f"{name} {'is not WAV' if riff else 'is empty'}: {fix}")
    info, long_size = None, None
    while riff[:4] != b"RIFX":
        chunk, size = struct.unpack("<4sI", take(8))
        if chunk == b"data":
            return Header(info, long_size or (None if is_stand_in(size) else size))
        size += size % 2
        body = take(min(size, _SKIP_BYTES))
        for done in range(_SKIP_BYTES, size, _SKIP_BYTES):
            take(min(size - done, _SKIP_BYTES))
        if chunk == b"ds64":
            long_size = int.from_bytes(body[8:16], "little")
        elif chunk == b"fmt ":
            info = parse_format(body)
    return Header(None, None)


def stream_header(info: AudioInfo) -> bytes:
    """With the length, if that is known and fits."""
    wav = GRAMMARS["wav"]
    size = UNKNOWN_SIZE if info.frames is None else min(info.frames * info.frame_bytes, UNKNOWN_SIZE)
    rest = b"WAVE" + wav.packed(b"fmt ", format_for(info)) + wav.heading(b"data", size)
    return wav.heading(b"RIFF", min(len(rest) + size, UNKNOWN_SIZE)) + rest


class FileHeader(NamedTuple):
    """All before a file's samples. Its own length does not depend on theirs, so it can be written again."""

    container: str  # WAV, RF64 or W64.
    info: AudioInfo
    fmt: bytes
    extra: bytes  # Whole chunks.
    trailing_bytes: int

    def packed(self, data_bytes: int) -> bytes:
        grammar, frames = (
            GRAMMARS["w64" if self.container == "W64" else "wav"],
            data_bytes // self.info.frame_bytes,
        )
        chunks = grammar.packed(b"fmt ", self.fmt)
        if self.info.encoding in _FORMAT_TAGS and self.container != "W64":
            chunks += grammar.packed(b"fact", struct.pack("<I", min(frames, UNKNOWN_SIZE)))
        chunks += self.extra

        def riff_bytes(data_bytes: int) -> int:
            padded = data_bytes + -data_bytes % grammar.alignment
            return 4 + len(chunks) + grammar.header.size + padded + self.trailing_bytes

        if self.container == "W64":
            size = struct.pack("<Q", riff_bytes(data_bytes) + 36)
            return _W64_RIFF + size + b"wave" + W64_GUID_TAIL + chunks + grammar.heading(b"data", data_bytes)
        expected = MAX_RIFF_BYTES if self.info.frames is None else self.info.frames * self.info.frame_bytes
        if self.container == "RF64" or riff_bytes(data_bytes) > MAX_RIFF_BYTES:
            sizes = grammar.packed(
                b"ds64", struct.pack("<QQQI", riff_bytes(data_bytes) + 36, data_bytes, frames, 0)
            )
            start = grammar.heading(b"RF64", UNKNOWN_SIZE)
            return start + b"WAVE" + sizes + chunks + grammar.heading(b"data", UNKNOWN_SIZE)
        if riff_bytes(expected) > MAX_RIFF_BYTES:  # Room to become RF64, as EBU Tech 3306 advises.
            chunks = grammar.packed(b"JUNK", bytes(28)) + chunks
        start = grammar.heading(b"RIFF", riff_bytes(data_bytes))
        return start + b"WAVE" + chunks + grammar.heading(b"data", data_bytes)
