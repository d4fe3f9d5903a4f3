import numpy as np
import pytest

from rtmask import apply_mask, enhance, estimate_mask, ideal_mask
from rtmask.lab.scores import si_sdr
from tests.signals import RATE, hiss, speech

SPEECH = np.tile(speech(), 2)  # More than one chunk.
NOISE = hiss(len(SPEECH), level=0.06)


@pytest.mark.parametrize(("rate", "dtype", "shape"), [(16000, "f4", (9001,)), (44100, "i2", (30001, 2))])
def test_constant_masks(rate, dtype, shape):
    audio = (1000 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)
    ones = np.ones_like(estimate_mask(audio, rate).probability)
    np.testing.assert_array_equal(apply_mask(audio, rate, ones), audio, strict=True)
    np.testing.assert_allclose(apply_mask(audio, rate, 0 * ones), 0, atol=0.01)
    np.testing.assert_allclose(apply_mask(audio, rate, 0 * ones, max_attenuation=20), audio / 10, atol=0.51)


def test_an_estimators_mask_sounds_as_it_does_in_the_engine():
    noisy = SPEECH + NOISE
    applied = apply_mask(noisy, RATE, estimate_mask(noisy, RATE), max_attenuation=30)
    expected = enhance(noisy, RATE, mask="binary", max_attenuation=30)
    np.testing.assert_allclose(applied[512:-768], expected[512:-768], atol=1e-5)


@pytest.mark.parametrize("grid", ["mel", "gammatone", "kim"])
def test_the_ideal_mask_of_any_grid_removes_noise(grid):
    cleaned = apply_mask(SPEECH + NOISE, RATE, ideal_mask(SPEECH, NOISE, RATE, grid=grid))
    assert si_sdr(SPEECH, cleaned) > si_sdr(SPEECH, SPEECH + NOISE) + 5


def test_a_mask_of_other_audio_is_refused():
    mask = ideal_mask(SPEECH, NOISE, RATE)
    with pytest.raises(ValueError, match="not of this audio"):
        apply_mask(SPEECH[:RATE], RATE, mask)
    with pytest.raises(ValueError, match="shape"):
        apply_mask(SPEECH, RATE, mask.binary.T)
    with pytest.raises(ValueError, match="between 0 and 1"):
        apply_mask(SPEECH, RATE, 2 * mask.probability)
