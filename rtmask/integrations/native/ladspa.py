"""The LADSPA 1.1 plugin. Its records and constants are those of ladspa.h."""

import os
import zlib
from typing import Any

import numpy as np
from numba.types import intp, void

from rtmask.engine import Engine
from rtmask.integrations.native import instance
from rtmask.integrations.native.instance import (
    calloc,
    control,
    create,
    free,
    process,
    recipe_of,
    reset,
    state_of,
)
from rtmask.integrations.native.linker import Linker
from rtmask.kernels.jit import c_entry, inline
from rtmask.kernels.memory import Record, address_of, floats_at, layout, record_at
from rtmask.options import Options

_FIELDS = (
    *("unique_id", "label", "properties", "name", "maker", "copyright", "port_count", "port_descriptors"),
    *("port_names", "port_range_hints", "implementation_data", "instantiate", "connect_port", "activate"),
    *("run", "run_adding", "set_run_adding_gain", "deactivate", "cleanup"),
)
DESCRIPTOR = np.dtype([(name, "i4" if name == "properties" else "i8") for name in _FIELDS], align=True)
RANGE_HINT = np.dtype([("hints", "i4"), ("lower", "f4"), ("upper", "f4")])
HARD_RT_CAPABLE = 0x4
INPUT, OUTPUT, CONTROL, AUDIO = 0x1, 0x2, 0x4, 0x8
BOUNDED, TOGGLED, DEFAULT_LOW, DEFAULT_MIDDLE, DEFAULT_0 = 0x3, 0x4, 0x80, 0xC0, 0x200

ATTENUATION, BYPASS, LATENCY, PROBABILITY, FIRST_AUDIO = range(5)  # The inputs come first, then the outputs.
_PAIRS = 512
PLUGIN = layout(instance="i8", ports=("i8", FIRST_AUDIO + 4), pairs=("f4", (_PAIRS, 2)))
_PLUGIN_BYTES = PLUGIN.itemsize
_DESCRIPTORS = layout(addresses=("i8", 2))


def ladspa_descriptor(descriptors: int, index: int) -> int:
    return record_at(descriptors, _DESCRIPTORS).addresses[index] if 0 <= index < 2 else 0


