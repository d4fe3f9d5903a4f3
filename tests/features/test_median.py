import numpy as np
import pytest
from numba import types

from rtmask.dsp.frame import PADDED_BANDS
from rtmask.features.median import MEDIAN_STEPS, RUNNING_MEDIAN, update_median
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, record_at, skip


def _run(address, values, medians):
    for i in range(len(values)):
        update_median(
            record_at(address, RUNNING_MEDIAN),
            skip(values, i * PADDED_BANDS),
            skip(medians, i * PADDED_BANDS),
        )


@pytest.mark.parametrize("kind", ["wide", "ties", "rising", "falling"])
def test_the_running_median_is_exact(kind):
    shape, rng = (3 * MEDIAN_STEPS, PADDED_BANDS), np.random.default_rng(0)
    values = (rng.integers(0, 4, shape) if kind == "ties" else rng.lognormal(0, 8, shape)).astype(np.float32)
    if kind in ("rising", "falling"):
        values = np.sort(values, axis=0)[:: 1 if kind == "rising" else -1].copy()
    memory, medians, rows = allocate(RUNNING_MEDIAN), np.empty_like(values), array_type("f4", 2)
    python_entry(_run, types.intp, rows, rows)(memory.ctypes.data, values, medians)
    expected = [np.median(values[max(0, i + 1 - MEDIAN_STEPS) : i + 1], axis=0) for i in range(len(values))]
    np.testing.assert_array_equal(medians, expected)
