import os
import stat
from pathlib import Path

import pytest

from rtmask.atomic import partial_beside, remove_leftovers, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes")


def made(path, mode):
    path.write_bytes(b"old")
    path.chmod(mode)
    return path


def test_a_replacement_is_on_the_disk_before_the_old_file_goes(tmp_path, monkeypatch):
    path, seen = made(tmp_path / "a", 0o644), []
    monkeypatch.setattr(
        os, "fsync", lambda file: seen.append((Path(file.name).read_bytes(), path.read_bytes()))
    )
    with replacing(path) as partial:
        partial.write_bytes(b"new")
    assert seen == [(b"new", b"old")] and path.read_bytes() == b"new"


def test_a_disk_that_fails_late_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(file):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with (
        pytest.raises(OSError, match="Input/output"),
        replacing(path := made(tmp_path / "a", 0o644)) as partial,
    ):
        partial.write_bytes(b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


@posix
@pytest.mark.parametrize(
    ("old", "source", "expected"),
    [
        (0o600, None, 0o600),
        (0o600, 0o644, 0o600),
        (0o644, 0o600, 0o600),
        (0o664, 0o666, 0o664),
        (0o444, 0o644, 0o444),
        (None, 0o600, 0o600),
        (None, 0o640, 0o640),
        (None, 0o444, 0o644),
        (None, 0o777, 0o644),
    ],
)
def test_no_one_new_can_read_it_even_meanwhile(tmp_path, old, source, expected):
    path, umask = made(tmp_path / "a", old) if old else tmp_path / "a", os.umask(0o022)
    try:
        with replacing(path, source and made(tmp_path / "source", source)) as partial:
            assert not partial.stat().st_mode & 0o077 & ~expected
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == expected


@posix
def test_another_group_gains_nothing(tmp_path):
    try:
        os.chown(source := made(tmp_path / "source", 0o640), -1, 12345)
    except PermissionError:
        pytest.skip("needs to give a file away")
    with replacing(tmp_path / "a", source), replacing(source):
        pass
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600
    assert (stat.S_IMODE(source.stat().st_mode), source.stat().st_gid) == (0o640, 12345)


def test_only_a_finished_files_leftovers_are_removed(tmp_path):
    names = ["a.wav", "\u8a71" * 80 + "1.wav", "\u8a71" * 80 + "2.wav"]
    parts = [partial_beside(tmp_path / name) for name in names]
    for part in [*parts, partial_beside(parts[1])]:
        part.touch()
    remove_leftovers(tmp_path, names[:2])
    assert list(tmp_path.iterdir()) == parts[2:]
