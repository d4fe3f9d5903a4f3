import numpy as np
import pytest

from rtmask.live.buffer import SIZES_MS, TRIAL_SECONDS, BufferChoice
from tests.live.rooms import microphone_relay


def adapt(stalls_ms, least_working_ms=0, rhythm_share=0):
    """One stall a second. Returns the size in each second, and the seconds with a dropout."""
    choice, sizes, dropouts, trial_seconds = BufferChoice(SIZES_MS[0]), [SIZES_MS[0]], [], 0
    for second, stall_ms in enumerate(stalls_ms):

        def news(size_ms, stall_ms=stall_ms):
            lateness_ms = max(stall_ms, rhythm_share * size_ms)
            return size_ms, lateness_ms, lateness_ms > 0.6 * size_ms

        size_ms, lateness_ms, dropped = news(sizes[-1])
        dropped |= size_ms < least_working_ms and second % 5 == 0  # Too seldom for a trial.
        dropouts += [second] * bool(dropped)
        advised_ms = choice.advise(second, size_ms, lateness_ms, dropped)
        trial_seconds = trial_seconds + 1 if advised_ms < size_ms else 0
        if trial_seconds and news(advised_ms)[2]:
            choice.reject(second, advised_ms)
        sizes.append(size_ms if 0 < trial_seconds <= TRIAL_SECONDS else advised_ms)
    return np.array(sizes), dropouts


@pytest.mark.parametrize("typical_ms", [2, 5, 12])
@pytest.mark.parametrize("seed", range(3))
def test_ten_minutes_of_load_cost_at_most_three_dropouts_and_the_size_then_comes_down(typical_ms, seed):
    load = typical_ms * np.random.default_rng(seed).lognormal(0, 0.4, 600)
    sizes, dropouts = adapt(np.concatenate([np.full(30, 0.3), load, np.full(60, 0.3)]))
    assert 1 <= len(dropouts) <= 3 and dropouts[-1] < 90
    assert set(sizes[:30]) == set(sizes[-10:]) == {SIZES_MS[0]}


def test_calls_that_are_always_a_block_late_do_not_keep_the_buffer_long():
    sizes, _ = adapt([*[30] * 20, *[0] * 60], rhythm_share=0.25)
    assert sizes.max() >= SIZES_MS[4] and sizes[-1] == SIZES_MS[0]


@pytest.mark.parametrize(("skips_cycles", "expected_ms"), [(False, SIZES_MS[0]), (True, SIZES_MS[1])])
def test_a_call_that_is_a_block_late_counts_only_where_the_server_skips_that_block(skips_cycles, expected_ms):
    choice, size_ms = BufferChoice(SIZES_MS[0]), SIZES_MS[0]
    choice.skips_cycles = skips_cycles
    for second in range(200):
        size_ms = choice.advise(second, size_ms, 1.4 if second % 20 == 9 else 0.1, dropped=False)
        assert size_ms == (expected_ms if second >= 9 else SIZES_MS[0])


def test_a_stall_every_two_minutes_mostly_finds_the_buffer_long_enough():
    assert len(adapt([7 * (second % 120 == 5) for second in range(3600)])[1]) <= 10  # Of 30 stalls.


def test_one_long_stall_costs_little_delay():
    assert adapt([0, 400, *[0] * 60])[0].max() == SIZES_MS[2]


def test_a_size_that_the_device_cannot_keep_up_with_is_tried_ever_less_often():
    sizes, dropouts = adapt(np.zeros(3600), least_working_ms=8)
    assert np.median(sizes) == SIZES_MS[1] and len(dropouts) < 12 and np.diff(dropouts)[-1] > 500


def test_lateness_is_the_longest_hold_up_and_not_a_slow_clock_or_a_suspended_computer():
    link = microphone_relay().link
    on_time = 1000 + 0.01 * 1.001 * np.arange(3000)
    for moments, expected_ms in (on_time, 0), (np.maximum(on_time + 30.03, 1030.05), 20), (on_time + 900, 0):
        for now in moments:
            link.render(160, now=now)
        assert link.worst_lateness_ms() == pytest.approx(expected_ms, abs=2)
