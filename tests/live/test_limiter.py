import numpy as np
import pytest

from rtmask.engine import Engine
from rtmask.live.relay import Relay
from rtmask.live.settings import Settings
from tests import signals
from tests.live.rooms import BYPASS, clicks, microphone_relay, started, through, tone


@pytest.mark.parametrize("gain_db", [-12, 20])
def test_the_gain_is_what_was_asked(gain_db):
    quiet = tone(2, 0.01)
    heard = through(microphone_relay(gain_db=gain_db), quiet)
    assert signals.level_db(heard[16000:], quiet[16000:]) == pytest.approx(gain_db, abs=0.01)


@pytest.mark.parametrize("ceiling_db", [0, -1, -30])
def test_no_sample_passes_the_ceiling(ceiling_db):
    audio = signals.noisy(4) * np.float32(10) ** np.random.default_rng(0).uniform(-3, 1, 64).repeat(1000)
    heard = through(microphone_relay(gain_db=40, ceiling_db=ceiling_db), audio)
    assert np.abs(heard).max() == np.float32(10 ** (ceiling_db / 20))


def test_a_limited_low_note_is_not_distorted_and_the_level_comes_back():
    heard = through(microphone_relay(gain_db=20), np.concatenate([tone(2, 0.9, 80), tone(2, 0.01, 80)]))
    power = np.abs(np.fft.rfft(heard[16000:32000])) ** 2
    assert power[80] > 1e6 * np.delete(power, 80).sum()
    assert heard[-16000:].max() == pytest.approx(0.1, rel=1e-3)


def test_limiting_keeps_the_stereo_image():
    relay = started(Relay(Engine(16000, 2, BYPASS), Settings(gain_db=20), 2))
    relay.link.incoming.write(tone(1)[:, None] * [0.1, 1])
    left, right = relay.link.render(16000).T
    np.testing.assert_allclose(10 * left, right, atol=1e-6)
    assert right.max() == pytest.approx(10 ** (-1 / 20))


def test_the_output_fades_in_and_out():
    relay, sound = microphone_relay(), tone(2)
    start = through(relay, sound[:16000])
    relay.limiter["muted"] = True
    end = through(relay, sound[16000:])
    peaks = np.abs(start).reshape(-1, 800).max(axis=1)
    assert peaks[1] < 0.04 and (np.diff(peaks[:6]) > 0).all() and peaks[7] == pytest.approx(0.25, rel=1e-3)
    assert clicks(np.concatenate([start, end])).max() < 3e-3 and not end[400:].any()


@pytest.mark.parametrize(
    "setting", [{"gain_db": 41}, {"gain_db": np.nan}, {"ceiling_db": 1}, {"buffer_ms": 0}]
)
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValueError, match="must be from"):
        Settings(**setting)
