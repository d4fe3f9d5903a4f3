"""`play` and `demo`, through real PortAudio and without it."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import rtmask
from rtmask.files.demo import noisy_sample
from tests import signals
from tests.live.rooms import tone
from tests.live.server import patched

WITHOUT_PORTAUDIO = patched("import ctypes.util; ctypes.util.find_library = lambda name: None")


def test_a_file_longer_than_the_ring_is_played_whole_and_masked(server):
    noisy, headphones = signals.noisy(5), server.listen(channels=2)
    soundfile.write(server.folder / "in.wav", noisy, 16000, "FLOAT")
    play = server.start("play", "in.wav", "--record", "heard.wav", "--buffer-ms", 200)
    assert play.finish() == 0 and "(Headphones), 16000 Hz" in play.text
    recorded, expected = soundfile.read(server.folder / "heard.wav")[0], rtmask.enhance(noisy, 16000)
    assert len(recorded) == 512 + len(noisy)
    np.testing.assert_allclose(recorded[1512:], expected[1000:], atol=2**-15)
    left, right = headphones().T
    assert np.array_equal(left, right) and signals.level_db(left, expected) == pytest.approx(0, abs=3)


def test_a_rate_and_channels_that_the_device_refuses_are_converted(server):
    only_48k_stereo = """
from rtmask.live.devices import Device
Device.accepts = lambda device, rate, channels: rate == 48000 and channels <= 2
"""
    centre_only = tone(0.5, rate=22050)[:, None] * np.eye(6)[2]
    soundfile.write(server.folder / "in.flac", centre_only, 22050)
    arguments = "play", "in.flac", "--record", "heard.wav", "--max-attenuation", 0
    assert server.start(*arguments, program=patched(only_48k_stereo)).finish() == 0
    recorded, rate = soundfile.read(server.folder / "heard.wav")
    assert (rate, recorded.shape) == (48000, (1536 + 24000, 2))
    assert np.corrcoef([tone(0.5, rate=48000), *recorded[1536:].T]).min() > 0.98


def test_the_centre_of_surround_sound_reaches_both_ears(server):
    centre_only, headphones = tone(1)[:, None] * np.eye(6)[2], server.listen(channels=2)
    soundfile.write(server.folder / "in.flac", centre_only, 16000)
    assert server.start("play", "in.flac", "--record", "heard.wav", "--max-attenuation", 0).finish() == 0
    left, right = headphones().T
    assert left.max() > 0.02 and np.array_equal(left, right)
    assert list(soundfile.read(server.folder / "heard.wav")[0].any(axis=0)) == list(centre_only.any(axis=0))


def test_an_empty_file_ends_and_no_file_is_recorded_over(server):
    soundfile.write(server.folder / "in.wav", np.zeros(0), 8000)
    (server.folder / "mine.wav").write_text("mine")
    extras = (), ("--record", "mine.wav"), ("--record", "in.wav", "--force")
    empty, existing, itself = (server.start("play", "in.wav", *extra) for extra in extras)
    assert (empty.finish(), existing.finish(), itself.finish()) == (0, 1, 1)
    assert "--force" in existing.text and "file to be played" in itself.text
    assert (server.folder / "mine.wav").read_text() == "mine" and not soundfile.info(
        server.folder / "in.wav"
    ).frames


def test_the_demo_plays_before_and_after_and_stops_on_ctrl_c(server):
    shortened = """
import rtmask.files.demo as demo
noisy, rate = demo.noisy_sample()
demo.noisy_sample = lambda: (noisy[: 2 * rate], rate)
"""
    headphones = server.listen()
    demo = server.start("demo", program=patched(shortened)).wait_for("After")
    assert demo.finish() == 0 and not list(server.folder.glob("*.wav"))
    noisy = noisy_sample()[0][:32000]
    both = np.concatenate([noisy, rtmask.enhance(noisy, 16000)])
    assert signals.level_db(headphones(), both) == pytest.approx(0, abs=2)
    stopped = server.start("demo").wait_for("Before")
    assert stopped.finish(signal.SIGINT) == 130 and "Traceback" not in stopped.text


def test_the_demo_ends_when_the_sound_server_dies(any_server):
    demo = any_server.start("demo").wait_for("Before")
    any_server.process.kill()
    status = demo.finish()
    assert "went away" in demo.text and "Traceback" not in demo.text
    assert status == (0 if "Wrote" in demo.text else 1)  # PortAudio may be stuck for good.


def run_without_portaudio(folder, *arguments):
    return subprocess.run([*WITHOUT_PORTAUDIO, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does sounddevice come without PortAudio")
def test_without_portaudio_live_says_what_to_install_and_the_demo_writes_new_files(tmp_path):
    live = run_without_portaudio(tmp_path, "live")
    assert (
        live.returncode == 1 and "apt install libportaudio2" in live.stderr and live.stderr.count("\n") == 1
    )

    (tmp_path / "rtmask-demo-after.wav").write_text("mine")
    assert run_without_portaudio(tmp_path, "demo").returncode == 0
    before, after = (
        soundfile.read(tmp_path / f"rtmask-demo-2-{name}.wav")[0] for name in ("before", "after")
    )
    assert (tmp_path / "rtmask-demo-after.wav").read_text() == "mine"
    assert signals.level_db(after - signals.speech(), before - signals.speech()) < -4
