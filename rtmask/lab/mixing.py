"""Speech in noise at a given SNR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rtmask.lab.corpus import RATE, Recording, Signal

SNRS_DB = (-5, 0, 5, 10, 15)
LEAD_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Mixture:
    speech: Signal
    noise: Signal  # As long as the speech, and already scaled.
    noise_name: str = ""
    snr_db: float = 0.0
    speech_name: str = ""

    @property
    def noisy(self) -> Signal:
        return self.speech + self.noise


def energy(signal: Signal) -> float:
    return float(np.square(signal).sum())


def excerpt(signal: Signal, samples: int, rng: np.random.Generator) -> Signal:
    """A random stretch of `signal`, which is looped if it is too short."""
    if len(signal) < samples:
        return np.resize(np.roll(signal, rng.integers(len(signal))), samples)
    start = rng.integers(len(signal) - samples + 1)
    return signal[start : start + samples]


def noise_gain(speech: Signal, noise: Signal, snr_db: float) -> np.float32:
    """The factor on `noise` that makes the ratio of the two signals' energies `snr_db`."""
    return np.float32(np.sqrt(energy(speech) / max(energy(noise), 1e-20) / 10 ** (snr_db / 10)))


def mix(
    speech: Recording, noise: Recording, snr_db: float, rng: np.random.Generator, lead_seconds: float = 0
) -> Mixture:
    """A sentence in a random excerpt of noise that starts `lead_seconds` early. The SNR is the sentence's."""
    lead = round(lead_seconds * RATE)
    stretch = excerpt(noise.samples, lead + len(speech.samples), rng)
    gain = noise_gain(speech.samples, stretch[lead:], snr_db)
    return Mixture(np.pad(speech.samples, (lead, 0)), gain * stretch, noise.name, snr_db, speech.name)


def mix_from_start(speech: Recording, noise: Recording, snr_db: float, rng: np.random.Generator) -> Mixture:
    """As `mix`, but every sentence meets the same stretch of the noise: its start."""
    return mix(speech, Recording(noise.name, np.resize(noise.samples, len(speech.samples))), snr_db, rng)


def mixtures(
    speech: Sequence[Recording],
    noises: Sequence[Recording],
    snrs_db: Sequence[float] = SNRS_DB,
    *,
    sentences: int | None = None,
    lead_seconds: float = LEAD_SECONDS,
    seed: int = 0,
) -> Iterator[Mixture]:
    """Every noise at every SNR, with all the sentences or that many, in turn from a shuffled list."""
    rng = np.random.default_rng(seed)
    order, count, turn = rng.permutation(len(speech)), min(sentences or len(speech), len(speech)), 0
    for noise in noises:
        for snr_db in snrs_db:
            for _ in range(count):
                yield mix(speech[order[turn % len(speech)]], noise, snr_db, rng, lead_seconds)
                turn += 1
