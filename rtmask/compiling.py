"""Filling the compile cache ahead of time."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any, Unpack

from rtmask.engine import choose_model, tracer
from rtmask.estimators import NAMES
from rtmask.kernels import cache
from rtmask.options import VOICES, Keywords, Options
from rtmask.stream import Stream

_CHILD = "import sys, rtmask.compiling; rtmask.compiling._compile(sys.argv[1])"


def precompile(**options: Unpack[Keywords]) -> Path:
    """Compile for this processor and, on x86-64, for any with AVX2. Returns the cache's folder.

    It compiles all that streams, arrays and files need, or with `estimator`, `model` or `voices`, only that.
    """
    chosen = {name: value for name in ("estimator", "model", "voices") if (value := options.get(name))}
    estimator = choose_model(Options(**options)).estimator  # Refuses bad options here, in one line.
    everything = [{"estimator": name} for name in NAMES] + [{"voices": voices} for voices in VOICES]
    beside = [{"estimator": estimator.name}]  # A voice detector behind a filter loads the plain one too.
    choices = json.dumps([chosen, *beside] if chosen else everything, default=os.fspath)
    folder = cache.folder().absolute()
    targets = [{"NUMBA_CACHE_DIR": str(folder)}]
    if platform.machine() in ("x86_64", "AMD64"):
        portable = {"NUMBA_CPU_NAME": cache.PORTABLE_PROCESSOR, "NUMBA_CPU_FEATURES": ""}
        targets.append({"NUMBA_CACHE_DIR": str(folder / cache.PORTABLE_FOLDER), **portable})
    # numba compiles for one processor in a process, and this one may hold code that was never stored.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", _CHILD, choices]
    children = [
        subprocess.Popen(command, env=environment | target, stderr=subprocess.PIPE, text=True)
        for target in targets
    ]
    for child, errors in [(child, child.communicate()[1]) for child in children]:
        if child.returncode:
            reason = (
                errors.strip().rpartition("\n")[2] or f"the compiler ended with status {child.returncode}"
            )
            raise OSError(f"cannot compile into {folder}: {reason}")
    return folder


def _compile(choices: str) -> None:
    """It runs no kernel, since the machine that builds an image may itself lack AVX2."""
    cache.folder().mkdir(parents=True, exist_ok=True)
    cache.Entry.must_store = True
    each: list[Any] = json.loads(choices)
    for options in each:
        Stream(16000, **options)
    tracer()
