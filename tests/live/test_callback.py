import ctypes.util
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rtmask
from rtmask.engine import Engine
from rtmask.live.relay import Relay, time_callback
from rtmask.live.settings import Settings
from rtmask.options import Options
from tests import signals
from tests.live.rooms import BYPASS, microphone_relay, started, through

OUTPUT_UNDERFLOW, INPUT_OVERFLOW, PRIMING = 4, 2, 16  # From portaudio.h.


def file_relay(channels=1, options=BYPASS, **settings):
    return started(Relay(Engine(16000, channels, options), Settings(**settings), max(channels, 2)))


@pytest.mark.parametrize("channels", [1, 2, 6])
def test_a_file_sounds_as_from_a_stream_for_any_block_sizes(channels):
    audio, relay = signals.noisy(9, channels=channels), file_relay(channels, Options())
    cuts = np.cumsum(np.random.default_rng(0).integers(0, 1500, 400))
    heard = []
    for block in np.split(audio, cuts[cuts < len(audio)]):  # Twice round the ring.
        relay.link.incoming.write(block)
        heard.append(relay.link.render(len(block)))
    heard, expected = np.concatenate(heard), rtmask.Stream(16000, channels).process(audio)
    np.testing.assert_array_equal(heard[1000:], np.broadcast_to(expected, heard.shape)[1000:])
    np.testing.assert_array_equal(relay.heard.latest(50_000), heard[-50_000:, :channels])
    assert relay.link.dropouts == 0


def test_the_microphone_reaches_both_ears_bit_for_bit():
    audio, relay = signals.noisy(6), microphone_relay()
    heard = through(relay, audio)
    delay = 512 + 256 + 160 + 17  # The engine, the ring's margin and block, and half the interpolator.
    np.testing.assert_allclose(heard[8000:], audio[8000 - delay : -delay], rtol=0, atol=0)
    relay.link.capture(audio[:100])
    left, right = relay.link.render(100).T
    assert left.any() and np.array_equal(left, right)


def test_nothing_is_played_or_taken_before_the_start():
    relay = file_relay()
    relay.state["running"] = relay.link.state["settled"] = False
    relay.link.incoming.write(np.ones((1000, 1)))
    assert not relay.link.render(700, OUTPUT_UNDERFLOW).any()
    assert relay.state["file_position"] == relay.link.dropouts == 0


def test_a_run_of_lost_blocks_is_one_dropout():
    relay = microphone_relay()
    for lost_in, lost_out in [
        (0, PRIMING),
        (0, OUTPUT_UNDERFLOW),
        (0, OUTPUT_UNDERFLOW),
        (INPUT_OVERFLOW, 0),
    ]:
        relay.link.capture(np.zeros(64), lost_in)
        relay.link.render(64, lost_out)
    assert relay.link.dropouts == 2


def test_a_late_file_is_a_dropout_and_its_end_is_not():
    relay = file_relay()
    relay.link.render(100)
    relay.link.incoming.write(np.ones((150, 1)))
    relay.link.render(100)
    relay.state["file_ended"] = True
    relay.link.render(100)
    assert (relay.link.dropouts, relay.state["late_frames"], relay.state["file_position"]) == (1, 100, 150)


def test_samples_that_are_not_numbers_never_reach_the_ears():
    audio = signals.noisy(2)
    audio[8000:8003] = np.nan, np.inf, 3e38
    heard = through(microphone_relay(), audio)
    assert np.abs(heard).max() < 1 and signals.level_db(heard[-8000:], audio[-8945:-945]) > -0.1


@pytest.mark.parametrize("channels", [1, 2])
def test_timing_gives_one_time_for_each_call(channels):
    seconds = time_callback(48000, channels, Options(), calls=50)
    assert seconds.shape == (50,) and (seconds > 0).all()


# The callbacks run on a new C thread, under glibc's malloc trace, while the main thread keeps the GIL.
TRACED = """
import ctypes, faulthandler, llvmlite.binding, numba, numpy as np
from rtmask.live.callback import capture, render
from rtmask.live.handover import PLAYING
from rtmask.live.relay import Link, address_of
from rtmask.kernels.memory import call
from rtmask.estimators import NAMES
from rtmask.options import Options
from tests import signals
from tests.live.rooms import microphone_relay

libc = ctypes.PyDLL(None)
libc.dlvsym.restype = ctypes.c_void_p
traced = lambda name: libc.dlvsym(None, name.encode(), b"GLIBC_2.2.5")
start, stop, malloc = map(traced, ("mtrace", "muntrace", "malloc"))
for name in ("malloc", "calloc", "realloc"):  # Compiled code would find the untraced ones.
    llvmlite.binding.add_symbol(name, traced(name))
relays = [microphone_relay(48000, Options(estimator=name), 44100) for name in NAMES]
successors = [Link(relay, 32) for relay in relays]
for relay, link in zip(relays, successors):
    link.render(0)
    link.state["settled"] = True
    relay.link.hand_over(link)
pairs = tuple((relay.link.address, link.address) for relay, link in zip(relays, successors))
audio, out, clock = signals.noisy(1, 44100), np.zeros(960, np.float32), np.zeros(3)
times = clock.ctypes.data
source, sink, take, give = audio.ctypes.data, out.ctypes.data, address_of(capture), address_of(render)

@numba.cfunc("void(voidptr)")
def device(_):
    call(start, (0,))
    for pair in pairs:
        for block in range(100):
            for address in pair:
                call(take, (source + 4 * 441 * block, 0, 441, times, 0, address))
                call(give, (0, sink, 480, times, 0, address))
    call(malloc, (0x4321,))
    call(stop, (0,))

faulthandler.dump_traceback_later(100, exit=True)
thread = ctypes.c_ulong()
assert libc.pthread_create(ctypes.byref(thread), None, ctypes.c_void_p(device.address), None) == 0
libc.pthread_join(thread, None)
assert all(relay.heard.latest(9600).any() for relay in relays)
assert all(link.turn["stage"] == PLAYING and link.turn["done_frames"] > 40_000 for link in successors)
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not ctypes.util.find_library("c_malloc_debug"),
    reason="needs glibc on x86-64",
)
def test_the_callbacks_neither_allocate_nor_take_the_gil(tmp_path):
    tracing = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_TRACE": str(tmp_path / "trace")}
    subprocess.run(
        [sys.executable, "-c", TRACED], env=os.environ | tracing, cwd=Path(__file__).parents[2], check=True
    )
    events = [line for line in (tmp_path / "trace").read_text().splitlines() if not line.startswith("=")]
    assert [line.split()[-1] for line in events] == [
        "0x4321"
    ]  # Only the call that shows that the trace works.
