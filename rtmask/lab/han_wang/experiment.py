"""Han & Wang's two comparisons, from folders of recordings to counts of units.

Each trained system and each tested condition is saved when it is done, so a run that is cut short carries on.
"""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from rtmask.atomic import replacing
from rtmask.estimators import NAMES
from rtmask.estimators.model_file import shipped_model
from rtmask.lab.corpus import RATE, Source, load_folder
from rtmask.lab.grids import ideal_mask_on
from rtmask.lab.han_wang.material import Condition, Material, choose_material
from rtmask.lab.han_wang.noise_length import SAME_STRETCH, Point, points_of, score_point
from rtmask.lab.han_wang.observation import Hearing, pitch_agreement
from rtmask.lab.han_wang.periodicity import clean_pitch
from rtmask.lab.han_wang.published import CONDITIONS, SEEN_CONDITIONS
from rtmask.lab.han_wang.svm import Labels
from rtmask.lab.han_wang.systems import (
    FORMAT_VERSION,
    RECIPES,
    System,
    decision_values,
    load_system,
)
from rtmask.lab.han_wang.training import FEWEST_UNITS, UNITS, train_system
from rtmask.lab.mixing import Mixture
from rtmask.lab.parallel import run_jobs
from rtmask.lab.scores import MaskScore, score_mask
from rtmask.mask import Mask, estimate_mask
from rtmask.progress import Progress, no_progress

FIRST_TABLE = ("han-wang-published", "han-wang", "kim", "kim-median")
SECOND_TABLE = ("ams-svm", "ams-gmm")
_BATCH_SENTENCES = 10
_log = logging.getLogger("rtmask")

Scores = dict[str, MaskScore]  # By "system: stage".
Rows = Iterator[tuple[str, MaskScore]]


@dataclass(frozen=True, eq=False)
class Results:
    material: Material
    scores: dict[Condition, Scores]
    by_noise_length: dict[Point, MaskScore]
    han_wang: System  # As published.


def _write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")


def _claim(folder: Path, material: Material, units: int) -> None:
    """Make sure that whatever `folder` holds comes from this material and these settings."""
    digest = hashlib.sha256()
    for part in (
        material.training_speech,
        material.test_speech,
        material.training_noises.values(),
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


def _saved(path: Path, rows: Rows) -> Scores:
    """The sums of `rows`, which are worked out only if `path` does not hold them yet."""
    if not path.exists():
        totals = defaultdict[str, MaskScore](MaskScore)
        for key, score in rows:
            totals[key] += score
        _write_json(path, {key: score.counts for key, score in totals.items()})
    try:
        return {
            key: MaskScore(*counts) for key, counts in json.loads(path.read_text(encoding="utf-8")).items()
        }
    except ValueError as error:
        raise ValueError(f"{path} is damaged: delete it, and run again") from error


def _ideal_masks(name: str, mixtures: Sequence[Mixture]) -> list[Mask]:
    recipe = RECIPES[name]
    return [ideal_mask_on(recipe.grid, one.speech, one.noise, recipe.criterion_db) for one in mixtures]


def _stage_rows(label: str, system: System, ideals: Sequence[Mask], heard: Sequence[Any]) -> Rows:
    """`heard` has each mixture's features and observation."""
    features, seen = zip(*heard, strict=True)
    for values, one, ideal in zip(decision_values(system.classifiers, features), seen, ideals, strict=True):
        for stage, mask in system.stages(values, one).items():
            yield f"{label}: {stage}", score_mask(mask, ideal)


def _first_table_rows(systems: dict[str, System], mixtures: Sequence[Mixture]) -> Rows:
    """Its four systems share the filterbank's work, and the ideal masks."""
    for first in range(0, len(mixtures), _BATCH_SENTENCES):
        batch, heard = mixtures[first:][:_BATCH_SENTENCES], defaultdict(list)
        for mixture in batch:
            hearing = Hearing(mixture.noisy)
            for name in FIRST_TABLE:
                tracker, over_median = systems[name].tracker, RECIPES[name].over_median
                seen = hearing.observe(tracker, over_median) if tracker else None
                heard[name].append((seen.features if seen else hearing.ams(over_median), seen))
            estimated: Any = heard["han-wang"][-1][1]
            clean = hearing.with_pitch(estimated, clean_pitch(mixture.speech), over_median=True)
            heard["han-wang, clean pitch"].append((clean.features, clean))
            agrees = pitch_agreement(estimated.lags, clean.lags)
            yield "pitch", score_mask(agrees, np.ones_like(agrees))
        ideals = _ideal_masks("han-wang", batch)
        for label, found in heard.items():
            yield from _stage_rows(label, systems[label.partition(",")[0]], ideals, found)


def _second_table_rows(systems: dict[str, System], material: Material, condition: Condition) -> Rows:
    apart = {name: name for name in (*SECOND_TABLE, "ams-svm-0db")}
    same = {f"{name}, {SAME_STRETCH}": f"{name}.{condition[0]}" for name in SECOND_TABLE}
    for same_stretch, names in ((False, apart), (True, same)):
        mixtures = material.mixtures(condition, same_stretch)
        heard = [RECIPES["ams-svm"].observe(mixture.noisy, None) for mixture in mixtures]
        for label, name in names.items():
            yield from _stage_rows(label, systems[name], _ideal_masks(systems[name].name, mixtures), heard)


def _test(folder: Path, systems: dict[str, System], material: Material, condition: Condition) -> Scores:
    name = f"{condition[0]}{condition[1]:+}dB.json"
    scores = _saved(folder / f"first-table.{name}", _first_table_rows(systems, material.mixtures(condition)))
    if condition in SEEN_CONDITIONS:
        scores |= _saved(folder / f"second-table.{name}", _second_table_rows(systems, material, condition))
    return scores


def _test_noise_length(folder: Path, material: Material, point: Point, units: int) -> MaskScore:
    def rows() -> Rows:
        yield "ams-svm", score_point(material, point, units)

    return _saved(folder / f"noise-length.{point[0]}.{point[1]}.json".replace(" ", "-"), rows())["ams-svm"]


def _trained(folder: Path, material: Material, units: int, progress: Progress) -> dict[str, System]:
    """Each recipe on all the noises. The second table's also on the start of each noise, as NAME.NOISE."""
    wanted = {name: list(material.training_noises.values()) for name in RECIPES}
    wanted |= {
        f"{name}.{role}": [noise] for name in SECOND_TABLE for role, noise in material.training_noises.items()
    }
    for label, noises in wanted.items():
        if not (path := folder / f"{label}.npz").exists():
            name, _, role = label.partition(".")
            train_system(
                name,
                material.training_speech,
                noises,
                units=units,
                seed=material.seed,
                same_stretch=bool(role),
                progress=progress,
            ).save(path)
    return {label: load_system(folder / f"{label}.npz") for label in wanted}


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
    systems, count = _trained(folder, material, units, progress), len(CONDITIONS)
    published = run_jobs(
        _test, ((folder, systems, material, one) for one in CONDITIONS), count, "Testing", progress
    )
    jobs = ((material.mixtures(one), estimators) for one in CONDITIONS)
    streaming = run_jobs(_test_streaming, jobs, count, "Testing the streaming estimators", progress)
    scores = {one: ours | theirs for one, theirs, ours in zip(CONDITIONS, published, streaming, strict=True)}
    points = points_of(material)
    trials = ((folder, material, point, units) for point in points)
    lengths = run_jobs(_test_noise_length, trials, len(points), "Varying the length of the noise", progress)
    return Results(material, scores, dict(zip(points, lengths, strict=True)), systems["han-wang-published"])
