"""Compiling entry points."""

from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba import types
from numba.core import caching
from numba.core.errors import NumbaError

from rtmask.kernels.jit import c_entry, python_entry


def test_a_kernel_that_allocates_does_not_compile():
    def allocating():
        return len([1.0, 2.0])

    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        python_entry(allocating)


def test_an_entry_point_takes_only_its_own_types():
    with pytest.raises(TypeError, match="No matching definition"):
        python_entry(lambda x: x + 1, types.intp)("one")


def test_threads_share_one_compilation_and_leave_numba_as_it_was():
    def nothing():
        pass

    before = numba.config.CACHE_DIR, caching.Cache.load_overload
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: c_entry(nothing, types.void()), range(4)))) == 1
    assert (numba.config.CACHE_DIR, caching.Cache.load_overload) == before
