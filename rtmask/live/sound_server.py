"""PulseAudio, or PipeWire in its place: what lies behind PortAudio's devices on a Linux desktop."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from rtmask.live.devices import Kind

_MONITOR = ".monitor"
_WORN_PORTS = ("headphone", "headset")


@contextlib.contextmanager
def environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.update(before)
        for name in values.keys() - before:
            del os.environ[name]


def _pipewire_properties(added: str) -> str:
    """For its own ALSA plugin."""
    properties = os.environ.get("PIPEWIRE_PROPS", "").strip().removeprefix("{").removesuffix("}")
    return f"{{ {properties} {added} }}"


def staying_streams() -> contextlib.AbstractContextManager[None]:
    """Streams that are opened on PipeWire within the block never move. They end with their device."""
    return environment(
        PIPEWIRE_PROPS=_pipewire_properties("node.dont-reconnect = true"),
        PULSE_PROP=f"{os.environ.get('PULSE_PROP', '')} node.dont-reconnect=true",
    )


def leading_to(routes: "dict[Kind, Route]", kind: Kind) -> contextlib.AbstractContextManager[None]:
    """A stream of this kind that is opened within the block leads where the routes do, not to the default."""
    names = {kind: route.device.name for kind, route in routes.items() if route.device}
    values = {
        "PULSE_SOURCE": names.get("input"),
        "PULSE_SINK": names.get("output"),
        "PIPEWIRE_NODE": names.get(kind),
    }
    if kind == "input" and names.get(kind, "").endswith(_MONITOR):  # PipeWire has no node of that name.
        values["PIPEWIRE_NODE"] = names[kind].removesuffix(_MONITOR)
        values["PIPEWIRE_PROPS"] = _pipewire_properties("stream.capture.sink = true")
    return environment(**{variable: value for variable, value in values.items() if value})


@contextlib.contextmanager
def connection(client_name: str) -> Iterator[Any]:
    """A `pulsectl.Pulse`, or None where there is no such server. Its errors leave the block as OSErrors."""
    try:
        import pulsectl
    except (ImportError, OSError):  # It is installed on Linux only, and needs libpulse.
        yield None
        return
    with pulsectl.Pulse(client_name, connect=False) as server:
        with contextlib.suppress(pulsectl.PulseError):
            server.connect(autospawn=False)
        try:
            yield server if server.connected else None
        except pulsectl.PulseError as error:
            raise OSError(
                f"the sound server {f'failed: {error}' if server.connected else 'went away'}"
            ) from None


class Changes:
    """Tells at once when one of the server's devices or streams changes."""

    def __init__(self, server: Any) -> None:
        self._server, self._changed = server, True
        server.event_callback_set(self._note)
        server.event_mask_set("sink", "source", "sink_input", "source_output")

    def _note(self, event: Any) -> None:
        import pulsectl

        self._changed = True  # It may come during any other call to the server.
        raise pulsectl.PulseLoopStop

    def wait(self, seconds: float) -> bool:
        """Whether there was a change since the last call, or the server has gone."""
        if not self._server.connected:
            time.sleep(seconds)
            return True
        if not self._changed:
            self._server.event_listen(seconds, raise_on_disconnect=False)
        changed, self._changed = self._changed, False
        return changed or not self._server.connected


class Route:
    """The server's device that this process plays on, or records from.

    When that device is unplugged the server silently moves the stream to another, such as a loudspeaker. When
    a jack is pulled the device stays, and its port changes.
    """

    def __init__(self, server: Any, kind: Kind) -> None:
        stream, self._link = ("sink_input", "sink") if kind == "output" else ("source_output", "source")
        self._streams, self._move = getattr(server, f"{stream}_list"), getattr(server, f"{stream}_move")
        self._devices, self._server = getattr(server, f"{self._link}_list"), server
        self.allows: Callable[[str], bool] = lambda name: True  # A move to any other device is undone.
        self.follows = True  # Whether a move to an allowed device is taken for the user's wish.
        self.device: Any = None  # Stays None for a stream that does not go through the server.
        self.fault()

    def fault(self) -> str | None:
        """What has become of the device, if the sound must stop."""
        import pulsectl

        try:
            return self._fault()
        except Exception as error:  # Without a connection, pulsectl raises a private class too.
            if self._server.connected and not isinstance(error, pulsectl.PulseError):
                raise
            return "went away" if self.device else None

    def _fault(self) -> str | None:
        # The streams of PipeWire's ALSA plugin do not name their process. Their clients do.
        process, clients = str(os.getpid()), self._server.client_list()
        ours = [c.index for c in clients if c.proplist.get("application.process.id") == process]
        streams = [stream for stream in self._streams() if stream.client in ours]
        devices = {device.index: device for device in self._devices()}
        if self.device:
            if (now := devices.get(self.device.index)) is None:
                return "went away"
            if self._link == "sink" and _is_unplugged(self.device.port_active, now.port_active):
                return f"went away from its port {self.device.port_active.description!r}"
            self.device = now
        for stream in streams:  # There are two while the buffer changes.
            target = devices.get(getattr(stream, self._link))
            if target is None or target is self.device:
                continue
            if not self.allows(target.name):
                self._move(stream.index, self.device.index)
            elif self.follows or not self.device:
                self.device = target
            else:
                return f"went away: the sound server switched to {target.description!r}"
        return None


def _is_unplugged(before: Any, now: Any) -> bool:
    """For a sink's active ports. A card with a sink for each jack only marks the port unavailable."""
    if before is None:
        return False
    if now is None or now.name != before.name:
        return not (now and any(word in now.name.casefold() for word in _WORN_PORTS))
    return bool(now.available == "no" and before.available != "no")
