"""A Viterbi pitch tracker. Its states are the lags of 500 to 67 Hz, and lag 0 for an unvoiced frame."""

import numpy as np

from rtmask.features.correlogram import LAGS
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats
from rtmask.kernels.simd import lanes

UNVOICED = 0
SHORTEST_LAG = 32
OCTAVE_COST = 0.5  # Of a change of pitch from one frame to the next.
VOICING_COST = np.float32(0.2)

_OCTAVES = np.log2(np.maximum(np.arange(LAGS), SHORTEST_LAG) / SHORTEST_LAG)
_POSITION = (OCTAVE_COST * _OCTAVES).astype(np.float32)
# A periodic signal correlates as well at twice its period, so longer lags start slightly behind.
SHORT_LAG_BIAS = (-0.02 * _OCTAVES).astype(np.float32)


@kernel
def advance_pitch(previous: Floats, salience: Floats, unvoiced_reward: float, scores: Floats) -> int:
    """Each state's best score after one more frame, less the best of all. Returns the state that has it.

    score(lag) = salience(lag) + max over lag' of (previous(lag') - OCTAVE_COST |log2(lag / lag')|)

    The cost of a jump adds up along the lags, so one sweep each way finds every lag's best predecessor.
    `scores` may be `previous`.
    """
    unvoiced = previous[UNVOICED]
    best = previous[SHORTEST_LAG] + _POSITION[SHORTEST_LAG]
    voiced = previous[SHORTEST_LAG]
    for lag in range(SHORTEST_LAG, LAGS):
        voiced, best = max(voiced, previous[lag]), max(best, previous[lag] + _POSITION[lag])
        scores[lag] = best - _POSITION[lag]
    scores[UNVOICED] = max(unvoiced, voiced - VOICING_COST) + unvoiced_reward
    winner, top = UNVOICED, scores[UNVOICED]
    best = scores[LAGS - 1] - _POSITION[LAGS - 1]
    for lag in range(LAGS - 1, SHORTEST_LAG - 1, -1):
        best = max(best, scores[lag] - _POSITION[lag])
        scores[lag] = max(best + _POSITION[lag], unvoiced - VOICING_COST) + salience[lag]
        if scores[lag] > top:
            winner, top = lag, scores[lag]
    scores[UNVOICED] -= top
    for k in lanes(LAGS - SHORTEST_LAG):
        scores[k + SHORTEST_LAG] -= top
    return winner


@kernel
def state_before(scores: Floats, state: int) -> int:
    """Tracing back: the state, in the frame that ended with `scores`, that led to `state` in the next."""
    winner, top = UNVOICED, scores[UNVOICED] - (0 if state == UNVOICED else VOICING_COST)
    for lag in range(SHORTEST_LAG, LAGS):
        cost = VOICING_COST if state == UNVOICED else abs(_POSITION[lag] - _POSITION[state])
        if scores[lag] - cost > top:
            winner, top = lag, scores[lag] - cost
    return winner
