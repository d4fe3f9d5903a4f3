"""A recording that survives whatever ends it.

It grows as a visible WAV file whose header is always true, and gets the name and format that were asked for
only at the end. It is deleted only once that file is on the disk.
"""

import contextlib
import io
import itertools
import os
import threading
from pathlib import Path

import numpy as np

from rtmask.files.formats import FORMATS
from rtmask.files.pcm import encoded, part_source
from rtmask.files.source import AudioInfo, Block
from rtmask.files.wav import FileHeader, format_for
from rtmask.files.writing import create_audio

_KEPT_NAME_BYTES = 200  # Of the 255 that a name may have.


class _Trial(Exception):
    """Leaves `create_audio` without a file."""


class Take:
    """A context manager. An error that leaves it says where the recording is."""

    def __init__(self, target: Path, info: AudioInfo, *, force: bool = False) -> None:
        self.target, self._info, self._force = target, info, force
        with contextlib.suppress(_Trial), create_audio(target, info, force=force):
            raise _Trial  # A name or a format that will not do is refused now, and not after an hour.
        self._header = FileHeader("WAV", info, format_for(info), b"", 0)
        self._header_bytes, self._data_bytes = len(self._header.packed(0)), 0
        self._writing = threading.Lock()
        self.path, self._file = _new_file_beside(target)

    def __enter__(self) -> "Take":
        self.write(np.empty((0, self._info.channels), np.float32))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.finish(error)

    def finish(self, error: BaseException | None) -> None:
        """Save what there is. `error` is what ended the run."""
        if error and not self._data_bytes:
            self._file.close()
            self.path.unlink(missing_ok=True)
            return
        try:
            with self._writing:
                self._save()
        except (ValueError, OSError) as failure:
            error = error or failure
        finally:
            self._file.close()
        if isinstance(error, ValueError | OSError):
            raise OSError(f"{error}. The recording is in {self.path}") from None

    def write(self, block: Block) -> None:
        with self._writing:
            self._append(encoded(block, self._info).tobytes())

    def _append(self, data: bytes) -> None:
        try:
            self._write_at(self._header_bytes + self._data_bytes, data)
            self._write_at(0, self._header.packed(self._data_bytes + len(data)))
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self._header_bytes + self._data_bytes)
            raise OSError(f"cannot go on recording: {error.strerror}") from None
        self._data_bytes += len(data)

    def _write_at(self, position: int, data: bytes) -> None:
        self._file.seek(position)
        while data:
            data = data[self._file.write(data) :]

    def _save(self) -> None:
        is_in_place = self.path.exists() and os.path.samestat(self.path.stat(), os.fstat(self._file.fileno()))
        is_wav = FORMATS[self.target.suffix.lower()].container == "WAV"
        if is_in_place and is_wav and self._data_bytes and not os.path.lexists(self.target):
            self._file.close()
            self.path = self.path.rename(self.target)  # This needs no room on the disk.
            return
        file: io.BufferedReader = io.BufferedReader(self._file)
        with file, create_audio(self.target, self._info, force=self._force) as write:
            for block in part_source(
                file, self._info, self._header_bytes, self._data_bytes, "LITTLE"
            ).blocks():
                write(block)
        unfinished, self.path = self.path, self.target
        with contextlib.suppress(PermissionError), self.target.open("r+b") as saved:  # It may be read-only.
            os.fsync(saved)
        if is_in_place:
            unfinished.unlink()


def _new_file_beside(target: Path) -> tuple[Path, io.FileIO]:
    mode = 0o600 if target.exists() else 0o666  # The file that it is to replace may be private.
    stem = os.fsencode(target.stem.lstrip(".") or "take")[:_KEPT_NAME_BYTES].decode(errors="ignore")
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    while True:
        path = target.with_name(f"{stem}.unfinished{next(numbers)}.wav")
        try:
            return path, io.FileIO(path, "x+", opener=lambda name, flags: os.open(name, flags, mode))
        except FileExistsError:
            continue
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror}") from None
