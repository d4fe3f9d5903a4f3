import numpy as np
import pytest
import soxr

from rtmask import ams_features, estimate_mask
from rtmask.lab.features import mel_envelopes, modulation_features
from tests.lab.helpers import dft, mel_filters, triangle_filters
from tests.signals import RATE, hiss, speech

NOISY = speech() + hiss(len(speech()))


def reference_envelopes(samples):
    whole_steps = np.pad(samples[: len(samples) // 256 * 256], (60, 0))
    return abs(dft(whole_steps, "hamming", 64, 4, 128)) @ mel_filters(np.arange(65) * 125.0)


def reference_features(envelopes, hop=64):
    filters = triangle_filters(np.linspace(15.625, 400, 17), np.arange(129) * 15.625)
    return abs(dft(envelopes, "hann", 128, hop, 256)) @ filters


def test_envelopes_match_the_formula():
    np.testing.assert_allclose(mel_envelopes(NOISY), reference_envelopes(NOISY), rtol=1e-3, atol=1e-6)


def test_a_constant_envelope_gives_the_known_values():
    np.testing.assert_allclose(
        modulation_features(np.ones((128, 1)))[0, 0, :4], [28.41, 3.887, 0.984, 0.467], 1e-3
    )


@pytest.mark.parametrize(("channels", "hop", "start"), [(1, 64, 0), (25, 64, 10), (64, 40, -24)])
def test_modulation_features_for_any_layout(channels, hop, start):
    envelopes = np.random.default_rng(0).random((1000, channels))
    expected = reference_features(np.pad(envelopes, ((100, 200), (0, 0)))[100 + start :], hop)
    found = modulation_features(envelopes, hop, start, len(expected))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_each_normalisation_divides_by_its_median():
    envelopes = reference_envelopes(NOISY)
    plain, levels = reference_features(envelopes), envelopes.reshape(-1, 64, 25).mean(axis=1)
    running = np.array([np.median(levels[max(0, i - 249) : i + 1], axis=0) for i in range(1, len(levels))])
    for median, divisor in (
        (None, np.ones(25)),
        ("whole", np.median(envelopes, axis=0)),
        ("running", running),
    ):
        np.testing.assert_allclose(
            ams_features(NOISY, RATE, median=median), plain / divisor[..., None], rtol=2e-3
        )


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_frames_are_those_of_the_mask(rate):
    audio = soxr.resample(NOISY, RATE, rate)
    features, mask = ams_features(np.c_[0 * audio, audio], rate), estimate_mask(audio, rate)
    assert features.shape == (*mask.binary.shape, 15)
    level = np.interp(mask.times, estimate_mask(NOISY, RATE).times, ams_features(NOISY, RATE)[:, 5, 0])
    assert np.corrcoef(level, features[:, 5, 0])[0, 1] > 0.97


@pytest.mark.parametrize("median", ["running", "whole", None])
def test_silence_and_short_audio(median):
    features = ams_features(np.pad(NOISY[:RATE], (0, 2 * RATE)), RATE, median=median)
    assert not features[70:].any()
    assert 0 < features.max() < 1e5
    assert ams_features(NOISY[:511], RATE, median=median).shape == (0, 25, 15)
