"""A private PulseAudio or PipeWire server with virtual devices, for tests and benchmarks.

PortAudio sees the input "microphone", which hears what is played on the sink "air", and the output
"headphones". The user's own sound server and devices are never touched.
"""

import contextlib
import ctypes.util
import itertools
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
PIPEWIRE_PACKAGES = "pipewire pipewire-pulse wireplumber, and the ALSA plugin that .ci/run unpacks"
PATIENCE_SECONDS = 120  # Only a failure waits this long. It covers a first compile on a loaded machine.
RTMASK = (sys.executable, "-m", "rtmask")


def patched(code):
    """rtmask, with `code` run first."""
    return sys.executable, "-c", f"{code}\nimport rtmask.cli; rtmask.cli.main()"


# rtmask beside a thread that needs no processor to keep the GIL busy, and keeps it for 250 ms once a second.
HOLDING = patched("""
import ctypes, threading
from rtmask.live.session import Session
def hold():
    sleep_with_gil = ctypes.PyDLL(None).usleep
    while True:
        for microseconds in (*[5000] * 150, 250_000):
            sleep_with_gil(microseconds)
tend = Session._look_after
Session._look_after = lambda session: (threading.Thread(target=hold, daemon=True).start(), tend(session))
""")

_ALSA_DEVICES = """
pcm.default.type pulse
pcm.pulse.type pulse
pcm.microphone { type asym capture.pcm { type pulse device microphone } }
pcm.headphones { type asym playback.pcm { type pulse device headphones } }
"""
_FLAGS = "-n --daemonize=no --use-pid-file=no --exit-idle-time=300"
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


def _alsa_plugin(name):
    folders = (f"{prefix}lib*/{machine}alsa-lib" for prefix in ("", "local/") for machine in ("", "*/"))
    found = (Path("/usr").glob(f"{folder}/libasound_module_pcm_{name}.so") for folder in folders)
    return next(itertools.chain(*found), None)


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

    NAME, NEEDS = "PulseAudio", PACKAGES

    @staticmethod
    def is_installed():
        programs = all(map(shutil.which, ("pulseaudio", "pactl", "pacat")))
        return bool(programs and ctypes.util.find_library("portaudio") and _alsa_plugin("pulse"))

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
        assert self.is_installed(), f"needs {self.NEEDS}"
        self.folder = folder = Path(
            self.enter_context(tempfile.TemporaryDirectory())
        )  # Short, for the socket.
        (folder / "alsa.conf").write_text(_ALSA_DEVICES)
        inherited = (name for name in os.environ if not name.startswith(("PULSE_", "PIPEWIRE_")))
        self.env = {name: os.environ[name] for name in inherited} | {
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_COOKIE": f"{folder}/cookie",
            "PIPEWIRE_RUNTIME_DIR": str(folder),
            "PIPEWIRE_REMOTE": f"{folder}/pipewire-0",
            "ALSA_CONFIG_PATH": f"{folder}/alsa.conf",
            "JACK_DEFAULT_SERVER": folder.name,
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/none",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/none",
        }
        self._start_daemons()

    def _daemon(self, program, *arguments):
        private = {name: value for name, value in self.env.items() if "DBUS" in name or "PIPEWIRE" in name}
        private |= {"HOME": self.folder, "XDG_RUNTIME_DIR": self.folder}
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        # As on a desktop, it has a session of its own, and real-time priority if the system gives it.
        return self.spawn(shutil.which(program), *arguments, env=private, start_new_session=True, **quiet)

    def _start_daemons(self):
        script = self.folder / "server.pa"
        script.write_text(_SCRIPT.format(rate=self.rate, ears=self.ears, folder=self.folder))
        self.process = self._daemon("pulseaudio", *_FLAGS.split(), f"--file={script}")
        wait_until(self._answers)

    def _is_alive(self):
        assert self.process.poll() is None, "the sound server did not start"
        return True

    def _answers(self):
        asked = subprocess.run(["pactl", "info"], env=self.env, capture_output=True)
        return self._is_alive() and asked.returncode == 0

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
            ["pactl", *arguments], env=self.env | {"LC_ALL": "C"}, text=True, timeout=PATIENCE_SECONDS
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

    def choose(self, kind, name):
        """Make it the default. PipeWire refuses until its session manager is up."""

        def chosen():
            subprocess.run(["pactl", f"set-default-{kind}", name], env=self.env, capture_output=True)
            return f"Default {kind.capitalize()}: {name}\n" in self.pactl("info")

        wait_until(chosen)

    def names(self, kind):
        return [line.split()[1] for line in self.pactl("list", "short", kind).splitlines()]

    def plug(self, sink, channels=1, properties=""):
        sound = f"channels={channels} rate={self.rate} format=float32le norewinds=1"
        self.pactl("load-module", "module-null-sink", f"sink_name={sink} {sound} {properties}")
        wait_until(lambda: sink in self.names("sinks"))

    def unplug(self, name):
        modules = (line.split() for line in self.pactl("list", "short", "modules").splitlines())
        self.pactl(
            "unload-module",
            next(words[0] for words in modules if any(w.endswith(f"_name={name}") for w in words)),
        )


# WirePlumber with its usual policy, but no search for sound cards, cameras or Bluetooth.
_WIREPLUMBER = """
context.properties = { wireplumber.script-engine = lua-scripting, support.dbus = false }
context.spa-libs = { audio.convert.* = audioconvert/libspa-audioconvert, support.* = support/libspa-support }
context.modules = [ %s ]
wireplumber.components = [
  { name = libwireplumber-module-lua-scripting, type = module }
  { name = libwireplumber-module-metadata, type = module }
  { name = libwireplumber-module-default-nodes, type = module }
  { name = policy.lua, type = config/lua }
]
"""
_WIREPLUMBER_MODULES = "protocol-native client-node client-device adapter metadata session-manager"


class PipeWire(SoundServer):
    """As on a desktop, PortAudio's default device is PipeWire's own ALSA plugin."""

    NAME, NEEDS = "PipeWire", f"{PACKAGES} {PIPEWIRE_PACKAGES}"

    @staticmethod
    def is_installed():
        programs = all(map(shutil.which, ("pipewire", "pipewire-pulse", "wireplumber")))
        return bool(SoundServer.is_installed() and programs and _alsa_plugin("pipewire"))

    def _start_daemons(self):
        folder = self.folder
        self.env["PULSE_SERVER"] = f"unix:{folder}/pulse/native"
        (folder / "alsa.conf").write_text(
            f'pcm_type.pipewire.lib "{_alsa_plugin("pipewire")}"\n'
            "pcm.default.type pipewire\npcm.pulse.type pulse\n"
        )
        modules = (f"{{ name = libpipewire-module-{name} }}" for name in _WIREPLUMBER_MODULES.split())
        (folder / "wireplumber.conf").write_text(_WIREPLUMBER % " ".join(modules))
        self.process = self._daemon("pipewire")
        ask = ["pw-cli", "info", "0"]
        wait_until(lambda: self._is_alive() and subprocess.run(ask, env=self.env, capture_output=True).stdout)
        self._daemon("wireplumber", "--config-file", folder / "wireplumber.conf")
        self._daemon("pipewire-pulse")
        wait_until(self._answers)
        self.plug("headphones", self.ears, "sink_properties=device.description=Headphones")
        self.plug("air", properties="channel_map=mono")
        source = "source_name=microphone master=air.monitor source_properties=device.description=Microphone"
        self.pactl("load-module", "module-remap-source", f"{source} channels=1 channel_map=mono")
        self.choose("sink", "headphones")
        self.choose("source", "microphone")
