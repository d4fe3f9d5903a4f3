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
from rtmask.live.callback import RELAY, SIGNATURE, capture, render
from rtmask.live.drift import plan_follower
from rtmask.live.limiter import plan_limiter
from rtmask.live.ring import Ring
from rtmask.live.settings import HIGHEST_GAIN_DB, LOWEST_GAIN_DB, Settings
from rtmask.options import MAX_CHANNELS, Options

RING_SECONDS = 4  # How long the thread that feeds and drains the rings may be held up.
MICROPHONE_FADE_SECONDS = 0.3
FILE_FADE_SECONDS = 0.06  # A file's first sound should not be lost.

_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_ulong
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, _COUNT, _POINTER, _COUNT, _POINTER)


class Relay:
    """Carries audio from a microphone at `microphone_rate`, or else from what is written to `incoming`.

    The callbacks take `address` as their user data. Keep the relay alive until their streams are closed.
    """

    def __init__(
        self, engine: Engine, settings: Settings, sink_channels: int, microphone_rate: int | None = None
    ) -> None:
        self.engine, self.rate, self.microphone_rate = engine, engine.rate, microphone_rate
        self.sink_channels = sink_channels
        self.incoming = Ring(RING_SECONDS * (microphone_rate or self.rate), engine.channels)
        self.dry, self.heard = (Ring(RING_SECONDS * self.rate, engine.channels) for _ in range(2))
        self._memory = allocate(RELAY)
        self.address: int = self._memory.ctypes.data
        self.state: Any = self._memory[0]
        self.limiter, self.follower = self.state["limiter"], self.state["follower"]
        for name in ("engine", "incoming", "dry", "heard"):
            self.state[name] = getattr(self, name).address
        self.state["sink_channels"], self.state["from_microphone"] = (
            sink_channels,
            microphone_rate is not None,
        )
        self.state["sink_order"] = np.arange(MAX_CHANNELS) % engine.channels  # Mono reaches both ears.
        fade_seconds = MICROPHONE_FADE_SECONDS if microphone_rate else FILE_FADE_SECONDS
        plan_limiter(self.limiter, self.rate, settings.gain_db, settings.ceiling_db, fade_seconds)
        if microphone_rate:
            plan_follower(self.follower, microphone_rate, self.rate, settings.buffer_ms / 1000)
        self.gain_db = settings.gain_db

    def set_gain(self, decibels: float) -> None:
        """Glide to this volume, as far as the limits allow."""
        self.gain_db = min(max(decibels, LOWEST_GAIN_DB), HIGHEST_GAIN_DB)
        self.limiter["volume"] = 10 ** (self.gain_db / 20)

    @property
    def dropouts(self) -> int:
        tallies = self.state["captured"], self.state["rendered"]
        return int(sum(tally["dropouts"] for tally in tallies) + self.follower["breaks"])

    def capture(self, block: NDArray[np.float32], flags: int = 0) -> None:
        """Call the microphone's callback as a device would."""
        source = np.ascontiguousarray(block, np.float32)
        _callable(capture)(source.ctypes.data, None, len(source), None, flags, self.address)

    def render(self, frames: int, flags: int = 0) -> NDArray[np.float32]:
        """Call the headphones' callback as a device would."""
        sink = np.empty((frames, self.sink_channels), np.float32)
        _callable(render)(None, sink.ctypes.data, frames, None, flags, self.address)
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
    callback, arguments = _callable(render), (None, sink.ctypes.data, frames, None, 0, relay.address)
    if channels == 1:
        relay.render(frames)  # Sets the follower's margin.
    relay.state["running"] = True
    for call in range(calls):
        relay.incoming.write(blocks[call % len(blocks)].repeat(channels, axis=1))
        start = time.perf_counter()
        callback(*arguments)
        seconds[call] = time.perf_counter() - start
    return seconds
