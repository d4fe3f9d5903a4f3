"""`live` on virtual devices, beside a busy Python thread: python -m bench.soak_live MINUTES [OPTION...]

The options go to `live`. Its own count of dropouts is checked against the gaps in a recording of the
headphones: the microphone always hears noise, so digital silence there is lost audio.
"""

import argparse
import os
import re
import signal
import time
from pathlib import Path

import numpy as np

from rtmask.files.demo import noisy_sample
from tests.live.server import HOLDING, SPINNING, SoundServer

GAP_SAMPLES = 16
STALL_MS = 20


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def longest_stall_ms(seconds: float) -> float:
    """The control: how long the machine holds up a process that only sleeps."""
    times = [time.monotonic()]
    while times[-1] < times[0] + seconds:
        time.sleep(0.005)
        times.append(time.monotonic())
    return 1000 * np.diff(times).max()


def main(minutes: float, program: tuple[str, ...], options: list[str]) -> None:
    noisy, rate = noisy_sample()
    with SoundServer(rate) as server:
        headphones = server.listen()
        speaker = server.speak(np.resize(noisy, round((60 * minutes + 180) * rate)))
        live = server.start("live", *options, program=program).wait_for("Masking")
        memory, loads, stalls, end = [], [], [], time.monotonic() + 60 * minutes
        while time.monotonic() < end and live.process.poll() is None:
            stalls.append(longest_stall_ms(10))
            memory.append(resident_megabytes(live.process.pid))
            loads.append(os.getloadavg()[0])
        assert speaker.poll() is None, "the microphone's signal ended too soon"
        heard = np.trim_zeros(headphones()[:, 0])
        live.finish(signal.SIGINT)
    edges = np.flatnonzero(np.diff(heard == 0))
    gaps = (edges[1::2] - edges[::2])[edges[1::2] - edges[::2] >= GAP_SAMPLES]
    counts = {
        count: when for when, count in reversed(re.findall(r"^([\d.]+) s, (\d+) dropout", live.text, re.M))
    }
    print(*re.findall(r"^(?:Input|Output|Masking|Stopped|rtmask).*", live.text, re.M), sep="\n")
    print("Dropouts so far:", ", ".join(f"{count} at {when} s" for count, when in reversed(counts.items())))
    print(f"Gaps at the headphones: {len(gaps)}, {1000 * gaps.sum() / rate:.0f} ms in all")
    long_stalls = [f"{ms:.0f} ms by {10 * (i + 1)} s" for i, ms in enumerate(stalls) if ms > STALL_MS]
    print(f"Stalls of the machine, over {STALL_MS} ms:", ", ".join(long_stalls) or "none")
    print(f"Memory: {memory[0]:.0f} MB after 10 s, {memory[-1]:.0f} MB at the end")
    print(f"Load average: mean {np.mean(loads):.1f}, highest {max(loads):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float)
    parser.add_argument(
        "--hold", action="store_true", help="the thread holds the GIL asleep, and does not spin"
    )
    arguments, live_options = parser.parse_known_args()
    main(arguments.minutes, HOLDING if arguments.hold else SPINNING, live_options)
