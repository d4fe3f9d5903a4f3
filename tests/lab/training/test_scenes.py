"""The made voices, the mishaps and the loss, against what they are meant to be."""

import numpy as np
import pytest
import scipy.ndimage
import torch

from rtmask.lab.training.loss import dot, spectral_error
from rtmask.lab.training.mishaps import codec, mute, noise_gate
from rtmask.lab.training.scenes import Scenes
from rtmask.lab.training.voices import MANNERS, Singer
from tests.signals import RATE, corpus, level_db, noise, speech


def sung(manner, seed, rate=RATE):
    return manner(Singer(speech(rate)[: 3 * rate], rate, np.random.default_rng(seed)), 2 * rate)


def periodicity(signal):
    """The autocorrelation's highest peak between 2 and 14 ms, in the loudest 100 ms, after whitening."""
    piece = max(signal.reshape(-1, RATE // 10), key=np.std)
    spectrum = np.abs(np.fft.rfft(piece * np.hanning(len(piece)), 4096))
    correlation = np.fft.irfft(
        (spectrum / scipy.ndimage.uniform_filter1d(spectrum, 150)) ** 2 * (np.arange(2049) < 500)
    )
    return correlation[32:224].max() / correlation[0]


@pytest.mark.parametrize("seed", range(3))
def test_song_and_held_vowels_have_a_pitch_and_whispers_none(seed):
    assert periodicity(sung(Singer.whisper, seed)) < 0.4
    assert min(periodicity(sung(manner, seed)) for manner in (Singer.song, Singer.held)) > 0.5


def test_a_laugh_comes_in_bursts():
    envelope = np.abs(sung(Singer.laugh, 0)).reshape(200, -1).mean(axis=1)
    assert 3 <= (np.abs(np.fft.rfft(envelope))[4:].argmax() + 4) / 2 <= 7.5


@pytest.mark.parametrize("manner", MANNERS)
def test_made_voices_exist_at_48_khz(manner):
    voice = sung(manner, 0, 48000)
    assert (voice.shape, voice.dtype) == ((96000,), np.float32)
    assert 0 < voice.std() < np.inf


def test_mishaps_keep_the_speech():
    clean = np.pad(speech(), (RATE, 0))
    hiss, rng = 0.1 * clean.std() * noise(len(clean)), np.random.default_rng(0)
    kept, gated = noise_gate(clean, hiss, RATE, rng)
    assert level_db(kept - clean, clean) < -15
    assert level_db(gated[: RATE // 2], hiss[: RATE // 2]) < -20
    for _ in range(3):
        assert -40 < level_db(codec(clean, hiss, RATE, rng)[0] - clean, clean) < -5
    kept, rest = mute(clean, hiss, RATE, rng)
    muted = rest != hiss
    np.testing.assert_array_equal(kept, clean * ~muted)
    assert level_db(rest[muted], hiss[muted]) < -25


@pytest.mark.parametrize("seconds", [0.5, 4, 13])
def test_scenes_have_the_length_asked_for(seconds):
    scenes = Scenes(*corpus(), rooms=corpus()[1])
    for scene in (scenes.draw(seconds) for _ in range(20)):
        assert scene.speech.shape == scene.noise.shape == (seconds * RATE,)
        assert scene.noisy.dtype == np.float32
        assert 0 < scene.noisy.std() < np.inf


def test_the_spectral_error_is_that_of_compressed_spectra():
    kept, clean = torch.randn(2, 2, 50, generator=torch.Generator().manual_seed(0))
    a, b = (z * abs(z) ** -0.7 for z in (torch.complex(*kept), torch.complex(*clean)))
    np.testing.assert_allclose(
        spectral_error(dot(kept, kept), dot(clean, clean), dot(kept, clean)),
        0.75 * (abs(a) - abs(b)) ** 2 + 0.25 * abs(a - b) ** 2,
        atol=1e-5,
    )
