"""Building a corpus, from a small repository that stands for a public one."""

import re
import subprocess

import numpy as np
import pytest
import soundfile

from rtmask.lab.corpus import load_folder
from rtmask.lab.sources import JOINED_SECONDS, SOURCES, build_corpus, collections
from rtmask.lab.sources.screening import clean_speech, is_whole_band
from tests.lab.helpers import run, write
from tests.signals import RATE, in_noise, level_db, noise, speech


def bright_speech():
    """Mirrored about 8 kHz, so that it reaches 16."""
    return speech(48000) * (1 + np.cos(2 * np.pi / 3 * np.arange(len(speech(48000))), dtype=np.float32))


@pytest.fixture
def table(tmp_path):
    clone = tmp_path / "downloads/some+one"
    for name, samples, rate in [
        ("talk/bright.wav", bright_speech(), 48000),
        ("talk/dull.wav", speech(48000), 48000),
        ("talk/noisy.wav", in_noise(speech(), 15), RATE),
        ("talk/other/kept apart.wav", speech(speed=0.9), RATE),
        ("hiss.wav", 0.1 * noise(44100), 44100),
    ]:
        write(clone / name, samples, rate)
    (clone / "talk/notes.wav").write_text("not audio")
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add"], ["rev-parse", "HEAD"]):
        commit = subprocess.run([*git, *arguments], check=True, capture_output=True, text=True).stdout.strip()
    rows = [
        SOURCES.read_text().splitlines()[0],
        f"talk\tspeech\tgit\tsome/one\t{commit}\ttalk/.*\tother\t\tCC0\tA maker",
        f"hiss\tnoise\tgit\tsome/one\t{commit}\thiss.wav\t\t\tMIT\tAnother",
    ]
    (tmp_path / "table.tsv").write_text("\n".join(rows))
    return tmp_path / "table.tsv"


def test_a_corpus_is_screened_sorted_credited_and_resumed(tmp_path, table):
    out = tmp_path / "corpus"
    build_corpus(out, tmp_path / "downloads", table=table)
    files = {path: soundfile.info(path) for path in out.rglob("*.wav")}
    assert sorted(
        (path.parent.relative_to(out).as_posix(), info.samplerate) for path, info in files.items()
    ) == [
        ("noise/train/hiss", 48000),
        ("speech/train/talk", 16000),
        ("speech/train/talk", 48000),
        ("speech/valid/talk", 16000),
    ]
    talkers = load_folder(out / "speech/train", whole_band=True)
    assert all(5 * RATE < len(talker.samples) < 6.5 * RATE for talker in talkers)  # The noisy one is gone.
    assert sum(talker.whole_band is not None for talker in talkers) == 1

    times = [path.stat().st_mtime_ns for path in files]
    write(tmp_path / "mine/me.wav", speech())
    build_corpus(out, tmp_path / "downloads", tmp_path / "mine", table=table)
    assert [path.stat().st_mtime_ns for path in files] == times
    assert len(load_folder(out / "speech/train/own")) == 1
    assert "CC0\tA maker" in (out / "CREDITS.tsv").read_text()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "holds other files" in run("corpus", tmp_path)
    assert "not a folder of audio" in run("corpus", tmp_path / "new", "--speech", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_cleaning_lowers_the_floor_and_keeps_the_speech():
    clean = np.concatenate([speech(), np.zeros(RATE, np.float32), speech()])
    given = in_noise(clean, 42)
    cleaned = clean_speech(given, RATE)
    assert abs(level_db(cleaned, clean)) < 0.1
    quietest = [
        np.sort(x[: len(x) // 1600 * 1600].reshape(-1, 1600).std(axis=1))[:5] for x in (cleaned, given)
    ]
    assert level_db(*quietest) < -15
    assert clean_speech((30 * clean).clip(-1, 1), RATE) is None
    assert is_whole_band(bright_speech(), 48000) and not is_whole_band(speech(48000), 48000)


def test_cleaning_removes_a_click_and_a_breath_between_sentences():
    level, pause = speech().std(), np.zeros(3 * RATE, np.float32)
    pause[RATE : RATE + 160], pause[3 * RATE // 2 : 2 * RATE] = (
        3 * level * noise(160),
        level / 20 * noise(RATE // 2),
    )
    cleaned = clean_speech(in_noise(np.concatenate([speech(), pause, speech()]), 60), RATE)
    middle = len(cleaned) // 2
    assert level_db(cleaned[middle - RATE : middle + RATE], pause) < -40
    assert np.square(cleaned).sum() == pytest.approx(2 * np.square(speech()).sum(), rel=0.02)


def test_every_source_is_pinned_and_credited():
    rows = collections()
    assert len({row.name for row in rows}) == len(rows) > 10
    for row in rows:
        assert row.kind in JOINED_SECONDS and row.licence and row.credit
        assert re.fullmatch({"git": "[0-9a-f]{40}", "debian": r"\d\S+"}[row.route], row.version)
        assert not re.fullmatch(row.files, "README.md")
