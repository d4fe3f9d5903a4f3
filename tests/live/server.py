"""A private PulseAudio server with virtual devices, for the tests and benchmarks of `live` and `play`.

PortAudio sees the input "microphone", which hears what is played on the sink "air", and the output
"headphones". The user's own sound server and devices are never touched.
"""

import contextlib
import ctypes.util
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

PACKAGES = "pulseaudio pulseaudio-utils libasound2-plugins libportaudio2"
PATIENCE_SECONDS = 120  # Only a failure waits this long. It covers a first compile on a loaded machine.
RTMASK = (sys.executable, "-m", "rtmask")


def patched(code):
    """rtmask, with `code` run first."""
    return sys.executable, "-c", f"{code}\nimport rtmask.cli; rtmask.cli.main()"


_BESIDE_A_THREAD = """
import ctypes, os, threading
from rtmask.live.session import Session
def spin():
    os.nice(39)
    while True:
        pass
def hold():
    sleep_with_gil = ctypes.PyDLL(None).usleep
    while True:
        for microseconds in (*[5000] * 150, 250_000):
            sleep_with_gil(microseconds)
tend = Session._look_after
Session._look_after = lambda session: (threading.Thread(target={}, daemon=True).start(), tend(session))
"""
# rtmask beside a pure-Python loop; or beside a thread that needs no processor to keep the GIL just as busy,
# and that keeps it for 250 ms on end once a second.
SPINNING, HOLDING = (patched(_BESIDE_A_THREAD.format(name)) for name in ("spin", "hold"))

_ALSA_DEVICES = """
pcm.default.type pulse
pcm.pulse.type pulse
pcm.microphone { type asym capture.pcm { type pulse device microphone } }
pcm.headphones { type asym playback.pcm { type pulse device headphones } }
"""
_FLAGS = "-n --daemonize=no --use-pid-file=no --exit-idle-time=300 --realtime=no --high-priority=no"
# The socket comes last, so that the devices exist once it does.
_SCRIPT = """
load-module module-null-sink sink_name=headphones channels={ears} rate={rate} format=float32le norewinds=1
load-module module-null-sink sink_name=air channels=1 rate={rate} format=float32le norewinds=1
load-module module-remap-source source_name=microphone master=air.monitor
update-sink-proplist headphones device.description=Headphones
update-source-proplist microphone device.description=Microphone
set-default-sink headphones
set-default-source microphone
load-module module-native-protocol-unix socket={folder}/socket auth-anonymous=1
"""


def is_installed():
    plugins = Path("/usr").glob("lib*/**/alsa-lib/libasound_module_pcm_pulse.so")
    programs = all(map(shutil.which, ("pulseaudio", "pactl", "pacat")))
    return bool(programs and ctypes.util.find_library("portaudio") and next(plugins, None))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Command:
    """A running program whose lines, from both outputs, can be awaited."""

    def __init__(self, process):
        self.process, self.text, self._lines = process, "", queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put("")

    def _next_line(self):
        line = self._lines.get(timeout=PATIENCE_SECONDS)
        self.text += line
        return line

    def wait_for(self, words):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while words not in self.text:
            assert self._next_line() and time.monotonic() < deadline, f"never printed {words!r}:\n{self.text}"
        return self

    def finish(self, signal=None):
        """Returns the exit status, once `text` is complete."""
        if signal:
            self.process.send_signal(signal)
        status = self.process.wait(PATIENCE_SECONDS)
        while self._next_line():
            pass
        return status


class SoundServer(contextlib.ExitStack):
    """Leaving the `with` block ends the server and every program that was started through it."""

    def __init__(self, rate=16000, ears=1):
        super().__init__()
        self.rate, self.ears = rate, ears

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._start()
            undo.pop_all()
        return self

    def _start(self):
        self.folder = folder = Path(
            self.enter_context(tempfile.TemporaryDirectory())
        )  # Short, for the socket.
        (folder / "alsa.conf").write_text(_ALSA_DEVICES)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PULSE_")} | {
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_COOKIE": f"{folder}/cookie",
            "ALSA_CONFIG_PATH": f"{folder}/alsa.conf",
            "JACK_DEFAULT_SERVER": folder.name,
        }
        (folder / "server.pa").write_text(_SCRIPT.format(rate=self.rate, ears=self.ears, folder=folder))
        private = {
            "HOME": folder,
            "XDG_RUNTIME_DIR": folder,
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/none",
        }
        command = shutil.which("pulseaudio"), *_FLAGS.split(), f"--file={folder}/server.pa"
        self.process = self.spawn(*command, env=private, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "the sound server did not start"
        return subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode == 0

    def spawn(self, *arguments, **keywords):
        process = subprocess.Popen(
            list(map(str, arguments)), **{"env": self.env, "cwd": self.folder} | keywords
        )
        self.callback(lambda: (process.kill(), process.wait()))
        return process

    def start(self, *arguments, program=RTMASK):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return Command(self.spawn(*program, *arguments, text=True, **streams))

    def pactl(self, *arguments):
        return subprocess.check_output(
            ["pactl", *arguments], env=self.env, text=True, timeout=PATIENCE_SECONDS
        )

    def _pacat(self, direction, device, channels, latency_ms):
        sound = "--raw", "--format=float32le", f"--rate={self.rate}", f"--channels={channels}"
        return "pacat", direction, f"--device={device}", f"--latency-msec={latency_ms}", *sound

    def speak(self, audio):
        """Start playing mono `audio` into the microphone. Returns the process."""
        with tempfile.TemporaryFile(dir=self.folder) as file:
            file.write(np.asarray(audio, "<f4").tobytes())
            file.seek(0)
            return self.spawn(*self._pacat("--playback", "air", 1, 500), stdin=file)

    def listen(self, source="headphones.monitor", channels=1):
        """Start recording. Returns a function that gives the (samples, channels) so far."""
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            self.spawn(*self._pacat("--record", source, channels, 50), stdout=file)

        def so_far():
            samples = np.fromfile(file.name, "<f4")
            return samples[: len(samples) // channels * channels].reshape(-1, channels)

        wait_until(lambda: len(so_far()))
        return so_far

    def loop_back(self):
        """Let the microphone hear the headphones."""
        self.pactl(
            "load-module",
            "module-loopback",
            "source=headphones.monitor",
            "sink=air",
            "latency_msec=30",
            "adjust_time=0",
        )

    def unplug(self, name):
        modules = (line.split() for line in self.pactl("list", "short", "modules").splitlines())
        self.pactl(
            "unload-module",
            next(words[0] for words in modules if any(w.endswith(f"_name={name}") for w in words)),
        )
