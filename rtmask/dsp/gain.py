"""From the 25-band mask to a gain per bin that sounds good.

Bands cannot resolve harmonics, so the mask is one of several cues to each bin's SNR. As in Cohen & Berdugo's
(2001) gain, others say whether the bin's neighbours and the whole frame hold speech. A piecewise linear
function of the cues gives the gain's log odds. Its constants, the gain rule, are fitted with each model.
"""

import numpy as np

from rtmask.dsp.cues import BIN_CUES, FRAME_CUES, measure_cues
from rtmask.dsp.frame import CORE_BINS
from rtmask.kernels.functions import copy, sigmoid
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, total

BIN_CUE_COUNT, FRAME_CUE_COUNT = len(BIN_CUES.names or ()), len(FRAME_CUES.names or ())
HINGES = LANES

GAIN_RULE = layout(
    bin_weights=("f4", (HINGES, BIN_CUE_COUNT)),
    frame_weights=("f4", (FRAME_CUE_COUNT, HINGES)),
    hinge_weights=("f4", HINGES),
    bin_bias=("f4", CORE_BINS),
    voice_frame_weights=("f4", (FRAME_CUE_COUNT, HINGES)),
    voice_weights=("f4", HINGES),
    voice_offset_weights=("f4", (HINGES, HINGES)),
)
GAIN_WORK = layout(bin_cues=BIN_CUES, offsets=("f4", HINGES), voice_hinges=("f4", HINGES))


@kernel
def soft_gain(
    rule: Record, memory: Record, work: Record, frame: Record, hops_per_step: int, gain: Floats
) -> None:
    """Fill the core bins of `gain`, and `memory.voice_probability`. `work.bin_cues.mask` holds the mask."""
    measure_cues(memory, frame, hops_per_step, work.bin_cues)
    frame_cues, bin_cues = floats_at(memory.frame_cues), floats_at(work.bin_cues)

    voice_hinges = maximum(_product(rule.voice_frame_weights, frame_cues, FRAME_CUE_COUNT), 0)
    memory.voice_probability = 1 / (1 + np.exp(-total(rule.voice_weights[at(0)] * voice_hinges)))
    work.voice_hinges[at(0)] = voice_hinges
    work.offsets[at(0)] = _product(rule.frame_weights, frame_cues, FRAME_CUE_COUNT) + _product(
        rule.voice_offset_weights, floats_at(work.voice_hinges), HINGES
    )

    copy(floats_at(rule.bin_bias), gain, CORE_BINS)
    for j in range(0, HINGES, 4):
        heights = rule.hinge_weights
        if heights[j] or heights[j + 1] or heights[j + 2] or heights[j + 3]:  # A smaller rule costs less.
            _add_four_hinges(rule, j, floats_at(work.offsets), bin_cues, gain)
    for k in lanes(CORE_BINS):
        gain[k] = sigmoid(gain[k])


@inline
def _product(matrix: Floats, values: Floats, count: int) -> Vector:
    even, odd = full(0), full(0)  # Two sums, so that neither waits for its last addition.
    for i in range(0, count, 2):
        even += values[i] * matrix[at(i * LANES)]
        odd += values[i + 1] * matrix[at((i + 1) * LANES)]
    return even + odd


@inline
def _add_four_hinges(rule: Record, j: int, offsets: Floats, cues: Floats, log_odds: Floats) -> None:
    """Four share each load of a cue, and fill AVX2's registers."""
    weights, heights = rule.bin_weights, rule.hinge_weights
    for k in lanes(CORE_BINS):
        a, b, c, d = full(offsets[j]), full(offsets[j + 1]), full(offsets[j + 2]), full(offsets[j + 3])
        for i in range(BIN_CUE_COUNT):
            cue = cues[k + i * CORE_BINS]
            a, b = a + weights[j, i] * cue, b + weights[j + 1, i] * cue
            c, d = c + weights[j + 2, i] * cue, d + weights[j + 3, i] * cue
        summed = log_odds[k] + heights[j] * maximum(a, 0) + heights[j + 1] * maximum(b, 0)
        log_odds[k] = summed + heights[j + 2] * maximum(c, 0) + heights[j + 3] * maximum(d, 0)
