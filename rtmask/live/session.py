"""A relay on real devices, and the threads that look after it: all that the callbacks must not do."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from rtmask.files.source import Write
from rtmask.live.buffer import SIZES_MS
from rtmask.live.devices import Device, Kind
from rtmask.live.keeper import TICK_SECONDS, Keeper, LostDeviceError
from rtmask.live.limiter import FADE_OUT_SECONDS
from rtmask.live.relay import Relay
from rtmask.live.settings import Settings
from rtmask.live.sound_server import Changes, Route, connection, leading_to, staying_streams


class Session:
    """`running` starts it. It ends when `done` is set: by the caller, at `last_frame`, or by an error."""

    LEAST_BUFFER_MS = SIZES_MS[0]

    def __init__(
        self, relay: Relay, settings: Settings, output: Device, microphone: Device | None = None
    ) -> None:
        self.relay, self.settings = relay, settings
        self.done = threading.Event()
        self.notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.last_frame: int | None = None
        self._devices: dict[Kind, Device] = {"input": microphone} if microphone else {}
        self._devices["output"] = output
        self._names = {kind: device.name for kind, device in self._devices.items()}
        self.keeper = Keeper(
            relay, self._devices, settings.buffer_ms, self.LEAST_BUFFER_MS, self.done, self._await_routes
        )
        self.routes = self.keeper.routes
        self.error: BaseException | None = None
        self._silent, self._routes_asked = threading.Event(), threading.Event()

    def prepare(self) -> None:
        """The last step before the sound starts. The devices are open."""

    def tend(self) -> None:
        """Called every tick."""

    @property
    def heard_frames(self) -> int:
        return min(self.relay.heard.written, self.last_frame or self.relay.heard.written)

    @property
    def device_lines(self) -> list[str]:
        rates = {"input": self.relay.microphone_rate, "output": self.relay.rate}
        return [f"{kind.capitalize() + ':':8}{name}, {rates[kind]} Hz" for kind, name in self._names.items()]

    @property
    def delays(self) -> str:
        """The engine's, and the rest as the drivers time it."""
        relay, streams = self.relay, self.keeper.streams
        devices_ms = 1000 * (streams.link.input_delay_seconds + streams.output_delay_seconds)
        masking_ms = 1000 * relay.engine.delay_samples / relay.rate
        return f"delay {masking_ms:.0f} ms + about {devices_ms:.0f} ms in devices"

    @contextlib.contextmanager
    def running(self, write: Write | None = None) -> Iterator[Self]:
        """`write` is given all that is heard."""
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(connection("rtmask"))
            if self.relay.microphone_rate:
                stack.enter_context(staying_streams())
            stack.callback(self.keeper.close)
            stack.callback(self.done.set)
            self.keeper.open()
            wait: Callable[[float], bool] = self.done.wait
            if server:
                wait = Changes(server).wait
                self.keeper.choice.skips_cycles = "PipeWire" in server.server_info().server_name
                self.routes |= {kind: Route(server, kind) for kind in self._devices}
                # Nothing tells a move that the user asked for from the server's own, to a loudspeaker.
                self.routes["output"].follows = not self.relay.microphone_rate
                # Set now and only changed later: adding a variable is unsafe while C threads read them.
                stack.enter_context(leading_to(self.routes, "output"))
            for kind, route in self.routes.items():
                self._names[kind] += f" ({route.device.description})" if route.device else ""
            self.prepare()
            # A thread for each job, so that a frozen server or a slow disk holds up no other.
            threads = [
                self._thread(self._look_after),
                self._thread(self.keeper.run),
                self._thread(self._watch_routes, wait),
            ]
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
                    time.sleep(FADE_OUT_SECONDS + self.keeper.streams.output_delay_seconds)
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
            except LostDeviceError as lost:
                self.error = self.error or self._gone(lost.kind, "went away")
            except Exception as error:
                self.error = self.error or error
            self.done.set()

        return threading.Thread(target=run, daemon=True)

    def _look_after(self) -> None:
        while not self.done.wait(TICK_SECONDS) and self.heard_frames != self.last_frame:
            self.tend()

    def _watch_routes(self, wait: Callable[[float], bool]) -> None:
        while not self.done.is_set():
            changed, asked = wait(TICK_SECONDS), self._routes_asked.is_set()
            if changed or asked:
                self._check_routes()
            if asked:
                self._routes_asked.clear()

    def _await_routes(self) -> None:
        """Only one thread may talk to the server, so others ask that one to look."""
        self._routes_asked.set()
        while self._routes_asked.is_set() and not self.done.wait(0.005):
            pass

    def _check_routes(self) -> None:
        for kind, route in self.routes.items():
            if fault := route.fault():
                self.relay.state["running"] = False  # No fade: it may be on a loudspeaker already.
                raise self._gone(kind, fault)

    def _gone(self, kind: Kind, fate: str) -> OSError:
        return OSError(f"the {kind} device {self._names[kind]!r} {fate}. Connect it, and start again")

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
