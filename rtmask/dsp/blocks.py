"""Blocks of any length and sample type, in and out of the frame loop."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from rtmask.dsp.state import STATE
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Record, call, floats_at, record_at, row, skip

# Other samples count as zero: NaN, infinity, and those whose squares would overflow or be denormal.
SMALLEST_SAMPLE = np.float32(1e-15)
LARGEST_SAMPLE = np.float32(1e11)


def _to_float(sample: Any) -> Any:
    """A sample as float32 at full scale 1."""


def _from_float(value: Any, sink: Any) -> Any:
    """`value` as a sample for `sink`. Integers saturate."""


@overload(_to_float, jit_options={"forceinline": True}, strict=False)
def _(sample: Any) -> Any:
    if isinstance(sample, types.Integer):
        scale = np.float32(2.0 ** (1 - sample.bitwidth))
        return lambda sample: np.float32(sample) * scale
    return lambda sample: np.float32(sample if SMALLEST_SAMPLE < abs(sample) < LARGEST_SAMPLE else 0)


@overload(_from_float, jit_options={"forceinline": True}, strict=False)
def _(value: Any, sink: Any) -> Any:
    if isinstance(sink.dtype, types.Integer):
        scale = (np.float32 if sink.dtype.bitwidth < 32 else np.float64)(2.0 ** (sink.dtype.bitwidth - 1))
        lowest, highest = -scale, scale - 1
        return lambda value, sink: np.int32(min(max(np.rint(value * scale), lowest), highest))
    return lambda value, sink: value


@inline
def exchange(state: Record, source: Any, sink: Any, count: int, channels: int) -> None:
    """Interleaved samples go into the history, and as many come out of the finished hop."""
    start, filled = state.history_samples - state.hop_samples + state.filled_samples, state.filled_samples
    if channels == 2:  # Taken together, the pair vectorises.
        left, right = skip(row(state.history, 0), start), skip(row(state.history, 1), start)
        for n in range(count):
            left[n] = _to_float(source[2 * n])
            right[n] = _to_float(source[2 * n + 1])
        left, right = skip(row(state.output, 0), filled), skip(row(state.output, 1), filled)
        for n in range(count):
            sink[2 * n], sink[2 * n + 1] = _from_float(left[n], sink), _from_float(right[n], sink)
        return
    for channel in range(channels):
        incoming, outgoing = (
            skip(row(state.history, channel), start),
            skip(row(state.output, channel), filled),
        )
        for n in range(count):
            incoming[n] = _to_float(source[n * channels + channel])
        for n in range(count):
            sink[n * channels + channel] = _from_float(outgoing[n], sink)


@kernel
def run_block(state: Record, source: Any, sink: Any, samples: int) -> None:
    """Process `samples` interleaved samples per channel, from one pointer to another or to the same."""
    done, channels = 0, state.channels
    while done < samples:
        count = min(samples - done, state.hop_samples - state.filled_samples)
        incoming, outgoing = skip(source, done * channels), skip(sink, done * channels)
        if channels == 1:
            exchange(state, incoming, outgoing, count, 1)
        elif channels == 2:
            exchange(state, incoming, outgoing, count, 2)
        else:
            exchange(state, incoming, outgoing, count, channels)
        done += count
        state.filled_samples += count
        if state.filled_samples == state.hop_samples:
            state.filled_samples = 0
            call(state.step, (state,))


def run_array(state_address: int, source: Any, sink: Any) -> None:
    """The entry point for contiguous arrays."""
    run_block(record_at(state_address, STATE), skip(source, 0), skip(sink, 0), len(source))


def trace_array(state_address: int, source: Any, sink: Any, watched: Any, traces: Any) -> int:
    """Process `source`, and copy stretches of memory to their traces whenever a 16 ms frame is decided.

    `watched` has a row of (address, float count) for each stretch, and `traces` the traces' addresses.
    Returns how many rows it filled.
    """
    state, done, rows = record_at(state_address, STATE), 0, 0
    while done < len(source):
        samples = min(len(source) - done, state.hop_samples - state.filled_samples)
        run_block(state, skip(source, done * state.channels), skip(sink, 0), samples)
        done += samples
        decided_hops = state.hops - state.lookahead
        if state.filled_samples or decided_hops <= 0 or decided_hops % state.hops_per_step:
            continue
        for i in range(len(traces)):
            count = watched[i, 1]
            values, trace = floats_at(watched[i, 0]), skip(floats_at(traces[i]), rows * count)
            for n in range(count):
                trace[n] = values[n]
        rows += 1
    return rows
