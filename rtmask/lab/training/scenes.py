"""Scenes as calls really are: voices of every manner, that take turns, through rooms and equipment."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.signal

from rtmask.lab.corpus import RATE, WHOLE_BAND_RATE, Recording, Signal
from rtmask.lab.mixing import Mixture
from rtmask.lab.training.mishaps import (
    block_levels_db,
    breaths,
    codec,
    gate,
    knocks,
    late_start,
    mute,
    noise_gate,
)
from rtmask.lab.training.plain_scenes import PlainScenes, rms, shape
from rtmask.lab.training.synthetic import (
    chirps,
    crackle,
    early_part,
    room_response,
    small_room_response,
    whine,
)
from rtmask.lab.training.voices import MANNERS, Singer, with_more_treble

MANNER_SHARES = (0.24, 0.2, 0.15, 0.13, 0.13, 0.15)
MISHAP_SHARES = {breaths: 0.5, knocks: 0.3, noise_gate: 0.025, mute: 0.015, late_start: 0.2, codec: 0.015}
DRIED_SHARE = 0.3
_MANY_RECORDINGS, _FEW_RECORDINGS = 50, 5
_LONG_SAMPLES = 25 * RATE
_HELD_OUT_SHARE = 0.08


def split(recordings: Sequence[Recording]) -> tuple[list[Recording], list[Recording]]:
    """Training and held-out parts: whole recordings where there are many, else the end of each."""
    if len(recordings) >= _MANY_RECORDINGS:
        return _hold_out_every(25, recordings)
    # The end of a single sentence is mostly silence.
    if len(recordings) >= _FEW_RECORDINGS and np.median([len(r.samples) for r in recordings]) < _LONG_SAMPLES:
        return _hold_out_every(8, recordings)
    cuts = [(r, int(len(r.samples) * (1 - _HELD_OUT_SHARE))) for r in recordings]
    training = [
        Recording(
            r.name,
            r.samples[:cut],
            None if r.whole_band is None else r.whole_band[: cut * WHOLE_BAND_RATE // RATE],
        )
        for r, cut in cuts
        if cut
    ]
    return training, [Recording(r.name, r.samples[cut:]) for r, cut in cuts]


def _hold_out_every(nth: int, recordings: Sequence[Recording]) -> tuple[list[Recording], list[Recording]]:
    return [r for i, r in enumerate(recordings) if i % nth], list(recordings[::nth])


class Scenes(PlainScenes):
    """Every voice is speech, however it sounds and wherever it stands. `rooms` are measured responses.

    The late reverberation of talk is noise. That of song and shouts stays: a held note is much like a tail.
    """

    def __init__(
        self,
        speech: Sequence[Recording],
        noise: Sequence[Recording],
        seed: int = 0,
        rate: int = RATE,
        rooms: Sequence[Recording] = (),
    ) -> None:
        super().__init__(speech, noise, seed, rate)
        self._rooms, self._is_dried = rooms, False

    def draw(self, seconds: float, snr_db: tuple[float, float] = (-8, 22)) -> Mixture:
        self._is_dried = self._chance(DRIED_SHARE)
        scene = super().draw(seconds, snr_db)
        speech, noise = scene.speech, scene.noise
        if self._is_dried:
            speech, late = self._early_and_late(speech)
            noise = noise + late
        for mishap, share in MISHAP_SHARES.items():
            if self._chance(share):
                speech, noise = mishap(speech, noise, self.rate, self._rng)
        return Mixture(speech, noise, snr_db=scene.snr_db)

    def _early_and_late(self, speech: Signal) -> Signal:
        response = self._room()
        if self._chance(0.4):  # A headset, or a phone at the ear.
            response[0] *= self._rng.uniform(1, 3)
        response /= np.linalg.norm(response)
        kept = early_part(response, self.rate)
        return scipy.signal.fftconvolve(speech[None], np.stack([kept, response - kept]), axes=1)[
            :, : len(speech)
        ]

    def _talker_room(self) -> None:
        """Talkers share the scene's."""

    def _add_pauses(self, speech: Signal) -> None:
        super()._add_pauses(speech)
        if self._chance(0.12):  # The noise is heard long before the first word.
            self._mute(speech, 0, int(self._rng.uniform(0.3, 0.65) * min(len(speech), 6 * self.rate)))

    def _background(self, samples: int, channel_db: np.ndarray) -> Signal:
        if self.rate > RATE and self._chance(0.5):  # Air and walls take the treble.
            channel_db = channel_db + np.interp(
                self._curve_hz, [4000, 16_000], [0, self._rng.uniform(-35, 0)]
            )
        return super()._background(samples, channel_db)

    def _voice(self, samples: int, channel_db: np.ndarray) -> Signal:
        """One voice throughout, or turns of 1.5 to 12 s. Later ones may differ in level and channel."""
        rng, edges = self._rng, [0]
        if self._chance(0.3 if samples < 10 * self.rate else 0.7):
            while samples - edges[-1] > 3 * self.rate:
                longest = min(12 * self.rate, samples - edges[-1] - self.rate)
                edges.append(edges[-1] + int(rng.uniform(1.5 * self.rate, longest)))
                if samples - edges[-1] < 11 * self.rate:
                    break
        turns: list[Signal] = []
        for start, stop in itertools.pairwise([*edges, samples]):
            own_db = channel_db + (self._channel_db() if start and self._chance(0.6) else 0)
            kind, level_db = 1 if self._is_dried else rng.random(), rng.uniform(-10, 8) if start else 0
            if kind < (0.55 if start else 0.08):
                turn, level_db = self._made_voice(stop - start, own_db), rng.uniform(-20, 8) * bool(start)
            elif start and kind < 0.73:
                turn, level_db = self._distant_voice(stop - start, own_db), rng.uniform(-20, -3)
            else:
                turn = super()._voice(stop - start, own_db)
            turn *= np.float32(10 ** (level_db / 20) / rms(turn))
            if start:
                self._mute(turns[-1], len(turns[-1]), len(turns[-1]))
                self._mute(turn, 0, int(rng.uniform(0, 0.6) * self.rate))
            turns.append(turn)
        return np.concatenate(turns)

    def _made_voice(self, samples: int, channel_db: np.ndarray) -> Signal:
        singer = Singer(self._utterance(5 * self.rate // 2), self.rate, self._rng)
        source = MANNERS[self._rng.choice(len(MANNERS), p=MANNER_SHARES)](singer, self._span(samples, 0.17))
        return shape(
            source, samples, self._equaliser_db(4) + channel_db, self._room() if self._chance(0.4) else None
        )

    def _distant_voice(self, samples: int, channel_db: np.ndarray) -> Signal:
        room = early_part(room_response(self._rng, self.rate, direct_db=(-7, 2)), self.rate)
        return shape(
            self._utterance(self._span(samples, 0.17)), samples, self._equaliser_db(4) + channel_db, room
        )

    def _utterance(self, samples: int) -> Signal:
        """Gated between words: a recording's own floor would teach that faint noise is to be kept."""
        source = super()._utterance(samples)
        if self.rate > RATE and self._chance(0.6):
            source = with_more_treble(source, self._rng, self.rate)
        levels = block_levels_db(source, self.rate)
        floor, loud = np.quantile(levels, [0.08, 0.95])
        is_open = levels > np.clip(floor + 8, loud - 45, loud - 28)
        return source * gate(is_open, self.rate, samples, early=9, hold=14, floor=0.01, fade=13)

    def _room(self) -> Signal:
        if not self._rooms or self._chance(0.6):
            return (room_response, small_room_response)[self._rng.integers(2)](self._rng, self.rate)
        response = self._measured_room(self._rng.uniform(3, 20))
        # Most were measured from far away.
        response *= np.float32(10 ** (self._rng.uniform(-14, 3) / 20) / np.linalg.norm(response))
        response[0] += 1
        return response

    def _measured_room(self, damping_per_second: float) -> Signal:
        """Most are large. Damping brings them to a home's or an office's."""
        response = self._rooms[int(self._rng.integers(len(self._rooms)))].samples.astype(np.float32)
        response = response[max(np.abs(response).argmax() - self.rate // 1000, 0) :][: self.rate]
        return response * np.exp(
            np.arange(len(response), dtype=np.float32) * (-damping_per_second / self.rate)
        )

    def _noise_layer(self, samples: int) -> Signal:
        if self._chance(0.03 if self.rate == RATE else 0.22):
            return (chirps, whine)[self._rng.integers(2)](samples, self._rng, self.rate)
        return crackle(samples, self._rng, self.rate) if self._chance(0.05) else super()._noise_layer(samples)

    def _channel_db(self) -> np.ndarray:
        """Much of what is sampled at 48 kHz ends far below 24."""
        if self.rate == RATE:
            return super()._channel_db()
        cut_hz = self._rng.uniform(7000, 22_000) if self._chance(0.3) else self.rate
        treble_db = np.interp(self._curve_hz, [6000, 20_000], [0, self._rng.uniform(-10, 14)])
        return treble_db + np.interp(self._curve_hz, [cut_hz, cut_hz + 500], [0, -80])
