"""From a microphone to headphones, or to other programs."""

import contextlib
from collections.abc import Callable, Iterator

from rtmask.engine import Engine
from rtmask.live import virtual_mic
from rtmask.live.buffer import SIZES_MS
from rtmask.live.devices import Device, find_device, list_devices
from rtmask.live.howl import HowlGuard
from rtmask.live.relay import Relay
from rtmask.live.session import Session
from rtmask.live.settings import Settings
from rtmask.options import Options

# PortAudio calls 44.1 kHz the own rate of any ALSA device that takes it. PipeWire would then resample.
ALSA_RATE_HZ = 48_000
SILENCE_HINT_SECONDS = 2
HOWL_NOTICE = (
    "Muted: feedback. The output leaks back into the microphone and howls. Use headphones or turn it down, "
    "then press m or start again."
)
SILENCE_NOTICE = (
    "The microphone delivers only zeros. Is it muted, or the wrong device? On macOS and Windows, allow this "
    "terminal to use the microphone in the privacy settings."
)
SOUND_NOTICE = "The microphone delivers sound now."


class LiveSession(Session):
    EARS = 2

    def __init__(
        self, microphone: Device, output: Device, rate: int | None, settings: Settings, options: Options
    ) -> None:
        ears = min(output.max_channels, self.EARS)
        rate = output.choose_rate(rate or (ALSA_RATE_HZ if output.host == "ALSA" else None), ears)
        relay = Relay(Engine(rate, 1, options), settings, ears, microphone.choose_rate(rate, 1))
        super().__init__(relay, settings, output, microphone)
        self._guard = HowlGuard(relay)
        self._awaiting_sound, self._hinted = True, False

    def tend(self) -> None:
        relay = self.relay
        if not relay.limiter["muted"] and self._guard.howling():
            relay.limiter["muted"] = True
            self.notices.put(HOWL_NOTICE)
        if self._awaiting_sound and relay.dry.written > SILENCE_HINT_SECONDS * relay.rate:
            self._awaiting_sound = not relay.dry.latest(SILENCE_HINT_SECONDS * relay.rate).any()
            if self._awaiting_sound != self._hinted:
                self._hinted = self._awaiting_sound
                self.notices.put(SILENCE_NOTICE if self._hinted else SOUND_NOTICE)


class VirtualMicSession(LiveSession):
    EARS = 1  # PipeWire would add two channels up, to 3 dB more.
    LEAST_BUFFER_MS = SIZES_MS[2]  # The program that listens would have to keep up with shorter blocks too.
    plug_in: Callable[[], None]

    def prepare(self) -> None:
        source, sink = self.routes["input"], self.routes["output"]
        # Choosing a new default device, such as the virtual microphone itself, can move these streams too.
        sink.allows = lambda name: name == virtual_mic.SINK
        source.allows = lambda name: name not in virtual_mic.OWN_SOURCES
        if not (sink.device and sink.allows(sink.device.name)):
            raise OSError("the sound server did not connect the output to the virtual microphone")
        if source.device and not source.allows(source.device.name):
            raise OSError("the virtual microphone would listen to itself. Choose a real one with --input")
        self.plug_in()
        self.notices.put(f"In the other program, choose the microphone '{virtual_mic.DESCRIPTION}'.")


@contextlib.contextmanager
def live_session(
    microphone: str | None, rate: int | None, settings: Settings, options: Options, *, virtual: bool = False
) -> Iterator[Session]:
    """A session that is ready to run. With `virtual`, its output is a virtual microphone."""
    if not virtual:
        devices = find_device("input", microphone), find_device("output", settings.output)
        yield LiveSession(*devices, rate, settings, options)
        return
    if settings.output is not None:
        raise ValueError("--virtual-mic is itself the output: leave out --output")
    with virtual_mic.virtual_microphone() as plug_in:
        if virtual_mic.DEVICE not in (device.name for device in list_devices("output")):
            raise OSError(
                "--virtual-mic needs ALSA's pulse plugin. On Debian or Ubuntu, install libasound2-plugins"
            )
        devices = (
            find_device("input", microphone or virtual_mic.DEVICE),
            find_device("output", virtual_mic.DEVICE),
        )
        session = VirtualMicSession(*devices, rate or virtual_mic.RATE_HZ, settings, options)
        session.plug_in = plug_in
        yield session
