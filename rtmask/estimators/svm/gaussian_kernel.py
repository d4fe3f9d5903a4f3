"""A Gaussian-kernel machine's decision values, for 32 units at a time.

f(x) = sum_j a_j exp(-|x - z_j|^2), where the kernel's width is in the scale of the features x and of the
landmarks z, which are an exact SVM's support vectors. |x - z|^2 = |x|^2 - 2 z.x + |z|^2 makes it one product.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.kernels.functions import exp
from rtmask.kernels.jit import inline
from rtmask.kernels.memory import Floats, round_up, skip
from rtmask.kernels.simd import LANES, Vector, at, full

UNITS = 2 * LANES
LANDMARK_BLOCK = 4


def landmark_table(landmarks: NDArray[Any]) -> NDArray[np.float32]:
    """Rows of 2 z and -|z|^2, padded to whole blocks. The padding needs coefficients of 0."""
    table = np.column_stack([2 * landmarks, -np.square(landmarks).sum(axis=1)]).astype(np.float32)
    return np.pad(table, ((0, round_up(len(table), LANDMARK_BLOCK) - len(table)), (0, 0)))


@inline
def _coefficient(coefficients: Floats, shared: bool, j: int, first: int) -> Vector:
    return full(coefficients[j]) if shared else coefficients[at(j * UNITS + first)]


@inline
def kernel_sums(
    features: Floats,
    dimensions: int,
    table: Floats,
    count: int,
    coefficients: Floats,
    shared: bool,
    out: Floats,
) -> None:
    """`features` is (dimensions, UNITS). `coefficients` is (count,) if `shared`, else (count, UNITS)."""
    low_norm = high_norm = low_sum = high_sum = full(0)
    for d in range(dimensions):
        low, high = features[at(d * UNITS)], features[at(d * UNITS + LANES)]
        low_norm, high_norm = low_norm + low * low, high_norm + high * high
    size = dimensions + 1
    for j in range(0, count, LANDMARK_BLOCK):  # Eight products at once keep the multipliers busy.
        z = skip(table, j * size)
        l0, h0 = z[dimensions] - low_norm, z[dimensions] - high_norm
        l1, h1 = z[size + dimensions] - low_norm, z[size + dimensions] - high_norm
        l2, h2 = z[2 * size + dimensions] - low_norm, z[2 * size + dimensions] - high_norm
        l3, h3 = z[3 * size + dimensions] - low_norm, z[3 * size + dimensions] - high_norm
        for d in range(dimensions):
            low, high = features[at(d * UNITS)], features[at(d * UNITS + LANES)]
            l0, h0 = l0 + z[d] * low, h0 + z[d] * high
            l1, h1 = l1 + z[size + d] * low, h1 + z[size + d] * high
            l2, h2 = l2 + z[2 * size + d] * low, h2 + z[2 * size + d] * high
            l3, h3 = l3 + z[3 * size + d] * low, h3 + z[3 * size + d] * high
        for i, (low, high) in enumerate(((l0, h0), (l1, h1), (l2, h2), (l3, h3))):
            low_sum += _coefficient(coefficients, shared, j + i, 0) * exp(low)
            high_sum += _coefficient(coefficients, shared, j + i, LANES) * exp(high)
    out[at(0)], out[at(LANES)] = low_sum, high_sum
