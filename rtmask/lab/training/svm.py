"""Training the svm estimator: the SVMs, then each band's threshold, the segments and the mask's thresholds.

Every feature is read out of a live engine, so the SVMs learn from the pitch that the tracker finds in noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from rtmask.dsp.frame import BANDS
from rtmask.engine import Engine
from rtmask.estimators.interface import Model
from rtmask.estimators.svm import DIMENSIONS, ESTIMATOR, LANDMARKS, LARGEST_DEVIATION
from rtmask.estimators.svm.features import AMS, FEATURES, MODULATION, PITCH
from rtmask.estimators.svm.gaussian_kernel import landmark_table
from rtmask.lab.corpus import RATE, Recording, seconds_in
from rtmask.lab.ideal import ideal_mask
from rtmask.lab.mixing import Mixture
from rtmask.lab.parallel import run_jobs
from rtmask.lab.scores import score_mask
from rtmask.lab.training.nystroem import Array, choose_landmarks, fit_nystroem, principal_projection
from rtmask.lab.training.plain_scenes import PlainScenes
from rtmask.lab.training.scenes import split
from rtmask.lab.training.thresholds import (
    TUNING_SNRS_DB,
    best_threshold,
    is_mixed,
    pooled_thresholds,
    require_seconds,
    tune_thresholds,
)
from rtmask.mask import estimate_mask
from rtmask.options import Options
from rtmask.progress import Progress, no_progress

LEAST_SPEECH_SECONDS = 10
LEAST_NOISE_SECONDS = 2
BATCH_SCENES = (
    (3, (-8, 8)),
    (4, (-8, 8)),
    (4, (-8, 22)),
    (3, (5, 35)),
    (8, (-8, 15)),
)  # Seconds, SNRs in dB.
MOST_BATCHES = 400
FRAME_STEP = 5  # Neighbouring frames teach much the same.
RAREST_SHARE = 0.05
SIMILARITY_THRESHOLDS = (0.9, 0.97, 0.995)
_SAMPLE_FRAMES = 4000  # For the projection and the landmarks.

# The AMS features are many and noisy. At full weight they would drown out the rest in the kernel's distance.
_IMPORTANCE = np.ones(FEATURES)
_IMPORTANCE[MODULATION:PITCH] = np.repeat([0.5, 0.2, 0.2], AMS)

Labels = NDArray[np.bool_]


class Batch(NamedTuple):
    features: Array  # (frames, features, bands)
    labels: Labels  # (frames, bands)
    worth: Array  # Of each unit, in the loss.


def train(
    speech: list[Recording], noise: list[Recording], *, seed: int = 0, progress: Progress = no_progress
) -> Model:
    """A model from 16 kHz recordings. More speech gets more scenes, up to two and a half hours of them."""
    require_seconds(speech, LEAST_SPEECH_SECONDS, "speech")
    require_seconds(noise, LEAST_NOISE_SECONDS, "noise")
    (speech, held_speech), (noise, held_noise) = split(speech), split(noise)
    batches = int(np.clip(seconds_in(speech) / 5, 10, MOST_BATCHES))
    rng, model = np.random.default_rng(seed), Model.blank(ESTIMATOR)

    jobs = [(model, PlainScenes(speech, noise, int(own))) for own in rng.integers(2**32, size=batches)]
    _fit_svms(
        model,
        run_jobs(_take_features, jobs, batches, "Taking features", progress, threads=True),
        rng,
        progress,
    )

    held_out = PlainScenes(held_speech, held_noise, seed)
    scenes = [held_out.draw(5, TUNING_SNRS_DB) for _ in range(max(batches // 2, 20))]
    labels = np.concatenate([ideal_mask(scene.speech, scene.noise, RATE).binary for scene in scenes])
    for done, tune in enumerate((_rethreshold, _tune_segments)):
        progress("Tuning", done, 3)
        tune(model, scenes, labels)
    tune_thresholds(model, scenes)
    progress("Tuning", 3, 3)
    return model


def _take_features(model: Model, scenes: PlainScenes) -> Batch:
    features, labels, worth = [], [], []
    for i, (seconds, snrs_db) in enumerate(BATCH_SCENES):
        scene, engine = scenes.draw(seconds, snrs_db), Engine(RATE, 1, Options(model=model))
        rows = engine.trace(scene.noisy, engine.estimator_memory[0]["front"]["features"])[0]
        features.append(rows[1 + i :: FRAME_STEP, :, :BANDS])
        labels.append(ideal_mask(scene.speech, scene.noise, RATE).binary[i::FRAME_STEP])
        worth.append(_balance(labels[-1]))
    return Batch(np.concatenate(features), np.concatenate(labels), np.concatenate(worth))


def _balance(labels: Labels) -> Array:
    """HIT-FA weighs a recording's speech and its noise alike, however rare either is. So does the loss."""
    density = np.clip(labels.mean(), RAREST_SHARE, 1 - RAREST_SHARE)
    return np.where(labels, 0.5 / density, 0.5 / (1 - density)).astype(np.float32)


