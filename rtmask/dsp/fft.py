"""A real FFT of 32 L points, for any L up to 192. It never allocates.

The real signal is packed into 16 L complex points, seen as L rows of 16 lanes. Stockham passes transform
down the columns, all 16 at once. After a twiddle and a transposition, the same passes transform the rows.
"""

import numpy as np

from rtmask.kernels.complex_simd import (
    complex_vectors,
    conjugate,
    imaginary,
    join,
    real,
    reverse,
    rezip,
    times_minus_i,
    transpose,
    unzip,
)
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import LANES, Vector, at, full

MAX_ROWS = 192
MAX_POINTS = 2 * LANES * MAX_ROWS

FFT_PLAN = layout(
    rows="i8",
    passes="i8",
    radices=("i8", 8),
    column_roots=("c8", MAX_ROWS),
    row_roots=("c8", LANES),
    twiddles=("f4", (MAX_ROWS, 2, LANES)),
    unpacking=("f4", (MAX_ROWS, 2, LANES)),
)


def plan_fft(plan: Record, points: int) -> None:
    """Fill an FFT_PLAN record."""
    rows = points // (2 * LANES)
    radices: list[int] = []
    for radix in (4, 2, *range(3, rows + 1, 2)):
        while rows // np.prod(radices, dtype=int) % radix == 0:
            radices.append(radix)
    plan["rows"], plan["passes"], plan["radices"][: len(radices)] = rows, len(radices), radices
    plan["column_roots"][:rows] = np.exp(-2j * np.pi * np.arange(rows) / rows)
    plan["row_roots"] = np.exp(-2j * np.pi * np.arange(LANES) / LANES)
    twiddles = np.exp(-4j * np.pi * np.outer(np.arange(rows), np.arange(LANES)) / points)
    unpacking = 0.5 - 0.5j * np.exp(-2j * np.pi * np.arange(rows * LANES).reshape(-1, LANES) / points)
    for name, table in (("twiddles", twiddles), ("unpacking", unpacking)):
        plan[name][: len(table)] = np.stack([table.real, table.imag], axis=1)


def spectrum_floats(points: int) -> int:
    """Room for a spectrum: real parts, then imaginary parts, each padded by a vector."""
    return points + 2 * LANES


def scratch_floats(points: int) -> int:
    """Room for `forward` and `inverse` to work in."""
    return 3 * (points + 2 * LANES * LANES)


@inline
def imaginary_offset(plan: Record) -> int:
    return (plan.rows + 1) * LANES


@inline
def _radix_4(x: Vector, y: Vector, groups: int, stride: int, roots: Floats) -> None:
    quarter = groups * stride
    for p in range(groups):
        w1, w2, w3 = roots[stride * p], roots[2 * stride * p], roots[3 * stride * p]
        for i in range(stride * p, stride * p + stride):
            a, b, c, d = x[i], x[i + quarter], x[i + 2 * quarter], x[i + 3 * quarter]
            turned = times_minus_i(b - d)
            y1, y2, y3 = (a - c) + turned, (a + c) - (b + d), (a - c) - turned
            if p:
                y1, y2, y3 = y1 * w1, y2 * w2, y3 * w3
            j = i + 3 * stride * p
            y[j], y[j + stride], y[j + 2 * stride], y[j + 3 * stride] = (a + c) + (b + d), y1, y2, y3


@inline
def _radix_2(x: Vector, y: Vector, groups: int, stride: int, roots: Floats) -> None:
    for p in range(groups):
        for i in range(stride * p, stride * p + stride):
            a, b = x[i], x[i + groups * stride]
            y[i + stride * p], y[i + stride * p + stride] = a + b, (a - b) * roots[stride * p]


