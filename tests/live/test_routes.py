"""What virtual devices cannot show: a sound card's jacks, and Windows' host APIs."""

import os
import sys
import threading
from types import SimpleNamespace as Info

import pytest

from rtmask.live import devices
from rtmask.live.keeper import Keeper, LostDeviceError
from rtmask.live.sound_server import Route
from rtmask.live.streams import Streams
from tests.live.rooms import microphone_relay

HEADPHONES, SPEAKER = "analog-output-headphones", "analog-output-speaker"


class Card:
    """A server with one sink, on which another program plays too."""

    connected, sink_input_move = True, None

    def __init__(self, port, available):
        self.port, self.available = port, available

    def client_list(self):
        return [Info(index=n, proplist={"application.process.id": str(os.getpid() + n)}) for n in (1, 0)]

    def sink_input_list(self):
        return [Info(index=8, client=1, sink=4), Info(index=9, client=0, sink=3)]

    def sink_list(self):
        import pulsectl

        available = getattr(pulsectl.PulsePortAvailableEnum, self.available)
        port = Info(name=self.port, description=self.port, available=available)
        return [Info(index=3, name="card", description="Card", port_active=port)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs pulsectl")
@pytest.mark.parametrize(
    ("states", "stops"),
    [
        ([(HEADPHONES, "yes"), (SPEAKER, "unknown")], True),
        ([("[Out] Headphones", "yes"), ("[Out] Headphones", "no")], True),
        ([(SPEAKER, "unknown"), (HEADPHONES, "yes"), (SPEAKER, "unknown")], True),
        ([(SPEAKER, "unknown"), (HEADPHONES, "yes")], False),
        ([(HEADPHONES, "no"), (HEADPHONES, "no")], False),  # A jack that senses nothing, chosen by hand.
    ],
)
def test_a_pulled_jack_stops_the_sound_and_a_plugged_one_does_not(states, stops):
    route, faults = Route(card := Card(*states[0]), "output"), []
    for card.port, card.available in states[1:]:
        faults.append(route.fault())
    assert route.device.name == "card" and not any(faults[:-1]) and bool(faults[-1]) == stops


@pytest.fixture
def windows(monkeypatch):
    """PortAudio as it lists two devices on Windows."""
    hosts = [
        {"name": name, "default_output_device": 2 * n} for n, name in enumerate(["MME", "Windows WASAPI"])
    ]
    listed = [
        {"index": n, "name": name, "hostapi": n // 2, "max_output_channels": 2, "default_samplerate": 48000}
        | {"default_low_output_latency": 0.003}
        for n, name in enumerate(["Headphones", "CABLE Input"] * 2)
    ]

    def check_output_settings(device, samplerate, extra_settings=None, **_):
        is_wasapi = device >= 2
        if bool(extra_settings) > is_wasapi or (is_wasapi and samplerate != 48000 and not extra_settings):
            raise LookupError

    library = Info(
        query_hostapis=lambda: hosts,
        query_devices=lambda: listed,
        default=Info(device={"output": 0}),
        WasapiSettings=lambda auto_convert: auto_convert,
        check_output_settings=check_output_settings,
        PortAudioError=LookupError,
        _ffi=Info(cast=lambda kind, value: value),
    )
    monkeypatch.setattr(devices, "portaudio", lambda: library)
    return hosts


def test_windows_gets_wasapi_at_any_rate_unless_it_has_no_device(windows):
    found = [devices.find_device("output", query) for query in (None, "cable", "1")]
    assert [device.index for device in found] == [2, 3, 1]
    assert [device.choose_rate(16000, 2) for device in found] == [16000] * 3
    windows[1]["default_output_device"] = -1
    assert devices.find_device("output", None).index == 0


@pytest.mark.usefixtures("windows")
def test_an_mme_stream_is_not_opened_again_since_its_index_may_be_another_devices_now(monkeypatch):
    done = threading.Event()
    monkeypatch.setattr(Streams, "open", lambda streams, routes: done.set())
    monkeypatch.setattr(devices.Port, "runs", lambda port, seconds: False)
    mme, wasapi = (
        Keeper(
            microphone_relay(), {"output": devices.find_device("output", n)}, None, 16 / 3, done, lambda: None
        )
        for n in "02"
    )
    assert (mme.streams.link.buffer_ms, wasapi.streams.link.buffer_ms) == (32, 16 / 3)
    with pytest.raises(LostDeviceError):
        mme.run()
    wasapi.run()
    assert wasapi.dropouts == 1
