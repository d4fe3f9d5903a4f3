"""rtmask reproduce han-wang"""

from pathlib import Path
from typing import Annotated

import typer

from rtmask.cli.display import showing_progress


def command(
    speech: Annotated[Path, typer.Option(metavar="DIR", help="One talker's sentences, one to a file.")],
    noise: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="Files with speech-shaped, factory, babble and cocktail in their names."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the tables, the pictures and the trained systems.")
    ] = Path("han-wang"),
    sentences: Annotated[
        int | None, typer.Option(metavar="N", min=3, help="Use only this many sentences. Default: all.")
    ] = None,
    units: Annotated[
        int, typer.Option(metavar="N", help="How many units each channel's SVM learns from.")
    ] = 10_000,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="Chooses the split and the noise excerpts.")
    ] = 0,
) -> None:
    """Compare Han & Wang's SVMs with Kim's GMMs.

    Prints both of the paper's tables, with its figures beside ours. If it is interrupted, run it again
    and it carries on.
    """
    from rtmask.lab.han_wang.experiment import reproduce
    from rtmask.lab.han_wang.report import write_report

    with showing_progress() as progress:
        results = reproduce(
            speech, noise, out, sentences=sentences, units=units, seed=seed, progress=progress
        )
    print(write_report(results, out))
    print(f"The tables are in {out / 'results.md'}, beside two pictures.")
