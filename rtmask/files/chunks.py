"""The files that are a row of named chunks: WAV, W64, AIFF and CAF."""

import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from rtmask.files.source import cut_short

W64_GUID_TAIL = bytes.fromhex("f3acd3118cd100c04f8edb8a")  # It follows the name of a chunk.
_MAX_CHUNKS = 10_000  # Recorders write about ten.
_MAX_PADDING_BYTES = 2**16
_MAX_CARRIED_BYTES = 2**25
_NAME = re.compile(rb"\w[\w (\)\-.#]{3}")
# What follows the samples of a finished file, and is known even where its size is wrong.
_TRAILER = re.compile(rb"\0?(LIST|id3 |ID3[ \2-\4]|TAG[\0 -~]{5}|APETAGEX|cue |iXML|bext|smpl)")
# These lay the file out, or describe the old samples.
_NOT_CARRIED = {
    *(b"fmt ", b"data", b"fact", b"ds64", b"JUNK", b"junk", b"PAD ", b"FLLR"),
    *(b"PEAK", b"peak", b"levl", b"MD5 ", b"DGDA", b"ovwf", b"ovvw", b"C2PA"),
    *(b"COMM", b"SSND", b"FVER", b"wave", b"desc", b"kuki", b"pakt", b"free"),
}


class Grammar(NamedTuple):
    first: int  # Where the first chunk begins.
    header: struct.Struct  # A name and a size.
    alignment: int
    counted_bytes: int = 0  # Of the header, in the size.
    sound: bytes = b"data"
    lead_bytes: int = 0  # Of the sound's chunk, before its samples.

    def packed(self, name: bytes, body: bytes) -> bytes:
        return self.heading(name, len(body)) + body + bytes(-len(body) % self.alignment)

    def heading(self, name: bytes, size: int) -> bytes:
        return self.header.pack(name + W64_GUID_TAIL, size + self.counted_bytes)  # Cut to the name's length.


GRAMMARS = {
    "wav": Grammar(12, struct.Struct("<4sI"), 2),
    "rifx": Grammar(12, struct.Struct(">4sI"), 2),
    "w64": Grammar(40, struct.Struct("<16sQ"), 8, counted_bytes=24),
    "aiff": Grammar(12, struct.Struct(">4sI"), 2, sound=b"SSND", lead_bytes=8),
    "caf": Grammar(8, struct.Struct(">4sQ"), 1, lead_bytes=4),
}


class Chunk(NamedTuple):
    name: bytes
    start: int  # Of its contents.
    size: int

    def read(self, file: BinaryIO, most_bytes: int = _MAX_CARRIED_BYTES) -> bytes:
        file.seek(self.start)
        return file.read(min(self.size, most_bytes))


class Contents(NamedTuple):
    before: list[Chunk]
    samples: Chunk  # All that are there, whatever the header says.
    after: list[Chunk]
    finished: bool  # Whether the header gave their length.
    streamed: bool = False  # Whether it said that it could not.

    def body(self, file: BinaryIO, name: bytes) -> bytes:
        """The start of the chunk `name` before the samples, or nothing."""
        return next((chunk.read(file, 256) for chunk in self.before if chunk.name == name), b"")


def is_stand_in(size: int) -> bool:
    """For a length that it does not know, FFmpeg writes the most that fits; SoX and arecord, about 2 GiB."""
    return any(0 <= limit - size <= 2**16 for limit in (0x7F000008, 2**31, 2**32 - 1)) or size >= 2**62


def _walk(file: BinaryIO, grammar: Grammar, position: int, file_bytes: int) -> Iterator[Chunk]:
    for _ in range(_MAX_CHUNKS):
        if position + grammar.header.size > file_bytes:
            return
        file.seek(position)
        name, size = grammar.header.unpack(file.read(grammar.header.size))
        chunk = Chunk(name[:4], position + grammar.header.size, max(size - grammar.counted_bytes, 0))
        yield chunk
        position = chunk.start + chunk.size + -chunk.size % grammar.alignment


def contents_of(file: BinaryIO, container: str, name: object) -> Contents:
    """Raises a ValueError if the file holds less than its header states."""
    grammar, file_bytes, before = GRAMMARS[container], file.seek(0, os.SEEK_END), []
    for sound in _walk(file, grammar, grammar.first, file_bytes):
        if sound.name == grammar.sound:
            break
        before.append(sound)
    else:
        raise cut_short(name, "it ends within its header")
    header = Contents(before, sound, [], False)
    long_size = int.from_bytes(header.body(file, b"ds64")[8:16], "little")
    start = sound.start + grammar.lead_bytes
    if container == "aiff":
        start += int.from_bytes(sound.read(file, 4) if sound.size >= 4 else b"")
    if start > file_bytes:
        raise cut_short(name, "it ends within its header")
    held = Chunk(sound.name, start, file_bytes - start)
    end = max(sound.start + (long_size or sound.size), start)
    if not long_size and is_stand_in(sound.size) and end > file_bytes:
        return Contents(before, held, [], False, streamed=True)
    if end > file_bytes:
        raise cut_short(name, f"it holds {held.size} of {end - start} bytes of audio")
    padding = -(end - sound.start) % grammar.alignment
    for position in dict.fromkeys((end + padding, end)):  # Some writers leave the padding out.
        if (after := _chunks_after(file, grammar, position, file_bytes)) is not None:
            if any(chunk.name == b"RIFF" for chunk in after):
                raise ValueError(f"{name} is several WAV files end to end: mask each, or join them with sox")
            return Contents(before, held._replace(size=end - start), after, True)
    return Contents(before, held, [], False)


def _chunks_after(file: BinaryIO, grammar: Grammar, position: int, file_bytes: int) -> list[Chunk] | None:
    """None if what lies there can only be more samples."""
    found = []
    for chunk in _walk(file, grammar, position, file_bytes):
        is_guid = grammar.counted_bytes and chunk.size  # W64 names need not be letters.
        if not (_NAME.fullmatch(chunk.name) or is_guid) or chunk.start + chunk.size > file_bytes:
            break
        found.append(chunk)
    for start in (found[-1].start + found[-1].size if found else position, position):
        file.seek(start)
        rest = file.read(_MAX_PADDING_BYTES)
        if _TRAILER.match(rest) or (len(rest) < _MAX_PADDING_BYTES and not rest.strip(b"\0")):
            return found
    return found if len(found) > 1 else None


def extra_chunks(chunks: list[Chunk]) -> list[Chunk]:
    """Tags, time code, markers, loops and the like. They stay true: the output is aligned with the input."""
    return [chunk for chunk in chunks if chunk.name not in _NOT_CARRIED and chunk.name.strip(b"\0")]


def copied(file: BinaryIO, grammar: Grammar, chunks: list[Chunk], lost: list[str]) -> bytes:
    carried = bytearray()
    for chunk in extra_chunks(chunks):
        if len(carried) + chunk.size > _MAX_CARRIED_BYTES:
            lost.append(label(chunk))
        else:
            file.seek(chunk.start - grammar.header.size)
            carried += file.read(grammar.header.size + chunk.size) + bytes(-chunk.size % grammar.alignment)
    return bytes(carried)


def label(chunk: Chunk) -> str:
    return f"the chunk {chunk.name.decode('latin-1').strip()!r}"
