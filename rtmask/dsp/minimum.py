"""The lowest that each bin's smoothed power has been since some moment."""

from rtmask.dsp.frame import BINS, PER_BIN
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import LANES, lanes, maximum, minimum

POWER_MEMORY = 0.6
MINIMUM_BIAS = 2.0  # Steady noise lies about this far above the minimum of its smoothed power.

MINIMUM = layout(
    frames="i8",  # Setting it to 0 starts again.
    recent_power=PER_BIN,
    lowest_power=PER_BIN,
    padded_power=("f4", BINS + 2 * LANES),  # Between zeros, for reading a bin's neighbours.
)


@inline
def newest_power(memory: Record) -> Floats:
    return skip(memory.padded_power, LANES)


@kernel
def follow_minimum(memory: Record, given: Floats, bins: int) -> None:
    power = newest_power(memory)
    copy(given, power, bins)
    for k in lanes(bins):
        recent = lowest = (power[k - 1] + power[k] + power[k + 1]) / 3
        if memory.frames:
            recent = POWER_MEMORY * memory.recent_power[k] + (1 - POWER_MEMORY) * recent
            lowest = minimum(memory.lowest_power[k], recent)
        memory.recent_power[k], memory.lowest_power[k] = recent, lowest
    memory.frames += 1


@kernel
def raise_to_minimum(memory: Record, noise_power: Floats, bins: int) -> None:
    """What has not let up since that moment is noise."""
    for k in lanes(bins):
        noise_power[k] = maximum(noise_power[k], MINIMUM_BIAS * memory.lowest_power[k])
