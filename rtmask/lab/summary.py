"""An evaluation's scores as plain data: pooled with their intervals, or in a row for each file."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.atomic import replacing
from rtmask.lab.scores import MaskScore

MASK_MEASURES = ("hit", "false_alarm", "hit_minus_fa", "accuracy")
RESAMPLES = 1000
_NOT_TEXT = re.compile(r"^[\s=+\-@'＝＋－＠]|^[\d\WeE]+$")  # noqa: RUF001 (Excel takes the wide signs too.)

Scores = tuple[MaskScore, dict[str, float]]  # The sound's are by measure.


@dataclass(frozen=True)
class Trial:
    """One file's scores, by system."""

    file: str
    sentence: str
    noise: str
    snr_db: float | None
    scores: dict[str, Scores]


def _plain(number: float) -> float | None:
    return round(float(number), 4) if math.isfinite(number) else None


def _with_interval(values: NDArray[np.float64]) -> dict[str, float | None]:
    """The first value is the measure itself, and the rest are from resampled sentences."""
    resampled = values[1:][np.isfinite(values[1:])]
    low, high = np.percentile(resampled, (2.5, 97.5)) if len(resampled) else (math.nan, math.nan)
    return {"value": _plain(values[0]), "low": _plain(low), "high": _plain(high)}


def _pooled(scores: Sequence[Scores], weights: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    """Each measure, for each row of weights on the files. 0 / 0 is NaN."""
    counts = weights @ [mask.counts for mask, _ in scores]
    hits, misses, false_alarms, rejections = counts.T
    with np.errstate(invalid="ignore"):
        hit, false_alarm = 100 * hits / (hits + misses), 100 * false_alarms / (false_alarms + rejections)
        accuracy = 100 * (hits + rejections) / counts.sum(axis=1)
        values = dict(zip(MASK_MEASURES, (hit, false_alarm, hit - false_alarm, accuracy), strict=True))
        for measure in scores[0][1]:
            each = np.array([sound[measure] for _, sound in scores])
            values[measure] = weights @ np.nan_to_num(each) / (weights @ np.isfinite(each))
    return values


def summarise(trials: Sequence[Trial], measures: Sequence[str]) -> dict[str, Any]:
    """Pool the counts, average the sound scores, and get 95 % intervals by resampling sentences.

    A sentence's mixtures are not independent, so they are drawn together. One sentence gives no interval.
    """
    names, sentence_of = np.unique([trial.sentence for trial in trials], return_inverse=True)
    count = len(names)
    draws = np.random.default_rng(0).multinomial(
        count, np.full(count, 1 / count), RESAMPLES if count > 1 else 0
    )
    weights, systems = np.vstack([np.ones(count), draws])[:, sentence_of], {}
    for system in trials[0].scores:
        values = _pooled([trial.scores[system] for trial in trials], weights)
        systems[system] = {measure: _with_interval(values[measure]) for measure in measures}
    return {"mixtures": len(trials), "sentences": count, "systems": systems}


def summarise_by(trials: Sequence[Trial], measures: Sequence[str], *fields: str) -> list[dict[str, Any]]:
    """One summary for each combination of the fields' values. Files with no SNR are in no group by SNR."""
    groups = defaultdict(list)
    for trial in trials:
        if None not in (key := tuple(getattr(trial, field) for field in fields)):
            groups[key].append(trial)
    return [dict(zip(fields, key, strict=True)) | summarise(groups[key], measures) for key in sorted(groups)]


def file_rows(trials: Sequence[Trial], measures: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each file and system."""
    return [
        {
            "file": one.file,
            "system": system,
            "sentence": one.sentence,
            "noise": one.noise,
            "snr_db": one.snr_db,
        }
        | {name: _plain(sound[name] if name in sound else getattr(mask, name)) for name in measures}
        for one in trials
        for system, (mask, sound) in one.scores.items()
    ]


def write_csv(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """A name that a spreadsheet would take for a formula or a number gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value

    # Excel needs the byte order mark to read UTF-8, and the quotes where it would split at a semicolon.
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(rows[0])
        writer.writerows(map(cell, row.values()) for row in rows)
