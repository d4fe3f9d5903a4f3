"""`Stream.bypass`."""

import copy
import pickle

import numpy as np
import pytest

import rtmask
from tests.signals import RATE, hiss, level_db, noisy

SETTLED = 6 * RATE // 10


@pytest.mark.parametrize("options", [{}, {"estimator": "net"}, {"mask": "binary", "delay_ms": 8}])
def test_it_passes_the_input_with_the_same_delay_and_keeps_listening(options):
    before, during, after = np.split(noisy(3) + np.float32(0.01), 3)
    stream, steady = rtmask.Stream(RATE, **options), rtmask.Stream(RATE, **options)
    stream.process(before), steady.process(before)
    stream.bypass = True
    np.testing.assert_array_equal(
        stream.process(during)[SETTLED + stream.delay :], during[SETTLED : -stream.delay]
    )
    steady.process(during)
    assert stream.speech_probability == steady.speech_probability
    stream.bypass = False
    np.testing.assert_allclose(stream.process(after)[SETTLED:], steady.process(after)[SETTLED:], atol=1e-7)


def test_it_glides():
    stream, noise = rtmask.Stream(RATE), hiss(4 * RATE)
    stream.process(noise[: 3 * RATE])
    stream.bypass = True
    out, dry = stream.process(noise[3 * RATE :]), noise[3 * RATE - stream.delay :]
    levels = [level_db(out[n : n + 512], dry[n : n + 512]) for n in range(0, 3072, 512)]
    floors = 1 - 0.9 * 0.75 ** np.arange(0.75, 12, 2)  # From -20 dB, a quarter of the way in each 16 ms.
    np.testing.assert_allclose(levels, 20 * np.log10(floors), atol=1)


def test_set_before_the_first_block_it_holds_from_the_first_sample():
    stream, audio = rtmask.Stream(RATE), noisy(0.5)
    stream.bypass = True
    for _ in range(2):
        np.testing.assert_array_equal(np.r_[stream.process(audio), stream.flush()][stream.delay :], audio)


@pytest.mark.parametrize("twin_of", [copy.copy, lambda stream: pickle.loads(pickle.dumps(stream))])
def test_a_copy_keeps_it_and_the_attenuation_behind_it(twin_of):
    stream, audio = rtmask.Stream(RATE), noisy(0.5)
    stream.process(audio)
    stream.bypass, stream.max_attenuation = True, 12
    twin = twin_of(stream)
    assert (twin.bypass, twin.max_attenuation) == (True, 12)
    np.testing.assert_array_equal(twin.process(audio), stream.process(audio))


def test_it_takes_no_text():
    with pytest.raises(ValueError, match="True or False"):
        rtmask.Stream(RATE).bypass = "false"
