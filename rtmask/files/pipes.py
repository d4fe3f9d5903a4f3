"""Audio on pipes, as WAV or raw PCM. Samples are passed on as soon as they arrive."""

import io
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import soundfile

from rtmask.files.source import ENCODINGS, AudioInfo, Block, Source, Write, cut_short, for_encoding
from rtmask.files.wav import header_for, read_header

_AFTER_THE_AUDIO = re.compile(rb"\0?([\w ]{4}|ID3|TAG|\Z)")  # A pad byte, then a chunk, a tag or nothing.
# SoX scales FFmpeg's stand-in for an unknown length as if it were true, so a long one on a pipe is doubted.
_BELIEVED_BYTES, _BELIEVED_SECONDS = 2**28, 3600
_log = logging.getLogger("rtmask")


def wav_source(stream: io.BufferedReader, name: object) -> Source:
    info, stated_bytes = read_header(stream, name)
    if info is None:
        raise ValueError(f"{name} is a WAV stream, so it must hold little-endian PCM or floats: convert it")
    if stated_bytes is None:
        return _source(name, info, _pieces(stream, info))
    frames = stated_bytes // info.frame_bytes
    believed = stream.seekable() or (
        stated_bytes < _BELIEVED_BYTES and frames < _BELIEVED_SECONDS * info.rate
    )

    def pieces() -> Iterator[bytes]:
        read_bytes = 0
        for piece in _pieces(stream, info, stated_bytes):
            read_bytes += len(piece)
            yield piece
        if read_bytes < stated_bytes:
            if believed:
                raise cut_short(name, f"it holds {read_bytes} of {stated_bytes} bytes of audio")
            _log.warning("%s ended before the length in its header, which was probably a stand-in.", name)
        elif not _AFTER_THE_AUDIO.match(following := stream.read(5)):
            yield following  # The writer could not go back to correct the length, or did not live to.
            yield from _pieces(stream, info)

    return _source(name, replace(info, frames=frames if believed and frames else None), pieces())


def raw_source(stream: io.BufferedReader, name: object, info: AudioInfo) -> Source:
    """Little-endian samples with no header."""
    if stream.peek(4).startswith((b"RIFF", b"fLaC", b"OggS")):
        raise ValueError(f"{name} has a header: leave out --rate and --channels, which describe raw PCM")
    if stream.seekable():
        info = replace(info, frames=(os.fstat(stream.fileno()).st_size - stream.tell()) // info.frame_bytes)
    return _source(name, info, _pieces(stream, info))


def _pieces(stream: io.BufferedReader, info: AudioInfo, left_bytes: int = 2**63) -> Iterator[bytes]:
    block_bytes = info.block_frames * info.frame_bytes
    while piece := stream.read1(min(block_bytes, left_bytes)):
        left_bytes -= len(piece)
        yield piece


def _source(name: object, info: AudioInfo, pieces: Iterator[bytes]) -> Source:
    def blocks() -> Iterator[Block]:
        frame_bytes, rest = info.frame_bytes, b""
        for piece in pieces:
            data = rest + piece
            whole = len(data) - len(data) % frame_bytes
            rest = data[whole:]
            yield _decoded(data[:whole], info)
        if rest and not (rest == b"\0" and frame_bytes % 2):  # WAV pads an odd length with a zero.
            raise cut_short(name, "it ends within a sample")

    return Source(**vars(info), blocks=blocks)


def stream_writer(stream: io.BufferedWriter, info: AudioInfo, *, raw: bool) -> Write:
    def send(data: Any) -> None:
        stream.write(data)
        stream.flush()

    if not raw:
        send(header_for(info))
    return lambda block: send(_encoded(for_encoding(block, info.encoding), info))


_STORED_AS_CARRIED = ("PCM_16", "PCM_32", "FLOAT", "DOUBLE")


def _raw_format(info: AudioInfo) -> dict[str, Any]:
    return {"samplerate": info.rate, "format": "RAW", "subtype": info.encoding, "endian": "LITTLE"}


def _decoded(data: bytes, info: AudioInfo) -> Block:
    carrier = ENCODINGS[info.encoding].carrier
    if info.encoding in _STORED_AS_CARRIED or not data:
        return np.frombuffer(data, carrier).reshape(-1, info.channels)
    with soundfile.SoundFile(io.BytesIO(data), channels=info.channels, **_raw_format(info)) as sound:
        return sound.read(dtype=carrier, always_2d=True)


def _encoded(block: Block, info: AudioInfo) -> Any:
    if info.encoding in _STORED_AS_CARRIED:
        return block
    soundfile.write(data := io.BytesIO(), block, **_raw_format(info))
    return data.getvalue()
