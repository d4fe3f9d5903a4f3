"""Han & Wang's two comparisons, from folders of recordings to counts of units.

Each trained system and each tested condition is saved when it is done, so a run that is cut short carries on.
"""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from rtmask.atomic import replacing
from rtmask.estimators import NAMES
from rtmask.estimators.model_file import shipped_model
from rtmask.lab.corpus import RATE, Recording, Source, load_folder
from rtmask.lab.grids import grid_named, ideal_mask_on
from rtmask.lab.han_wang.observation import Hearing, ams_with_deltas, pitch_agreement
from rtmask.lab.han_wang.periodicity import clean_pitch
from rtmask.lab.han_wang.published import CONDITIONS, SEEN_CONDITIONS, SEEN_NOISES
from rtmask.lab.han_wang.svm import Labels
from rtmask.lab.han_wang.systems import (
    FORMAT_VERSION,
    RECIPES,
    System,
    check_length,
    decision_values,
    load_system,
)
from rtmask.lab.han_wang.training import FEWEST_UNITS, UNITS, train_system
from rtmask.lab.mixing import Mixture, mix
from rtmask.lab.parallel import run_jobs
from rtmask.lab.scores import MaskScore, score_mask
from rtmask.mask import Mask, estimate_mask
from rtmask.progress import Progress, no_progress

TEST_SHARE = 0.35
FEWEST_SENTENCES = 3
_BATCH_SENTENCES = 10
_WHITE_SECONDS = 30
_log = logging.getLogger("rtmask")

Condition = tuple[str, int]  # A noise and an SNR in dB.
Scores = dict[str, MaskScore]  # By "system: stage".


@dataclass(frozen=True, eq=False)
class Material:
    """No sentence and no stretch of noise is in both training and test."""

    training_speech: list[Recording]  # With the validation sentences.
    test_speech: list[Recording]
    training_noises: list[Recording]
    test_noises: dict[str, Recording]
    seed: int

    def mixtures(self, condition: Condition) -> list[Mixture]:
        rng = np.random.default_rng([self.seed, CONDITIONS.index(condition)])
        return [
            mix(sentence, self.test_noises[condition[0]], condition[1], rng) for sentence in self.test_speech
        ]


@dataclass(frozen=True, eq=False)
class Results:
    material: Material
    scores: dict[Condition, Scores]
    han_wang: System


def _noise_for(role: str, noises: Sequence[Recording]) -> Recording:
    """The longest recording that has `role` in its name."""
    named = [noise for noise in noises if role in noise.name.lower().replace("_", "-").replace(" ", "-")]
    if not named:
        raise ValueError(
            f"no noise has {role!r} in its name: the folder needs speech-shaped, factory, babble and cocktail"
        )
    return max(named, key=lambda noise: len(noise.samples))


def choose_material(
    speech: list[Recording], noises: list[Recording], sentences: int | None, seed: int
) -> Material:
    rng = np.random.default_rng(seed)
    chosen = [speech[i] for i in rng.permutation(len(speech))[:sentences]]
    if len(chosen) < FEWEST_SENTENCES:
        raise ValueError(
            f"the experiment needs at least {FEWEST_SENTENCES} sentences, each in a file of its own"
        )
    for sentence in chosen:
        check_length(len(sentence.samples), RATE, sentence.name)
    training, test = [], {}
    for role in SEEN_NOISES:
        noise = _noise_for(role, noises)
        first, second = np.array_split(noise.samples, 2)
        training.append(Recording(noise.name, first))
        test[role] = Recording(noise.name, second)
    test["white"] = Recording("synthesised", rng.standard_normal(_WHITE_SECONDS * RATE, np.float32))
    test["cocktail"] = _noise_for("cocktail", noises)
    tested = round(TEST_SHARE * len(chosen))
    return Material(chosen[tested:], chosen[:tested], training, test, seed)


def _write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")


def _claim(folder: Path, material: Material, units: int) -> None:
    """Make sure that whatever `folder` holds comes from this material and these settings."""
    digest = hashlib.sha256()
    for part in (
        material.training_speech,
        material.test_speech,
        material.training_noises,
        material.test_noises.values(),
    ):
        for recording in part:
            digest.update(recording.samples.tobytes())
    run = {
        "format_version": FORMAT_VERSION,
        "audio": digest.hexdigest(),
        "units": units,
        "seed": material.seed,
    }
    folder.mkdir(parents=True, exist_ok=True)
    if (marker := folder / "run.json").exists():
        if marker.read_text(encoding="utf-8") != json.dumps(run, indent=1):
            raise ValueError(f"{folder} holds a run with other recordings or settings: choose another folder")
        _log.info("Carrying on from what is in %s", folder)
    elif any(not path.name.startswith(".") for path in folder.iterdir()):
        raise ValueError(f"{folder} holds other files: choose a new or empty folder")
    else:
        _write_json(marker, run)


