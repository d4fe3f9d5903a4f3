import numpy as np
import pytest

from rtmask import estimate_mask, ideal_mask, score_mask
from rtmask.lab.corpus import Recording
from rtmask.lab.training import spp
from rtmask.lab.training.thresholds import best_threshold
from tests.signals import RATE, hiss
from tests.signals import speech as sentence


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_beats_the_best(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(300) < 0.3
    scores = np.round(labels + rng.standard_normal(300), seed)  # With ties.
    best = max(score_mask(scores > threshold, labels).hit_minus_fa for threshold in scores)
    assert score_mask(scores > best_threshold(scores, labels), labels).hit_minus_fa == pytest.approx(best)


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="both speech and noise"):
        best_threshold(np.arange(5), np.zeros(5))


def test_spp_is_tuned_to_the_given_noise(monkeypatch):
    monkeypatch.setattr(spp, "MIXTURES", 20)
    speech = sentence()
    model = spp.train([Recording("s", speech)], [Recording("n", hiss(10 * RATE))])
    noise = hiss(len(speech), 1, speech.std())
    ideal = ideal_mask(speech, noise, RATE).binary
    for lookahead in range(3):
        mask = estimate_mask(speech + noise, RATE, model=model, lookahead=lookahead)
        best = max(score_mask(mask.probability > t, ideal).hit_minus_fa for t in np.linspace(0, 1, 51))
        assert score_mask(mask, ideal).hit_minus_fa > best - 2
