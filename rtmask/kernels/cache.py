"""Machine code, kept between runs. Whatever is wrong with the cache costs a compilation and nothing else.

numba's own cache notices changes only in the entry point's file, runs damaged code, and must be writable.
"""

import contextlib
import hashlib
import logging
import pickle
import sys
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


class Entry(caching.NullCache):
    """One entry point's file, named after all that goes into its code. numba calls the two methods."""

    _wait_explained = False

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._path: Path | None = None

    def load_overload(self, signature: Any, context: Any) -> Any:
        settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
        processor = context.codegen().magic_tuple()  # Its architecture, name and features.
        if digest := fingerprint(
            self._function, str(signature), self._options, processor, settings, _VERSIONS
        ):
            # No file, no home folder, or code from a module that pickle cannot find by its name.
            with contextlib.suppress(OSError, RuntimeError, ImportError, AttributeError):
                folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("rtmask"))
                self._path = folder / f"{self._function.__name__.strip('<>')}-{digest[:32]}.kernel"
                stored = self._path.read_bytes()
                if stored[:_CHECKSUM_BYTES] == self._checksum(code := stored[_CHECKSUM_BYTES:]):
                    # numba's own would first import its run-time library and scipy, doubling the start-up.
                    return CompileResult._rebuild(context, *pickle.loads(code))
        if not Entry._wait_explained:
            Entry._wait_explained = True
            _log.info("Compiling for this processor. This takes some seconds, on first use only.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._path is None or compiled.library.has_dynamic_globals:  # Those are this process's addresses.
            return
        with contextlib.suppress(OSError, pickle.PicklingError):
            code = serialize.dumps(compiled._reduce())
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as partial:
                partial.write_bytes(self._checksum(code) + code)

    def _checksum(self, code: bytes) -> bytes:
        assert self._path is not None
        return hashlib.sha256(self._path.name.encode() + code).digest()
