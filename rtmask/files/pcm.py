"""Samples as plain bytes, in files and on pipes. They are passed on as soon as they arrive."""

import io
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import soundfile

from rtmask.files.source import ENCODINGS, AudioInfo, Block, Source, Write, cut_short, for_encoding, log
from rtmask.files.wav import read_header, stream_header

# A pad byte, then a chunk of under 16 MB, a tag or nothing.
_AFTER_THE_AUDIO = re.compile(rb"\0?([\w ]{4}...\0|ID3|TAG|\Z)", re.DOTALL)
# SoX scales FFmpeg's stand-in for an unknown length as if it were true, so a long one on a pipe is doubted.
_BELIEVED_BYTES, _BELIEVED_SECONDS = 2**28, 3600
_STORED_AS_CARRIED = ("PCM_16", "PCM_32", "FLOAT", "DOUBLE")


def is_file(stream: io.BufferedReader) -> bool:
    """Windows' pipes claim to be seekable."""
    return stream.seekable() and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def wav_source(stream: io.BufferedReader, name: object) -> Source:
    info, stated_bytes = read_header(stream, name)
    if info is None:
        raise ValueError(f"{name} is a WAV stream, so it must hold little-endian PCM or floats: convert it")
    if stated_bytes is None:
        return _source(name, info, _pieces(stream, info))
    frames = stated_bytes // info.frame_bytes
    believed = is_file(stream) or (stated_bytes < _BELIEVED_BYTES and frames < _BELIEVED_SECONDS * info.rate)

    def pieces() -> Iterator[bytes]:
        read_bytes = 0
        for piece in _pieces(stream, info, stated_bytes):
            read_bytes += len(piece)
            yield piece
        if read_bytes < stated_bytes:
            if believed:
                raise cut_short(name, f"it holds {read_bytes} of {stated_bytes} bytes of audio")
            log.warning("%s ended before the length in its header, which was probably a stand-in.", name)
        elif not _AFTER_THE_AUDIO.match(following := stream.read(9)):
            yield following  # The writer could not go back to correct the length, or did not live to.
            yield from _pieces(stream, info)

    return _source(name, replace(info, frames=frames if believed and frames else None), pieces())


def raw_source(stream: io.BufferedReader, name: object, info: AudioInfo) -> Source:
    """Little-endian samples with no header."""
    if stream.peek(4).startswith((b"RIFF", b"fLaC", b"OggS")):
        raise ValueError(f"{name} has a header: leave out --rate and --channels, which describe raw PCM")
    if is_file(stream):
        info = replace(info, frames=(os.fstat(stream.fileno()).st_size - stream.tell()) // info.frame_bytes)
    return _source(name, info, _pieces(stream, info))


def part_source(file: io.BufferedReader, info: AudioInfo, start: int, size: int, endian: str) -> Source:
    """The whole samples in `size` bytes of `file`."""
    frames = size // info.frame_bytes

    def pieces() -> Iterator[bytes]:
        file.seek(start)
        yield from _pieces(file, info, frames * info.frame_bytes)
        if file.tell() < start + frames * info.frame_bytes:
            raise cut_short(info.origin, "it shrank while it was read")

    return _source(info.origin, replace(info, frames=frames), pieces(), endian)


def _pieces(stream: io.BufferedReader, info: AudioInfo, left_bytes: int = 2**63) -> Iterator[bytes]:
    block_bytes = info.block_frames * info.frame_bytes
    while piece := stream.read1(min(block_bytes, left_bytes)):
        left_bytes -= len(piece)
        yield piece


def _source(name: object, info: AudioInfo, pieces: Iterator[bytes], endian: str = "LITTLE") -> Source:
    def blocks() -> Iterator[Block]:
        frame_bytes, rest = info.frame_bytes, b""
        for piece in pieces:
            data = rest + piece
            whole = len(data) - len(data) % frame_bytes
            rest = data[whole:]
            yield _decoded(data[:whole], info, endian)
        if rest and not (rest == b"\0" and frame_bytes % 2):  # WAV pads an odd length with a zero.
            raise cut_short(name, "it ends within a sample")

    return Source(**vars(info), blocks=blocks)


def stream_writer(stream: io.BufferedWriter, info: AudioInfo, *, raw: bool) -> Write:
    def send(data: Any) -> None:
        stream.write(data)
        stream.flush()

    if not raw:
        send(stream_header(info))
    return lambda block: send(encoded(block, info))


def _raw_format(info: AudioInfo, endian: str = "LITTLE") -> dict[str, Any]:
    # Big-endian files keep their bytes signed.
    subtype = "PCM_S8" if (info.encoding, endian) == ("PCM_U8", "BIG") else info.encoding
    return {"samplerate": 8000, "format": "RAW", "subtype": subtype, "endian": endian}


def _decoded(data: bytes, info: AudioInfo, endian: str) -> Block:
    carrier = ENCODINGS[info.encoding].carrier
    if not data or (endian == "LITTLE" and info.encoding in _STORED_AS_CARRIED):
        values = np.frombuffer(data, carrier)
    elif endian == "LITTLE" and info.encoding == "PCM_24":  # Each sample with the byte before it.
        values = np.ndarray(len(data) // 3, "<i4", b"\0" + data, strides=3) & -256
    else:
        values = soundfile.read(io.BytesIO(data), dtype=carrier, channels=1, **_raw_format(info, endian))[0]
    return values.reshape(-1, info.channels)


def encoded(block: Block, info: AudioInfo) -> Any:
    """The bytes of `block`, in something that a file can write."""
    values = for_encoding(block, info.encoding)
    if info.encoding in _STORED_AS_CARRIED:
        return values
    if info.encoding == "PCM_24":
        whole, packed = values.reshape(-1).view("u1, u1, <u2"), np.empty(values.size, "u1, <u2")
        packed["f0"], packed["f1"] = whole["f1"], whole["f2"]
        return packed.view(np.uint8)
    soundfile.write(data := io.BytesIO(), values, **_raw_format(info))
    return data.getvalue()
