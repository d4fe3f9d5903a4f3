"""Sound devices, through PortAudio."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from rtmask.options import HIGHEST_RATE_HZ, LOWEST_RATE_HZ

Kind = Literal["input", "output"]

COMMON_RATES_HZ = (48_000, 44_100, 32_000, 16_000, 8_000)
STARTING_SECONDS = 0.2  # A new stream's first calls are irregular, and now and then it dies.
STALLED_SECONDS = 3
WASAPI, CORE_AUDIO, JACK = "Windows WASAPI", "Core Audio", "JACK Audio Connection Kit"
# These know a device by its place in a list that shifts, or stand for whichever is the default.
SHIFTING_HOSTS = ("MME", "Windows DirectSound")
# On these a new stream leads where the old one did. JACK's would lose the user's connections.
ADAPTING_HOSTS = ("ALSA", CORE_AUDIO, WASAPI)


class NoDeviceError(OSError):
    """There is nothing to play on, or to listen with."""


class StartError(OSError):
    def __init__(self, device: "Device", reason: str) -> None:
        super().__init__(f"cannot start the {device.kind} device {device.name!r}: {reason}")
        self.kind = device.kind


class StallError(StartError):
    """The device opened, and then did not run."""


def portaudio() -> Any:
    """The sounddevice module. It is imported late, so that file commands work without PortAudio."""
    try:
        import sounddevice
    except (
        Exception
    ) as error:  # An OSError for a missing library, or its own error for one that cannot start.
        raise NoDeviceError(
            f"sound devices need PortAudio ({error}). On Debian or Ubuntu: sudo apt install libportaudio2. "
            "On Fedora: sudo dnf install portaudio"
        ) from None
    return sounddevice


@dataclass(frozen=True)
class Device:
    kind: Kind
    index: int
    name: str
    host: str
    max_channels: int
    default_rate: int
    least_latency_seconds: float

    def _parameters(self, rate: int, channels: int) -> dict[str, Any]:
        parameters = {"device": self.index, "samplerate": rate, "channels": channels, "dtype": "float32"}
        if self.host == WASAPI:  # Or it takes only the mixer's own rate and channels.
            parameters["extra_settings"] = portaudio().WasapiSettings(auto_convert=True)
        return parameters

    def _latency_seconds(self, buffer_ms: float) -> float:
        """What to ask PortAudio for."""
        if self.host == CORE_AUDIO:
            # It takes off the hardware's own delay and makes one block of the rest, where others make four.
            return self.least_latency_seconds + buffer_ms / 2000
        return buffer_ms / 1000

    def shares_clock(self, other: "Device") -> bool:
        """A sound server's device does not count: one stream through it could not be held to two routes."""
        is_hardware = self.host == CORE_AUDIO or (self.host == "ALSA" and "(hw:" in self.name)
        return self.host == other.host and (self.host == JACK or (is_hardware and self.index == other.index))

    def accepts(self, rate: int, channels: int) -> bool:
        try:
            getattr(portaudio(), f"check_{self.kind}_settings")(**self._parameters(rate, channels))
        except portaudio().PortAudioError:
            return False
        return True

    def choose_rate(self, wanted: int | None, channels: int) -> int:
        """`wanted` if the device takes it, or else a rate that it does."""
        for rate in (wanted, self.default_rate, *COMMON_RATES_HZ):
            if rate and LOWEST_RATE_HZ <= rate <= HIGHEST_RATE_HZ and self.accepts(rate, channels):
                return rate
        raise OSError(f"cannot open the {self.kind} device {self.name!r} at any usual rate. Is it in use?")


def list_devices(kind: Kind) -> list[Device]:
    hosts = [host["name"] for host in portaudio().query_hostapis()]
    return [
        Device(
            kind,
            info["index"],
            info["name"],
            hosts[info["hostapi"]],
            channels,
            round(info["default_samplerate"]),
            info[f"default_low_{kind}_latency"],
        )
        for info in portaudio().query_devices()
        if (channels := info[f"max_{kind}_channels"])
    ]


