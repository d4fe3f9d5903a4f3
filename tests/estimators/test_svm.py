import numba
import numpy as np
import pytest

import rtmask
from rtmask.dsp.frame import BANDS
from rtmask.engine import Engine
from rtmask.estimators.model_file import SHIPPED, shipped_model
from rtmask.estimators.svm.features import AMS, PITCH, WHOLE
from rtmask.estimators.svm.segments import SEGMENTS, vote_in_segments
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import allocate, array_type, floats_at
from rtmask.lab.training.svm import train
from rtmask.options import Options
from tests.signals import RATE, corpus, in_noise, noise, noisy, speech


def trace(audio, *fields):
    engine = Engine(RATE, 1, Options(estimator="svm"))
    memory = engine.estimator_memory[0]
    views = [(memory if name in memory.dtype.names else memory["front"])[name] for name in fields]
    return engine.trace(audio, *views)


def buzz(hz, seconds=1):
    phase = 2 * np.pi * hz * np.arange(seconds * RATE) / RATE
    return 0.01 * sum(np.cos(k * phase) for k in range(1, 7000 // hz))


def hit_minus_fa(**options):
    clean = np.pad(speech(), (RATE // 2, 0))
    rumble = (
        noise(len(clean), 5) * clean.std() * np.interp(np.arange(len(clean)) % 9000, [0, 9000], [1.5, 0.5])
    )
    mask = rtmask.estimate_mask(clean + rumble, RATE, **options)
    return rtmask.score_mask(mask, rtmask.ideal_mask(clean, rumble, RATE)).hit_minus_fa


def test_the_shipped_model_is_small_and_beats_spp():
    assert (SHIPPED / "svm.npz").stat().st_size < 5e6
    assert hit_minus_fa(estimator="svm") > hit_minus_fa(estimator="spp") + 5


def test_the_decision_values_follow_the_kernels_formula():
    weights = shipped_model("svm").weights[0]
    features, values = (
        rows[20:60:5, ..., :BANDS].astype(float) for rows in trace(noisy(), "features", "values")
    )
    standard = np.clip((features - weights["centres"][:, :BANDS]) * weights["scales"][:, :BANDS], -4, 4)
    offsets = (weights["projection"] @ standard)[:, None] - weights["landmarks"][:, :-1, None] / 2
    expected = (np.exp(-np.square(offsets).sum(axis=2)) * weights["coefficients"][:, :BANDS]).sum(axis=1)
    assert values == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("hz", [100, 160, 250])
def test_the_pitch_is_tracked_and_the_features_see_it(hz):
    [features] = trace(in_noise(np.pad(buzz(hz), (RATE, 0)), 15, pole=0), "features")
    late = features[75:100]
    assert 100 * 2 ** late[:, -1, 0] == pytest.approx(RATE / hz, rel=0.02)
    assert late[:, PITCH + 1, 14:24].mean() > 0.9  # The envelopes beat at the pitch...
    modulation = late[:, :AMS, 14:24].mean(axis=(0, 2))
    assert abs(39.6 + 24.03 * (2 + modulation[2:].argmax()) - hz) < 20  # ...and the AMS features peak there.


@pytest.mark.parametrize("gain", [1e-5, 3e4])
def test_no_feature_depends_on_the_level(gain):
    [plain], [scaled] = trace(noisy(2), "features"), trace(gain * noisy(2), "features")
    assert np.mean(abs(plain - scaled)[1:, :, :BANDS] > 0.01) < 0.001
    assert plain[1:, WHOLE:].std(axis=0).min() > 0


@pytest.mark.parametrize("tail", [np.zeros(RATE), np.full(20 * RATE, 0.5), np.arange(20 * RATE) % 500 == 0])
def test_no_state_becomes_denormal(tail):
    engine = Engine(RATE, 1, Options(estimator="svm"))
    engine.trace(np.r_[noisy(), tail], engine.band_probability)
    for name in ("filter_states", "envelope_states", "features", "pitch_scores", "mean_log_ams"):
        sizes = abs(engine.estimator_memory[0]["front"][name])
        assert np.isfinite(sizes).all()
        assert not ((sizes > 0) & (sizes < np.finfo(np.float32).tiny)).any(), name


def test_bands_that_8_khz_input_lacks_hold_no_speech():
    mask = rtmask.estimate_mask(noisy(3, 8000), 8000, estimator="svm")
    assert not mask.binary[:, mask.frequencies > 4600].any()
    assert 0.2 < mask.binary[:, mask.frequencies < 3500].mean() < 0.9


def _vote(runs, similarity, energy, presence):
    vote_in_segments(runs, floats_at(similarity), 0.95, floats_at(energy), floats_at(presence))


def test_a_segment_votes_by_energy_from_its_third_frame():
    vote = python_entry(_vote, numba.from_dtype(SEGMENTS), *[array_type(np.float32)] * 3)
    runs, similarity, energy = allocate(SEGMENTS)[0], np.zeros(32, "f4"), np.ones(32, "f4")
    similarity[[2, 3, 10, 11]], energy[2] = 0.99, 5
    passed = []
    for _ in range(3):
        presence = np.full(32, 0.1, "f4")
        presence[[2, 10, 20]] = 0.9
        vote(runs, similarity, energy, presence)
        passed.append(np.flatnonzero(presence > 0.5).tolist())
    assert passed == [[2, 10, 20], [2, 10, 20], [2, 3, 4, 10, 20]]


def test_training_on_one_sentence_gives_a_model_that_beats_spp():
    assert hit_minus_fa(model=train(*corpus())) > hit_minus_fa(estimator="spp") + 5
