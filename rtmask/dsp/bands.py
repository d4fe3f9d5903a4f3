"""May & Gerkmann's 25 mel bands: from bins to bands, and back."""

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.frame import BANDS, CORE_BINS, POWER_FLOOR
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, layout
from rtmask.kernels.simd import LANES, at, full, lanes, total

_WIDEST_BAND_BINS = 4 * LANES


def mel_edges_hz(bands: int = BANDS, lowest_hz: float = 80, highest_hz: float = 8000) -> NDArray[np.float64]:
    """The feet and peaks of triangles that are equally spaced in mel = 2595 log10(1 + f / 700)."""
    return np.geomspace(700 + lowest_hz, 700 + highest_hz, bands + 2) - 700


def triangles(edges: NDArray[np.float64], points: NDArray[np.floating]) -> NDArray[np.float64]:
    """Filters of shape (points, bands). Band c is 0 at edges[c], 1 at edges[c + 1] and 0 at edges[c + 2]."""
    return np.stack([np.interp(points, edges[c : c + 3], [0, 1, 0]) for c in range(len(edges) - 2)], axis=1)


BAND_CENTRES_HZ = mel_edges_hz()[1:-1]

BAND_PLAN = layout(
    first_bin=("i4", BANDS + 2),  # The first bin above each edge.
    weights=("f4", (BANDS, _WIDEST_BAND_BINS)),  # G[k, c], from the band's first bin on.
    rise=("f4", CORE_BINS + 2 * LANES),  # How far each bin lies from the centre below it to the one above.
)


def plan_bands(plan: Record, spacing_hz: float, nyquist_hz: float) -> None:
    """Fill a BAND_PLAN record. Bands above the Nyquist frequency get no weight."""
    frequencies_hz = np.arange(CORE_BINS) * spacing_hz
    weights = triangles(mel_edges_hz(), frequencies_hz) * (frequencies_hz < nyquist_hz)[:, None]
    plan["first_bin"] = np.searchsorted(frequencies_hz, mel_edges_hz())
    for c, first in enumerate(plan["first_bin"][:BANDS]):
        band = weights[first : first + _WIDEST_BAND_BINS, c]
        plan["weights"][c, : len(band)] = band
    plan["rise"][:CORE_BINS] = np.interp(frequencies_hz, BAND_CENTRES_HZ, np.arange(BANDS)) % 1


@kernel
def band_mean(plan: Record, values: Floats, power: Floats, means: Floats) -> None:
    """means[c] = sum_k G[k,c] values[k] power[k] / sum_k G[k,c] power[k]."""
    for c in range(BANDS):
        first = plan.first_bin[c]
        weighted, weight = full(0), full(POWER_FLOOR)
        for k in lanes(plan.first_bin[c + 2] - first):
            share = plan.weights[k + c * _WIDEST_BAND_BINS] * power[k + first]
            weighted += share * values[k + first]
            weight += share
        means[c] = total(weighted) / total(weight)


@kernel
def bands_to_bins(plan: Record, per_band: Floats, per_bin: Floats) -> None:
    """Interpolate between the band centres, and hold the end values outside them.

    It fills the core bins, and may overwrite one vector after them.
    """
    per_bin[at(0)] = full(per_band[0])
    for c in range(BANDS - 1):  # Upwards, so that each stretch overwrites the last one's overrun.
        first = plan.first_bin[c + 1]
        for k in lanes(plan.first_bin[c + 2] - first):
            per_bin[k + first] = per_band[c] + (per_band[c + 1] - per_band[c]) * plan.rise[k + first]
    for k in lanes(CORE_BINS - plan.first_bin[BANDS]):
        per_bin[k + plan.first_bin[BANDS]] = full(per_band[BANDS - 1])
