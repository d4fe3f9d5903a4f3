"""rtmask corpus"""

from pathlib import Path
from typing import Annotated

import typer

from rtmask.cli.display import showing_progress


def command(
    out: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder. The same command resumes.")],
    downloads: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the clones and packages here, and use those already here."),
    ] = None,
    speech: Annotated[Path | None, typer.Option(metavar="DIR", help="More speech to screen and add.")] = None,
) -> None:
    """Download public speech, noise and rooms, and build a corpus to train on."""
    from rtmask.lab.sources import build_corpus

    with showing_progress() as progress:
        build_corpus(out, downloads, speech, progress=progress)
    print(f"Wrote {out}. Its CREDITS.tsv names the makers.")
