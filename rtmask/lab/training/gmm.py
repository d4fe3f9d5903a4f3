"""Training the gmm estimator: the mixtures, then the fusion on fresh scenes, then the thresholds.

Every feature is read out of a live engine, on scenes that start cold and hold pauses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from rtmask.dsp.frame import BANDS
from rtmask.engine import Engine
from rtmask.estimators.gmm import ESTIMATOR
from rtmask.estimators.interface import Model
from rtmask.lab.corpus import RATE, Recording, seconds_in
from rtmask.lab.gmm_fit import FEWEST_VECTORS, fit_gmm
from rtmask.lab.ideal import ideal_mask
from rtmask.lab.parallel import run_jobs
from rtmask.lab.training.plain_scenes import PlainScenes
from rtmask.lab.training.scenes import split
from rtmask.lab.training.thresholds import TUNING_SNRS_DB, require_seconds, tune_thresholds
from rtmask.options import Options
from rtmask.progress import Progress, no_progress

LEAST_SPEECH_SECONDS = 10
LEAST_NOISE_SECONDS = 2
# Seconds, and the range of SNRs in dB. The last is all but noise alone.
BATCH_SCENES = ((4, (-8, 8)), (4, (-8, 8)), (4, (-8, 22)), (4, (5, 35)), (12, (-8, 15)), (6, (-40, -15)))
SPEECH_SHARES = (0.15, 0.97)  # Limits on a scene's prior. With no floor, noise alone would teach nothing.
LEAST_BATCHES, MOST_BATCHES = 10, 200
MOST_VECTORS = 60_000  # For one mixture.
FUSION_PENALTY = 100.0  # On the squared weights.
FUSION_ROUNDS = 30

Examples = list[tuple[NDArray[np.float32], NDArray[np.bool_]]]  # For each scene, inputs and labels by frame.


def train(
    speech: list[Recording], noise: list[Recording], *, seed: int = 0, progress: Progress = no_progress
) -> Model:
    """A model from 16 kHz recordings. More speech gets more scenes, up to 2 hours for each stage."""
    require_seconds(speech, LEAST_SPEECH_SECONDS, "speech")
    require_seconds(noise, LEAST_NOISE_SECONDS, "noise")
    (speech, held_speech), (noise, held_noise) = split(speech), split(noise)
    batches = int(np.clip(seconds_in(speech) / 5, LEAST_BATCHES, MOST_BATCHES))
    rng, model = np.random.default_rng(seed), Model.blank(ESTIMATOR)

    def examples(stage: str, view: Callable[[Any], NDArray[np.float32]]) -> Examples:
        jobs = [
            (model, PlainScenes(speech, noise, int(own)), view) for own in rng.integers(2**32, size=batches)
        ]
        return [
            scene
            for batch in run_jobs(_listen, jobs, batches, stage, progress, threads=True)
            for scene in batch
        ]

    _fit_mixtures(model, examples("Taking features", lambda memory: memory["roots"]), rng, progress)
    _fit_fusion(model, examples("Taking cues", lambda memory: memory["context"]), progress)
    held_out = PlainScenes(held_speech, held_noise, seed)
    tune_thresholds(model, (held_out.draw(5, TUNING_SNRS_DB) for _ in range(2 * batches)))
    return model


def _listen(model: Model, scenes: PlainScenes, view: Callable[[Any], NDArray[np.float32]]) -> Examples:
    """Run a batch of scenes, and keep a view of the estimator's memory as (frames, rows, bands)."""
    examples = []
    for seconds, snrs_db in BATCH_SCENES:
        scene, engine = scenes.draw(seconds, snrs_db), Engine(RATE, 1, Options(model=model))
        rows = engine.trace(scene.noisy, view(engine.estimator_memory[0]))[0][1:, ..., :BANDS]
        labels = ideal_mask(scene.speech, scene.noise, RATE).binary
        examples.append(
            (rows[::2].reshape(-1, rows[0].size // BANDS, BANDS).copy(), labels[::2])
        )  # Frames overlap.
    return examples


def _fit_mixtures(model: Model, examples: Examples, rng: np.random.Generator, progress: Progress) -> None:
    def vectors(band: int, label: int) -> NDArray[np.float32]:
        found = np.concatenate([rows[labels[:, band] == label, :, band] for rows, labels in examples])
        if len(found) < FEWEST_VECTORS:
            kind = ("noise", "speech")[label]
            raise ValueError(
                f"the {kind} hardly ever leads in band {band + 1} of {BANDS}: add full-band recordings"
            )
        return found[rng.permutation(len(found))[:MOST_VECTORS]]

    jobs = ((vectors(band, label),) for band, label in np.ndindex(BANDS, 2))
    tables = model.weights[0]["mixtures"]
    mixtures = run_jobs(fit_gmm, jobs, 2 * BANDS, "Fitting mixtures", progress)
    tables[:] = np.reshape([mixture.table() for mixture in mixtures], tables.shape)


def _fit_fusion(model: Model, examples: Examples, progress: Progress) -> None:
    """All bands' logistic regressions at once. X'X / 4 bounds every Hessian, so one inverse serves.

    Each scene's own prior odds of speech are given during the fit and left out afterwards, so the fusion
    learns a likelihood ratio. Its best threshold is then about the same in every noise, whereas that of
    a posterior lies at the share of speech units, which is far lower in steady noise than among clicks.
    """
    scenes = [
        (
            np.c_[rows.reshape(len(rows), -1), np.ones(len(rows), "f4")],
            float(logit(np.clip(labels.mean(), *SPEECH_SHARES))),
            labels,
        )
        for rows, labels in examples
    ]
    size = scenes[0][0].shape[1]
    bound = sum((cues.T @ cues).astype(float) for cues, *_ in scenes) / 4 + FUSION_PENALTY * np.eye(size)
    inverse, weights = np.linalg.inv(bound), np.zeros((size, BANDS))
    for done in range(FUSION_ROUNDS):
        trial = weights.astype(np.float32)
        gradient = sum(cues.T @ (labels - expit(cues @ trial + prior)) for cues, prior, labels in scenes)
        weights += inverse @ (gradient - FUSION_PENALTY * weights)
        progress("Fitting the fusion", done + 1, FUSION_ROUNDS)
    model.weights[0]["fusion"][:, :, :BANDS] = weights[:-1].reshape(-1, BANDS, BANDS)
    model.weights[0]["bias"][:BANDS] = weights[-1]
