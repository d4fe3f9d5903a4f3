"""The trained systems: from a recording to its mask and its separated speech, and to and from a file."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from rtmask.estimators.model_file import save_arrays
from rtmask.features.pitch import UNVOICED
from rtmask.lab.corpus import RATE, Signal, to_core_rate
from rtmask.lab.grids import Array, Grid, grid_named
from rtmask.lab.han_wang.context import apply_context
from rtmask.lab.han_wang.kim import KimClassifier
from rtmask.lab.han_wang.observation import Hearing, Observation, PitchTracker, ams_with_deltas
from rtmask.lab.han_wang.segmentation import drop_short_regions, relabel, voiced_segments
from rtmask.lab.han_wang.svm import Labels, Svm
from rtmask.mask import Mask
from rtmask.options import checked_rate
from rtmask.stream import as_floats, checked_audio

FORMAT_VERSION = 1
SHORTEST_SECONDS = 0.1
LONGEST_SECONDS = 60  # The systems take a sentence whole, at about 12 MB a second.


class Recipe(NamedTuple):
    grid: str
    classifier: type[Svm] | type[KimClassifier]
    last_stage: str
    criterion_db: float | None = None  # None is the grid's own.
    has_pitch: bool = False  # And with it, segments.
    over_median: bool = False

    def observe(self, signal: Signal, tracker: PitchTracker | None) -> tuple[Array, Observation | None]:
        """The classifiers' features, and what the segments are made from."""
        if tracker is None:
            return ams_with_deltas(grid_named(self.grid), signal, self.over_median), None
        seen = Hearing(signal).observe(tracker, self.over_median)
        return seen.features, seen


RECIPES = {
    "han-wang-published": Recipe("gammatone", Svm, "own segmentation", has_pitch=True),
    "han-wang": Recipe("gammatone", Svm, "segmentation", has_pitch=True, over_median=True),
    "kim": Recipe("gammatone", KimClassifier, "classifier"),
    "kim-median": Recipe("gammatone", KimClassifier, "classifier", over_median=True),
    "ams-svm": Recipe("kim", Svm, "re-thresholding"),
    "ams-gmm": Recipe("kim", KimClassifier, "classifier"),
    # The paper does not give its second table's criterion. This shows how much depends on it.
    "ams-svm-0db": Recipe("kim", Svm, "re-thresholding", criterion_db=0),
}


@dataclass(frozen=True, eq=False)
class Decision:
    """How decision values become labels. All of it is tuned on validation sentences."""

    thresholds: Array  # Each channel's, for the HIT-FA of all channels together.
    own_thresholds: Array  # Each channel's, for its own HIT-FA.
    context_weights: Array
    context_threshold: float


@dataclass(frozen=True, eq=False)
class Segmenter:
    similarity_threshold: float
    shortest_frames: int

    def relabel(self, mask: Labels, seen: Observation) -> Labels:
        mask, voiced = drop_short_regions(mask, self.shortest_frames), seen.lags != UNVOICED
        for segments in (
            voiced_segments(seen.similarity, voiced, self.similarity_threshold),
            seen.onsets * ~voiced[:, None],
        ):
            mask = relabel(mask, segments, seen.energy)
        return mask


def decision_values(classifiers: Sequence[Svm | KimClassifier], features: Sequence[Array]) -> list[Array]:
    """For each recording's (frames, channels, features), its (frames, channels)."""
    columns = [
        one.decide(np.concatenate([part[:, c] for part in features])) for c, one in enumerate(classifiers)
    ]
    return np.split(np.stack(columns, axis=1), np.cumsum([len(part) for part in features])[:-1])


def check_length(samples: int, rate: int, name: str) -> None:
    if not SHORTEST_SECONDS <= samples / rate <= LONGEST_SECONDS:
        limits = f"sentences of {SHORTEST_SECONDS} to {LONGEST_SECONDS} s"
        raise ValueError(f"{name} lasts {samples / rate:.2f} s, and the published systems take {limits}")


