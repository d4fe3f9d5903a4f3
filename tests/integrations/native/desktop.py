"""The manual's PipeWire recipe, on a private server."""

import os
import signal
import subprocess

import numpy as np
import platformdirs
import scipy.signal
import soundfile

from tests.integrations.native.hosts import run_manual
from tests.live.server import PipeWire, wait_until


class Desktop(PipeWire):
    """The recipe runs in the server's home folder, and then the server starts, as at a login."""

    def _start_daemons(self):
        kernels = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rtmask")
        run_manual("pipewire.conf.d", self.folder, HOME=str(self.folder), NUMBA_CACHE_DIR=kernels)
        super()._start_daemons()

    def record_both(self, audio, quantum_samples=1024):
        """The raw and the cleaned microphone while `audio` is spoken, from the same cycles of the graph."""
        path, sound = self.folder / "both.wav", (f"--rate={self.rate}", "--channels=2", "--format=f32")
        recorder = self.spawn("pw-record", "--target=0", f"--latency={quantum_samples}", *sound, path)
        for source, side in (("microphone", "FL"), ("rtmask", "FR")):
            link = ["pw-link", f"{source}:capture_MONO", f"pw-record:input_{side}"]
            wait_until(
                lambda link=link: not subprocess.run(link, env=self.env, capture_output=True).returncode
            )
        self.speak(audio).wait()
        recorder.send_signal(signal.SIGINT)
        recorder.wait()
        return soundfile.read(path, dtype="float32")[0].T


def lag_samples(raw, cleaned):
    return int(np.argmax(scipy.signal.correlate(cleaned, raw))) - (len(raw) - 1)