def _test_batch(
    systems: dict[str, System], mixtures: Sequence[Mixture], ams_only: bool
) -> list[tuple[str, MaskScore]]:
    scores: list[tuple[str, MaskScore]] = []

    def add(label: str, system: System, features: list[Any], seen: Sequence[Any]) -> None:
        for values, one, truth in zip(
            decision_values(system.classifiers, features), seen, ideal, strict=True
        ):
            scores.extend(
                (f"{label}: {stage}", score_mask(m, truth)) for stage, m in system.stages(values, one).items()
            )

    han_wang, estimated, clean, nothing = systems["han-wang"], [], [], [None] * len(mixtures)
    assert han_wang.tracker
    for mixture in mixtures:
        hearing = Hearing(mixture.noisy)
        estimated.append(hearing.observe(han_wang.tracker))
        clean.append(hearing.with_pitch(estimated[-1], clean_pitch(mixture.speech)))
        agrees = pitch_agreement(estimated[-1].lags, clean[-1].lags)
        scores.append(("pitch", score_mask(agrees, np.ones_like(agrees))))
    ideal = [ideal_mask_on("gammatone", mixture.speech, mixture.noise) for mixture in mixtures]
    add("han-wang", han_wang, [one.features for one in estimated], estimated)
    add("han-wang, clean pitch", han_wang, [one.features for one in clean], clean)
    add("kim", systems["kim"], [ams_with_deltas(han_wang.grid, one.noisy) for one in mixtures], nothing)
    if ams_only:
        features = [ams_with_deltas(grid_named("kim"), mixture.noisy) for mixture in mixtures]
        for name in ("ams-svm", "ams-gmm", "ams-svm-0db"):
            ideal = [ideal_mask_on("kim", m.speech, m.noise, RECIPES[name].criterion_db) for m in mixtures]
            add(name, systems[name], features, nothing)
    return scores


def _test(folder: Path, systems: dict[str, System], material: Material, condition: Condition) -> Scores:
    path = folder / f"{condition[0]}{condition[1]:+}dB.json"
    if not path.exists():
        mixtures, totals = material.mixtures(condition), defaultdict[str, MaskScore](MaskScore)
        for first in range(0, len(mixtures), _BATCH_SENTENCES):
            for key, score in _test_batch(
                systems, mixtures[first:][:_BATCH_SENTENCES], condition in SEEN_CONDITIONS
            ):
                totals[key] += score
        _write_json(path, {key: score.counts for key, score in totals.items()})
    try:
        return {
            key: MaskScore(*counts) for key, counts in json.loads(path.read_text(encoding="utf-8")).items()
        }
    except ValueError as error:
        raise ValueError(f"{path} is damaged: delete it, and run again") from error


def on_grid_of(target: Mask, mask: Mask, threshold: float) -> Labels:
    """A mask on another's grid: its probability is interpolated, then cut at `threshold`."""
    rows = np.interp(target.times, mask.times, np.arange(len(mask.times)))
    columns = np.interp(target.frequencies, mask.frequencies, np.arange(len(mask.frequencies)))
    return (
        map_coordinates(mask.probability, np.meshgrid(rows, columns, indexing="ij"), order=1, mode="nearest")
        > threshold
    )


def _test_streaming(mixtures: Sequence[Mixture], names: Sequence[str]) -> Scores:
    """The shipped estimators, from a cold start. These are not saved, since the shipped models may change."""
    totals = defaultdict[str, MaskScore](MaskScore)
    for mixture in mixtures:
        ideal = ideal_mask_on("gammatone", mixture.speech, mixture.noise)
        for name in names:
            mask, threshold = (
                estimate_mask(mixture.noisy, RATE, estimator=name),
                shipped_model(name).thresholds[0],
            )
            totals[f"streaming: {name}"] += score_mask(on_grid_of(ideal, mask, threshold), ideal)
    return totals


def reproduce(
    speech: Source,
    noise: Source,
    out: str | os.PathLike[str],
    *,
    sentences: int | None = None,
    units: int = UNITS,
    estimators: Sequence[str] = NAMES,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Results:
    """Train and test the published systems, and test the streaming `estimators` on the same mixtures."""
    if units < FEWEST_UNITS:
        raise ValueError(f"units must be at least {FEWEST_UNITS}, not {units}")
    folder = Path(out)
    material = choose_material(load_folder(speech, progress), load_folder(noise, progress), sentences, seed)
    _claim(folder, material, units)
    for name in RECIPES:
        if not (path := folder / f"{name}.npz").exists():
            sources = material.training_speech, material.training_noises
            train_system(name, *sources, units=units, seed=seed, progress=progress).save(path)
    systems = {name: load_system(folder / f"{name}.npz") for name in RECIPES}
    count = len(CONDITIONS)
    published = run_jobs(
        _test, ((folder, systems, material, one) for one in CONDITIONS), count, "Testing", progress
    )
    jobs = ((material.mixtures(one), estimators) for one in CONDITIONS)
    streaming = run_jobs(_test_streaming, jobs, count, "Testing the streaming estimators", progress)
    scores = {one: ours | theirs for one, theirs, ours in zip(CONDITIONS, published, streaming, strict=True)}
    return Results(material, scores, systems["han-wang"])
