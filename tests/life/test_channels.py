"""No channel suffers for another."""

import numpy as np
import pytest

import rtmask
from rtmask.estimators import NAMES
from rtmask.lab.scores import si_sdr
from tests.life.sounds import at_level, silence, steady, talker
from tests.signals import RATE, speech

pytestmark = pytest.mark.parametrize("estimator", NAMES)

HOST = np.r_[silence(0.5), talker()]
GUEST = np.r_[silence(2), at_level(speech(speed=0.7), -26)][: len(HOST)]
NOISES = np.column_stack([steady(len(HOST) / RATE, -26, seed) for seed in (0, 1)])
SCENES = {  # The voices, and the level of the noise, in each channel.
    "a noisy host and a quiet guest": ((HOST, 0.1 * GUEST), (0.5, 0.001)),
    "both in noise": ((HOST, GUEST), (0.5, 0.5)),
    "each in the other's microphone": ((HOST + 0.15 * GUEST, GUEST + 0.15 * HOST), (0.3, 0.3)),
    "one voice, one noisy microphone": ((HOST, HOST), (0.01, 0.7)),
}


@pytest.mark.parametrize("scene", SCENES)
def test_each_channel_does_as_well_as_alone(estimator, scene):
    voices, levels = SCENES[scene]
    audio = np.column_stack(voices) + NOISES * levels
    out = rtmask.enhance(audio, RATE, estimator=estimator)
    for channel, clean in enumerate(voices):
        alone = rtmask.enhance(audio[:, channel], RATE, estimator=estimator)
        assert si_sdr(clean, out[:, channel]) > si_sdr(clean, alone) - 1


@pytest.mark.parametrize(("pan_db", "snr_db"), [(6, 5), (-6, 10), (12, 15)])
def test_a_panned_voice_keeps_its_level_difference(estimator, pan_db, snr_db):
    clean = np.column_stack([HOST, np.roll(HOST, 5)]) * 10 ** (np.minimum([pan_db, -pan_db], 0) / 20)
    out = rtmask.enhance(clean + NOISES * 10 ** (-snr_db / 20), RATE, estimator=estimator)
    left_db, right_db = 20 * np.log10((out * clean).sum(0) / (clean * clean).sum(0))
    assert abs(left_db - right_db) < 0.5


@pytest.mark.parametrize("channels", [2, 3])
def test_equal_channels_stay_equal(estimator, channels):
    mono = HOST + 0.5 * NOISES[:, 0]
    out = rtmask.enhance(np.column_stack([mono] * channels), RATE, estimator=estimator)
    np.testing.assert_array_equal(out.T, [rtmask.enhance(mono, RATE, estimator=estimator)] * channels)


def test_the_mask_and_the_speech_probability_are_those_of_any_channel(estimator):
    audio = np.column_stack([0.1 * GUEST, HOST]) + NOISES * [0.01, 0.3]
    masks = [rtmask.estimate_mask(x, RATE, estimator=estimator).probability for x in (audio, *audio.T)]
    np.testing.assert_array_equal(masks[0], np.maximum(*masks[1:]))

    streams = [rtmask.Stream(RATE, channels, estimator=estimator) for channels in (2, 1, 1)]
    for block in np.array_split(audio, 50):
        for stream, part in zip(streams, (block, *block.T), strict=True):
            stream.process(part)
        assert streams[0].speech_probability == max(stream.speech_probability for stream in streams[1:])
