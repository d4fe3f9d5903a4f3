"""What a gain is trained on: a scene's features beside its noisy and its clean spectra."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from rtmask.dsp.frame import BANDS, CORE_BINS, FRAMES_PER_SECOND
from rtmask.dsp.plan import frame_samples, hop_samples, window_pair
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.ideal import LOCAL_CRITERION_DB, band_energies
from rtmask.lab.spectra import spectra
from rtmask.lab.training.scenes import Scenes

ANTICIPATION = 0.6  # Of the way from the middle of a frame to the middle of what is heard of it.
VOICE_RANGE_DB = 35  # A frame this close to the loudest of the clean speech has a voice in it.

# (noisy, rate, delay_ms) to a row for every 16 ms. The first frame is half before the start.
Features = Callable[[Signal, int, int], NDArray[np.float32]]


class Example(NamedTuple):
    """Each is (frames, ...) for one scene, and (frames, clips, ...) in a batch."""

    features: Any
    noisy: Any  # Real and imaginary parts of the bins, at about unit mean power in the core.
    clean: Any
    labels: Any  # The ideal mask's bands, then whether there is a voice.


def _bins(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """At least the core bins, which are zeros above the Nyquist frequency."""
    missing = CORE_BINS - values.shape[-1]
    return np.pad(values, [(0, 0), (0, 0), (0, missing)]) if missing > 0 else values[..., :-1]


def make_example(speech: Signal, noise: Signal, rate: int, delay_ms: int, features: Features) -> Example:
    frame = frame_samples(rate)
    scale = np.float32(
        1 / (np.sqrt(frame / 2 * max(rate / RATE, 1) * np.mean(np.square(speech + noise))) + 1e-12)
    )
    speech, noise = (
        np.concatenate([np.zeros(frame // 2, np.float32), scale * part]) for part in (speech, noise)
    )
    speech_energy, noise_energy = band_energies(speech, rate), band_energies(noise, rate)
    labels = np.empty((len(speech_energy), BANDS + 1), np.float32)
    labels[:, :BANDS] = speech_energy > 10 ** (LOCAL_CRITERION_DB / 10) * noise_energy
    voice_energy = speech_energy.sum(axis=1)
    labels[:, BANDS] = voice_energy > 10 ** (-VOICE_RANGE_DB / 10) * voice_energy.max()

    # With a short delay only the frame's end is heard, so the gain is judged on a frame that lies later.
    later = int(ANTICIPATION * (frame // 2 - hop_samples(frame, delay_ms)))
    noisy, window = speech + noise, window_pair(frame, frame // 2)[0]
    judged = (_bins(spectra(np.pad(part[later:], (0, later)), rate, window)) for part in (noisy, speech))
    return Example(features(noisy[frame // 2 :], rate, delay_ms), next(judged), next(judged), labels)


def draw_example(
    scenes: Scenes, rng: np.random.Generator, frames: int, delay_ms: int, features: Features
) -> Example:
    """Mostly noisy speech; also nearly clean speech, noise alone, and audio at 8 kHz."""
    kind = rng.random()
    scene = scenes.draw(
        frames / FRAMES_PER_SECOND, (45, 70) if kind < 0.03 else (20, 50) if kind < 0.3 else (-8, 20)
    )
    speech, noise, rate = scene.speech * np.float32(kind < 0.96), scene.noise, scenes.rate
    if rate == RATE and rng.random() < 0.04:
        rate = RATE // 2
        speech, noise = soxr.resample(speech, RATE, rate), soxr.resample(noise, RATE, rate)
    return make_example(speech, noise, rate, delay_ms, features)


def draw_first_word(scenes: Scenes, frames: int, delay_ms: int, features: Features) -> Example:
    """Clear speech that starts on its loudest syllable, which is the hardest start."""
    samples = round(frames / FRAMES_PER_SECOND * scenes.rate)
    scene = scenes.draw(samples / scenes.rate + 1.1, (15, 50))
    start = np.abs(scene.speech[: len(scene.speech) - samples]).argmax()
    return make_example(
        scene.speech[start:][:samples], scene.noise[start:][:samples], scenes.rate, delay_ms, features
    )


def stack(examples: Sequence[Example]) -> Example:
    return Example(*(np.stack(parts, axis=1) for parts in zip(*examples, strict=True)))
