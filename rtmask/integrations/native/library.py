"""The functions that rtmask.h declares."""

from numba.types import float32, intc, intp, void

from rtmask.integrations.native import instance
from rtmask.integrations.native.instance import INSTANCE, control, create, free, process, recipe_of, state_of
from rtmask.integrations.native.linker import Linker
from rtmask.kernels.jit import c_entry
from rtmask.kernels.memory import record_at
from rtmask.options import Options

MAX_CHANNELS = 8


def rtmask_create(recipes: int, rate: int, channels: int) -> int:
    return create(recipes, rate, channels)


def rtmask_process(stream: int, source: int, sink: int, samples: int) -> None:
    process(stream, source, sink, samples)


def rtmask_set_attenuation(stream: int, decibels: float) -> None:
    control(stream, decibels, record_at(stream, INSTANCE).bypass)


def rtmask_set_bypass(stream: int, bypass: int) -> None:
    control(stream, record_at(stream, INSTANCE).attenuation_db, bypass != 0)


def rtmask_delay(stream: int) -> int:
    return recipe_of(stream).delay_samples


def rtmask_speech_probability(stream: int) -> float:
    return state_of(stream).voice_probability


def rtmask_destroy(stream: int) -> None:
    free(stream)


def link_library(linker: Linker, options: Options) -> bytes:
    recipes = instance.keep_recipes(linker, options, range(1, MAX_CHANNELS + 1))
    linker.export("rtmask_create", c_entry(rtmask_create, intp(intp, intc, intc)), recipes)
    for function, signature in (
        (rtmask_process, void(intp, intp, intp, intp)),
        (rtmask_set_attenuation, void(intp, float32)),
        (rtmask_set_bypass, void(intp, intc)),
        (rtmask_delay, intc(intp)),
        (rtmask_speech_probability, float32(intp)),
        (rtmask_destroy, void(intp)),
    ):
        linker.export(function.__name__, c_entry(function, signature))
    return linker.link("-Wl,-soname,librtmask.so")
