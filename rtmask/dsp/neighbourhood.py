"""The plus-shaped neighbourhood of May & Dau (2013): five bands by five frames."""

import numpy as np

from rtmask.dsp.frame import BANDS, PADDED_BANDS
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats
from rtmask.kernels.simd import lanes, where

ARM = 2
_BAND = np.arange(PADDED_BANDS, dtype=np.float32)


@kernel
def plus_mean(centre: Floats, time_sum: Floats, time_count: float, band_weight: float, mean: Floats) -> None:
    """The mean over one frame's plus. `time_sum` adds up the `time_count` other frames that exist.

    The edge bands have fewer neighbours, and divide by fewer. `band_weight` is 1 in the paper. All arrays
    hold PADDED_BANDS values, and `centre` must have ARM readable values on either side.
    """
    for c in lanes(BANDS):
        weighted, count = centre[c] + time_sum[c], 0 * _BAND[c] + 1 + time_count
        for step in range(1, ARM + 1):
            below, above = _BAND[c] > step - 1, _BAND[c] < BANDS - step
            weighted += band_weight * (where(below, centre[c - step], 0) + where(above, centre[c + step], 0))
            count += where(below, band_weight, 0) + where(above, band_weight, 0)
        mean[c] = weighted / count
