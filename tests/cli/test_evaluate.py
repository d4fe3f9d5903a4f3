import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import rtmask
from rtmask import estimate_mask, ideal_mask, score_mask
from rtmask.estimators.model_file import SHIPPED
from rtmask.lab.dnsmos import dnsmos
from rtmask.lab.scores import MaskScore, si_sdr
from rtmask.lab.summary import MASK_MEASURES, Trial, summarise
from tests.lab.helpers import run, write
from tests.signals import RATE, hiss, in_noise, noise, speech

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
    scores = [{"x": (MaskScore(), {"pesq": value, "stoi": np.nan})} for value in values]
    trials = [Trial("", str(i), "noise", snr, score) for i, score in enumerate(scores) for snr in (0, 5)]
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


def value(report, system, measure):
    return report["overall"]["systems"][system][measure]["value"]


def test_another_systems_files_score_as_ours_do_however_they_were_saved(caplog):
    for i in range(3):
        out = rtmask.enhance(soundfile.read(f"noisy/{i}.wav", dtype="float32")[0], RATE)
        write(f"runs/plain/{i}.wav", out)
        write(f"runs/late/{i}.wav", np.pad(-out, (320, 77)))
        write(f"runs/wide/{i}.flac", soxr.resample(out, RATE, 48000)[:, None] * [0.1, 0.5], 48000)
        write(f"spp/{i}.wav", out * (i != 0))
    folders = ["runs/plain", "runs/late", Path("runs/wide"), "spp"]
    with caplog.at_level("INFO", "rtmask"):
        report = rtmask.evaluate(clean="speech", noisy="noisy", enhanced=folders, estimator="spp")
    assert list(report["overall"]["systems"]) == [
        "unprocessed",
        "spp",
        "plain",
        "late",
        "wide",
        "spp/",
        "ideal",
    ]
    assert report["delays_ms"] == {"plain": 0, "late": 20, "wide": 0, "spp/": 0}
    assert "late has a delay of 20 ms" in caplog.text
    for measure, slack in {"pesq": 0.03, "stoi": 0.002, "si_sdr": 0.1}.items():
        ours = value(report, "spp", measure)
        assert value(report, "plain", measure) == value(report, "late", measure) == ours
        assert value(report, "wide", measure) == pytest.approx(ours, abs=slack)
    assert value(report, "plain", "hit") is None
    # A file that a system muted counts against it.
    pesq = [row["pesq"] for row in report["files"] if row["system"] == "spp"]
    assert value(report, "spp/", "pesq") == pytest.approx((1 + pesq[1] + pesq[2]) / 3, abs=1e-3)


def test_a_pair_is_scored_in_one_channel():
    clean, other = SENTENCES[0], hiss(len(SENTENCES[0]))
    write("clean.wav", np.c_[clean, clean / 2])
    write("noisy.wav", np.c_[clean + other, clean / 2 + 10 * other])
    report = rtmask.evaluate(clean="clean.wav", noisy="noisy.wav", estimator="spp")
    assert value(report, "unprocessed", "si_sdr") == pytest.approx(si_sdr(clean, clean + other), abs=1e-3)


def test_the_ideal_row_removes_a_rumble_below_the_grid():
    clean = speech()[: 4 * RATE]
    spectrum = np.fft.rfft(noise(len(clean), pole=0))
    rumble = np.fft.irfft(spectrum * (np.fft.rfftfreq(len(clean), 1 / RATE) < 50))
    write("clean.wav", clean)
    write("noisy.wav", clean + rumble * clean.std() / rumble.std())
    report = rtmask.evaluate(clean="clean.wav", noisy="noisy.wav", estimator="spp")
    assert value(report, "ideal", "si_sdr") > max(value(report, "spp", "si_sdr"), 17)  # 20 dB is its limit.


def test_dnsmos_gives_what_its_authors_code_gives():
    """The values are from speechmos.dnsmos.run, version 0.0.1.1."""
    assert dnsmos(in_noise(speech(), 5)) == pytest.approx((3.0357, 1.6353, 1.7124), abs=2e-3)
    longer = np.tile(in_noise(speech(), 20), 2)[: 11 * RATE]
    assert dnsmos(longer) == pytest.approx((3.6224, 3.1770, 2.8840), abs=2e-3)


