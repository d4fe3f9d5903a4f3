"""The compile cache, from separate processes."""

import os
import subprocess
import sys

import pytest
from numba.core.errors import NumbaError

from rtmask.kernels.jit import python_entry

# A copy of the package's root, with one kernel in one file and its entry point in another.
PROGRAM = """
import logging, pathlib, sys
import rtmask
from rtmask.kernels import jit
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
jit._ROOT = pathlib.Path.cwd()
rtmask.__path__.append("rtmask")
from rtmask.outer import entry
print(jit.python_entry(entry)())
"""


def write_kernels(folder, answer):
    (folder / "rtmask").mkdir(exist_ok=True)
    (folder / "rtmask/inner.py").write_text(
        f"from rtmask.kernels.jit import kernel\n@kernel\ndef f(): return {answer}\n"
    )
    (folder / "rtmask/outer.py").write_text("from rtmask.inner import f\ndef entry(): return f()\n")


def start(folder, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
    command = [sys.executable, "-B", "-P", "-c", PROGRAM]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return "Compiling" in text, int(text.split()[-1])


def test_the_cache_is_used_until_a_kernel_in_another_file_changes(tmp_path):
    write_kernels(tmp_path, 1)
    assert output(start(tmp_path, "cache")) == (True, 1)
    assert output(start(tmp_path, "cache")) == (False, 1)
    write_kernels(tmp_path, 2)
    assert output(start(tmp_path, "cache")) == (True, 2)


def test_first_runs_may_race(tmp_path):
    write_kernels(tmp_path, 3)
    assert [output(process)[1] for process in [start(tmp_path, "cache") for _ in range(3)]] == [3, 3, 3]
    assert output(start(tmp_path, "cache")) == (False, 3)


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    write_kernels(tmp_path, 4)
    (tmp_path / "file").touch()
    assert output(start(tmp_path, "file/cache")) == (True, 4)


def test_a_cache_cut_short_is_compiled_again(tmp_path):
    write_kernels(tmp_path, 5)
    output(start(tmp_path, "cache"))
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert output(start(tmp_path, "cache")) == (True, 5)


def test_a_kernel_that_allocates_does_not_compile():
    def allocating():
        return len([1.0, 2.0])

    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        python_entry(allocating)
