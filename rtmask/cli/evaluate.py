"""rtmask evaluate"""

import functools
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rtmask.cli.display import showing_progress
from rtmask.cli.masking import with_masking_options
from rtmask.cli.tables import print_table
from rtmask.estimators import NAMES
from rtmask.options import Options

_COLUMNS = {  # Heading, decimals, and whether the interval is shown.
    "hit": ("HIT", 1, False),
    "false_alarm": ("FA", 1, False),
    "hit_minus_fa": ("HIT-FA", 1, True),
    "accuracy": ("Accuracy", 1, False),
    "pesq": ("PESQ", 2, True),
    "stoi": ("STOI", 3, True),
    "si_sdr": ("SI-SDR dB", 1, True),
    "dnsmos_speech": ("DNSMOS speech", 2, False),
    "dnsmos_background": ("background", 2, False),
    "dnsmos_overall": ("overall", 2, True),
}


def _folder(text: str) -> Any:
    return typer.Option(metavar="DIR", help=text)


@functools.partial(with_masking_options, without=("estimator", "model"))  # Here they may be repeated.
def command(
    speech: Annotated[Path | None, _folder("Clean sentences, to mix with --noise.")] = None,
    noise: Annotated[Path | None, _folder("Noise recordings. Each file is one kind of noise.")] = None,
    clean: Annotated[Path | None, _folder("The clean speech of the files in --noisy.")] = None,
    noisy: Annotated[Path | None, _folder("Noisy recordings, named as in --clean if that is given.")] = None,
    enhanced: Annotated[
        list[Path] | None, _folder("Another system's outputs for --noisy. Repeat it for several.")
    ] = None,
    estimator: Annotated[
        list[str] | None,
        typer.Option(
            "--estimator",
            metavar="NAME",
            help=f"One of {', '.join(NAMES)}. Repeat it for several. Default: all.",
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            "--model", metavar="FILE", help="Weights in place of the shipped ones. Repeat it for several."
        ),
    ] = None,
    snr: Annotated[
        list[float] | None,
        typer.Option(
            metavar="DB", help="An SNR to mix at. Repeat it for several. Default: -5, 0, 5, 10, 15."
        ),
    ] = None,
    sentences: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Sentences for each noise and SNR, taken in turn; 0 for all. Default: 10.",
        ),
    ] = None,
    band_pass: Annotated[bool, typer.Option("--band-pass", help="Filter the mixtures to 1-3.5 kHz.")] = False,
    rooms: Annotated[Path | None, _folder("Room responses, to hear each mixture through one of.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Picks sentences, excerpts and rooms.")] = 0,
    masks_only: Annotated[bool, typer.Option("--masks-only", help="Skip the slow sound scores.")] = False,
    dnsmos: Annotated[
        bool, typer.Option("--dnsmos", help="Add DNSMOS, which is slow. It is on without --clean.")
    ] = False,
    save: Annotated[Path | None, _folder("A new folder for the mixtures and the processed sound.")] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each file and system.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the CSV file if it exists.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every score and interval as JSON.")] = False,
    *,
    options: Options,
) -> None:
    """Score masks and sound, beside the unprocessed input and the ideal mask."""
    arguments = {name: value for name, value in locals().items() if name not in ("as_json", "options")}

    from rtmask.lab.evaluation import evaluate

    with showing_progress() as progress:
        report = evaluate(**vars(options) | arguments, progress=progress)
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        _show(report)


def _cell(score: dict[str, float | None], decimals: int, with_interval: bool) -> str:
    value, low, high = score["value"], score["low"], score["high"]
    if value is None:
        return "-"
    margin = (
        f" ±{(high - low) / 2:.{decimals}f}" if with_interval and low is not None and high is not None else ""
    )
    return f"{value:z.{decimals}f}{margin}"


def _show(report: dict[str, Any]) -> None:
    overall = report["overall"]
    measures = list(overall["systems"]["unprocessed"])
    tables = {
        "Noise": {group["noise"]: group for group in report["by_noise"]},
        "SNR": {f"{group['snr_db']:g} dB": group for group in report["by_snr"]},
        "Overall": {"all": overall},
    }
    for heading, groups in tables.items():
        if len(groups) > 1 or heading == "Overall":
            sections = [
                [
                    [
                        label if row == 0 else "",
                        system,
                        *(_cell(scores[m], *_COLUMNS[m][1:]) for m in measures),
                    ]
                    for row, (system, scores) in enumerate(group["systems"].items())
                ]
                for label, group in groups.items()
            ]
            print_table(
                [heading, "System", *(_COLUMNS[measure][0] for measure in measures)], sections, labels=2
            )
    print(f"Mixtures: {overall['mixtures']}. Sentences: {overall['sentences']}. ± is half the 95 % interval.")
