"""The gain above the bins that an estimator decides: what the 2 kHz below them got, by each bin's own SNR.

The treble's clear bins and its noisy bins each have a mean gain. An upper bin gets the one or the other, or
a blend, so that no edge parts the two bands.
"""

import numpy as np

from rtmask.dsp.frame import BINS, PER_BIN, POWER_FLOOR
from rtmask.kernels.functions import clip
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import LANES, Vector, full, lanes, minimum, total

TREBLE_BINS = 4 * LANES
SNR_MEMORY = 0.5
NOISE_SNR = 2.8  # Noise alone seldom has a smoothed posterior SNR above this.
HIGHEST_SNR = 30.0
LINE_OVER_TREBLE = 4.0  # Noise this far above the treble's is a whine, and goes however open the treble is.
VOICE_BINS = 0.5  # How many clear bins the voice probability counts for, in a treble that has none.

_FADE = np.exp(-np.arange(BINS, dtype=np.float32) / 96)  # Of the noise that the treble lets by: over 3 kHz.

UPPER_BAND = layout(snr=("f4", BINS + 2 * LANES), smoothed_snr=PER_BIN)


@inline
def _clearness(memory: Record, snr: Floats, k: Vector) -> Vector:
    """A Wiener gain. The SNR is smoothed over five bins and over time, so that noise does not twinkle."""
    around = (snr[k - 2] + snr[k - 1] + snr[k] + snr[k + 1] + snr[k + 2]) * 0.2
    smoothed = memory.smoothed_snr[k] = around + SNR_MEMORY * (memory.smoothed_snr[k] - around)
    return clip(1 - NOISE_SNR / smoothed, 0, 1)


@kernel
def extend_gain(
    memory: Record, frame: Record, voice_probability: float, first: int, bins: int, gain: Floats
) -> None:
    """Fill `gain` from bin `first` up to `bins`."""
    treble, snr = first - TREBLE_BINS, skip(memory.snr, LANES)
    for i in lanes(bins - treble):
        snr[i + treble] = minimum(frame.power[i + treble] / frame.noise_power[i + treble], HIGHEST_SNR)

    clear_sum, clear_bins = full(voice_probability * VOICE_BINS / LANES), full(VOICE_BINS / LANES)
    noisy_sum, noisy_bins, noise_sum = full(0), full(VOICE_BINS / LANES), full(POWER_FLOOR)
    for i in lanes(TREBLE_BINS):
        k = i + treble
        clearness = _clearness(memory, snr, k)
        clear_sum, clear_bins = clear_sum + clearness * gain[k], clear_bins + clearness * clearness
        noisy = clip(1 - 4 * clearness, 0, 1)
        noisy_sum, noisy_bins = noisy_sum + noisy * gain[k], noisy_bins + noisy
        noise_sum += frame.noise_power[k]
    clear_gain, noisy_gain = total(clear_sum) / total(clear_bins), total(noisy_sum) / total(noisy_bins)
    line_power = LINE_OVER_TREBLE / TREBLE_BINS * total(noise_sum)

    for i in lanes(bins - first):
        k = i + first
        under = _FADE[i] * noisy_gain * minimum(line_power / frame.noise_power[k], 1)
        gain[k] = clip(under + _clearness(memory, snr, k) * (clear_gain - under), 0, 1)
