"""The frame loop with spp, against the papers' formulas in plain float64."""

import copy

import numpy as np
import pytest

import rtmask
from rtmask.dsp.noise import START_UP_FRAMES
from rtmask.engine import Engine
from rtmask.estimators.model_file import shipped_model
from rtmask.options import Options
from tests.signals import RATE, noise, noisy

WINDOW = np.sin(np.pi * np.arange(512) / 512)
EDGES = 700 * (10 ** (np.linspace(*2595 * np.log10(1 + np.array([80, 8000]) / 700), 27) / 2595) - 1)
HERTZ = np.arange(257)[:, None] * 31.25
MEL = np.minimum((HERTZ - EDGES[:-2]) / np.diff(EDGES)[:-1], (EDGES[2:] - HERTZ) / np.diff(EDGES)[1:]).clip(0)


def stft(audio):
    return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(audio, 512)[::256] * WINDOW)


def presence_of(gamma, xi=10**1.5):
    return 1 / (1 + (1 + xi) * np.exp(-gamma * xi / (1 + xi)))


def track(powers, v, mean_presence):
    for power in powers:
        presence = presence_of(power / v)
        mean_presence = 0.9 * mean_presence + 0.1 * presence
        presence = np.where(mean_presence > 0.99, np.minimum(presence, 0.99), presence)
        v = 0.8 * v + 0.2 * ((1 - presence) * power + presence * v)
        yield presence


def plus(q, lookahead):
    def unit(frame, band):
        across = q[frame, max(band - 2, 0) : band + 3]
        along = np.r_[q[frame - 2 : frame, band], q[frame + 1 : frame + 1 + lookahead, band]]
        return np.r_[across, along].mean()

    return np.array([[unit(frame, band) for band in range(25)] for frame in range(2, len(q) - lookahead)])


def tracker_after(audio):
    engine = Engine(RATE, 1, Options())
    engine.trace(audio)
    return engine.tracker


def test_the_reference_gives_the_known_values():
    np.testing.assert_allclose(
        presence_of(np.array([0, 1, 3.5952, 10])), [0.02974, 0.07477, 0.5, 0.99799], atol=1e-5
    )
    centres = rtmask.estimate_mask(np.zeros(0), RATE).frequencies
    np.testing.assert_allclose(centres[[0, 1, 2, 23, 24]], [155.8, 239.0, 330.3, 6526.8, 7229.3], atol=0.05)


@pytest.mark.parametrize("lookahead", [0, 1, 2])
def test_after_the_start_up_the_mask_is_the_published_one(lookahead):
    audio = noisy(3)
    audio[2 * RATE :] *= 30  # Sets off the guard against stagnation.
    state = tracker_after(audio[: 256 * START_UP_FRAMES])
    powers = np.abs(stft(audio)[START_UP_FRAMES - 1 :, :256]) ** 2
    presence = np.array(
        list(track(powers, state["noise_power"][:256], state["mean_presence"][:256].astype(float)))
    )
    expected = plus((presence * powers) @ MEL[:256] / (powers @ MEL[:256]), lookahead)
    probability = rtmask.estimate_mask(audio, RATE, lookahead=lookahead).probability
    np.testing.assert_allclose(probability[START_UP_FRAMES + 1 :][: len(expected)], expected, atol=5e-4)


def test_on_white_noise_the_estimate_settles_a_little_under_the_true_power():
    estimate = tracker_after(noise(256 * 300, pole=0))["noise_power"][1:256].mean()
    assert 10 * np.log10(estimate / 256) == pytest.approx(-1.15, abs=0.4)


@pytest.mark.parametrize("lookahead", [0, 2])
def test_the_binary_mask_is_applied_above_the_floor(lookahead):
    audio = noisy(2.048)
    mask = rtmask.estimate_mask(audio, RATE, lookahead=lookahead)
    gain = 0.1 + 0.9 * np.array([np.interp(HERTZ[:, 0], mask.frequencies, row) for row in mask.binary])
    gain[:, 256] = 0.1 + 0.9 * mask.binary[:, 24]
    frames = np.fft.irfft(stft(audio) * gain) * WINDOW
    out = rtmask.enhance(audio, RATE, mask="binary", max_attenuation=20, lookahead=lookahead)
    np.testing.assert_allclose(out[256:-256], (frames[:-1, 256:] + frames[1:, :256]).ravel(), atol=1e-6)


def test_the_fitted_gain_is_tempered_by_the_decision_directed_one_and_opens_for_clear_sound():
    plain = copy.deepcopy(shipped_model("spp"))
    plain.gain_rule["tempered"] = False
    engine, untempered = (Engine(RATE, 1, Options(model=model)) for model in (None, plain))
    steady = speech_snr = restlessness = 0
    pause = 1
    for age, hop in enumerate(noisy(3.2).reshape(-1, 256), 1):
        engine.trace(hop), untempered.trace(hop)
        power, tracked = (engine.frame[name][:256].astype(float) for name in ("power", "noise_power"))
        rate = np.where(tracked > steady, 0.01 + 0.07 * pause, 0.2)
        steady = steady + rate * (np.minimum(tracked, 30 * steady) - steady) if age > 30 else tracked
        gamma = np.clip(power / steady, 1e-3, 1e5)
        xi = 0.96 * speech_snr + 0.04 * np.maximum(0.42 * gamma - 1, 0) + 0.003
        speech_snr = (xi / (1 + xi)) ** 2 * 0.42 * gamma
        wiener = ((0.4 + 0.6 * engine.voice_probability**0.5) * np.sqrt(xi / (1 + xi)) - 0.1).clip(0) / 0.9
        around = np.convolve(np.log(gamma + 0.3), np.ones(9) / 9, "same")
        rate = 0.002 + 0.005 * pause + (age < 30) / (age + 1)
        restlessness += rate * (np.minimum(abs(around), 1.5) - restlessness)
        clear = ((around - 1.1 - 8 * np.maximum(restlessness - 0.39, 0)) / 0.85).clip(0, 1)
        if age > 90:  # Until then it is lenient, for a first word.
            np.testing.assert_allclose(
                engine.gain, np.maximum(np.sqrt(wiener * untempered.gain), clear), atol=2e-3
            )
        pause = (1 - engine.voice_probability) ** 2
