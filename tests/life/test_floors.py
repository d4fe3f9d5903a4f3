"""The noise is followed through mutes, gates, offsets and steps."""

import numpy as np
import pytest

import rtmask
from rtmask.estimators import NAMES
from rtmask.lab.scores import si_sdr
from tests.life.sounds import at_level, between, silence, steady, talker
from tests.signals import RATE, level_db, speech


def change_db(audio, start_s, stop_s, **options):
    return level_db(*(between(x, start_s, stop_s) for x in (rtmask.enhance(audio, RATE, **options), audio)))


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize(("seconds", "delay_ms"), [(2, 32), (60, 32), (2, 8)])
def test_after_a_mute_that_is_not_quite_silent_the_noise_is_down_at_once(estimator, seconds, delay_ms):
    last_bits = np.random.default_rng(0).integers(-1, 2, seconds * RATE) / 32768
    after_zeros, after_bits = (
        change_db(
            np.r_[steady(3, -45), mute, steady(1, -45, 1)],
            seconds + 3.05,
            seconds + 4,
            estimator=estimator,
            delay_ms=delay_ms,
        )
        for mute in (0 * last_bits, last_bits)
    )
    assert after_bits < min(after_zeros + 2, -12)


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize("release_s", [0.005, 0.2])
def test_behind_a_gate_the_noise_under_speech_falls_as_without_one(estimator, release_s):
    clean = np.concatenate(
        [np.r_[silence(1), part] for part in np.split(np.tile(talker()[: 6 * RATE], 2), 4)]
    )
    noise, time = steady(len(clean) / RATE, -31), np.arange(len(clean))
    speaking = np.convolve(clean**2, np.ones(320) / 320, "same") > 10**-4.5
    closed_s = (
        np.maximum(time - np.maximum.accumulate(np.where(speaking, time, -(10**6))) - RATE // 10, 0) / RATE
    )
    judged = speaking & (time > 4 * RATE)

    def fall_db(gate):
        """Turning the noise over tells what is left of it (Hagerman & Olofsson, 2004)."""
        one, other = (
            rtmask.enhance((clean + sign * noise) * gate, RATE, estimator=estimator) for sign in (1, -1)
        )
        return level_db(noise[judged], (one - other)[judged] / 2)

    assert fall_db(np.maximum(10 ** (-3 * closed_s / release_s), 1e-3)) > fall_db(1) - 1 > 4


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize(
    ("offset", "options"), [(0.05, {}), (-0.002, {}), (0.05, {"delay_ms": 8, "lookahead": 2})]
)
def test_an_offset_changes_nothing(estimator, offset, options):
    clean = np.r_[silence(0.5), at_level(speech(), -46)]
    audio = clean + steady(len(clean) / RATE, -61)
    plain, shifted = (
        rtmask.enhance(x, RATE, estimator=estimator, **options) for x in (audio, audio + offset)
    )
    assert si_sdr(clean, shifted) > si_sdr(clean, plain) - 0.3
    assert abs(shifted.mean()) < 0.15 * abs(offset)


@pytest.mark.parametrize("estimator", ["spp", "gmm", "svm"])
@pytest.mark.parametrize("step_db", [-30, 15, 30, 50])
def test_a_step_in_the_noise_is_followed_in_three_seconds(estimator, step_db):
    after = steady(4, -35, 1)
    stepped = change_db(np.r_[steady(3, -35 - step_db), after], 6, 7, estimator=estimator)
    assert stepped < change_db(after, 3, 4, estimator=estimator) + 2


@pytest.mark.parametrize("estimator", NAMES)
def test_when_the_noise_really_stops_speech_under_its_old_level_is_kept(estimator):
    clean = np.r_[silence(0.5), at_level(speech(), -40)]
    after = clean + steady(len(clean) / RATE, -65, 1)
    out = rtmask.enhance(np.r_[steady(3, -30), after], RATE, estimator=estimator)[3 * RATE :]
    alone = rtmask.enhance(after, RATE, estimator=estimator)
    assert (
        si_sdr(clean[RATE // 10 :], out[RATE // 10 :])
        > si_sdr(clean[RATE // 10 :], alone[RATE // 10 :]) - 1.5
    )


@pytest.mark.parametrize("snr_db", [30, 40])
@pytest.mark.parametrize("estimator", NAMES)
def test_the_pauses_of_a_quiet_room_fall_by_15_db(estimator, snr_db):
    clean = np.tile(np.r_[talker(), silence(0.5)], 2)
    end_s = len(clean) / RATE
    assert (
        change_db(clean + steady(end_s, -26 - snr_db), end_s - 0.75, end_s - 0.25, estimator=estimator) < -15
    )


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize("fade_s", [0.05, 0.15])
def test_noise_that_fades_in_with_the_recording_is_down_within_a_second(estimator, fade_s):
    """So do many encoders' and recorders' files."""
    audio = steady(2, -35) * np.minimum(np.arange(2 * RATE) / (fade_s * RATE), 1) ** 8
    assert change_db(audio, 1, 2, estimator=estimator) < -12
