"""The plus-shaped neighbourhood of May & Dau (2013): five bands by five frames."""

import numpy as np

from rtmask.dsp.frame import BANDS, PADDED_BANDS, PER_BAND
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import full, lanes, where

ARM = 2
_RING_HOPS = 32  # Holds both arms at the shortest delay.
_BAND = np.arange(PADDED_BANDS, dtype=np.float32)

NEIGHBOURHOOD = layout(
    hops="i8",
    audible_hops="i8",
    answers=("f4", (_RING_HOPS + 2, PADDED_BANDS)),  # A ring, between two spare rows for the band arm.
    time_sum=PER_BAND,
    probability=PER_BAND,
)


@kernel
def plus_mean(centre: Floats, time_sum: Floats, time_count: float, band_weight: float, mean: Floats) -> None:
    """The mean over one frame's plus. `time_sum` adds up the `time_count` other frames that exist.

    The edge bands have fewer neighbours, and divide by fewer. `band_weight` is 1 in the paper. All arrays
    hold PADDED_BANDS values, and `centre` must have ARM readable values on either side.
    """
    for c in lanes(BANDS):
        weighted, count = centre[c] + time_sum[c], full(1) + time_count
        for step in range(1, ARM + 1):
            below, above = _BAND[c] > step - 1, _BAND[c] < BANDS - step
            weighted += band_weight * (where(below, centre[c - step], 0) + where(above, centre[c + step], 0))
            count += where(below, band_weight, 0) + where(above, band_weight, 0)
        mean[c] = weighted / count


@inline
def _answer(memory: Record, hops_ago: int) -> Floats:
    return skip(memory.answers, (((memory.hops - hops_ago) & (_RING_HOPS - 1)) + 1) * PADDED_BANDS)


@inline
def remember(memory: Record, band_probability: Floats, audible: bool) -> None:
    memory.hops += 1
    memory.audible_hops += audible
    copy(band_probability, _answer(memory, 0), BANDS)


@inline
def repeat_last(memory: Record, band_probability: Floats) -> None:
    copy(_answer(memory, 0), band_probability, BANDS)


@kernel
def smooth_probability(memory: Record, estimator: Record, hops_per_step: int, lookahead: int) -> None:
    """The causal plus: two steps of 16 ms into the past, and `lookahead` hops into the future."""
    past_frames = 0
    for steps in range(1, ARM + 1):
        past_frames += memory.audible_hops > lookahead + steps * hops_per_step
    for c in lanes(BANDS):
        past, future = full(0), full(0)
        for steps in range(1, past_frames + 1):
            past += _answer(memory, lookahead + steps * hops_per_step)[c]
        for hops in range(lookahead):
            future += _answer(memory, hops)[c]
        memory.time_sum[c] = estimator.context_weight * past + estimator.future_weight * future
    count = estimator.context_weight * past_frames + estimator.future_weight * lookahead
    centre, mean = _answer(memory, lookahead), floats_at(memory.probability)
    plus_mean(centre, floats_at(memory.time_sum), count, estimator.context_weight, mean)
