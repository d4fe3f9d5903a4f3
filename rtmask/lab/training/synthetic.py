"""Random rooms, and kinds of noise that recordings cover thinly."""

import numpy as np
import scipy.signal

from rtmask.lab.corpus import RATE, Signal

EARLY_SECONDS = 0.04  # Reflections up to here add to a voice. Later ones blur it.
KEPT_REVERBERATION_S = 0.3
_DECAY_60_DB = np.log(1000)
_SOUND_METRES_PER_SECOND = 343


def room_response(
    rng: np.random.Generator, rate: int = RATE, direct_db: tuple[float, float] = (-3, 14)
) -> Signal:
    """The direct sound, some early reflections and a decaying diffuse tail."""
    reverberation_s, direct_to_reverberant_db = rng.uniform(0.15, 0.8), rng.uniform(*direct_db)
    seconds = np.arange(int(reverberation_s * rate), dtype=np.float32) / rate
    response = rng.standard_normal(len(seconds), np.float32) * np.exp(
        -seconds * np.float32(_DECAY_60_DB / reverberation_s)
    )
    response[rng.integers(rate // 400, rate // 20, 6)] *= 6
    response[: rng.integers(30, 160) * rate // RATE] = 0
    response *= 10 ** (-direct_to_reverberant_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def small_room_response(rng: np.random.Generator, rate: int = RATE) -> Signal:
    """An office or a living room. Echoes start sparse and thicken, and the treble dies first."""
    reverberation_s, cubic_metres = np.exp(rng.uniform(np.log([0.18, 25]), np.log([0.7, 250])))
    seconds = np.arange(int(reverberation_s * rate)) / rate
    metres = rng.uniform(1, 3) + _SOUND_METRES_PER_SECOND * seconds
    # One image of the talker lies in each room's volume of space.
    density = np.minimum(4 * np.pi * metres**2 * _SOUND_METRES_PER_SECOND / (cubic_metres * rate), 1)
    echoes = (
        rng.normal(0.7 * (1 - density) ** 20, 0.7) * (rng.random(len(seconds)) < density) / np.sqrt(density)
    )
    bass = scipy.signal.lfilter(*scipy.signal.butter(1, rng.uniform(700, 5000), fs=rate), echoes)
    decay = np.exp(-_DECAY_60_DB * seconds / reverberation_s)
    response = bass * decay + rng.uniform(0.3, 1) * (echoes - bass) * decay ** rng.uniform(1, 1.7)
    response *= 10 ** (-rng.uniform(-3, 14) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def early_part(response: Signal, rate: int) -> Signal:
    """The response of a drier room that has the same early reflections."""
    late_seconds = np.maximum(np.arange(len(response), dtype=np.float32) / rate - EARLY_SECONDS, 0)
    return response * np.exp(late_seconds * np.float32(-_DECAY_60_DB / KEPT_REVERBERATION_S))


def hiss(samples: int, rng: np.random.Generator, rate: int = RATE) -> Signal:
    """White noise, steady or throbbing. The scene's equaliser colours it."""
    noise = rng.standard_normal(samples, np.float32)
    if rng.random() < 0.3:
        knots = rng.normal(0, rng.uniform(0.2, 1), int(samples / rate * rng.uniform(2, 20)) + 2)
        noise *= np.exp(np.interp(np.linspace(0, len(knots) - 1, samples), np.arange(len(knots)), knots))
    return noise


def clicks(samples: int, rng: np.random.Generator, rate: int = RATE) -> Signal:
    """A few objects, struck again and again: keys, cutlery, hammers."""
    seconds = np.arange(rate // 4, dtype=np.float32) / rate
    out = np.zeros(samples + len(seconds), np.float32)
    for _ in range(rng.integers(1, 4)):
        strike = rng.standard_normal(len(seconds), np.float32) * np.exp(-seconds * rng.uniform(40, 600))
        for frequency_hz in np.exp(
            rng.uniform(np.log(150), np.log(rate * 15 / 32), rng.integers(6))
        ).tolist():
            strike += (
                rng.random()
                * np.sin(2 * np.pi * frequency_hz * seconds)
                * np.exp(-seconds * rng.uniform(15, 150))
            )
        for start in rng.integers(samples, size=int(samples / rate * rng.uniform(0.5, 4)) + 1):
            out[start : start + len(strike)] += rng.uniform(0.2, 1) * strike
    return out[:samples]


def crackle(samples: int, rng: np.random.Generator, rate: int = RATE) -> Signal:
    """Tiny snaps that come in bursts: wrappers, crisps, gravel, frying."""
    knots = rng.normal(0, rng.uniform(0.8, 2.2), int(samples / rate * rng.uniform(3, 25)) + 2)
    out = np.zeros(samples, np.float32)
    for _ in range(rng.integers(1, 4)):
        starts = rng.integers(samples, size=int(samples / rate * 30 * 100 ** rng.random()) + 1)
        strength = np.interp(starts / samples * (len(knots) - 1), np.arange(len(knots)), knots)
        snaps = np.zeros(samples, np.float32)
        snaps[starts] = np.exp(rng.normal(strength, 0.9)) * rng.choice([-1, 1], len(starts))
        decay = np.linspace(0, -5, int(rate * 0.0005 * 30 ** rng.random()), dtype=np.float32)
        out += scipy.signal.oaconvolve(
            snaps, rng.standard_normal(len(decay), np.float32) * np.exp(decay), "same"
        )
    return out


def tones(samples: int, rng: np.random.Generator, rate: int = RATE) -> Signal:
    """Steady harmonic tones: one hum or whine throughout, or the notes of a tune."""
    out = np.zeros(samples, np.float32)
    wave = rng.standard_normal(24) * (rng.random(24) < 0.7) / np.arange(1, 25) ** rng.uniform(0.5, 2)
    notes = 1 if rng.random() < 0.4 else int(samples / rate * rng.uniform(2, 7)) + 1
    for _ in range(notes):
        start = 0 if notes == 1 else rng.integers(samples)
        note = out[start : samples if notes == 1 else start + rng.integers(rate // 8, rate)]
        pitch_hz = np.exp(rng.uniform(np.log(48), np.log(1500)))
        period = np.fft.irfft(np.r_[0, 1, wave][: int(rate / 2 / pitch_hz) + 1], 4096).astype(np.float32)
        n = np.arange(len(note))
        decay_per_sample = 0 if notes == 1 else rng.uniform(0, 8) / rate
        note += period[(n * (pitch_hz * 4096 / rate)).astype(int) % 4096] * np.exp(-decay_per_sample * n)
    return out


def chirps(samples: int, rng: np.random.Generator, rate: int = RATE) -> Signal:
    """Short sweeps above the range of a voice's pitch: birds, squeaks and beepers."""
    seconds = np.arange(int(rng.uniform(0.03, 0.4) * rate)) / rate
    start_hz = rng.uniform(1800, 0.33 * rate)
    sweep_hz = start_hz * np.exp(rng.uniform(-0.35, 0.35) * seconds / seconds[-1])
    chirp = np.sin(2 * np.pi * np.cumsum(sweep_hz) / rate) * np.sin(np.pi * seconds / seconds[-1])
    out = np.zeros(samples + len(chirp), np.float32)
    for start in rng.integers(samples, size=int(samples / rate * rng.uniform(0.7, 5)) + 1):
        out[start : start + len(chirp)] += rng.uniform(0.3, 1) * chirp
    return out[:samples]


def whine(samples: int, rng: np.random.Generator, rate: int = RATE) -> Signal:
    """One steady high tone, as from a screen or a power supply."""
    cycles = np.arange(samples) * rng.uniform(0.1, 0.45)
    return np.sin((2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32))
