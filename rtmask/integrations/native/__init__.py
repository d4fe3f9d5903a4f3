"""The kernels and tables that Python runs, as a LADSPA plugin or a C library that needs no Python."""

import dataclasses
from pathlib import Path
from typing import cast

from rtmask.atomic import replacing
from rtmask.engine import choose_model
from rtmask.integrations.native.ladspa import link_plugin
from rtmask.integrations.native.library import link_library
from rtmask.integrations.native.linker import Linker
from rtmask.options import Keywords, Options
from rtmask.stream import with_net


def export_ladspa(path: Path, options: Options, portable: bool = False) -> None:
    if path.suffix != ".so":
        raise ValueError(f"{path}: a plugin's name must end in .so")
    _check_replaceable(path)
    _write(path, link_plugin(Linker(portable), _with_model(options), path.name))


def export_library(folder: Path, options: Options, portable: bool = False) -> None:
    library, header = folder / "librtmask.so", folder / "rtmask.h"
    _check_replaceable(library, header)
    _write(library, link_library(Linker(portable), _with_model(options)))
    _write(header, Path(__file__).with_name(header.name).read_bytes())


def _with_model(options: Options) -> Options:
    """Loaded once, so that all rates share its weights."""
    options = Options(**with_net(cast(Keywords, vars(options))))
    return dataclasses.replace(options, model=choose_model(options))


def _check_replaceable(*paths: Path) -> None:
    for path in paths:
        if path.exists() and not (path.is_file() and b"rtmask_" in path.read_bytes()):
            raise ValueError(f"{path} exists, and is no earlier export: remove it, or choose another name")


def _write(path: Path, contents: bytes) -> None:
    """As a new file, because a host that has the old one mapped would crash if it changed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(contents)
