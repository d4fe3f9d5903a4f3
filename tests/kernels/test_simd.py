"""Each word of the vector language, against NumPy."""

import numpy as np
import pytest
from numba import types
from numba.core.errors import TypingError

from rtmask.kernels import complex_simd as z
from rtmask.kernels import simd
from rtmask.kernels.functions import clip, copy
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, skip
from rtmask.kernels.simd import LANES, at, full, lanes

FLOATS = array_type("f4")


def random_floats(count, seed=0):
    values = allocate("f4", count)
    values[:] = 10 * np.random.default_rng(seed).standard_normal(count)
    return values


def real_words(x, y, out):
    a, b = x[at(0)], y[at(0)]
    summed = a
    summed += b
    summed *= 3
    words = (
        *(a + b, a - 2, 2 - a, a * b, a / b, 1 / a, -a, abs(a), summed),
        *(simd.minimum(a, b), simd.maximum(a, 0), simd.sqrt(abs(a)), simd.floor(a), simd.exponent(abs(a))),
        *(simd.where(a < b, a, 7), simd.where(a > 0, 1, 2), full(simd.total(a)), full(simd.largest(a))),
        simd.from_bits(full(0x3FC00000)),
    )
    for i, word in enumerate(words):
        out[at(i * LANES)] = word


def test_real_vectors():
    a, b, ones = random_floats(LANES), random_floats(LANES, 1), np.ones(LANES)
    expected = [
        *(a + b, a - 2, 2 - a, a * b, a / b, 1 / a, -a, abs(a), (a + b) * 3),
        *(np.minimum(a, b), np.maximum(a, 0), np.sqrt(abs(a)), np.floor(a), np.floor(np.log2(abs(a)))),
        *(np.where(a < b, a, 7), np.where(a > 0, 1, 2), ones * a.sum(), ones * a.max()),
        ones * 1.5,
    ]
    out = allocate("f4", len(expected) * LANES)
    python_entry(real_words, FLOATS, FLOATS, FLOATS)(a, b, out)
    np.testing.assert_allclose(out.reshape(-1, LANES), expected, rtol=2e-6)


def complex_words(x, out):
    a, b = z.complex_vectors(x)[0], z.complex_vectors(x)[1]
    words = (
        *(a + b, a - b, a * b, a * z.real(b), a * np.float32(3), a * np.complex64(1 + 2j)),
        *(z.conjugate(a), z.times_minus_i(a), z.reverse(a), z.join(z.imaginary(a), z.real(b))),
        *(z.unzip(a), z.rezip(z.unzip(a))),
    )
    for i, word in enumerate(words):
        z.complex_vectors(out)[i] = word


def as_complex(floats):
    parts = floats.reshape(-1, 2, LANES)
    return parts[:, 0] + 1j * parts[:, 1]


def test_complex_vectors():
    a, b = as_complex(x := random_floats(4 * LANES))
    expected = [
        *(a + b, a - b, a * b, a * b.real, a * 3, a * (1 + 2j)),
        *(a.conj(), -1j * a, a[::-1], a.imag + 1j * b.real),
        *(x[: 2 * LANES].view(np.complex64), a),
    ]
    out = allocate("f4", len(expected) * 2 * LANES)
    python_entry(complex_words, FLOATS, FLOATS)(x, out)
    np.testing.assert_allclose(as_complex(out), expected, rtol=2e-6)


def test_transpose():
    expected = as_complex(x := random_floats(2 * LANES * LANES)).T
    python_entry(lambda x: z.transpose(z.complex_vectors(x)), FLOATS)(x)
    np.testing.assert_array_equal(as_complex(x), expected)


def shift_down(x, count):
    copy(skip(x, 3), skip(x, 0), count)


@pytest.mark.parametrize(("count", "touched"), [(0, 0), (1, 16), (16, 16), (17, 32)])
def test_a_loop_runs_to_the_next_whole_vector_and_no_further(count, touched):
    x = np.arange(64, dtype=np.float32)
    python_entry(shift_down, FLOATS, types.intp)(x, count)
    np.testing.assert_array_equal(x, np.arange(64) + 3 * (np.arange(64) < touched))


def test_indices_shift_arrays_are_flat_and_int8_loads_as_float():
    def differences(table, out):
        for k in lanes(len(out)):
            out[k] = table[k + 5] - table[k + 2 - 1]

    table, out = np.random.default_rng(0).integers(-128, 128, (5, 8), np.int8), np.empty(32, np.float32)
    python_entry(differences, array_type("i1", 2), FLOATS)(table, out)
    np.testing.assert_array_equal(out, table.ravel()[5:37].astype(int) - table.ravel()[1:33])


def test_clip_turns_nan_into_its_lowest():
    def clipped(x):
        x[at(0)] = clip(x[at(0)], -1, 2)

    x = np.resize(np.float32([np.nan, -np.inf, np.inf, 0.5]), LANES)
    python_entry(clipped, FLOATS)(x)
    np.testing.assert_array_equal(x, np.resize([-1, -1, 2, 0.5], LANES))


def store_a_vector(x):
    x[at(0)] = full(1)


def store_a_number(x):
    x[at(0)] = 1.0


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (store_a_vector, array_type("f8")),
        (store_a_vector, array_type("i1")),
        (store_a_vector, array_type("f4", readonly=True)),
        (store_a_vector, types.float32[:]),
        (store_a_number, FLOATS),
        (lambda x: 1 if x[at(0)] > 0 else 2, FLOATS),
    ],
    ids=["float64", "int8", "read-only", "strided", "a number", "a branch on a vector"],
)
def test_what_has_no_meaning_does_not_compile(function, kind):
    with pytest.raises(TypingError):
        python_entry(function, kind)
