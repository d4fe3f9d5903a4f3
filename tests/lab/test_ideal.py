import numpy as np
import pytest
import soxr

from rtmask import estimate_mask, ideal_mask
from tests.lab.helpers import dft, mel_filters
from tests.signals import RATE, hiss
from tests.signals import speech as sentence

SPEECH = np.tile(sentence(), 3)  # More than one chunk.
NOISE = hiss(len(SPEECH))


@pytest.mark.parametrize("criterion_db", [None, -12, 0])
def test_matches_the_definition(criterion_db):
    filters = mel_filters(np.arange(257) * 31.25)
    speech, noise = (abs(dft(part, "hann", 512, 256, 512)) ** 2 @ filters for part in (SPEECH, NOISE))
    expected = speech > 10 ** ((-5 if criterion_db is None else criterion_db) / 10) * noise
    found = ideal_mask(SPEECH, NOISE, RATE, local_criterion_db=criterion_db).binary
    assert 0.1 < expected.mean() < 0.9
    assert np.count_nonzero(found != expected) <= 1  # Rounding may tip a unit.


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 48000])
def test_has_the_grid_of_estimate_mask(rate):
    speech, noise = (soxr.resample(part[: 2 * RATE], RATE, rate) for part in (SPEECH, NOISE))
    ideal, mask = ideal_mask(speech, noise, rate), estimate_mask(speech + noise, rate)
    assert ideal.binary.shape == mask.binary.shape
    np.testing.assert_array_equal(ideal.times, mask.times)
    np.testing.assert_array_equal(ideal.frequencies, mask.frequencies)


def test_sample_types_and_opposite_channels():
    speech = (np.c_[SPEECH, -SPEECH] * 32768).astype(np.int16)
    stereo = ideal_mask(speech, np.c_[NOISE, NOISE].astype(float), RATE)
    assert np.mean(stereo.binary != ideal_mask(SPEECH, NOISE, RATE).binary) < 1e-3


def test_silence_is_not_speech_and_short_audio_has_no_frames():
    assert not ideal_mask(np.zeros(RATE), np.zeros(RATE), RATE).binary.any()
    assert ideal_mask(SPEECH[:511], NOISE[:511], RATE).binary.shape == (0, 25)


@pytest.mark.parametrize(("grid", "shape"), [("gammatone", (99, 64)), ("kim", (61, 25))])
def test_the_other_papers_grids(grid, shape):
    noise = np.random.default_rng(0).standard_normal(3 * RATE)
    louder = ideal_mask(noise, noise / 2, 3 * RATE, grid=grid).binary
    assert louder.shape == shape
    assert louder.all()
    assert not ideal_mask(noise, noise / 2, 3 * RATE, grid=grid, local_criterion_db=7).binary.any()


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="same shape"):
        ideal_mask(SPEECH, NOISE[:-1], RATE)
    with pytest.raises(ValueError, match="grid must be"):
        ideal_mask(SPEECH, NOISE, RATE, grid="bark")
    with pytest.raises(ValueError, match="NaN"):
        ideal_mask(SPEECH, NOISE * np.nan, RATE)
