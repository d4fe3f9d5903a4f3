"""Records, and reaching them by address."""

import numba
import numpy as np
import pytest
from numba import types

from rtmask.kernels.jit import c_entry, python_entry
from rtmask.kernels.memory import ROWS, address_of, allocate, call, floats_at, layout, record_at, row, skip

INNER = layout(count="i8", values=("f4", 20))
OUTER = layout(flag="?", short=("f4", 3), inner=INNER, after="f4", table=ROWS)


def test_arrays_and_records_start_on_cache_lines():
    assert [OUTER.fields[name][1] for name in OUTER.names] == [0, 8, 64, 256, 264]
    assert (INNER.fields["values"][1], INNER.itemsize, layout().itemsize) == (64, 192, 64)


@pytest.mark.parametrize(("dtype", "count"), [("u1", 1), ("f4", 1001), (OUTER, 3)])
def test_memory_starts_on_a_cache_line_as_zeros(dtype, count):
    for array in [allocate(dtype, count) for _ in range(20)]:
        assert (array.ctypes.data % 64, array.shape, array.dtype) == (0, (count,), dtype)
        assert not array.view(np.uint8).any()


def bump(inner):
    inner.count += 1
    skip(floats_at(inner.values), 2)[1] = 5


def call_by_address(address, function):
    outer = record_at(address, OUTER)
    call(function, (outer.inner,))
    return address_of(outer.inner.values) - address


def test_a_kernel_calls_another_by_address_on_a_record_that_python_sees():
    outer, function = allocate(OUTER), c_entry(bump, types.void(numba.from_dtype(INNER)))
    assert python_entry(call_by_address, types.intp, types.intp)(outer.ctypes.data, function) == 128
    assert outer["inner"]["count"] == 1
    np.testing.assert_array_equal(outer["inner"]["values"][0], 5 * (np.arange(20) == 3))


def mark_second_row(address):
    row(record_at(address, OUTER).table, 1)[2] = 1


def test_a_copy_of_a_table_points_into_the_copy():
    original = allocate(np.uint8, OUTER.itemsize + 128)
    np.ndarray(1, OUTER, original)["table"] = (OUTER.itemsize - OUTER.fields["table"][1], 64)
    twin = original.copy()
    python_entry(mark_second_row, types.intp)(twin.ctypes.data)
    assert not original[OUTER.itemsize :].any()
    assert np.flatnonzero(twin[OUTER.itemsize :].view("f4")).tolist() == [16 + 2]
