"""Each band's exact median over the last few seconds.

The values are kept twice: in a ring, which tells what leaves, and sorted. One branch-free pass over the
sorted rows removes the oldest value and inserts the newest, in all bands at once.
"""

import numpy as np

from rtmask.dsp.frame import PADDED_BANDS
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, layout
from rtmask.kernels.simd import full, lanes, maximum, minimum, where

MEDIAN_STEPS = 250  # 4 s
_ABOVE_ALL = np.finfo(np.float32).max

RUNNING_MEDIAN = layout(
    seen="i8",
    ring=("f4", (MEDIAN_STEPS, PADDED_BANDS)),
    ranked=("f4", (MEDIAN_STEPS + 1, PADDED_BANDS)),
)


@kernel
def update_median(memory: Record, values: Floats, medians: Floats) -> None:
    """Take in one value for each band, none negative. At the start, the median is of the values so far."""
    count, slot = min(memory.seen + 1, MEDIAN_STEPS), memory.seen % MEDIAN_STEPS * PADDED_BANDS
    for c in lanes(PADDED_BANDS):
        newest, oldest = values[c], memory.ring[c + slot]
        if memory.seen < MEDIAN_STEPS:  # Nothing has to leave yet, so a stand-in does.
            oldest = memory.ranked[c + slot] = full(_ABOVE_ALL)
        memory.ring[c + slot] = newest
        memory.ranked[c + count * PADDED_BANDS] = full(_ABOVE_ALL)
        below = full(0)
        for row in range(0, count * PADDED_BANDS, PADDED_BANDS):
            here = memory.ranked[c + row]
            kept = where(here < oldest, here, memory.ranked[c + (row + PADDED_BANDS)])
            memory.ranked[c + row] = minimum(maximum(newest, below), kept)
            below = kept
        lower, upper = (count - 1) // 2 * PADDED_BANDS, count // 2 * PADDED_BANDS
        medians[c] = 0.5 * (memory.ranked[c + lower] + memory.ranked[c + upper])
    memory.seen += 1
