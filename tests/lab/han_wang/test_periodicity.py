import numpy as np
import pytest

from rtmask.lab.grids import MARGIN, grid_named
from rtmask.lab.han_wang.observation import Hearing, fit_tracker, pitch_agreement
from rtmask.lab.han_wang.periodicity import (
    clean_pitch,
    envelopes_of,
    periodicity_cues,
    pitch_features,
    track_pitch,
)
from tests.signals import RATE, in_noise, noise

GRID = grid_named("gammatone")


def glide(first_hz, last_hz, samples=RATE):
    """A harmonic sound, and its period at the centre of each frame."""
    hz = np.linspace(first_hz, last_hz, samples)
    phase = 2 * np.pi * np.cumsum(hz) / RATE
    return sum(np.cos(k * phase) / k for k in range(1, 20)).astype(np.float32), RATE / hz[160:-159:160]


def correlogram(grouped, frame):
    """(channels, lags), by the formula."""
    rows, start = GRID.by_channel(grouped).astype(float), MARGIN + 160 * frame
    now, pasts = rows[start : start + 320], [rows[start - lag : start - lag + 320] for lag in range(240)]
    return np.transpose([(now * past).sum(0) / np.sqrt((now**2).sum(0) * (past**2).sum(0)) for past in pasts])


@pytest.fixture(scope="module")
def periphery():
    responses = GRID.responses(in_noise(glide(150, 170, 1600)[0]))
    return responses, envelopes_of(responses)


def test_the_cues_follow_the_correlograms_formula(periphery):
    weights = np.random.default_rng(0).random((9, 64), np.float32)
    salience, similarity = periodicity_cues(*periphery, weights)
    plain, envelope = (correlogram(signals, 5) for signals in periphery)
    assert salience[5] == pytest.approx(weights[5] @ np.vstack([plain[:25], envelope[25:]]), abs=1e-3)
    neighbours = [np.diagonal(np.corrcoef(one), 1) for one in (plain, envelope)]
    assert similarity[5] == pytest.approx(np.r_[neighbours[0][:25], neighbours[1][25:]], abs=1e-3)


def test_the_six_features_read_both_frames_at_the_current_lag(periphery):
    features = pitch_features(*periphery, np.array([0, 0, 0, 0, 0, 101, 0, 50, 50]))
    for kind, signals in enumerate(periphery):
        now, before = correlogram(signals, 5)[:, 101], correlogram(signals, 4)[:, 101]
        expected = [now, now - before, np.r_[now[1] - now[0], np.diff(now)]]
        np.testing.assert_allclose(features[5, :, kind::2].T, expected, atol=1e-4)
    assert not features[[0, 4, 6]].any()


@pytest.mark.parametrize("seed", range(4))
def test_the_tracker_finds_the_path_that_a_full_viterbi_search_finds(seed):
    rng, lags = np.random.default_rng(seed), np.arange(32, 240)
    salience = rng.random((40, 240)) ** 8 * rng.random((40, 1))
    rewards = np.c_[np.full(40, 0.3), salience[:, 32:] - 0.02 * np.log2(lags / 32)]
    costs = np.full((209, 209), 0.2)
    costs[0, 0], costs[1:, 1:] = 0, 0.5 * abs(np.log2(lags / lags[:, None]))
    best = rewards[0]
    for reward in rewards[1:]:
        best = (best - costs).max(axis=1) + reward
    path = np.maximum(track_pitch(salience, 0.3) - 31, 0)
    assert 0 < np.count_nonzero(path) < 40
    assert rewards[np.arange(40), path].sum() - costs[path[1:], path[:-1]].sum() == pytest.approx(best.max())


@pytest.mark.parametrize(("first_hz", "last_hz"), [(80, 120), (240, 170), (300, 420)])
def test_clean_pitch_follows_a_glide(first_hz, last_hz):
    sound, periods = glide(first_hz, last_hz)
    assert clean_pitch(sound)[3:] == pytest.approx(periods[3:], rel=0.02)


def test_noise_and_faint_sound_have_no_clean_pitch():
    sound = glide(200, 200, 8000)[0]
    lags = clean_pitch(np.concatenate([sound, noise(8000, pole=0), 0.003 * sound]))
    assert lags[3:47].tolist() == [80] * 44
    assert not lags[53:].any()


def test_pitch_is_found_at_minus_5_db():
    def example(first_hz, last_hz, seed):
        clean = np.pad(glide(first_hz, last_hz)[0], RATE // 2)
        return Hearing(in_noise(clean, -5, seed)).cues[1], clean_pitch(clean)

    tracker = fit_tracker(np.arange(65, 125), [example(140, 230, 0)])
    salience, truth = example(220, 150, 1)
    assert pitch_agreement(tracker.track(salience), truth).mean() > 0.9


def test_the_ams_features_ignore_the_channels_gain_and_digital_silence():
    def levels(sound):
        return Hearing(sound).features(np.zeros(GRID.frames_in(len(sound)), np.intp), over_median=True)[
            5:90, :, 6
        ]

    for sound in (noise(RATE, pole=0), noise(RATE, pole=0.95), np.pad(noise(RATE), (0, 3 * RATE))):
        assert np.median(levels(sound)[:, 10:], axis=0) == pytest.approx(1, abs=0.15)
