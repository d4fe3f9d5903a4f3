"""For `pytest --guards`: finds kernels that stray from their tables, which no bounds check would.

Each allocation ends at a page that cannot be touched. Before it, after each array in a record, and after each
row of a stream's tables lies a canary of NaNs: writing to it fails the test, and using it spoils the sound.
"""

import ctypes
import functools
import mmap
import weakref

import numpy as np
import pytest

from rtmask.kernels import memory

CANARY = 0x7FC0FFEE
LINE = memory.ALIGNMENT_BYTES
_plain_layout = memory.layout
_gaps = {}  # Of each record type: the offsets of its own canaries.
_watched = []  # A weak reference to some words, and the places of their canaries.
_recent = []  # Keeps this test's memory until it has been checked.


def layout(**fields):
    spaced = {}
    for name, field in fields.items():
        spaced[name] = field
        if np.dtype(field).itemsize >= LINE:
            spaced[f"after {name}"] = ("u1", LINE)
    whole = _plain_layout(**spaced)
    record = whole[list(fields)] if fields else whole
    _gaps[record] = [whole.fields[name][1] for name in spaced if name not in fields]
    return record


def canaries_in(dtype, count=1, start=0):
    """Their offsets, in `count` items of any type."""
    offsets = list(_gaps.get(dtype.base, ()))
    for field, offset in (dtype.base.fields or {}).values():
        offsets += canaries_in(field, 1, offset)
    items = range(count * int(np.prod(dtype.shape))) if offsets else ()
    return [start + item * dtype.base.itemsize + offset for item in items for offset in offsets]


def watch(pages, offsets):
    places = (np.array(offsets, int)[:, None] // 4 + np.arange(LINE // 4)).ravel()
    pages.view(np.uint32)[places] = CANARY
    _watched.append((weakref.ref(pages), places))
    _recent.append(pages)


def allocate(dtype, count=1):
    size = memory.round_up(np.dtype(dtype).itemsize * count, LINE)
    end = memory.round_up(size + LINE, mmap.PAGESIZE)
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    watch(pages, [*range(0, end - size, LINE), *canaries_in(np.dtype(dtype), count, end - size)])
    return np.ndarray(count, dtype, pages, end - size)


def spread_rows(state, blank):
    """A stream's blank state with a canary after every row, and the offsets of all its canaries."""
    records = {"group_records": state.GROUP, "sequences": state.SEQUENCE, "frames": state.FRAME}
    header = np.ndarray(1, state.STATE, blank.copy())[0]
    places = {name: state.STATE.fields[name][1] for name in state._TABLES}
    starts = [place + header[name]["offset_bytes"] for name, place in places.items()]
    end, canaries = state.STATE.itemsize + LINE, [state.STATE.itemsize, *canaries_in(state.STATE)]
    for name, start, stop in zip(places, starts, [*starts[1:], len(blank)], strict=True):
        row_bytes = int(header[name]["row_bytes"])
        assert not blank[start:stop].any()
        header[name] = (end - places[name], row_bytes + LINE)
        for _ in range((stop - start) // row_bytes):
            canaries += [*canaries_in(records.get(name, np.dtype("f4")), 1, end), end + row_bytes]
            end += row_bytes + LINE
    spread = np.zeros(end, np.uint8)
    spread[: state.STATE.itemsize] = header.base.view(np.uint8)
    watch(spread, canaries)
    return spread, canaries


def install():
    """Before anything else of rtmask is imported."""
    memory.layout, memory.allocate = layout, allocate
    from rtmask.dsp import state

    plain_blank, canaries = state.blank_state, {}

    @functools.cache
    def blank_state(*sizes):
        blank, canaries[id(blank)] = spread_rows(state, plain_blank(*sizes))
        return blank

    state.blank_state = blank_state
    from rtmask.engine import Engine

    plain_init, plain_reset = Engine.__init__, Engine.reset

    def init(engine, *arguments):
        plain_init(engine, *arguments)
        pages = engine._memory.base
        watch(pages, np.add(canaries[id(engine._blank)], engine.address - pages.ctypes.data))

    def reset(engine):
        """It would hide the evidence."""
        check(engine._memory.base, engine._estimator_memory.base)
        plain_reset(engine)
        _restore(engine._estimator_memory.base)

    Engine.__init__, Engine.reset = init, reset


def _canaries(owners):
    for reference, places in _watched:
        pages = reference()
        if pages is not None and (not owners or any(pages is owner for owner in owners)):
            yield pages.view(np.uint32), places


def _restore(*owners):
    for words, places in _canaries(owners):
        words[places] = CANARY


def check(*owners):
    for words, places in _canaries(owners):
        if len(dead := places[words[places] != CANARY]):
            _restore(*owners)
            pytest.fail(f"a kernel wrote past a table, at the bytes {4 * dead} of {4 * len(words)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    result = yield
    check()
    _recent.clear()
    _watched[:] = [entry for entry in _watched if entry[0]() is not None]
    return result