def test_recordings_with_no_clean_version_get_dnsmos(capsys):
    write("alone/take.wav", np.tile(in_noise(speech(), 5), 2)[: 10 * RATE])
    assert run("evaluate", "--noisy", "alone", "--estimator", "net", "--csv", "rows.csv") is None
    table = capsys.readouterr().out
    assert "DNSMOS" in table
    assert not any(word in table for word in ("PESQ", "HIT", "ideal"))
    before, after = csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines())
    assert (after["file"], after["system"], after["snr_db"]) == ("take.wav", "net", "")
    assert float(after["dnsmos_overall"]) > float(before["dnsmos_overall"]) + 0.5


def test_names_stay_text_in_the_csv():
    names = ["=1+1", "-2", "@home", "007", "1-2", 'é, "a";=b', "19-198-take"]
    for name in names:
        write(f"odd/{name}.wav", SENTENCES[0])
    arguments = ("evaluate", "--clean", "odd", "--noisy", "odd", "--estimator", "spp", "--masks-only")
    assert run(*arguments, "--csv", "rows.csv") is None
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC) if row["system"] == "ideal"]
    assert {row["sentence"] for row in rows} == {*(f"'{name}" for name in names[:5]), *names[5:]}
    assert {"'=1+1.wav", "007.wav"} < {row["file"] for row in rows}
    assert {row["hit"] for row in rows} == {100}
    assert "rows.csv exists" in run(*arguments, "--csv", "rows.csv")
    assert run(*arguments, "--csv", "rows.csv", "--force") is None


def test_saved_sound_is_what_was_scored_and_can_be_scored_again():
    Path("work").mkdir()
    shutil.copy(SHIPPED / "gmm.npz", "mine.npz")
    options = {"speech": "speech", "noise": "noise", "model": "work/../mine.npz", "snr": -5, "sentences": 1}
    first = rtmask.evaluate(**options, save="out", csv="out/rows.csv")
    assert {path.name for path in Path("out").iterdir()} == {
        "clean",
        "noisy",
        "ideal",
        "work_.._mine.npz",
        "rows.csv",
    }
    again = rtmask.evaluate(
        clean="out/clean", noisy="out/noisy", enhanced="out/work_.._mine.npz", estimator="gmm"
    )
    assert [group["noise"] for group in again["by_noise"]] == ["[red]hiss", "deep/white"]
    assert {row["file"] for row in again["files"]} == {row["file"] for row in first["files"]}
    for system in ("gmm", "work_.._mine.npz"):
        assert value(again, system, "pesq") == value(first, "work/../mine.npz", "pesq")
    with pytest.raises(ValueError, match="new or empty folder"):
        rtmask.evaluate(**options, save="out")


def test_the_json_holds_what_repeats_the_run(capsys):
    chosen = ("--estimator", "spp", "--sentences", 1, "--seed", 7, "--lookahead", 1, "--max-attenuation", 9)
    assert run(*MIXING, *chosen, "--masks-only", "--json") is None
    report = json.loads(capsys.readouterr().out)
    assert (report["version"], report["seed"]) == (rtmask.__version__, 7)
    assert rtmask.evaluate(**report["options"]) == report
    assert rtmask.evaluate(**report["options"] | {"seed": 8})["files"] != report["files"]


def test_outputs_that_do_not_fit_are_named():
    scoring = (*PAIRED[:-1], "--enhanced", "theirs")
    assert "theirs does not exist" in run(*scoring)
    write("theirs/0.wav", SENTENCES[0][: RATE // 2])
    assert "1 is in noisy but not in theirs" in run(*scoring)
    write("theirs/1.wav", SENTENCES[1] * np.nan)
    write("theirs/2.wav", SENTENCES[2])
    assert "0.wav lasts 0.500 s" in run(*scoring)
    write("theirs/0.wav", SENTENCES[0])
    assert "1.wav holds samples that are not numbers" in run(*scoring)
    write("theirs/1.flac", SENTENCES[1])
    assert "several files named 1" in run(*scoring)
    assert "cannot go with --enhanced" in run(*scoring, "--masks-only")
    assert "--enhanced needs --noisy" in run(*MIXING, "--enhanced", "theirs")
    assert "cannot write" in run(*PAIRED, "--csv", "missing/rows.csv")
