"""Plain scenes to train on: one talker in noise, through some room, microphone and channel."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from rtmask.lab.corpus import RATE, Recording, Signal
from rtmask.lab.mixing import Mixture, energy, excerpt, noise_gain
from rtmask.lab.training.synthetic import clicks, hiss, room_response, tones

_KNOTS_HZ = np.r_[np.geomspace(30, 8000, 12), 11_000, 14_000, 18_000, 24_000]


class PlainScenes:
    """An endless, seeded supply, at the rate of the recordings. Reverberant speech counts as speech."""

    def __init__(
        self, speech: Sequence[Recording], noise: Sequence[Recording], seed: int = 0, rate: int = RATE
    ) -> None:
        self.rate, self._curve_hz = rate, np.linspace(0, rate / 2, rate // 8 + 1)
        self._speech, self._noise = speech, noise
        self._rng = np.random.default_rng(seed)
        # Long recordings hold more, but their talkers should not drown out the others.
        weights = np.sqrt([len(recording.samples) for recording in speech])
        self._talker_cdf = np.cumsum(weights) / weights.sum()

    def draw(self, seconds: float, snr_db: tuple[float, float] = (-8, 22)) -> Mixture:
        """A scene whose SNR is uniform in a range."""
        samples, rng = round(seconds * self.rate), self._rng
        channel_db = self._channel_db()
        speech, noise = self._voice(samples, channel_db), self._background(samples, channel_db)
        if self._chance(0.15):  # The talker turns away, or comes closer.
            speech *= 10 ** np.interp(
                np.arange(samples),
                rng.integers(samples) + np.array([0, self.rate // 20]),
                [0, rng.uniform(-0.7, 0.7)],
            )
        snr = rng.uniform(*snr_db)
        noise *= noise_gain(speech, noise, snr)
        self._add_pauses(speech)
        if self._chance(0.025):  # A converter's offset.
            noise += np.float32(rms(speech) * 10 ** rng.uniform(-0.5, 1.1))
        if self._chance(0.04):  # Clipping bends both parts alike.
            magnitude = np.abs(speech + noise) + np.float32(1e-20)
            bend = np.minimum(1, np.float32(rng.uniform(0.1, 0.7)) * magnitude.max() / magnitude)
            speech, noise = speech * bend, noise * bend
        return Mixture(speech, noise, snr_db=snr)

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _talker(self) -> Signal:
        return self._speech[int(np.searchsorted(self._talker_cdf[:-1], self._rng.random()))].samples

    def _span(self, samples: int, spread: float) -> int:
        """How many samples to squeeze or stretch into `samples`, which moves pitch and formants."""
        return scipy.fft.next_fast_len(int(samples * np.exp(self._rng.uniform(-spread, spread))), real=True)

    def _voice(self, samples: int, channel_db: np.ndarray) -> Signal:
        rng = self._rng
        spread = rng.choice([0, 0.17, 0.45], p=[0.3, 0.62, 0.08])
        source = self._utterance(self._span(samples, spread))
        # Speech codecs dull the treble, so it is lifted more often than cut.
        treble_db = np.interp(self._curve_hz, [3000, 5000], [0, rng.uniform(-1, 5)])
        room = self._talker_room()
        return shape(source, samples, self._equaliser_db(3) + treble_db + channel_db, room)

    def _utterance(self, samples: int) -> Signal:
        return self._excerpt(self._talker(), samples)

    def _excerpt(self, signal: Signal, samples: int) -> Signal:
        return excerpt(signal, samples, self._rng).astype(np.float32, copy=False)

    def _room(self) -> Signal:
        return room_response(self._rng, self.rate)

    def _talker_room(self) -> Signal | None:
        return self._room() if self._chance(0.2) else None

    def _mute(self, signal: Signal, start: int, stop: int) -> None:
        """Silence a stretch, with fades of 20 ms outside it."""
        fade = np.linspace(0, 1, self.rate // 50, dtype=np.float32)
        signal[start:stop] = 0
        for edge in (signal[:start][::-1], signal[stop:]):
            edge[: len(fade)] *= fade[: len(edge)]

    def _add_pauses(self, speech: Signal) -> None:
        """Silence first, or else the scene starts in mid-word; and now and then a long pause."""
        if self._chance(0.55):
            self._mute(speech, 0, int(min(self._rng.uniform(0.1, 1.0) * self.rate, len(speech) / 2)))
        if len(speech) > 3 * self.rate and self._chance(0.35):
            start = int(self._rng.integers(len(speech) // 4, len(speech)))
            self._mute(speech, start, start + int(self._rng.uniform(0.1, 0.5) * len(speech)))

    def _background(self, samples: int, channel_db: np.ndarray) -> Signal:
        rng = self._rng
        span = self._span(samples, 0.35 if self._chance(0.7) else 0)
        source = np.zeros(span, np.float32)
        for layer in range(rng.choice([1, 2, 3], p=[0.5, 0.35, 0.15])):
            part = self._noise_layer(span)
            source += part * np.float32(10 ** (rng.uniform(-18, 0) / 20 if layer else 0) / rms(part))
        if self._chance(0.15):
            source *= np.exp(np.interp(np.arange(span), np.linspace(0, span, 6), rng.normal(0, 0.7, 6)))
        tilt_db = (
            -rng.uniform(0, 8) * np.log2(1 + self._curve_hz / rng.uniform(50, 800))
            if self._chance(0.35)
            else 0
        )
        room = self._room() if self._chance(0.25) else None
        return shape(source, samples, self._equaliser_db(5) + tilt_db + channel_db, room)

    def _noise_layer(self, samples: int) -> Signal:
        rng, kind = self._rng, self._rng.random()
        if kind < 0.15:
            talkers = [self._excerpt(self._talker(), samples) for _ in range(rng.integers(4, 13))]
            return np.sum([voice * np.float32(rng.uniform(0.5, 1) / rms(voice)) for voice in talkers], axis=0)
        if kind < 0.3:
            return (hiss, hiss, clicks, tones)[rng.integers(4)](samples, rng, self.rate)
        recorded = self._excerpt(self._noise[int(rng.integers(len(self._noise)))].samples, samples)
        return recorded[::-1] if self._chance(0.1) else recorded

    def _equaliser_db(self, deviation_db: float) -> np.ndarray:
        knots_hz = _KNOTS_HZ[: np.searchsorted(_KNOTS_HZ, self.rate / 2 + 1)]
        return np.interp(self._curve_hz, knots_hz, self._rng.normal(0, deviation_db, len(knots_hz)))

    def _channel_db(self) -> np.ndarray:
        """Mostly the whole band; else a telephone's, a gentle band-pass, or a codec's low-pass."""
        rng, kind = self._rng, self._rng.random()
        if kind > 0.17:
            return np.zeros_like(self._curve_hz)
        low_hz, high_hz, order = rng.uniform(150, 400), rng.uniform(3300, 3900), rng.uniform(4, 24)
        if kind < 0.07:
            low_hz, high_hz, order = rng.uniform(300, 1200), rng.uniform(2500, 6000), 2
        elif kind < 0.12:
            low_hz, high_hz, order = 10, rng.uniform(3600, 7600), 60
        high_pass = (low_hz / (self._curve_hz + 1)) ** (2 * min(order, 6))
        return np.maximum(-10 * np.log10(1 + high_pass + (self._curve_hz / high_hz) ** (2 * order)), -90)


def rms(signal: Signal) -> float:
    return np.sqrt(energy(signal) / len(signal)) + 1e-9


def shape(source: Signal, samples: int, curve_db: np.ndarray, room: Signal | None) -> Signal:
    """Resample `source` to about `samples`, filter it and put it in a room, all in one spectrum."""
    points = scipy.fft.next_fast_len(samples, real=True)
    spectrum = scipy.fft.rfft(source)[: points // 2 + 1]
    gains = (10 ** (curve_db / 20)).astype(np.float32)
    spectrum *= gains[np.arange(len(spectrum)) * (len(gains) - 1) // (points // 2)]
    if room is not None:
        spectrum *= scipy.fft.rfft(room, points)[: len(spectrum)]
    return scipy.fft.irfft(spectrum, points)[:samples]
