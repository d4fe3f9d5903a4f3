"""How the AMS-SVM's score depends on the amount of noise that training and test share.

Every point trains anew, so it is kept small: one noise, six channels, and a test at -5 dB.
"""

from collections.abc import Sequence

import numpy as np

from rtmask.lab.corpus import RATE, Recording
from rtmask.lab.grids import Array, grid_named, ideal_mask_on
from rtmask.lab.han_wang.material import Material
from rtmask.lab.han_wang.observation import ams_with_deltas
from rtmask.lab.han_wang.svm import Labels, cross_validate, fit_svm
from rtmask.lab.han_wang.systems import decision_values
from rtmask.lab.han_wang.training import FEWEST_UNITS, draw_units, few_units, hold_out
from rtmask.lab.mixing import Mixture, mix, mix_from_start
from rtmask.lab.scores import MaskScore, score_mask
from rtmask.lab.training.thresholds import pooled_thresholds

CHANNELS = [2, 6, 10, 14, 18, 22]
SNR_DB = -5
UNITS_SHARE = 0.4
LENGTHS_S = (0.25, 1, 4, 16)
SAME_STRETCH, APART = "same stretch", "kept apart"
PLACES: tuple[float | str, ...] = (SAME_STRETCH, *LENGTHS_S, APART)

Point = tuple[str, float | str]  # A noise, and the seconds of it that both draw from, or a protocol.


def _whole_noise(material: Material, role: str) -> Recording:
    halves = material.training_noises[role], material.test_noises[role]
    return Recording(role, np.concatenate([half.samples for half in halves]))


def points_of(material: Material) -> list[Point]:
    """A noise has the lengths that it can fill."""
    return [
        (role, place)
        for role in material.training_noises
        for place in PLACES
        if isinstance(place, str) or place * RATE <= len(_whole_noise(material, role).samples)
    ]


def label_of(place: float | str) -> str:
    return place if isinstance(place, str) else f"{place:g} s"


def score_point(material: Material, point: Point, units: int) -> MaskScore:
    """Given a length, each mixture takes a random excerpt of that much noise, which is looped if need be."""
    role, length = point
    training_noise = test_noise = material.training_noises[role]
    if length == APART:
        test_noise = material.test_noises[role]
    elif not isinstance(length, str):
        shared = _whole_noise(material, role).samples[: round(length * RATE)]
        training_noise = test_noise = Recording(role, shared)
    rng, mixer = np.random.default_rng(material.seed), mix_from_start if length == SAME_STRETCH else mix
    sentences, validation = hold_out(material.training_speech, [training_noise], mixer, rng)
    wanted = max(round(UNITS_SHARE * units), FEWEST_UNITS)
    drawn = draw_units(
        "ams-svm",
        sentences,
        [training_noise],
        [],
        wanted,
        mixer,
        rng,
        lambda f, jobs, *_: [f(*j) for j in jobs],
    )
    settings = cross_validate(*few_units(drawn, CHANNELS[len(CHANNELS) // 2]))
    svms = [fit_svm(drawn.features[:, c], drawn.labels[:, c], *settings) for c in CHANNELS]

    def answers(mixtures: Sequence[Mixture]) -> tuple[Array, Labels]:
        features = [ams_with_deltas(grid_named("kim"), one.noisy)[:, CHANNELS] for one in mixtures]
        labels = [ideal_mask_on("kim", one.speech, one.noise).binary[:, CHANNELS] for one in mixtures]
        return np.concatenate(decision_values(svms, features)), np.concatenate(labels)

    values, labels = answers([mixer(one, test_noise, SNR_DB, rng) for one in material.test_speech])
    return score_mask(values > pooled_thresholds(*answers(validation)), labels)
