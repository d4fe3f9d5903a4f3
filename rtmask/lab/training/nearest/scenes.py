"""Calls with bystanders: one talker at the microphone, and others across the room who count as noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.signal

from rtmask.dsp.frame import FRAMES_PER_SECOND
from rtmask.lab.corpus import Signal
from rtmask.lab.mixing import Mixture
from rtmask.lab.training.mishaps import block_levels_db
from rtmask.lab.training.plain_scenes import rms, shape
from rtmask.lab.training.scenes import MISHAP_SHARES, Scenes
from rtmask.lab.training.synthetic import room_response, small_room_response
from rtmask.lab.training.voices import MANNERS, Singer

# Distance is told as the ratio of direct to reverberant sound.
DRY_DB = 40.0
NEAR_DB = (9, 25)
FAR_DB = (-11, 5, 9)  # The least, the likeliest and the most.
FAR_CALLER_SHARE = 0.32
BYSTANDER_DB = (-11, 5, 10)
BYSTANDER_SHARES = {"near": 0.7, "far": 0.28}  # Of the calls, by where the caller is.
# A bystander who sounds as close as the caller must be further down than the caller's softer words.
CLOSER_BY_DB, LEAST_DOWN_DB, MOST_DOWN_DB = (3, 8), (18, 9), 28
GUEST_SHARE = 0.45
CALLER_SECONDS = 4  # Recordings may join many talkers, so a caller mostly repeats one short stretch.
SNAP_SECONDS = 0.2


class Turn(NamedTuple):
    start: int
    stop: int
    level_db: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Mixture):
    nearness: Signal  # For every 16 ms: from 0 if the voice that is heard is far, to 1. With none, 0.5.


class Talker(NamedTuple):
    room: Signal
    direct_db: float
    channel_db: np.ndarray
    made_share: float  # Of the turns: sung, whispered, shouted or laughed.
    source_samples: int


class BystanderScenes(Scenes):
    """The speech is the nearest voice so far: until the caller's first word, that is the bystander's."""

    def draw(self, seconds: float, snr_db: tuple[float, float] = (-8, 22)) -> Call:
        samples, rng, channel_db = round(seconds * self.rate), self._rng, self._channel_db()
        place = "far" if self._chance(FAR_CALLER_SHARE) else "near"
        direct_db = rng.triangular(*FAR_DB) if place == "far" else rng.uniform(*NEAR_DB)
        direct_db = DRY_DB if place == "near" and self._chance(0.4) else direct_db
        source_samples = CALLER_SECONDS * self.rate if self._chance(0.8) else samples
        caller = Talker(self._any_room(), direct_db, channel_db, 0.15, source_samples)
        turns = self._caller_turns(samples, direct_db)
        # Whoever is as loud as the caller is kept, however they sound: a guest, or the caller's own shout.
        guests = [turn for turn in turns[1:] if turn.level_db > -4 and self._chance(GUEST_SHARE)]
        speech, first_word = self._talk(samples, [turn for turn in turns if turn not in guests], caller)
        voices, snr = [(speech, direct_db)], rng.uniform(*snr_db)
        if guests:
            own_db = channel_db + (self._channel_db() if self._chance(0.6) else 0)
            guest = Talker(self._any_room(), rng.triangular(-8, 0, NEAR_DB[1]), own_db, 0.7, source_samples)
            voices.append((self._talk(samples, guests, guest)[0], guest.direct_db))
            speech = speech + voices[-1][0]
        noise = self.background(samples, channel_db) * np.float32(10 ** (-snr / 20))
        others = np.zeros(samples, np.float32)
        for _ in range(self._chance(BYSTANDER_SHARES[place]) * (1 + self._chance(0.15))):
            voices.append(self._bystander(samples, first_word, caller))
            others += voices[-1][0]
        nearness = self._nearness(voices, noise)
        has_called = np.clip((np.arange(samples, dtype=np.float32) - first_word) / (0.1 * self.rate), 0, 1)
        speech, noise = speech + others * (1 - has_called), noise + others * has_called
        for mishap, share in MISHAP_SHARES.items():
            if self._chance(share):
                speech, noise = mishap(speech, noise, self.rate, rng)
        if self._chance(0.04):
            magnitude = np.abs(speech + noise) + np.float32(1e-20)
            bend = np.minimum(1, np.float32(rng.uniform(0.1, 0.7)) * magnitude.max() / magnitude)
            speech, noise = speech * bend, noise * bend
        return Call(speech, noise, snr_db=snr, nearness=nearness)

    def background(self, samples: int, channel_db: np.ndarray | None = None) -> Signal:
        """Noise alone, at unit power."""
        noise = self._background(samples, self._channel_db() if channel_db is None else channel_db)
        return noise / np.float32(rms(noise))

    def _seconds(self, least: float, most: float) -> int:
        """So many seconds, in samples. Short and long are as likely on a log scale."""
        return int(np.exp(self._rng.uniform(np.log(least), np.log(most))) * self.rate)

    def _caller_turns(self, samples: int, direct_db: float) -> list[Turn]:
        """The first sets the level, and often starts on the first sample. Later ones are often softer."""
        rng = self._rng
        start = 0 if self._chance(0.4) else min(self._seconds(0.1, 3), samples // 3)
        turns = [Turn(start, start + self._seconds(1, 4.5))]
        while (
            start := turns[-1].stop + self._seconds(0.5, min(25, 1 + 0.6 * samples / self.rate))
        ) < samples:
            kind = rng.random()
            if kind < 0.44:
                level_db = rng.uniform(-15, -7)
            elif kind < 0.52 and direct_db > 18:  # Nobody else is that close, whatever the level.
                level_db = rng.uniform(-30, -14)
            else:
                level_db = rng.uniform(3, 14) if kind > 0.9 else rng.normal(0, 2)
            turns.append(Turn(start, start + self._seconds(0.5, 3.5 if level_db < -4 else 6), level_db))
        return turns

    def _bystander(self, samples: int, first_word: int, caller: Talker) -> tuple[Signal, float]:
        """A television that never stops or a colleague who does, and its ratio of direct sound."""
        rng, is_television = self._rng, self._chance(0.45)
        direct_db, channel_db = rng.triangular(*BYSTANDER_DB), caller.channel_db
        least_db = np.interp(caller.direct_db - max(direct_db, 0), CLOSER_BY_DB, LEAST_DOWN_DB)
        level_db = -rng.triangular(least_db, least_db, MOST_DOWN_DB)
        start = 0 if self._chance(0.35) else min(first_word + self._seconds(0.3, 6), samples * 2 // 3)
        turns = [Turn(start, samples)] if is_television else []
        while not is_television and start < samples:
            turns.append(Turn(start, start + self._seconds(0.7, 7), rng.normal(0, 2)))
            start = turns[-1].stop + self._seconds(0.3, 4)
        if is_television and self._chance(0.5):  # A small loudspeaker.
            channel_db = channel_db - 10 * np.log10(1 + (rng.uniform(80, 400) / (self._curve_hz + 1)) ** 4)
        room = caller.room if self._chance(0.5) else self._any_room()
        voice = self._talk(samples, turns, Talker(room, direct_db, channel_db, 0.03, samples))[0]
        return voice * np.float32(10 ** (level_db / 20)), direct_db

    def _talk(self, samples: int, turns: list[Turn], talker: Talker) -> tuple[Signal, int]:
        """One talker's turns in a room, with 0 dB at unit power, and the sample at which they start."""
        rng, dry = self._rng, np.zeros(samples, np.float32)
        curve_db, own = self._equaliser_db(3) + talker.channel_db, min(talker.source_samples, samples)
        words = shape(self._utterance(self._span(own, 0.17 * self._chance(0.7))), own, curve_db, None)
        words /= np.float32(rms(words))
        if own < samples:
            self._mute(words, 0, 0)
            self._mute(words, own, own)
            words = np.resize(words, samples)
        levels_db, starts = block_levels_db(words, self.rate), []
        for turn in turns:
            start, stop = (self._between_words(edge, levels_db, samples) for edge in turn[:2])
            starts.append(start)
            if (length := stop - start) < self.rate // 10:
                continue
            part = words[start:stop].copy()
            if length < 8 * self.rate and self._chance(talker.made_share):
                singer = Singer(self._utterance(5 * self.rate // 2), self.rate, rng)
                part = shape(MANNERS[rng.integers(len(MANNERS))](singer, length), length, curve_db, None)
                part /= np.float32(rms(part))
            # To unit power, unless it is mostly a pause, which would then be a shout.
            part *= np.float32(10 ** (turn.level_db / 20) / max(rms(part), 0.5))
            self._mute(part, length, length)
            if start:
                self._mute(part, 0, 0)
            dry[start:stop] = part
        if talker.direct_db >= DRY_DB:
            return dry, starts[0]
        wet = scipy.signal.oaconvolve(dry, self._at_distance(talker))[:samples]
        return wet * np.float32(rms(dry) / rms(wet)), starts[0]

    def _between_words(self, sample: int, levels_db: Signal, samples: int) -> int:
        """The quietest place nearby. A cut in mid-word would sound closer than any talker."""
        if not 0 < sample < samples:
            return min(sample, samples)
        block, reach = samples / len(levels_db), SNAP_SECONDS * self.rate
        first = int(max(sample - reach, 0) / block)
        return int((first + levels_db[first : int((sample + reach) / block)].argmin()) * block)

    def _any_room(self) -> Signal:
        rng = self._rng
        if not self._rooms or self._chance(0.6):
            return (small_room_response if self._chance(0.75) else room_response)(rng, self.rate)
        return self._measured_room(rng.uniform(0, 18))

    def _at_distance(self, talker: Talker) -> Signal:
        """The talker's room, with their share of direct sound."""
        early = self.rate // 400
        direct, tail = talker.room[:early], talker.room[early:]
        if self._chance(0.5):
            direct = np.eye(1, early, dtype=np.float32)[0]
        scale = 10 ** (-talker.direct_db / 20) * np.linalg.norm(direct) / (np.linalg.norm(tail) + 1e-9)
        return np.concatenate([direct, np.float32(scale) * tail])

    def _nearness(self, voices: list[tuple[Signal, float]], noise: Signal) -> Signal:
        hop = round(self.rate / FRAMES_PER_SECOND)

        def power(signal: Signal) -> Signal:
            """Held as it dies away, since that is when reverberation shows."""
            hops = np.square(np.pad(signal, (0, -len(signal) % hop))).reshape(-1, hop).mean(axis=1)
            return scipy.signal.lfilter([0.2], [1, -0.8], hops)

        unheard = 0.3 * power(noise) + 1e-5
        parts = [
            (power(voice), 1 / (1 + np.exp((NEAR_DB[0] - direct_db) / 4))) for voice, direct_db in voices
        ]
        weighed = sum(heard * nearness for heard, nearness in parts) + 0.5 * unheard
        return (weighed / (sum(heard for heard, _ in parts) + unheard)).astype(np.float32)
