"""Simulated hours through loud, silent, clipped, shifted, very quiet, muted, gated and sung passages.

The same probe is scored near the start and at the end. Exits with an error if anything drifted.
"""

import argparse
import resource
import sys

import numpy as np
import soundfile

import rtmask
from bench.systems import options_for
from bench.timing import cpu_seconds, signal
from rtmask.estimators import NAMES
from rtmask.files import demo
from rtmask.lab.scores import si_sdr
from rtmask.lab.training.mishaps import mute, noise_gate
from rtmask.lab.training.voices import Singer

RATE = 16000


def passages_of(clean, noise):
    """A minute of each, by name."""
    minute, rng = signal(60), np.random.default_rng(1)
    muted = np.concatenate([sum(mute(part, 0 * part, RATE, rng)) for part in minute.reshape(12, -1)])
    song = Singer(clean[: 5 * RATE], RATE, rng).song(len(clean))
    return {
        "plain": minute,
        "loud": 30 * minute,
        "silent": 0 * minute,
        "clipped": np.clip(50 * minute, -1, 1),
        "shifted": minute + 0.5,
        "muted": muted,
        "gated": sum(noise_gate(clean, noise, RATE, rng)),
        "sung": song * (clean.std() / song.std()) + noise / 10,
        "quiet": 1e-6 * minute,
    }


def stress(name, hours):
    clean = np.resize(soundfile.read(f"{demo.__path__[0]}/speech.flac", dtype="float32")[0], 60 * RATE)
    noise = np.random.default_rng(0).standard_normal(len(clean), np.float32) * clean.std() / 2
    probe, passages = clean + noise, passages_of(clean, noise)
    stream, costs = rtmask.Stream(RATE, **options_for(name)), []

    def run(passage):
        outputs = []
        costs.append(cpu_seconds(lambda: outputs.append(stream.process(passage))))
        if not np.isfinite(outputs[0]).all():
            sys.exit(f"{name}: the output is not finite in minute {len(costs)}")
        return outputs[0]

    def after_cycles(cycles):
        for passage in [*passages.values()] * cycles:
            run(passage)
        quality = si_sdr(clean[: -stream.delay], run(probe)[stream.delay :])
        return quality, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    (first_db, first_mb), (last_db, last_mb) = (
        after_cycles(1),
        after_cycles(round(hours * 60 / len(passages))),
    )
    by_passage = np.reshape(costs[len(passages) + 1 : -1], (-1, len(passages))) / 60e-6
    early, late = (np.median(part.mean(axis=1)) for part in np.array_split(by_passage, 2))
    print(
        f"{name}: SI-SDR {first_db:.2f} -> {last_db:.2f} dB, peak {first_mb:.0f} -> {last_mb:.0f} MB,",
        f"{early:.0f} -> {late:.0f} us/s;",
        *(f"{kind} {cost:.0f}" for kind, cost in zip(passages, np.median(by_passage, axis=0), strict=True)),
        flush=True,
    )
    return abs(last_db - first_db) < 0.2 and last_mb < first_mb + 20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="*", default=[*NAMES, "nearest"])
    parser.add_argument("--hours", type=float, default=24)
    arguments = parser.parse_args()
    steady = [stress(name, arguments.hours) for name in arguments.estimators]
    sys.exit(None if all(steady) else "something drifted")
