"""Compiling kernels, and keeping the machine code between runs.

A `kernel` is called from other kernels. An entry point, made by `python_entry` or `c_entry`, has one
signature, is compiled on first use and is cached on disk with every kernel that it calls.
"""

import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core.bytecode import FunctionIdentity
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from rtmask.kernels.cache import Entry, compiling

# Without numba's runtime (_nrt), a kernel that would allocate does not compile.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "_nrt": False}

C_ENTRIES: dict[int, CFunc] = {}  # By address, for the native export to link.


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` for use in other kernels. It cannot allocate or raise."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A small `kernel` that is merged into its callers, so that their constants shape its loops."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


@functools.cache
def python_entry(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` compiled for these numba argument types. It is called from Python and releases the GIL."""
    return _compile(function, arguments, None)


def c_entry(function: Callable[..., Any], signature: Any) -> int:
    """The address of `function` compiled as a C function, for `memory.call` or a sound card."""
    compiled = _compile(function, signature.args, signature.return_type)
    C_ENTRIES[compiled.address] = compiled
    return int(compiled.address)


@global_compiler_lock  # A second thread waits for the first one's result.
@functools.cache  # An address is valid only while its function lives.
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], c_result: Any) -> Any:
    # numba tells namesakes apart by a serial number, and the linker takes the first of equal symbols. Counted
    # from 1, the numbers of code that other processes have cached would clash.
    FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(7)))
    try:
        if c_result is None:
            options = _OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
            compiled = numba.njit(**options)(function)
            compiled._cache = Entry(function, options)
            compiled.compile(arguments)
            compiled.disable_compile()
        else:
            compiled = CFunc(function, (arguments, c_result), {}, _OPTIONS)
            compiled._cache = Entry(function, _OPTIONS)
            compiled.compile()
    finally:
        compiling.clear()
    return compiled
