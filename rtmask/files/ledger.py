"""Remembering how a folder's outputs were made, so that a later run does not take them for its own."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

import numpy as np

from rtmask.atomic import replacing
from rtmask.estimators.interface import Model
from rtmask.options import Options

NAME = ".rtmask.jsonl"


def recipe_of(options: Options, model: Model, tracks: object) -> str:
    """The same for all ways of asking for the same masking."""
    chosen = {"estimator": model.estimator.name, "voices": model.estimator.voices, "model": None}
    settings = vars(options) | chosen | {"tracks": tracks}
    digest = hashlib.sha256(repr(sorted(settings.items())).encode())
    for numbers in vars(model).values():
        if isinstance(numbers, np.ndarray | np.generic):
            digest.update(numbers.tobytes())
    return digest.hexdigest()[:16]


def _stamp(output: Path) -> list[int]:
    """Tells an output from a file that took its place."""
    status = output.stat()
    return [status.st_size, status.st_mtime_ns]


class Ledger:
    """A hidden file beside the outputs, with a line for each. Without it they are merely of unknown make."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self._entries: dict[str, list[object]] = {}
        self._stale_lines = 0
        with contextlib.suppress(OSError):
            lines = self._path.read_bytes().splitlines() if self._path.is_file() else []
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # A killed run may leave half a line.
                    name, *entry = json.loads(line)
                    self._entries[name] = entry
            self._stale_lines = len(lines) - len(self._entries)

    def recipe_for(self, output: Path) -> object:
        """None if no run is known to have made it."""
        entry = self._entries.get(output.name, [])
        return entry[0] if entry[1:] == _stamp(output) else None

    def tidy(self) -> None:
        """Drop the lines that later ones overrule."""
        if self._stale_lines:
            with contextlib.suppress(OSError), replacing(self._path) as partial:
                lines = (json.dumps([name, *entry]) + "\n" for name, entry in self._entries.items())
                partial.write_text("".join(lines), encoding="ascii")

    def add(self, output: Path, recipe: str) -> None:
        """Threads may call it at once: a line is appended by one write."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
        with contextlib.suppress(OSError), os.fdopen(os.open(self._path, flags, 0o666), "wb", 0) as file:
            file.write(json.dumps([output.name, recipe, *_stamp(output)]).encode() + b"\n")
