"""Pickles that are checked before they are opened, for state that kernels trust."""

import hashlib
import pickle
from typing import Any

from numba.core import serialize

import rtmask


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def seal(contents: Any, layout: str) -> tuple[str, bytes, bytes]:
    """`contents` for `unseal`, in this version of rtmask and with this `layout` alone."""
    payload = serialize.dumps(contents)  # numba's cloudpickle, which also carries a notebook's estimator.
    return rtmask.__version__, _digest(layout.encode(), payload), payload


def unseal(sealed: Any, layout: str) -> Any:
    """What was sealed, or a ValueError. This finds accidents: like any pickle, it must come from a friend."""
    match sealed:
        case (rtmask.__version__, digest, bytes(payload)) if digest == _digest(layout.encode(), payload):
            return pickle.loads(payload)
    raise ValueError(f"this pickle is damaged, or is not from rtmask {rtmask.__version__}: make a new Stream")
