"""Training the net estimator, from scratch or from a model, within a time budget."""

import logging
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

import numpy as np
import torch

from rtmask.estimators.interface import Model
from rtmask.lab.corpus import RATE, WHOLE_BAND_RATE, Recording, seconds_in
from rtmask.lab.mixing import Mixture
from rtmask.lab.scores import sound_scores
from rtmask.lab.training.net.course import Course
from rtmask.lab.training.net.network import Network
from rtmask.lab.training.net.session import Session
from rtmask.lab.training.scenes import Scenes, split
from rtmask.lab.training.thresholds import TUNING_SNRS_DB, require_seconds, tune_thresholds
from rtmask.progress import Progress, no_progress
from rtmask.stream import enhance

LEAST_SPEECH_SECONDS = 10
LEAST_NOISE_SECONDS = 2
LEARNING_RATE = 3e-3
FINE_TUNING_RATE = 3e-4
CHECKPOINT_SECONDS = 60
VALIDATIONS = 10
MOST_VALIDATION_SCENES = 40

_log = logging.getLogger("rtmask")


def train(
    speech: list[Recording],
    noise: list[Recording],
    *,
    seed: int = 0,
    progress: Progress = no_progress,
    minutes: float = 20,
    start: Model | None = None,
    learning_rate: float | None = None,
    rooms: Sequence[Recording] = (),
    checkpoint: Path | None = None,
    course: Course | None = None,
    upper_band_only: bool = False,
) -> Model:
    """Train for `minutes`, counting those already spent on `checkpoint` if that file exists.

    Validation scores, on held-out speech and noise and through the live kernels, go to the logger "rtmask".
    """
    if not 0 < minutes < np.inf:
        raise ValueError(f"minutes must be above 0, not {minutes}")
    if learning_rate is not None and not 0 < learning_rate < 1:
        raise ValueError(f"the learning rate must be between 0 and 1, not {learning_rate}")
    require_seconds(speech, LEAST_SPEECH_SECONDS, "speech")
    require_seconds(noise, LEAST_NOISE_SECONDS, "noise")
    course = course or Course()
    (speech, held_speech), (noise, held_noise) = split(speech), split(noise)
    held_out, count = (
        course.scenes(held_speech, held_noise, seed),
        int(min(2 + 4 * minutes, MOST_VALIDATION_SCENES)),
    )
    validation = [held_out.draw(4, (-5, 20)) for _ in range(count)]

    torch.manual_seed(seed)
    network, usual_rate = (
        (Network(), LEARNING_RATE) if start is None else (course.to_network(start), FINE_TUNING_RATE)
    )
    session = Session(
        network,
        learning_rate or usual_rate,
        None,
        course.frame_weights,
        course.sound_weights,
        upper_band_only,
    )
    if checkpoint is not None and checkpoint.exists():
        session.resume(checkpoint)
        _log.info("Resuming from %s, after %.1f minutes.", checkpoint, session.seconds / 60)
    _validate("Unprocessed", None, validation)
    _validate("At the start", course.to_model(session.network), validation)

    seed += session.steps  # A resumed run must not see its first scenes again.
    budget_seconds, began = 60 * minutes, monotonic() - session.seconds
    wide_scenes = _whole_band_scenes(course.scenes, speech, noise, rooms, seed + 1)
    if upper_band_only and wide_scenes is None:
        raise ValueError(
            f"upper-band-only needs {LEAST_SPEECH_SECONDS} s of speech that is sampled above 32 kHz"
        )
    supply = course.batches(course.scenes(speech, noise, seed, RATE, rooms), wide_scenes, seed, session)
    while (before := session.seconds) < budget_seconds:
        session.step(next(supply), before / budget_seconds)
        session.seconds = monotonic() - began
        progress("Training, in seconds", min(session.seconds, budget_seconds), budget_seconds)
        if checkpoint is not None and _passed(before, session.seconds, CHECKPOINT_SECONDS):
            session.save(checkpoint)
        if _passed(before, session.seconds, max(budget_seconds / VALIDATIONS, CHECKPOINT_SECONDS)):
            _validate(f"After {session.steps} steps", course.to_model(session.network), validation)

    model = course.to_model(session.network, whole_band=wide_scenes is not None)
    if upper_band_only and start is not None:
        model.thresholds[:] = start.thresholds
    else:
        tune_thresholds(model, (held_out.draw(5, TUNING_SNRS_DB) for _ in range(8 * count)))
    _validate("Finished", model, validation)
    return model


def _whole_band_scenes(
    kind: type[Scenes],
    speech: Sequence[Recording],
    noise: Sequence[Recording],
    rooms: Sequence[Recording],
    seed: int,
) -> Scenes | None:
    """Noise that ends at 8 kHz is played three times as fast, and so fills the band."""

    def whole(recordings: Sequence[Recording]) -> list[Recording]:
        return [Recording(r.name, r.samples if r.whole_band is None else r.whole_band) for r in recordings]

    speech = [recording for recording in speech if recording.whole_band is not None]
    if seconds_in(speech) < LEAST_SPEECH_SECONDS:
        _log.info("Too little speech is sampled above 32 kHz, so this model will decide only below 8 kHz.")
        return None
    return kind(whole(speech), whole(noise), seed, WHOLE_BAND_RATE, whole(rooms))


def _passed(before: float, now: float, interval: float) -> bool:
    return now // interval > before // interval


def _validate(label: str, model: Model | None, scenes: list[Mixture]) -> None:
    scores = [
        sound_scores(s.speech, s.noisy if model is None else enhance(s.noisy, RATE, model=model))
        for s in scenes
    ]
    _log.info(
        "%s: PESQ %.2f, STOI %.3f, SI-SDR %.1f dB",
        label,
        *np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan),
    )
