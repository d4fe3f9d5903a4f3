"""`rtmask compile`, and a first start from its cache in a small image."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rtmask
from rtmask.cli.compile import command
from rtmask.kernels import cache
from rtmask.kernels.jit import C_ENTRIES

AVX2 = "+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt"
# Whatever is installed, it can import only what the small image holds, and may write nothing.
SMALL_IMAGE = """
import logging, os, sys
allowed = {"llvmlite", "numba", "numpy", "platformdirs", "rtmask", *sys.stdlib_module_names}
class Absent:
    def find_spec(name, *_):
        if name.partition(".")[0] not in allowed and not name.startswith("_sysconfig"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
logging.basicConfig(level="INFO", stream=sys.stdout)
import numpy as np, rtmask
from rtmask.kernels import cache, jit
"""
READ_ONLY = """
def refuse(event, arguments):
    if event in ("os.mkdir", "os.rename") or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError
sys.addaudithook(refuse)
"""
CALL = """
noise = np.random.default_rng(0).normal(0, 1000, (32000, 2))
stream = rtmask.Stream(16000, 2, estimator="net")
entries = jit._compile.__wrapped__.cache_info().currsize
for dtype in ("i2", "f4", "f8", "i4", ">i2", "f2"):
    out = stream.process(noise.astype(dtype)).astype(float)
assert jit._compile.__wrapped__.cache_info().currsize == entries, "a block waited for the compiler"
assert 1 < out.std() < 200 and not stream.speaking
rtmask.enhance(noise[:, 0], 8000, estimator="net"), rtmask.estimate_mask(noise, 48000, estimator="net")
rtmask.speech_segments(noise, 16000)
"""


def run(*arguments, folder, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)} | variables
    return subprocess.run([sys.executable, "-B", *arguments], env=environment, capture_output=True, text=True)


def compiles(program, folder, **variables):
    done = run("-c", SMALL_IMAGE + READ_ONLY + program, folder=folder, **variables)
    assert done.returncode == 0, done.stderr
    return "Compiling" in done.stdout


def has_avx2():
    from llvmlite.binding import get_host_cpu_features

    return platform.machine() in ("x86_64", "AMD64") and get_host_cpu_features()["avx2"]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """It starts from the tests' own cache, which saves compiling for this processor again."""
    rtmask.Stream(16000, estimator="net")
    folder = tmp_path_factory.mktemp("image") / "cache"
    shutil.copytree(
        cache.folder(), folder, ignore=lambda _, names: [n for n in names if Path(n).suffix != ".kernel"]
    )
    done = run("-c", SMALL_IMAGE + "print(rtmask.precompile(estimator='net'))", folder=folder)
    assert (done.returncode, done.stdout) == (0, f"{folder}\n"), done.stderr
    return folder


def test_a_small_read_only_image_streams_without_compiling(prepared):
    assert not compiles(CALL, prepared)


@pytest.mark.skipif(not has_avx2(), reason="runs code for AVX2")
def test_it_serves_other_processors_if_they_have_avx2(prepared):
    assert not compiles(CALL, prepared, NUMBA_CPU_NAME="znver1", NUMBA_CPU_FEATURES=AVX2)
    stop_at_a_miss = "cache.compiling.set = lambda: (print('Compiling', flush=True), os._exit(0))\n"
    assert compiles(stop_at_a_miss + CALL, prepared, NUMBA_CPU_NAME="core2", NUMBA_CPU_FEATURES="+ssse3")


@pytest.mark.skipif(os.name != "posix", reason="reads POSIX permissions")
def test_other_users_can_read_it(prepared):
    os.umask(umask := os.umask(0))
    assert all(path.stat().st_mode & 0o044 == 0o044 & ~umask for path in prepared.glob("avx2/*"))


def test_the_command_names_its_folder(prepared):
    done = run("-m", "rtmask", "compile", "--estimator", "net", folder=prepared)
    assert done.returncode == 0 and f"Compiled into {prepared}." in done.stdout


def test_the_command_also_compiles_the_callbacks(monkeypatch, capsys):
    monkeypatch.setattr("rtmask.compiling.precompile", lambda **_: "here")
    command(estimator=None, model=None, voices=None)
    assert {"capture", "render"} <= {entry.__name__ for entry in C_ENTRIES.values()}
    assert "Compiled into here." in capsys.readouterr().out


def test_the_command_fails_at_once_where_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    done = run("-m", "rtmask", "compile", "--estimator", "spp", folder=tmp_path / "file/cache")
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("rtmask: cannot compile into")