def _fit_svms(model: Model, batches: Sequence[Batch], rng: np.random.Generator, progress: Progress) -> None:
    labels = np.concatenate([batch.labels for batch in batches])
    worth = np.concatenate([batch.worth for batch in batches])
    for band, truth in enumerate(labels.T):
        if not is_mixed(truth):
            kind = "noise" if truth.any() else "speech"
            raise ValueError(
                f"the {kind} never leads in band {band + 1} of {BANDS}: add full-band recordings"
            )
    step = max(len(labels) // _SAMPLE_FRAMES, 1)
    sample = np.concatenate([batch.features[::step] for batch in batches])
    centres, scales = sample.mean(axis=0), 1 / np.maximum(sample.std(axis=0), 0.01)

    def standard(features: Array) -> Array:
        return np.clip((features - centres) * scales, -LARGEST_DEVIATION, LARGEST_DEVIATION).mT

    projection = principal_projection(standard(sample), _IMPORTANCE, DIMENSIONS)
    landmarks = choose_landmarks(standard(sample) @ projection.T, LANDMARKS, rng)
    points = np.concatenate([standard(batch.features) @ projection.T for batch in batches])
    jobs = ((points[:, band], labels[:, band], worth[:, band], landmarks) for band in range(BANDS))
    solutions = np.transpose(run_jobs(fit_nystroem, jobs, BANDS, "Fitting SVMs", progress))

    weights = model.weights[0]
    weights["centres"][:, :BANDS], weights["scales"][:, :BANDS] = centres, scales
    weights["projection"], weights["landmarks"] = projection, landmark_table(landmarks)
    weights["coefficients"][:, :BANDS] = solutions[:-1]  # `_rethreshold` replaces the biases.


def _rethreshold(model: Model, scenes: Sequence[Mixture], labels: Labels) -> None:
    """Move each band's probability of 0.5 to its best threshold, and fit the slope around it."""
    traces = []
    for scene in scenes:
        engine = Engine(RATE, 1, Options(model=model))
        traces.append(engine.trace(scene.noisy, engine.estimator_memory[0]["values"])[0][1:, :BANDS])
    values, weights = np.concatenate(traces), model.weights[0]
    thresholds = pooled_thresholds(values, labels)
    slope = LogisticRegression().fit((values - thresholds).reshape(-1, 1), labels.ravel()).coef_.item()
    weights["coefficients"] *= slope
    weights["biases"][:BANDS] = -slope * thresholds


def _tune_segments(model: Model, scenes: Sequence[Mixture], labels: Labels) -> None:
    def merit(threshold: float) -> float:
        model.weights[0]["similarity_threshold"] = threshold
        probability = np.concatenate(
            [estimate_mask(scene.noisy, RATE, model=model).probability for scene in scenes]
        )
        return score_mask(probability > best_threshold(probability, labels), labels).hit_minus_fa

    model.weights[0]["similarity_threshold"] = max(SIMILARITY_THRESHOLDS, key=merit)
