"""A digest of all that numba would compile into a function: bytecode and constants, as they are in memory.

No file is read, so it holds for code that was typed at a prompt, frozen, or upgraded since it was imported.
"""

import collections
import enum
import functools
import hashlib
import opcode
import operator
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import datamodel, imputils
from numba.core.dispatcher import Dispatcher
from numba.core.typing import templates
from numba.extending import _Intrinsic

# These are known by name. The cache adds their versions.
_LIBRARIES = {"abc", "builtins", "cmath", "llvmlite", "math", "numba", "numpy", "operator", "_operator"}
_PLAIN = {bool, int, float, complex, str, bytes, range, slice, type(None), type(...)}

_first_seen: dict[Any, tuple[str, list[Any]]] = {}


class _Unknown(Exception):
    """Something that may change the machine code without changing the digest."""


def fingerprint(function: FunctionType, *also: Any) -> str | None:
    """Changes with `function`, all that it reaches, and the values `also`. None if it cannot tell."""
    extensions = _extensions()
    parts: list[Any] = list(extensions[operator])
    try:
        digest = hashlib.sha256(_describe((function, also), parts).encode())
        places = {part: place for place, part in enumerate(parts)}
        for part in parts:  # The list grows.
            text, reached = _describe_part(part)
            names = _names(part.__code__) if isinstance(part, FunctionType) else []
            reached = reached + [found for owner in (part, *names) for found in extensions.get(owner, ())]
            for other in reached:
                if other not in places:
                    places[other] = len(parts)
                    parts.append(other)
            digest.update(f"{text} {[places[other] for other in reached]}".encode())
    except _Unknown:
        return None
    return digest.hexdigest()


def _describe_part(part: Any) -> tuple[str, list[Any]]:
    """A function, kernel or class as text, and the other such parts that it names."""
    reached: list[Any] = []
    contents: Any
    if isinstance(part, Dispatcher):
        if part.signatures and part not in _first_seen:
            raise _Unknown  # It was compiled with constants that may have changed since.
        contents = part.py_func, part.targetoptions, part.locals
    elif isinstance(part, FunctionType):
        contents = [cell.cell_contents for cell in part.__closure__ or ()]
        if not _in_library(part):
            used = list(_look_up(part.__globals__, _names(part.__code__)))
            contents += [part.__code__, part.__defaults__, part.__kwdefaults__, used]
    else:
        members = {name: value for name, value in vars(part).items() if isinstance(value, FunctionType)}
        contents = members, part.__bases__, datamodel.default_manager._handlers.get(part)
    described = _describe(contents, reached), reached
    if _first_seen.setdefault(part, described) != described:
        raise _Unknown  # A kernel that has been compiled keeps the constants that it first saw.
    return described


def _describe(value: Any, reached: list[Any]) -> str:
    """`value` as text that is the same in every process. Its functions and classes are added to `reached`."""
    if type(value) in _PLAIN:
        return repr(value)
    match value:
        case list() | tuple():
            items = [_describe(item, reached) for item in value]
            return f"{getattr(value, '_fields', '')}({','.join(items)})"
        case FunctionType() | Dispatcher() | type():
            # A library's nested function may wrap one of ours.
            if not _in_library(value) or isinstance(value, Dispatcher) or "<locals>" in value.__qualname__:
                reached.append(value)
            return f"{value.__module__}.{value.__qualname__}"
        case CodeType():
            return _describe_code(value)
        case _Intrinsic():
            return _describe(value._defn, reached)
        case ModuleType() | BuiltinFunctionType() | np.ufunc():
            return value.__name__
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            return f"{_describe_dtype(value.dtype)}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        case np.dtype():
            return _describe_dtype(value)
        case enum.Enum():
            return repr(value)
        case dict():
            return _describe(list(value.items()), reached)
        case set() | frozenset():
            return _describe(sorted(value, key=repr), reached)
        case functools.partial():
            return _describe((value.func, value.args, value.keywords), reached)
        case ir.Type() | types.Type():
            return f"{value}{_describe(type(value), reached)}"
        case _ if _in_library(value) and hasattr(value, "__name__"):  # Such as NumPy's wrapped functions.
            return f"{value.__module__}.{value.__name__}"
    raise _Unknown


_describe_dtype = functools.cache(repr)


@functools.cache
def _describe_code(code: CodeType) -> str:
    """Without its file and line numbers."""
    if opcode.opmap["IMPORT_NAME"] in code.co_code[::2]:
        raise _Unknown
    instructions = code.co_code.hex(), code.co_exceptiontable, code.co_names, _describe(code.co_consts, [])
    return f"{code.co_varnames}{code.co_argcount} {code.co_flags}{instructions}"


def _in_library(value: Any) -> bool:
    module = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", None)
    return str(module).partition(".")[0] in _LIBRARIES


@functools.cache
def _names(code: CodeType) -> list[str]:
    """The globals and attributes that `code` and the functions inside it name."""
    inner = [name for value in code.co_consts if isinstance(value, CodeType) for name in _names(value)]
    return sorted({*code.co_names, *inner})


def _look_up(scope: dict[str, Any], names: list[str], around: tuple[ModuleType, ...] = ()) -> Iterator[Any]:
    """What `names` stand for in `scope`, and in the modules that they name there."""
    for name in names:
        if name in scope:
            yield name, (value := scope[name])
            if isinstance(value, ModuleType) and not _in_library(value) and value not in around:
                members = {name: getattr(value, name) for name in names if hasattr(value, name)}
                yield from _look_up(members, names, (*around, value))


def _extensions() -> dict[Any, list[Any]]:
    """What has been taught to numba from outside it, under the function, type or name that brings it in."""
    found = collections.defaultdict(list)

    def file(implementation: Any, function: Any, operands: tuple[Any, ...] = ()) -> None:
        kinds = [kind if isinstance(kind, type) else type(kind) for kind in operands]
        owners = [function] * isinstance(function, FunctionType) + kinds
        if own := [owner for owner in owners if not _in_library(owner)]:
            found[own[0]].append(implementation)
        elif not _in_library(implementation):
            name = getattr(function, "__name__", function)
            found[operator if hasattr(operator, str(name)) else name].append(implementation)

    for implementation, function, operands in imputils.builtin_registry.functions:
        if not _in_library(implementation) or function == "iternext":
            file(implementation, function, operands)
    for template in (*templates.builtin_registry.functions, *templates.builtin_registry.attributes):
        if (overload := getattr(template, "_overload_func", None)) and not _in_library(overload):
            file(overload, getattr(template, "_attr", template.key))
        elif isinstance(template.key, FunctionType) and not _in_library(template.key):
            file(getattr(template, "generic", template), template.key)  # It names the types that a call has.
    return found
