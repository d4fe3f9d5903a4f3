"""Vectors of 16 complex numbers, and the lane shuffles that an FFT needs."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rtmask.kernels.memory import pointer_to
from rtmask.kernels.simd import (
    FLOATS,
    LANES,
    arithmetic,
    define,
    define_type,
    kernel_only,
    shuffle,
    splat,
    vector,
)

_PAIR = ir.ArrayType(FLOATS, 2)
complex_vector = define_type("ComplexVectorType", _PAIR)
_add, _subtract, _multiply, _negate = map(arithmetic, ("fadd", "fsub", "fmul", "fneg"))

join = kernel_only("join(real, imaginary): a complex vector.")
real = kernel_only("real(z)")
imaginary = kernel_only("imaginary(z)")
conjugate = kernel_only("conjugate(z)")
times_minus_i = kernel_only("times_minus_i(z)")
reverse = kernel_only("reverse(z): the lanes in the opposite order.")
unzip = kernel_only("unzip(join(a, b)): of the 32 floats in a and b, the even as real, the odd as imaginary.")
rezip = kernel_only("rezip(z): the inverse of unzip.")


def _join(builder: Any, first: Any, second: Any) -> Any:
    return builder.insert_value(builder.insert_value(ir.Constant(_PAIR, None), first, 0), second, 1)


def _parts(builder: Any, z: Any) -> list[Any]:
    """The real and imaginary vectors of a complex vector or a complex64."""
    parts = [builder.extract_value(z, i) for i in (0, 1)]
    return parts if z.type == _PAIR else [splat(builder, part) for part in parts]


def _on_parts(formula: Any) -> Any:
    return lambda b, *values: _join(b, *formula(b, *(part for z in values for part in _parts(b, z))))


def _zip(builder: Any, x: Any, y: Any) -> list[Any]:
    return [
        shuffle(builder, x, y, [start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, 8)
    ]


def _product(b: Any, x: Any, y: Any, u: Any, v: Any) -> tuple[Any, Any]:
    return _subtract(b, _multiply(b, x, u), _multiply(b, y, v)), _add(
        b, _multiply(b, x, v), _multiply(b, y, u)
    )


def _scale(builder: Any, z: Any, factor: Any) -> Any:
    return _join(builder, *(_multiply(builder, part, factor) for part in _parts(builder, z)))


_ONE, _TWO = (complex_vector,), (complex_vector, complex_vector)
define(join, (vector, vector), complex_vector, _join)
define(real, _ONE, vector, lambda builder, z: builder.extract_value(z, 0))
define(imaginary, _ONE, vector, lambda builder, z: builder.extract_value(z, 1))
define(operator.mul, (complex_vector, vector), complex_vector, _scale)
define(operator.mul, (complex_vector, types.float32), complex_vector, _scale)
for _function, _operands, _formula in (
    (operator.add, _TWO, lambda b, x, y, u, v: (_add(b, x, u), _add(b, y, v))),
    (operator.sub, _TWO, lambda b, x, y, u, v: (_subtract(b, x, u), _subtract(b, y, v))),
    (operator.mul, _TWO, _product),
    (operator.mul, (complex_vector, types.complex64), _product),
    (conjugate, _ONE, lambda b, x, y: (x, _negate(b, y))),
    (times_minus_i, _ONE, lambda b, x, y: (y, _negate(b, x))),
    (reverse, _ONE, lambda b, *parts: [shuffle(b, p, p, reversed(range(LANES))) for p in parts]),
    (unzip, _ONE, lambda b, x, y: [shuffle(b, x, y, range(start, 2 * LANES, 2)) for start in (0, 1)]),
    (rezip, _ONE, _zip),
):
    define(_function, _operands, complex_vector, _on_parts(_formula))


@intrinsic
def complex_vectors(_: Any, place: Any) -> Any:
    """View an array that starts on a cache line as complex vectors of 32 floats each."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(pointer_to(builder, context, place, values[0]), _PAIR.as_pointer())

    return types.CPointer(complex_vector)(place), generate


def _interleave(builder: Any, x: Any, y: Any, run: int, span: int) -> list[Any]:
    """Runs from x and y in turn, within each span of lanes: of the spans' lower halves, then their upper."""
    lower = [
        i // span * span + i % span // (2 * run) * run + i % run + i // run % 2 * LANES for i in range(LANES)
    ]
    return [shuffle(builder, x, y, [i + half for i in lower]) for half in (0, span // 2)]


@intrinsic
def transpose(_: Any, block: Any) -> Any:
    """Transpose 16 complex vectors in place, by shuffles that are cheap on narrower registers too."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def merged(rows: list[Any]) -> list[Any]:
            if (run := len(rows) // 2) == 0:
                return rows
            pairs = [
                _interleave(builder, x, y, run, max(2 * run, 4))
                for x, y in zip(merged(rows[:run]), merged(rows[run:]), strict=True)
            ]
            halves = pairs if run <= 2 else zip(*pairs, strict=True)
            return [row for half in halves for row in half]

        for part in (0, 1):
            places = [builder.gep(values[0], [ir.IntType(32)(i), ir.IntType(32)(part)]) for i in range(LANES)]
            for place, row in zip(places, merged([builder.load(place) for place in places]), strict=True):
                builder.store(row, place)

    return types.void(block), generate
