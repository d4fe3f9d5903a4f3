"""A link on real devices: a stream for the output and one for the microphone, or one for both."""

from typing import Any

from rtmask.live.callback import capture, render
from rtmask.live.devices import WASAPI, Device, Kind, Port, StartError
from rtmask.live.priority import real_time_for_new_threads
from rtmask.live.relay import Link, Relay, address_of
from rtmask.live.sound_server import Route, leading_to


class Streams:
    def __init__(self, relay: Relay, link: Link, devices: dict[Kind, Device]) -> None:
        self.link, self._seen_dropouts = link, 0
        microphone, output = devices.get("input"), devices["output"]
        is_duplex = microphone and microphone.shares_clock(output) and relay.microphone_rate == relay.rate

        def port(device: Device, rate: int, channels: int, callback: Any, tally: Any) -> Port:
            beside = microphone if is_duplex else None
            return Port(
                device, rate, channels, link.buffer_ms, address_of(callback), link.address, tally, beside
            )

        self._ports = [port(output, relay.rate, relay.sink_channels, render, link.rendered)]
        if microphone and not is_duplex:
            self._ports.insert(0, port(microphone, relay.microphone_rate or 0, 1, capture, link.captured))
        self._output = self._ports[-1]

    def open(self, routes: dict[Kind, Route]) -> None:
        """Returns once the streams run steadily."""
        try:
            with real_time_for_new_threads():
                for port in self._ports:
                    with leading_to(routes, port.device.kind):
                        port.start()
                for port in self._ports:
                    port.wait_until_steady()
        except StartError:
            self.close()
            raise
        self.link.forget_lateness()
        self.link.state["settled"] = True

    def dead_device(self, elapsed_seconds: float) -> Device | None:
        """Call this regularly."""
        return next((port.device for port in self._ports if not port.runs(elapsed_seconds)), None)

    def news(self) -> tuple[float, bool]:
        """The callbacks' worst lateness in ms since the last call, and whether there was a dropout."""
        lateness_ms, before, self._seen_dropouts = (
            self.link.worst_lateness_ms(),
            self._seen_dropouts,
            self.link.dropouts,
        )
        # PortAudio reports no underflow on WASAPI.
        ran_dry = self._output.device.host == WASAPI and lateness_ms > 1000 * self._output.latency_seconds
        return lateness_ms, ran_dry or self._seen_dropouts > before

    @property
    def cpu_load(self) -> float:
        return sum(port.cpu_load for port in self._ports)

    @property
    def output_delay_seconds(self) -> float:
        """As the driver times it, where it does."""
        return float(self.link.rendered["device_seconds"] or self._output.latency_seconds)

    def close(self) -> None:
        for port in self._ports:
            port.close()
