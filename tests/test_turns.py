"""`Stream.speaking` and `speech_segments`."""

import copy
import pickle

import numpy as np
import pytest

import rtmask
from tests.signals import RATE, hiss, speech

TURNS_S = [(1.5, 2.7), (4.0, 4.4)]


def conversation(rate=RATE):
    """Quiet noise, with a stretch of fluent speech in each of TURNS_S."""
    audio, voice = hiss(6 * rate, level=0.004), speech(rate)
    loudness = np.convolve(np.abs(voice[:: rate // 100]), np.ones(40), "valid")
    fluent = voice[loudness[:-120].argmax() * (rate // 100) :]
    for start_s, end_s in TURNS_S:
        place = audio[round(start_s * rate) : round(end_s * rate)]
        place += np.resize(fluent[: round(0.4 * rate)], len(place))
    return audio


def follow(stream, audio, block=256):
    """`speaking` and `speech_probability` after each block."""
    seen = []
    for start in range(0, len(audio), block):
        stream.process(audio[start : start + block])
        seen.append((stream.speaking, stream.speech_probability))
    return np.array(seen).T


@pytest.mark.parametrize(
    ("options", "bar"), [({"estimator": "net"}, 0.9), ({"voices": "nearest"}, 0.8), ({}, 0.6)]
)
def test_speaking_is_a_cusum_test_with_a_hangover(options, bar):
    speaking, probabilities = follow(rtmask.Stream(RATE, **options), conversation())
    expected, evidence, on = [], 0, False
    for i, p in enumerate(probabilities.clip(1e-4, 1 - 1e-4)):
        evidence = 0 if on else max(0, evidence + np.log(p / (1 - p)) - np.log(bar / (1 - bar)))
        on = (probabilities[max(i - 15, 0) : i + 1] > 0.5).any() if on else evidence >= 4
        expected.append(on)
    np.testing.assert_array_equal(speaking, expected)
    changes_s = np.flatnonzero(np.diff(speaking[62:])) * 0.016 + 63 * 0.016
    late_s = (changes_s - np.ravel(TURNS_S)).reshape(2, 2)
    assert np.all((late_s >= [0, 0.15]) & (late_s < [0.15, 0.5]))


def test_speaking_does_not_depend_on_the_blocks():
    fine, coarse = (follow(rtmask.Stream(RATE, estimator="net"), conversation(), n)[0] for n in (50, 3000))
    np.testing.assert_array_equal(fine[59::60], coarse)


def test_a_turn_survives_a_copy_and_a_bypass_but_not_a_reset():
    stream, (before, after) = (
        rtmask.Stream(RATE, estimator="net"),
        np.split(conversation(), [round(2.8 * RATE)]),
    )
    stream.process(before)
    twins = copy.copy(stream), pickle.loads(pickle.dumps(stream)), copy.copy(stream)
    assert all(twin.speaking is True for twin in twins)
    twins[0].bypass = True
    np.testing.assert_array_equal([follow(twin, after) for twin in twins[:2]], [follow(stream, after)] * 2)
    twins[2].reset()
    assert twins[2].speaking is False


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (8000, {}),
        (44100, {}),
        (RATE, {"delay_ms": 8}),
        (RATE, {"lookahead": 2}),
        (RATE, {"estimator": "spp"}),
    ],
)
def test_segments_are_where_the_speech_is(rate, options):
    segments = rtmask.speech_segments(conversation(rate), rate, **options)
    np.testing.assert_allclose([turn for turn in segments if turn[1] > 1], TURNS_S, atol=0.15)
    assert {type(time) for turn in segments for time in turn} == {float}


def test_segments_come_from_net_for_any_type_and_from_any_channel():
    audio = conversation()
    expected = rtmask.speech_segments(audio, RATE, estimator="net")
    assert rtmask.speech_segments(audio, RATE) == expected
    for form in (audio * 32768).astype(">i2"), np.stack([0 * audio, audio]).T.astype(float):
        np.testing.assert_allclose(rtmask.speech_segments(form, RATE), expected, atol=0.02)


def test_segments_stay_inside_the_recording():
    assert rtmask.speech_segments(conversation()[round(1.6 * RATE) : round(2.6 * RATE)], RATE) == [(0.0, 1.0)]
    for nothing in np.zeros(0), np.zeros(RATE), hiss(3 * RATE):
        assert rtmask.speech_segments(nothing, RATE) == []
    with pytest.raises(ValueError, match="transposed"):
        rtmask.speech_segments(np.zeros((2, 1000)), RATE)
