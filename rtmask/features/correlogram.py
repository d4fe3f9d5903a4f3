"""The correlogram: each channel's normalised autocorrelation, and what is read from it.

A(c, m, lag) = sum r(n) r(n - lag) / sqrt(sum r(n)^2 sum r(n - lag)^2), over the samples n of frame m. Lags
reach into the past, so LAGS rows must be readable before a frame. A `stride` above 1 sums every stride-th
sample only, which is enough for signals far below the Nyquist frequency.
"""

from rtmask.kernels.functions import clip
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, skip
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, sqrt, total

LAGS = 240
HALF_SUMS_FLOATS = 2 * LAGS * LANES  # The products, then the lagged energies.
ENERGY_FLOOR = 1e-30
_ROUNDING = 1e-6  # A sliding sum is not to be trusted further below its first value than this.


@kernel
def sum_half_frame(rows: Floats, hop: int, stride: int, sums: Floats) -> None:
    """The correlogram's sums over one hop. Each serves the two frames that overlap there."""
    for lag in range(0, LAGS, 8):  # Eight sums at once keep the multipliers busy.
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full(0)
        for n in range(0, hop, stride):
            now, k = rows[at(n * LANES)], at((n - lag) * LANES)
            s0, s1 = s0 + now * rows[k], s1 + now * rows[k - LANES]
            s2, s3 = s2 + now * rows[k - 2 * LANES], s3 + now * rows[k - 3 * LANES]
            s4, s5 = s4 + now * rows[k - 4 * LANES], s5 + now * rows[k - 5 * LANES]
            s6, s7 = s6 + now * rows[k - 6 * LANES], s7 + now * rows[k - 7 * LANES]
        k = at(lag * LANES)
        sums[k], sums[k + LANES], sums[k + 2 * LANES], sums[k + 3 * LANES] = s0, s1, s2, s3
        sums[k + 4 * LANES], sums[k + 5 * LANES], sums[k + 6 * LANES], sums[k + 7 * LANES] = s4, s5, s6, s7
    energies = skip(sums, LAGS * LANES)
    for first_lag in range(stride):
        energy = energy_of(skip(rows, -first_lag * LANES), hop, stride)
        energies[at(first_lag * LANES)] = energy
        for lag in range(first_lag + stride, LAGS, stride):
            entering, leaving = rows[at(-lag * LANES)], rows[at((hop - lag) * LANES)]
            energy += entering * entering - leaving * leaving
            energies[at(lag * LANES)] = energy


@kernel
def energy_of(rows: Floats, samples: int, stride: int) -> Vector:
    energy = full(0)
    for n in range(0, samples, stride):
        energy += rows[at(n * LANES)] * rows[at(n * LANES)]
    return energy


@inline
def _normalise(product: Vector, energy: Vector, lagged_energy: Vector) -> Vector:
    return clip(product / (sqrt(energy) * sqrt(lagged_energy)), -1, 1)


@kernel
def join_halves(earlier: Floats, later: Floats, correlogram: Floats, width: int) -> None:
    """A frame's correlogram from its halves' sums: one row for each lag, `width` apart."""
    energy = maximum(earlier[at(0)] + later[at(0)], ENERGY_FLOOR)
    floor = maximum(_ROUNDING * energy, ENERGY_FLOOR)
    for lag in range(LAGS):
        k = at(lag * LANES)
        lagged_energy = maximum(earlier[k + LAGS * LANES] + later[k + LAGS * LANES], floor)
        correlogram[at(lag * width)] = _normalise(earlier[k] + later[k], energy, lagged_energy)


@kernel
def correlation_at(rows: Floats, samples: int, stride: int, lag: int) -> Vector:
    """A at one lag, for the frame that starts at `rows`."""
    product, energy, lagged_energy = full(0), full(ENERGY_FLOOR), full(ENERGY_FLOOR)
    for n in range(0, samples, stride):
        now, then = rows[at(n * LANES)], rows[at((n - lag) * LANES)]
        product, energy, lagged_energy = product + now * then, energy + now * now, lagged_energy + then * then
    return _normalise(product, energy, lagged_energy)


@kernel
def correlate_channels(correlogram: Floats, width: int, similarity: Floats) -> None:
    """Pearson's correlation over the lags, of each channel with the next. The last channel's means nothing.

    One value is read past the correlogram's end.
    """
    for c in lanes(width):
        own = above = own_square = above_square = product = full(0)
        for lag in range(LAGS):
            a, b = correlogram[c + lag * width], correlogram[c + (lag * width + 1)]
            own, above, product = own + a, above + b, product + a * b
            own_square, above_square = own_square + a * a, above_square + b * b
        own_spread = maximum(own_square - own * own / LAGS, 1e-3)
        above_spread = maximum(above_square - above * above / LAGS, 1e-3)
        similarity[c] = _normalise(product - own * above / LAGS, own_spread, above_spread)


@kernel
def summarise(correlogram: Floats, width: int, weights: Floats, summary: Floats) -> None:
    """Add the channels' weighted sum, at each lag, to `summary`."""
    for lag in range(LAGS):
        weighted = full(0)
        for c in lanes(width):
            weighted += weights[c] * correlogram[c + lag * width]
        summary[lag] += total(weighted)
