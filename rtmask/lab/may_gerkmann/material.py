"""The experiment's sentences, noises and mixtures. Nothing is in both the training half and the test half."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtmask.dsp.frame import WAVEFORM_SAMPLES
from rtmask.features.median import MEDIAN_STEPS
from rtmask.files.reading import find_audio
from rtmask.lab.conditions import band_passed, in_room, load_rooms
from rtmask.lab.corpus import RATE, Signal, load_folder, load_recording
from rtmask.lab.may_gerkmann.icra import icra1, icra7, spectrum_filter
from rtmask.lab.mixing import Mixture, energy, excerpt, noise_gain
from rtmask.progress import Progress

NOISES = ("ICRA1", "ICRA7", "factory", "cockpit")
CONDITIONS = ("Matched", "BP", "BRIR", "Noise")
TRAINING_SNRS_DB = (-5, 0, 5)
TEST_SNRS_DB = (-5, 0)
WARM_UP_STEPS = MEDIAN_STEPS
WARM_UP_SAMPLES = WARM_UP_STEPS * WAVEFORM_SAMPLES
SENTENCE_SECONDS = (1, 6)  # Shorter files are passed over, and longer ones are cut.
LEAD_SAMPLES = RATE // 10  # Of silence, since the published SPP takes a sentence's first 96 ms for noise.
LEAST_NOISE_SECONDS = 2
_FILE_NAMES = {"factory": "factory", "cockpit": "cockpit|f16|buccaneer"}


@dataclass(frozen=True, eq=False)
class Half:
    sentences: list[Signal]
    noises: dict[str, Signal]


@dataclass(frozen=True, eq=False)
class Material:
    training: Half
    test: Half
    rooms: list[Signal]
    sources: dict[str, str]  # What stands in for each noise.
    seed: int

    def training_mixtures(self, noises: Sequence[str]) -> Iterator[Mixture]:
        """Every sentence at every SNR. Several noises take turns, so the amount of data stays the same."""
        rng = np.random.default_rng([self.seed, 1])
        for index, turn in np.ndindex(len(self.training.sentences), len(TRAINING_SNRS_DB)):
            noise = noises[(index + turn) % len(noises)]
            yield _at_snr(_with_warm_up(self.training, index, noise, rng), TRAINING_SNRS_DB[turn])

    def test_mixtures(self, noise: str, condition: str) -> Iterator[Mixture]:
        """All conditions get the same excerpts of noise."""
        rng, room_rng = np.random.default_rng([self.seed, 2]), np.random.default_rng([self.seed, 3])
        for index in range(len(self.test.sentences)):
            for snr_db in TEST_SNRS_DB:
                mixture = _with_warm_up(self.test, index, noise, rng)
                if condition == "BP":
                    mixture = band_passed(mixture)
                elif condition == "BRIR":
                    mixture = in_room(mixture, self.rooms, room_rng)
                yield _at_snr(mixture, snr_db)


def _with_warm_up(half: Half, index: int, noise: str, rng: np.random.Generator) -> Mixture:
    """A sentence after 4 s of the sentences before it, at its level. Only warm causal systems hear those."""
    sentence = half.sentences[index]
    earlier = [half.sentences[(index - back) % len(half.sentences)] for back in range(4, 0, -1)]
    before = np.concatenate(earlier)[-WARM_UP_SAMPLES:]
    gain = np.float32(np.sqrt(energy(sentence) / len(sentence) / (energy(before) / len(before) + 1e-30)))
    speech = np.concatenate([gain * before, sentence])
    return Mixture(speech, excerpt(half.noises[noise], len(speech), rng), noise)


def _at_snr(mixture: Mixture, snr_db: float) -> Mixture:
    gain = noise_gain(mixture.speech[WARM_UP_SAMPLES:], mixture.noise[WARM_UP_SAMPLES:], snr_db)
    return Mixture(mixture.speech, gain * mixture.noise, mixture.noise_name, snr_db)


def _halves(folder: Path, most: int, progress: Progress) -> list[list[Signal]]:
    """In the order of their names, which keeps talkers apart where names start with the talker."""
    shortest, longest = (seconds * RATE for seconds in SENTENCE_SECONDS)
    recordings = [recording.samples for recording in load_folder(folder, progress)]
    found = [
        np.pad(samples[:longest], (LEAD_SAMPLES, 0)) for samples in recordings if len(samples) >= shortest
    ]
    if len(found) < 2:
        raise ValueError(f"{folder} needs at least two files of 1 s or more: one to train on and one to test")
    halves = found[: len(found) // 2], found[len(found) // 2 :]
    count = min(most, len(halves[0]))
    return [[half[i * len(half) // count] for i in range(count)] for half in halves]


def _named(paths: list[Path], pattern: str) -> Path | None:
    return next((path for path in paths if re.search(pattern, path.stem, re.IGNORECASE)), None)


def load_material(
    speech: Path,
    noise: Path,
    rooms: Path,
    talkers: Path | None,
    sentences: int,
    seed: int,
    progress: Progress,
) -> Material:
    """ICRA7 takes its envelopes from `talkers`, or else from `speech`.

    Both ICRA noises take their spectrum from a file named icra1 in `noise`, or else from those talkers.
    """
    if not noise.is_dir():
        raise ValueError(f"{noise} is not a folder")
    paths, sources = find_audio(noise), {}
    noises: list[dict[str, Signal]] = [{}, {}]
    for name, pattern in _FILE_NAMES.items():
        if (path := _named(paths, pattern)) is None:
            raise ValueError(
                f"{noise} has no {name} noise: add a file with {pattern.replace('|', ' or ')} in its name"
            )
        if len(samples := load_recording(path).samples) < LEAST_NOISE_SECONDS * RATE:
            raise ValueError(f"{path} is too short to halve: it needs {LEAST_NOISE_SECONDS} s")
        noises[0][name], noises[1][name] = np.array_split(samples, 2)
        sources[name] = path.name
    responses, targets = load_rooms(rooms), _halves(speech, sentences, progress)
    voices = _halves(talkers, sentences, progress) if talkers else targets

    original = _named(paths, r"icra_?0?1(?!\d)")
    shape = spectrum_filter(load_recording(original).samples if original else np.concatenate(voices[0]))
    rng, length = np.random.default_rng(seed), int(np.clip(2 * len(targets[0]), 12, 120)) * RATE
    for half in range(2):
        progress("Synthesising the ICRA noises", half, 2)
        noises[half] |= {"ICRA1": icra1(shape, length, rng), "ICRA7": icra7(voices[half], shape, length, rng)}
    progress("Synthesising the ICRA noises", 2, 2)
    made = f"synthesised with the spectrum of {original.name if original else 'the talkers'}"
    sources = {"ICRA1": made, "ICRA7": made} | sources
    return Material(Half(targets[0], noises[0]), Half(targets[1], noises[1]), responses, sources, seed)
