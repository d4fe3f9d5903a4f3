"""The amplitude modulation spectrogram (AMS): band envelopes at 4 kHz, and the spectra of their modulation.

Both stages are windowed DFTs, of which only magnitudes count. So time is measured from the window's centre,
where the even part of the samples meets only cosines and the odd part only sines, which halves the work.
"""

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.bands import mel_edges_hz, triangles
from rtmask.dsp.frame import BANDS, CORE_RATE_HZ, PADDED_BANDS, WAVEFORM_SAMPLES
from rtmask.kernels.complex_simd import complex_vectors, imaginary, join, real, transpose
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, sqrt

ENVELOPE_RATE_HZ = 4000
WINDOW_ENVELOPES = 128  # 32 ms
FEATURES = 15

DECIMATION = CORE_RATE_HZ // ENVELOPE_RATE_HZ
STEP_ENVELOPES = WAVEFORM_SAMPLES // DECIMATION
_SHORT_FRAME = 64  # 4 ms, padded to twice as many points.
_HALF_SHORT = _SHORT_FRAME // 2
_HALF_WINDOW = WINDOW_ENVELOPES // 2
_MODULATION_BINS = np.arange(2, 26)  # 15.625 Hz apart. No filter reaches the others.
_KEPT = (
    _SHORT_FRAME // DECIMATION - 1
)  # Samples of each phase that the next step's short frames reach back to.
_PHASE_SAMPLES = STEP_ENVELOPES + LANES


def _folded_dft(bins: NDArray[np.integer], window: NDArray[np.float64]) -> NDArray[np.float32]:
    """(bin, distance from the centre, cosine and sine) for a DFT of twice the length of a periodic window."""
    half = len(window) // 2
    angles = np.pi * np.outer(bins, np.arange(half + 1)) / len(window)
    return (np.stack([np.cos(angles), np.sin(angles)], axis=2) * window[half::-1, None]).astype(np.float32)


