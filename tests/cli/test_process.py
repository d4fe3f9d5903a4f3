import errno
import os
import shlex
import signal
import subprocess
import sys
import time
import tracemalloc
import types
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtmask import enhance
from rtmask.cli import main
from rtmask.estimators import NAMES
from rtmask.files import ledger
from rtmask.files.pcm import is_file
from tests.files.files import ffmpeg, needs_tools, tones, write_wav

COMMAND = [sys.executable, "-m", "rtmask", "process"]
_set_handler = signal.signal
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, signals and a shell")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command here, in a scratch folder. Returns whether it succeeded, and its messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    write_wav(Path("in.wav"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rtmask", "process", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return not ending.value.code, capfd.readouterr().err + str(ending.value.code)

    return run


def pcm(path):
    return soundfile.read(path, dtype="int16")[0]


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ledger.NAME)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@pytest.mark.parametrize("estimator", NAMES)
def test_a_file_equals_enhance(run, estimator):
    write_wav(Path("long.wav"), tones(2, 44100, 2), 44100)  # More than one block.
    assert run("long.wav", "out.FLAC", "--estimator", estimator, "--lookahead", "1")[0]
    expected = enhance(pcm("long.wav"), 44100, estimator=estimator, lookahead=1)
    np.testing.assert_array_equal(pcm("out.FLAC"), expected)


def test_a_file_goes_into_a_folder_under_its_own_name(run):
    assert run("in.wav", "new/")[0] and run("in.wav", "new", "--format", "flac")[0]
    assert files_in("new") == ["in.flac", "in.wav"]


