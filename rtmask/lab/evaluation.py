"""Scoring our estimators and other systems' files, beside the unprocessed input and the ideal mask."""

import dataclasses
import functools
import importlib
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import rtmask
from rtmask.engine import choose_model
from rtmask.estimators import NAMES
from rtmask.files.source import AudioInfo
from rtmask.files.writing import create_audio
from rtmask.lab import dnsmos as opinions
from rtmask.lab.cases import Case, mixed_cases, ready_cases
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.ideal import ideal_mask, whole_band_ideal_mask
from rtmask.lab.mixing import SNRS_DB
from rtmask.lab.parallel import run_jobs
from rtmask.lab.resynthesis import apply_mask
from rtmask.lab.scores import MaskScore, SoundScores, score_mask, sound_scores
from rtmask.lab.summary import MASK_MEASURES, Scores, Trial, file_rows, summarise, summarise_by, write_csv
from rtmask.mask import estimate_mask
from rtmask.options import Options
from rtmask.progress import Progress, no_progress
from rtmask.stream import enhance

DNSMOS_MEASURES = tuple(f"dnsmos_{name}" for name in opinions.Opinion._fields)
IDEAL_ATTENUATION_DB = 20.0
DEFAULT_SENTENCES = 10
_SNR_LIMIT_DB = 100
_log = logging.getLogger("rtmask")

File = str | os.PathLike[str]


def _save(folder: Path, system: str, case: Case, sound: Signal) -> None:
    """A model's row is named by its path, which must not lead out of the folder."""
    path = (folder / re.sub(r"^\.|[/\\:]", "_", system) / case.file).with_suffix(".wav")
    path.parent.mkdir(parents=True, exist_ok=True)
    with create_audio(path, AudioInfo(RATE, 1, "FLOAT")) as write:
        write(sound[:, None])


def run_trial(
    case: Case, systems: Mapping[str, Options], measures: Sequence[str], save: Path | None
) -> Trial:
    noisy, clean = case.noisy, case.clean
    ideal = None if clean is None else ideal_mask(clean, noisy - clean, RATE)

    def scored(mask: Callable[[], Any] | None, process: Callable[[], Signal], saved_as: str | None) -> Scores:
        sound, values = functools.cache(process), dict[str, float]()
        if clean is not None and "pesq" in measures:
            values |= sound_scores(clean, sound())._asdict()
        if DNSMOS_MEASURES[0] in measures:
            values |= zip(DNSMOS_MEASURES, opinions.dnsmos(sound()), strict=True)
        if save and saved_as:
            _save(save, saved_as, case, sound())
        return score_mask(mask(), ideal) if mask and ideal else MaskScore(), values

    scores = {
        "unprocessed": scored(lambda: np.ones_like(ideal.binary) if ideal else None, noisy.view, "noisy")
    }
    for name, options in systems.items():
        mask = functools.partial(estimate_mask, noisy, RATE, **vars(options))
        scores[name] = scored(mask, functools.partial(enhance, noisy, RATE, **vars(options)), name)
    scores |= {name: scored(None, output.view, None) for name, output in case.outputs.items()}
    if clean is not None:
        scores["ideal"] = scored(lambda: ideal, functools.partial(_ideal_sound, clean, noisy), "ideal")
        if save:
            _save(save, "clean", case, clean)
    return Trial(case.file, case.sentence, case.noise_name, case.snr_db, scores)


def _ideal_sound(clean: Signal, noisy: Signal) -> Signal:
    mask = whole_band_ideal_mask(clean, noisy - clean, RATE)
    return apply_mask(noisy, RATE, mask, max_attenuation=IDEAL_ATTENUATION_DB)


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(dict.fromkeys(given))


def _systems(estimators: list[str], models: list[File], options: Options) -> dict[str, Options]:
    """The options of each row. Models are read here, so that a bad one is refused before the work starts."""
    files = {os.fspath(path): dataclasses.replace(options, model=path) for path in models}
    replaced = {choose_model(chosen).estimator.name for chosen in files.values()}
    able = ("net",) if options.voices == "nearest" else NAMES
    names = [name for name in estimators or (() if models else able) if name not in replaced]
    shipped = {name: dataclasses.replace(options, estimator=name) for name in names}
    for chosen in shipped.values():
        choose_model(chosen)
    return shipped | files


def _named(folders: list[Path], taken: Iterable[str]) -> dict[str, Path]:
    """Each by its last part, or by more of its path where that would name two rows."""
    last_parts = [Path(os.path.abspath(folder)).name for folder in folders]  # noqa: PTH100 (Links keep their names.)
    names, rows = [*last_parts, *taken], {}
    for last, folder in zip(last_parts, folders, strict=True):
        rows[last if names.count(last) == 1 else f"{folder}/"] = folder
    return rows


