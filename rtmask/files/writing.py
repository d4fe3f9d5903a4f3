"""Writing audio files. The suffix chooses the format, and a file appears whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from rtmask.atomic import is_partial, replacing
from rtmask.files.formats import FORMATS, Format, Unfit
from rtmask.files.pipes import stream_writer
from rtmask.files.sndfile import soundfile_writer
from rtmask.files.source import AudioInfo, Write


@contextlib.contextmanager
def create_audio(path: Path, info: AudioInfo, *, force: bool = False) -> Iterator[Write]:
    """Yield a function that appends (samples, channels) blocks.

    The file appears once the `with` block ends without an exception. A name that is taken, or a format
    that cannot hold the audio, raises a ValueError at the start.
    """
    form = _format_for(path, info)
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name a file")
    _check_free(path, force)
    try:
        # A link stays a link: the file that it points to is replaced.
        with replacing(Path(os.path.realpath(path)) if path.is_symlink() else path) as partial:
            with _writer(partial, form, info) as write:
                yield write
            _check_free(path, force)
    except Unfit as unfit:
        raise ValueError(f"cannot write {path}: {unfit}") from None
    except OSError as error:
        if not is_partial(error.filename):  # The caller's, not this file's.
            raise
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise OSError(f"cannot write {path}: {cause}") from None


def _format_for(path: Path, info: AudioInfo) -> Format:
    if (form := FORMATS.get(suffix := path.suffix.lower())) is None:
        raise ValueError(f"cannot write {path}: end its name in one of {' '.join(FORMATS)}")
    if info.channels > form.max_channels:
        raise ValueError(f"cannot write {path}: {suffix} cannot hold {info.channels} channels. Use .wav")
    return form


def _check_free(path: Path, force: bool) -> None:
    if not force and os.path.lexists(path):
        raise ValueError(f"{path} already exists: add --force to replace it")


@contextlib.contextmanager
def _raw_writer(path: Path, info: AudioInfo) -> Iterator[Write]:
    try:
        with path.open("wb") as file:
            yield stream_writer(file, info, raw=True)
    except OSError as error:
        error.filename = error.filename or path
        raise


def _writer(path: Path, form: Format, info: AudioInfo) -> contextlib.AbstractContextManager[Write]:
    if form.container == "RAW":
        return _raw_writer(path, info)
    if not form.codecs:
        return soundfile_writer(path, form, info)
    from rtmask.files.encoding import compressed_writer  # PyAV takes long to import.

    return compressed_writer(path, form, info)
