"""Masking arrays: whole, or block by block."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, Unpack

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from rtmask.dsp.state import STATE
from rtmask.engine import Engine
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import array_type
from rtmask.options import MAX_CHANNELS, Keywords, Options, checked_rate
from rtmask.sealing import seal, unseal
from rtmask.turns import run_following

_SAMPLE_TYPES = tuple(map(np.dtype, ("float32", "float64", "int16", "int32")))
_PIECE = 2**15  # The most values for one call of a kernel: 4 s of one channel at the lowest rate.
_BUSY = "another thread is using this Stream: give each thread its own, or take turns with a lock"


def _checked_samples(audio: ArrayLike) -> NDArray[Any]:
    if isinstance(audio, bytes | bytearray):
        raise ValueError(
            "audio must be an array, not bytes: for 16-bit PCM, pass np.frombuffer(data, np.int16), "
            "with .reshape(-1, channels) if there are several"
        )
    array = np.asarray(audio)
    if array.dtype.kind != "f" and array.dtype.newbyteorder("=") not in _SAMPLE_TYPES:
        raise ValueError(
            f"audio must be floats at full scale 1.0, int16 or int32, not {array.dtype}: convert it"
        )
    if array.ndim not in (1, 2):
        raise ValueError(f"audio must have the shape (samples,) or (samples, channels), not {array.shape}")
    return array


def checked_audio(audio: ArrayLike) -> NDArray[Any]:
    """`audio` as an array of shape (samples,) or (samples, channels), or a ValueError that names the fix."""
    array = _checked_samples(audio)
    if not 1 <= channels_of(array) <= MAX_CHANNELS:
        fix = f"the limit is 1 to {MAX_CHANNELS} channels"
        if len(array) == 1:
            fix = "pass audio.reshape(-1, channels), whether it is one channel or a packed frame of several"
        elif len(array) <= MAX_CHANNELS:
            fix = "it looks transposed, so pass audio.T"
        raise ValueError(f"audio must have the shape (samples, channels), not {array.shape}: {fix}")
    return array


def channels_of(audio: NDArray[Any]) -> int:
    return audio.shape[1] if audio.ndim == 2 else 1


def as_floats(audio: NDArray[Any]) -> NDArray[np.float32]:
    """Checked audio as float32 at full scale 1.0."""
    if audio.dtype.kind == "f":
        return audio.astype(np.float32, copy=False)
    return np.multiply(audio, 2.0 ** (1 - 8 * audio.itemsize), dtype=np.float32)


def strongest_channel(audio: NDArray[np.float32]) -> int:
    """Of (samples, channels), the one with the most energy. A down-mix could cancel."""
    return int(np.einsum("nc,nc->c", audio, audio, dtype=float).argmax())


def aligned(
    process: Callable[[NDArray[Any]], NDArray[Any]], delay: int, blocks: Iterable[NDArray[Any]]
) -> Iterator[NDArray[Any]]:
    """`blocks` through `process`, without its delay: as many samples as went in, at the same times."""
    early = delay
    for block in blocks:
        yield process(block)[early:]
        early = max(early - len(block), 0)
    if early < delay:
        yield process(np.zeros((delay, *block.shape[1:]), block.dtype))[early:]


def working_type(dtype: np.dtype) -> np.dtype:
    """The type that the kernels take `dtype` in: native byte order, and float32 for unusual floats."""
    native = dtype.newbyteorder("=")
    return native if native in _SAMPLE_TYPES else np.dtype(np.float32)


@functools.cache
def block_runner(dtype: np.dtype) -> Any:
    """It takes an engine's `turn_address`, and a source and a sink that must be flat and contiguous."""
    arguments = types.intp, array_type(dtype, readonly=True), array_type(dtype)
    # The callers have checked the types, so numba's own look at them, a third of a short call, is skipped.
    return python_entry(run_following, *arguments).get_overload(arguments)


def run_in_pieces(engine: Engine, source: NDArray[Any], sink: NDArray[Any]) -> None:
    """Mask contiguous samples. Python sees Ctrl-C only between kernels."""
    run, source, sink = block_runner(source.dtype), source.ravel(), sink.ravel()
    while source.size > _PIECE:
        values = _PIECE - _PIECE % engine.channels
        run(engine.turn_address, source[:values], sink)
        source, sink = source[values:], sink[values:]
    run(engine.turn_address, source, sink)


def with_net(options: Keywords) -> Keywords:
    """`options` for an interface that is made for calls, where the default estimator is "net"."""
    is_named = options.get("estimator") is not None or options.get("model") is not None
    return options if is_named else options | {"estimator": "net"}


def _fix_for(shape: tuple[int, ...], channels: int) -> str:
    """What to do about a block that does not have a stream's channels."""
    if shape[:-1] == (1,) and channels == 1:
        return "pass block.reshape(-1, channels), and set channels when making the Stream if it packs several"
    if shape[:-1] == (channels,):
        return "it looks transposed, so pass block.T"
    if shape[:-1] in ((), (1,)) and shape[-1] % channels == 0:
        return f"if it is packed, pass block.reshape(-1, {channels}); else set channels in Stream()"
    return "set channels when making the Stream"