def _check_outputs(save: Path | None, csv: Path | None, force: bool) -> None:
    if save and save.exists() and not (save.is_dir() and not any(save.glob("[!.]*"))):
        raise ValueError(f"{save} is taken: give --save a new or empty folder")
    if csv and not (save and csv.parent == save) and (csv.is_dir() or not os.access(csv.parent, os.W_OK)):
        raise ValueError(f"cannot write {csv}: name a file in a folder that exists and is writable")
    if csv and csv.exists() and not force:
        raise ValueError(f"{csv} exists: add --force to replace it")


def _for_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_for_json(one) for one in value]
    if isinstance(value, os.PathLike) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def evaluate(
    *,
    speech: File | None = None,
    noise: File | None = None,
    clean: File | None = None,
    noisy: File | None = None,
    enhanced: File | Sequence[File] | None = None,
    estimator: str | Sequence[str] | None = None,
    model: File | Sequence[File] | None = None,
    snr: float | Sequence[float] | None = None,
    sentences: int | None = None,
    band_pass: bool = False,
    rooms: File | None = None,
    seed: int = 0,
    masks_only: bool = False,
    dnsmos: bool = False,
    save: File | None = None,
    csv: File | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> dict[str, Any]:
    """What `rtmask evaluate --json` prints. The arguments are its options, with a list for a repeated one.

    Give `speech` and `noise` to mix, or `noisy` recordings. Without their `clean` versions, only DNSMOS is
    scored. `options` are those of `enhance`.
    """
    folders, snrs_db = [*map(Path, _listed(enhanced))], sorted(_listed(snr))
    if not (speech and noise and not (clean or noisy)) and not (noisy and not (speech or noise)):
        raise ValueError("give either --speech and --noise, or --noisy with or without --clean")
    if noisy and (snrs_db or sentences is not None or band_pass or rooms):
        raise ValueError("--snr, --sentences, --band-pass and --rooms need --speech and --noise")
    if folders and not noisy:
        raise ValueError("--enhanced needs --noisy. --save writes the mixtures for another system to process")
    if masks_only and (folders or dnsmos or (noisy and not clean)):
        raise ValueError("--masks-only needs the clean speech, and cannot go with --enhanced or --dnsmos")
    if not all(abs(value) <= _SNR_LIMIT_DB for value in snrs_db):
        raise ValueError(f"--snr must be from -{_SNR_LIMIT_DB} to {_SNR_LIMIT_DB} dB")
    if min(sentences or 0, seed) < 0:
        raise ValueError("--sentences and --seed must be 0 or more")
    shared, has_clean = Options(**options), bool(speech or clean)
    systems = _systems(_listed(estimator), _listed(model), shared)
    save, csv = (Path(path) if path else None for path in (save, csv))
    _check_outputs(save, csv, force)
    measures = [*MASK_MEASURES * has_clean, *SoundScores._fields * (has_clean and not masks_only)]
    if "pesq" in measures:  # A missing extra shows before the work starts.
        importlib.import_module("pesq")
    if dnsmos := dnsmos or not has_clean:
        opinions.network()
        measures += DNSMOS_MEASURES

    cases: Iterable[Case]
    delays: dict[str, int] = {}
    if speech and noise:
        snrs_db, sentences = snrs_db or list(SNRS_DB), DEFAULT_SENTENCES if sentences is None else sentences
        mixing = snrs_db, sentences, band_pass, Path(rooms) if rooms else None, seed
        cases, count = mixed_cases(Path(speech), Path(noise), *mixing, progress)
    else:
        others = _named(folders, ["unprocessed", *systems, "ideal"])
        cases, delays = ready_cases(Path(str(noisy)), Path(clean) if clean else None, others, progress)
        count = len(cases)
    for name in filter(delays.get, delays):
        _log.info("%s has a delay of %g ms, which is taken out.", name, 1000 * delays[name] / RATE)
    trials = run_jobs(
        run_trial, ((one, systems, measures, save) for one in cases), count, "Scoring", progress
    )

    rows = file_rows(trials, measures)
    if csv:
        write_csv(rows, csv)
    shipped = [name for name, chosen in systems.items() if chosen.model is None]
    used = {
        "speech": speech,
        "noise": noise,
        "clean": clean,
        "noisy": noisy,
        "enhanced": folders,
        **vars(shared),
    }
    used |= {"estimator": shipped, "model": _listed(model), "snr": snrs_db, "sentences": sentences}
    used |= {"band_pass": band_pass, "rooms": rooms, "seed": seed, "masks_only": masks_only, "dnsmos": dnsmos}
    return {
        "version": rtmask.__version__,
        "seed": _for_json(seed),
        "options": {name: _for_json(value) for name, value in used.items()},
        "delays_ms": {name: 1000 * delay / RATE for name, delay in delays.items()},
        "overall": summarise(trials, measures),
        "by_snr": summarise_by(trials, measures, "snr_db"),
        "by_noise": summarise_by(trials, measures, "noise"),
        "by_noise_and_snr": summarise_by(trials, measures, "noise", "snr_db"),
        "files": rows,
    }
