import json
import shutil

import numpy as np
import pytest

from rtmask import estimate_mask, ideal_mask, score_mask
from rtmask.estimators.model_file import SHIPPED
from rtmask.lab.evaluation import MASK_MEASURES, Trial, summarise
from rtmask.lab.scores import MaskScore, SoundScores
from tests.lab.helpers import run, write
from tests.signals import RATE, hiss, speech

SENTENCES = np.array_split(speech()[RATE // 2 : 5 * RATE], 3)
MIXING = ("evaluate", "--speech", "speech", "--noise", "noise")
PAIRED = ("evaluate", "--clean", "speech", "--noisy", "noisy", "--estimator", "spp", "--masks-only")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i, clean in enumerate(SENTENCES):
        write(f"speech/{i}.wav", clean)
        write(f"noisy/{i}.wav", clean + hiss(len(clean), i))
    write("noise/[red]hiss.flac", hiss(3 * RATE), 2 * RATE)
    write("noise/deep/white.wav", np.random.default_rng(0).uniform(-0.1, 0.1, (3 * RATE, 2)))


def test_json_is_repeatable_and_masking_beats_the_input(capsys):
    pytest.importorskip("pesq")
    arguments = (*MIXING, "--estimator", "gmm", "--snr", 0, "--sentences", 2, "--json")
    assert run(*arguments) is None
    text = capsys.readouterr().out
    run(*arguments)
    assert capsys.readouterr().out == text
    report = json.loads(text)
    assert [group["noise"] for group in report["by_noise"]] == ["[red]hiss", "deep/white"]
    systems = report["overall"]["systems"]
    assert list(systems) == ["unprocessed", "gmm", "ideal"]
    for measure in ("hit_minus_fa", "pesq", "si_sdr"):
        unprocessed, gmm, ideal = (scores[measure]["value"] for scores in systems.values())
        assert unprocessed < min(gmm, ideal)


def test_the_table_shows_names_as_they_are(capsys):
    shutil.copy(SHIPPED / "gmm.npz", "mine.npz")
    write("rooms/dry.wav", np.eye(1, 100)[0])
    systems = ("--estimator", "spp", "--estimator", "gmm", "--model", "mine.npz", "--lookahead", 1)
    assert run(*MIXING, *systems, "--masks-only", "--band-pass", "--rooms", "rooms") is None
    table = capsys.readouterr().out
    assert all(text in table for text in ("[red]hiss", "mine.npz", "spp", "-5 dB", "Mixtures: 30"))
    assert "gmm" not in table


def test_pairs_are_pooled(capsys):
    assert run(*PAIRED, "--json") is None
    found = json.loads(capsys.readouterr().out)["overall"]["systems"]["spp"]
    pairs = [(speech, hiss(len(speech), i)) for i, speech in enumerate(SENTENCES)]
    expected = sum(score_mask(estimate_mask(s + n, RATE), ideal_mask(s, n, RATE)) for s, n in pairs)
    for measure in MASK_MEASURES:
        assert found[measure]["value"] == pytest.approx(getattr(expected, measure), abs=0.05)


def test_intervals_follow_the_standard_error_over_sentences():
    values = np.random.default_rng(0).normal(2, 0.5, 200)
    scores = [{"x": (MaskScore(), SoundScores(value, np.nan, 0))} for value in values]
    trials = [Trial(str(i), "noise", snr, score) for i, score in enumerate(scores) for snr in (0, 5)]
    summary = summarise(trials, ("pesq", "stoi"))["systems"]["x"]
    assert summary["pesq"]["high"] - summary["pesq"]["low"] == pytest.approx(
        3.92 * values.std() / 200**0.5, 0.1
    )
    assert summary["stoi"] == {"value": None, "low": None, "high": None}


def test_bad_input_is_named(tmp_path):
    assert "give either" in run("evaluate", "--speech", "speech")
    assert "need --speech" in run(*PAIRED, "--snr", 0)
    assert "estimator must be" in run(*MIXING, "--estimator", "magic")
    assert "0.wav is damaged or is not" in run(*MIXING, "--model", "speech/0.wav")
    write("noisy/1.wav", SENTENCES[1][:-100])
    assert "1 lasts" in run(*PAIRED)
    write("noisy/other.wav", SENTENCES[0])
    assert "other is in noisy but not in speech" in run(*PAIRED)
    write("noise/nothing.wav", np.zeros(RATE))
    assert "nothing.wav is silent" in run(*MIXING, "--estimator", "spp")
