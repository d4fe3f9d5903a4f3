import numpy as np
import pytest

from rtmask import estimate_mask, ideal_mask, score_mask
from rtmask.estimators.model_file import save_model
from rtmask.lab.corpus import Recording
from rtmask.lab.training import gmm
from tests.signals import RATE, hiss
from tests.signals import speech as sentence

SPEECH = [Recording("speech", np.tile(sentence(), 2))]
NOISE = [Recording("noise", hiss(5 * RATE))]


def test_training_is_seeded_and_learns(tmp_path, monkeypatch):
    monkeypatch.setattr(gmm, "LEAST_BATCHES", 4)
    stages = set()
    model = gmm.train(SPEECH, NOISE, seed=1, progress=lambda stage, *_: stages.add(stage))
    assert "Fitting mixtures" in stages
    assert gmm.train(SPEECH, NOISE, seed=1).weights.tobytes() == model.weights.tobytes()
    save_model(model, tmp_path / "gmm.npz")
    speech, noise = sentence(), hiss(len(sentence()), 5, sentence().std())
    mask = estimate_mask(speech + noise, RATE, model=tmp_path / "gmm.npz")
    assert score_mask(mask, ideal_mask(speech, noise, RATE)).hit_minus_fa > 50


def test_too_little_data_is_refused():
    with pytest.raises(ValueError, match=r"too little speech.*6\.3 s"):
        gmm.train([Recording("short", sentence())], NOISE)
    with pytest.raises(ValueError, match="too little noise"):
        gmm.train(SPEECH, [Recording("short", hiss(RATE))])
