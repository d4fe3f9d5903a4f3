"""Reading and writing with soundfile: WAV and its relatives, AIFF and CAF, and writing Vorbis."""

import contextlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path

import soundfile

from rtmask.atomic import partial_beside
from rtmask.files.containers import chunks
from rtmask.files.formats import Format
from rtmask.files.source import ENCODINGS, AudioInfo, Block, Source, Write, cut_short, for_encoding

MAX_WAV_BYTES = 2**32 - 2**25  # Of audio: this leaves room for the chunks below.
_VORBIS_COMPRESSION = 0.4  # oggenc's quality 6.
_MAX_CARRIED_BYTES = 2**24
# Tags, time code, markers and loops. They stay true, since the output is aligned with the input.
_CARRIED_CHUNKS = (b"LIST", b"id3 ", b"ID3 ", b"bext", b"iXML", b"cue ", b"smpl")
_NEAREST_ENCODING = {"PCM_S8": "PCM_U8", "ALAC_20": "PCM_24", "ALAC_24": "PCM_24", "ALAC_32": "PCM_32"}
_TAG_NAMES = {name: name for name in ("title", "artist", "album", "date", "genre", "comment", "copyright")}
_TAG_NAMES["track"] = "tracknumber"
# Vorbis orders surround channels differently from WAV, and libsndfile does not reorder them.
_VORBIS_ORDER = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


def native_name(path: Path) -> str | bytes:
    """`path` for soundfile, which cannot encode every POSIX name and takes "-" for a pipe."""
    name = "./-" if str(path) == "-" else str(path)
    return name if os.name == "nt" else os.fsencode(name)


class _Sequential(soundfile.SoundFile):
    """A file that is passed through once. Both changes save more time than masking a short file takes."""

    def seekable(self) -> bool:
        return False  # Or soundfile seeks twice for each block.

    def flush(self) -> None:
        """soundfile would wait for the disk on closing."""


@contextlib.contextmanager
def open_soundfile(path: Path) -> Iterator[Source]:
    with _Sequential(native_name(path)) as sound:
        yield _source(path, sound)


def _source(path: Path, sound: soundfile.SoundFile) -> Source:
    encoding = sound.subtype if sound.subtype in ENCODINGS else _NEAREST_ENCODING.get(sound.subtype, "PCM_16")
    tags = {name: text for name, attribute in _TAG_NAMES.items() if (text := getattr(sound, attribute))}
    carrier = (
        "float32" if sound.subtype == "VORBIS" else ENCODINGS[encoding].carrier
    )  # It can pass full scale.

    def blocks() -> Iterator[Block]:
        for done in range(0, sound.frames, source.block_frames):
            wanted = min(source.block_frames, sound.frames - done)
            try:
                block = sound.read(wanted, carrier, always_2d=True)
            except soundfile.LibsndfileError as error:
                raise cut_short(path, error.error_string.rstrip(".")) from None
            if len(block) < wanted:
                raise cut_short(path, f"it ends after {done + len(block)} of {sound.frames} samples")
            yield block

    source = Source(
        sound.samplerate, sound.channels, encoding, sound.frames, tags=tags, origin=path, blocks=blocks
    )
    return source


@contextlib.contextmanager
def soundfile_writer(path: Path, form: Format, info: AudioInfo) -> Iterator[Write]:
    is_wav, is_vorbis = form.container in ("WAV", "RF64"), form.container == "OGG"
    carried = _carried_chunks(info.origin) if is_wav and info.origin else b""
    encoding = "FLOAT" if is_vorbis else info.encoding
    subtype = (
        "VORBIS" if is_vorbis else "PCM_S8" if (form.container, encoding) == ("CAF", "PCM_U8") else encoding
    )
    order = _VORBIS_ORDER.get(info.channels) if is_vorbis else None
    quality = _VORBIS_COMPRESSION if is_vorbis else None
    sound: soundfile.SoundFile
    max_wav_frames, written = MAX_WAV_BYTES // info.frame_bytes, 0

    def create(container: str) -> soundfile.SoundFile:
        created = _Sequential(
            native_name(path),
            "w",
            info.rate,
            info.channels,
            subtype,
            format=container,
            compression_level=quality,
        )
        for name in () if carried or container == "W64" else _TAG_NAMES:
            if info.tags.get(name):
                setattr(created, _TAG_NAMES[name], info.tags[name])
        return created

    def grow_into_rf64() -> None:
        """Audio of unknown length starts as plain WAV, which more programs read."""
        nonlocal sound
        sound.close()
        plain = path.replace(partial_beside(path))
        try:
            sound = create("RF64")
            for block in soundfile.blocks(
                native_name(plain), info.block_frames, dtype=ENCODINGS[encoding].carrier
            ):
                sound.write(block)
        finally:
            plain.unlink()

    def write(block: Block) -> None:
        nonlocal written
        if written <= max_wav_frames < written + len(block) and sound.format in ("WAV", "WAVEX"):
            grow_into_rf64()
        sound.write(for_encoding(block[:, order] if order else block, encoding))
        written += len(block)

    container = form.container
    if container == "WAV":
        container = "RF64" if (info.frames or 0) > max_wav_frames else "WAVEX" if info.channels > 2 else "WAV"
    try:
        sound = create(container)
        try:
            yield write
        finally:
            sound.close()
    except (
        soundfile.LibsndfileError,
        AssertionError,
    ) as error:  # The second is soundfile's for a short write.
        _append(path, bytes(2**16))  # libsndfile says only "System error": this raises the cause.
        raise OSError(None, str(error), path) from None
    if is_vorbis:
        _check_not_full(path)
    if carried:
        _append_chunks(path, carried)


def _append(path: Path, data: bytes) -> int:
    """Returns the file's new size."""
    try:
        with path.open("ab") as file:
            file.write(data)
            return file.tell()
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _check_not_full(path: Path) -> None:
    """libsndfile does not report a failed write of an Ogg page."""
    os.truncate(path, _append(path, b"\0") - 1)


def _carried_chunks(origin: Path) -> bytes:
    carried = b""
    with origin.open("rb") as file:
        if file.read(4) not in (b"RIFF", b"RF64") or file.read(8)[4:] != b"WAVE":
            return carried
        for name, start, size in chunks(file, 12, "<4sI", 2):
            if name in _CARRIED_CHUNKS and len(carried) + size < _MAX_CARRIED_BYTES:
                file.seek(start)
                if len(body := file.read(size)) == size:
                    carried += struct.pack("<4sI", name, size) + body + bytes(size % 2)
    return carried


def _append_chunks(path: Path, carried: bytes) -> None:
    riff_bytes = _append(path, bytes(path.stat().st_size % 2) + carried) - 8
    with path.open("r+b") as file:
        position, layout = (20, "<Q") if file.read(4) == b"RF64" else (4, "<I")
        file.seek(position)
        file.write(struct.pack(layout, riff_bytes))
