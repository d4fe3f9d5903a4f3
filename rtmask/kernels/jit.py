"""Compiling kernels, and keeping the machine code between runs.

A `kernel` is called from other kernels. An entry point, made by `python_entry` or `c_entry`, has one
signature, is compiled on first use and is cached on disk with every kernel that it calls.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock

# Without numba's runtime (_nrt), a kernel that would allocate does not compile.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "_nrt": False}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (rtmask[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_IMPORTED_AT = time.time()
_log = logging.getLogger("rtmask")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` for use in other kernels. It cannot allocate or raise."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A small `kernel` that is merged into its callers, so that their constants shape its loops."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


@functools.cache
def python_entry(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` compiled for these numba argument types. It is called from Python and releases the GIL."""
    return _compile(numba.njit, function, arguments, nogil=True, no_cfunc_wrapper=True)


@functools.cache
def c_entry(function: Callable[..., Any], signature: Any) -> int:
    """The address of `function` compiled as a C function, for `memory.call` or a sound card."""
    compiled = _compile(numba.cfunc, function, signature)
    _c_functions.append(compiled)
    return int(compiled.address)


_c_functions: list[Any] = []  # An address is valid only while its function lives.


def _compile(decorator: Any, function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    folder = _cache_folder(function, signature)
    with (
        global_compiler_lock,  # So other users of numba never meet these two settings.
        _setting(numba.config, "CACHE_DIR", str(folder or "")),
        _setting(caching.Cache, "load_overload", _load_from_cache),
        event.install_listener("numba:compile", _Announcer()),
    ):
        return decorator(signature, cache=folder is not None, **_OPTIONS, **options)(function)


def _load_from_cache(cache: Any, signature: Any, context: Any) -> Any:
    """numba's own first imports its whole run-time library, and scipy, which our kernels do not use.

    That would double the start-up time. A cache that a crash has cut short counts as empty.
    """
    try:
        return cache._load_overload(signature, context)
    except (OSError, EOFError, pickle.UnpicklingError):
        cache.flush()
        return None


@contextlib.contextmanager
def _setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _cache_folder(function: Callable[..., Any], signature: Any) -> Path | None:
    """A writable folder for this entry point alone, named after all the source that goes into it.

    numba itself notices changes only in the entry point's own file, and its index of several
    signatures is not safe against processes that compile at the same time.
    """
    digest = hashlib.sha256(f"{signature} {numba.__version__} {numba.config.CPU_NAME}".encode())
    for path in sorted(_sources(Path(function.__code__.co_filename))):
        if _IMPORTED_AT < path.stat().st_mtime <= time.time():  # Upgraded under us: we may hold the old code.
            return None
        digest.update(path.read_bytes())
    base = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("rtmask"))
    folder = base / f"{function.__name__}-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@functools.cache
def _sources(path: Path) -> frozenset[Path]:
    """`path` and every module of ours that it imports with `from`, directly or not."""
    found = {path}
    for module, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        base = _ROOT.joinpath(*module.split("."))
        for candidate in (base, *(base / name for name in re.findall(r"\w+", names) if base.is_dir())):
            if candidate.with_suffix(".py").is_file():
                found |= _sources(candidate.with_suffix(".py"))
    return frozenset(found)


class _Announcer(event.Listener):
    """Explains the wait, once, when there is nothing in the cache."""

    announced = False

    def on_start(self, _: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            _log.info("Compiling for this processor. This takes some seconds, on first use only.")

    def on_end(self, _: Any) -> None:
        pass
