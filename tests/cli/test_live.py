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

from rtmask.files.reading import read_audio
from rtmask.live.virtual_mic import virtual_microphone
from tests import signals
from tests.live.rooms import tone
from tests.live.server import HOLDING, PATIENCE_SECONDS, RTMASK, PipeWire, patched, wait_until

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


@pytest.mark.parametrize("lost", ["microphone", "server"])
def test_a_lost_device_ends_it_with_one_line_and_keeps_the_recording(any_server, lost):
    server = any_server
    live = server.start(*LIVE, "--record", "heard.flac").wait_for("Masking")
    wait_until(lambda: (server.folder / "heard.unfinished.wav").stat().st_size > 1000)
    server.process.kill() if lost == "server" else server.unplug(lost)
    assert live.finish() == 1
    assert re.fullmatch(r"rtmask: the \w+ device .* went away.*heard.flac", live.text.splitlines()[-1])
    assert lost == "server" or "Microphone" in live.text.splitlines()[-1]
    assert "ALSA" not in live.text and soundfile.info(server.folder / "heard.flac").frames


def beside_loudspeakers(server, program=RTMASK):
    """`live`, once a tone reaches the headphones, and a recording of where the server would send it next."""
    server.plug("speakers", properties="sink_properties=priority.session=9000")
    server.choose("sink", "headphones")
    headphones, speakers = server.listen(), server.listen("speakers.monitor")
    live = server.start(*LIVE, "--max-attenuation", 0, program=program).wait_for("Masking")
    server.speak(tone(PATIENCE_SECONDS, 0.1))
    wait_until(lambda: np.abs(headphones()).max() > 0.05)
    return live, speakers


def test_it_stops_when_the_headphones_go_and_pipewire_plays_nothing_on_the_loudspeakers(any_server):
    live, speakers = beside_loudspeakers(any_server)
    any_server.unplug("headphones")
    assert live.finish() == 1 and re.search(r"\(Headphones\)' went away.*\n$", live.text)
    assert not (isinstance(any_server, PipeWire) and speakers().any())


def test_it_stops_when_the_server_switches_to_the_loudspeakers(server):
    live, _ = beside_loudspeakers(server)
    server.choose("sink", "speakers")
    assert live.finish() == 1 and "switched to" in live.text


def test_a_stream_that_dies_is_opened_again_and_plays_on(server):
    dying = """
import os
from rtmask.live.devices import Port
runs = Port.runs
def runs_until_told(port, seconds):
    if port.device.kind == "output" and os.path.exists("die"):
        port._stream.abort()
        os.remove("die")
    return runs(port, seconds)
Port.runs = runs_until_told
"""
    live, _ = beside_loudspeakers(server, patched(dying))
    first = server.pactl("list", "short", "sink-inputs").split()[0]
    (server.folder / "die").touch()
    wait_until(lambda: server.pactl("list", "short", "sink-inputs").split()[0] != first)
    headphones = server.listen()
    wait_until(lambda: (np.abs(headphones()) > 0.05).sum() > 8000)
    assert live.finish(signal.SIGINT) == 0


def test_the_hint_about_zeros_is_taken_back_when_sound_comes(server):
    live = server.start(*LIVE).wait_for("only zeros")
    server.speak(NOISY)
    assert live.wait_for("sound now").finish(signal.SIGINT) == 0 and live.text.count("only zeros") == 1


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
    kept = target if fate == "frozen server" else take
    assert fate == "kill" or (status == 1 and live.text.endswith(f"The recording is in {kept.name}\n"))
    assert len(read_audio(kept)[0]) > 16000 and not list(server.folder.glob(".*.part"))
    assert fate != "clash" or target.read_text() == "mine"


def test_the_virtual_microphone_appears_when_ready_carries_the_voice_and_is_removed_after_a_crash(any_server):
    slow_to_compile = """
import os, time, rtmask.live.microphone as microphone
engine = microphone.Engine
def compiling(*arguments):
    print("Compiling", flush=True)
    while not os.path.exists("compiled"):
        time.sleep(0.02)
    return engine(*arguments)
microphone.Engine = compiling
"""
    server, before = any_server, any_server.names("sources")
    crashing = server.start(*LIVE, "--virtual-mic", program=patched(slow_to_compile)).wait_for("Compiling")
    assert "rtmask_mic" not in server.names("sources")
    (server.folder / "compiled").touch()
    crashing.wait_for("choose").finish(signal.SIGKILL)
    server.choose("source", "rtmask_mic")

    # The virtual microphone becomes the default as it appears. PipeWire must not make it hear itself.
    unmoved = patched("import pulsectl; pulsectl.Pulse.source_output_move = None")
    program = unmoved if isinstance(server, PipeWire) else RTMASK
    live = server.start(*LIVE, "--virtual-mic", program=program).wait_for("choose")
    wait_until(lambda: sorted(server.names("sources")) == sorted([*before, "rtmask.monitor", "rtmask_mic"]))
    second = server.start("live", "--virtual-mic")
    assert second.finish() == 1 and "another" in second.text
    if not isinstance(
        server, PipeWire
    ):  # A desktop's settings move every stream to the device that is picked.
        stream = server.pactl("list", "short", "sink-inputs").split()[0]
        server.pactl("move-sink-input", stream, "headphones")
        sink = server.pactl("list", "short", "sinks").splitlines()[-1].split()[0]
        wait_until(lambda: server.pactl("list", "short", "sink-inputs").split()[1] == sink)

    call, headphones = server.listen("rtmask_mic"), server.listen()
    server.speak(NOISY).wait()
    heard = call()[:, 0]
    assert live.finish(signal.SIGTERM) == 0
    wait_until(lambda: server.names("sources") == before)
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
