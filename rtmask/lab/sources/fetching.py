"""The files of a git repository or a Debian package at a pinned version. Nothing is checked out or run."""

import hashlib
import io
import logging
import re
import subprocess
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Files = Iterator[tuple[str, bytes]]
_log = logging.getLogger("rtmask")


def _run(*command: Any, cwd: Path) -> bytes:
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise ValueError(f"'{' '.join(map(str, command))}' failed in {cwd}: {reason}")
    return done.stdout


def _chosen(paths: Iterable[str], pattern: re.Pattern[str], most: int) -> list[str]:
    """Those that match, or a fixed, scattered choice of `most` of them."""
    matching = sorted(
        filter(pattern.fullmatch, paths), key=lambda path: hashlib.sha256(path.encode()).digest()
    )
    return sorted(matching[: most or None])


def git_files(repository: str, commit: str, pattern: re.Pattern[str], most: int, downloads: Path) -> Files:
    """From GitHub's owner/name, or from the clone `downloads`/owner+name if that has the commit."""
    clone = downloads / repository.replace("/", "+")
    if not clone.exists():
        clone.mkdir(parents=True)
        _run("git", "init", "--bare", cwd=clone)
    try:
        _run("git", "cat-file", "-e", commit, cwd=clone)
    except ValueError:
        _run("git", "fetch", "--quiet", "--depth=1", f"https://github.com/{repository}", commit, cwd=clone)
    listing = _run("git", "ls-tree", "-rz", "--full-tree", commit, cwd=clone).decode(errors="replace")
    blobs = {
        path: about.split()[2] for about, path in (row.split("\t", 1) for row in listing.split("\0")[:-1])
    }
    seen = set()
    with subprocess.Popen(
        ["git", "cat-file", "--batch"], cwd=clone, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as git:
        assert git.stdin and git.stdout
        for path in _chosen(blobs, pattern, most):
            if blobs[path] in seen:  # A copy could be both trained on and held out.
                continue
            seen.add(blobs[path])
            git.stdin.write(f"{blobs[path]}\n".encode())
            git.stdin.flush()
            size = git.stdout.readline().split()[-1]
            if size.isdigit():
                yield path, git.stdout.read(int(size) + 1)[:-1]
            else:
                _log.warning("%s: this clone lacks %s.", repository, path)


def debian_files(package: str, version: str, pattern: re.Pattern[str], most: int, downloads: Path) -> Files:
    """Through apt, which must know Debian 12, unless the package is in `downloads`."""
    archive = downloads.resolve() / f"{package}_{version}_all.deb"
    if not archive.exists():
        downloads.mkdir(parents=True, exist_ok=True)
        _run("apt-get", "download", f"{package}={version}", cwd=downloads)
    with tarfile.open(fileobj=io.BytesIO(_run("dpkg-deb", "--fsys-tarfile", archive, cwd=downloads))) as tar:
        for path in _chosen((member.name for member in tar if member.isfile()), pattern, most):
            if file := tar.extractfile(path):
                yield path, file.read()
