"""Elementary functions on vectors. libm's work on one number at a time, and are far slower."""

import math

from rtmask.kernels.jit import inline
from rtmask.kernels.memory import Floats
from rtmask.kernels.simd import Vector, exponent, floor, from_bits, lanes, maximum, minimum, octave

LN_2 = math.log(2)
SQRT_2 = math.sqrt(2)


@inline
def clip(x: Vector, lowest: float, highest: float) -> Vector:
    """A NaN becomes `lowest`."""
    return minimum(maximum(x, lowest), highest)


@inline
def power_of_two(whole: Vector) -> Vector:
    return from_bits((whole + 127) * 8388608)


@inline
def exp(x: Vector) -> Vector:
    """Relative error under 2e-5. The argument is clipped to +-60, so no result is denormal."""
    octaves = clip(x, -60, 60) * (1 / LN_2)
    whole = floor(octaves)
    f = octaves - whole
    return power_of_two(whole) * (1 + f * (0.69304401 + f * (0.24128268 + f * (0.05224089 + f * 0.01342655))))


@inline
def log(x: Vector) -> Vector:
    """Absolute error under 3e-5, for positive x."""
    scale = octave(x * SQRT_2)
    z = (x - scale) / (x + scale)
    return exponent(x * SQRT_2) * LN_2 + z * (1.99988786 + 0.68173429 * z * z)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(-x))


@inline
def tanh(x: Vector) -> Vector:
    return 1 - 2 / (1 + exp(2 * x))


@inline
def copy(source: Floats, target: Floats, count: int) -> None:
    """Copy `count` floats, rounded up to whole vectors. The target may overlap from below."""
    for k in lanes(count):
        target[k] = source[k]
