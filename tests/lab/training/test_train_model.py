import logging
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import rtmask
from rtmask.engine import Engine
from rtmask.estimators.interface import Model
from rtmask.estimators.model_file import load_model, save_model, shipped_model
from rtmask.lab.corpus import Recording
from rtmask.lab.scores import si_sdr
from rtmask.lab.training import net
from rtmask.lab.training.examples import Example
from rtmask.lab.training.gain_rule import apply_rule, fit_gain_rule, gain_cues
from rtmask.lab.training.net.batches import Batch, batches
from rtmask.lab.training.net.convert import to_model, to_network
from rtmask.lab.training.net.network import Network
from rtmask.lab.training.net.session import Session
from rtmask.lab.training.scenes import Scenes, split
from rtmask.lab.training.synthetic import room_response
from rtmask.options import Options
from tests.lab.helpers import run, write
from tests.signals import RATE, corpus, in_noise, noisy, speech


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def gain_db(**options):
    return si_sdr(speech(), rtmask.enhance(in_noise(speech(), 0), RATE, **options))


def test_scenes_are_seeded_and_the_held_out_part_is_apart():
    talkers, noises = corpus()
    first, again, other = (Scenes(talkers, noises, seed).draw(2).noisy for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    training, held_out = split(talkers)
    np.testing.assert_array_equal(np.r_[training[0].samples, held_out[0].samples], talkers[0].samples)


def test_short_sentences_are_held_out_whole():
    sentences = [Recording(str(number), speech()) for number in range(10)]
    training, held_out = split(sentences)
    assert held_out == [sentences[0], sentences[8]]
    assert set(training) == set(sentences) - set(held_out)


def test_the_gain_kernel_agrees_with_torch():
    model = load_model(Path(__file__).parents[2] / "data/format-1/spp.npz")  # A fitted gain and nothing else.
    engine = Engine(RATE, 1, Options(model=model))
    (gain,) = engine.trace(noisy(2), engine.gain)
    rule = {name: torch.tensor(model.gain_rule[name][0]) for name in model.gain_rule.dtype.names}
    np.testing.assert_allclose(
        gain, apply_rule(rule, torch.tensor(gain_cues(model, noisy(2), RATE, 32)))[0], atol=1e-4
    )


def test_a_gain_rule_is_learnt_from_nothing():
    model = Model.blank(shipped_model("spp").estimator)
    fit_gain_rule(model, Scenes(*corpus()), steps=100)
    assert gain_db(model=model) > 3


def test_training_spp_keeps_the_shipped_gain_and_an_existing_file(tmp_path):
    rtmask.train_model("spp", *corpus(), tmp_path / "mine.npz")
    assert gain_db(model=tmp_path / "mine.npz") == pytest.approx(gain_db(), abs=1)
    with pytest.raises(ValueError, match="exists: add --force"):
        rtmask.train_model("spp", *corpus(), tmp_path / "mine.npz")
    with pytest.raises(ValueError, match="folder that exists"):
        rtmask.train_model("spp", *corpus(), tmp_path / "missing/mine.npz")


def test_an_interrupted_network_resumes_and_learns(tmp_path, monkeypatch, caplog):
    steps = iter(range(10**6))
    # Each reading of the clock is a second later, so the test's work does not depend on the machine.
    monkeypatch.setattr(net, "monotonic", lambda: next(steps))
    monkeypatch.setattr(net, "CHECKPOINT_SECONDS", 5)
    monkeypatch.setattr(net, "VALIDATIONS", 1)
    monkeypatch.setattr("rtmask.lab.training.net.session.WARM_UP_STEPS", 2)

    def interrupt(stage, done, total):
        if done == 7:
            raise KeyboardInterrupt

    brief = {"minutes": 0.3, "learning_rate": 0.02}  # The usual rate is for thousands of steps.
    with pytest.raises(KeyboardInterrupt):
        rtmask.train_model("net", *corpus(), tmp_path / "net.npz", **brief, progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["net.npz.checkpoint"]
    with caplog.at_level(logging.INFO, "rtmask"):
        rtmask.train_model("net", *corpus(), tmp_path / "net.npz", **brief)
    assert "Resuming" in caplog.text
    assert re.search(r"After 18 steps: PESQ \d", caplog.text)
    assert [path.name for path in tmp_path.iterdir()] == ["net.npz"]
    assert gain_db(model=tmp_path / "net.npz") > 2  # An untrained network gives a flat gain, and 0 dB.


def test_fine_tuning_starts_from_the_shipped_network(tmp_path):
    rtmask.train_model("net", *corpus(), tmp_path / "net.npz", minutes=1e-4, fine_tune=True)
    assert gain_db(model=load_model(tmp_path / "net.npz")) == pytest.approx(gain_db(estimator="net"), abs=0.3)


def test_a_step_keeps_its_tensors_on_one_device():
    """The meta device refuses a tensor that was left on the CPU, as a GPU would."""
    session = Session(Network(), 1e-3, "meta")
    batch = next(batches(Scenes(*corpus()), Scenes(*corpus(), rate=48000), seed=0))
    session.loss(
        Batch(Example(*(part[:25] for part in batch.core)), [part[:25] for part in batch.upper], batch.fresh)
    ).backward()
    assert {parameter.grad.device.type for parameter in session.network.parameters()} == {"meta"}


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "net.npz.checkpoint").write_text("not a checkpoint")
    with pytest.raises(ValueError, match=r"net\.npz\.checkpoint is not a checkpoint"):
        rtmask.train_model("net", *corpus(), tmp_path / "net.npz")


def test_the_command_goes_on_from_a_model_and_trains_the_upper_band_on_48_khz_speech(tmp_path):
    for number, rate in enumerate([48000, 44100, 16000]):
        write(tmp_path / f"speech/{number}.wav", speech(rate), rate)
    write(tmp_path / "noise.wav", noisy(3) - speech()[: 3 * RATE])
    write(tmp_path / "room.wav", room_response(np.random.default_rng(0)))
    save_model(to_model(to_network(shipped_model("net")), whole_band=False), tmp_path / "core.npz")
    command = ["train", "net", "--speech", tmp_path / "speech", "--noise", tmp_path / "noise.wav"]
    command += ["--out", tmp_path / "out.npz", "--start", tmp_path / "core.npz", "--minutes", 1e-4]
    assert "between 0 and 1" in run(*command, "--learning-rate", 0)
    assert "either it or start" in run(*command, "--fine-tune")
    assert run(*command, "--learning-rate", 1e-3, "--rooms", tmp_path / "room.wav") is None
    assert "upper_gain" in load_model(tmp_path / "out.npz").weights.dtype.names
    assert gain_db(model=tmp_path / "out.npz") == pytest.approx(gain_db(estimator="net"), abs=0.3)


def test_training_only_the_upper_band_leaves_the_sound_at_16_khz_as_it_was(tmp_path):
    write(tmp_path / "speech.wav", np.tile(speech(48000), 3), 48000)
    write(tmp_path / "dull.wav", np.tile(speech(), 3))
    write(tmp_path / "noise.wav", noisy(3) - speech()[: 3 * RATE])
    command = ["train", "net", "--noise", tmp_path / "noise.wav", "--out", tmp_path / "out.npz"]
    command += ["--upper-band-only", "--minutes", 1e-4, "--learning-rate", 0.5, "--speech"]
    assert "add fine-tune or start" in run(*command, tmp_path / "speech.wav")
    assert "above 32 kHz" in run(*command, tmp_path / "dull.wav", "--fine-tune")
    assert run(*command, tmp_path / "speech.wav", "--fine-tune") is None
    before, after = shipped_model("net"), load_model(tmp_path / "out.npz")
    assert (after.weights["upper_gain"]["weights"] != before.weights["upper_gain"]["weights"]).any()
    np.testing.assert_allclose(*(rtmask.enhance(noisy(2), RATE, model=m) for m in (before, after)), atol=1e-4)
