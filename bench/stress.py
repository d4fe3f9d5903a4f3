"""Simulated hours through loud, silent, clipped, shifted and very quiet passages.

The same probe is scored near the start and at the end. Exits with an error if anything drifted.
"""

import argparse
import resource
import sys

import numpy as np
import soundfile

import rtmask
from bench.timing import cpu_seconds, signal
from rtmask.estimators import NAMES
from rtmask.files import demo
from rtmask.lab.scores import si_sdr

RATE = 16000


def stress(estimator, hours):
    clean = np.resize(soundfile.read(f"{demo.__path__[0]}/speech.flac", dtype="float32")[0], 60 * RATE)
    probe = clean + np.random.default_rng(0).standard_normal(len(clean), np.float32) * clean.std() / 2
    minute = signal(60)
    passages = [minute, 30 * minute, 0 * minute, np.clip(50 * minute, -1, 1), minute + 0.5, 1e-6 * minute]
    stream, costs = rtmask.Stream(RATE, estimator=estimator), []

    def run(passage):
        outputs = []
        costs.append(cpu_seconds(lambda: outputs.append(stream.process(passage))))
        if not np.isfinite(outputs[0]).all():
            sys.exit(f"{estimator}: the output is not finite in minute {len(costs)}")
        return outputs[0]

    def after_cycles(cycles):
        for passage in passages * cycles:
            run(passage)
        quality = si_sdr(clean[: -stream.delay], run(probe)[stream.delay :])
        return quality, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    (first_db, first_mb), (last_db, last_mb) = after_cycles(1), after_cycles(round(hours * 10))
    by_passage = np.reshape(costs[len(passages) + 1 : -1], (-1, len(passages))) / 60e-6
    early, late = (np.median(part.mean(axis=1)) for part in np.array_split(by_passage, 2))
    print(
        f"{estimator}: SI-SDR {first_db:.2f} -> {last_db:.2f} dB, peak {first_mb:.0f} -> {last_mb:.0f} MB,",
        f"{early:.0f} -> {late:.0f} us/s; plain, loud, silent, clipped, shifted, quiet:",
        *np.median(by_passage, axis=0).round().astype(int),
        flush=True,
    )
    return abs(last_db - first_db) < 0.2 and last_mb < first_mb + 20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="*", default=NAMES)
    parser.add_argument("--hours", type=float, default=24)
    arguments = parser.parse_args()
    steady = [stress(name, arguments.hours) for name in arguments.estimators]
    sys.exit(None if all(steady) else "something drifted")