class Stream:
    """Masks audio block by block. The output does not depend on how the input is cut into blocks.

    `options` are those of `rtmask.options.Options`. Making a stream does all its compiling. It releases the
    GIL while it works, and can be copied or pickled in mid-run. It serves one thread at a time: a second gets
    a RuntimeError.

    >>> stream = Stream(16000)
    >>> out = stream.process(np.zeros(160, np.int16))
    """

    # Whoever uses the stream deletes `_idle` and puts it back. That is atomic, costs a fraction of a lock,
    # and leaves no moment at which Ctrl-C could keep it taken.
    __slots__ = (
        "__weakref__",
        "_address",
        "_dtype",
        "_engine",
        "_idle",
        "_quick_dtype",
        "_row",
        "_run",
        "_strides",
    )

    def __init__(self, rate: int, channels: int = 1, **options: Unpack[Keywords]) -> None:
        engine = Engine(rate, channels, Options(**options))
        self._hold(engine, np.dtype(np.float32), () if channels == 1 else (engine.channels,))

    def _hold(self, engine: Engine, dtype: np.dtype, row: tuple[int, ...]) -> None:
        if hasattr(self, "_engine"):  # A kernel may be running in the memory that this would free.
            raise RuntimeError("a Stream is set up only once: call reset(), or make a new one")
        for kind in _SAMPLE_TYPES:  # No block may have to wait for the compiler.
            block_runner(kind)
        self._engine, self._address = engine, engine.turn_address
        self._dtype, self._row = dtype, row  # The last block's type, and its shape after the first axis.
        self._quick_dtype: np.dtype | None = None  # Set while `_run` takes such a block as it is.
        self._idle = True

    def _alone(self, work: Callable[[], Any]) -> Any:
        try:
            del self._idle
        except AttributeError:
            raise RuntimeError(_BUSY) from None
        try:
            return work()
        finally:
            self._idle = True

    @property
    def rate(self) -> int:
        return self._engine.rate

    @property
    def channels(self) -> int:
        return self._engine.channels

    @property
    def max_attenuation(self) -> float:
        """The most that anything is turned down, in dB. It glides to a new value; None is the default."""
        return self._engine.max_attenuation_db

    @max_attenuation.setter
    def max_attenuation(self, decibels: float | None) -> None:
        self._engine.set_max_attenuation(Options(max_attenuation=decibels).max_attenuation)

    @property
    def bypass(self) -> bool:
        """While True, the output glides to the input itself. It keeps its delay, and keeps listening."""
        return self._engine.bypass

    @bypass.setter
    def bypass(self, bypass: bool) -> None:
        if bypass not in (False, True):
            raise ValueError(f"bypass must be True or False, not {bypass!r}")
        self._engine.set_bypass(bool(bypass))

    @property
    def delay(self) -> int:
        """How many samples late the output is."""
        return self._engine.delay_samples

    @property
    def speech_probability(self) -> float:
        """That someone speaks in the newest frame. Decide at 0.5."""
        return self._engine.voice_probability

    @property
    def speaking(self) -> bool:
        """Whether a turn is under way: `speech_probability`, with a start delay and a hangover."""
        return self._engine.speaking

    def process(self, block: ArrayLike) -> NDArray[Any]:
        """Mask any number of samples. Returns as many, of the same type and shape, `delay` samples late."""
        try:  # This is `_alone`, written out to save a call.
            del self._idle
        except AttributeError:
            raise RuntimeError(_BUSY) from None
        try:
            if type(block) is not np.ndarray:
                block = _checked_samples(block)
            out = block.copy()  # Contiguous, aligned and ours alone, and quicker to make than an empty array.
            # Its strides tell its dimensions and channels at one look.
            if out.dtype is self._quick_dtype and out.strides == self._strides and 0 < out.size <= _PIECE:
                flat = out.ravel() if self._row else out
                self._run(self._address, flat, flat)
                return out
            return self._process_any(out)
        finally:
            self._idle = True

    def _process_any(self, block: NDArray[Any]) -> NDArray[Any]:
        """Mask a block of our own, in place if the kernels take its type."""
        if channels_of(_checked_samples(block)) != self.channels:
            wanted, fix = f"(samples, {self.channels})", _fix_for(block.shape, self.channels)
            raise ValueError(f"block must have the shape {wanted}, not {block.shape}: {fix}")
        samples = block.astype(working_type(block.dtype), copy=False)
        self._dtype, self._row, self._quick_dtype = block.dtype, block.shape[1:], None
        if samples is block and block.size:
            self._run, self._strides = block_runner(block.dtype), block.strides
            self._quick_dtype = block.dtype
        run_in_pieces(self._engine, samples, samples)
        return samples.astype(block.dtype, copy=False)

    def flush(self) -> NDArray[Any]:
        """The last `delay` samples, of the last block's type. The stream is then ready for new audio."""
        return self._alone(self._flush)

    def _flush(self) -> NDArray[Any]:
        tail = self._process_any(np.zeros((self.delay, *self._row), self._dtype))
        self._engine.reset()
        return tail

    def reset(self) -> None:
        """Forget all audio so far."""
        self._alone(self._engine.reset)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        self._alone(lambda: twin._hold(copy.copy(self._engine), self._dtype, self._row))
        return twin

    def __getstate__(self) -> tuple[Any, ...]:
        return self._alone(lambda: seal((self._engine, self._dtype, self._row), repr(STATE)))

    def __setstate__(self, sealed: tuple[Any, ...]) -> None:
        self._hold(*unseal(sealed, repr(STATE)))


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
    source = np.ascontiguousarray(array, working_type(array.dtype))
    # This is `aligned` within one array. Copying its blocks out would cost up to a third more.
    late = np.empty((len(source) + engine.delay_samples, *source.shape[1:]), source.dtype)
    tail = late[len(source) :]
    run_in_pieces(engine, source, late)
    run_in_pieces(engine, np.zeros(tail.shape, tail.dtype), tail)
    engine.reset()
    idle.append(engine)
    return late[engine.delay_samples :].astype(array.dtype, copy=False)


@functools.lru_cache(maxsize=4)
def _idle_engines(rate: int, channels: int, options: Options) -> list[Engine]:
    return []
