"""A relay between simulated devices, with or without a path from the headphones back to the microphone."""

import numpy as np
from scipy.signal import butter, fftconvolve, lfilter

from rtmask.engine import Engine
from rtmask.live.howl import HowlGuard
from rtmask.live.relay import Relay
from rtmask.live.settings import Settings
from rtmask.options import Options
from tests import signals

BYPASS = Options(max_attenuation=0)


def microphone_relay(rate=16000, options=BYPASS, microphone_rate=None, buffer_ms=32, **settings):
    """A running relay, whose follower has found its place."""
    relay = Relay(
        Engine(rate, 1, options), Settings(buffer_ms=buffer_ms, **settings), 2, microphone_rate or rate
    )
    relay.link.follower["largest_block"] = (microphone_rate or rate) // 100
    relay.link.render(0)
    return started(relay)


def started(relay):
    relay.state["running"] = relay.link.state["settled"] = True
    return relay


def room(rate, seed=0):
    """A small loudspeaker's direct sound, and as much in a 0.3 s tail."""
    tail = _tail(rate, rate // 4, 0.3, seed)
    return _leak(np.concatenate([[np.linalg.norm(tail)], np.zeros(rate // 200), tail]), rate)


def hall(rate, seed=0):
    """A 0.6 s tail with no direct sound."""
    return _leak(_tail(rate, rate // 2, 0.6, seed), rate)


def _tail(rate, frames, decay_seconds, seed):
    decay = 1000 ** -(np.arange(frames) / rate / decay_seconds)
    return np.random.default_rng(seed).standard_normal(frames) * decay


def _leak(response, rate):
    """Through a small loudspeaker. Its highest resonance has gain 1."""
    response = lfilter(*butter(2, [300, 5000], "band", fs=rate), response)
    return response / np.abs(np.fft.rfft(response, 8 * rate)).max()


def seconds_of_howl(leak, gain_db, options=BYPASS, devices_seconds=0.05):
    """From the output's first loud sample until it is muted, while someone talks quietly. At 16 kHz.

    It is 0 if the output never gets loud.
    """
    talk = np.resize(0.1 * signals.in_noise(signals.speech(), 30), 15 * 16000)
    heard, howled = guarded(microphone_relay(16000, options, gain_db=gain_db), talk, leak, devices_seconds)
    loud = np.flatnonzero(np.abs(heard) > 0.5 * min(1, 10 ** (gain_db / 20)))
    return 0.0 if not len(loud) else (len(heard) - loud[0]) / 16000 if howled else np.inf


def guarded(relay, voice, leak=None, devices_seconds=0.05):
    """Speak `voice` in a room with the impulse response `leak`, until the guard calls a howl.

    Returns the output so far, and whether it did.
    """
    guard, block = HowlGuard(relay), relay.rate // 20
    delay = max(round(devices_seconds * relay.rate), block)
    air = np.concatenate([voice, np.zeros(delay + block + (0 if leak is None else len(leak)))])
    heard = []
    for start in range(0, len(voice), block):
        for part in np.split(np.clip(air[start : start + block], -1, 1), 5):
            relay.link.capture(part)
            heard.append(relay.link.render(len(part))[:, 0])
        if leak is not None:
            echo = fftconvolve(np.concatenate(heard[-5:]), leak)
            air[start + delay : start + delay + len(echo)] += echo
        if guard.howling():
            return np.concatenate(heard), True
    return np.concatenate(heard), False


def through(relay, audio, block=160):
    """What one ear hears of `audio`, from two devices on one clock."""
    heard = []
    for start in range(0, len(audio), block):
        relay.link.capture(audio[start : start + block])
        heard.append(relay.link.render(len(audio[start : start + block]))[:, 0])
    return np.concatenate(heard)


def tone(seconds, amplitude=0.25, hz=441, rate=16000):
    return (amplitude * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def clicks(heard, hz=441, rate=16000):
    """How far each sample is from where a steady tone would put it. A step shows at its full size."""
    return np.abs(np.convolve(heard, [1, -2 * np.cos(2 * np.pi * hz / rate), 1], "valid"))
