"""The Python handle on the callbacks: their memory, their controls and their meters. It knows no device."""

import ctypes
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.engine import Engine
from rtmask.kernels.jit import c_entry
from rtmask.kernels.memory import allocate
from rtmask.live.buffer import BLOCK_SHARE, MARGIN_SHARE, SIZES_MS
from rtmask.live.callback import LINK, RELAY, SIGNATURE, capture, render
from rtmask.live.drift import plan_follower
from rtmask.live.handover import FADING_IN, PLAYING, REPEATING, plan_turn
from rtmask.live.limiter import plan_limiter
from rtmask.live.ring import Ring
from rtmask.live.settings import HIGHEST_GAIN_DB, LOWEST_GAIN_DB, Settings
from rtmask.live.tally import TIMES
from rtmask.options import MAX_CHANNELS, Options

RING_SECONDS = 4  # How long the thread that feeds and drains the rings may be held up.
MICROPHONE_FADE_SECONDS = 0.3
FILE_FADE_SECONDS = 0.06  # A file's first sound should not be lost.

_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_ulong
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, _COUNT, _POINTER, _COUNT, _POINTER)


class Relay:
    """Carries audio from a microphone at `microphone_rate`, or else from what is written to `link.incoming`.

    Its `link` has the sound first. Keep a link alive until its streams are closed.
    """

    def __init__(
        self, engine: Engine, settings: Settings, sink_channels: int, microphone_rate: int | None = None
    ) -> None:
        self.engine, self.rate, self.microphone_rate = engine, engine.rate, microphone_rate
        self.sink_channels = sink_channels
        self.dry, self.heard = (Ring(RING_SECONDS * self.rate, engine.channels) for _ in range(2))
        self._memory = allocate(RELAY)
        self.address: int = self._memory.ctypes.data
        self.state: Any = self._memory[0]
        self.limiter = self.state["limiter"]
        for name in ("engine", "dry", "heard"):
            self.state[name] = getattr(self, name).address
        self.state["sink_channels"], self.state["from_microphone"] = (
            sink_channels,
            microphone_rate is not None,
        )
        self.state["sink_order"] = np.arange(MAX_CHANNELS) % engine.channels  # Mono reaches both ears.
        fade_seconds = MICROPHONE_FADE_SECONDS if microphone_rate else FILE_FADE_SECONDS
        plan_limiter(self.limiter, self.rate, settings.gain_db, settings.ceiling_db, fade_seconds)
        self.gain_db = settings.gain_db
        self.link = Link(self, settings.buffer_ms or SIZES_MS[0])
        self.link.take_turn()

    def set_gain(self, decibels: float) -> None:
        """Glide to this volume, as far as the limits allow."""
        self.gain_db = min(max(decibels, LOWEST_GAIN_DB), HIGHEST_GAIN_DB)
        self.limiter["volume"] = 10 ** (self.gain_db / 20)


