"""Every estimator through every interface, as a multiple of what its kernels and its I/O need.

For calls from Python, the limit is the frame loop alone on warm buffers. For commands, it is that, plus
copying the file with cat, plus starting Python and importing numba.
"""

import argparse
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import rtmask
from bench.timing import command_seconds, in_blocks, interleaved, signal
from rtmask.engine import Engine
from rtmask.estimators import NAMES
from rtmask.live.relay import time_callback
from rtmask.options import Options
from rtmask.stream import block_runner

FORMATS = list(itertools.product((8000, 16000, 44100, 48000), (1, 2)))
BLOCKS_MS = (1, 10, 100, 1000)


def python_row(estimator, rate, channels, durations):
    """The kernels' cost in seconds per second, and each interface's multiple of it."""
    audio, engine = signal(2, rate, channels), Engine(rate, channels, Options(estimator=estimator))
    kernels = functools.partial(
        block_runner(audio.dtype), engine.turn_address, audio.ravel(), np.empty(audio.size, audio.dtype)
    )
    stream, row = rtmask.Stream(rate, channels, estimator=estimator), {}

    def multiple(work, seconds, rounds):
        cost, limit = interleaved([work, kernels], rounds)
        return cost / seconds / (limit / 2)

    for seconds in durations:
        work = functools.partial(rtmask.enhance, signal(seconds, rate, channels), rate, estimator=estimator)
        row[f"enhance {seconds:g} s"] = multiple(work, seconds, 9 if seconds < 10 else 1)
    for ms in BLOCKS_MS:
        row[f"{ms} ms blocks"] = multiple(in_blocks(stream.process, audio, rate * ms // 1000), 2, 5)
    limit = interleaved([kernels], 5)[0] / 2
    call_s = np.median(time_callback(rate, channels, engine.options, calls=300))
    row["callback"] = call_s * rate / engine.hop_samples / limit
    return limit, row


def command_row(estimator, rate, channels, durations, kernel_cost, folder):
    row, start_s = {}, min(command_seconds("python -c 'import numba'")[0] for _ in range(2))
    for seconds in durations:
        source = folder / f"{rate}-{channels}-{seconds:g}.wav"
        if not source.exists():
            soundfile.write(source, signal(seconds, rate, channels), rate)
        out, run = folder / "out.wav", f"rtmask process --estimator {estimator}"
        if seconds == durations[0]:
            command_seconds(f"{run} {source} {out} --force")  # Fills the compile cache.
        for label, command, plain in (
            ("process", f"{run} {source} {out} --force", f"cat {source} > {out}"),
            ("pipe", f"cat {source} | {run} - - | cat", f"cat {source} | cat | cat"),
        ):
            limit = start_s + command_seconds(plain)[0] + kernel_cost * seconds
            row[f"{label} {seconds:g} s"] = command_seconds(command)[0] / limit
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="*", default=NAMES)
    parser.add_argument("--seconds", type=float, nargs="+", default=[0.2, 60, 3600])
    arguments = parser.parse_args()
    for number, (rate, channels) in enumerate(FORMATS):
        with tempfile.TemporaryDirectory() as folder:
            for estimator in arguments.estimators:
                cost, row = python_row(estimator, rate, channels, arguments.seconds)
                row |= command_row(estimator, rate, channels, arguments.seconds, cost, Path(folder))
                if number == 0 and estimator == arguments.estimators[0]:
                    print("estimator | Hz | channels | kernels, us/s |", " | ".join(row))
                cells = (f"{value:.2f}" for value in row.values())
                print(estimator, rate, channels, f"{1e6 * cost:.0f}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
