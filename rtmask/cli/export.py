"""rtmask export"""

import functools
from pathlib import Path
from typing import Annotated

import typer

from rtmask.cli.masking import with_masking_options
from rtmask.options import Options

_Portable = Annotated[
    bool, typer.Option("--portable", help="For any x86-64 processor with AVX2. Default: for this one only.")
]
_with_options = functools.partial(with_masking_options, default_estimator="net")


@_with_options
def ladspa(
    target: Annotated[Path, typer.Argument(metavar="FILE.so", help="The plugin.")],
    portable: _Portable = False,
    *,
    options: Options,
) -> None:
    """A plugin for PipeWire, FFmpeg, SoX and audio editors."""
    from rtmask.integrations.native import export_ladspa

    export_ladspa(target, options, portable)
    print(f"Wrote {target}, with the plugins rtmask_mono and rtmask_stereo.")


@_with_options
def library(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder for both files.")],
    portable: _Portable = False,
    *,
    options: Options,
) -> None:
    """A C library: librtmask.so and rtmask.h."""
    from rtmask.integrations.native import export_library

    export_library(folder, options, portable)
    print(f"Wrote librtmask.so and rtmask.h in {folder}.")