@dataclass(frozen=True, eq=False)
class System:
    """One of RECIPES, trained. It works on whole sentences, so it cannot stream."""

    name: str
    classifiers: Sequence[Svm | KimClassifier]  # One for each channel.
    decision: Decision
    tracker: PitchTracker | None = None  # These two are Han & Wang's alone.
    segmenter: Segmenter | None = None

    @property
    def grid(self) -> Grid:
        return grid_named(RECIPES[self.name].grid)

    def stages(self, values: Array, seen: Observation | None = None) -> dict[str, Labels]:
        """The mask after each stage."""
        masks = {
            "classifier": values > 0,
            "own thresholds": values > self.decision.own_thresholds,
            "re-thresholding": values > self.decision.thresholds,
            "context": apply_context(self.decision.context_weights, values) > self.decision.context_threshold,
        }
        if self.segmenter and seen:
            masks["own segmentation"] = self.segmenter.relabel(masks["own thresholds"], seen)
            masks["segmentation"] = self.segmenter.relabel(masks["re-thresholding"], seen)
        return masks

    def mask(self, audio: ArrayLike, rate: int, *, stage: str | None = None) -> Mask:
        """The mask of a mono recording of up to 60 s, after the last stage or after `stage`.

        Its `probability` is the sigmoid of the classifiers' decision values, whatever the stage.
        """
        return self._mask(_at_core_rate(audio, rate), stage)

    def separate(self, audio: ArrayLike, rate: int, *, stage: str | None = None) -> Signal:
        """What the mask passes, up to 8 kHz, as float32 with the rate, length and timing of `audio`."""
        signal, samples = _at_core_rate(audio, rate), np.shape(audio)[0]
        speech = self.grid.resynthesise(signal, self._mask(signal, stage).binary)
        return speech if rate == RATE else soxr.resample(np.pad(speech, (0, 2)), RATE, rate)[:samples]

    def _mask(self, signal: Signal, stage: str | None) -> Mask:
        features, seen = RECIPES[self.name].observe(signal, self.tracker)
        [values] = decision_values(self.classifiers, [features])
        masks = self.stages(values, seen)
        if stage is not None and stage not in masks:
            raise ValueError(f"stage must be one of {', '.join(map(repr, masks))}, not {stage!r}")
        audible = self.grid.energies(signal) > 0
        return self.grid.as_mask(
            expit(values) * audible, masks[stage or RECIPES[self.name].last_stage] & audible
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write plain arrays, atomically."""
        parts = {"decision": self.decision, "tracker": self.tracker, "segmenter": self.segmenter}
        arrays: dict[str, Any] = {
            f"{prefix}.{field.name}": getattr(part, field.name)
            for prefix, part in (*parts.items(), *enumerate(self.classifiers))
            if part
            for field in fields(part)
        }
        save_arrays(path, {"format_version": FORMAT_VERSION, "system": self.name} | arrays)


def _at_core_rate(audio: ArrayLike, rate: int) -> Signal:
    array, rate = checked_audio(audio), checked_rate(rate)
    if array.ndim != 1:
        raise ValueError(
            f"the published systems take one channel, of the shape (samples,), not {array.shape}"
        )
    check_length(len(array), rate, "the audio")
    if not np.isfinite(array).all():
        raise ValueError("the audio must not hold NaN or infinity")
    return to_core_rate(np.ascontiguousarray(as_floats(array), np.float32), rate)


def load_system(path: str | os.PathLike[str]) -> System:
    """Read what `System.save` or `rtmask reproduce han-wang` wrote."""

    def part(prefix: str | int, kind: Any) -> Any:
        arrays: list[NDArray[Any]] = [archive[f"{prefix}.{field.name}"] for field in fields(kind)]
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError(f"{prefix} holds values that are not numbers")
        return kind(*(array if array.ndim else array.item() for array in arrays))

    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if (version := int(archive["format_version"])) == FORMAT_VERSION:
                name = str(archive["system"])
                recipe = RECIPES[name]
                classifiers = [part(c, recipe.classifier) for c in range(grid_named(recipe.grid).channels)]
                extras = (
                    (part("tracker", PitchTracker), part("segmenter", Segmenter)) if recipe.has_pitch else ()
                )
                return System(name, classifiers, part("decision", Decision), *extras)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged or is not one of the published systems") from error
    raise ValueError(
        f"{path} has format {version}, and this rtmask reads format {FORMAT_VERSION}: train it again"
    )
