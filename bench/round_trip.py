"""The true delay of `rtmask live` on virtual devices: python -m bench.round_trip [OPTIONS...]

Each argument is one row's options, such as "--delay-ms 8". The output is played into the microphone, 6 dB
down, so a burst of noise comes back as a train of echoes. Their spacing is one trip through the microphone,
the engine and the output, as the sound server sees it.
"""

import re
import signal
import sys
import time

import numpy as np
from scipy.signal import correlate

from tests.live.server import PipeWire, SoundServer

RATE_HZ = 48_000
ROWS = "", "--delay-ms 8", "--delay-ms 4", "--buffer-ms 32"
BURSTS = 9  # One a second, so that they end with the first status line.


def measure(kind: type[SoundServer], options: str) -> str:
    burst = np.random.default_rng(0).uniform(-0.2, 0.2, RATE_HZ // 200)
    with kind(RATE_HZ) as server:
        server.choose("sink", "air")
        air = server.listen("air.monitor")
        live = server.start("live", *f"--rate {RATE_HZ} --max-attenuation 0 --gain -6 {options}".split())
        live.wait_for("Masking")
        time.sleep(0.5)
        server.speak(np.tile(np.pad(burst, (0, RATE_HZ - len(burst))), BURSTS)).wait()
        live.wait_for("dropout").finish(signal.SIGINT)
        matches = correlate(air()[:, 0], burst, "valid") / (burst @ burst)
    trips_ms = [
        1000 * (len(burst) + matches[start + len(burst) : start + RATE_HZ // 2].argmax()) / RATE_HZ
        for start in np.flatnonzero(matches > 0.9)
    ]
    dropouts, *shown_ms = map(int, re.findall(r"(\d+) dropouts?, delay (\d+) ms.* (\d+) ms", live.text)[0])
    spread = f"{np.median(trips_ms):.0f} ms ({min(trips_ms):.0f} to {max(trips_ms):.0f})"
    return f"| {kind.NAME} | {options} | {spread} | {sum(shown_ms)} ms | {dropouts} |"


if __name__ == "__main__":
    print("| Server | Options | Round trip | Shown | Dropouts |\n|---|---|---|---|---|")
    for kind in (PipeWire, SoundServer):
        for options in sys.argv[1:] or ROWS:
            print(measure(kind, options), flush=True)
