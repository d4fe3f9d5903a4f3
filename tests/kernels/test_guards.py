"""The guards of `pytest --guards` do catch a kernel that strays."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
from numba import types
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import floats_at
from tests.kernels import guards

def write(address, index):
    floats_at(address)[index] = 1

record = guards.allocate(guards.layout(first=("f4", 16), second=("f4", 16)))
for index in (15, 16, -1, 64):
    python_entry(write, types.intp, types.intp)(record.ctypes.data, index)
    try:
        print(guards.check(record.base), flush=True)
    except BaseException as error:
        print(error, flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_a_write_past_an_array_or_an_allocation_is_caught():
    no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    command = [sys.executable, "-c", no_core + PROGRAM]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "None",
        "a kernel wrote past the end of first",
        "a kernel wrote past the start of an allocation",
    ]
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS)
