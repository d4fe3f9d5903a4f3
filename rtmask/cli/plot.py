"""rtmask plot"""

import math
import os
from pathlib import Path
from typing import Annotated

import typer

from rtmask.cli.display import showing_progress
from rtmask.cli.masking import with_masking_options
from rtmask.options import Options


@with_masking_options
def command(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A noisy recording.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="The picture: .png, .svg or .pdf.")],
    clean: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The speech alone. Adds the ideal mask and the errors."),
    ] = None,
    start: Annotated[float, typer.Option(metavar="S", help="Where the picture starts.")] = 0,
    duration: Annotated[
        float | None, typer.Option(metavar="S", help="How much it shows. Default: all.")
    ] = None,
    *,
    options: Options,
) -> None:
    """Draw a recording's spectrogram, speech probability, mask and result."""
    if not (0 <= start < math.inf and (duration is None or duration > 0)):
        raise ValueError("--start must be 0 s or more, and --duration more than 0 s")

    from rtmask.lab.plotting.figure import check_picture_path, draw_overview, save_figure
    from rtmask.lab.plotting.overview import survey

    check_picture_path(target)
    with showing_progress() as progress:
        overview = survey(source, options, clean, start, duration or math.inf, progress)
    save_figure(draw_overview(overview, os.fsencode(source.name).decode(errors="replace")), target)
