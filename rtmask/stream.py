"""Masking arrays: whole, or block by block."""

import functools
from typing import Any, Unpack

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from rtmask.dsp.blocks import run_array
from rtmask.engine import Engine
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import array_type
from rtmask.options import MAX_CHANNELS, Keywords, Options, checked_rate

SAMPLE_TYPES = tuple(map(np.dtype, ("float32", "float64", "int16", "int32")))


def checked_audio(audio: ArrayLike) -> NDArray[Any]:
    """`audio` as an array of shape (samples,) or (samples, channels), or a ValueError that names the fix."""
    array = np.asarray(audio)
    if array.dtype.kind != "f" and array.dtype.newbyteorder("=") not in SAMPLE_TYPES:
        raise ValueError(
            f"audio must be floats at full scale 1.0, int16 or int32, not {array.dtype}: convert it"
        )
    if array.ndim not in (1, 2):
        raise ValueError(f"audio must have the shape (samples,) or (samples, channels), not {array.shape}")
    if not 1 <= channels_of(array) <= MAX_CHANNELS:
        transposed = len(array) <= MAX_CHANNELS
        fix = (
            "it looks transposed, so pass audio.T"
            if transposed
            else f"the limit is 1 to {MAX_CHANNELS} channels"
        )
        raise ValueError(f"audio must have the shape (samples, channels), not {array.shape}: {fix}")
    return array


def channels_of(audio: NDArray[Any]) -> int:
    return audio.shape[1] if audio.ndim == 2 else 1


def as_floats(audio: NDArray[Any]) -> NDArray[np.float32]:
    """Checked audio as float32 at full scale 1.0."""
    if audio.dtype.kind == "f":
        return audio.astype(np.float32, copy=False)
    return np.multiply(audio, 2.0 ** (1 - 8 * audio.itemsize), dtype=np.float32)


def _working_type(dtype: np.dtype) -> np.dtype:
    """The type that the kernels take `dtype` in: native byte order, and float32 for unusual floats."""
    native = dtype.newbyteorder("=")
    return native if native in SAMPLE_TYPES else np.dtype(np.float32)


@functools.cache
def block_runner(dtype: np.dtype, dimensions: int) -> Any:
    arguments = types.intp, array_type(dtype, dimensions, readonly=True), array_type(dtype, dimensions)
    # The callers have checked the types, so numba's own look at them, a third of a short call, is skipped.
    return python_entry(run_array, *arguments).get_overload(arguments)


class Stream:
    """Masks audio block by block. The output does not depend on how the input is cut into blocks.

    `options` are those of `rtmask.options.Options`. A stream serves one thread at a time, releases the GIL
    while it works, and can be pickled in mid-run.

    >>> stream = Stream(16000)
    >>> out = stream.process(np.zeros(160, np.int16))
    """

    def __init__(self, rate: int, channels: int = 1, **options: Unpack[Keywords]) -> None:
        self._engine = Engine(rate, channels, Options(**options))
        self._adopt(np.dtype(np.float32), 1 if channels == 1 else 2)

    def _adopt(self, dtype: np.dtype, dimensions: int) -> None:
        """Take blocks of this kind from now on. Their kernel is found with the first of them."""
        self._dtype, self._dimensions = dtype, dimensions
        self._address = self._engine.address
        self._ready_dtype: np.dtype | None = None

    @property
    def rate(self) -> int:
        return self._engine.rate

    @property
    def channels(self) -> int:
        return self._engine.channels

    @property
    def delay(self) -> int:
        """How many samples late the output is."""
        return self._engine.delay_samples

    @property
    def speech_probability(self) -> float:
        """That someone speaks in the newest frame. Decide at 0.5."""
        return float(self._engine.state["voice_probability"])

    def process(self, block: ArrayLike) -> NDArray[Any]:
        """Mask any number of samples. Returns as many, of the same type and shape, `delay` samples late."""
        array = np.asarray(block, order="C")
        if (
            array.dtype is not self._ready_dtype
            or array.ndim != self._dimensions
            or (array.ndim == 2 and array.shape[1] != self._engine.channels)
        ):
            return self._process_new_kind(array)
        out = np.empty_like(array)
        self._run(self._address, array, out)
        return out

    def _process_new_kind(self, array: NDArray[Any]) -> NDArray[Any]:
        if channels_of(checked_audio(array)) != self.channels:
            transposed = array.ndim == 2 and len(array) == self.channels
            fix = (
                "it looks transposed, so pass block.T"
                if transposed
                else "set channels when making the Stream"
            )
            raise ValueError(
                f"block must have the shape (samples, {self.channels}), not {array.shape}: {fix}"
            )
        self._adopt(array.dtype, array.ndim)
        source = array.astype(_working_type(array.dtype), copy=False)
        self._run, self._ready_dtype = block_runner(source.dtype, source.ndim), source.dtype
        out = self.process(source).astype(array.dtype, copy=False)
        if source is not array:
            self._ready_dtype = None
        return out

    def flush(self) -> NDArray[Any]:
        """The last `delay` samples, of the last block's type. The stream is then ready for new audio."""
        tail = self.process(np.zeros((self.delay, self.channels)[: self._dimensions], self._dtype))
        self.reset()
        return tail

    def reset(self) -> None:
        """Forget all audio so far."""
        self._engine.reset()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._engine, self._dtype, self._dimensions

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        self._engine = saved[0]
        self._adopt(*saved[1:])


def enhance(audio: ArrayLike, rate: int, **options: Unpack[Keywords]) -> NDArray[Any]:
    """Turn down what is not speech. The result has the shape, type and timing of `audio`.

    `audio` is (samples,) or (samples, channels): floats at full scale 1.0, int16 or int32. `options` are
    those of `rtmask.options.Options`.
    """
    array = checked_audio(audio)
    settings = checked_rate(rate), channels_of(array), Options(**options)
    # Setting an engine up costs as much as masking 0.2 s. A user's model may change between calls.
    idle = _idle_engines(*settings) if options.get("model") is None else []
    try:
        engine = idle.pop()
    except IndexError:
        engine = Engine(*settings)
    source = np.ascontiguousarray(array, _working_type(array.dtype))
    run = block_runner(source.dtype, source.ndim)
    late = np.empty((len(source) + engine.delay_samples, *source.shape[1:]), source.dtype)
    run(engine.address, source, late)
    tail = late[len(source) :]
    run(engine.address, np.zeros(tail.shape, tail.dtype), tail)
    engine.reset()
    idle.append(engine)
    return late[engine.delay_samples :].astype(array.dtype, copy=False)


@functools.lru_cache(maxsize=4)
def _idle_engines(rate: int, channels: int, options: Options) -> list[Engine]:
    return []
