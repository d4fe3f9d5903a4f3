import math

import numpy as np
import pytest

from rtmask import ideal_mask, score_mask
from rtmask.lab.scores import si_sdr, sound_scores
from tests.signals import RATE, hiss
from tests.signals import speech as sentence


def test_rates_follow_from_the_counts():
    score = score_mask([1, 1, 1, 0, 1, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0, 0, 0, 0])
    assert score.counts == (3, 1, 1, 4)
    assert (score.hit, score.false_alarm, score.hit_minus_fa) == (75, 20, 55)
    assert score.accuracy == pytest.approx(700 / 9)
    assert math.isnan(score_mask([1, 0], [0, 0]).hit)


def test_adding_scores_pools_their_units():
    mask, ideal = np.random.default_rng(0).random((2, 50, 25)) > 0.6
    assert sum(map(score_mask, mask, ideal)) == score_mask(mask, ideal)


def test_masks_that_cannot_be_compared_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        score_mask(np.ones((3, 25)), np.ones((1, 25)))
    with pytest.raises(ValueError, match="only 0 and 1"):
        score_mask([0.7], [1])
    mel, kim = (ideal_mask(hiss(RATE), hiss(RATE, 1), RATE, grid=grid) for grid in ("mel", "kim"))
    with pytest.raises(ValueError, match="different bands"):
        score_mask(mel, kim)


def test_si_sdr_is_the_snr_of_orthogonal_noise_at_any_scale():
    phase = 2 * np.pi * np.arange(RATE) / 100
    assert si_sdr(np.sin(phase), 7 * (np.sin(phase) + 0.1 * np.cos(phase))) == pytest.approx(20)


def test_sound_scores():
    pytest.importorskip("pesq")
    speech = sentence()
    assert sound_scores(speech, speech) == pytest.approx((4.644, 1, 120), abs=0.01)
    noisy = sound_scores(speech, speech + hiss(len(speech), level=0.05))
    assert noisy.pesq < 2
    assert 0.5 < noisy.stoi < 0.95
    short = sound_scores(speech[RATE : RATE + 2000], speech[RATE : RATE + 2000])
    assert math.isnan(short.pesq)
    assert math.isnan(short.stoi)


@pytest.mark.parametrize("gain", [0, 1e-4])
def test_a_muted_half_has_the_lowest_pesq(gain):
    speech = np.tile(sentence(), 3)  # Two pieces.
    first, second = np.array_split(speech, 2)
    assert sound_scores(speech, np.r_[first, gain * second]).pesq == pytest.approx((4.644 + 1) / 2, abs=0.01)


def test_a_muted_output_has_the_worst_scores_and_a_quiet_one_the_best():
    speech = sentence()
    assert sound_scores(speech, 0 * speech) == pytest.approx((1, 0, -120))
    assert sound_scores(speech, speech / 1024).pesq == pytest.approx(4.644, abs=0.01)
    assert math.isnan(sound_scores(speech[RATE:][:2000], np.zeros(2000)).pesq)  # As for any other output.
    with pytest.raises(ValueError, match="NaN"):
        sound_scores(speech, speech * np.nan)