@inline
def _radix_odd(x: Vector, y: Vector, radix: int, groups: int, stride: int, roots: Floats) -> None:
    """Outputs k and radix - k share their products."""
    step = groups * stride
    rows = radix * step
    for p in range(groups):
        for i in range(stride * p, stride * p + stride):
            out = i + (radix - 1) * stride * p
            for k in range(radix // 2 + 1):
                even, odd, angle = x[i], join(full(0), full(0)), 0
                for j in range(1, radix // 2 + 1):
                    angle += k * step - (rows if angle + k * step >= rows else 0)
                    a, b = x[i + j * step], x[i + rows - j * step]
                    even, odd = even + (a + b) * roots[angle].real, odd + (a - b) * roots[angle].imag
                y[out + k * stride] = (even - times_minus_i(odd)) * roots[stride * p * k]
                if k:
                    y[out + (radix - k) * stride] = (even + times_minus_i(odd)) * roots[
                        stride * p * (radix - k)
                    ]


@kernel
def _transform(plan: Record, scratch: Floats) -> Floats:
    """The complex FFT of the rows at the start of `scratch`. Returns where it left the spectrum."""
    rows = plan.rows
    x = complex_vectors(scratch)
    y = skip(x, rows + LANES)
    groups, stride = rows, 1
    for i in range(plan.passes):
        radix = plan.radices[i]
        groups //= radix
        if radix == 4:
            _radix_4(x, y, groups, stride, plan.column_roots)
        elif radix == 2:
            _radix_2(x, y, groups, stride, plan.column_roots)
        else:
            _radix_odd(x, y, radix, groups, stride, plan.column_roots)
        x, y, stride = y, x, stride * radix

    twiddles = complex_vectors(plan.twiddles)
    for r in range(rows):
        x[r] = x[r] * twiddles[r]

    out = skip(scratch, 4 * LANES * (rows + LANES))
    offset = imaginary_offset(plan)
    # Last block first: what it writes past a row's end is then overwritten.
    for first in range((rows - 1) // LANES * LANES, -1, -LANES):
        block = skip(x, first)
        transpose(block)
        _radix_4(block, y, 4, 1, plan.row_roots)
        _radix_4(y, block, 1, 4, plan.row_roots)
        for r in range(LANES):
            k = at(first + r * rows)
            out[k], out[k + offset] = real(block[r]), imaginary(block[r])
    return out


@inline
def bins(spectrum: Floats, offset: int, first: int) -> Vector:
    """Sixteen bins of a spectrum whose imaginary parts start at `offset`."""
    return join(spectrum[at(first)], spectrum[at(first + offset)])


@kernel
def forward(plan: Record, signal: Floats, window: Floats, spectrum: Floats, scratch: Floats) -> None:
    """spectrum = rfft(signal * window)."""
    packed, half, offset = complex_vectors(scratch), plan.rows * LANES, imaginary_offset(plan)
    for r in range(plan.rows):
        n = at(2 * LANES * r)
        packed[r] = unzip(join(signal[n] * window[n], signal[n + LANES] * window[n + LANES]))
    z = _transform(plan, scratch)
    z[half], z[offset + half] = z[0], z[offset]
    unpacking = complex_vectors(plan.unpacking)
    for r in range(plan.rows):
        k = LANES * r
        mirrored = conjugate(reverse(bins(z, offset, half - k - LANES + 1)))
        x = mirrored + (bins(z, offset, k) - mirrored) * unpacking[r]
        spectrum[at(k)], spectrum[at(k + offset)] = real(x), imaginary(x)
    spectrum[half] = z[0] - z[offset]


@kernel
def inverse(plan: Record, spectrum: Floats, gain: Floats, signal: Floats, scratch: Floats) -> None:
    """signal = irfft(spectrum * gain) * points / 2."""
    packed, half, offset = complex_vectors(scratch), plan.rows * LANES, imaginary_offset(plan)
    unpacking = complex_vectors(plan.unpacking)
    for r in range(plan.rows):
        k, opposite = LANES * r, half - LANES * r - LANES + 1
        mirrored = reverse(bins(spectrum, offset, opposite) * gain[at(opposite)])
        packed[r] = mirrored + (conjugate(bins(spectrum, offset, k) * gain[at(k)]) - mirrored) * unpacking[r]
    z = _transform(plan, scratch)
    for r in range(plan.rows):
        samples = rezip(conjugate(bins(z, offset, LANES * r)))
        signal[at(2 * LANES * r)], signal[at(2 * LANES * r + LANES)] = real(samples), imaginary(samples)
