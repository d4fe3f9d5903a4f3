"""For `pytest --guards`: finds kernels that stray from their tables, which no bounds check would.

Each allocation ends at a page that cannot be touched. Before it, after each array in a record, and after each
row of a stream's tables lies a canary of NaNs: writing to it fails the test, and using it spoils the sound.
"""

import ctypes
import functools
import itertools
import mmap
import weakref

import numpy as np
import pytest

from rtmask.kernels import memory

CANARY = 0x7FC0FFEE
LINE = memory.ALIGNMENT_BYTES
_plain_layout = memory.layout
_gaps = {}  # Of each record type: its own canaries, as {offset: the name of what lies before}.
_watched = {}  # For the id of some memory: a weak reference to it, and its canaries.
_recent = []  # Keeps this test's memory until it has been checked.
_MATRICES = {"nearby_snr"}  # A field of each record whose arrays are also read together, as rows.


def layout(**fields):
    spaced = {}
    for name, field in fields.items():
        spaced[name] = field
        if np.dtype(field).itemsize >= LINE and not _MATRICES & set(fields):
            spaced[f"the end of {name}"] = ("u1", LINE)
    whole = _plain_layout(**spaced)
    record = whole[list(fields)] if fields else whole
    _gaps[record] = {whole.fields[name][1]: name for name in spaced if name not in fields}
    return record


def canaries_in(dtype, count=1, start=0):
    """Those of `count` items of any type."""
    own = dict(_gaps.get(dtype.base, {}))
    for field, offset in (dtype.base.fields or {}).values():
        own |= canaries_in(field, 1, offset)
    items = range(count * int(np.prod(dtype.shape))) if own else ()
    return {start + i * dtype.base.itemsize + offset: name for i in items for offset, name in own.items()}


def _words(canaries):
    return np.array(list(canaries), int)[:, None] // 4 + np.arange(LINE // 4)


def watch(pages, canaries):
    pages.view(np.uint32)[_words(canaries)] = CANARY
    key = id(pages)
    _watched.setdefault(key, (weakref.ref(pages, lambda _: _watched.pop(key)), {}))
    _watched[key][1].update(canaries)
    _recent.append(pages)


def check(pages):
    canaries = _watched[id(pages)][1]
    lines = pages.view(np.uint32)[_words(canaries)]
    dead = (lines != CANARY).any(axis=1)
    if (~lines.any(axis=1)).sum() > 5:  # No overrun: on a new noise floor, the loop zeroes whole records.
        dead &= lines.any(axis=1)
    if names := {name for name, is_dead in zip(canaries.values(), dead, strict=True) if is_dead}:
        watch(pages, canaries)
        pytest.fail(f"a kernel wrote past {', '.join(sorted(names))}")


def allocate(dtype, count=1):
    size = memory.round_up(np.dtype(dtype).itemsize * count, LINE)
    end = memory.round_up(size + LINE, mmap.PAGESIZE)
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8, end)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    watch(pages, dict.fromkeys(range(0, end - size, LINE), "the start of an allocation"))
    watch(pages, canaries_in(np.dtype(dtype), count, end - size))
    return np.ndarray(count, dtype, pages, end - size)


def spread_rows(state, blank):
    """A stream's blank state with a canary after every row."""
    records = {
        "channel_records": state.CHANNEL,
        "group_records": state.GROUP,
        "sequences": state.SEQUENCE,
        "frames": state.FRAME,
    }
    header = np.ndarray(1, state.STATE, blank.copy())
    places = {name: state.STATE.fields[name][1] for name in state._TABLES}
    starts = sorted((place + header[name]["offset_bytes"].item(), name) for name, place in places.items())
    end, canaries = state.STATE.itemsize, canaries_in(state.STATE)
    assert not blank[end:].any()
    for (start, name), (stop, _) in itertools.pairwise([*starts, (len(blank), None)]):
        row_bytes = header[name]["row_bytes"].item()
        gap = 0 if name == "spectra" else LINE  # FRAME promises estimators those one after another.
        header[name] = (end - places[name], row_bytes + gap)
        if not gap:
            row_bytes = stop - start
        for _ in range((stop - start) // row_bytes):
            canaries |= canaries_in(records.get(name, np.dtype("f4")), 1, end)
            canaries[end + row_bytes] = f"a row of {name}"
            end += row_bytes + LINE
    spread = np.zeros(end, np.uint8)
    spread[: state.STATE.itemsize] = header.view(np.uint8)
    watch(spread, canaries)
    return spread


def install():
    """Before anything else of rtmask is imported."""
    memory.layout, memory.allocate = layout, allocate
    from rtmask.dsp import state

    plain_blank = state.blank_state
    state.blank_state = functools.cache(lambda *sizes: spread_rows(state, plain_blank(*sizes)))
    from rtmask.engine import Engine

    plain_init, plain_reset = Engine.__init__, Engine.reset

    def init(engine, *arguments):
        plain_init(engine, *arguments)
        pages, canaries = engine._memory.base, _watched[id(engine._blank)][1]
        start = engine.address - pages.ctypes.data
        watch(pages, {start + offset: name for offset, name in canaries.items()})

    def reset(engine):
        """It would hide the evidence."""
        check(engine._memory.base)
        check(pages := engine._estimator_memory.base)
        plain_reset(engine)
        watch(pages, _watched[id(pages)][1])

    Engine.__init__, Engine.reset = init, reset


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    result = yield
    for pages in [reference() for reference, _ in list(_watched.values())]:
        if pages is not None:
            check(pages)
    _recent.clear()
    return result