def instantiate(address: int, rate: int) -> int:
    descriptor = record_at(address, DESCRIPTOR)
    stream = create(descriptor.implementation_data, rate, (descriptor.port_count - FIRST_AUDIO) // 2)
    handle = calloc(1, _PLUGIN_BYTES) if stream else 0
    if handle:
        record_at(handle, PLUGIN).instance = stream
    else:
        free(stream)
    return handle


def connect_port(handle: int, port: int, place: int) -> None:
    if 0 <= port < FIRST_AUDIO + 4:
        record_at(handle, PLUGIN).ports[port] = place


def activate(handle: int) -> None:
    reset(record_at(handle, PLUGIN).instance)
    _report(record_at(handle, PLUGIN))  # PipeWire reads the latency before the first run.


def run(handle: int, samples: int) -> None:
    plugin = record_at(handle, PLUGIN)
    stream, ports, channels = plugin.instance, plugin.ports, state_of(plugin.instance).channels
    decibels = floats_at(ports[ATTENUATION])[0] if ports[ATTENUATION] else np.nan
    control(stream, decibels, ports[BYPASS] != 0 and floats_at(ports[BYPASS])[0] > 0)
    for port in range(FIRST_AUDIO, FIRST_AUDIO + 2 * channels):
        samples = samples if ports[port] else 0
    if channels == 1:
        process(stream, ports[FIRST_AUDIO], ports[FIRST_AUDIO + 1], samples)
    else:  # Both inputs are read before an output is written, so any ports may share a buffer.
        for start in range(0, samples, _PAIRS):
            count, pairs = min(samples - start, _PAIRS), plugin.pairs
            left, right = (
                floats_at(ports[FIRST_AUDIO] + 4 * start),
                floats_at(ports[FIRST_AUDIO + 1] + 4 * start),
            )
            for n in range(count):
                pairs[n, 0], pairs[n, 1] = left[n], right[n]
            process(stream, address_of(pairs), address_of(pairs), count)
            left, right = (
                floats_at(ports[FIRST_AUDIO + 2] + 4 * start),
                floats_at(ports[FIRST_AUDIO + 3] + 4 * start),
            )
            for n in range(count):
                left[n], right[n] = pairs[n, 0], pairs[n, 1]
    _report(plugin)


def cleanup(handle: int) -> None:
    if handle:  # FFmpeg also passes the NULL of a refused rate.
        free(record_at(handle, PLUGIN).instance)
        free(handle)


@inline
def _report(plugin: Record) -> None:
    if plugin.ports[LATENCY]:
        floats_at(plugin.ports[LATENCY])[0] = recipe_of(plugin.instance).delay_samples
    if plugin.ports[PROBABILITY]:
        floats_at(plugin.ports[PROBABILITY])[0] = state_of(plugin.instance).voice_probability


def attenuation_hint(default_db: float) -> tuple[int, float, float]:
    """A default can be only 0, or so many quarters of the range. The range is chosen to suit it."""
    default_db = min(default_db, 200)  # Far below float32's rounding, and finite.
    if default_db == 0:
        return BOUNDED | DEFAULT_0, 0, 80
    if default_db < 40:
        return BOUNDED | DEFAULT_LOW, 0, 4 * default_db
    return BOUNDED | DEFAULT_MIDDLE, 0, 2 * default_db


def _ports(channels: int, default_db: float) -> list[tuple[Any, ...]]:
    """Hosts find the latency by that very name. SoX wants a default even for an output."""
    sides = [""] if channels == 1 else [" left", " right"]
    return [
        ("Attenuation (dB)", CONTROL | INPUT, attenuation_hint(default_db)),
        ("Bypass", CONTROL | INPUT, (TOGGLED | DEFAULT_0, 0, 1)),
        ("latency", CONTROL | OUTPUT, (DEFAULT_0, 0, 0)),
        ("Speech probability", CONTROL | OUTPUT, (BOUNDED | DEFAULT_0, 0, 1)),
        *((f"Input{side}", AUDIO | INPUT, (0, 0, 0)) for side in sides),
        *((f"Output{side}", AUDIO | OUTPUT, (0, 0, 0)) for side in sides),
    ]


def link_plugin(linker: Linker, options: Options, file_name: str) -> bytes:
    engine, addresses = Engine(48000, 1, options), []
    for channels, kind in ((1, "mono"), (2, "stereo")):
        names, kinds, hints = zip(*_ports(channels, engine.max_attenuation_db), strict=True)
        fields = {
            # Some hosts know a plugin by this number alone: two files must differ, and a new export must not.
            "unique_id": 0x800000 + zlib.crc32(os.fsencode(file_name)) % 0x3FFFFF * 2 + channels,
            "label": linker.text(f"rtmask_{kind}"),
            "properties": HARD_RT_CAPABLE,
            "name": linker.text(f"rtmask {engine.model.estimator.name} ({kind})"),
            "maker": linker.text("rtmask"),
            "copyright": linker.text("MIT"),
            "port_count": len(names),
            "port_descriptors": linker.keep(np.array(kinds, np.int32)),
            "port_names": linker.keep(np.array([linker.text(name) for name in names])),
            "port_range_hints": linker.keep(np.array(list(hints), RANGE_HINT)),
            "implementation_data": instance.keep_recipes(linker, options, [channels]),
            "instantiate": c_entry(instantiate, intp(intp, intp)),
            "connect_port": c_entry(connect_port, void(intp, intp, intp)),
            "activate": c_entry(activate, void(intp)),
            "run": c_entry(run, void(intp, intp)),
            "cleanup": c_entry(cleanup, void(intp)),
        }
        descriptor = np.zeros(1, DESCRIPTOR)
        descriptor[0] = tuple(fields.get(name, 0) for name in _FIELDS)
        addresses.append(linker.keep(descriptor))
    entry = c_entry(ladspa_descriptor, intp(intp, intp))
    linker.export("ladspa_descriptor", entry, linker.keep(np.array(addresses)))
    return linker.link()
