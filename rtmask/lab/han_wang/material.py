"""The experiment's sentences and noises, and its test mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtmask.lab.corpus import RATE, Recording
from rtmask.lab.han_wang.published import CONDITIONS, SEEN_NOISES
from rtmask.lab.han_wang.systems import check_length
from rtmask.lab.mixing import Mixture, mix, mix_from_start

TEST_SHARE = 0.35
FEWEST_SENTENCES = 3
_WHITE_SECONDS = 30

Condition = tuple[str, int]  # A noise and an SNR in dB.


@dataclass(frozen=True, eq=False)
class Material:
    """No sentence and no stretch of noise is in both the training and the test fields."""

    training_speech: list[Recording]  # With the validation sentences.
    test_speech: list[Recording]
    training_noises: dict[str, Recording]
    test_noises: dict[str, Recording]
    seed: int

    def mixtures(self, condition: Condition, same_stretch: bool = False) -> list[Mixture]:
        """With `same_stretch`, every sentence lies in the start of the training noise."""
        noises, mixer = (self.training_noises, mix_from_start) if same_stretch else (self.test_noises, mix)
        rng = np.random.default_rng([self.seed, CONDITIONS.index(condition)])
        return [mixer(sentence, noises[condition[0]], condition[1], rng) for sentence in self.test_speech]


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
    training, test = {}, {}
    for role in SEEN_NOISES:
        noise = _noise_for(role, noises)
        first, second = np.array_split(noise.samples, 2)
        training[role] = Recording(noise.name, first)
        test[role] = Recording(noise.name, second)
    test["white"] = Recording("synthesised", rng.standard_normal(_WHITE_SECONDS * RATE, np.float32))
    test["cocktail"] = _noise_for("cocktail", noises)
    tested = round(TEST_SHARE * len(chosen))
    return Material(chosen[tested:], chosen[:tested], training, test, seed)
