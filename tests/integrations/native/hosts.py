"""Ways to run an export: ctypes hosts, and the manual's own commands."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
from ctypes import CFUNCTYPE, c_char_p, c_float, c_int, c_size_t, c_ulong, c_void_p

import numpy as np
import pytest

from tests.test_docs import ROOT, blocks_of

MANUAL = (ROOT / "docs/plugin.md").read_text(encoding="utf-8")


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {', '.join(missing)}")


def run_manual(word, folder, **environment):
    """Run the manual's bash block that has `word`."""
    (code,) = (code for code, _ in blocks_of(MANUAL, "bash") if word in code)
    this_rtmask = f'rtmask() {{ {shlex.quote(sys.executable)} -m rtmask "$@"; }}'
    subprocess.run(
        ["bash", "-ec", f"{this_rtmask}\n{code}"], cwd=folder, env=os.environ | environment, check=True
    )


def valgrind(*command, **keywords):
    """Its report, if it is clean."""
    need("valgrind")
    strict = "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=definite,indirect,possible"
    short = "--vex-guest-max-insns=25"  # Its translator runs out of room on net's long runs of FMAs.
    done = subprocess.run(["valgrind", short, *strict, *map(str, command)], capture_output=True, **keywords)
    assert done.returncode == 0, done.stderr.decode()
    return done


def load_library(path):
    library = ctypes.CDLL(str(path), use_errno=True)
    for name, (result, *arguments) in {
        "create": (c_void_p, c_int, c_int),
        "process": (None, c_void_p, c_void_p, c_void_p, c_size_t),
        "set_attenuation": (None, c_void_p, c_float),
        "set_bypass": (None, c_void_p, c_int),
        "delay": (c_int, c_void_p),
        "speech_probability": (c_float, c_void_p),
        "destroy": (None, c_void_p),
    }.items():
        function = getattr(library, f"rtmask_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("UniqueID", c_ulong),
        ("Label", c_char_p),
        ("Properties", c_int),
        *((name, c_char_p) for name in ("Name", "Maker", "Copyright")),
        ("PortCount", c_ulong),
        *(
            (name, c_void_p)
            for name in ("PortDescriptors", "PortNames", "PortRangeHints", "ImplementationData")
        ),
        ("instantiate", CFUNCTYPE(c_void_p, c_void_p, c_ulong, use_errno=True)),
        ("connect_port", CFUNCTYPE(None, c_void_p, c_ulong, c_void_p)),
        ("activate", CFUNCTYPE(None, c_void_p)),
        ("run", CFUNCTYPE(None, c_void_p, c_ulong)),
        *((name, c_void_p) for name in ("run_adding", "set_run_adding_gain", "deactivate")),
        ("cleanup", CFUNCTYPE(None, c_void_p)),
    )


def descriptor(path, index):
    find = ctypes.CDLL(str(path)).ladspa_descriptor
    find.restype, find.argtypes = ctypes.POINTER(Descriptor), [c_ulong]
    return found.contents if (found := find(index)) else None


class Plugin:
    """One instance. `controls` holds the attenuation, bypass, latency and speech probability."""

    def __init__(self, path, rate, channels=1, controls=(np.nan, 0, 0, 0)):
        self.kind, self.controls = descriptor(path, channels - 1), np.array(controls, np.float32)
        self.handle = self.kind.instantiate(ctypes.addressof(self.kind), rate)
        assert self.handle
        self.connect(0, self.controls[:, None])
        self.kind.activate(self.handle)

    def connect(self, first_port, buffers):
        for port, buffer in enumerate(buffers, first_port):
            self.kind.connect_port(self.handle, port, buffer.ctypes.data)

    def process(self, block):
        """(samples, channels), with each output in the buffer of the opposite input."""
        planes = block.T.copy()
        self.connect(4, [*planes, *planes[::-1]])
        self.kind.run(self.handle, len(block))
        return planes[::-1].T

    def __del__(self):
        if self.handle:
            self.kind.cleanup(self.handle)
