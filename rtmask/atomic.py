"""Writing a file so that it appears whole or not at all."""

import contextlib
import os
import re
import stat
import sys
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
def replacing(path: Path, made_from: Path | None = None) -> Iterator[Path]:
    """Yield an empty hidden file beside `path`. It takes the place of `path` if the block succeeds.

    No one may read it who could not read the old `path`, or the file that it is `made_from`.
    """
    partial, old = partial_beside(path), _status(path)
    limits = [status for status in (old, made_from and _status(made_from)) if status]
    try:
        partial.touch(_shared_mode(limits, _group_of_new_files(path.parent)), exist_ok=False)
        yield partial
        if path.exists():  # Or a power cut could leave the new name with none of its contents.
            _wait_for_disk(partial)
        if old:
            _inherit_access(partial, old, limits)
        partial.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise


def _status(path: Path) -> os.stat_result | None:
    try:
        return status if stat.S_ISREG((status := path.stat()).st_mode) else None
    except OSError:
        return None


def _group_of_new_files(folder: Path) -> int | None:
    """None where that depends on the system: some give the folder's group, and some the user's."""
    with contextlib.suppress(OSError):
        status = folder.stat()
        if sys.platform != "linux" or status.st_mode & stat.S_ISGID or status.st_gid == os.getegid():
            return status.st_gid
    return None


def _shared_mode(limits: list[os.stat_result], group: int | None) -> int:
    """The most that a file of `group` may allow. Another group is allowed what everyone was."""
    mode = 0o666
    for limit in limits:
        mode &= limit.st_mode | 0o600
        if limit.st_gid != group:
            mode &= 0o606 | (limit.st_mode & 0o006) << 3
    return mode


def _inherit_access(partial: Path, old: os.stat_result, limits: list[os.stat_result]) -> None:
    if sys.platform == "win32":  # There a file inherits from its folder.
        return
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(partial, owner, group)
    with contextlib.suppress(OSError):  # Memory cards have no modes.
        partial.chmod(_shared_mode(limits, partial.stat().st_gid) & old.st_mode)


def _wait_for_disk(path: Path) -> None:
    try:
        with path.open("r+b", buffering=0) as file:
            os.fsync(file)
            if sys.platform == "darwin":  # There fsync stops at the drive's cache.
                import fcntl

                with contextlib.suppress(OSError):  # Network volumes lack it.
                    fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
