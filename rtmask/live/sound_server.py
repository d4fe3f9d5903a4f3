"""PulseAudio, or PipeWire in its place: what lies behind PortAudio's devices on a Linux desktop."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from rtmask.live.devices import Kind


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


class Route:
    """The server's device that this process plays on, or records from.

    When that device is unplugged the server silently moves the stream to another, such as a loudspeaker.
    """

    def __init__(self, server: Any, kind: Kind) -> None:
        stream, self._link = ("sink_input", "sink") if kind == "output" else ("source_output", "source")
        self._streams, self._move = getattr(server, f"{stream}_list"), getattr(server, f"{stream}_move")
        self._devices = getattr(server, f"{self._link}_list")
        self.allows: Callable[[str], bool] = lambda name: True  # A move to any other device is undone.
        self.device: Any = None  # Stays None for a stream that does not go through the server.
        self.intact()

    def intact(self) -> bool:
        """False once the device is gone. A move that the user makes is followed."""
        import pulsectl

        try:
            ours = (
                s for s in self._streams() if s.proplist.get("application.process.id") == str(os.getpid())
            )
            stream = next(ours, None)
            index = getattr(stream, self._link, None)
            if index == (self.device and self.device.index):
                return True
            devices = {device.index: device for device in self._devices()}
            if self.device and self.device.index not in devices:
                return False
            if stream and index in devices:
                if self.allows(devices[index].name):
                    self.device = devices[index]
                else:
                    self._move(stream.index, self.device.index)
        except pulsectl.PulseError:
            return self.device is None
        return True
