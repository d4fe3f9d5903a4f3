"""A relay on real devices, and the threads that look after it: all that the callbacks must not do."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from rtmask.files.source import Write
from rtmask.live.callback import capture, render
from rtmask.live.devices import Device, Port
from rtmask.live.limiter import FADE_OUT_SECONDS
from rtmask.live.relay import Relay, address_of
from rtmask.live.settings import Settings
from rtmask.live.sound_server import Changes, Route, connection, staying_streams

TICK_SECONDS = 0.05


class Session:
    """`running` starts it. It ends when `done` is set: by the caller, at `last_frame`, or by an error."""

    def __init__(
        self, relay: Relay, settings: Settings, output: Device, microphone: Device | None = None
    ) -> None:
        self.relay, self.settings = relay, settings
        self.done = threading.Event()
        self.notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.last_frame: int | None = None
        self.output = self._port(output, relay.rate, relay.sink_channels, render, "rendered")
        self.ports = [self.output]
        if microphone and relay.microphone_rate:
            self.ports.insert(0, self._port(microphone, relay.microphone_rate, 1, capture, "captured"))
        self.routes: dict[Port, Route] = {}
        self.error: BaseException | None = None
        self._silent, self._reopened = threading.Event(), threading.Event()

    def _port(self, device: Device, rate: int, channels: int, callback: Any, tally: str) -> Port:
        relay, buffer_ms = self.relay, self.settings.buffer_ms
        return Port(
            device, rate, channels, buffer_ms, address_of(callback), relay.address, relay.state[tally]
        )

    def prepare(self) -> None:
        """The last step before the sound starts. The devices are open."""

    def tend(self) -> None:
        """Called every tick."""

    @property
    def heard_frames(self) -> int:
        return min(self.relay.heard.written, self.last_frame or self.relay.heard.written)

    @property
    def dropouts(self) -> int:
        return self.relay.dropouts + sum(port.restarts for port in self.ports)

    @property
    def delays(self) -> str:
        """The engine's, and an estimate of the rest: the output's buffer and the microphone's ring."""
        relay = self.relay
        waiting_samples = relay.follower["mean_spare_samples"] + relay.follower["largest_block"]
        devices_ms = 1000 * (self.output.latency_seconds + waiting_samples / (relay.microphone_rate or 1))
        masking_ms = 1000 * relay.engine.delay_samples / relay.rate
        return f"delay {masking_ms:.0f} ms + about {devices_ms:.0f} ms in devices"

    @contextlib.contextmanager
    def running(self, write: Write | None = None) -> Iterator[Self]:
        """`write` is given all that is heard."""
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(connection("rtmask"))
            if self.relay.microphone_rate:
                stack.enter_context(staying_streams())
            for port in self.ports:
                stack.callback(port.close)
                port.open()
            wait: Callable[[float], bool] = self.done.wait
            if server:
                wait = Changes(server).wait
                self.routes = {port: Route(server, port.device.kind) for port in self.ports}
                # Nothing tells a move that the user asked for from the server's own, to a loudspeaker.
                self.routes[self.output].follows = not self.relay.microphone_rate
            for port, route in self.routes.items():
                port.name += f" ({route.device.description})" if route.device else ""
            self.prepare()
            # A thread for each job, so that a frozen server or a slow disk holds up no other.
            threads = [self._thread(self._look_after), self._thread(self._watch_routes, wait)]
            if write:
                threads.append(self._thread(self._keep_recording, write))
            self.relay.state["running"] = True
            for thread in threads:
                thread.start()
            try:
                yield self
            except (OSError, KeyboardInterrupt) as error:  # Such as a closed terminal.
                self.error = self.error or error
            finally:
                self.done.set()
                if self.relay.state["running"]:
                    self.relay.limiter["muted"] = True
                    time.sleep(FADE_OUT_SECONDS + self.output.latency_seconds)
                self.last_frame = self.heard_frames  # The silence while the devices close does not count.
                self._silent.set()
                for thread in threads:
                    thread.join()
        if self.error:
            raise self.error

    def _thread(self, job: Callable[..., None], *arguments: Any) -> threading.Thread:
        def run() -> None:
            try:
                job(*arguments)
            except Exception as error:
                self.error = self.error or error
            self.done.set()

        return threading.Thread(target=run, daemon=True)

    def _look_after(self) -> None:
        while not self.done.wait(TICK_SECONDS) and self.heard_frames != self.last_frame:
            dead = [port for port in self.ports if not port.runs(TICK_SECONDS)]
            if dead and not self._reopened.is_set():
                self.relay.state["running"] = False  # Until it is known where the new stream leads.
                for port in dead:
                    port.reopen()
                self._reopened.set()
            self.tend()

    def _watch_routes(self, wait: Callable[[float], bool]) -> None:
        while not self.done.is_set():
            changed, reopened = wait(TICK_SECONDS), self._reopened.is_set()
            for port, route in self.routes.items() if changed or reopened else ():
                if fault := route.fault():
                    self.relay.state["running"] = False  # No fade: it may be on a loudspeaker already.
                    raise port.gone(fault)
            if reopened:
                self.relay.state["running"] = True
                self._reopened.clear()

    def _keep_recording(self, write: Write) -> None:
        ring, start, ended = self.relay.heard, 0, False
        while not ended:
            ended = self._silent.wait(TICK_SECONDS)
            if (stop := self.heard_frames) > start:
                block = ring.read(start, stop)
                if ring.written - start > ring.length:
                    raise OSError("cannot go on recording: the disk could not keep up")
                write(block)
                start = stop
