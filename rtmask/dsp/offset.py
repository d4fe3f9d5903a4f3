"""A converter's DC offset. Through the window it would leak into the lowest harmonics and bury them."""

import numpy as np

from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout
from rtmask.kernels.simd import LANES, at, full, total

SIGN_MEMORY = 0.97  # Per 16 ms.
STEADY_SIGN = 0.7  # Noise and speech reach about 0.3.
RULING_SHARE = 0.8  # Of a frame's energy: such a mean is an offset at once.

OFFSET = layout(
    mean_sign="f4",
    by_slot=("f4", 3),  # What was taken out of the frames that wait for the lookahead.
)


@kernel
def _sounding(samples: Floats, count: int) -> tuple[int, int]:
    """The span within any zeros at the ends. Those lie outside the recording, and have no offset."""
    first, stop = 0, count
    while first < stop and samples[first] == 0:
        first += 1
    while first < stop and samples[stop - 1] == 0:
        stop -= 1
    return first, stop


@inline
def measure_offset(memory: Record, plan: Record, samples: Floats) -> np.float32:
    """The frame's weighted mean if the means keep their sign, else 0, so that other audio is left alone."""
    sums, squares = full(0), full(0)
    for first in range(0, plan.frame_samples, 2 * LANES):  # Two at once halve the chain of additions.
        n, m = at(first), at(first + LANES)
        one, other = samples[n] * plan.analysis_window[n], samples[m] * plan.analysis_window[m]
        sums, squares = sums + (one + other), squares + (one * samples[n] + other * samples[m])
    summed = total(sums)
    if summed == 0:
        return np.float32(0)
    first, stop = _sounding(samples, plan.frame_samples)
    mean, sign = np.float32(summed / (plan.window_sums[stop] - plan.window_sums[first])), np.sign(summed)
    if mean * summed > RULING_SHARE * total(squares) and stop - first >= plan.hop_samples:
        memory.mean_sign = sign
    memory.mean_sign += (1 - SIGN_MEMORY) / plan.hops_per_step * (sign - memory.mean_sign)
    return mean if abs(memory.mean_sign) > STEADY_SIGN else np.float32(0)


@kernel
def draw_offset(offset: np.float32, samples: Floats, count: int, signal: Floats) -> None:
    """Fill `signal` with the offset, over the span in which `samples` sound."""
    first, stop = _sounding(samples, count)
    for n in range(count):
        signal[n] = offset if first <= n < stop else np.float32(0)
