import numpy as np
import pytest
import torch

import rtmask
from rtmask.engine import Engine
from rtmask.estimators.model_file import SHIPPED, load_model, shipped_model
from rtmask.lab.training.nearest import NearestCourse, nearest_features
from rtmask.lab.training.nearest.scenes import BystanderScenes, Talker, Turn
from rtmask.lab.training.net.network import fresh_state
from rtmask.options import Options
from tests.lab.helpers import run, write
from tests.signals import RATE, corpus, level_db, noise, noisy, speech


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


class Scripted(BystanderScenes):
    """A dry caller from 2 to 4 s, and a hum for a bystander."""

    def _chance(self, probability):
        return probability >= 0.4

    def _caller_turns(self, samples, direct_db):
        return [Turn(2 * RATE, 4 * RATE)]

    def _bystander(self, samples, *_):
        return np.full(samples, 0.1, np.float32), -10


def test_a_bystander_is_the_speech_only_until_the_callers_first_word(monkeypatch):
    monkeypatch.setattr("rtmask.lab.training.nearest.scenes.MISHAP_SHARES", {})
    call = Scripted(*corpus()).draw(8, (80, 80))
    np.testing.assert_allclose(call.speech[: 3 * RATE // 2], 0.1)
    np.testing.assert_allclose(call.noise[: 3 * RATE // 2], 0, atol=1e-2)
    np.testing.assert_allclose(call.noise[5 * RATE // 2 :], 0.1, atol=1e-2)
    assert not call.speech[5 * RATE :].any()
    assert call.nearness[140:240].mean() > 0.7
    assert call.nearness[320:].max() < 0.1


@pytest.mark.parametrize("rate", [16000, 48000])
def test_calls_are_whole_and_every_one_has_a_caller(rate):
    scenes = BystanderScenes(*corpus(), rate=rate)
    for seconds in [2, 2, 4, 12] * 4:
        call = scenes.draw(seconds)
        assert len(call.speech) == len(call.noise) == seconds * rate
        assert len(call.nearness) == seconds * 62.5
        assert call.noisy.dtype == np.float32
        assert np.isfinite(call.noisy).all()
        assert call.speech.std() > 0.02


@pytest.mark.parametrize("direct_db", [-8, 0, 15])
def test_a_room_has_the_direct_sound_that_was_asked_for(direct_db):
    scenes = BystanderScenes(*corpus())
    response = scenes._at_distance(Talker(scenes._any_room(), direct_db, np.zeros(1), 0, RATE))
    assert level_db(response[:40], response[40:]) == pytest.approx(direct_db, abs=0.01)


@pytest.mark.parametrize("delay_ms", [32, 8])
def test_training_starts_with_the_sound_of_the_network_that_keeps_all(delay_ms):
    course = NearestCourse()
    model = course.to_model(course.to_network(shipped_model("net")))
    ours, nets = (
        rtmask.enhance(noisy(3), RATE, model=m, delay_ms=delay_ms) for m in (model, shipped_model("net"))
    )
    assert level_db(ours - nets, nets) < -25


def test_torch_learns_from_what_the_kernels_read():
    model, audio = shipped_model("net", "nearest"), noisy(3)
    engine = Engine(RATE, 1, Options(model=model))
    (gain,) = engine.trace(audio, engine.gain)
    features = torch.tensor(nearest_features(model, audio, RATE, 32)[:, None])
    with torch.no_grad():
        expected = NearestCourse().to_network(model)(features, torch.ones(len(gain), 1, 256), fresh_state(1))[
            0
        ]
    np.testing.assert_allclose(gain, expected[:, 0], atol=5e-3)


def test_the_command_writes_a_model_that_keeps_the_nearest_voice(tmp_path):
    for number in range(3):
        write(tmp_path / f"speech/{number}.wav", speech())
    write(tmp_path / "noise.wav", 0.05 * noise(3 * RATE))
    options = [
        "--speech",
        tmp_path / "speech",
        "--noise",
        tmp_path / "noise.wav",
        "--out",
        tmp_path / "out.npz",
    ]
    assert "only the estimator 'net'" in run("train", "gmm", *options, "--voices", "nearest")
    command = ["train", "net", *options, "--minutes", 1e-4, "--start", SHIPPED / "nearest.npz"]
    assert "start from a model that keeps all" in run(*command, "--voices", "all")
    assert run(*command) is None
    model = load_model(tmp_path / "out.npz")
    assert model.estimator.voices == "nearest"
    assert "upper_gain" not in model.weights.dtype.names
    ours, shipped = (
        rtmask.enhance(noisy(3), RATE, model=model),
        rtmask.enhance(noisy(3), RATE, voices="nearest"),
    )
    assert level_db(ours - shipped, shipped) < -30
