"""A microphone for other programs: a sink that nobody hears, and a source that carries its sound."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from rtmask.live.sound_server import connection, environment

SINK, SOURCE, DESCRIPTION = "rtmask", "rtmask_mic", "rtmask microphone"
OWN_SOURCES = (SOURCE, f"{SINK}.monitor")
RATE_HZ = 48_000
DEVICE = "pulse"  # ALSA's way to the server. It takes its sink and source from the environment.

_UNLOAD_SECONDS = 5
_CLIENT = "rtmask virtual microphone"
_MODULES = {
    # Without norewinds PulseAudio adds a second of delay. Without the mono map PipeWire adds 3 dB.
    "module-null-sink": f"sink_name={SINK} rate={RATE_HZ} format=float32le channels=1 channel_map=mono "
    "norewinds=1 sink_properties=device.description=rtmask",
    "module-remap-source": f"source_name={SOURCE} master={SINK}.monitor channels=1 channel_map=mono "
    f"source_properties=\"device.description='{DESCRIPTION}'\"",
}
_ELSEWHERE = {
    "darwin": "On macOS, install BlackHole, run 'rtmask live --output BlackHole', and choose BlackHole as "
    "the call's microphone",
    "win32": "On Windows, install VB-CABLE, run 'rtmask live --output \"CABLE Input\"', and choose "
    "CABLE Output as the call's microphone",
}


@contextlib.contextmanager
def virtual_microphone() -> Iterator[Callable[[], None]]:
    """Within the block, `DEVICE` plays into the virtual microphone and records from the real one.

    Other programs see the microphone only once the function that is yielded has been called.
    Close the streams before leaving it, or the server moves the voice to the loudspeakers.
    """
    if sys.platform in _ELSEWHERE:
        raise OSError(f"--virtual-mic needs PulseAudio or PipeWire. {_ELSEWHERE[sys.platform]}")
    with connection(_CLIENT) as server:
        if server is None:
            raise OSError(
                "--virtual-mic needs PulseAudio, or PipeWire with pipewire-pulse, and neither is running"
            )
        if sum(client.name == _CLIENT for client in server.client_list()) > 1:
            raise OSError("another 'rtmask live --virtual-mic' is running. Stop it first")
        _remove(server)  # What a crash left behind.
        # Named now, because the virtual microphone may become the default, and would then hear itself.
        real = os.environ.get("PULSE_SOURCE") or server.server_info().default_source_name
        load_sink, load_source = (
            functools.partial(server.module_load, *module) for module in _MODULES.items()
        )
        try:
            with environment(PULSE_SINK=SINK, PULSE_SOURCE=real or ""):
                load_sink()
                yield load_source
        finally:
            if server.connected:
                _remove(server)


def _loaded(server: Any) -> list[int]:
    """Our modules' indices, the source's first."""
    return [
        module.index
        for name, arguments in reversed(_MODULES.items())
        for module in server.module_list()
        if module.name == name and arguments.split()[0] in (module.argument or "").split()
    ]


def _remove(server: Any) -> None:
    for index in _loaded(server):
        server.module_unload(index)
    # PulseAudio unloads some time after it has answered, and frees the names only then.
    # PipeWire takes a moment to choose another default source.
    deadline = time.monotonic() + _UNLOAD_SECONDS
    while time.monotonic() < deadline:
        unloaded, sources = not _loaded(server), [source.name for source in server.source_list()]
        if unloaded and (not sources or server.server_info().default_source_name in sources):
            return
        time.sleep(0.01)
