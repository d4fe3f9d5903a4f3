"""Sorting out what is in a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from rtmask.files.formats import AUDIO_SUFFIXES


@dataclass
class Survey:
    """Each file is in one of these, itself or through a folder above it."""

    recordings: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # Why, in words that follow "skipped as".
    unreadable: dict[Path, str] = field(default_factory=dict)


def survey(folder: Path, output: Path | None = None) -> Survey:
    """What is in and below `folder`, by the suffixes. Links are followed, but not into `output`."""
    found, real_output = Survey(), output and os.path.realpath(output)

    def search(here: Path, above: frozenset[str]) -> None:
        if (real := os.path.realpath(here)) == real_output:
            return
        if real in above:
            found.skipped[here] = "links to a folder above"
            return
        try:
            with os.scandir(here) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            found.unreadable[here] = f"cannot read {here}: {error.strerror}"
            return
        for entry in entries:
            path = here / entry.name
            try:
                if entry.name.startswith("."):
                    found.skipped[path] = "hidden"
                elif entry.is_dir():
                    search(path, above | {real})
                elif path.suffix.lower() in AUDIO_SUFFIXES:
                    found.recordings.append(path)
                elif entry.is_symlink() and not path.exists():
                    found.skipped[path] = "broken links"
                else:
                    found.skipped[path] = "not audio or video by their suffix"
            except OSError as error:  # Such as a link to itself.
                found.unreadable[path] = f"cannot read {path}: {error.strerror}"

    search(folder, frozenset())
    found.recordings.sort()
    return found
