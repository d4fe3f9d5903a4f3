"""The network's 128 bands: each bin up to 2.5 kHz, which keeps the harmonics, and then triangles."""

import numpy as np

from rtmask.dsp.bands import triangles
from rtmask.dsp.frame import CORE_BINS
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats
from rtmask.kernels.simd import LANES, at, full

NET_BANDS = 128
PLAIN_BINS = 80
WIDE_BANDS = NET_BANDS - PLAIN_BINS

_CENTRES = np.geomspace(PLAIN_BINS, CORE_BINS - 1, WIDE_BANDS)
WIDE_TRIANGLES = triangles(
    np.r_[PLAIN_BINS - 1, _CENTRES, CORE_BINS], np.arange(PLAIN_BINS, CORE_BINS, dtype=float)
)
_BINS_TO_BANDS = (WIDE_TRIANGLES / WIDE_TRIANGLES.sum(axis=0)).astype(np.float32)
_LOWER_BAND = np.minimum(WIDE_TRIANGLES.astype(bool).argmax(axis=1), WIDE_BANDS - 2)
_LOWER_SHARE = WIDE_TRIANGLES[np.arange(len(WIDE_TRIANGLES)), _LOWER_BAND].astype(np.float32)


@kernel
def to_bands(per_bin: Floats, per_band: Floats) -> None:
    """The mean under each triangle. The bands may take the bins' place."""
    copy(per_bin, per_band, PLAIN_BINS)
    low, middle, high = full(0), full(0), full(0)
    for k in range(CORE_BINS - PLAIN_BINS):
        value, weights = per_bin[PLAIN_BINS + k], at(k * WIDE_BANDS)
        low += value * _BINS_TO_BANDS[weights]
        middle += value * _BINS_TO_BANDS[weights + LANES]
        high += value * _BINS_TO_BANDS[weights + 2 * LANES]
    wide = at(PLAIN_BINS)
    per_band[wide], per_band[wide + LANES], per_band[wide + 2 * LANES] = low, middle, high


@inline
def to_bins(per_band: Floats, per_bin: Floats) -> None:
    """Interpolate between the bands' centres."""
    copy(per_band, per_bin, PLAIN_BINS)
    for k in range(CORE_BINS - PLAIN_BINS):
        lower, upper = per_band[PLAIN_BINS + _LOWER_BAND[k]], per_band[PLAIN_BINS + _LOWER_BAND[k] + 1]
        per_bin[PLAIN_BINS + k] = upper + _LOWER_SHARE[k] * (lower - upper)
