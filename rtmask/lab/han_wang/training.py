"""Training the published systems: every sentence in every noise at -5, 0 and 5 dB."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmask.lab.corpus import RATE, Recording, Source, load_folder
from rtmask.lab.grids import Array, grid_named, ideal_mask_on
from rtmask.lab.han_wang.context import apply_context, fit_context
from rtmask.lab.han_wang.kim import fit_kim
from rtmask.lab.han_wang.observation import Hearing, Observation, PitchTracker, fit_tracker
from rtmask.lab.han_wang.periodicity import Lags, clean_pitch
from rtmask.lab.han_wang.svm import Labels, Svm, cross_validate, fit_svm
from rtmask.lab.han_wang.systems import RECIPES, Decision, Segmenter, System, check_length, decision_values
from rtmask.lab.mixing import Mixture, mix, mix_from_start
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
SIMILARITY_THRESHOLDS = (0.95, 0.98, 0.99, 0.995)
SHORTEST_FRAMES = (1, 3, 5, 8)

Mixer = Callable[[Recording, Recording, float, np.random.Generator], Mixture]


class Units(NamedTuple):
    """Frames in a random order. The first three are (frames, channels, ...)."""

    features: Array
    labels: Labels
    local_snr_db: Array
    sentences: NDArray[np.intp]


def _sample_units(
    name: str, mixture: Mixture, lags: Lags | None, frames: NDArray[np.intp]
) -> tuple[Any, ...]:
    """Some frames' features, labels and local SNRs."""
    recipe, grid = RECIPES[name], grid_named(RECIPES[name].grid)
    if lags is None:
        features = recipe.observe(mixture.noisy, None)[0]
    else:
        features = Hearing(mixture.noisy).features(lags, recipe.over_median)
    speech, noise = grid.energies(mixture.speech)[frames], grid.energies(mixture.noise)[frames]
    return (
        features[frames],
        grid.ideal(speech, noise, recipe.criterion_db),
        10 * (np.log10(speech + 1e-20) - np.log10(noise + 1e-20)),
    )


def _salience(mixture: Mixture) -> tuple[Array, Lags]:
    return Hearing(mixture.noisy).cues[1], clean_pitch(mixture.speech)


def _validate(
    name: str, classifiers: Sequence[Any], tracker: PitchTracker | None, mixtures: Sequence[Mixture]
) -> list[tuple[Array, Labels, Observation | None]]:
    """Each mixture's decision values and ideal mask, and what its segments are made from."""
    recipe = RECIPES[name]
    features, seen = zip(*(recipe.observe(mixture.noisy, tracker) for mixture in mixtures), strict=True)
    labels = [ideal_mask_on(recipe.grid, m.speech, m.noise, recipe.criterion_db).binary for m in mixtures]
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