def test_raw_files(run):
    tones().astype("<f4").tofile("in.raw")
    assert run("in.raw", "out.raw", "--rate", "16000", "--channels", "1", "--encoding", "f32")[0]
    np.testing.assert_array_equal(np.fromfile("out.raw", "<f4"), enhance(tones()[:, 0].astype("f4"), 16000))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("missing.wav out.wav", "cannot read missing.wav"),
        ("in.wav out.txt", "end its name in"),
        ("in.wav slow.wav", "--force"),
        ("slow.wav out.wav", "slow.wav: rate must be"),
        ("wide.wav out.wav", "wide.wav: channels must be"),
        ("in.wav out.wav --rate 8000", "describe raw PCM"),
        ("- out.wav --rate 8000", "both --rate and --channels"),
        ("- out.wav --rate 8000 --channels 1 --encoding s7", "--encoding must be"),
        ("in.wav out.wav --format flac", "suffix sets its format"),
        ("in.wav - --format mp3", "a pipe carries"),
        (". -", "cannot go to a pipe"),
        ("in.wav out.wav --track 0", "--track must be"),
        ("in.wav out.wav --track 2", "no sound track 2"),
        (". in.wav", "must be a folder"),
        (". out --model missing.npz", "missing.npz"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(run, arguments, complaint):
    write_wav(Path("slow.wav"), rate=4000)
    write_wav(Path("wide.wav"), np.zeros((9, 33)))
    succeeded, messages = run(*arguments.split())
    assert not succeeded and complaint in messages and "\n" not in messages
    assert sorted(map(str, Path().iterdir())) == ["in.wav", "slow.wav", "wide.wav"]


@posix
@pytest.mark.parametrize("alias", ["in.wav", "soft.wav", "hard.wav", "here/in.wav", "."])
def test_the_input_is_never_the_output(run, alias):
    before = Path("in.wav").read_bytes()
    Path("soft.wav").symlink_to("in.wav")
    Path("hard.wav").hardlink_to("in.wav")
    Path("here").symlink_to(".")
    succeeded, messages = run("in.wav", alias, "--force")
    assert not succeeded and "the input itself" in messages and Path("in.wav").read_bytes() == before


@posix
def test_a_link_stays_a_link(run):
    Path("real.wav").touch()
    Path("link.wav").symlink_to("real.wav")
    assert run("in.wav", "link.wav", "--force")[0]
    assert Path("link.wav").is_symlink() and len(pcm("real.wav")) == 4000


def test_memory_does_not_grow_with_length(run):
    def peak_bytes(repeats):
        write_wav(Path("long.wav"), np.tile(tones(), (repeats, 1)))
        tracemalloc.start()
        assert run("long.wav", "out.wav", "--force")[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert run("in.wav", "out.wav")[0]
    assert peak_bytes(300) < peak_bytes(30) + 500_000  # The longer one holds 9 MB more.


@needs_tools
def test_a_folder(run):
    for name in ("in/a.wav", "in/deep/er/[red]\u8a71.WAV", "in/.hidden.wav"):
        write_wav(Path(name))
    ffmpeg("-i", "in.wav", "in/b.flac", "in/old.wma")
    Path("in/notes.txt").write_text("not audio")
    Path("in/cut.wav").write_bytes(Path("in.wav").read_bytes()[:3000])
    succeeded, messages = run("in", "in/out", "--jobs", "3")
    assert not succeeded and "cut.wav is cut short" in messages and "4 masked, 1 failed" in messages
    assert files_in("in/out") == ["a.wav", "b.flac", "deep/er/[red]\u8a71.WAV", "old.wav"]
    np.testing.assert_array_equal(pcm("in/out/b.flac"), enhance(pcm("in.wav"), 16000))

    write_wav(Path("in/cut.wav"))
    finished = Path("in/out/a.wav").stat()
    succeeded, messages = run("in", "in/out")
    assert succeeded and "1 masked, 4 skipped" in messages
    assert Path("in/out/a.wav").stat().st_ino == finished.st_ino
    assert "5 masked" in run("in", "in/out", "--force")[1]


def test_an_output_older_than_its_input_is_not_called_finished(run):
    write_wav(Path("in/a.wav"))
    assert run("in", "out")[0]
    os.utime("out/a.wav", (1e9, 1e9))
    succeeded, messages = run("in", "out")
    assert not succeeded and "older than its input" in messages


def test_two_inputs_do_not_share_an_output(run):
    for name in ("a.wav", "a.aiff", "b.wav"):
        write_wav(Path("in", name))
    succeeded, messages = run("in", "out", "--format", "flac", "--force")
    assert not succeeded and messages.count("would both become") == 2 and files_in("out") == ["b.flac"]


def test_a_folder_never_overwrites_its_inputs(run):
    before = write_wav(Path("in/a.wav")).read_bytes()
    write_wav(Path("in/in/a.wav"), tones(0.1))
    assert "the input itself" in run("in", "in/../in", "--force")[1]
    assert "one of the inputs" in run("in", ".", "--force")[1]
    assert Path("in/a.wav").read_bytes() == before


@posix
def test_broken_links_and_blocked_folders_do_not_stop_the_rest(run):
    for name in ("in/a.wav", "in/sub/b.wav", "out/sub"):
        write_wav(Path(name))
    Path("in/gone.wav").symlink_to("nowhere")
    succeeded, messages = run("in", "out")
    assert not succeeded and "1 masked, 2 failed" in messages


@posix
@needs_tools
def test_between_ffmpeg_and_sox(run):
    before = "ffmpeg -v error -i in.wav -f wav - | sox -V1 -D -t wav - -b 24 -r 44100 -t wav - | tee sent.wav"
    line = f"{before} | {shlex.join(COMMAND)} - - | tee heard.wav | sox -V1 -t wav - out.wav"
    subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
    expected = enhance(soundfile.read("sent.wav")[0], 44100)
    np.testing.assert_allclose(soundfile.read("out.wav")[0], expected, atol=2**-23)
    assert len(ffmpeg("-i", "heard.wav", "-f", "s16le", "-")) == 2 * len(expected)


@posix
def test_a_closed_pipe_ends_it_quietly(run):
    assert run("in.wav", "compiled.wav")[0]
    line = f"{shlex.join(COMMAND)} - - --rate 16000 --channels 1 < /dev/zero | head -c 1000"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr, done.stdout) == (0, b"", bytes(1000))


def wait_for_a_part(child, folder, least_bytes):
    deadline = time.monotonic() + 120
    while not any(part.stat().st_size > least_bytes for part in Path(folder).glob(".*.part")):
        assert child.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_kill_leaves_the_old_output_and_no_half_file(run, name):
    Path("out.wav").write_bytes(b"old")
    arguments = ["-", "out.wav", "--force", "--rate", "16000", "--channels", "1"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: _set_handler(signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore it.
    ) as child:
        child.stdin.write(bytes(50_000))
        child.stdin.flush()
        wait_for_a_part(child, ".", 40_000)
        child.send_signal(getattr(signal, name))
        assert child.wait() != 0 and b"Traceback" not in child.stderr.read()
    assert Path("out.wav").read_bytes() == b"old"
    if name == "SIGKILL":  # It cannot be caught, so the next run clears up.
        assert len(files_in(".")) == 3 and run("in.wav", "out.wav", "--force")[0]
    assert files_in(".") == ["in.wav", "out.wav"]


@posix
def test_a_killed_folder_run_stops_at_once(run):
    header = write_wav(Path("in/long.wav")).read_bytes()[:40]
    with Path("in/long.wav").open("wb") as file:
        file.write(header + b"\xff" * 4)
        file.truncate(2**30)  # Nine hours that take no room.
    with subprocess.Popen([*COMMAND, "in", "out", "--format", "flac"]) as child:
        wait_for_a_part(child, "out", -1)
        child.terminate()
    assert child.returncode == 128 + signal.SIGTERM and files_in("out") == []


@posix
@needs_tools
def test_a_folder_accounts_for_every_file(run, monkeypatch):
    for name in ("in/a.wav", "in/.b.wav", "in/locked/c.wav"):
        write_wav(Path(name))
    Path("in/notes.txt").touch()
    Path("in/itself").symlink_to("itself")
    Path("in/up").symlink_to(".")
    films = {"d.avi": "d.avi", "e.mts": "e.mts", "f.flv": "f.flv", "g.wmv": "g.mkv", "h.mpg": "h.mkv"}
    inputs = ["-f", "lavfi", "-i", "testsrc=s=32x32:d=0.4", "-i", "in.wav"]
    ffmpeg(*inputs, *(word for name in films for word in ("-ar", 44100, f"in/{name}")), "-an", "in/mute.avi")
    listing = os.scandir

    def scandir(path):  # No mode keeps root out.
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return listing(path)

    monkeypatch.setattr(os, "scandir", scandir)
    succeeded, messages = run("in", "out")
    assert not succeeded and "6 masked, 2 failed, 4 skipped" in messages
    for line in ("hidden: in/.b.wav", "suffix: in/notes.txt", "no sound: in/mute.avi", "above: in/up"):
        assert line in messages
    assert "cannot read in/locked: Permission denied" in messages and "cannot read in/itself" in messages
    for original, output in films.items():
        assert (
            len(
                {
                    ffmpeg("-i", path, "-an", "-vsync", 0, "-f", "md5", "-")
                    for path in (f"in/{original}", f"out/{output}")
                }
            )
            == 1
        )


def test_outputs_made_another_way_are_not_passed_off_as_done(run):
    write_wav(Path("in/sub/a.wav"))
    assert run("in", "out")[0] and "1 skipped as already done" in run("in", "out", "--estimator", "spp")[1]
    for other in ("--estimator net", "--max-attenuation 6"):
        succeeded, messages = run("in", "out", *other.split())
        assert not succeeded and "made with other options" in messages
    assert run("in/sub", "out/sub", "--max-attenuation", "6", "--force")[0] and not run("in", "out")[0]
    assert run("in.wav", "out/sub/a.wav", "--force", "--format", "wav")[0]
    succeeded, messages = run("in", "out", "--max-attenuation", "6")
    assert succeeded and "unknown make" in messages and "already done" not in messages


@pytest.mark.skipif(os.name != "posix", reason="it imitates Windows")
def test_windows_pipes_and_nul(run, monkeypatch):
    def closed(*_, **__):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "isatty", lambda _: True)  # As NUL says.
    assert run("in.wav", os.devnull)[0]
    monkeypatch.setattr("rtmask.files.processing.stream_writer", closed)
    assert run("in.wav", "-") == (True, "None")
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as pipe, os.fdopen(write_end, "wb"):
        assert not is_file(types.SimpleNamespace(seekable=lambda: True, fileno=pipe.fileno))


@posix
def test_private_recordings_stay_private(run):
    write_wav(Path("in/private/deep/a.wav")).chmod(0o600)
    Path("in/private").chmod(0o700)
    assert run("in", "new/out")[0]
    assert (
        not (Path("new/out/private").stat().st_mode | Path("new/out/private/deep/a.wav").stat().st_mode)
        & 0o077
    )
