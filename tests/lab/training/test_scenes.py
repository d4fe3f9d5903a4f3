"""The made voices, the mishaps and the loss, against what they are meant to be."""

import numpy as np
import pytest
import scipy.ndimage
import torch

from rtmask.lab.training.loss import LossWeights, dot, frame_loss, spectral_error
from rtmask.lab.training.mishaps import breaths, codec, knocks, late_start, mute, noise_gate
from rtmask.lab.training.net.heard import heard
from rtmask.lab.training.scenes import Scenes
from rtmask.lab.training.synthetic import early_part, small_room_response
from rtmask.lab.training.voices import MANNERS, Singer, with_more_treble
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


@pytest.mark.parametrize("seed", range(3))
def test_knocks_are_brief_noise_and_a_late_start_is_over_in_a_fifth_of_a_second(seed):
    clean, rng = speech(), np.random.default_rng(seed)
    kept, knocked = knocks(clean, np.zeros_like(clean), RATE, rng)
    np.testing.assert_array_equal(kept, clean)
    assert 0 < np.mean(np.abs(knocked) > 0.01 * clean.std()) < 0.15
    hiss = noise(RATE)
    for opened in late_start(hiss, hiss, RATE, rng):
        assert level_db(opened[: RATE // 100], hiss[: RATE // 100]) < -19.9
        np.testing.assert_array_equal(opened[RATE // 5 :], hiss[RATE // 5 :])


def test_breaths_are_soft_noise_in_the_pauses():
    clean = np.tile(np.pad(speech(), (RATE, 0)), 3)
    kept, breath = breaths(clean, np.zeros_like(clean), RATE, np.random.default_rng(0))
    np.testing.assert_array_equal(kept, clean)
    assert -35 < level_db(breath[breath != 0], clean) < -13
    assert level_db(clean[breath != 0], clean) < -30


def reverberation_seconds(response):
    """Schroeder's backward integral, from -10 to -30 dB."""
    left = np.cumsum(response[:0:-1].astype(float) ** 2)[::-1]
    return 3 * np.count_nonzero((left < 0.1 * left[0]) & (left > 1e-3 * left[0])) / RATE


@pytest.mark.parametrize("seed", range(5))
def test_a_small_room_is_dry_and_its_early_part_drier(seed):
    room = small_room_response(np.random.default_rng(seed))
    assert 0.1 < reverberation_seconds(room) < 0.75
    early = early_part(room, RATE)
    np.testing.assert_array_equal(early[: RATE // 25], room[: RATE // 25])
    assert reverberation_seconds(early) < min(0.3, reverberation_seconds(room))


def test_more_treble_comes_when_the_treble_below_it_does():
    burst = np.pad(noise(4800), 9600)
    dull = np.fft.irfft(np.fft.rfft(burst) * (np.fft.rfftfreq(len(burst), 1 / 48000) < 16_000))
    spectra = np.fft.rfft([dull, with_more_treble(dull, np.random.default_rng(0), 48000)])
    np.testing.assert_allclose(*spectra[:, :5500], atol=1e-3)
    added = np.fft.irfft(spectra[1] * (np.arange(12_001) > 9000))
    assert level_db(added, dull) > -30
    assert level_db(added[:9000], added[9600:14_400]) < -30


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


def test_the_frame_loss_counts_a_lost_voice_and_a_noisy_pause_in_nepers():
    hiss, clean = torch.ones(10, 1, 2, 8), torch.zeros(10, 1, 2, 8)
    clean[:5] = 100
    noisy, weights = clean + hiss, LossWeights(lost_voice=1, left_noise=1)
    assert frame_loss(clean + 0.1 * hiss, noisy, clean, 0.1, weights) == pytest.approx(0, abs=1e-5)
    assert frame_loss(clean / np.e, noisy, clean, 0.1, weights) == pytest.approx((2 - 0.2) / 2)
    assert frame_loss(noisy, noisy, clean, 1 / np.e, weights) == pytest.approx(2 / 2)


def test_the_gradient_of_what_is_heard_is_that_of_finite_differences():
    masked = torch.randn(3, 1, 2, 256, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(heard, masked.requires_grad_(), fast_mode=True)