def few_units(units: Units, channel: int) -> tuple[Array, Labels, NDArray[np.intp]]:
    """What `cross_validate` takes."""
    few = slice(min(CROSS_VALIDATED_UNITS, len(units.labels) // 2))
    return units.features[few, channel], units.labels[few, channel], units.sentences[few]


def _fit_svms(units: Units, run: Any) -> list[Svm]:
    channels = units.labels.shape[1]
    probes = range(CROSS_VALIDATED_STEP // 2, channels, CROSS_VALIDATED_STEP)
    settings = run(cross_validate, (few_units(units, c) for c in probes), len(probes), "cross-validation")
    nearest = (settings[min(c // CROSS_VALIDATED_STEP, len(probes) - 1)] for c in range(channels))
    jobs = ((units.features[:, c], units.labels[:, c], *one) for c, one in enumerate(nearest))
    return run(fit_svm, jobs, channels, "SVMs")


def _fit_gmms(units: Units, run: Any) -> list[Any]:
    channels = units.labels.shape[1]
    jobs = ((units.features[:, c], units.labels[:, c], units.local_snr_db[:, c]) for c in range(channels))
    return run(fit_kim, jobs, channels, "GMMs")


def hold_out(
    sentences: list[Recording], noises: Sequence[Recording], mixer: Mixer, rng: np.random.Generator
) -> tuple[list[Recording], list[Mixture]]:
    """The sentences for training, and mixtures of the others for validation."""
    held = max(round(VALIDATION_SHARE * len(sentences)), 1)
    cases = list(itertools.product(sentences[:held], noises, TRAINING_SNRS_DB))
    cases = [cases[i] for i in rng.permutation(len(cases))[:MOST_VALIDATION_MIXTURES]]
    return sentences[held:], [mixer(sentence, sound, snr_db, rng) for sentence, sound, snr_db in cases]


def train_system(
    name: str,
    speech: Source,
    noise: Source,
    *,
    units: int = UNITS,
    seed: int = 0,
    same_stretch: bool = False,
    progress: Progress = no_progress,
) -> System:
    """Train one of RECIPES, such as "han-wang" or "kim", on a folder of sentences and a folder of noises.

    The first 15 % of the sentences are kept for validation. Each channel's SVM learns from `units` units.
    With `same_stretch`, every sentence is mixed with the start of each noise, not with a random excerpt.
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

    recipe, rng, mixer = RECIPES[name], np.random.default_rng(seed), mix_from_start if same_stretch else mix
    sentences, validation = hold_out(sentences, noises, mixer, rng)
    tracks = [clean_pitch(one.samples) for one in sentences] if recipe.has_pitch else []
    fit, wanted = (_fit_svms, units) if recipe.classifier is Svm else (_fit_gmms, GMM_UNITS_FACTOR * units)
    classifiers = fit(draw_units(name, sentences, noises, tracks, wanted, mixer, rng, run), run)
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

    if tracker is None:
        return System(name, classifiers, decision)

    # The paper has each channel's own threshold, and no rule for brief regions.
    is_published = recipe.last_stage == "own segmentation"
    thresholds, shortest = (
        (decision.own_thresholds, (1,)) if is_published else (decision.thresholds, SHORTEST_FRAMES)
    )

    def merit(segmenter: Segmenter) -> float:
        masks = [segmenter.relabel(f > thresholds, one) for f, one in zip(values, seen, strict=True)]
        return score_mask(np.concatenate(masks), np.concatenate(labels)).hit_minus_fa

    segmenters = itertools.starmap(Segmenter, itertools.product(SIMILARITY_THRESHOLDS, shortest))
    return System(name, classifiers, decision, tracker, max(segmenters, key=merit))


def draw_units(
    name: str,
    sentences: Sequence[Recording],
    noises: Sequence[Recording],
    tracks: Sequence[Lags],
    frames: int,
    mixer: Mixer,
    rng: np.random.Generator,
    run: Any,
) -> Units:
    """Random frames of all the mixtures, with the pitch of the clean speech."""
    grid = grid_named(RECIPES[name].grid)
    cases = list(itertools.product(range(len(sentences)), noises, TRAINING_SNRS_DB))
    lengths = np.array([grid.frames_in(len(sentences[i].samples)) for i, _, _ in cases])
    wanted = min(frames, lengths.sum())
    if wanted < FEWEST_UNITS:
        raise ValueError(f"the training mixtures hold only {wanted} frames: give more speech")
    chosen = [
        (*case, n)
        for case, n in zip(cases, rng.multivariate_hypergeometric(lengths, wanted), strict=True)
        if n
    ]

    def jobs() -> Any:
        for i, noise, snr_db, count in chosen:
            picked = rng.choice(grid.frames_in(len(sentences[i].samples)), count, replace=False)
            yield name, mixer(sentences[i], noise, snr_db, rng), tracks[i] if tracks else None, picked

    order, samples = rng.permutation(wanted), run(_sample_units, jobs(), len(chosen), "features")
    owners = np.repeat([case[0] for case in chosen], [case[3] for case in chosen])
    return Units._make(column[order] for column in (*map(np.concatenate, zip(*samples, strict=True)), owners))
