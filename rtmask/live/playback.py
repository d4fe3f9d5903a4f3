"""From a file to headphones. It is read a few seconds ahead, at a rate and layout that the device takes."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

from rtmask.engine import Engine
from rtmask.files.source import Source
from rtmask.live.devices import Device, find_device
from rtmask.live.relay import Relay
from rtmask.live.session import Session
from rtmask.live.settings import Settings
from rtmask.options import Options, checked_channels, checked_rate
from rtmask.stream import as_floats

SURROUND_CHANNELS = (6, 8)  # 5.1 and 7.1
ALSA_ORDER = (0, 1, 4, 5, 2, 3, 6, 7)  # It puts the rear pair before the centre and the subwoofer.
FOLD_WEIGHT = 0.5**0.5


def routing(channels: int, device_channels: int) -> NDArray[np.float32]:
    """The (file channel, played channel) weights. No channel is left out."""
    if channels <= device_channels:
        return np.eye(channels, dtype=np.float32)
    weights = np.ones((channels, 1))
    if device_channels == 2:
        weights = np.concatenate([np.eye(2), np.full((channels - 2, 2), FOLD_WEIGHT)])
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _device_channels(device: Device, channels: int) -> int:
    surround = channels in SURROUND_CHANNELS and device.accepts(device.default_rate, channels)
    return channels if surround else min(device.max_channels, 2)


def converted_blocks(
    source: Source, weights: NDArray[np.float32], rate: int
) -> Iterator[NDArray[np.float32]]:
    blocks = (np.nan_to_num(as_floats(block), posinf=0, neginf=0) @ weights for block in source.blocks())
    if rate == source.rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(source.rate, rate, weights.shape[1])
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty((0, weights.shape[1]), np.float32), last=True)


class FileSession(Session):
    def __init__(self, source: Source, settings: Settings, options: Options) -> None:
        checked_rate(source.rate)
        device = find_device("output", settings.output)
        channels = _device_channels(device, checked_channels(source.channels))
        rate, weights = (
            device.choose_rate(source.rate, channels),
            routing(source.channels, channels),
        )
        super().__init__(Relay(Engine(rate, weights.shape[1], options), settings, channels), settings, device)
        if device.host == "ALSA" and channels in SURROUND_CHANNELS:
            self.relay.state["sink_order"][:channels] = ALSA_ORDER[:channels]
        self._blocks = converted_blocks(source, weights, rate)
        self._block = np.empty((0, weights.shape[1]), np.float32)

    def prepare(self) -> None:
        self.tend()

    def tend(self) -> None:
        ring, state = self.relay.link.incoming, self.relay.state
        room = ring.length - (ring.written - state["file_position"])
        while room > 0 and self.last_frame is None:
            if len(self._block):
                part, self._block = self._block[:room], self._block[room:]
                ring.write(part)
                room -= len(part)
                continue
            try:
                self._block = next(self._blocks)
            except (StopIteration, ValueError) as end:
                if isinstance(end, ValueError):  # What came before the damage is played first.
                    self.error = end
                state["file_ended"] = True
                self.last_frame = int(ring.written + state["late_frames"] + self.relay.engine.delay_samples)
