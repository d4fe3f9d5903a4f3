import numpy as np
import pytest
from scipy import signal

from rtmask.lab.conditions import band_passed, in_room, load_rooms
from rtmask.lab.corpus import Recording
from rtmask.lab.mixing import energy, mix
from tests.lab.helpers import write
from tests.signals import RATE, hiss, speech

SPEECH = speech()[RATE:]
MIXTURE = mix(Recording("s", SPEECH), Recording("n", hiss(10 * RATE)), -5, np.random.default_rng(0), 0.5)


def snr_db(mixture):
    return 10 * np.log10(energy(mixture.speech) / energy(mixture.noise[RATE // 2 :]))


def test_the_band_pass_is_3_db_down_at_its_edges():
    filtered = band_passed(MIXTURE)
    before, after = (signal.welch(mixture.speech, RATE, nperseg=640)[1] for mixture in (MIXTURE, filtered))
    np.testing.assert_allclose((after / before)[[40, 76, 140]], [0.5, 1, 0.5], atol=0.03)
    assert snr_db(filtered) == pytest.approx(-5, abs=0.01)


def test_a_room_is_heard_with_the_louder_ear(tmp_path):
    response = np.zeros((100, 2))
    response[3, 0], response[40, 1] = 0.1, 0.5
    write(tmp_path / "room.wav", response)
    heard = in_room(MIXTURE, load_rooms(tmp_path), np.random.default_rng(0))
    np.testing.assert_allclose(heard.speech[40:], MIXTURE.speech[:-40], atol=1e-5)
    assert snr_db(heard) == pytest.approx(-5, abs=0.01)
