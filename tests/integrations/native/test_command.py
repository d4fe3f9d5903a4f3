import shutil
import sys

import pytest

import rtmask.cli
from rtmask.estimators.model_file import SHIPPED
from tests.integrations.native.hosts import Plugin
from tests.integrations.native.test_ladspa import assert_same, streamed
from tests.signals import noisy


@pytest.fixture
def export(monkeypatch, tmp_path):
    """Runs the command in `tmp_path`, and returns its complaint, if any."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rtmask", "export", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            rtmask.cli.main()
        return ending.value.code

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("name", ["gmm", "svm"])
def test_a_model_file_replaces_a_plugin_that_is_running(export, plugin, tmp_path, name):
    audio, running = noisy(1, 48000, 1), Plugin(shutil.copy(plugin, tmp_path), 48000)
    assert not export("ladspa", "rtmask_ladspa.so", "--model", SHIPPED / f"{name}.npz", "--threshold", 0.4)
    assert_same(running.process(audio), streamed(audio, 48000))
    fresh = Plugin(shutil.copy("rtmask_ladspa.so", tmp_path / "new.so"), 48000)
    assert_same(fresh.process(audio), streamed(audio, 48000, estimator=name, threshold=0.4))


def test_it_takes_the_nearest_voice(export, tmp_path):
    audio = noisy(2, 16000, 1)
    assert not export("ladspa", "new/nearest.so", "--voices", "nearest")
    found = Plugin(tmp_path / "new/nearest.so", 16000).process(audio)
    assert_same(found, streamed(audio, 16000, voices="nearest"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ladspa take.wav", "must end in .so"),
        ("ladspa other.so", "no earlier export"),
        ("library .", "no earlier export"),
        ("ladspa new.so --estimator nett", "one of"),
        ("library new --delay-ms 5", "32, 16, 8 or 4"),
    ],
)
def test_bad_input_changes_nothing(export, tmp_path, arguments, words):
    files = {tmp_path / name: "mine" for name in ("take.wav", "other.so", "rtmask.h")}
    for path, text in files.items():
        path.write_text(text)
    assert words in export(*arguments.split())
    assert {path: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_missing_linker_is_named(export, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs cc" in export("ladspa", "rtmask_ladspa.so")
