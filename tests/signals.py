"""Speech and noise for tests, made from the package's demo sentence."""

import functools
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

import rtmask
from rtmask.lab.corpus import Recording

RATE = 16000


@functools.cache
def speech(rate=RATE, speed=1.0):
    """About six seconds of one clean voice. A speed other than 1 moves its pitch and formants."""
    samples, _ = soundfile.read(Path(rtmask.__file__).parent / "files/demo/speech.flac", dtype="float32")
    samples = soxr.resample(samples, RATE * speed, rate) if RATE * speed != rate else samples
    samples.flags.writeable = False
    return samples


def noise(samples, seed=0, pole=0.8):
    """Steady noise of unit power: white for a pole of 0, and more like a rumble towards 1."""
    shaped = scipy.signal.lfilter(
        [1], [1, -pole], np.random.default_rng(seed).standard_normal(samples + 999)
    )[999:]
    return (shaped * np.sqrt(1 - pole**2)).astype(np.float32)


def hiss(samples, seed=0, level=0.02):
    return noise(samples, seed) * np.float32(level)


def in_noise(clean, snr_db=5, seed=0, pole=0.8):
    return clean + noise(len(clean), seed, pole) * np.float32(clean.std() * 10 ** (-snr_db / 20))


def noisy(seconds=1.0, rate=RATE, channels=None):
    """Speech in noise, mono or with other noise in each channel."""
    clean = np.resize(speech(rate), round(seconds * rate))
    return (
        in_noise(clean)
        if channels is None
        else np.stack([in_noise(clean, seed=c) for c in range(channels)], 1)
    )


def level_db(signal, reference):
    return 10 * np.log10(
        np.square(signal, dtype=float).sum() / np.square(reference, dtype=float).sum() + 1e-30
    )


def corpus():
    """Recordings of speech and of noise, just enough to train on."""
    talkers = [Recording(f"talker {speed}", speech(speed=speed)) for speed in (0.8, 0.9, 1.0, 1.1)]
    return talkers, [Recording(f"noise {pole}", 0.05 * noise(3 * RATE, pole=pole)) for pole in (0, 0.9)]
