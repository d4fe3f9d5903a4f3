"""A shared library from this process's compiled kernels and the arrays that they read.

Whatever refers to something else does so by its address in this process. Those words become relocations.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from rtmask.kernels.jit import C_ENTRIES
from rtmask.kernels.memory import ALIGNMENT_BYTES, PAGE_BYTES

_BYTE = ir.IntType(8)
_POINTER = _BYTE.as_pointer()


def words_of(array: NDArray[Any]) -> NDArray[np.int64]:
    return np.frombuffer(array.tobytes(), np.int64, array.nbytes // 8)


class Linker:
    """`portable` is for any processor with AVX2, instead of for this one."""

    def __init__(self, portable: bool) -> None:
        if sys.platform != "linux":
            raise ValueError("exporting works on Linux only")
        if not shutil.which("cc"):
            raise ValueError("exporting needs cc, to link. On Debian: sudo apt install gcc libc6-dev")
        self._context = cpu_target.target_context
        triple, processor, features = self._context.codegen().magic_tuple()
        if portable:
            if not triple.startswith("x86_64"):
                raise ValueError("a portable export is for x86-64, and has to be made on it")
            processor, features = "haswell", ""
        self._machine = llvm.Target.from_triple(triple).create_target_machine(
            processor, features, opt=3, reloc="pic", codemodel="default"
        )
        self._module = self._context.create_module("rtmask")
        self._arrays: dict[int, NDArray[Any]] = {}
        self._symbols: dict[int, Any] = {}
        self._kernels: list[Any] = []
        self._exports: list[str] = []

    def keep(self, array: NDArray[Any]) -> int:
        """Let `array` go into the library, read-only, if its address does. Returns that address."""
        self._arrays[array.ctypes.data] = array
        return array.ctypes.data

    def text(self, text: str) -> int:
        return self.keep(np.frombuffer(text.encode() + b"\0", np.uint8))

    def export(self, name: str, entry: int, *first_arguments: int) -> None:
        """Give the `c_entry` at an address a public name, with addresses bound to its first arguments."""
        self._exports.append(name)
        self._function(name, entry, first_arguments)

    def _symbol(self, address: int) -> Any:
        if address not in self._symbols:
            make = self._function if address in C_ENTRIES else self._constant
            self._symbols[address] = make(f"part{address}", address).bitcast(_POINTER)
        return self._symbols[address]

    def _function(self, name: str, entry: int, bound: tuple[int, ...] = ()) -> Any:
        """numba's own C wrapper would bring in Python, to report errors that kernels cannot raise."""
        compiled, context = C_ENTRIES[entry], self._context
        result, arguments = compiled._sig.return_type, compiled._sig.args
        self._kernels.append(compiled._library)
        convention, kernel_name = context.call_conv, compiled.native_name.removeprefix("cfunc.")
        kernel = ir.Function(self._module, convention.get_function_type(result, arguments), kernel_name)
        kinds = [context.get_value_type(kind) for kind in (result, *arguments[len(bound) :])]
        function = ir.Function(self._module, ir.FunctionType(kinds[0], kinds[1:]), name)
        builder = ir.IRBuilder(function.append_basic_block())
        values = [*(builder.ptrtoint(self._symbol(part), ir.IntType(64)) for part in bound), *function.args]
        builder.ret(convention.call_function(builder, kernel, result, arguments, values)[1])
        return function

    def _constant(self, name: str, address: int) -> Any:
        array, pieces, start = self._arrays[address], [], 0
        raw, words = bytearray(array.tobytes()), words_of(array)
        for index in [*np.flatnonzero(np.isin(words, [*self._arrays, *C_ENTRIES])), None]:
            plain = raw[start:] if index is None else raw[start : 8 * index]
            pieces.append(ir.Constant(ir.ArrayType(_BYTE, len(plain)), plain))
            if index is not None:
                pieces.append(self._symbol(int(words[index])))
                start = 8 * index + 8
        value = ir.Constant.literal_struct(pieces)
        constant = ir.GlobalVariable(self._module, value.type, name)
        constant.initializer, constant.global_constant = value, True
        constant.align = PAGE_BYTES if len(raw) > 4 * PAGE_BYTES else ALIGNMENT_BYTES
        return constant

    def link(self, *flags: str) -> bytes:
        module = llvm.parse_assembly(str(self._module))
        for library in self._kernels:  # Only what is called comes along.
            module.link_in(library._get_module_for_linking(), preserve=True)
        for part in (*module.functions, *module.global_variables):
            if not part.is_declaration and part.name not in self._exports:
                part.linkage = "internal"
        with tempfile.TemporaryDirectory() as folder:
            code, library = Path(folder, "rtmask.o"), Path(folder, "rtmask.so")
            code.write_bytes(self._machine.emit_object(module))
            # Names are bound on loading, and not in the audio thread. One that libc lacks is an error here.
            command = [
                "cc",
                "-shared",
                "-s",
                "-Wl,-z,now,-z,defs",
                *flags,
                "-o",
                str(library),
                str(code),
                "-lm",
            ]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise ValueError(f"cc could not link: {' '.join(done.stderr.split())}")
            return library.read_bytes()
