"""One call's stream, for the frameworks of voice agents. Their event loop never waits for the compiler."""

import asyncio
import concurrent.futures
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.plan import frame_samples
from rtmask.engine import choose_model
from rtmask.estimators.interface import Estimator, Model
from rtmask.kernels.cache import compiling
from rtmask.options import LOWEST_RATE_HZ, Keywords, Options
from rtmask.stream import Stream, with_net

RECOGNISER_ATTENUATION_DB = 20  # With more, a recogniser makes more errors.
_POLL_S = 0.002


@functools.cache
def _preparation(estimator: Estimator) -> concurrent.futures.Future[Stream]:
    """Once a first stream exists, others take no compiler, whatever their rate and options."""
    worker = concurrent.futures.ThreadPoolExecutor(1, "rtmask")
    future = worker.submit(Stream, LOWEST_RATE_HZ, model=Model.blank(estimator))
    worker.shutdown(wait=False)
    return future


class Call:
    """Its options are checked at once and compiled for in a thread. Its stream fits the audio that comes."""

    def __init__(self, options: Keywords) -> None:
        self._stream: Stream | None = None
        self._bypass = False
        self._choose({"max_attenuation": RECOGNISER_ATTENUATION_DB} | options)

    def _choose(self, options: Any) -> None:
        if unknown := options.keys() - Keywords.__annotations__:
            raise ValueError(
                f"{min(unknown)!r} is not among the options: {', '.join(Keywords.__annotations__)}"
            )
        self.model = choose_model(Options(**with_net(options)))
        self._options, self._prepared = options, _preparation(self.model.estimator)
        self._is_stale = True

    def update(self, changes: Any) -> None:
        """`max_attenuation` glides. Other options start a new stream, as soon as that takes no wait."""
        changed = {name for name, value in changes.items() if self._options.get(name) != value}
        was_stale = self._is_stale
        self._choose(self._options | dict(changes))
        self._is_stale = was_stale or bool(changed - {"max_attenuation"})
        if self._stream:
            self._stream.max_attenuation = self._options["max_attenuation"]

    def set_bypass(self, bypass: bool) -> None:
        self._bypass = bool(bypass)
        if self._stream:
            self._stream.bypass = self._bypass

    def forget(self) -> None:
        self._stream = None

    def is_ready(self) -> bool:
        """It waits the moment that reading code from the cache takes, but not for a compilation."""
        while not self._prepared.done() and not compiling.is_set():
            concurrent.futures.wait([self._prepared], _POLL_S)
        return self._prepared.done()

    async def ready(self, timeout_s: float | None = None) -> None:
        """Let the event loop run until the code is there, or the time is up."""
        if not self._prepared.done():
            await asyncio.wait([asyncio.wrap_future(self._prepared)], timeout=timeout_s)

    @property
    def has_stream(self) -> bool:
        return self._stream is not None

    def stream(self, rate: int, channels: int) -> Stream:
        """The running stream, or a new one for other audio or options, which waits until ready."""
        stream = self._stream
        if (
            not stream
            or stream.rate != rate
            or stream.channels != channels
            or (self._is_stale and self.is_ready())
        ):
            self._prepared.result()
            stream = self._stream = Stream(rate, channels, **self._options | {"model": self.model})
            stream.bypass, self._is_stale = self._bypass, False
        return stream


def listen(stream: Stream, samples: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """The masked samples, and for each a confidence: `speech_probability` during a turn, and else 0."""
    step = frame_samples(stream.rate) // 2
    if len(samples) >= 2 * step:  # A short frame, the usual kind, takes one call.
        parts = [listen(stream, samples[start : start + step]) for start in range(0, len(samples), step)]
        masked, confidences = map(np.concatenate, zip(*parts, strict=True))
        return masked, confidences
    masked, confidences = stream.process(samples), np.empty(len(samples), np.float32)
    confidences.fill(stream.speech_probability if stream.speaking else 0)
    return masked, confidences
