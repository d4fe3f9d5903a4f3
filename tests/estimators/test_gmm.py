import numpy as np
import pytest
import soxr
from scipy import signal, special

from rtmask import ams_features, estimate_mask, ideal_mask, score_mask
from rtmask.engine import Engine
from rtmask.estimators.gmm import CUE_MEMORIES
from rtmask.options import Options
from tests.signals import RATE, hiss
from tests.signals import speech as sentence

SPEECH = sentence()
NOISE = hiss(len(SPEECH), level=SPEECH.std())
NOISY = SPEECH + NOISE


def gmm_mask(audio, rate=RATE):
    return estimate_mask(audio, rate, estimator="gmm")


def log_density(table, vectors):
    offsets_and_roots = np.zeros((15, 16, 16))
    offsets_and_roots[np.tril_indices(15, 1, 16)] = table[1:]
    whitened = np.einsum("ijk,nj->nik", offsets_and_roots, np.c_[np.ones(len(vectors)), vectors])
    return special.logsumexp(table[0] - (whitened**2).sum(axis=1), axis=1)


def test_the_kernel_follows_its_equations():
    engine = Engine(RATE, 1, Options(estimator="gmm"))
    weights = engine.model.weights[0]
    traces = engine.trace(NOISY + 1e-4, engine.estimator_memory[0]["cues"], engine.band_probability)
    cues, probability = (trace[..., :25].astype(float) for trace in traces)
    roots = np.sqrt(ams_features(NOISY + 1e-4, RATE))
    for band in (0, 12, 24):
        noise, speech = (log_density(table, roots[:, band]) for table in weights["mixtures"][band])
        np.testing.assert_allclose(2 * cues[1:, 0, band], np.clip(speech - noise, -4, 4), atol=0.01)
    context = np.stack(
        [signal.lfilter([1 - keep], [1, -keep], cues, axis=0) for keep in CUE_MEMORIES], axis=1
    )
    log_odds = context.reshape(len(cues), -1) @ weights["fusion"].reshape(-1, 32) + weights["bias"]
    np.testing.assert_allclose(probability, special.expit(log_odds[:, :25]), atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100, 48000])
def test_finds_speech_at_every_rate(rate):
    speech, noise = (soxr.resample(part, RATE, rate) for part in (SPEECH, NOISE))
    mask = gmm_mask(speech + noise, rate)
    assert score_mask(mask, ideal_mask(speech, noise, rate)).hit_minus_fa > 55
    assert not mask.probability[:, mask.frequencies > 0.6 * rate].any()


@pytest.mark.parametrize("gain", [1e-5, 3e4])
def test_level_does_not_matter(gain):
    np.testing.assert_allclose(gmm_mask(NOISY * gain).probability, gmm_mask(NOISY).probability, atol=5e-3)


def test_digital_silence_leaves_no_trace():
    mask = gmm_mask(np.pad(NOISY, (256 * 400, 0)))
    assert not mask.probability[:399].any()
    np.testing.assert_allclose(mask.probability[400:], gmm_mask(NOISY).probability, atol=1e-6)


def test_keeps_clean_speech():
    loud = ideal_mask(SPEECH, NOISE / 10, RATE)
    assert score_mask(gmm_mask(SPEECH), loud).hit > 90


@pytest.mark.parametrize(("threshold", "most_kept", "least_hit"), [(None, 0.055, 70), (0.55, 0.02, 55)])
def test_rejects_steady_noise_and_finds_the_speech_in_it(threshold, most_kept, least_hit):
    """Either bound alone is met by moving the threshold. The tuned one trades false alarms for HIT-FA."""
    alone, mixed = (
        estimate_mask(audio, RATE, estimator="gmm", threshold=threshold) for audio in (hiss(20 * RATE), NOISY)
    )
    assert alone.binary.mean() < most_kept
    assert score_mask(mixed, ideal_mask(SPEECH, NOISE, RATE)).hit > least_hit


def test_extreme_input_gives_probabilities():
    audio = np.concatenate([1e-12 * NOISY[:RATE], 1e9 * NOISY[:RATE], np.ones(RATE), np.eye(1, RATE)[0]])
    probability = gmm_mask(audio).probability
    assert ((probability >= 0) & (probability <= 1)).all()
