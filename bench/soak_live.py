"""`live` on virtual devices for a long time: python -m bench.soak_live MINUTES [OPTION...]

Options that are not listed here go to `live`. Its own count of dropouts is checked against a recording of the
headphones: the microphone hears a steady tone, so any break in it there is a dropout or a click.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tests.live.rooms import clicks, tone
from tests.live.server import HOLDING, RTMASK, PipeWire, SoundServer

RATE_HZ = 48_000
AMPLITUDE = 0.1
LEAST_CLICK = 5e-4  # One lost sample gives up to 6e-3.
SAME_BREAK_SECONDS = 0.1
LOAD_AFTER_SECONDS = 10


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def breaks_seconds(heard: np.ndarray) -> list[float]:
    broken = np.concatenate(
        [
            start + np.flatnonzero(clicks(heard[start : start + RATE_HZ + 2], rate=RATE_HZ) > LEAST_CLICK)
            for start in range(0, len(heard) - 2, RATE_HZ)
        ]
    )
    return (broken[np.diff(broken, prepend=-RATE_HZ) > SAME_BREAK_SECONDS * RATE_HZ] / RATE_HZ).tolist()


def main(arguments: argparse.Namespace, options: list[str]) -> None:
    seconds = 60 * arguments.minutes
    with (PipeWire if arguments.pipewire else SoundServer)(RATE_HZ) as server:
        # PipeWire's "microphone" is a loopback, which itself breaks when the graph's cycle changes.
        server.choose("source", "air.monitor")
        headphones, microphone = server.listen(), server.listen("air.monitor")
        speaker = server.speak(np.tile(tone(1, AMPLITUDE, rate=RATE_HZ), round(seconds) + 180))
        options = ["--rate", str(RATE_HZ), "--max-attenuation", "0", *options]
        live = server.start("live", *options, program=HOLDING if arguments.hold else RTMASK).wait_for(
            "Masking"
        )
        end = time.monotonic() + seconds
        time.sleep(LOAD_AFTER_SECONDS)
        first_megabytes = resident_megabytes(live.process.pid)
        if arguments.busy:
            with busy_cores():
                time.sleep(arguments.busy)
        time.sleep(max(0, end - time.monotonic()))
        assert speaker.poll() is None, "the microphone's signal ended too soon"
        last_megabytes = resident_megabytes(live.process.pid)
        recordings = {"headphones": headphones()[:, 0], "microphone, as a control": microphone()[:, 0]}
        live.finish(signal.SIGINT)
    before = None
    for line in live.text.splitlines():  # Status lines only where they differ by more than a few ms.
        status = re.fullmatch(r"[\d.]+ s, (\d+) dropout.* (\d+) ms in devices", line)
        if not (
            status and before and status[1] == before[1] and abs(int(status[2]) / int(before[2]) - 1) < 0.2
        ):
            print(line)
            before = status
    start = np.argmax(recordings["headphones"] != 0)
    for place, recording in recordings.items():
        breaks = breaks_seconds(recording[start:])
        print(f"Breaks at the {place}: {len(breaks)}", *(f"{when:.1f} s" for when in breaks), sep=", ")
    print(
        f"Memory: {first_megabytes:.0f} MB after {LOAD_AFTER_SECONDS} s, {last_megabytes:.0f} MB at the end"
    )
    print("Load average over 1, 5 and 15 minutes:", *(f"{load:.1f}" for load in os.getloadavg()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("minutes", type=float)
    parser.add_argument("--pipewire", action="store_true", help="instead of PulseAudio")
    parser.add_argument(
        "--busy", type=float, metavar="S", help="keep every core busy for this long, after 10 s"
    )
    parser.add_argument("--hold", action="store_true", help="a thread of `live` keeps the GIL busy")
    main(*parser.parse_known_args())
