"""From the 25-band mask to a gain per bin that sounds good.

Bands cannot resolve harmonics, so the mask is one of several cues to each bin's SNR. As in Cohen & Berdugo's
(2001) gain, others say whether the bin's neighbours and the whole frame hold speech. Piecewise linear
functions of the cues give the log odds of a voice, and of the gain. Their constants, the gain rule, are
fitted with each model.
"""

import numpy as np

from rtmask.dsp.cues import BIN_CUES, CUE_MEMORY, FRAME_CUES, measure_cues
from rtmask.dsp.frame import CORE_BINS
from rtmask.dsp.held import pass_held_note
from rtmask.dsp.wiener import WIENER, measure_snr, pass_clear_sound, temper_gain
from rtmask.kernels.functions import sigmoid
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
    tempered="?",  # By `dsp.wiener`. Models of format 1 are not.
)
GAIN_MEMORY = layout(cues=CUE_MEMORY, wiener=WIENER)
GAIN_WORK = layout(bin_cues=BIN_CUES, offsets=("f4", HINGES), voice_hinges=("f4", HINGES))


@inline
def soft_gain(
    rule: Record, memory: Record, work: Record, frame: Record, hops_per_step: int, gain: Floats
) -> float:
    """Fill the core bins of `gain`, given `work.bin_cues.mask`. Returns the probability of a voice."""
    earlier_voice = memory.cues.voice_probability
    measure_cues(memory.cues, frame, hops_per_step, work.bin_cues)
    frame_cues = floats_at(memory.cues.frame_cues)
    work.voice_hinges[at(0)] = maximum(_product(rule.voice_frame_weights, frame_cues, FRAME_CUE_COUNT), 0)
    voice = memory.cues.voice_probability = np.float32(
        1 / (1 + np.exp(-total(rule.voice_weights[at(0)] * work.voice_hinges[at(0)])))
    )

    _fitted_gain(rule, work, frame_cues, gain)
    if rule.tempered:
        measure_snr(memory.wiener, frame, earlier_voice)
        temper_gain(memory.wiener, voice, memory.cues.speech_level, gain)
        pass_clear_sound(memory.wiener, frame, earlier_voice, gain)
    if frame.held:
        pass_held_note(frame, gain, CORE_BINS)
    return memory.cues.voice_probability


@kernel
def _fitted_gain(rule: Record, work: Record, frame_cues: Floats, gain: Floats) -> None:
    work.offsets[at(0)] = _product(rule.frame_weights, frame_cues, FRAME_CUE_COUNT) + _product(
        rule.voice_offset_weights, floats_at(work.voice_hinges), HINGES
    )
    so_far = floats_at(rule.bin_bias)
    for j in range(0, HINGES, 4):
        _add_four_hinges(rule, j, floats_at(work.offsets), floats_at(work.bin_cues), so_far, gain)
        so_far = gain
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
def _add_four_hinges(
    rule: Record, j: int, offsets: Floats, cues: Floats, so_far: Floats, log_odds: Floats
) -> None:
    """Four share each load of a cue, and fill AVX2's registers."""
    weights, heights = rule.bin_weights, rule.hinge_weights
    for k in lanes(CORE_BINS):
        a, b, c, d = full(offsets[j]), full(offsets[j + 1]), full(offsets[j + 2]), full(offsets[j + 3])
        for i in range(BIN_CUE_COUNT):
            cue = cues[k + i * CORE_BINS]
            a, b = a + weights[j, i] * cue, b + weights[j + 1, i] * cue
            c, d = c + weights[j + 2, i] * cue, d + weights[j + 3, i] * cue
        summed = so_far[k] + heights[j] * maximum(a, 0) + heights[j + 1] * maximum(b, 0)
        log_odds[k] = summed + heights[j + 2] * maximum(c, 0) + heights[j + 3] * maximum(d, 0)
