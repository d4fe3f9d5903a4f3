"""Training the published systems: every sentence in every noise at -5, 0 and 5 dB."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.lab.corpus import RATE, Recording, Source, load_folder
from rtmask.lab.grids import Array, grid_named, ideal_mask_on
from rtmask.lab.han_wang.context import apply_context, fit_context
from rtmask.lab.han_wang.kim import fit_kim
from rtmask.lab.han_wang.observation import Hearing, Observation, PitchTracker, ams_with_deltas, fit_tracker
from rtmask.lab.han_wang.periodicity import Lags, clean_pitch
from rtmask.lab.han_wang.svm import Labels, Svm, cross_validate, fit_svm
from rtmask.lab.han_wang.systems import RECIPES, Decision, Segmenter, System, check_length, decision_values
from rtmask.lab.mixing import Mixture, mix
from rtmask.lab.parallel import run_jobs
from rtmask.lab.scores import score_mask
from rtmask.lab.training.thresholds import best_threshold, is_mixed, pooled_thresholds
from rtmask.progress import Progress, no_progress

TRAINING_SNRS_DB = (-5, 0, 5)
UNITS = 10_000  # For each channel's SVM, whose fit takes time in proportion to their square.
FEWEST_UNITS = 200
GMM_UNITS_FACTOR = 2  # The GMMs have far more parameters, and cost less to fit.
CROSS_VALIDATED_UNITS = 2000
CROSS_VALIDATED_STEP = 8  # One channel of each eight finds the cost and width for all of them.
VALIDATION_SHARE = 0.15
MOST_VALIDATION_MIXTURES = 150
_SEGMENTERS = [Segmenter(*rule) for rule in itertools.product((0.95, 0.98, 0.99, 0.995), (1, 3, 5, 8))]


def _sample_units(
    name: str, mixture: Mixture, lags: Lags | None, frames: NDArray[np.intp]
) -> tuple[Any, ...]:
    """Some frames' features, labels and local SNRs."""
    grid = grid_named(RECIPES[name].grid)
    features = ams_with_deltas(grid, mixture.noisy) if lags is None else Hearing(mixture.noisy).features(lags)
    speech, noise = grid.energies(mixture.speech)[frames], grid.energies(mixture.noise)[frames]
    return (
        features[frames],
        grid.ideal(speech, noise, RECIPES[name].criterion_db),
        10 * (np.log10(speech + 1e-20) - np.log10(noise + 1e-20)),
    )


def _salience(mixture: Mixture) -> tuple[Array, Lags]:
    return Hearing(mixture.noisy).cues()[1], clean_pitch(mixture.speech)


def _validate(
    name: str, classifiers: Sequence[Any], tracker: PitchTracker | None, mixtures: Sequence[Mixture]
) -> list[tuple[Array, Labels, Observation | None]]:
    """Each mixture's decision values and ideal mask, and what its segments are made from."""
    grid = grid_named(RECIPES[name].grid)
    seen = [Hearing(mixture.noisy).observe(tracker) if tracker else None for mixture in mixtures]
    features = [
        one.features if one else ams_with_deltas(grid, m.noisy) for one, m in zip(seen, mixtures, strict=True)
    ]
    labels = [
        ideal_mask_on(grid.name, m.speech, m.noise, RECIPES[name].criterion_db).binary for m in mixtures
    ]
    return list(zip(decision_values(classifiers, features), labels, seen, strict=True))


def _fit_decision(values: Sequence[Array], labels: Labels) -> Decision:
    pooled, weights = np.concatenate(values), fit_context(values, labels)
    context_threshold = best_threshold(
        np.concatenate([apply_context(weights, one) for one in values]), labels
    )
    own = [
        best_threshold(f, truth) if is_mixed(truth) else 0
        for f, truth in zip(pooled.T, labels.T, strict=True)
    ]
    return Decision(pooled_thresholds(pooled, labels), np.array(own, np.float32), weights, context_threshold)