class Link:
    """The memory of one pair of streams. The callbacks take `address` as user data."""

    def __init__(self, relay: Relay, buffer_ms: float) -> None:
        self.buffer_ms, self._relay = buffer_ms, relay
        input_rate = relay.microphone_rate or relay.rate
        self.incoming = Ring(RING_SECONDS * input_rate, relay.engine.channels)
        self._memory = allocate(LINK)
        self.address: int = self._memory.ctypes.data
        self.state: Any = self._memory[0]
        self.captured, self.rendered = self.state["captured"], self.state["rendered"]
        self.follower, self.turn = self.state["follower"], self.state["turn"]
        self.state["relay"], self.state["incoming"] = relay.address, self.incoming.address
        self.captured["rate"], self.rendered["rate"] = input_rate, relay.rate
        plan_turn(self.turn, relay.rate)
        if relay.microphone_rate:
            plan_follower(self.follower, input_rate, relay.rate, MARGIN_SHARE * buffer_ms / 1000)

    def take_turn(self, *, fading_in: bool = False) -> None:
        """Have the sound at once, while the relay is not running."""
        self.turn["stage"], self.turn["done_frames"] = FADING_IN if fading_in else PLAYING, 0

    def hand_over(self, successor: "Link") -> None:
        """Start to pass the sound on. This link plays until the other's longer buffer has filled."""
        ahead_seconds = successor.rendered["device_seconds"] + successor.buffer_ms / 1000
        repeated_seconds = max(0, ahead_seconds - self.rendered["device_seconds"])
        self.turn["stage_frames"][REPEATING] = min(repeated_seconds, RING_SECONDS / 4) * self.turn["rate"]
        self.turn["successor"] = successor._memory["turn"].ctypes.data

    @property
    def dropouts(self) -> int:
        return int(self.captured["dropouts"] + self.rendered["dropouts"] + self.follower["breaks"])

    def worst_lateness_ms(self) -> float:
        """Of either callback, since this was last called."""
        # PulseAudio hands over the microphone's blocks up to three at a time, however calm the computer is.
        input_seconds = self.captured["worst_late_seconds"] - 2 * BLOCK_SHARE * self.buffer_ms / 1000
        worst_seconds = max(input_seconds, self.rendered["worst_late_seconds"])
        self.captured["worst_late_seconds"] = self.rendered["worst_late_seconds"] = 0
        return float(1000 * worst_seconds)

    def forget_lateness(self) -> None:
        for tally in self.captured, self.rendered:
            tally["late_seconds"] = tally["worst_late_seconds"] = 0

    @property
    def input_delay_seconds(self) -> float:
        """From the microphone to the engine."""
        # The device's delay is that of a block's oldest sample, and the ring's counts from the newest.
        ring_samples = self.follower["waiting_samples"] - self.follower["largest_block"]
        return float(self.captured["device_seconds"] + ring_samples / self.captured["rate"])

    def capture(self, block: NDArray[np.float32], flags: int = 0, now: float = 0) -> None:
        """Call the microphone's callback as a device would."""
        source, times = np.ascontiguousarray(block, np.float32), (ctypes.c_double * 3)(now, now, now)
        _callable(capture)(source.ctypes.data, None, len(source), times, flags, self.address)

    def render(
        self, frames: int, flags: int = 0, now: float = 0, ahead_seconds: float = 0
    ) -> NDArray[np.float32]:
        """Call the headphones' callback as a device would."""
        sink = np.empty((frames, self._relay.sink_channels), np.float32)
        times = (ctypes.c_double * 3)(now, now, now + ahead_seconds)
        _callable(render)(None, sink.ctypes.data, frames, times, flags, self.address)
        return sink


def address_of(callback: Callable[..., int]) -> int:
    return c_entry(callback, SIGNATURE)


@functools.cache
def _callable(callback: Callable[..., int]) -> Any:
    return _CALLBACK(address_of(callback))


def time_callback(
    rate: int, channels: int, options: Options, *, calls: int = 2000, frames: int | None = None
) -> NDArray[np.float64]:
    """The seconds that each call of the headphones' callback takes, without a device, on the demo sample.

    A call asks for `frames` frames, by default one hop. Mono takes the path of `live`, and more channels that
    of `play`. The times include about a microsecond for the call from Python.
    """
    import soxr

    from rtmask.files.demo import noisy_sample

    engine = Engine(rate, channels, options)
    frames = frames or engine.hop_samples
    relay = Relay(engine, Settings(), max(channels, 2), rate if channels == 1 else None)
    audio = soxr.resample(*noisy_sample(), rate)[:, 0]
    blocks = audio[: len(audio) // frames * frames].reshape(-1, frames, 1)
    sink, seconds = np.empty((frames, relay.sink_channels), np.float32), np.empty(calls)
    link, times = relay.link, allocate(TIMES)
    callback, arguments = (
        _callable(render),
        (None, sink.ctypes.data, frames, times.ctypes.data, 0, link.address),
    )
    if channels == 1:
        link.render(frames)  # Sets the follower's margin.
    relay.state["running"] = link.state["settled"] = True
    for call in range(calls):
        link.incoming.write(blocks[call % len(blocks)].repeat(channels, axis=1))
        start = time.perf_counter()
        callback(*arguments)
        seconds[call] = time.perf_counter() - start
    return seconds
