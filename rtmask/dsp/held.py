"""Held notes. The published tracker takes whatever lasts two seconds for noise, and so would fade a singer.

A sound is tonal if its peaks stay in place from frame to frame, or, for vibrato, stand alone. While that
lasts, the noise estimate may not rise. Whatever has not let up after ten seconds is a machine.
"""

from rtmask.dsp.frame import PER_BIN, POWER_FLOOR
from rtmask.dsp.minimum import MINIMUM, follow_minimum, raise_to_minimum
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, full, lanes, maximum, minimum, total

FIRST_BIN, HEARD_BINS = 3, 7 * LANES  # 94 Hz to 3.6 kHz.
PEAK_BINS = 3  # From a peak to its foot.
NOISE_MARGIN = 4.0
TONAL_FLUX = 0.36  # Noise has 0.47, and a plain note 0.05.
TONAL_CROWDING = 0.3  # Noise has 0.7.
ROUGHNESS_MEMORY = 0.7
ROUGHEST = 1.6

HELD_FRAMES = 42  # Longer than a spoken vowel, and just short of what the tracker needs to take it in.
LONGEST_FRAMES = 598  # With those, 10.2 s.
BREAK_FRAMES = 60  # A shorter break does not restart that clock.

# With no noise heard before it, a tone may be either. A voice drifts, and a machine does not.
OPENING_FRAMES, TRIAL_FRAMES = 8, 32
NOISE_UNDER_OPENING = 0.01
DRIFT_OVER_FLUX, LEAST_DRIFT = 1.35, 0.012

CLEAR_SNR = 8.0
NOTHING, NOTE, MACHINE = range(3)

HELD = layout(
    past_opening="?",
    tonal_frames="i8",
    break_frames="i8",
    roughness="f4",  # Under 1 is tonal.
    drift="f4",
    excess=("f4", HEARD_BINS),
    opening_excess=("f4", HEARD_BINS),
    noise_before=PER_BIN,
    minimum=MINIMUM,
)


@inline
def _flux(excess: Floats, earlier: Floats) -> float:
    change, whole = full(POWER_FLOOR), full(POWER_FLOOR)
    for k in lanes(HEARD_BINS):
        change, whole = change + abs(excess[k] - earlier[k]), whole + excess[k] + earlier[k]
    return total(change) / total(whole)


@inline
def _measure(memory: Record, power: Floats, noise_power: Floats) -> tuple[float, float]:
    """Of the power above the noise: how much has changed since the last frame, and how much is in no peak."""
    margin = NOISE_MARGIN if memory.past_opening else 0
    change, whole, peaks, above = full(POWER_FLOOR), full(POWER_FLOOR), full(0), full(POWER_FLOOR)
    for k in lanes(HEARD_BINS):
        excess, earlier = maximum(power[k] - margin * noise_power[k], 0), memory.excess[k]
        change, whole, above = change + abs(excess - earlier), whole + excess + earlier, above + excess
        peaks += maximum(excess - maximum(power[k - PEAK_BINS], power[k + PEAK_BINS]), 0)
        memory.excess[k] = excess
    return total(change) / total(whole), 1 - total(peaks) / total(above)


@kernel
def guard_held_note(memory: Record, power: Floats, noise_power: Floats, bins: int) -> int:
    """Under a NOTE, take back what `noise_power` has risen since it began. A MACHINE goes into it."""
    flux, crowding = _measure(memory, skip(power, FIRST_BIN), skip(noise_power, FIRST_BIN))
    roughness = min(flux / TONAL_FLUX, crowding / TONAL_CROWDING, ROUGHEST)
    if memory.past_opening or memory.tonal_frames > 1:  # The first two have nothing whole to compare with.
        kept = (
            ROUGHNESS_MEMORY
            if memory.past_opening
            else min(1 - 2 / (memory.tonal_frames + 1), ROUGHNESS_MEMORY)
        )
        memory.roughness = roughness + kept * (memory.roughness - roughness)
    memory.tonal_frames = memory.tonal_frames + 1 if memory.roughness < 1 else 0
    memory.past_opening |= memory.tonal_frames == 0
    if memory.tonal_frames == 1:
        copy(noise_power, floats_at(memory.noise_before), bins)

    held = memory.tonal_frames >= (HELD_FRAMES if memory.past_opening else OPENING_FRAMES)
    memory.break_frames = 0 if held else memory.break_frames + 1
    if memory.break_frames > BREAK_FRAMES:
        memory.minimum.frames = 0
    if held or memory.minimum.frames:
        follow_minimum(memory.minimum, power, bins)
    is_machine = held and not memory.past_opening and _fails_trial(memory, flux, bins)
    if is_machine or memory.minimum.frames > LONGEST_FRAMES:
        raise_to_minimum(memory.minimum, noise_power, bins)
        memory.minimum.frames, memory.tonal_frames, memory.past_opening = 0, 0, True
        memory.roughness = ROUGHEST
        return MACHINE
    if held:
        for k in lanes(bins):
            noise_power[k] = minimum(noise_power[k], memory.noise_before[k])
    return NOTE if held else NOTHING


@inline
def _fails_trial(memory: Record, flux: float, bins: int) -> bool:
    """Give the tone that a recording opens with the benefit of the doubt, for half a second."""
    excess, opening_excess = floats_at(memory.excess), floats_at(memory.opening_excess)
    if memory.minimum.frames == 1:
        copy(excess, opening_excess, HEARD_BINS)
        for k in lanes(bins):
            memory.noise_before[k] = NOISE_UNDER_OPENING * memory.minimum.recent_power[k]
    elif memory.minimum.frames <= TRIAL_FRAMES:
        memory.drift += _flux(excess, opening_excess) - DRIFT_OVER_FLUX * flux - LEAST_DRIFT
    return memory.minimum.frames == TRIAL_FRAMES and memory.drift < 0


@inline
def pass_held_note(frame: Record, gain: Floats, bins: int) -> None:
    """A mask that has learnt from speech may tire of a note. What stands clear of the noise stays."""
    for k in lanes(bins):
        gain[k] = maximum(gain[k], 1 - CLEAR_SNR * frame.noise_power[k] / frame.power[k])
