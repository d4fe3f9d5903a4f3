import contextlib
import stat
import sys
import wave

import numpy as np
import pytest

from rtmask.files.reading import read_audio
from rtmask.files.source import AudioInfo
from rtmask.live.take import Take
from tests import signals

INFO = AudioInfo(48000, 1)
SOUND = (np.round(signals.noisy(1, 48000).reshape(-1, 1) * 2**15) / 2**15).astype(np.float32)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@contextlib.contextmanager
def room_for(size_bytes):
    """Writes are cut short and then refused, as on a full disk."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".opus", ".ogg"])
def test_it_is_a_whole_wav_after_every_block_and_then_the_format_that_was_asked_for(tmp_path, suffix):
    with Take(target := tmp_path / f"talk{suffix}", INFO) as take:
        for count, block in enumerate(np.split(SOUND, 4), 1):
            take.write(block)
            assert names(tmp_path) == ["talk.unfinished.wav"]
            with wave.open(str(take.path)) as so_far:
                assert so_far.getnframes() == count * len(block)
    saved = read_audio(target)[0]
    assert names(tmp_path) == [target.name] and len(saved) == pytest.approx(len(SOUND), abs=1024)
    assert np.corrcoef(saved[: len(SOUND), 0], SOUND[:, 0])[0, 1] > 0.9
    assert suffix not in (".wav", ".flac") or np.array_equal(saved, SOUND)


@pytest.mark.parametrize("name", ["talk.wav", "talk.flac"])
def test_neither_an_older_take_nor_a_file_that_took_the_name_is_replaced(tmp_path, name):
    older, target = tmp_path / "talk.unfinished.wav", tmp_path / name
    older.write_text("older")
    with pytest.raises(OSError, match=r"is in .*talk\.unfinished-2\.wav"), Take(target, INFO) as take:
        take.write(SOUND)
        target.write_text("mine")
    assert (older.read_text(), target.read_text()) == ("older", "mine")
    assert np.array_equal(read_audio(take.path)[0], SOUND)


@posix
@pytest.mark.parametrize(("name", "kept"), [("a.wav", "a.wav"), ("a.flac", "a.unfinished.wav")])
def test_a_full_disk_keeps_every_block_that_fitted(tmp_path, name, kept):
    with contextlib.ExitStack() as disk, pytest.raises(OSError, match=f"cannot go on.* is in .*{kept}"):  # noqa: SIM117
        with Take(tmp_path / name, INFO) as take:
            take.write(SOUND)
            with room_for(take.path.stat().st_size + 1001), pytest.raises(OSError) as full:
                take.write(SOUND)
            disk.enter_context(room_for(1000))
            raise full.value
    assert names(tmp_path) == [kept] and np.array_equal(read_audio(tmp_path / kept)[0], SOUND)


@posix
def test_a_private_file_stays_private_and_is_replaced_only_by_a_take_that_began(tmp_path):
    (target := tmp_path / "talk.wav").write_text("mine")
    target.chmod(0o600)
    with pytest.raises(OSError, match=r"^no device$"), Take(target, INFO, force=True):
        raise OSError("no device")
    assert names(tmp_path) == ["talk.wav"] and target.read_text() == "mine"
    with Take(target, INFO, force=True) as take:
        take.write(SOUND)
        assert stat.S_IMODE(take.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(target.stat().st_mode) == 0o600 and np.array_equal(read_audio(target)[0], SOUND)


@posix
def test_a_take_whose_file_was_deleted_meanwhile_is_still_saved(tmp_path):
    with Take(target := tmp_path / f"{'ü' * 125}.wav", INFO) as take:
        take.write(SOUND)
        take.path.unlink()
    assert np.array_equal(read_audio(target)[0], SOUND)


@pytest.mark.parametrize("name", ["talk.xyz", "talk.mp3", "nowhere/talk.wav"])
def test_what_could_not_be_saved_is_refused_at_the_start(tmp_path, name):
    with pytest.raises((ValueError, OSError), match="cannot write"):
        Take(tmp_path / name, AudioInfo(96000, 1))
    assert not names(tmp_path)
