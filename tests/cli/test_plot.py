import tracemalloc
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from rtmask import enhance, estimate_mask, ideal_mask, score_mask
from rtmask.lab.plotting import overview
from rtmask.lab.plotting.figure import draw_overview
from rtmask.lab.plotting.overview import survey
from rtmask.options import Options
from tests.lab.helpers import dft, run, write
from tests.signals import RATE, hiss
from tests.signals import speech as sentence

SPEECH = sentence()
NOISY = SPEECH + hiss(len(SPEECH))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("clean.wav", SPEECH)
    write("noisy.wav", NOISY)


@pytest.mark.parametrize("options", [{}, {"lookahead": 2}, {"delay_ms": 8, "lookahead": 1}])
@pytest.mark.parametrize("samples", [len(NOISY), 256 * 101, 256 * 100 + 255])
def test_layers_are_those_of_the_whole_recording(options, samples, monkeypatch):
    monkeypatch.setattr(overview, "_CHUNK_VALUES", 256 * 50)
    speech, noisy = SPEECH[:samples], NOISY[:samples]
    write("clean.wav", speech)
    write("noisy.wav", noisy)
    seen = survey(Path("noisy.wav"), Options(**options), Path("clean.wav"))
    mask = estimate_mask(noisy, RATE, **options)
    np.testing.assert_array_equal(seen.layers["probability"], mask.probability)
    np.testing.assert_allclose(seen.time_edges_s[:-1] + 0.008, mask.times)
    assert seen.score == score_mask(mask, ideal_mask(speech, noisy - speech, RATE))
    power = abs(dft(enhance(noisy, RATE, **options), "hann", 512, 256, 512) / 128) ** 2
    np.testing.assert_allclose(seen.layers["result"], power, rtol=1e-2, atol=1e-10)


def test_an_excerpt_is_thinned_by_averaging(monkeypatch):
    monkeypatch.setattr(overview, "_CHUNK_VALUES", 256 * 30)
    monkeypatch.setattr(overview, "MAX_COLUMNS", 60)
    seen = survey(Path("noisy.wav"), Options(), start_s=1.6, duration_s=3.19)
    expected = estimate_mask(NOISY, RATE).probability[100:300].reshape(50, 4, 25).mean(axis=1)
    np.testing.assert_allclose(seen.layers["probability"], expected, atol=1e-6)


def test_memory_does_not_grow_with_the_recording():
    survey(Path("noisy.wav"), Options())
    peaks = []
    for repeats in (10, 60):
        write("long.wav", np.tile(NOISY, repeats))
        tracemalloc.start()
        survey(Path("long.wav"), Options())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 5e6


def test_axes_are_labelled():
    figure = draw_overview(survey(Path("noisy.wav"), Options(), Path("clean.wav")), "title")
    assert [axes.get_ylabel() for axes in figure.axes[:6]] == ["Frequency (kHz)"] * 6
    assert figure.axes[5].get_xlabel() == "Time (s)"


def test_the_command_draws_any_name_and_layout():
    write("$x^$.flac", np.c_[NOISY, -NOISY][:RATE], 8000)
    assert run("plot", "$x^$.flac", "out.png") is None
    assert matplotlib.image.imread("out.png").std() > 0.1


def test_bad_input_is_named():
    write("short.wav", SPEECH[:100])
    assert "no whole 32 ms frame" in run("plot", "short.wav", "out.png")
    assert "short.wav must have" in run("plot", "noisy.wav", "out.png", "--clean", "short.wav")
    assert "not the name of a picture" in run("plot", "noisy.wav", "clean.wav")
    assert "does not exist" in run("plot", "noisy.wav", "missing/out.png")
    assert not Path("out.png").exists()
