"""Keeping a relay on running streams: those that die are opened again, and the buffer follows the load."""

import contextlib
import threading
import time
from collections.abc import Callable

from rtmask.live.buffer import FIXED_MS, MARGIN_SHARE, SIZES_MS, TRIAL_SECONDS, BufferChoice
from rtmask.live.devices import ADAPTING_HOSTS, SHIFTING_HOSTS, Device, Kind, StallError, StartError
from rtmask.live.handover import ENDED
from rtmask.live.relay import Link, Relay
from rtmask.live.sound_server import Route
from rtmask.live.streams import Streams

TICK_SECONDS = 0.05
ATTEMPTS = 5  # Now and then a new stream dies inside PortAudio, above all with a buffer that is too short.
# A change to a shorter buffer cuts out some sound, so it waits for a pause.
PAUSE_SECONDS, PAUSE_PROBABILITY = 0.2, 0.5
PATIENCE_SECONDS = 5
SETTLING_SECONDS = 0.5  # Lateness is no sign of load while a server changes to the new blocks.
HANDOVER_SECONDS = 2  # Only streams that have died take this long.


class LostDeviceError(Exception):
    def __init__(self, kind: Kind) -> None:
        self.kind = kind


class Keeper:
    """`buffer_ms` None adapts, from `least_ms` up. `check_routes` returns once no stream leads astray."""

    def __init__(
        self,
        relay: Relay,
        devices: dict[Kind, Device],
        buffer_ms: float | None,
        least_ms: float,
        done: threading.Event,
        check_routes: Callable[[], None],
    ) -> None:
        self._relay, self._devices, self._done, self._check_routes = relay, devices, done, check_routes
        self._adapts = buffer_ms is None and all(device.host in ADAPTING_HOSTS for device in devices.values())
        self.choice = BufferChoice(least_ms)
        self.routes: dict[Kind, Route] = {}  # Where new streams must lead.
        self._earlier_dropouts = 0
        self.streams = self._new_streams(least_ms if self._adapts else buffer_ms or FIXED_MS)
        self._adopt(self.streams)

    @property
    def dropouts(self) -> int:
        return self._earlier_dropouts + self.streams.link.dropouts

    def _new_streams(self, buffer_ms: float) -> Streams:
        return Streams(self._relay, Link(self._relay, buffer_ms), self._devices)

    def _adopt(self, streams: Streams) -> None:
        self._earlier_dropouts = self.dropouts - streams.link.dropouts  # Those of a trial were not heard.
        self.streams, self._relay.link = streams, streams.link

    def open(self, *, fading_in: bool = False) -> None:
        """Start `streams` or, failing that, others."""
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                self.streams.open(self.routes)
                break
            except StartError:
                if not attempts_left:
                    raise
            buffer_ms = self.streams.link.buffer_ms
            if self._adapts:
                self.choice.reject(time.monotonic(), buffer_ms)
                buffer_ms = min(2 * buffer_ms, SIZES_MS[-1])
            self._adopt(self._new_streams(buffer_ms))
        self.streams.link.take_turn(fading_in=fading_in)

    def run(self) -> None:
        while not self._done.wait(TICK_SECONDS):
            buffer_ms = self.streams.link.buffer_ms
            if dead := self.streams.dead_device(TICK_SECONDS):
                if dead.host in SHIFTING_HOSTS:  # Another device might answer in its place.
                    raise LostDeviceError(dead.kind)
                self._earlier_dropouts += 1
                self._reopen(self._new_streams(buffer_ms))
            elif self._adapts and (advised_ms := self._advice()) != buffer_ms:
                self._resize(advised_ms)
                self._settle()

    def _advice(self) -> float:
        buffer_ms, (lateness_ms, dropped) = self.streams.link.buffer_ms, self.streams.news()
        if self.choice.skips_cycles and lateness_ms > MARGIN_SHARE * buffer_ms and not dropped:
            self._earlier_dropouts, dropped = self._earlier_dropouts + 1, True
        return self.choice.advise(time.monotonic(), buffer_ms, lateness_ms, dropped)

    def _reopen(self, streams: Streams) -> None:
        self._relay.state["running"] = False  # Until it is known where the new streams lead.
        self.streams.close()
        self._adopt(streams)
        try:
            self.open(fading_in=True)
        except StartError as error:
            raise LostDeviceError(error.kind) from None
        self._check_routes()
        self._relay.state["running"] = not self._done.is_set()

    def _resize(self, buffer_ms: float) -> None:
        old, new = self.streams, self._new_streams(buffer_ms)
        is_shorter = buffer_ms < old.link.buffer_ms
        # On PipeWire a trial would be heard, since it shortens the whole graph's cycle.
        has_trial = is_shorter and not self.choice.skips_cycles
        if is_shorter and not has_trial and not self._may_shrink(new, seamless=True, running=False):
            return
        with contextlib.ExitStack() as unused:
            unused.callback(new.close)
            try:
                new.open(self.routes)
                is_beside = True
            except StartError as error:  # Such as from a sound card that takes one stream at a time.
                is_beside = False
                if is_shorter and isinstance(error, StallError):
                    self.choice.reject(time.monotonic(), buffer_ms)
                    return
            if has_trial and not self._may_shrink(new, seamless=is_beside, running=is_beside):
                return
            self._check_routes()
            if self._done.is_set():
                return
            unused.pop_all()
        old.link.hand_over(new.link)
        deadline = time.monotonic() + HANDOVER_SECONDS
        while old.link.turn["stage"] != ENDED and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(old.output_delay_seconds)
        if not is_beside:
            self._reopen(new)
            return
        self._adopt(new)
        old.close()
        new.link.turn["released"] = True  # In case the old streams died first.
        self._earlier_dropouts += old.link.turn["stage"] != ENDED

    def _settle(self) -> None:
        self._done.wait(SETTLING_SECONDS)
        self.streams.link.forget_lateness()

    def _may_shrink(self, trial: Streams, *, seamless: bool, running: bool) -> bool:
        """Wait for a calm time, and then for a pause. Only a `seamless` change may do without the pause."""
        self._settle()
        start = spoken = time.monotonic()
        while not self._done.wait(TICK_SECONDS):
            now = time.monotonic()
            if trial.news()[1]:
                self.choice.reject(now, trial.link.buffer_ms)
            has_died = self.streams.dead_device(TICK_SECONDS) or (running and trial.dead_device(TICK_SECONDS))
            if self._advice() > trial.link.buffer_ms or has_died:
                return False
            if self._relay.engine.voice_probability > PAUSE_PROBABILITY:
                spoken = now
            if now - start > TRIAL_SECONDS and now - spoken > PAUSE_SECONDS:
                return True
            if now - start > TRIAL_SECONDS + PATIENCE_SECONDS:
                return seamless
        return False

    def close(self) -> None:
        self.streams.close()
