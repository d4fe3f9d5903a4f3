import json
from pathlib import Path

import numpy as np
import pytest

from rtmask.lab.may_gerkmann.experiment import score_grid
from tests.lab.helpers import run, write
from tests.signals import RATE, hiss, speech

COMMAND = (
    "reproduce",
    "may-gerkmann",
    "--speech",
    "speech",
    "--noise",
    "noise",
    "--rooms",
    "rooms",
    "--out",
    "out",
)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i, half in enumerate(np.array_split(speech(), 2)):
        write(f"speech/{i}.wav", half)
    write("noise/factory1.wav", hiss(16 * RATE))
    write("noise/f16.wav", hiss(16 * RATE, 1) + 0.02 * np.sin(np.arange(16 * RATE)))
    write("rooms/room.wav", np.r_[1, hiss(4000, 2) * np.exp(-np.arange(4000) / 700)])


def test_a_small_version(capsys):
    assert run(*COMMAND) is None
    table = capsys.readouterr().out
    assert "M10" in table
    assert len(list(Path("out").glob("*.png"))) == 2
    text = Path("out/results.json").read_text()
    results = json.loads(text)
    spp1, spp2, gmm1, gmm2 = (
        score_grid(results, "published", name) for name in ("SPP1", "SPP2", "GMM1", "GMM2")
    )
    assert spp2[0, 0] > spp1[0, 0] > 25  # The plus helps in steady noise.
    assert gmm2[:, 1].mean() > gmm1[:, 1].mean() + 5  # The median undoes a band-pass.
    assert abs(score_grid(results, "warm", "SPP2").mean() - spp2.mean()) < 5
    shipped = results["hit_minus_fa"]["shipped"]["net"]
    assert all(list(scores) == ["Matched", "BP", "BRIR"] for scores in shipped.values())
    row = next(line.split()[2:] for line in table.splitlines() if line.split()[:2] == ["shipped", "net"])
    assert (
        row[3] == row[-2] == "-"
    )  # No score counts twice, and a mean of three is not set among those of four.
    assert float(row[-1]) == pytest.approx(np.mean([float(cell) for cell in row[:3]]), abs=0.1)

    assert run(*COMMAND, "--shipped-only") is None
    assert Path("out/results.json").read_text() == text
    assert "other material" in run(*COMMAND, "--shipped-only", "--seed", 1)


def test_missing_material_is_named():
    Path("speech/1.wav").unlink()
    assert "at least two files" in run(*COMMAND)
    Path("noise/f16.wav").unlink()
    assert "no cockpit noise" in run(*COMMAND)
