import numpy as np
import pytest

from rtmask.live.drift import SAMPLE
from tests.live.rooms import clicks, microphone_relay, through, tone


def delay_ms(relay):
    return (
        1000
        * (relay.link.incoming.written - relay.link.follower["position"] / SAMPLE)
        / relay.microphone_rate
    )


def on_two_clocks(relay, second, ppm, seconds, input_block, output_block, late_seconds=0.01):
    """Loop one `second` of sound. Yields the output piece by piece, with its callbacks up to so late."""
    captured, rng = 0, np.random.default_rng(0)
    blocks, input_seconds = (
        second.reshape(-1, input_block),
        input_block / relay.microphone_rate / (1 + ppm / 1e6),
    )
    calls = np.arange(1, seconds * relay.rate // output_block + 1)
    moments = calls * output_block / relay.rate + rng.uniform(0, late_seconds, len(calls))
    for piece in np.array_split(np.maximum.accumulate(moments), max(1, seconds // 10)):
        heard = []
        for now in piece.tolist():
            while (captured + 1) * input_seconds <= now:
                relay.link.capture(blocks[captured % len(blocks)], now=(captured + 1) * input_seconds)
                captured += 1
            heard.append(relay.link.render(output_block, now=now))
        yield np.concatenate(heard)[:, 0]


@pytest.mark.parametrize(
    ("ppm", "seconds", "input_block", "output_block"),
    [(100, 3600, 320, 320), (-100, 3600, 320, 512), (1000, 200, 80, 64), (-1000, 200, 80, 64)],
)
def test_two_clocks_cause_no_click_and_no_growing_delay(ppm, seconds, input_block, output_block):
    relay, before, delays = microphone_relay(), None, []
    for heard in on_two_clocks(relay, tone(1), ppm, seconds, input_block, output_block):
        steady = heard[8000:] if before is None else np.concatenate([before[-2:], heard])
        assert clicks(steady).max() < 2e-4  # A dropped or doubled sample would give 4e-2.
        assert steady.std() == pytest.approx(0.25 / 2**0.5, rel=1e-3)
        before = heard
        delays.append(delay_ms(relay))
    assert relay.link.dropouts == 0
    assert 0 < min(delays) <= max(delays) < 60  # Left alone, an hour would add or take 360 ms.


@pytest.mark.parametrize("ppm", [1000, -1000])
@pytest.mark.parametrize(("input_block", "output_block"), [(500, 500), (500, 32), (32, 500)])
def test_blocks_far_longer_than_the_margin_as_core_audios_cost_one_block_of_delay(
    ppm, input_block, output_block
):
    relay = microphone_relay(buffer_ms=4)
    relay.state["running"], relay.link.follower["largest_block"] = False, input_block
    for number, heard in enumerate(on_two_clocks(relay, tone(1), ppm, 80, input_block, output_block, 2e-4)):
        assert number < 2 or clicks(heard).max() < 2e-4
        relay.state["running"] = True
    waiting_ms = (relay.link.follower["waiting_samples"] - output_block) / 16  # For a block's last sample.
    assert relay.link.dropouts == 0 and waiting_ms < input_block / 16 + 5


def test_one_clock_is_never_corrected():
    relay = microphone_relay()
    pieces = on_two_clocks(relay, tone(1), 0, 40, 80, 64)
    relay.state["running"] = False  # Streams run for a while before the sound starts.
    next(pieces)
    relay.state["running"] = True
    heard = np.concatenate(list(pieces))
    np.testing.assert_allclose(heard[-16000:], heard[16000:32000], atol=1e-7)


@pytest.mark.parametrize(
    ("microphone_rate", "rate"), [(16000, 48000), (48000, 16000), (44100, 48000), (192000, 8000)]
)
def test_devices_may_have_different_rates(microphone_rate, rate):
    relay = microphone_relay(rate, microphone_rate=microphone_rate)
    sound = tone(1, hz=3000, rate=microphone_rate)
    if microphone_rate > rate:  # This one must not fold down.
        sound += tone(1, hz=0.6 * rate, rate=microphone_rate)
    (heard,) = on_two_clocks(relay, sound, 0, 2, microphone_rate // 100, rate // 100)
    power = np.abs(np.fft.rfft(heard[rate:] * np.blackman(rate))) ** 2
    assert heard[rate:].std() == pytest.approx(0.25 / 2**0.5, rel=0.01)
    assert power[2990:3011].sum() > 1e7 * (power[:2990].sum() + power[3011:].sum())


@pytest.mark.parametrize("stalled", ["microphone", "headphones"])
def test_a_stalled_device_costs_one_soft_break_and_no_lasting_delay(stalled):
    relay, sound = microphone_relay(), tone(5)
    heard = [through(relay, sound[:16009])]
    if stalled == "microphone":
        heard += [relay.link.render(160)[:, 0] for _ in range(50)]
    else:
        for block in np.split(sound[16009:24009], 50):
            relay.link.capture(block)
    heard.append(through(relay, sound[16009 if stalled == "microphone" else 24009 :]))
    assert np.abs(np.diff(np.concatenate(heard))).max() < 0.06  # The tone's own steps reach 0.043.
    assert 1 <= relay.link.dropouts <= 2 and delay_ms(relay) < 100
    assert heard[-1][-8000:].std() == pytest.approx(sound.std(), rel=0.01)
