import numpy as np
import pytest
from scipy import signal

from rtmask.lab.may_gerkmann.front_ends import plus, published_presence, views
from rtmask.lab.may_gerkmann.icra import icra1, icra7, spectrum_filter
from tests.lab.helpers import dft, mel_filters
from tests.signals import RATE, hiss, speech

NOISY = speech() + hiss(len(speech()))


def test_published_spp_matches_the_paper():
    power, filters = abs(dft(NOISY, "hann", 512, 256, 512)) ** 2, mel_filters(np.arange(257) * 31.25)
    noise, mean, xi, expected = power[:5].mean(axis=0), 0.5, 10**1.5, []
    for frame in power:
        presence = 1 / (1 + (1 + xi) * np.exp(-frame / noise * xi / (1 + xi)))
        mean = 0.9 * mean + 0.1 * presence
        presence = np.where(mean > 0.99, np.minimum(presence, 0.99), presence)
        noise = 0.8 * noise + 0.2 * ((1 - presence) * frame + presence * noise)
        expected.append((presence * frame) @ filters / (frame @ filters))
    np.testing.assert_allclose(published_presence(NOISY), expected, atol=2e-3)


@pytest.mark.parametrize("future", [0, 2])
def test_the_plus_averages_the_units_that_exist(future):
    values = np.random.default_rng(0).random((9, 25))
    shape = np.zeros((5, 5))
    shape[2], shape[: 3 + future, 2] = 1, 1
    sums, counts = (signal.correlate2d(x, shape, "same") for x in (values, np.ones_like(values)))
    np.testing.assert_allclose(plus(values, future), sums / counts, atol=1e-6)


def test_only_the_published_view_sees_the_future():
    changed = np.concatenate([NOISY[: 256 * 300], 5 * NOISY[256 * 300 :]])
    first, second = (views(noisy, 100, ("published", "warm", "cold")) for noisy in (NOISY, changed))
    for version, view in first.items():
        for name in ("ams", "normalised_ams"):
            same = np.array_equal(getattr(view, name)[:199], getattr(second[version], name)[:199])
            assert same == (version != "published")


def test_icra_noises_have_the_spectrum_of_speech_and_only_7_fluctuates():
    rng, shape = np.random.default_rng(0), spectrum_filter(speech())
    noises = icra1(shape, 12 * RATE, rng), icra7(np.array_split(speech(), 4), shape, 12 * RATE, rng)

    def band_levels_db(samples):
        frequencies, power = signal.welch(samples / samples.std(), RATE, nperseg=512)
        return 10 * np.log10(power @ mel_filters(frequencies))[2:]

    for noise in noises:
        np.testing.assert_allclose(band_levels_db(noise), band_levels_db(speech()), atol=3)
    steady, modulated = (np.std(20 * np.log10(noise.reshape(-1, 1600).std(axis=1))) for noise in noises)
    assert steady < 1
    assert modulated > 2.5
