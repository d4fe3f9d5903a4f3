"""Many calls at once on one core: what each costs, in time and memory. Linux only.

All calls take their next 20 ms of int16 in turn, so that none finds its state in the nearest caches.
pipecat's and LiveKit's rows appear if they are installed.
"""

import argparse
import asyncio
import contextlib
import ctypes
import importlib.util
import mmap
import shlex
import sys
from pathlib import Path

import numpy as np

import rtmask
from bench.peers import RNNoise, Silero
from bench.timing import command_seconds, interleaved, signal

ROUND_MS = 160  # Whole numbers of 20 ms frames and of Silero's windows.
FIRST_START = "import numpy, rtmask; rtmask.Stream(16000, estimator='net').process(numpy.zeros(320, 'i2'))"


def ours(rate, **options):
    stream = rtmask.Stream(rate, **options)
    return lambda frame: (stream.process(frame), stream.speaking)


def rnnoise(rate):
    peer = RNNoise()

    def process(frame):
        for half in frame.reshape(2, -1):
            peer.samples[:] = half
            peer.library.rnnoise_process_frame(peer.state, peer.pointer, peer.pointer)

    return process


def silero(rate):
    peer = Silero(rate)
    return lambda frame: peer.process(frame / np.float32(32768))


def pipecat_filter(rate, **options):
    from rtmask.integrations.pipecat import NoiseFilter

    def finish(coroutine):  # Once compiled, it never yields to an event loop.
        with contextlib.suppress(StopIteration):
            coroutine.send(None)

    noise_filter = NoiseFilter(**options)
    asyncio.run(noise_filter.start(rate))
    return lambda frame: finish(noise_filter.filter(frame.tobytes()))


def pipecat_detector(rate):
    from rtmask.integrations.pipecat import VoiceDetector

    detector = VoiceDetector()
    detector.set_sample_rate(rate)
    return lambda frame: detector.voice_confidence(frame.tobytes())


def livekit_filter(rate, **options):
    from livekit import rtc

    from rtmask.integrations.livekit import NoiseFilter

    noise_filter = NoiseFilter(**options)
    asyncio.run(noise_filter._call.ready())  # Or its first frames might pass untouched.
    return lambda frame: noise_filter._process(rtc.AudioFrame(frame.tobytes(), rate, 1, len(frame)))


def installed_filters():
    filters = {}
    if importlib.util.find_spec("pipecat"):
        from loguru import logger

        logger.disable("pipecat")
        filters["pipecat"] = pipecat_filter
    if importlib.util.find_spec("livekit") and importlib.util.find_spec("livekit.rtc"):
        filters["LiveKit"] = livekit_filter
    return filters


def systems():
    """For each: what makes one call, its rate, and its frames' length in ms."""
    for rate in (8000, 16000, 48000):
        yield f"net, {rate // 1000} kHz", lambda rate: ours(rate, estimator="net"), rate, 20
    yield "nearest, 16 kHz", lambda rate: ours(rate, voices="nearest"), 16000, 20
    yield "spp, 16 kHz", ours, 16000, 20
    if "pipecat" in installed_filters():
        yield "pipecat's filter, 16 kHz", pipecat_filter, 16000, 20
        yield "pipecat's detector alone, 16 kHz", pipecat_detector, 16000, 32
    if "LiveKit" in installed_filters():
        yield "LiveKit's filter, 24 kHz", livekit_filter, 24000, 20
    yield "RNNoise, 48 kHz", rnnoise, 48000, 20
    yield "Silero, 8 kHz", silero, 8000, 32
    yield "Silero, 16 kHz", silero, 16000, 32


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)  # Or what was freed earlier would hide what is taken now.
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def audio_of(calls, rate, frame_ms):
    """(frames, calls, samples). No two calls hear the same."""
    pcm = (signal(calls * ROUND_MS / 1000, rate) * 16384).astype(np.int16)
    return pcm.reshape(calls, ROUND_MS // frame_ms, -1).swapaxes(0, 1)


def start_calls(calls, make, rate, frame_ms):
    """A round's work, and the memory that each call took beyond what the first one loaded."""
    ticks = [list(tick) for tick in audio_of(calls, rate, frame_ms)]
    make(rate)(ticks[0][0])
    before = resident_bytes()
    processes = [make(rate) for _ in range(calls)]

    def work():
        for tick in ticks:
            for process, frame in zip(processes, tick, strict=True):
                process(frame)

    work()
    return work, (resident_bytes() - before) / calls


def batched_silero(calls):
    """Its best case: all calls in step, in one run of the model."""
    peer, ticks = Silero(), audio_of(calls, 16000, 32)
    inputs = peer.inputs | {"input": peer.window.repeat(calls, 0), "state": np.zeros((2, calls, 128), "f4")}

    def work():
        for tick in ticks:
            inputs["input"] = np.hstack([inputs["input"][:, peer.hop :], tick / np.float32(32768)])
            inputs["state"] = peer.session.run(None, inputs)[1]

    return work, np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    calls = parser.parse_args().calls
    rows = {name: start_calls(calls, *system) for name, *system in systems()}
    rows["Silero, 16 kHz, batched"] = batched_silero(calls)
    costs = interleaved([work for work, _ in rows.values()], rounds=7) / calls / (ROUND_MS / 1000)
    print(f"{f'{calls} calls':32} ms a second  calls a core  kB a call")
    for (name, (_, size)), cost in zip(rows.items(), costs, strict=True):
        print(f"{name:32} {1000 * cost:11.2f} {1 / cost:13.0f} {size / 1000:10.0f}")
    command = shlex.join([sys.executable, "-c", FIRST_START])
    start_s = min(command_seconds(command)[1] for _ in range(3))
    print(f"From starting Python to net's first frame: {start_s:.2f} s")


if __name__ == "__main__":
    main()
