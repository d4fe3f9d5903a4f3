"""Writing a file so that it appears whole or not at all."""

import contextlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{8}\.part", re.DOTALL)
_KEPT_CHARACTERS = 48  # At up to four bytes each, they leave room within the 255 bytes of a name.


def _stem(name: str) -> str:
    if len(name) <= _KEPT_CHARACTERS:
        return name
    return f"{name[:_KEPT_CHARACTERS]}{zlib.crc32(os.fsencode(name)):08x}"


def partial_beside(path: Path) -> Path:
    """A fresh hidden name for an unfinished `path`, or another one for the same file if `path` is such."""
    stem = match[1] if (match := _PARTIAL.fullmatch(path.name)) else _stem(path.name)
    return path.with_name(f".{stem}.{os.urandom(4).hex()}.part")


def is_partial(path: object) -> bool:
    return bool(_PARTIAL.fullmatch(Path(str(path)).name))


def remove_leftovers(folder: Path, finished: Iterable[str]) -> None:
    """Remove the hidden parts that killed runs left of files that are now whole."""
    stems = set(map(_stem, finished))
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if (match := _PARTIAL.fullmatch(entry.name)) and match[1] in stems:
                Path(entry.path).unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path` to write to. It takes the place of `path` if the block succeeds."""
    partial = partial_beside(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
