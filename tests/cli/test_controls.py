import queue

import numpy as np
import pytest

from rtmask.cli.controls import Controls
from rtmask.estimators import NAMES
from rtmask.options import Options
from tests import signals
from tests.live.rooms import clicks, microphone_relay, through, tone
from tests.live.server import wait_until


def controlled(**options):
    relay = microphone_relay(options=Options(**options))
    return relay, Controls(relay, queue.SimpleQueue())


@pytest.mark.parametrize("delay_ms", [32, 4])
def test_no_key_clicks(delay_ms):
    relay, controls = controlled(delay_ms=delay_ms)
    keys = ["", "b", "up", "down", "b", "left", "right", "s", "s", "m", "m", *"e" * len(NAMES), "b"]
    heard = []
    for key, sound in zip(keys, np.split(tone(len(keys) / 2), len(keys)), strict=True):
        controls.press(key)
        wait_until(lambda: not controls.loading)
        heard.append(through(relay, sound))
    assert clicks(np.concatenate(heard)[8000:]).max() < 0.01  # A plain switch would give up to 0.25.


def test_bypass_passes_the_input_with_the_same_delay():
    (relay, controls), audio = controlled(), signals.noisy(2)
    masked = through(relay, audio[:16000])
    controls.press("b")
    bypassed = through(relay, audio[16000:])
    dry = relay.dry.read(-512, 32000 - 512)[:, 0]
    assert signals.level_db(masked[5000:8000], dry[5000:8000]) < -6
    np.testing.assert_array_equal(bypassed[12000:], dry[28000:])


def test_keys_set_the_volume_and_the_attenuation_within_their_limits():
    relay, controls = controlled(max_attenuation=3)
    for key in ["up"] * 30 + ["down", "left", "left", "right"]:
        controls.press(key)
    assert (relay.gain_db, relay.engine.max_attenuation_db) == (38, 2)
    quiet = 1e-4 * signals.noise(32000)
    assert signals.level_db(through(relay, quiet)[16000:], quiet[16000:]) == pytest.approx(36, abs=0.5)


def test_the_estimator_key_visits_each_and_returns_to_the_users_threshold():
    (relay, controls), visited = controlled(threshold=0.123), []
    for _ in NAMES:
        controls.press("e")
        wait_until(lambda: not controls.loading)
        visited.append(relay.engine.model.estimator.name)
    assert visited == [*NAMES[1:], NAMES[0]] and relay.engine.threshold == 0.123
