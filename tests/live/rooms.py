"""A relay between simulated devices, with or without a path from the headphones back to the microphone."""

import numpy as np
from scipy.signal import fftconvolve

from rtmask.engine import Engine
from rtmask.live.howl import HowlGuard
from rtmask.live.relay import Relay
from rtmask.live.settings import Settings
from rtmask.options import Options

BYPASS = Options(max_attenuation=0)


def microphone_relay(rate=16000, options=BYPASS, microphone_rate=None, **settings):
    """A running relay, whose follower has found its place."""
    relay = Relay(Engine(rate, 1, options), Settings(**settings), 2, microphone_rate or rate)
    relay.render(0)
    relay.state["running"] = True
    return relay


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
            relay.capture(part)
            heard.append(relay.render(len(part))[:, 0])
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
        relay.capture(audio[start : start + block])
        heard.append(relay.render(len(audio[start : start + block]))[:, 0])
    return np.concatenate(heard)


def tone(seconds, amplitude=0.25, hz=441, rate=16000):
    return (amplitude * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def clicks(heard, hz=441, rate=16000):
    """How far each sample is from where a steady tone would put it. A step shows at its full size."""
    return np.abs(np.convolve(heard, [1, -2 * np.cos(2 * np.pi * hz / rate), 1], "valid"))
