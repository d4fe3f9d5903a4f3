"""The band above 8 kHz is treated like the one below."""

import numpy as np
import pytest

import rtmask
from tests.life.sounds import at_level, silence, words
from tests.signals import level_db, noise

RATE = 48000
pytestmark = pytest.mark.parametrize("estimator", ["spp", "gmm", "svm"])


def band(signal, low_hz, high_hz):
    hertz = np.fft.rfftfreq(len(signal) - RATE, 1 / RATE)
    return abs(np.fft.rfft(signal[RATE:]))[(low_hz < hertz) & (hertz < high_hz)]


def sentence():
    return np.concatenate([silence(1.5, RATE), *words()])


def test_only_a_whine_goes_and_not_the_speech_beside_it(estimator):
    clean = sentence()
    whine = at_level(np.sin(2 * np.pi * 12_700 * np.arange(len(clean)) / RATE), -55)
    floor = at_level(noise(len(clean), pole=0), -90)
    with_whine, without = (rtmask.enhance(clean + floor + x, RATE, estimator=estimator) for x in (whine, 0))
    assert level_db(band(with_whine, 12_690, 12_710), band(whine, 12_690, 12_710)) < -12
    for side in ((11_700, 12_400), (13_000, 13_700)):
        assert level_db(band(with_whine, *side), band(without, *side)) > -1
        assert level_db(band(with_whine, *side), band(clean, *side)) > -3


@pytest.mark.parametrize("snr_db", [5, 20, 34])
def test_no_edge_parts_the_bands(estimator, snr_db):
    clean = sentence()
    hiss = at_level(noise(len(clean), pole=0.7), -26 - snr_db)
    one, other = (rtmask.enhance(clean + sign * hiss, RATE, estimator=estimator) for sign in (1, -1))
    for given, out in ((clean, (one + other) / 2), (hiss, (one - other) / 2)):
        below, above = (
            level_db(band(out, *side), band(given, *side)) for side in ((7500, 7950), (8050, 8500))
        )
        assert abs(below - above) < 2
