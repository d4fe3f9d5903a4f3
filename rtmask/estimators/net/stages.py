"""What lies between the matrix products."""

import numpy as np

from rtmask.estimators.net.dense import dense
from rtmask.estimators.net.shape import Layer
from rtmask.kernels.functions import clip, copy, sigmoid, tanh
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, layout, skip
from rtmask.kernels.simd import lanes, maximum

CELL_LIMIT = 100  # Far into tanh's plateau, yet a cell that has counted for an hour comes back at once.


def lstm_memory(layer: Layer) -> np.dtype:
    """At each position, `joined` holds the input and then the last output."""
    return layout(
        joined=("f4", layer.positions * layer.inputs), cell=("f4", layer.positions * layer.inputs // 2)
    )


@kernel
def rectify(x: Floats, layer: Layer) -> None:
    for i in lanes(layer.positions * layer.outputs):
        x[i] = maximum(x[i], 0)


@kernel
def join(x: Floats, skipped: Floats, layer: Layer) -> None:
    for i in lanes(layer.positions * layer.outputs):
        x[i] = maximum(x[i] + skipped[i], 0)


@kernel
def lstm(weights: Record, layer: Layer, x: Floats, state: Record, work: Record) -> None:
    """One step. `work` lends its `gates` and `rounded`."""
    units = layer.inputs // 2
    for position in range(layer.positions):
        copy(skip(x, position * units), skip(state.joined, position * layer.inputs), units)
    dense(weights, layer, state.joined, work.gates, work.rounded)
    for position in range(layer.positions):
        gates, cells = skip(work.gates, position * layer.outputs), skip(state.cell, position * units)
        output = skip(state.joined, position * layer.inputs + units)
        for i in lanes(units):
            cell = sigmoid(gates[i + units]) * cells[i] + sigmoid(gates[i]) * tanh(gates[i + 2 * units])
            cells[i] = clip(cell + 1e-20, -CELL_LIMIT, CELL_LIMIT)  # The offset keeps it from the denormals.
            output[i] = sigmoid(gates[i + 3 * units]) * tanh(cell)
