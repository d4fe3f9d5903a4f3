"""What soundfile does best: reading AIFF, CAF and compressed WAV, and encoding Vorbis, which PyAV lacks."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import soundfile

from rtmask.files.source import ENCODINGS, AudioInfo, Block, Source, Write, cut_short, for_encoding

_VORBIS_COMPRESSION = 0.4  # oggenc's quality 6.
_NEAREST_ENCODING = {"PCM_S8": "PCM_U8", "ALAC_20": "PCM_24", "ALAC_24": "PCM_24", "ALAC_32": "PCM_32"}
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


class Sequential(soundfile.SoundFile):
    """A file that is passed through once. Both changes save more time than masking a short file takes."""

    def seekable(self) -> bool:
        return False  # Or soundfile seeks twice for each block.

    def flush(self) -> None:
        """soundfile would wait for the disk on closing."""


def is_plain(sound: soundfile.SoundFile) -> bool:
    return sound.subtype in (*ENCODINGS, "PCM_S8")


def soundfile_source(path: Path, sound: soundfile.SoundFile) -> Source:
    encoding = sound.subtype if sound.subtype in ENCODINGS else _NEAREST_ENCODING.get(sound.subtype, "PCM_16")
    # Vorbis can pass full scale.
    carrier = "float32" if sound.subtype == "VORBIS" else ENCODINGS[encoding].carrier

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

    is_alac = sound.subtype.startswith("ALAC")
    source = Source(
        sound.samplerate,
        sound.channels,
        encoding,
        sound.frames,
        codec="alac" if is_alac else "vorbis" if sound.subtype == "VORBIS" else None,
        lossless=is_alac or is_plain(sound),
        origin=path,
        blocks=blocks,
    )
    return source


@contextlib.contextmanager
def vorbis_writer(path: Path, info: AudioInfo) -> Iterator[Write]:
    order = _VORBIS_ORDER.get(info.channels, slice(None))
    try:
        with Sequential(
            native_name(path),
            "w",
            info.rate,
            info.channels,
            "VORBIS",
            format="OGG",
            compression_level=_VORBIS_COMPRESSION,
        ) as sound:
            yield lambda block: sound.write(for_encoding(block[:, order], "FLOAT"))
    except (soundfile.LibsndfileError, AssertionError) as error:  # The second is for a short write.
        _append(path, bytes(2**16))  # libsndfile says only "System error": this raises the cause.
        raise OSError(None, str(error), path) from None
    os.truncate(path, _append(path, b"\0") - 1)  # It does not report a failed write of an Ogg page.


def _append(path: Path, data: bytes) -> int:
    """Returns the file's new size."""
    try:
        with path.open("ab") as file:
            file.write(data)
            return file.tell()
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
