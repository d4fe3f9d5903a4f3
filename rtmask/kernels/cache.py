"""Machine code, kept between runs. Whatever is wrong with the cache costs a compilation and nothing else.

numba's own cache notices changes only in the entry point's file, runs damaged code, and must be writable.
"""

import contextlib
import hashlib
import logging
import pickle
import sys
import threading
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

from rtmask.atomic import replacing
from rtmask.kernels.fingerprint import fingerprint

_FORMAT = 1  # Of an entry's file.
_VERSIONS = _FORMAT, sys.version, numba.__version__, llvmlite.__version__, np.__version__
_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger("rtmask")

# `rtmask compile` also fills a folder for this processor, whose code runs on any with these features.
PORTABLE_FOLDER, PORTABLE_PROCESSOR = "avx2", "haswell"
_PORTABLE_FEATURES = {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+popcnt"}

compiling = threading.Event()  # Set from a miss until its entry point is ready.


def folder() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("rtmask"))


class Entry(caching.NullCache):
    """One entry point's file, named after all that goes into its code. numba calls the two public methods."""

    must_store = (
        False  # While filling the cache, portable code will not do, and failing to write is an error.
    )
    _wait_explained = False

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._name: str | None = None

    def load_overload(self, signature: Any, context: Any) -> Any:
        processor = architecture, _, features = context.codegen().magic_tuple()
        self._name = self._name_for(signature, processor)
        compiled = _read(context, "", self._name)
        if not (compiled or Entry.must_store) and _PORTABLE_FEATURES.issubset(features.split(",")):
            portable_name = self._name_for(signature, (architecture, PORTABLE_PROCESSOR, ""))
            compiled = _read(context, PORTABLE_FOLDER, portable_name)
        if not compiled:
            compiling.set()
            if not Entry._wait_explained:
                Entry._wait_explained = True
                _log.info("Compiling for this processor. This takes some seconds, on first use only.")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._name is None or compiled.library.has_dynamic_globals:  # Those are this process's addresses.
            return
        with contextlib.suppress(*() if Entry.must_store else (OSError, RuntimeError, pickle.PicklingError)):
            code = serialize.dumps(compiled._reduce())
            folder().mkdir(parents=True, exist_ok=True)
            with replacing(folder() / self._name) as partial:
                partial.write_bytes(_checksum(self._name, code) + code)

    def _name_for(self, signature: Any, processor: tuple[str, str, str]) -> str | None:
        settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
        digest = fingerprint(self._function, str(signature), self._options, processor, settings, _VERSIONS)
        return digest and f"{self._function.__name__.strip('<>')}-{digest[:32]}.kernel"


def _read(context: Any, subfolder: str, name: str | None) -> Any:
    if name is None:
        return None
    # No file, no home folder, or code from a module that pickle cannot find by its name.
    with contextlib.suppress(OSError, RuntimeError, ImportError, AttributeError):
        stored = (folder() / subfolder / name).read_bytes()
        if stored[:_CHECKSUM_BYTES] == _checksum(name, code := stored[_CHECKSUM_BYTES:]):
            # numba's own would first import its run-time library and scipy, doubling the start-up.
            return CompileResult._rebuild(context, *pickle.loads(code))
    return None


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
