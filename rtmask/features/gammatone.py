"""Fourth-order gammatone filters, 16 channels at a time.

Here and in the stages that follow, `rows` is a signal of 16 channels: one vector for each sample.
"""

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.frame import CORE_RATE_HZ
from rtmask.kernels.complex_simd import imaginary, join, real
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, round_up
from rtmask.kernels.simd import LANES, at, full

ORDER = 4
GAMMATONE_STATE_FLOATS = 2 * ORDER * LANES
OFFSET = 1e-18  # Added in every recursion, so that a filter that rings out never reaches the denormals.


def erb_centres_hz(
    channels: int = 64, lowest_hz: float = 50, highest_hz: float = 8000
) -> NDArray[np.float64]:
    """Equally spaced in ERB rate = 21.4 log10(1 + 0.00437 f)."""
    return (np.geomspace(1 + 0.00437 * lowest_hz, 1 + 0.00437 * highest_hz, channels) - 1) / 0.00437


def in_groups(per_channel: NDArray[np.floating]) -> NDArray[np.float32]:
    """(channels, values) as (groups, values, 16). Spare lanes repeat the last channel."""
    spare = round_up(len(per_channel), LANES) - len(per_channel)
    groups = np.pad(per_channel, ((0, spare), (0, 0)), "edge").reshape(-1, LANES, per_channel.shape[1])
    return np.ascontiguousarray(groups.transpose(0, 2, 1), np.float32)


def design_gammatones(centres_hz: NDArray[np.float64]) -> NDArray[np.float32]:
    """For each group of channels: the poles' real and imaginary parts, and the output gain."""
    bandwidths_hz = 1.019 * 24.7 * (1 + 0.00437 * centres_hz)
    poles = np.exp(2 * np.pi * (1j * centres_hz - bandwidths_hz) / CORE_RATE_HZ)
    delay = np.exp(-2j * np.pi * centres_hz / CORE_RATE_HZ)
    # Taking the real part averages the cascade with its mirror image, which counts near 0 and 8 kHz.
    centre_gain = np.abs((1 - poles * delay) ** -ORDER + (1 - poles.conj() * delay) ** -ORDER) / 2
    return in_groups(np.stack([poles.real, poles.imag, 1 / centre_gain], axis=1))


@kernel
def spread(waveform: Floats, rows: Floats, samples: int) -> None:
    """Give every channel the same input."""
    for n in range(samples):
        rows[at(n * LANES)] = full(waveform[n])


@kernel
def filter_gammatones(design: Floats, state: Floats, rows: Floats, samples: int) -> None:
    """In place, four stages of out(n) = pole out(n - 1) + in(n), and the real part of the last."""
    pole, gain = join(design[at(0)], design[at(LANES)]), design[at(2 * LANES)]
    first = join(state[at(0)], state[at(LANES)])
    second = join(state[at(2 * LANES)], state[at(3 * LANES)])
    third = join(state[at(4 * LANES)], state[at(5 * LANES)])
    fourth = join(state[at(6 * LANES)], state[at(7 * LANES)])
    for n in range(samples):
        first = pole * first + join(rows[at(n * LANES)], full(OFFSET))
        second = pole * second + first
        third = pole * third + second
        fourth = pole * fourth + third
        rows[at(n * LANES)] = gain * real(fourth)
    state[at(0)], state[at(LANES)] = real(first), imaginary(first)
    state[at(2 * LANES)], state[at(3 * LANES)] = real(second), imaginary(second)
    state[at(4 * LANES)], state[at(5 * LANES)] = real(third), imaginary(third)
    state[at(6 * LANES)], state[at(7 * LANES)] = real(fourth), imaginary(fourth)
