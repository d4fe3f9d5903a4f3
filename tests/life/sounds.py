"""Made-up voices, keypads and gates, and Debian's recorded words."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile

from tests.signals import RATE, noise, speech

FORMANTS_HZ = {"a": (750, 1200, 2600), "i": (300, 2200, 3000), "u": (330, 850, 2300)}
KEYS_HZ = [(row, column) for row in (697, 770, 852, 941) for column in (1209, 1336, 1477, 1633)]


def at_level(signal, dbfs):
    return (signal * (10 ** (dbfs / 20) / signal.std())).astype(np.float32)


def silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


def steady(seconds, dbfs, seed=0, rate=RATE):
    return at_level(noise(round(seconds * rate), seed, 0.9), dbfs)


def pink(seconds, dbfs):
    samples = round(seconds * RATE)
    hertz = np.maximum(np.fft.rfftfreq(samples, 1 / RATE), 20)
    return at_level(np.fft.irfft(np.fft.rfft(noise(samples, pole=0)) / np.sqrt(hertz), samples), dbfs)


def talker(rate=RATE):
    """A sentence and half a second's pause."""
    return np.r_[at_level(speech(rate), -26), silence(0.5, rate)]


def between(signal, start_s, stop_s, rate=RATE):
    return signal[round(start_s * rate) : round(stop_s * rate)]


def spoken(source, vowel):
    for hertz in FORMANTS_HZ[vowel]:
        radius = np.exp(-np.pi * 110 / RATE)
        source = scipy.signal.lfilter(
            [1], [1, -2 * radius * np.cos(2 * np.pi * hertz / RATE), radius**2], source
        )
    fade = np.minimum(np.arange(len(source)) / (0.04 * RATE), 1)
    return at_level(source * fade * fade[::-1], -26)


def held_note(seconds, pitch_hz, vowel, vibrato=0.0):
    """With a voice's drift in pitch and level, and some breath."""
    rng, time = np.random.default_rng(pitch_hz), np.arange(round(seconds * RATE)) / RATE
    knots = np.arange(0, seconds + 0.2, 0.15)
    drift, swell = (np.interp(time, knots, rng.normal(0, size, len(knots))) for size in (0.008, 0.12))
    phase = 2 * np.pi * np.cumsum(pitch_hz * (1 + drift + vibrato * np.sin(2 * np.pi * 5.5 * time))) / RATE
    pulses = sum(np.sin(k * phase) / k**0.5 for k in range(1, 7000 // pitch_hz))
    return spoken(pulses * (1 + swell) + rng.normal(0, 0.03, len(time)), vowel)


def whisper(vowel):
    """Four syllables."""
    time = np.arange(round(1.4 * RATE)) / RATE
    return spoken(np.diff(noise(len(time) + 1, 5, pole=0)) * np.sin(np.pi * time / 0.35), vowel)


def hum(seconds, pitch_hz):
    time = np.arange(round(seconds * RATE)) / RATE
    return at_level(sum(np.sin(2 * np.pi * pitch_hz * k * time + k * k) / k for k in range(1, 12)), -35)


def key(tones_hz, seconds, rate):
    time = np.arange(round(seconds * rate)) / rate
    return at_level(
        np.sin(2 * np.pi * tones_hz[0] * time) + 1.25 * np.sin(2 * np.pi * tones_hz[1] * time), -26
    )


def words():
    """The 48 kHz words of Debian's alsa-utils, each from where it comes within 25 dB of its peak."""
    paths = sorted(Path("/usr/share/sounds/alsa").glob("*_*.wav"))
    if not (paths or os.environ.get("CI")):
        pytest.skip("needs Debian's alsa-utils")
    found = [soundfile.read(path, dtype="float32")[0] for path in paths]
    powers = [np.convolve(word**2, np.ones(480), "same") for word in found]
    assert len(found) == 8
    return [
        at_level(word[(power > power.max() * 10**-2.5).argmax() :], -26)
        for word, power in zip(found, powers, strict=True)
    ]
