"""How soon the howl guard mutes simulated leaks, and which voices set off its probe.

python -m bench.howl [FOLDER_OF_VOICES]
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import soxr

from rtmask.files.reading import find_audio, read_audio
from rtmask.options import Options
from tests.live.rooms import BYPASS, guarded, hall, microphone_relay, room, seconds_of_howl

LEAKS = {"cable": lambda rate, seed: np.ones(1), "room": room, "hall": hall}
VOLUMES_AND_LOOP_GAINS_DB = (0, 3), (6, 6), (12, 12), (0, 12), (0, 24), (24, 24), (-20, 24)
SEEDS_AND_DELAYS_SECONDS = [(seed, (0.05, 0.08, 0.11)[seed % 3]) for seed in range(40, 49)]


def time_leaks() -> None:
    for name, leak in LEAKS.items():
        cases = itertools.product(VOLUMES_AND_LOOP_GAINS_DB, SEEDS_AND_DELAYS_SECONDS, (BYPASS, Options()))
        seconds = np.array(
            [
                seconds_of_howl(leak(16000, seed) * 10 ** ((loop_db - gain_db) / 20), gain_db, options, delay)
                for (gain_db, loop_db), (seed, delay), options in cases
            ]
        )
        late = f"{(seconds > 1.5).sum()} of {len(seconds)} over 1.5 s, {np.isinf(seconds).sum()} missed"
        print(f"{name}: median {np.median(seconds):.2f} s, worst {seconds.max():.2f} s, {late}")


def count_probes(folder: Path) -> None:
    paths = find_audio(folder)
    for rate, gain_db in (16000, 0), (48000, 0), (48000, 20):
        probed = []
        for path in paths:
            audio, own_rate = read_audio(path)
            voice = soxr.resample(audio[:, 0], own_rate, rate)
            voice = np.pad(voice / np.abs(voice).max(), (rate // 2, rate // 2))
            guarded(relay := microphone_relay(rate, gain_db=gain_db), voice)
            if relay.limiter["probe_start"] >= 0:
                probed.append(str(path.relative_to(folder)))
        print(f"{rate} Hz, {gain_db:+} dB: {len(probed)} of {len(paths)} voices probed", *probed)


if __name__ == "__main__":
    count_probes(Path(sys.argv[1])) if sys.argv[1:] else time_leaks()
