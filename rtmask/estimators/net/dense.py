"""A layer's matrix product, with 8-bit weights and 16-bit inputs.

The weights then fit a core's cache, and one instruction multiplies twice as many as with floats.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from rtmask.estimators.net.shape import Layer
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import (
    FLOATS,
    LANES,
    at,
    define,
    define_type,
    full,
    kernel_only,
    lanes,
    largest,
    maximum,
    vector,
)

_INTEGERS, _PAIRS = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(32), 2 * LANES)
_sums = define_type("SumsType", _INTEGERS)
_no_sums, _as_floats = kernel_only("Sixteen integer zeros."), kernel_only("Integer sums as floats.")
define(_no_sums, (types.Integer,), _sums, lambda builder, _: ir.Constant(_INTEGERS, None))
define(_as_floats, (_sums,), vector, lambda builder, sums: builder.sitofp(sums, FLOATS))
define(operator.add, (_sums, _sums), _sums, lambda builder, a, b: builder.add(a, b))


@intrinsic
def _pair_products(_: Any, weights: Any, inputs: Any) -> Any:
    """weights[2 i] inputs[0] + weights[2 i + 1] inputs[1] in lane i, in a form that LLVM makes pmaddwd."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load(pointer: Any, bits: int, count: int) -> Any:
            return builder.load(
                builder.bitcast(pointer, ir.VectorType(ir.IntType(bits), count).as_pointer()), align=1
            )

        def pick(value: Any, order: Any) -> Any:
            return builder.shuffle_vector(
                value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
            )

        pair = builder.bitcast(
            pick(load(values[1], 32, 1), [0] * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
        )
        products = builder.mul(
            builder.sext(load(values[0], 8, 2 * LANES), _PAIRS), builder.sext(pair, _PAIRS)
        )
        return builder.add(pick(products, range(0, 2 * LANES, 2)), pick(products, range(1, 2 * LANES, 2)))

    return _sums(weights, inputs), generate


def layer_record(layer: Layer) -> np.dtype:
    """The weights lie as (block of 16 outputs, pair of inputs, output in the block, input in the pair)."""
    return layout(
        weights=("i1", (layer.outputs // LANES, layer.inputs // 2, LANES, 2)),
        scales=("f4", layer.outputs),
        bias=("f4", (layer.positions, layer.outputs)),
    )


def pack(record: Record, matrix: NDArray[np.float32], bias: NDArray[np.float32]) -> None:
    """Round a matrix of shape (outputs, inputs) into a layer's record, with a scale for each output."""
    record["scales"] = scales = np.abs(matrix).max(axis=1) / 127 + 1e-20
    record["weights"] = (
        np.rint(matrix / scales[:, None]).reshape(len(matrix) // LANES, LANES, -1, 2).swapaxes(1, 2)
    )
    record["bias"] = bias.reshape(-1, len(matrix))  # One for each position, or one for all.


def unpack(record: Record) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    matrix = record["weights"].swapaxes(1, 2).reshape(len(record["scales"]), -1) * record["scales"][:, None]
    return matrix, record["bias"].flatten()


@inline
def dense(record: Record, layer: Layer, x: Floats, y: Floats, rounded: Any) -> None:
    """y = W x + bias at each of the layer's positions. `rounded` is int16 work space."""
    weights, scales, bias = skip(record.weights, 0), floats_at(record.scales), floats_at(record.bias)
    _dense(weights, scales, bias, layer, floats_at(x), floats_at(y), skip(rounded, 0))


@kernel
def _dense(
    weights: Any, scales: Floats, bias: Floats, layer: Layer, x: Floats, y: Floats, rounded: Any
) -> None:
    count, peak = (layer.positions - 1) * layer.stride + layer.inputs, full(1e-6)
    for i in lanes(count):
        peak = maximum(peak, abs(x[i]))
    unit = largest(peak) / np.float32(32000)  # With up to 512 inputs, no sum overflows 32 bits.
    per_unit = np.float32(1) / unit
    for n in range(count):
        rounded[n] = np.int32(np.rint(x[n] * per_unit))

    for first in range(0, layer.outputs, LANES):
        block, scale = skip(weights, first * layer.inputs), scales[at(first)] * unit
        if layer.positions == 1:
            a, b, c, d = _four_sums(block, 2 * LANES, rounded, 2, range(0, layer.inputs, 8))
            y[at(first)] = _as_floats(a + b + c + d) * scale + bias[at(first)]
            continue
        for position in range(0, layer.positions, 4):  # Four positions share each load of the weights.
            inputs = skip(rounded, position * layer.stride)
            for i, sums in enumerate(_four_sums(block, 0, inputs, layer.stride, range(0, layer.inputs, 2))):
                out = at((position + i) * layer.outputs + first)
                y[out] = _as_floats(sums) * scale + bias[out]


@inline
def _four_sums(weights: Any, weights_apart: int, inputs: Any, inputs_apart: int, starts: range) -> Any:
    """Four at once, so that none waits for its last addition."""
    a = b = c = d = _no_sums(0)
    for n in starts:
        w, x = skip(weights, LANES * n), skip(inputs, n)
        a = a + _pair_products(w, x)
        b = b + _pair_products(skip(w, weights_apart), skip(x, inputs_apart))
        c = c + _pair_products(skip(w, 2 * weights_apart), skip(x, 2 * inputs_apart))
        d = d + _pair_products(skip(w, 3 * weights_apart), skip(x, 3 * inputs_apart))
    return a, b, c, d
