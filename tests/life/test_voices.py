"""No voice is faded out, and neither is a keypad."""

import numpy as np
import pytest

import rtmask
from rtmask.engine import Engine
from rtmask.estimators import NAMES
from rtmask.estimators.interface import Estimator, Model
from rtmask.lab.scores import sound_scores
from rtmask.lab.training.synthetic import tones
from rtmask.options import Options
from tests.life.sounds import (
    KEYS_HZ,
    at_level,
    between,
    held_note,
    hum,
    key,
    pink,
    silence,
    steady,
    talker,
    whisper,
    words,
)
from tests.signals import RATE, level_db, speech

SOFT_GAINS = ["spp", "gmm", "svm"]
NOTES = [(95, "a", 0), (130, "u", 0), (210, "i", 0), (330, "a", 0.03), (520, "a", 0.05)]


def in_floor(clean, dbfs=-61, rate=RATE):
    return clean + steady(len(clean) / rate, dbfs, rate=rate)


def worst_second_db(out, clean):
    return min(
        level_db(*(between(x, second, second + 1) for x in (out, clean)))
        for second in range(len(clean) // RATE)
    )


@pytest.mark.parametrize("estimator", SOFT_GAINS)
@pytest.mark.parametrize("note", NOTES)
@pytest.mark.parametrize(("floor_dbfs", "delay_ms"), [(-61, 32), (-38, 32), (-61, 8)])
def test_a_note_is_kept_for_ten_seconds(estimator, note, floor_dbfs, delay_ms):
    held = held_note(10, *note)
    out = rtmask.enhance(
        in_floor(np.r_[talker(), held], floor_dbfs), RATE, estimator=estimator, delay_ms=delay_ms
    )
    assert worst_second_db(out[-len(held) :], held) > -3


@pytest.mark.parametrize("note", NOTES)
def test_a_recording_may_open_in_mid_note(note):
    held = held_note(9, *note)[RATE:]
    assert worst_second_db(rtmask.enhance(in_floor(held), RATE), held) > -3


@pytest.mark.parametrize("estimator", SOFT_GAINS)
@pytest.mark.parametrize("clicks", [False, True])
def test_a_hum_that_starts_abruptly_passes_no_longer_than_a_note(estimator, clicks):
    audio = in_floor(np.r_[silence(2), hum(13, 100)])
    audio[3 * RATE : 12 * RATE : 2 * RATE] += 0.9 * clicks
    out = rtmask.enhance(audio, RATE, estimator=estimator)
    assert level_db(between(out, 12.5, 15), between(audio, 12.5, 15)) < -12


@pytest.mark.parametrize("pitch_hz", [50, 100, 120])
def test_a_hum_that_is_there_from_the_start_goes_within_a_second(pitch_hz):
    audio = in_floor(hum(4, pitch_hz), -55)
    assert level_db(rtmask.enhance(audio, RATE)[RATE:], audio[RATE:]) < -15


@pytest.mark.parametrize("estimator", SOFT_GAINS)
@pytest.mark.parametrize("vowel", "aiu")
@pytest.mark.parametrize("snr_db", [5, 35])
def test_a_whisper_is_kept(estimator, vowel, snr_db):
    soft = whisper(vowel)
    clean = np.r_[talker(), soft]
    out = rtmask.enhance(clean + pink(len(clean) / RATE, -26 - snr_db), RATE, estimator=estimator)
    assert level_db(out[-len(soft) :], soft) > -3


@pytest.mark.parametrize("estimator", SOFT_GAINS)
def test_a_word_keeps_its_first_50_ms(estimator):
    parts = [part for word in words() for part in (silence(1, 48000), word)]
    clean = np.concatenate(parts)
    out = rtmask.enhance(in_floor(clean, -46, 48000), 48000, estimator=estimator)
    for start in np.cumsum([len(part) for part in parts])[::2]:
        assert level_db(out[start:][:2400], clean[start:][:2400]) > -3


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize(("rate", "delay_ms"), [(8000, 32), (44100, 32), (16000, 8)])
@pytest.mark.parametrize(("seconds", "floor_dbfs"), [(0.05, -50), (0.1, -200), (0.1, -40), (1.0, -50)])
def test_keypad_tones_pass(estimator, rate, delay_ms, seconds, floor_dbfs):
    mistuned = [(row * 1.01, column * 0.99) for row, column in KEYS_HZ[::5]]
    keys = [key(tones_hz, seconds, rate) for tones_hz in KEYS_HZ + mistuned]
    parts = [talker(rate), *(part for pressed in keys for part in (pressed, silence(0.057, rate)))]
    audio = in_floor(np.concatenate(parts), floor_dbfs, rate)
    out = rtmask.enhance(audio, rate, estimator=estimator, delay_ms=delay_ms)
    for start, pressed in zip(np.cumsum([len(part) for part in parts])[:-1:2], keys, strict=True):
        assert level_db(out[start:][: len(pressed)], pressed) > -3


def hear_nothing(plan, frame, memory, weights):
    pass


def test_only_a_keypad_counts_as_one():
    deaf = Model.blank(Estimator("deaf", hear_nothing))

    def opens(audio):
        engine = Engine(RATE, 1, Options(model=deaf, mask="binary"))
        return engine.trace(in_floor(np.r_[silence(1), audio]), engine.gain)[0].any()

    assert opens(key(KEYS_HZ[5], 0.1, RATE))
    others = [at_level(speech(speed=speed), -26) for speed in (0.6, 0.8, 1.0, 1.3, 1.7)]
    others += [held_note(3, *note) for note in NOTES]
    others += [at_level(tones(5 * RATE, np.random.default_rng(seed)), -26) for seed in range(10)]
    others += [
        key(pair, 0.3, RATE) for pair in ((697, 941), (770 * 1.04, 1336), (852, 1477 * 0.96), (440, 1209))
    ]
    assert not any(map(opens, others))


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize("start_s", [0, 0.6, 2.2])
def test_clean_speech_is_left_nearly_as_it_is(estimator, start_s):
    clean = speech()[round(start_s * RATE) :]
    assert sound_scores(clean, rtmask.enhance(clean, RATE, estimator=estimator)).pesq > 4
