"""Voices that corpora lack, made from speech: its spectral envelopes, with another timing and source.

Each manner takes a few seconds of one talker, and returns `samples` of sound.
"""

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

from rtmask.dsp.frame import FRAMES_PER_SECOND
from rtmask.dsp.plan import frame_samples
from rtmask.lab.corpus import Signal
from rtmask.lab.spectra import power_spectra

Track = NDArray[np.float64]  # A value for every 16 ms.
_CONTROL_HZ = 250  # Pitch and level move this often, which is about once a period.


class Singer:
    def __init__(self, speech: Signal, rate: int, rng: np.random.Generator) -> None:
        self._rate, self._rng, self._frame = rate, rng, frame_samples(rate)
        power = power_spectra(speech, rate)
        self._hz = np.linspace(0, rate / 2, power.shape[1], dtype=np.float32)
        low, whole = power[:, 3:80].sum(axis=1), power.sum(axis=1) + 1e-20
        self._voiced = (low > 0.7 * whole) & (low > 0.02 * np.quantile(low, 0.95))
        self._vowels = np.flatnonzero(low >= np.quantile(low, 0.8))
        for bins in (7, 5):  # Wide enough to hide the talker's own harmonics.
            power = scipy.ndimage.convolve1d(power, np.ones(bins, np.float32), axis=1)
        # The vocal tract is a minimum-phase filter, whose cepstrum is causal.
        cepstra = scipy.fft.irfft(np.log(power / (power.max() + 1e-20) + 1e-10))
        cepstra[:, 0] /= 2
        self._log_envelopes = scipy.fft.rfft(cepstra[:, : self._frame // 4], self._frame)

    def song(self, samples: int) -> Signal:
        """The words, with their vowels drawn out over the notes of a tune."""
        rng, frames = self._rng, self._frames(samples)
        slowing = np.exp(rng.uniform(np.log(1.5), np.log(12)))
        clock = np.cumsum(np.where(self._voiced, slowing, 1))
        places = np.interp(np.arange(frames) % clock[-1], clock, np.arange(len(clock)))
        note = np.cumsum(rng.random(frames) < rng.uniform(0.7, 4) / FRAMES_PER_SECOND)
        semitones = scipy.ndimage.uniform_filter1d(
            rng.integers(-5, 7, frames + 1)[note] * 1.0, rng.integers(2, 8)
        )
        pitch_hz = self._between(100, 520) * 2 ** (semitones / 12)
        return self._sound(samples, places, pitch_hz, self._voiced[places.round().astype(int)], vibrato=0.65)

    def held(self, samples: int) -> Signal:
        """One vowel on one note for up to 12 s, then a breath and another."""
        rng, frames = self._rng, self._frames(samples)
        places, pitch_hz, level = np.zeros(frames), np.zeros(frames), np.zeros(frames)
        start = 0
        while start < frames:
            length = int(rng.uniform(2, 12) * FRAMES_PER_SECOND)
            places[start:], pitch_hz[start:] = rng.choice(self._vowels), self._between(80, 480)
            level[start + 2 : start + length] = 1
            start += length + int(rng.integers(10, 50))
        level = scipy.ndimage.uniform_filter1d(level, rng.integers(2, 8))
        return self._sound(samples, places, pitch_hz, np.ones(frames), level, vibrato=0.35)

    def whisper(self, samples: int) -> Signal:
        """The words with no pitch, and little bass."""
        frames = self._frames(samples)
        bass_cut = -np.log1p((self._rng.uniform(400, 1200) / (self._hz + 20)) ** self._rng.uniform(1.5, 3))
        places = self._slowed(frames, self._rng.uniform(0.9, 2))
        return self._sound(samples, places, np.full(frames, 100), np.zeros(frames), colour=bass_cut)

    def shout(self, samples: int) -> Signal:
        """Higher, slower, brighter and rougher."""
        rng, frames = self._rng, self._frames(samples)
        places = self._slowed(frames, rng.uniform(1, 2.5) ** rng.choice([1, 2.5]))
        pitch_hz = self._between(190, 650) * np.exp(self._wander(frames, 15, 0.13))
        bright = rng.uniform(0.5, 1.6) * np.log(np.clip(self._hz, 300, 2500) / 300)
        voiced = self._voiced[places.round().astype(int)]
        return self._sound(samples, places, pitch_hz, voiced, colour=bright, roughness=rng.uniform(1, 8))

    def scream(self, samples: int) -> Signal:
        """Cries on one vowel, whose pitch leaps up, wavers and falls."""
        rng, frames = self._rng, self._frames(samples)
        places, pitch_hz, level = np.zeros((3, frames))
        start, top_hz = 0, self._between(500, 1700)
        while start < frames:
            length = int(self._between(0.4, 2.5) * FRAMES_PER_SECOND)
            cry, at = slice(start, start + length), np.arange(min(length, frames - start))
            ends = np.exp(-at / rng.uniform(1.5, 8)) + np.exp((at - length) / rng.uniform(2, 12))
            wavering = self._wander(len(at), rng.uniform(8, 30), self._between(0.02, 0.18))
            places[start:], pitch_hz[start:] = rng.choice(self._vowels), top_hz
            pitch_hz[cry] *= np.exp(wavering - rng.uniform(0.2, 1.1) * ends)
            level[cry] = np.exp(-3 * ends)
            start += length + int(rng.integers(8, 40))
        bright = rng.uniform(0.8, 2.2) * np.log(np.clip(self._hz, 300, 2500) / 300)
        return self._sound(
            samples, places, pitch_hz, np.ones(frames), level, bright, roughness=self._between(1, 10)
        )

    def laugh(self, samples: int) -> Signal:
        """Bouts of one vowel in bursts that fall in pitch and level, with breath between them."""
        rng, frames = self._rng, self._frames(samples)
        places, pitch_hz, level, voiced = np.zeros((4, frames))
        start = 0
        while start < frames:
            seconds = (
                np.arange(min(int(rng.uniform(0.7, 2.5) * FRAMES_PER_SECOND), frames - start))
                / FRAMES_PER_SECOND
            )
            bout, turn = slice(start, start + len(seconds)), seconds * rng.uniform(3.5, 7) % 1
            duty = rng.uniform(0.35, 0.75)
            burst = np.sin(np.pi * np.minimum(turn / duty, 1))
            places[start:], pitch_hz[start:] = rng.choice(self._vowels), self._between(140, 600)
            pitch_hz[bout] *= np.exp(rng.uniform(0, 0.3) * (burst - turn) - rng.uniform(0, 0.25) * seconds)
            level[bout] = (burst + rng.uniform(0.03, 0.3)) * np.exp(-rng.uniform(0, 0.8) * seconds)
            voiced[bout] = (burst > 0.2) * rng.uniform(0.6, 1)
            start += len(seconds) + int(rng.integers(8, 40))
        bright = rng.uniform(0, 1) * np.log(np.clip(self._hz, 300, 2500) / 300)
        return self._sound(samples, places, pitch_hz, voiced, level, bright, roughness=rng.uniform(1, 8))

    def _frames(self, samples: int) -> int:
        return -(-samples // (self._frame // 2)) + 1

    def _between(self, low: float, high: float) -> float:
        return np.exp(self._rng.uniform(np.log(low), np.log(high)))

    def _slowed(self, frames: int, slowing: float) -> Track:
        return (self._vowels[0] + np.arange(frames) / slowing) % (len(self._voiced) - 1)

    def _wander(self, count: int, spacing: float, deviation: float) -> Track:
        knots = self._rng.normal(0, deviation, int(count / spacing) + 2)
        return np.interp(np.arange(count) / spacing, np.arange(len(knots)), knots)

    def _sound(
        self,
        samples: int,
        places: Track,
        pitch_hz: Track,
        voiced: NDArray,
        level: Track | float = 1,
        colour: NDArray | float = 0,
        *,
        vibrato: float = 0,
        roughness: float = 1,
    ) -> Signal:
        """Pulses and breath, through the envelopes at `places`. `colour` is a further log gain per bin."""
        rng, frames = self._rng, len(places)
        before = np.minimum(places.astype(int), len(self._voiced) - 2)
        share = (places - before).astype(np.float32)[:, None]
        log_envelopes = (1 - share) * self._log_envelopes[before] + share * self._log_envelopes[before + 1]
        log_gain = log_envelopes.real + np.float32(colour)
        envelopes = np.exp(log_gain) * (np.cos(log_envelopes.imag) + 1j * np.sin(log_envelopes.imag))

        breathy = np.minimum(
            self._between(0.01, 0.08) * roughness**0.5 + (self._hz / self._between(4e3, 14e3)) ** 2, 1
        )
        periodic = (voiced[:, None] * (1 - breathy**2)).astype(np.float32)
        pulses = self._pulses(samples, pitch_hz, rng.random() < vibrato, roughness)
        source = scipy.signal.stft(pulses, nperseg=self._frame)[2].T[:frames] * np.sqrt(periodic)
        breath = rng.standard_normal((frames, 2 * len(self._hz)), np.float32).view(np.complex64)
        source += breath * np.sqrt((1 - periodic) / self._frame)
        source *= envelopes * (level * np.exp(self._wander(frames, 40, 0.15))).astype(np.float32)[:, None]
        return scipy.signal.istft(source.T)[1][:samples]

    def _pulses(self, samples: int, pitch_hz: Track, vibrato: bool, roughness: float) -> Signal:
        """Equal harmonics up to the Nyquist frequency, of unit power, with drift, jitter and shimmer."""
        rng, count = self._rng, samples * _CONTROL_HZ // self._rate + 2
        seconds = np.arange(count) / _CONTROL_HZ
        log_pitch = np.interp(seconds * FRAMES_PER_SECOND, np.arange(len(pitch_hz)), np.log(pitch_hz))
        log_pitch += self._wander(count, 150, self._between(0.002, 0.015))
        log_pitch += self._wander(count, 15, self._between(0.001, 0.006))
        log_pitch += rng.normal(0, rng.uniform(0.001, 0.005) * roughness, count)
        log_pitch += vibrato * rng.uniform(0.005, 0.05) * np.sin(2 * np.pi * rng.uniform(4.5, 7) * seconds)
        at = np.arange(samples) * (_CONTROL_HZ / self._rate)
        step = np.interp(at, np.arange(count), np.exp(log_pitch) / self._rate)
        cycles = np.cumsum(step)
        half_turn = (np.pi * (cycles - np.rint(cycles)) + 1e-9).astype(np.float32)
        harmonics = np.floor(0.5 / step).astype(np.float32)
        pulses = np.sin((2 * harmonics + 1) * half_turn) / np.sin(half_turn) - 1  # Dirichlet's kernel.
        shimmer = np.exp(rng.normal(0, rng.uniform(0.01, 0.04) * roughness, int(cycles[-1]) + 2))
        return pulses / np.sqrt(2 * harmonics) * shimmer.astype(np.float32)[np.rint(cycles).astype(int)]


MANNERS = (Singer.song, Singer.held, Singer.whisper, Singer.shout, Singer.scream, Singer.laugh)


def with_more_treble(speech: Signal, rng: np.random.Generator, rate: int) -> Signal:
    """Most corpora were compressed, and end near 16 kHz. Copies of a band below that fill the rest."""
    spectrum, bins_per_hz = scipy.fft.rfft(speech), len(speech) / rate
    edge, width = (int(rng.uniform(*hz) * bins_per_hz) for hz in ((11_000, 15_000), (2000, 4500)))
    band, gain = spectrum[edge - width : edge].copy(), 1.0
    for first in range(edge, len(spectrum), width):
        gain *= 10 ** (rng.uniform(-7, 3) / 20)
        spectrum[first : first + width] = gain * band[: len(spectrum) - first]
    return scipy.fft.irfft(spectrum, len(speech))
