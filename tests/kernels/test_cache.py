"""The compile cache, from separate processes: whatever its state, the program runs, and runs today's code."""

import compileall
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import rtmask
from rtmask.estimators import NAMES

START = """
import logging, sys
from rtmask.kernels.jit import kernel, python_entry
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
"""
PROGRAM = "from outer import entry; print(python_entry(entry)())"
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX limits and permissions")


def write_kernels(folder, answer):
    """A constant in one file, a kernel in a package, and its entry point in a third."""
    (folder / "inner").mkdir(exist_ok=True)
    (folder / "inner/constants.py").write_text(f"ANSWER = {answer}\n")
    (folder / "inner/__init__.py").write_text(
        "import inner.constants\nfrom rtmask.kernels.jit import kernel\n"
        "@kernel\ndef f(): return inner.constants.ANSWER\n"
    )
    (folder / "outer.py").write_text("from inner import f\ndef entry(): return f()\n")


def start(folder, program=PROGRAM, cache="cache", **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)} | variables
    command = [sys.executable, "-B", "-c", START + program]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    """Whether it compiled, and the number that it printed last."""
    text = process.communicate()[0]
    assert process.returncode == 0
    return "Compiling" in text, int(text.split()[-1])


def run(*arguments, **keywords):
    return output(start(*arguments, **keywords))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    write_kernels(folder := tmp_path_factory.mktemp("first"), 1)
    assert run(folder) == (True, 1)
    return folder


@pytest.fixture
def warm(first_run, tmp_path):
    """The kernels and their cache, moved to another place."""
    return shutil.copytree(first_run, tmp_path, dirs_exist_ok=True)


def test_the_cache_is_used_until_a_constant_in_another_file_changes(warm):
    assert run(warm) == (False, 1)
    write_kernels(warm, 2)
    assert run(warm) == (True, 2)


def test_an_upgrade_under_a_running_program_does_not_poison_the_cache(tmp_path):
    write_kernels(tmp_path, 1)
    upgrade = "import outer, pathlib; pathlib.Path('inner/constants.py').write_text('ANSWER = 2')\n"
    assert run(tmp_path, upgrade + PROGRAM) == (True, 1)
    assert run(tmp_path) == (True, 2)


def test_first_runs_may_race(tmp_path):
    write_kernels(tmp_path, 3)
    assert [output(process)[1] for process in [start(tmp_path) for _ in range(3)]] == [3, 3, 3]
    assert run(tmp_path) == (False, 3)


def test_threads_load_from_a_warm_cache(tmp_path):
    program = """
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
print(sum(ThreadPoolExecutor(4).map(lambda n: python_entry(lambda: n)(), range(8))))
"""
    assert [run(tmp_path, program) for _ in range(2)] == [(True, 28), (False, 28)]
    assert [path.is_file() for path in (tmp_path / "cache").iterdir()] == [True] * 8


@pytest.mark.parametrize(
    "damage",
    [lambda code: code[:40], lambda code: code[:1000] + bytes(512) + code[1512:]],
    ids=["cut short", "a zeroed block"],
)
def test_a_damaged_entry_is_compiled_again_and_mended(warm, damage):
    (path,) = (warm / "cache").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run(warm) for _ in range(2)] == [(True, 1), (False, 1)]


def test_it_runs_where_no_cache_can_be_made(warm):
    assert run(warm, cache="outer.py/cache") == (True, 1)


@posix_only
def test_it_runs_on_a_full_disk_and_leaves_nothing(warm):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert run(warm, limit + PROGRAM, cache="full") == (True, 1)
    assert not list((warm / "full").iterdir())


@posix_only
def test_a_read_only_cache_is_used(warm):
    # Permissions do not bind root, so every change to a file is refused as well.
    refuse = """
import os
def refuse(event, arguments):
    if event in ("os.mkdir", "os.rename") or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError
sys.addaudithook(refuse)
"""
    (warm / "cache").chmod(0o555)
    assert run(warm, refuse + PROGRAM) == (False, 1)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 processors")
def test_each_processor_has_its_own_entry(warm):
    for name, features in (("x86-64", ""), ("x86-64", "+sse3"), ("core2", "+sse3")):
        assert run(warm, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features) == (True, 1)
    assert run(warm) == (False, 1)


def test_an_install_without_sources_runs_and_is_cached(warm):
    """As in a frozen program, the bytecode lies in an archive and names files that do not exist."""
    shutil.copytree(Path(rtmask.__file__).parent, warm / "rtmask")
    compileall.compile_dir(warm, ddir="/nowhere", legacy=True, quiet=1)
    with zipfile.ZipFile(warm / "frozen.zip", "w") as archive:
        for path in warm.rglob("*.pyc"):
            archive.write(path, path.relative_to(warm))
    (empty := warm / "empty").mkdir()
    program = f"assert 'frozen.zip' in sys.modules['rtmask'].__file__\n{PROGRAM}"
    results = [run(empty, program, PYTHONPATH=str(warm / "frozen.zip")) for _ in range(2)]
    assert results == [(True, 1), (False, 1)]


def test_namesakes_typed_at_a_prompt_keep_their_own_code(tmp_path):
    def typed(answer):
        return f"def entry(): return {answer}\nanswer = 10 * answer + python_entry(entry)()\n"

    for answers, expected in (([1], (True, 1)), ([2], (True, 2)), ([1, 2], (False, 12))):
        assert run(tmp_path, f"answer = 0\n{''.join(map(typed, answers))}print(answer)") == expected


def test_every_estimator_loads_from_the_cache_whatever_was_imported_before():
    def compiles(names, imports=""):
        program = f"{imports}import rtmask\nfor name in {names}: rtmask.enhance([0.1], 16000, estimator=name)"
        command = [sys.executable, "-c", START + program]
        return "Compiling" in subprocess.run(command, capture_output=True, text=True, check=True).stdout

    compiles(NAMES)
    assert not compiles(NAMES[::-1], "import rtmask.lab.han_wang.systems, rtmask.live.relay\n")
