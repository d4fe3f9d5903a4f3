"""rtmask evaluate"""

import dataclasses
import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtmask.cli.display import showing_progress
from rtmask.cli.masking import with_masking_options
from rtmask.cli.tables import print_table
from rtmask.estimators import NAMES
from rtmask.options import Options
from rtmask.progress import Progress

if TYPE_CHECKING:
    from rtmask.lab.mixing import Mixture

DEFAULT_SENTENCES = 10
_SNR_LIMIT_DB = 100
_COLUMNS = {  # Heading, decimals, and whether the interval is shown.
    "hit": ("HIT", 1, False),
    "false_alarm": ("FA", 1, False),
    "hit_minus_fa": ("HIT-FA", 1, True),
    "accuracy": ("Accuracy", 1, False),
    "pesq": ("PESQ", 2, True),
    "stoi": ("STOI", 3, True),
    "si_sdr": ("SI-SDR dB", 1, True),
}


def _folder(text: str) -> Any:
    return typer.Option(metavar="DIR", help=text)


@functools.partial(with_masking_options, without=("estimator", "model"))  # Here they may be repeated.
def command(
    speech: Annotated[Path | None, _folder("Clean sentences, to mix with --noise.")] = None,
    noise: Annotated[Path | None, _folder("Noise recordings. Each file is one kind of noise.")] = None,
    clean: Annotated[Path | None, _folder("The clean speech of the files in --noisy.")] = None,
    noisy: Annotated[Path | None, _folder("Ready mixtures, named as in --clean.")] = None,
    estimators: Annotated[
        list[str] | None,
        typer.Option(
            "--estimator",
            metavar="NAME",
            help=f"One of {', '.join(NAMES)}. Repeat it for several. Default: all.",
        ),
    ] = None,
    models: Annotated[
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
            help=f"Sentences for each noise and SNR, taken in turn; 0 for all. Default: {DEFAULT_SENTENCES}.",
        ),
    ] = None,
    band_pass: Annotated[bool, typer.Option("--band-pass", help="Filter the mixtures to 1-3.5 kHz.")] = False,
    rooms: Annotated[Path | None, _folder("Room responses, to hear each mixture through one of.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Picks sentences, excerpts and rooms.")] = 0,
    masks_only: Annotated[bool, typer.Option("--masks-only", help="Skip the slow sound scores.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every score and interval as JSON.")] = False,
    *,
    options: Options,
) -> None:
    """Score masks and sound, beside the unprocessed input and the ideal mask."""
    mixing, paired = speech and noise and not (clean or noisy), clean and noisy and not (speech or noise)
    if not (mixing or paired):
        raise ValueError("give either --speech and --noise, or --clean and --noisy")
    if paired and (snr or sentences is not None or band_pass or rooms):
        raise ValueError("--snr, --sentences, --band-pass and --rooms need --speech and --noise")
    if not all(abs(value) <= _SNR_LIMIT_DB for value in snr or ()):
        raise ValueError(f"--snr must be from -{_SNR_LIMIT_DB} to {_SNR_LIMIT_DB} dB")
    systems = _systems(estimators or [], models or [], options)

    from rtmask.lab.evaluation import evaluate, paired_mixtures

    with showing_progress() as progress:
        if speech and noise:
            each = DEFAULT_SENTENCES if sentences is None else sentences
            mixtures, count = _mixtures(speech, noise, snr, each, band_pass, rooms, seed, progress)
        elif clean and noisy:
            mixtures = pairs = paired_mixtures(clean, noisy, progress)
            count = len(pairs)
        report = evaluate(mixtures, count, systems, sound=not masks_only, progress=progress)
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        _show(report)


def _systems(estimators: list[str], models: list[Path], options: Options) -> dict[str, Options]:
    """The options of each row. Models are read here, so that a bad one is refused before the work starts."""
    from rtmask.engine import choose_model

    files = {str(path): dataclasses.replace(options, model=path) for path in models}
    replaced = {choose_model(chosen).estimator.name for chosen in files.values()}
    able = ("net",) if options.voices == "nearest" else NAMES
    names = [name for name in estimators or (() if models else able) if name not in replaced]
    shipped = {name: dataclasses.replace(options, estimator=name) for name in names}
    for chosen in shipped.values():
        choose_model(chosen)
    return shipped | files


def _mixtures(
    speech: Path,
    noise: Path,
    snrs_db: list[float] | None,
    sentences: int,
    band_pass: bool,
    rooms: Path | None,
    seed: int,
    progress: Progress,
) -> tuple[Iterable["Mixture"], int]:
    import numpy as np

    from rtmask.lab.conditions import band_passed, in_room, load_rooms
    from rtmask.lab.corpus import load_folder
    from rtmask.lab.mixing import SNRS_DB, mixtures

    responses, rng = load_rooms(rooms) if rooms else [], np.random.default_rng(seed)
    talkers, noises = load_folder(speech, progress), load_folder(noise, progress)
    snrs, each = sorted(set(snrs_db or SNRS_DB)), min(sentences or len(talkers), len(talkers))
    mixed = mixtures(talkers, noises, snrs, sentences=each, seed=seed)
    if responses:
        mixed = (in_room(mixture, responses, rng) for mixture in mixed)
    return map(band_passed, mixed) if band_pass else mixed, len(noises) * len(snrs) * each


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
    measures = list(overall["systems"]["ideal"])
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
