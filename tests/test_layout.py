"""Imports point one way, and the light paths stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import rtmask

PACKAGE = Path(rtmask.__file__).parent
# A module may import its own part of the package, and the parts before it.
ORDER = [
    "atomic",
    "progress",
    "options",
    "kernels",
    "dsp",
    "features",
    "estimators",
    "turns",
    "engine",
    "sealing",
    "stream",
    "segments",
    "compiling",
    "mask",
    "files",
    "live",
    "integrations",
    "lab",
    "cli",
]


def run_time_imports(node):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from run_time_imports(child)


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            for name in run_time_imports(ast.parse(path.read_text(encoding="utf-8"))):
                if name.startswith("rtmask."):
                    assert name.split(".")[1] in ORDER[: ORDER.index(part) + 1], f"{path} imports {name}"


def test_only_its_own_command_names_a_papers_folder():
    """In a string too, which importlib could take."""
    for paper in ("han_wang", "may_gerkmann"):
        for path in PACKAGE.rglob("*.py"):
            if path.parent.name != paper and path != PACKAGE / f"cli/reproduce_{paper}.py":
                tree = ast.parse(path.read_text(encoding="utf-8"))
                strings = [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)]
                assert not [name for name in (*run_time_imports(tree), *strings) if f"lab.{paper}" in name], (
                    path
                )


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import rtmask.cli; sys.argv[1:] = ['--help']; rtmask.cli.main()", {"numpy", "numba", "rich"}),
        (
            "import rtmask; rtmask.enhance([0.1] * 999, 16000, estimator='net')",
            {
                "torch",
                "onnxruntime",
                "sklearn",
                "sounddevice",
                "rtmask.estimators.svm",
                "rtmask.estimators.gmm",
            },
        ),
    ],
)
def test_heavy_modules_stay_off_light_paths(program, unwanted):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    loaded = subprocess.run(
        [sys.executable, "-c", f"{report}; {program}"], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.split())


def test_every_public_name_exists():
    assert all(callable(getattr(rtmask, name)) for name in rtmask.__all__)


def test_the_command_line_tells_its_version():
    told = subprocess.check_output([sys.executable, "-m", "rtmask", "--version"], text=True)
    assert told == f"rtmask {rtmask.__version__}\n"
