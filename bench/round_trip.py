"""The true delay of `rtmask live` on virtual devices: python -m bench.round_trip

The output is played into the microphone, 6 dB down, so a burst of noise comes back as a train of echoes.
Their spacing is one trip through the microphone, the engine and the output, as the sound server sees it.
"""

import re
import signal
import time

import numpy as np
from scipy.signal import correlate

from tests.live.server import SoundServer

RATE_HZ = 48_000
BUFFERS_AND_DELAYS_MS = ((64, 32), (32, 32), (32, 8), (16, 8), (8, 8), (8, 4), (4, 4))
BURSTS = 7


def measure(buffer_ms: int, delay_ms: int) -> str:
    burst = np.random.default_rng(0).uniform(-0.2, 0.2, RATE_HZ // 200)
    with SoundServer(RATE_HZ) as server:
        server.env["PULSE_SINK"] = "air"
        options = (
            f"--rate {RATE_HZ} --buffer-ms {buffer_ms} --delay-ms {delay_ms} --max-attenuation 0 --gain -6"
        )
        air = server.listen("air.monitor")
        live = server.start("live", "--output", "pulse", *options.split()).wait_for("Masking")
        time.sleep(0.5)
        server.speak(np.tile(np.pad(burst, (0, RATE_HZ - len(burst))), BURSTS)).wait()
        live.finish(signal.SIGINT)
        matches = correlate(air()[:, 0], burst, "valid") / (burst @ burst)
    trips_ms = [
        1000 * (len(burst) + matches[start + len(burst) : start + RATE_HZ // 2].argmax()) / RATE_HZ
        for start in np.flatnonzero(matches > 0.9)
    ]
    shown = sum(map(int, re.findall(r"(\d+) ms", live.text)))
    dropouts = re.findall(r"(\d+) dropout", live.text)[-1]
    spread = f"{np.median(trips_ms):.0f} ms ({min(trips_ms):.0f} to {max(trips_ms):.0f})"
    return f"| {buffer_ms} | {delay_ms} | {spread} | {shown} ms | {dropouts} |"


if __name__ == "__main__":
    print("| `--buffer-ms` | `--delay-ms` | round trip | shown | dropouts |\n|---|---|---|---|---|")
    for setting in BUFFERS_AND_DELAYS_MS:
        print(measure(*setting), flush=True)
