"""An engine with no Python. `Engine` sets one up for each rate, and the library keeps its words, to copy."""

import errno
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from rtmask.dsp.blocks import run_block
from rtmask.dsp.state import STATE
from rtmask.engine import Engine, set_floor
from rtmask.integrations.native.linker import Linker, words_of
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import PAGE_BYTES, Record, floats_at, layout, record_at, round_up
from rtmask.options import Options

RATES_HZ = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000, 176400, 192000)

# An instance is one allocation: an INSTANCE record, then the engine's own arrays. It starts as zeros but for
# a few WORDs.
WORD = np.dtype([("offset_bytes", "i8"), ("value", "i8"), ("is_relative", "i8")])
SPAN = np.dtype([("address", "i8"), ("bytes", "i8")])
RECIPE = np.dtype(
    [(name, "i8") for name in ("rate", "channels", "delay_samples", "bytes", "words", "tables")]
    + [("default_db", "f8")]
)
INSTANCE = layout(recipe="i8", attenuation_db="f8", bypass="?", checksum="f4")
_LIST = np.dtype([("count", "i8"), ("item_bytes", "i8"), ("first", "i8")])

calloc = types.ExternalFunction("calloc", types.intp(types.intp, types.intp))
free = types.ExternalFunction("free", types.void(types.intp))
_aligned_alloc = types.ExternalFunction("aligned_alloc", types.intp(types.intp, types.intp))
_memset = types.ExternalFunction("memset", types.intp(types.intp, types.intc, types.intp))
_errno = types.ExternalFunction("__errno_location", types.CPointer(types.intc)())
_INTEGER = layout(value="i8")
_set_floor = inline(set_floor)


def _keep_list(linker: Linker, dtype: np.dtype, rows: list[Any]) -> int:
    return linker.keep(np.array([(len(rows), dtype.itemsize, linker.keep(np.array(rows, dtype)))], _LIST))


@inline
def _addresses_in(list_address: int) -> range:
    items = record_at(list_address, _LIST)
    return range(items.first, items.first + items.count * items.item_bytes, items.item_bytes)


def keep_recipes(linker: Linker, options: Options, channel_counts: Sequence[int]) -> int:
    """The address of a list of RECIPEs."""
    engines = (Engine(rate, channels, options) for rate in RATES_HZ for channels in channel_counts)
    return _keep_list(linker, RECIPE, [_recipe(linker, engine) for engine in engines])


def _recipe(linker: Linker, engine: Engine) -> tuple[Any, ...]:
    own, shared = engine.arrays
    starts = np.cumsum([PAGE_BYTES, *(round_up(array.nbytes, PAGE_BYTES) for array in own)])
    places = {array.ctypes.data: start for array, start in zip(own, starts, strict=False)}
    words = [
        (start + 8 * index, places.get(values[index], values[index]), values[index] in places)
        for values, start in zip(map(words_of, own), starts, strict=False)
        for index in np.flatnonzero(values)
    ]
    tables = [(linker.keep(array), array.nbytes) for array in shared]
    lists = _keep_list(linker, WORD, words), _keep_list(linker, SPAN, tables)
    return engine.rate, engine.channels, engine.delay_samples, starts[-1], *lists, engine.max_attenuation_db


@inline
def state_of(instance: int) -> Record:
    return record_at(instance + PAGE_BYTES, STATE)


@inline
def recipe_of(instance: int) -> Record:
    return record_at(record_at(instance, INSTANCE).recipe, RECIPE)


@kernel
def create(recipes: int, rate: int, channels: int) -> int:
    for address in _addresses_in(recipes):
        recipe = record_at(address, RECIPE)
        if recipe.rate == rate and recipe.channels == channels:
            instance = _aligned_alloc(PAGE_BYTES, recipe.bytes)
            if instance:
                record_at(instance, INSTANCE).recipe = address
                reset(instance)
            return instance
    _errno()[0] = errno.EINVAL  # PipeWire takes NULL for success unless errno is set.
    return 0


@kernel
def reset(instance: int) -> None:
    """It touches every page of the state and the tables, so that the audio thread need not wait for one."""
    own, recipe = record_at(instance, INSTANCE), recipe_of(instance)
    own.attenuation_db, own.bypass, own.checksum = recipe.default_db, False, 0
    _memset(instance + PAGE_BYTES, 0, recipe.bytes - PAGE_BYTES)
    for address in _addresses_in(recipe.words):
        word = record_at(address, WORD)
        record_at(instance + word.offset_bytes, _INTEGER).value = word.value + word.is_relative * instance
    for address in _addresses_in(recipe.tables):
        table = record_at(address, SPAN)
        for offset in range(0, table.bytes, PAGE_BYTES):
            own.checksum += floats_at(table.address + offset)[0]


@kernel
def control(instance: int, attenuation_db: float, bypass: bool) -> None:
    own = record_at(instance, INSTANCE)
    attenuation_db = (
        attenuation_db if attenuation_db >= 0 else recipe_of(instance).default_db
    )  # Also for NaN.
    if attenuation_db != own.attenuation_db or bypass != own.bypass:
        own.attenuation_db, own.bypass = attenuation_db, bypass
        _set_floor(state_of(instance), attenuation_db, bypass)


@kernel
def process(instance: int, source: int, sink: int, samples: int) -> None:
    run_block(state_of(instance), floats_at(source), floats_at(sink), samples)
