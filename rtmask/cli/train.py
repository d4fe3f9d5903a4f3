"""rtmask train"""

from pathlib import Path
from typing import Annotated

import typer

from rtmask.cli.display import showing_progress
from rtmask.estimators import NAMES


def command(
    estimator: Annotated[str, typer.Argument(metavar="ESTIMATOR", help=f"One of {', '.join(NAMES)}.")],
    speech: Annotated[Path, typer.Option(metavar="DIR", help="Clean speech, in any formats and subfolders.")],
    noise: Annotated[Path, typer.Option(metavar="DIR", help="Noise without speech.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model to write, for --model.")],
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Chooses the random mixtures.")] = 0,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="net: the time budget, 20 by default. The same command resumes."),
    ] = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="net: start from the shipped model.")
    ] = False,
    start: Annotated[Path | None, typer.Option(metavar="FILE", help="net: start from this model.")] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            metavar="R", help="net: the peak, by default 0.003 from scratch and 0.0003 from a model."
        ),
    ] = None,
    rooms: Annotated[Path | None, typer.Option(metavar="DIR", help="net: measured room responses.")] = None,
    voices: Annotated[
        str | None,
        typer.Option(
            metavar="WHOSE",
            help="net: all, or nearest to turn bystanders down. Default: as --start, else all.",
        ),
    ] = None,
    upper_band_only: Annotated[
        bool, typer.Option("--upper-band-only", help="net: train only the layers above 8 kHz.")
    ] = False,
    fit_gain: Annotated[
        bool,
        typer.Option("--fit-gain", help="spp, gmm, svm: adapt the soft gain to this data too. Needs torch."),
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the model file if it exists.")] = False,
) -> None:
    """Train an estimator on your own speech and noise."""
    from rtmask.lab.training import train_model

    with showing_progress() as progress:
        model = train_model(
            estimator,
            speech,
            noise,
            out,
            seed=seed,
            minutes=minutes,
            fine_tune=fine_tune,
            start=start,
            learning_rate=learning_rate,
            rooms=rooms,
            voices=voices,
            upper_band_only=upper_band_only,
            fit_gain=fit_gain,
            force=force,
            progress=progress,
        )
    print(f"Wrote {out}, with a threshold of {model.thresholds[0]:.2f}. Use it with --model.")
