"""Sound that leaps above the noise floor in all bins at once, and may have brought a new floor with it.

The published tracker needs four seconds to follow such a leap, and behind a gate it never gets them.
"""

import numpy as np

from rtmask.dsp.frame import PER_CORE_BIN
from rtmask.dsp.minimum import MINIMUM, follow_minimum
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout
from rtmask.kernels.simd import full, lanes, total, where

# Hardly a bin lies under these multiples of the old floor, if noise has risen by 9 dB, or by 33.
STEP, GATE, HARDLY_ANY = 1.5, 300.0, 0.16
ATTACK_FRAMES, RISING_FRAMES = 2, 12
STEP_FRAMES = 130  # Longer than a whispered word.
FADE_IN_FRAMES, FADED_IN_FRAMES = 10, 20  # A leap this early is most likely the recording's own start.

# Multiples of the lowest power since the leap. Noise has 0.73 of its bins between the first two, and a sound
# that is dying away has under half.
UNDER_FLOOR, OVER_FLOOR, ON_FLOOR_SHARE, ON_FLOOR_FRAMES = 0.5, 6.0, 0.58, 3
LOUDER, LOUDER_SHARE = 40.0, 0.05

LEAP = layout(
    frames="i8",
    is_fade_in="?",
    is_gate="?",
    heard_louder="?",
    floor_frames="i8",
    old_floor=PER_CORE_BIN,
    minimum=MINIMUM,
)


@inline
def share_under(power: Floats, factor: float, floor: Floats, bins: int) -> float:
    count = full(0)
    for k in lanes(bins):
        count += where(power[k] < factor * floor[k], 1, 0)
    return total(count) / np.float32(bins)


@inline
def finds_new_floor(
    leap: Record, power: Floats, noise_power: Floats, heard_bins: int, bins: int, age_frames: int
) -> bool:
    """Whether `leap.minimum` is one: the sound has rested on it for long, or, if gated, between words."""
    floor = floats_at(leap.old_floor) if leap.frames else noise_power
    leap.frames = leap.frames + 1 if share_under(power, STEP, floor, heard_bins) < HARDLY_ANY else 0
    if leap.frames == 1:
        leap.is_fade_in = age_frames <= FADE_IN_FRAMES
        copy(noise_power, floats_at(leap.old_floor), heard_bins)
    return leap.frames > 0 and _rests(leap, power, heard_bins, bins)


@kernel
def _rests(leap: Record, power: Floats, heard_bins: int, bins: int) -> bool:
    if leap.frames <= ATTACK_FRAMES:
        leap.minimum.frames, leap.floor_frames, leap.heard_louder, leap.is_gate = 0, 0, False, True
        return False
    lowest = floats_at(leap.minimum.lowest_power)
    if leap.frames <= RISING_FRAMES and share_under(power, STEP, lowest, heard_bins) < 2 * HARDLY_ANY:
        leap.minimum.frames = 0  # It is still rising.
    follow_minimum(leap.minimum, power, bins)
    leap.is_gate &= share_under(power, GATE, floats_at(leap.old_floor), heard_bins) < HARDLY_ANY
    leap.heard_louder |= share_under(power, LOUDER, lowest, heard_bins) < 1 - LOUDER_SHARE
    if not (
        (leap.is_gate and leap.heard_louder)
        or leap.frames > (FADED_IN_FRAMES if leap.is_fade_in else STEP_FRAMES)
    ):
        return False
    on_floor = share_under(power, OVER_FLOOR, lowest, heard_bins) - share_under(
        power, UNDER_FLOOR, lowest, heard_bins
    )
    leap.floor_frames += on_floor > ON_FLOOR_SHARE
    leap.frames *= leap.floor_frames < ON_FLOOR_FRAMES
    return leap.frames == 0