def default_index(kind: Kind) -> int:
    """On Windows, PortAudio's own is MME's, which is slow and follows the default to the loudspeakers."""
    for host in portaudio().query_hostapis():
        if host["name"] == WASAPI and (index := host[f"default_{kind}_device"]) >= 0:
            return int(index)
    return int(portaudio().default.device[kind])


def find_device(kind: Kind, query: str | None) -> Device:
    """The device with this index, or this in its name. None stands for the system's default."""
    devices = list_devices(kind)
    if not devices:
        raise NoDeviceError(f"found no sound {kind} device. Plug one in, or use 'rtmask process' on files")
    if query is None:
        return next((device for device in devices if device.index == default_index(kind)), devices[0])
    if query.isdecimal():
        matches = [device for device in devices if device.index == int(query)]
    else:
        matches = [device for device in devices if query.casefold() in device.name.casefold()]
        matches = [device for device in matches if query.casefold() == device.name.casefold()] or matches
        # Windows lists each device once for every host API.
        usual_host = find_device(kind, None).host
        matches = [device for device in matches if device.host == usual_host] or matches
    if len(matches) != 1:
        choices = ", ".join(f"{device.index} ({device.name})" for device in matches or devices)
        raise ValueError(
            f"{'more than one' if matches else 'no'} {kind} device matches {query!r}. Choose from {choices}"
        )
    return matches[0]


class Port:
    """A stream that runs a C callback on one device, or duplex with a mono `microphone` on its clock.

    `tally` is the record in which the callback counts its frames.
    """

    def __init__(
        self,
        device: Device,
        rate: int,
        channels: int,
        buffer_ms: float,
        callback: int,
        user_data: int,
        tally: Any,
        microphone: Device | None = None,
    ) -> None:
        self.device, self.rate, self._tally = device, rate, tally
        pointer = portaudio()._ffi.cast
        self._arguments = device._parameters(rate, channels) | {
            "callback": pointer("void *", callback),
            "userdata": pointer("void *", user_data),
            "latency": device._latency_seconds(buffer_ms),
            "blocksize": 0,  # A fixed size makes PortAudio repeat stale samples now and then.
        }
        self._kind = "duplex" if microphone else device.kind
        if microphone:
            self._arguments |= {"device": (microphone.index, device.index), "channels": (1, channels)}
        self._stream: Any = None
        self._seen_frames, self._steady_frames, self._stalled_seconds = 0, 0, 0.0
        self.latency_seconds, self.cpu_load = 0.0, 0.0

    def start(self) -> None:
        self._stalled_seconds, self._steady_frames = 0.0, self._tally["frames"] + STARTING_SECONDS * self.rate
        try:
            # sounddevice offers this class to libraries whose callback is a C function.
            self._stream = portaudio()._StreamBase(self._kind, **self._arguments)
            self._stream.start()
        except portaudio().PortAudioError as error:
            raise StartError(self.device, str(error.args[0]).rpartition(": ")[2]) from None
        self.latency_seconds = self._stream.latency[1] if self._kind == "duplex" else self._stream.latency

    def wait_until_steady(self) -> None:
        while self._alive(0.01):
            if self._tally["frames"] >= self._steady_frames:
                return
            time.sleep(0.01)
        raise StallError(self.device, "it stopped at once")

    def _alive(self, elapsed_seconds: float) -> bool:
        frames = int(self._tally["frames"])
        self._stalled_seconds = self._stalled_seconds + elapsed_seconds if frames == self._seen_frames else 0
        self._seen_frames = frames
        return bool(self._stream.active) and self._stalled_seconds < STALLED_SECONDS

    def runs(self, elapsed_seconds: float) -> bool:
        """Call this regularly."""
        if alive := self._alive(elapsed_seconds):
            self.cpu_load = self._stream.cpu_load
        return alive

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None