def _sparse(filters: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Each filter's first bin and the bin after its last, and the weights as (filter, bin)."""
    spans = [np.flatnonzero(weights > 1e-9)[[0, -1]] + (0, 1) for weights in filters.T]
    return np.array(spans), np.ascontiguousarray(filters.T, np.float32)


_MODULATION_EDGES_HZ = np.linspace(15.625, 400, FEATURES + 2)

_SHORT_DFT = _folded_dft(np.arange(1, _HALF_SHORT + 1), np.hamming(_SHORT_FRAME + 1)[:-1])
_MEL_SPANS, _MEL_WEIGHTS = _sparse(
    triangles(mel_edges_hz(), np.linspace(0, CORE_RATE_HZ / 2, _SHORT_FRAME + 1))
)
_MODULATION_DFT = _folded_dft(_MODULATION_BINS, np.hanning(WINDOW_ENVELOPES + 1)[:-1])
_MODULATION_WEIGHTS = triangles(_MODULATION_EDGES_HZ, _MODULATION_BINS * 15.625).astype(np.float32)
_LOWER_FILTER = np.minimum((_MODULATION_WEIGHTS > 0).argmax(axis=1), FEATURES - 2)  # A bin feeds two filters.
_BIN_COUNT = len(_MODULATION_BINS)

ENVELOPE_WORK = layout(
    phases=(
        "f4",
        (DECIMATION, _PHASE_SAMPLES),
    ),  # Every fourth sample, so that a vector holds 16 short frames.
    folded=("f4", (_HALF_SHORT + 1, 2, LANES)),
    magnitudes=("f4", (_SHORT_FRAME, LANES)),
)


@inline
def _accumulate(sums: Vector, folded: Vector, table: Floats, k: int, m: int) -> Vector:
    """Add the even part times a cosine, and the odd part times a sine."""
    return sums + join(real(folded) * table[k, m, 0], imaginary(folded) * table[k, m, 1])


@inline
def _magnitude(z: Vector) -> Vector:
    return sqrt(real(z) * real(z) + imaginary(z) * imaginary(z))


@inline
def _short_frame_sample(work: Record, first: int, n: int) -> Vector:
    """Sample n of the 16 short frames from `first` on."""
    return work.phases[at(n % DECIMATION * _PHASE_SAMPLES + n // DECIMATION + first)]


@inline
def _store_mirrored(work: Record, k: int, even_sums: Vector, odd_sums: Vector) -> None:
    """Bins k and 64 - k differ only in the sign of the terms at odd distances."""
    work.magnitudes[at(LANES * k)] = _magnitude(even_sums + odd_sums)
    work.magnitudes[at(LANES * (_SHORT_FRAME - k))] = _magnitude(even_sums - odd_sums)


@inline
def _short_spectra(work: Record, first: int) -> None:
    folded, zero = complex_vectors(work.folded), join(full(0), full(0))
    folded[0] = join(_short_frame_sample(work, first, _HALF_SHORT), full(0))
    for m in range(1, _HALF_SHORT + 1):
        earlier = _short_frame_sample(work, first, _HALF_SHORT - m)
        later = _short_frame_sample(work, first, _HALF_SHORT + m) if m < _HALF_SHORT else full(0)
        folded[m] = join(later + earlier, later - earlier)
    for k in range(0, _HALF_SHORT, 2):  # Two bins at a time keep the multipliers busy.
        even_0, odd_0 = _accumulate(zero, folded[0], _SHORT_DFT, k, 0), zero
        even_1, odd_1 = even_0, zero
        for m in range(1, _HALF_SHORT, 2):
            odd_0 = _accumulate(odd_0, folded[m], _SHORT_DFT, k, m)
            odd_1 = _accumulate(odd_1, folded[m], _SHORT_DFT, k + 1, m)
            even_0 = _accumulate(even_0, folded[m + 1], _SHORT_DFT, k, m + 1)
            even_1 = _accumulate(even_1, folded[m + 1], _SHORT_DFT, k + 1, m + 1)
        _store_mirrored(work, k + 1, even_0, odd_0)
        _store_mirrored(work, k + 2, even_1, odd_1)


@kernel
def band_envelopes(work: Record, waveform: Floats, envelopes: Floats) -> None:
    """From the next 256 samples at 16 kHz, 64 rows of PADDED_BANDS envelopes, which start on a cache line.

    May & Gerkmann (2014): env(c, j) = sum_k G[k, c] |X_k(j)|, with the mel filters G. X(j) is the 128-point
    DFT of the Hamming-windowed 4 ms that end with sample 4 j + 3.
    """
    for phase in range(DECIMATION):
        samples = skip(work.phases, phase * _PHASE_SAMPLES)
        copy(skip(samples, STEP_ENVELOPES), samples, _KEPT)
        for j in range(STEP_ENVELOPES):
            samples[_KEPT + j] = waveform[DECIMATION * j + phase]
    for first in range(0, STEP_ENVELOPES, LANES):
        _short_spectra(work, first)
        block = skip(envelopes, first * PADDED_BANDS)
        for c in range(PADDED_BANDS):
            band = min(c, BANDS - 1)  # The padding repeats the top band, so it never holds odd values.
            envelope = full(0)
            for k in range(_MEL_SPANS[band, 0], _MEL_SPANS[band, 1]):
                envelope += _MEL_WEIGHTS[band, k] * work.magnitudes[at(LANES * k)]
            block[at(c % LANES * PADDED_BANDS + c // LANES * LANES)] = envelope
        transpose(complex_vectors(block))


@inline
def _add_to_filters(features: Floats, width: int, k: int, spectrum: Vector) -> None:
    lower, magnitude = _LOWER_FILTER[k], _magnitude(spectrum)
    features[at(lower * width)] += _MODULATION_WEIGHTS[k, lower] * magnitude
    features[at((lower + 1) * width)] += _MODULATION_WEIGHTS[k, lower + 1] * magnitude


@kernel
def modulation_spectra(envelopes: Floats, width: int, features: Floats) -> None:
    """From 128 rows of envelope samples, 15 rows of features. A row is `width` channels, a multiple of 16.

    May & Gerkmann (2014): x_i(c) = sum_k T[k, i] |DFT_256(Hann_128 env(c, .))_k|, with triangles T spaced
    linearly from 15.6 to 400 Hz. The mean is not removed, so feature 0 is mostly the band's level.
    """
    for i in lanes(FEATURES * width):
        features[i] = full(0)
    for first in range(0, width, LANES):
        centre, sums = skip(envelopes, _HALF_WINDOW * width + first), floats_at(skip(features, first))
        for k in range(0, _BIN_COUNT, 4):
            z0 = z1 = z2 = z3 = join(centre[at(0)], full(0))
            for m in range(1, _HALF_WINDOW):
                later, earlier = centre[at(m * width)], centre[at(-m * width)]
                folded = join(later + earlier, later - earlier)
                z0 = _accumulate(z0, folded, _MODULATION_DFT, k, m)
                z1 = _accumulate(z1, folded, _MODULATION_DFT, k + 1, m)
                z2 = _accumulate(z2, folded, _MODULATION_DFT, k + 2, m)
                z3 = _accumulate(z3, folded, _MODULATION_DFT, k + 3, m)
            _add_to_filters(sums, width, k, z0)
            _add_to_filters(sums, width, k + 1, z1)
            _add_to_filters(sums, width, k + 2, z2)
            _add_to_filters(sums, width, k + 3, z3)
