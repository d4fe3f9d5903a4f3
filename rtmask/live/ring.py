"""Audio on its way between threads. One thread writes, and nobody locks or waits."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from rtmask.kernels.jit import kernel, python_entry
from rtmask.kernels.memory import Floats, Record, allocate, fence, floats_at, layout, record_at

RING = layout(samples="i8", length="i8", channels="i8", written="i8")


@kernel
def push(ring: Record, source: Floats, frames: int) -> None:
    samples, last = floats_at(ring.samples), ring.length * ring.channels
    first = ring.written * ring.channels % last
    before_wrap = min(frames * ring.channels, last - first)
    for n in range(before_wrap):
        samples[first + n] = source[n]
    for n in range(before_wrap, frames * ring.channels):
        samples[n - before_wrap] = source[n]
    fence()  # A reader must see the samples before the count.
    ring.written += frames


@kernel
def fetch(ring: Record, start: int, sink: Floats, frames: int) -> None:
    """Copy the frames from number `start` on. The caller has seen that they are written."""
    fence()
    samples, last = floats_at(ring.samples), ring.length * ring.channels
    first = start * ring.channels % last
    before_wrap = min(frames * ring.channels, last - first)
    for n in range(before_wrap):
        sink[n] = samples[first + n]
    for n in range(before_wrap, frames * ring.channels):
        sink[n] = samples[n - before_wrap]


class Ring:
    """The last `length` frames of a stream, which starts after endless silence. Kernels take `address`."""

    def __init__(self, length: int, channels: int) -> None:
        self.length = length
        self._samples = np.empty((length, channels), np.float32)
        self._samples.fill(0)  # Touches every page now, so that the callback does not have to.
        self._record: Any = allocate(RING)
        self._record[0] = (self._samples.ctypes.data, length, channels, 0)
        self.address: int = self._record.ctypes.data

    @property
    def written(self) -> int:
        return int(self._record["written"][0])

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        return self._samples.take(np.arange(start, stop) % self.length, axis=0)

    def latest(self, frames: int) -> NDArray[np.float32]:
        stop = self.written
        return self.read(stop - frames, stop)

    def write(self, block: NDArray[np.float32]) -> None:
        """Append at most `length` frames."""
        source = np.ascontiguousarray(block, np.float32)
        python_entry(_push_block, types.intp, types.intp, types.intp)(
            self.address, source.ctypes.data, len(source)
        )


def _push_block(ring_address: int, source_address: int, frames: int) -> None:
    push(record_at(ring_address, RING), floats_at(source_address), frames)
