"""Keypad tones (DTMF, ITU-T Q.23). They are no voice, but a caller who presses a key means it to be heard."""

import numpy as np

from rtmask.dsp.frame import CORE_BINS, POWER_FLOOR
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout
from rtmask.kernels.simd import LANES, full, lanes, maximum, total

ROWS_HZ = np.array([697, 770, 852, 941], np.float32)
COLUMNS_HZ = np.array([1209, 1336, 1477, 1633], np.float32)
TOLERANCE = 0.017  # Keypads keep within 1.5 %.
MOST_TWIST = 10 ** (9 / 10)  # Between the two tones' powers.
TONE_BINS = 3  # On either side. A frame that a tone fills only in part spreads it this far.
MOST_IMPURITY = 0.033  # Of what else stands above the noise, against the two tones.
NOISE_MARGIN = 2.5
CLEAR_SHARE = 0.7  # Of a tone's power must stand above that much noise.
HANGOVER_FRAMES = 2

_FIRST, _STOP = LANES, 4 * LANES  # Bins that hold both groups at every rate.

KEYPAD = layout(frames_left="i8", row_bin="i8", column_bin="i8")


@inline
def _excess(frame: Record, first: int, stop: int) -> float:
    summed = full(0)
    for k in lanes(stop - first):
        summed += maximum(frame.power[k + first] - NOISE_MARGIN * frame.noise_power[k + first], 0)
    return total(summed)


@kernel
def _tone(frame: Record, tones_hz: Floats, bin_hz: float) -> tuple[int, float]:
    """A group's highest peak: its bin, and its power above the noise, or 0 if it is no tone of the group."""
    peak = first = int(tones_hz[0] / bin_hz)
    for k in range(first, int(tones_hz[3] / bin_hz) + 2):
        peak = k if frame.power[k] > frame.power[peak] else peak
    power, moment, excess = POWER_FLOOR, 0.0, 0.0
    for k in range(peak - TONE_BINS, peak + TONE_BINS + 1):
        power, moment = power + frame.power[k], moment + k * frame.power[k]
        excess += max(frame.power[k] - NOISE_MARGIN * frame.noise_power[k], 0)
    in_tune = False
    for i in range(len(tones_hz)):
        in_tune |= abs(moment / power * bin_hz / tones_hz[i] - 1) < TOLERANCE
    return peak, excess if in_tune and excess > CLEAR_SHARE * power else 0


@kernel
def pass_keypad_tones(memory: Record, plan: Record, frame: Record, gain: Floats) -> None:
    """Where two tones of the keypad are all that stands above the noise, open the gain around them."""
    memory.frames_left = max(memory.frames_left - 1, 0)
    outside = _excess(frame, 0, _FIRST) + _excess(frame, _STOP, CORE_BINS)
    inside = _excess(frame, _FIRST, _STOP)
    if outside < MOST_IMPURITY * inside:
        row_bin, row = _tone(frame, ROWS_HZ, plan.bin_hz)
        column_bin, column = _tone(frame, COLUMNS_HZ, plan.bin_hz)
        is_pure = outside + inside < (1 + MOST_IMPURITY) * (row + column)
        if is_pure and max(row, column) < MOST_TWIST * min(row, column):
            memory.frames_left, memory.row_bin, memory.column_bin = HANGOVER_FRAMES + 1, row_bin, column_bin
    if memory.frames_left:
        for step in range(-TONE_BINS, TONE_BINS + 1):
            gain[memory.row_bin + step] = gain[memory.column_bin + step] = 1
