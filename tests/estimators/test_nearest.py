"""`voices="nearest"`: the option, the memory of the caller, and what the shipped weights keep and remove."""

import pickle

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr

import rtmask
from rtmask.engine import Engine
from rtmask.estimators.model_file import SHIPPED, load_model, shipped_model
from rtmask.lab.training.synthetic import room_response
from rtmask.lab.training.voices import MANNERS, Singer
from rtmask.options import Options
from tests.lab.helpers import run, write
from tests.signals import RATE, level_db, noise, speech

CALLER = speech()


def far(voice, seed=2):
    wet = scipy.signal.fftconvolve(voice, room_response(np.random.default_rng(seed), direct_db=(-3, -3)))
    return (wet[: len(voice)] * (voice.std() / wet.std())).astype(np.float32)


def bystander(seconds, down_db):
    return far(np.resize(speech(speed=0.75), seconds * RATE)) * np.float32(10 ** (-down_db / 20))


def call(*turns):
    clean = np.concatenate(turns, dtype=np.float32)
    return clean + noise(len(clean)) * np.float32(CALLER.std() * 10 ** (-40 / 20))


def changes_db(*turns, rate=RATE, **options):
    """What becomes of each turn."""
    noisy = call(*turns)
    out = rtmask.enhance(soxr.resample(noisy, RATE, rate), rate, **{"voices": "nearest"} | options)
    out, edges = soxr.resample(out, rate, RATE), np.cumsum([len(turn) for turn in turns[:-1]], dtype=int)
    return [level_db(*pair) for pair in zip(np.split(out, edges), np.split(noisy, edges), strict=True)]


@pytest.mark.parametrize(("rate", "delay_ms"), [(8000, 32), (16000, 32), (48000, 32), (16000, 8)])
def test_a_bystander_stays_down_for_20_s_and_the_caller_comes_back_softer(rate, delay_ms):
    first, other, again = changes_db(CALLER, bystander(20, 15), 0.316 * CALLER, rate=rate, delay_ms=delay_ms)
    assert other < -20
    assert min(first, again) > -1


def test_all_voices_keeps_that_bystander():
    assert changes_db(CALLER, bystander(6, 15), estimator="net", voices="all")[1] > -3


def test_only_the_caller_is_taken_for_speech():
    stream, is_voice = rtmask.Stream(RATE, voices="nearest"), []
    for block in call(CALLER[: 5 * RATE], bystander(20, 15)).reshape(-1, RATE // 50):
        stream.process(block)
        is_voice.append(stream.speech_probability > 0.5)
    assert np.mean(is_voice[:250]) > 0.6
    assert np.mean(is_voice[260:]) < 0.05


def test_the_first_word_is_kept():
    word = CALLER[np.abs(CALLER).argmax() :]
    assert changes_db(word[: RATE // 2], CALLER)[0] > -1


@pytest.mark.parametrize("seed", range(3))
def test_a_caller_who_is_alone_and_far_away_is_kept(seed):
    voice = far(CALLER, seed)
    assert min(changes_db(voice, np.zeros(10 * RATE), 0.316 * voice)[::2]) > -1


def test_the_caller_takes_over_from_a_bystander_who_began():
    _, caller, other = changes_db(bystander(6, 15), CALLER, bystander(10, 15))
    assert caller > -1
    assert other < -20


@pytest.mark.parametrize("manner", MANNERS)
def test_the_caller_may_sing_whisper_shout_and_laugh_and_then_talk_on(manner):
    voice = manner(Singer(CALLER[: 3 * RATE], RATE, np.random.default_rng(0)), 3 * RATE)
    _, made, after = changes_db(CALLER, voice * (2 * CALLER.std() / voice.std()), CALLER)
    assert made > -3
    assert after > -1


def test_a_bang_is_not_remembered_as_a_loud_caller():
    bang = 100 * CALLER.std() * noise(RATE) * np.exp(-np.arange(RATE) / 800)
    assert changes_db(np.zeros(RATE), bang, far(CALLER))[2] > -1
    assert (
        changes_db(CALLER, 100 * CALLER[np.abs(CALLER).argmax() :][: RATE // 5], np.zeros(RATE), CALLER)[3]
        > -1
    )


def test_a_caller_who_has_walked_away_is_heard_again():
    assert changes_db(CALLER, bystander(40, 15), bystander(10, 15))[2] > -1


def test_the_memory_is_the_mean_of_the_voice_that_was_kept():
    engine = Engine(RATE, 1, Options(voices="nearest"))
    memory = engine.estimator_memory
    gain, power, voice, remembered, nearness = engine.trace(
        call(CALLER, CALLER, bystander(3, 15)),
        memory["net"]["band_gain"][0],
        memory["net"]["inputs"]["power"][0],
        engine.frame["band_probability"],
        memory["caller"]["power"][0],
        memory["caller"]["nearness"],
    )
    expected, weighed, is_voice = np.zeros(32), 0, voice[:, 25] > 0.5
    for count, (kept, near) in enumerate(
        zip((gain**2 * power)[is_voice], voice[is_voice, 26], strict=True), 41
    ):
        limit = min(20 * expected.sum() / (kept.sum() / 4), 1) if count > 80 else 1
        expected += (limit * kept.reshape(32, 4).mean(axis=1) - expected) / min(count, 250)
        weighed += (limit * kept.sum() / 4 * near - weighed) / min(count, 250)
    assert nearness[-1] == pytest.approx(weighed / expected.sum(), rel=1e-3)
    assert count > 250
    np.testing.assert_allclose(remembered[-1], expected, rtol=1e-3)


def test_the_level_does_not_matter_and_a_copy_remembers_the_caller():
    noisy, stream = call(CALLER, bystander(4, 15)), rtmask.Stream(RATE, voices="nearest")
    first = stream.process(noisy[: len(CALLER)])
    out = np.r_[first, pickle.loads(pickle.dumps(stream)).process(noisy[len(CALLER) :])]
    faint = rtmask.Stream(RATE, voices="nearest").process(noisy / 1024)
    assert level_db(1024 * faint - out, out) < -40


def test_a_model_brings_its_own_voices():
    path, noisy = SHIPPED / "nearest.npz", call(CALLER)
    expected = rtmask.enhance(noisy, RATE, voices="nearest")
    for options in ({"model": path}, {"model": load_model(path), "voices": "nearest", "estimator": "net"}):
        np.testing.assert_array_equal(rtmask.enhance(noisy, RATE, **options), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voices": "near"}, "voices must be 'all' or 'nearest', not 'near'"),
        ({"voices": "nearest", "estimator": "spp"}, "only the estimator 'net' .* not 'spp'"),
        ({"voices": "nearest", "model": SHIPPED / "net.npz"}, "trained for voices 'all', not 'nearest'"),
        ({"voices": "nearest", "model": shipped_model("spp")}, "trained for voices 'all', not 'nearest'"),
        ({"voices": "all", "model": SHIPPED / "nearest.npz"}, "trained for voices 'nearest', not 'all'"),
    ],
)
def test_what_contradicts_it_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rtmask.Stream(RATE, **options)


def test_the_command_line(tmp_path):
    write(tmp_path / "call.wav", noisy := call(CALLER, bystander(4, 15)))
    command = ["process", tmp_path / "call.wav", tmp_path / "out.wav", "--voices", "nearest"]
    assert "only the estimator 'net'" in run(*command, "--estimator", "gmm")
    assert run(*command) is None
    assert level_db(soundfile.read(tmp_path / "out.wav")[0][-3 * RATE :], noisy[-3 * RATE :]) < -20