def _fit_svms(features: Array, labels: Labels, sentences: NDArray[np.intp], run: Any) -> list[Svm]:
    channels, few = labels.shape[1], slice(min(CROSS_VALIDATED_UNITS, len(labels) // 2))
    probes = range(CROSS_VALIDATED_STEP // 2, channels, CROSS_VALIDATED_STEP)
    jobs = ((features[few, c], labels[few, c], sentences[few]) for c in probes)
    settings = run(cross_validate, jobs, len(probes), "cross-validation")
    nearest = (settings[min(c // CROSS_VALIDATED_STEP, len(probes) - 1)] for c in range(channels))
    return run(
        fit_svm, ((features[:, c], labels[:, c], *one) for c, one in enumerate(nearest)), channels, "SVMs"
    )


def train_system(
    name: str,
    speech: Source,
    noise: Source,
    *,
    units: int = UNITS,
    seed: int = 0,
    progress: Progress = no_progress,
) -> System:
    """Train one of RECIPES, such as "han-wang" or "kim", on a folder of sentences and a folder of noises.

    The first 15 % of the sentences are kept for validation. Each channel's SVM learns from `units` units.
    """
    if name not in RECIPES:
        raise ValueError(f"name must be one of {', '.join(RECIPES)}, not {name!r}")
    if units < FEWEST_UNITS:
        raise ValueError(f"units must be at least {FEWEST_UNITS}, not {units}")
    sentences, noises = load_folder(speech, progress), load_folder(noise, progress)
    if len(sentences) < 2:
        raise ValueError("training needs at least 2 sentences, each in a file of its own")
    for sentence in sentences:
        check_length(len(sentence.samples), RATE, sentence.name)

    def run(function: Any, jobs: Any, count: int, stage: str) -> list[Any]:
        return run_jobs(function, jobs, count, f"{name}: {stage}", progress)

    rng, held = np.random.default_rng(seed), max(round(VALIDATION_SHARE * len(sentences)), 1)
    cases = list(itertools.product(sentences[:held], noises, TRAINING_SNRS_DB))
    cases = [cases[i] for i in rng.permutation(len(cases))[:MOST_VALIDATION_MIXTURES]]
    validation = [mix(sentence, sound, snr_db, rng) for sentence, sound, snr_db in cases]
    tracks = [clean_pitch(one.samples) for one in sentences[held:]] if name == "han-wang" else []
    classifiers = _fit_classifiers(name, sentences[held:], noises, tracks, units, rng, run)
    tracker = None
    if tracks:
        saliences = run(_salience, zip(validation), len(validation), "pitch tracker")
        tracker = fit_tracker(np.concatenate(tracks), saliences)

    batches = [validation[first : first + 32] for first in range(0, len(validation), 32)]
    results = run(
        functools.partial(_validate, name, classifiers, tracker), zip(batches), len(batches), "validation"
    )
    values, labels, seen = zip(*itertools.chain(*results), strict=True)
    decision = _fit_decision(values, np.concatenate(labels))

    def merit(segmenter: Segmenter) -> float:
        masks = [segmenter.relabel(f > decision.thresholds, one) for f, one in zip(values, seen, strict=True)]
        return score_mask(np.concatenate(masks), np.concatenate(labels)).hit_minus_fa

    return System(name, classifiers, decision, tracker, max(_SEGMENTERS, key=merit) if tracker else None)


def _fit_classifiers(
    name: str,
    sentences: Sequence[Recording],
    noises: Sequence[Recording],
    tracks: Sequence[Lags],
    units: int,
    rng: np.random.Generator,
    run: Any,
) -> list[Any]:
    """On random frames of all the mixtures, with the pitch of the clean speech."""
    grid, is_svm = grid_named(RECIPES[name].grid), RECIPES[name].classifier is Svm
    cases = list(itertools.product(range(len(sentences)), noises, TRAINING_SNRS_DB))
    lengths = np.array([grid.frames_in(len(sentences[i].samples)) for i, _, _ in cases])
    wanted = min(units if is_svm else GMM_UNITS_FACTOR * units, lengths.sum())
    if wanted < FEWEST_UNITS:
        raise ValueError(f"the training mixtures hold only {wanted} frames: give more speech")
    chosen = [
        (*case, n)
        for case, n in zip(cases, rng.multivariate_hypergeometric(lengths, wanted), strict=True)
        if n
    ]

    def jobs() -> Any:
        for i, noise, snr_db, count in chosen:
            frames = rng.choice(grid.frames_in(len(sentences[i].samples)), count, replace=False)
            yield name, mix(sentences[i], noise, snr_db, rng), tracks[i] if tracks else None, frames

    order, samples = rng.permutation(wanted), run(_sample_units, jobs(), len(chosen), "features")
    features, labels, snr_db = (np.concatenate(column)[order] for column in zip(*samples, strict=True))
    if is_svm:
        return _fit_svms(
            features, labels, np.repeat([c[0] for c in chosen], [c[3] for c in chosen])[order], run
        )
    return run(
        fit_kim,
        ((features[:, c], labels[:, c], snr_db[:, c]) for c in range(grid.channels)),
        grid.channels,
        "GMMs",
    )
