"""Two links on one simulated microphone and one pair of headphones, whose outputs add up in the air."""

import heapq
import itertools

import numpy as np
import pytest
from scipy.signal import correlate

from rtmask.live.buffer import SIZES_MS
from rtmask.live.handover import ENDED, PLAYING
from rtmask.live.relay import Link
from tests import signals
from tests.live.rooms import clicks, microphone_relay, tone

RATE = 48_000
HANDOVER_AT = 2 * RATE


def calls(link, first):
    """ALSA's: blocks of a quarter of the buffer, which are heard five blocks later."""
    block = round(link.buffer_ms * RATE / 4000)
    return ((sample, block, link) for sample in itertools.count(first, block))


def across_a_handover(sound, old_ms, new_ms, **settings):
    """What is heard, and each link's estimate of its delay in samples."""
    relay, air = microphone_relay(RATE, buffer_ms=old_ms, **settings), np.zeros(len(sound) + RATE)
    old, new = relay.link, Link(relay, new_ms)
    old.follower["largest_block"], old.state["settled"] = 0, False
    for sample, block, link in heapq.merge(calls(old, 4096), calls(new, 20_011), key=lambda call: call[0]):
        if sample > len(sound):
            break
        link.capture(sound[sample - block : sample], now=sample / RATE)
        heard = link.render(block, now=sample / RATE + 1e-5, ahead_seconds=4 * block / RATE)
        air[sample + 4 * block : sample + 5 * block] += heard[:, 0]
        link.state["settled"] = link.rendered["frames"] > 0.2 * RATE
        if sample > HANDOVER_AT and not old.turn["successor"]:
            old.hand_over(new)
    assert (old.turn["stage"], new.turn["stage"], old.dropouts, new.dropouts) == (ENDED, PLAYING, 0, 0)
    delays = [RATE * (link.input_delay_seconds + link.rendered["device_seconds"]) for link in (old, new)]
    return air[: len(sound)], [delay + relay.engine.delay_samples for delay in delays]


SIZES = [(SIZES_MS[old], SIZES_MS[new]) for old, new in [(0, 1), (0, 2), (3, 5), (1, 0), (5, 0), (5, 4)]]


@pytest.mark.parametrize(("old_ms", "new_ms"), SIZES)
@pytest.mark.parametrize("hz", [100, 441])
def test_a_tone_at_the_ceiling_neither_clicks_nor_stops_nor_passes_the_ceiling(old_ms, new_ms, hz):
    heard = across_a_handover(tone(3, 0.5, hz, RATE), old_ms, new_ms, ceiling_db=-6.0206)[0][RATE:]
    assert clicks(heard, hz, RATE).max() < 5e-4  # A plain switch would give up to 1.
    assert np.abs(heard).max() < 0.5001
    assert np.abs(heard).reshape(-1, 960).max(axis=1).min() > 0.25


@pytest.mark.parametrize(("old_ms", "new_ms"), SIZES)
def test_the_sound_is_exact_before_and_after_and_as_late_as_each_link_says(old_ms, new_ms):
    sound = (0.05 * signals.noise(4 * RATE)).astype(np.float32)
    heard, estimates = across_a_handover(sound, old_ms, new_ms)
    for start, estimate, buffer_ms in zip((70_000, 170_000), estimates, (old_ms, new_ms), strict=True):
        piece = heard[start : start + 10_000]
        delay = start - correlate(sound, piece, "valid").argmax()
        np.testing.assert_array_equal(piece, sound[start - delay :][:10_000])
        assert estimate == pytest.approx(delay, rel=0.02) and delay / 48 < 33 + 2.1 * buffer_ms
