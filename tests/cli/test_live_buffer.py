"""`live` without --buffer-ms, through real PortAudio. A busy machine may add dropouts of its own."""

import re
import signal
import time

import numpy as np
import pytest

from rtmask.live.devices import CORE_AUDIO, JACK, Device
from tests.live.rooms import tone
from tests.live.server import PATIENCE_SECONDS, PipeWire, patched, wait_until

# Prints each size that gets the sound.
TELLING = """
import os
import rtmask.live.buffer as buffer, rtmask.live.keeper as keeper
from rtmask.live.microphone import LiveSession
def tend(session, told=[]):
    if session.relay.link not in told:
        told.append(session.relay.link)
        print(f"Size {len(told)}: {session.relay.link.buffer_ms:.0f} ms.", flush=True)
LiveSession.tend = tend
"""
# Takes the sizes from a file's presence, whatever the load.
OBEYING = f"""{TELLING}
keeper.TRIAL_SECONDS = 0.1
LiveSession.LEAST_BUFFER_MS = buffer.SIZES_MS[-2]
buffer.BufferChoice.advise = lambda *_: buffer.SIZES_MS[-1 if os.path.exists("long") else -2]
"""
ONE_STREAM_AT_A_TIME = """
from rtmask.live.devices import Port, StartError
start, last = Port.start, {}
def start_alone(port):
    if (other := last.get(port.device)) and other._stream:
        raise StartError(port.device, "Device unavailable")
    last[port.device] = port
    start(port)
Port.start = start_alone
"""
STALLING = """
from rtmask.live.devices import Port, StallError
wait = Port.wait_until_steady
def stall_if_short(port):
    if port._arguments["latency"] < 0.02:
        raise StallError(port.device, "it stopped at once")
    wait(port)
Port.wait_until_steady = stall_if_short
"""
ONE_CLOCK = """
import rtmask.live.streams
from rtmask.live.devices import Device
Device.shares_clock = lambda *_: True
del rtmask.live.streams.capture
"""


def test_it_starts_short_and_grows_after_a_dropout(any_server):
    any_server.listen()
    live = any_server.start("live", program=patched(TELLING)).wait_for("Size 1")
    live.process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    live.process.send_signal(signal.SIGCONT)
    assert live.wait_for("Size 2").finish(signal.SIGINT) == 0
    first, second = map(int, re.findall(r"Size [12]: (\d+)", live.text))
    assert first == 5 < second and "48000 Hz" in live.text and " 0 dropouts.\n" not in live.text


def test_a_buffer_at_which_the_device_stalls_gives_way_to_a_longer_one(server):
    live = server.start("live", program=patched(TELLING + STALLING)).wait_for("Size 1: 21 ms.")
    assert live.finish(signal.SIGINT) == 0


def change_size_twice(server, live):
    """The tone must be heard afterwards, through one stream."""
    (server.folder / "long").touch()
    live.wait_for("171 ms.")
    (server.folder / "long").unlink()
    live.text = ""
    live.wait_for(": 85 ms.")
    headphones = server.listen()
    wait_until(lambda: (np.abs(headphones()) > 0.05).sum() > 8000)
    wait_until(
        lambda: len(re.findall(r"media.name = .ALSA Playback", server.pactl("list", "sink-inputs"))) == 1
    )
    assert live.finish(signal.SIGINT) == 0


@pytest.mark.parametrize("source", ["microphone", "air.monitor"])
def test_new_streams_stay_on_the_devices_that_it_started_on(any_server, source):
    server = any_server
    server.choose("source", source)
    server.plug("speakers")
    server.choose("sink", "headphones")
    speakers = server.listen("speakers.monitor")
    server.speak(tone(PATIENCE_SECONDS, 0.1))
    live = server.start("live", "--max-attenuation", 0, program=patched(OBEYING)).wait_for("Size 1")
    if isinstance(server, PipeWire):  # PulseAudio would move the stream at once, and `live` would end.
        server.choose("sink", "speakers")
    change_size_twice(server, live)
    assert not speakers().any()


@pytest.mark.parametrize("clocks", ["", ONE_CLOCK], ids=["two streams", "duplex"])
def test_a_card_that_takes_one_stream_at_a_time_changes_its_buffer_too(server, clocks):
    server.speak(tone(PATIENCE_SECONDS, 0.1))
    paused = "keeper.PAUSE_PROBABILITY = 1"
    program = patched(f"{OBEYING}{ONE_STREAM_AT_A_TIME}{clocks}{paused}")
    change_size_twice(
        server, server.start("live", "--max-attenuation", 0, program=program).wait_for("Size 1")
    )


@pytest.mark.parametrize(
    ("host", "name", "indices", "shared"),
    [
        ("ALSA", "USB Audio: - (hw:1,0)", (3, 3), True),
        ("ALSA", "USB Audio: - (hw:1,0)", (3, 4), False),
        ("ALSA", "default", (3, 3), False),
        (CORE_AUDIO, "Scarlett 2i2", (1, 1), True),
        (CORE_AUDIO, "MacBook Pro", (1, 2), False),
        (JACK, "system", (1, 2), True),
    ],
)
def test_which_devices_share_a_clock(host, name, indices, shared):
    microphone, output = (Device("input", index, name, host, 2, 48_000, 0.01) for index in indices)
    assert microphone.shares_clock(output) == shared


def test_one_stream_for_both_passes_the_microphone_on(server):
    headphones, options = server.listen(), ("--max-attenuation", 0, "--rate", 16000, "--buffer-ms", 100)
    live = server.start("live", *options, program=patched(ONE_CLOCK)).wait_for("Masking")
    time.sleep(0.5)
    server.speak(sound := tone(1, 0.1)).wait()
    time.sleep(1)
    assert live.finish(signal.SIGINT) == 0
    assert np.square(headphones()).sum() == pytest.approx(np.square(sound).sum(), rel=0.1)
