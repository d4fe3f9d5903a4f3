"""The likelihood of a vector under a mixture of up to 16 full-covariance Gaussians, one in each lane.

A mixture is a table of rows. The first holds ln(weight / sqrt(det(2 pi Sigma))). Then, for each dimension i,
come an offset and the i + 1 entries of row i of the triangular U, where U'U = Sigma^-1 / 2. Whitening before
squaring keeps float32 accurate, as no large terms cancel.
"""

from rtmask.kernels.functions import exp, log
from rtmask.kernels.jit import inline
from rtmask.kernels.memory import Floats
from rtmask.kernels.simd import LANES, Vector, at, full, largest, total

COMPONENTS = LANES


def table_rows(dimensions: int) -> int:
    return (dimensions + 1) * (dimensions + 2) // 2


@inline
def whitened(table: Floats, x: Floats, stride: int, i: int) -> Vector:
    """Entry i of U (x - mu), for a vector whose values lie `stride` apart."""
    place = LANES * ((i + 1) * (i + 2) // 2)
    entry = table[at(place)]
    for j in range(i + 1):
        entry += table[at(place + LANES * (j + 1))] * x[j * stride]
    return entry


@inline
def log_sum_exp(scores: Vector) -> float:
    best = largest(scores)
    return best + largest(log(full(total(exp(scores - best)))))


@inline
def log_likelihood(table: Floats, x: Floats, stride: int, dimensions: int) -> float:
    """ln sum_j w_j Normal(x; mu_j, Sigma_j)."""
    scores = table[at(0)]
    for i in range(dimensions):
        entry = whitened(table, x, stride, i)
        scores -= entry * entry
    return log_sum_exp(scores)
