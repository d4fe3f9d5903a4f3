"""What magnitudes do not show: how the phase turns from bin to bin, and from frame to frame.

The first says when in the frame a sound lies, and the second how far a steady tone is from its bin's centre.
Each turn is 2 a conj(b) / (|a|^2 + |b|^2), a point in the unit disc. Both parts are summed over the channels.
"""

import numpy as np

from rtmask.dsp.fft import bins, imaginary_offset
from rtmask.dsp.frame import CORE_BINS
from rtmask.estimators.net.bands import NET_BANDS, PLAIN_BINS, to_bands
from rtmask.kernels.complex_simd import conjugate, imaginary, real
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, Vector, at, full, lanes
from rtmask.options import MAX_CHANNELS

PHASE_FEATURES = 4

_OFFSET = CORE_BINS + LANES  # Of the imaginary parts.
_HALF_FRAME_TURN = np.resize([1, -1], LANES).astype(np.float32)  # Of a tone at the centre of each bin.
_TURNS = layout(real=("f4", CORE_BINS), imaginary=("f4", CORE_BINS), power=("f4", CORE_BINS))

PHASE_MEMORY = layout(
    spectrum=("f4", (2, _OFFSET)),  # Zeros from the Nyquist frequency or from 8 kHz on.
    across_bins=_TURNS,
    across_frames=_TURNS,
    earlier=("f4", (MAX_CHANNELS, 2, PLAIN_BINS)),
)


@inline
def _clear(turns: Record, count: int, power_floor: float) -> None:
    for k in lanes(count):
        turns.real[k], turns.imaginary[k], turns.power[k] = full(0), full(0), full(power_floor)


@inline
def _add(turns: Record, first: int, a: Vector, b: Vector) -> None:
    turns.real[at(first)] += real(a * conjugate(b))
    turns.imaginary[at(first)] += imaginary(a * conjugate(b))
    turns.power[at(first)] += 0.5 * real(a * conjugate(a) + b * conjugate(b))


@inline
def _divide(turns: Record, count: int, out: Floats) -> None:
    for b in lanes(count):
        out[b], out[b + NET_BANDS] = turns.real[b] / turns.power[b], turns.imaginary[b] / turns.power[b]


@kernel
def phase_features(plan: Record, frame: Record, memory: Record, power_floor: float, out: Floats) -> None:
    """Fill four rows of NET_BANDS. Wide bands hold no single tone, so the last two rows stop before them."""
    across_bins, across_frames, spectrum = (
        memory.across_bins,
        memory.across_frames,
        floats_at(memory.spectrum),
    )
    count, offset = min(plan.frame_samples // 2, CORE_BINS), imaginary_offset(plan.fft)
    _clear(across_bins, CORE_BINS, power_floor)
    _clear(across_frames, PLAIN_BINS, power_floor)
    for channel in range(frame.channels):
        given = skip(floats_at(frame.spectra), channel * 2 * offset)
        earlier = skip(memory.earlier, channel * 2 * PLAIN_BINS)
        copy(given, spectrum, count)
        copy(skip(given, offset), skip(spectrum, _OFFSET), count)
        for k in range(0, CORE_BINS, LANES):
            _add(across_bins, k, bins(spectrum, _OFFSET, k), bins(spectrum, _OFFSET, k + 1))
        for k in range(0, PLAIN_BINS, LANES):
            now = bins(spectrum, _OFFSET, k)
            _add(across_frames, k, now, bins(earlier, PLAIN_BINS, k) * _HALF_FRAME_TURN[at(0)])
            earlier[at(k)], earlier[at(k + PLAIN_BINS)] = real(now), imaginary(now)

    for part in (floats_at(across_bins.real), floats_at(across_bins.imaginary), floats_at(across_bins.power)):
        to_bands(part, part)
    _divide(across_bins, NET_BANDS, out)
    _divide(across_frames, PLAIN_BINS, skip(out, 2 * NET_BANDS))
