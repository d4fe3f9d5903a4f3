"""One voice in both of the first two channels.

The channel in which it is weaker would lose more of it, and the voice would move to the other side. So each
channel's speech also opens the other's gain, as far as their coherence says that it is there too.
"""

import numpy as np

from rtmask.dsp.fft import bins, imaginary_offset
from rtmask.dsp.frame import CORE_BINS
from rtmask.kernels.complex_simd import conjugate, imaginary, real
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, total

HEARD_BINS = 4 * LANES  # To 2 kHz, which holds most of a voice's power.
MEMORY = 0.97
CHANCE_BIAS = 1.7  # Unrelated frames leave 1 in the squared cross-spectrum, and more since they overlap.
HALF_OPEN_SNR = 0.15
TINY = 1e-12  # Frames are scaled to unit power, and this keeps their sums from the denormals.

_SUM = ("f4", HEARD_BINS)
STEREO = layout(cross_real=_SUM, cross_imaginary=_SUM, left_power=_SUM, right_power=_SUM, chance=_SUM)


@kernel
def power_ratios(
    memory: Record, plan: Record, left: Floats, right: Floats, left_gain: Floats, right_gain: Floats
) -> tuple[float, float]:
    """From two spectra: the speech in the right for each unit in the left, and the other way round."""
    offset, power = imaginary_offset(plan.fft), full(1e-30)
    for first in range(0, HEARD_BINS, LANES):
        a, b = bins(left, offset, first), bins(right, offset, first)
        power += real(a * conjugate(a) + b * conjugate(b))
    scale = np.float32(1) / total(power)
    in_right, in_left, lefts, rights = full(0), full(0), full(0), full(0)
    for first in range(0, HEARD_BINS, LANES):
        a, b, k = bins(left, offset, first), bins(right, offset, first), at(first)
        gain = maximum(left_gain[k], right_gain[k])
        weight, cross = scale * gain * gain, a * conjugate(b)
        a_power, b_power = weight * real(a * conjugate(a)) + TINY, weight * real(b * conjugate(b)) + TINY
        x = memory.cross_real[k] = MEMORY * memory.cross_real[k] + weight * real(cross) + TINY
        y = memory.cross_imaginary[k] = MEMORY * memory.cross_imaginary[k] + weight * imaginary(cross) + TINY
        a_sum = memory.left_power[k] = MEMORY * memory.left_power[k] + a_power
        b_sum = memory.right_power[k] = MEMORY * memory.right_power[k] + b_power
        memory.chance[k] = MEMORY**2 * memory.chance[k] + a_power * b_power
        shared = x * x + y * y - CHANCE_BIAS * memory.chance[k]
        in_right, in_left = in_right + shared / a_sum, in_left + shared / b_sum
        lefts, rights = lefts + a_sum, rights + b_sum
    return max(total(in_right), 0) / total(lefts), max(total(in_left), 0) / total(rights)


@inline
def _lent(gain: Vector, power: Vector, ratio: float, noise_power: Vector) -> Vector:
    speech_power = ratio * gain * gain * power
    return gain * speech_power / (speech_power + HALF_OPEN_SNR * noise_power)


@kernel
def share_gain(
    ratios: tuple[float, float], left: Record, right: Record, left_gain: Floats, right_gain: Floats
) -> None:
    """Between two frames. Neither gain falls, so a voice that only one channel holds is safe."""
    for k in lanes(CORE_BINS):
        a, b = left_gain[k], right_gain[k]
        left_gain[k] = maximum(a, _lent(b, right.power[k], ratios[1], left.noise_power[k]))
        right_gain[k] = maximum(b, _lent(a, left.power[k], ratios[0], right.noise_power[k]))
