"""`live` through real PortAudio. Buffers are long and checks are of levels: a busy machine drops blocks."""

import contextlib
import os
import re
import signal
import sys
import threading

import numpy as np
import pytest
import soundfile

from rtmask.live.virtual_mic import virtual_microphone
from tests import signals
from tests.live.server import HOLDING, RTMASK, patched, wait_until

LIVE = "live", "--buffer-ms", 200
NOISY = signals.in_noise(signals.speech(), 10)[:64000]


def noise_and_speech_db(audio):
    """The levels of the quiet and of the loud 20 ms frames. Frames with a gap in them are left out."""
    frames = audio[: len(audio) // 320 * 320].reshape(-1, 320)
    return np.percentile(
        10 * np.log10((frames[(frames != 0).mean(axis=1) > 0.5] ** 2).mean(axis=1)), [10, 95]
    )


def assert_masked(heard):
    noise_db, speech_db = noise_and_speech_db(heard) - noise_and_speech_db(NOISY)
    assert noise_db < -8 and abs(speech_db) < 4


def sources(server):
    return [line.split()[1] for line in server.pactl("list", "short", "sources").splitlines()]


def test_speech_reaches_both_ears_masked_and_ctrl_c_leaves_the_recording(server):
    headphones = server.listen(channels=2)
    live = server.start(
        *LIVE, "--input", "MICRO", "--output", "head", "--record", "heard.wav", program=HOLDING
    )
    live.wait_for("Masking")
    server.speak(NOISY).wait()
    assert live.finish(signal.SIGINT) == 0
    assert "microphone (Microphone)" in live.text and "headphones (Headphones)" in live.text
    assert "\x1b" not in live.text and "Traceback" not in live.text
    left, right = headphones().T
    assert np.array_equal(left, right)
    assert_masked(left)
    recorded, rate = soundfile.read(server.folder / "heard.wav")
    assert len(recorded) / rate == pytest.approx(float(re.search(r"after (\S+) s", live.text)[1]), abs=0.06)
    assert 10 * np.log10(np.sum(recorded**2) / rate / (np.sum(left**2) / 16000)) == pytest.approx(0, abs=3)


def test_a_silent_microphone_gets_a_hint_and_streams_that_die_on_opening_are_restarted(server):
    dying = """
import sounddevice
start, deaths = sounddevice._StreamBase.start, iter([True, False, True, True])
sounddevice._StreamBase.start = lambda stream: (start(stream), next(deaths, False) and stream.abort())
"""
    live = server.start(*LIVE, "--duration", 3, "--rate", 16000, "--record", "r.flac", program=patched(dying))
    assert live.finish() == 0 and "only zeros" in live.text
    assert soundfile.info(server.folder / "r.flac").frames == 48000


def test_a_howl_is_muted_with_a_message(server):
    server.loop_back()
    headphones = server.listen()
    live = server.start("live", "--buffer-ms", 64, "--gain", 12, "--ceiling", -6, "--rate", 16000)
    live.wait_for("Masking")
    server.speak(np.tile(NOISY, 30))
    live.wait_for("howls")
    wait_until(lambda: not headphones()[-16000:].any())
    assert live.process.poll() is None and 0.3 < np.abs(headphones()).max() <= 10 ** (-6 / 20) + 1e-6


@pytest.mark.parametrize("lost", ["headphones", "microphone", "server"])
def test_a_lost_device_ends_it_with_one_line_and_keeps_the_recording(server, lost):
    live = server.start(*LIVE, "--record", "heard.wav").wait_for("Masking")
    wait_until(lambda: soundfile.info(server.folder / "heard.unfinished.wav").frames)
    server.process.kill() if lost == "server" else server.unplug(lost)
    assert live.finish() == 1
    assert re.fullmatch(r"rtmask: the \w+ device .* went away.*", live.text.splitlines()[-1])
    assert lost == "server" or lost.capitalize() in live.text.splitlines()[-1]
    assert "ALSA" not in live.text and soundfile.info(server.folder / "heard.wav").samplerate == 44100


@pytest.mark.parametrize("fate", ["kill", "frozen server", "clash"])
def test_a_take_survives(server, fate):
    impatient = patched("import rtmask.cli.listening as it; it.CLOSING_SECONDS = 1")
    take, target = server.folder / "talk.unfinished.wav", server.folder / "talk.m4a"
    program = impatient if fate == "frozen server" else RTMASK
    live = server.start(*LIVE, "--rate", 16000, "--record", target.name, program=program).wait_for("Masking")
    wait_until(lambda: take.stat().st_size > 40_000)
    if fate == "frozen server":
        server.process.send_signal(signal.SIGSTOP)
    if fate == "clash":
        target.write_text("mine")
    status = live.finish(signal.SIGKILL if fate == "kill" else signal.SIGTERM)
    assert fate == "kill" or (status == 1 and live.text.endswith(f"The recording is in {take.name}\n"))
    assert len(soundfile.read(take)[0]) > 16000 and not list(server.folder.glob(".*.part"))
    assert target.read_text() == "mine" if fate == "clash" else not target.exists()


def test_the_virtual_microphone_carries_the_voice_and_is_removed_even_after_a_crash(server):
    before = sources(server)
    server.start(*LIVE, "--virtual-mic").wait_for("choose").finish(signal.SIGKILL)
    assert "rtmask_mic" in sources(server)
    server.pactl("set-default-source", "rtmask_mic")

    live = server.start(*LIVE, "--virtual-mic").wait_for("choose")
    assert sources(server) == [*before, "rtmask.monitor", "rtmask_mic"]
    second = server.start("live", "--virtual-mic")
    assert second.finish() == 1 and "another" in second.text
    # A desktop's settings move every stream to the device that the user picks.
    stream = server.pactl("list", "short", "sink-inputs").split()[0]
    server.pactl("move-sink-input", stream, "headphones")
    sink = server.pactl("list", "short", "sinks").splitlines()[-1].split()[0]
    wait_until(lambda: server.pactl("list", "short", "sink-inputs").split()[1] == sink)

    call, headphones = server.listen("rtmask_mic"), server.listen()
    server.speak(NOISY).wait()
    heard = call()[:, 0]
    assert live.finish(signal.SIGTERM) == 0 and sources(server) == before
    assert_masked(heard)
    assert not headphones().any()


@pytest.mark.parametrize(("platform", "driver"), [("darwin", "BlackHole"), ("win32", "VB-CABLE")])
def test_other_systems_are_told_which_driver_to_use(monkeypatch, platform, driver):
    with monkeypatch.context() as patch, pytest.raises(OSError, match=driver):
        patch.setattr(sys, "platform", platform)
        virtual_microphone().__enter__()


def test_the_screen_obeys_its_keys_and_restores_the_terminal(server):
    import termios

    terminal, far_end = os.openpty()
    server.callback(os.close, terminal)
    modes, shown = termios.tcgetattr(terminal), bytearray()

    def read():
        with contextlib.suppress(OSError):
            while text := os.read(terminal, 65536):
                shown.extend(text)

    def showing(pattern):
        return re.search(pattern, re.sub(r"\x1b\[[\d;?]*\w", "", shown[-20000:].decode(errors="ignore")))

    env = server.env | {"TERM": "xterm", "PYTHONUTF8": "1", "COLUMNS": "80", "LINES": "24"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), far_end)
    live = server.spawn("setsid", "--ctty", *RTMASK, *LIVE, "--max-attenuation", 20, env=env, **streams)
    os.close(far_end)
    threading.Thread(target=read, daemon=True).start()
    wait_until(lambda: showing(r"delay 32 ms.*CPU.*dropouts") or live.poll() is not None)
    server.speak(np.tile(NOISY, 30))
    wait_until(lambda: showing(r"kHz│.*█") and showing(r"out .*━.* -\d+ dB") and showing(r"speech .* \d+ %"))
    os.write(terminal, b"\x1b[A\x1b[Dbs")
    wait_until(lambda: showing(r"volume \+2 dB.*attenuation 18 dB.*bypass ON") and showing("mask binary"))
    assert termios.tcgetattr(terminal) != modes
    os.write(terminal, b"q")
    wait_until(lambda: showing("Stopped after"))
    assert live.wait() == 0 and termios.tcgetattr(terminal) == modes


def test_devices_are_listed_and_a_wrong_name_gets_the_choices(server):
    listing, wrong = server.start("devices"), server.start("live", "--input", "headphones")
    assert listing.finish() == 0
    inputs, outputs = listing.text.split("Outputs")
    assert "microphone" in inputs and "headphones" not in inputs and "headphones" in outputs
    assert wrong.finish() == 1 and re.search(
        r"no input device matches 'headphones'.*\d \(microphone\)", wrong.text
    )
