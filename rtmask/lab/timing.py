"""What an estimator costs on this computer."""

import time
import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soxr

from rtmask.files.demo import noisy_sample
from rtmask.live.relay import time_callback
from rtmask.options import Options
from rtmask.stream import Stream, enhance

CALLBACK_CALLS = 10_000


class Timing(NamedTuple):
    array_cost: float  # CPU seconds for each second of audio, through `enhance`.
    block_cost: float  # The same, in 10 ms blocks through a `Stream`.
    median_call_s: float  # Of the sound-card callback, for one hop.
    slow_call_s: float  # Its 99.9th percentile.
    hop_s: float


def _cpu_seconds(work: Callable[[], object]) -> float:
    work()
    calls, seconds = timeit.Timer(work, timer=time.process_time).autorange()
    return seconds / calls


def time_estimator(rate: int, channels: int, options: Options) -> Timing:
    audio = soxr.resample(*noisy_sample(), rate).repeat(channels, axis=1)
    stream, seconds = Stream(rate, channels, **vars(options)), len(audio) / rate
    blocks = np.split(audio, range(rate // 100, len(audio), rate // 100))
    calls = time_callback(rate, channels, options, calls=CALLBACK_CALLS)
    return Timing(
        _cpu_seconds(lambda: enhance(audio, rate, **vars(options))) / seconds,
        _cpu_seconds(lambda: [stream.process(block) for block in blocks]) / seconds,
        float(np.median(calls)),
        float(np.percentile(calls, 99.9)),
        options.delay_ms / 2000,
    )
