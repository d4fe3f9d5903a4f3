import dataclasses
import functools
import sys
import types

import numpy as np
import pytest

import rtmask
from rtmask import estimators
from rtmask.estimators import spp
from rtmask.estimators.interface import Model
from rtmask.estimators.model_file import load_model, shipped_model
from rtmask.lab.scores import si_sdr
from rtmask.lab.training import gain_rule
from rtmask.lab.training import spp as spp_training
from tests.lab.helpers import run, write
from tests.signals import RATE, corpus, in_noise, speech

FOLDERS = ("--speech", "speech", "--noise", "noise", "--out", "mine.npz")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spp_training, "MIXTURES", 20)
    for folder, recordings in zip(("speech", "noise"), corpus(), strict=True):
        for recording in recordings:
            write(f"{folder}/{recording.name}.wav", recording.samples)


def gain_db(**options):
    return si_sdr(speech(), rtmask.enhance(in_noise(speech(), 0), RATE, **options))


def test_fit_gain_adapts_the_shipped_gain(monkeypatch, capsys):
    monkeypatch.setattr(gain_rule, "fit_gain_rule", functools.partial(gain_rule.fit_gain_rule, steps=12))
    shipped = shipped_model("spp").gain_rule.copy()
    assert run("train", "spp", *FOLDERS, "--fit-gain") is None
    assert "Wrote mine.npz" in capsys.readouterr().out
    fitted = load_model("mine.npz").gain_rule
    assert 0 < np.abs(fitted["bin_weights"] - shipped["bin_weights"]).max() < 0.2
    assert np.array_equal(shipped_model("spp").gain_rule, shipped)
    assert gain_db(model="mine.npz") > gain_db() - 0.5
    assert "leave out fit-gain" in run("train", "net", *FOLDERS, "--fit-gain")


def test_a_new_estimator_is_trained_before_it_has_a_model(monkeypatch):
    new = dataclasses.replace(spp.ESTIMATOR, name="new")
    modules = {
        "rtmask.estimators.new": types.SimpleNamespace(ESTIMATOR=new),
        "rtmask.lab.training.new": types.SimpleNamespace(train=lambda *_, **__: Model.blank(new)),
    }
    monkeypatch.setattr(estimators, "NAMES", (*estimators.NAMES, "new"))
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    assert run("train", "new", *FOLDERS) is None
    assert load_model("mine.npz").estimator is new
    assert gain_db(model="mine.npz") == pytest.approx(gain_db(), abs=1)
