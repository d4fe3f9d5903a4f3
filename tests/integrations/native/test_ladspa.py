import ctypes
import errno
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

import rtmask
from rtmask.integrations.native.ladspa import attenuation_hint
from tests.integrations.native.desktop import Desktop, lag_samples
from tests.integrations.native.hosts import Plugin, descriptor, need, run_manual, valgrind
from tests.signals import hiss, level_db, noisy, speech

RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000, 176400, 192000)


def streamed(audio, rate, **options):
    return rtmask.Stream(rate, audio.shape[1], **{"estimator": "net"} | options).process(audio)


def assert_same(found, wanted):
    assert found.shape == wanted.shape
    assert level_db(found - wanted, wanted) < -80


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


def test_the_sdk_reads_its_description(plugin, unusual_plugin):
    need("analyseplugin")
    text, unusual = (
        subprocess.check_output(["analyseplugin", path], text=True) for path in (plugin, unusual_plugin)
    )
    assert re.findall(r'Label: "(.*)"', text) == ["rtmask_mono", "rtmask_stereo"]
    assert text.count("Hard Real-Time") == text.count('"latency" output, control') == 2
    assert '"Attenuation (dB)" input, control, 0 to 80, default 40\n' in text
    assert '"Attenuation (dB)" input, control, 0 to 52, default 13\n' in unusual
    assert '"Bypass" input, control, toggled, default 0\n' in text
    assert "ERROR" not in text
    numbers = set(map(int, re.findall(r"ID: (\d+)", text + unusual)))
    assert len(numbers) == 4 and max(numbers) < 0x1000000
    assert descriptor(plugin, 2) is descriptor(plugin, 2**64 - 1) is None


@pytest.mark.parametrize(("asked", "default"), [(0, 0), (0.5, 0.5), (39, 39), (40, 40), (np.inf, 200)])
def test_the_hints_state_any_default(asked, default):
    hints, lower, upper = attenuation_hint(asked)
    assert {0x200: 0, 0x80: 0.25, 0xC0: 0.5}[hints & 0x3C0] * upper == default
    assert lower == 0 < upper


@pytest.mark.parametrize("channels", [1, 2])
def test_instances_at_every_rate_take_turns_with_blocks_of_any_size(plugin, channels):
    random = np.random.default_rng(0)
    instances = {rate: Plugin(plugin, rate, channels) for rate in RATES}
    streams = {rate: rtmask.Stream(rate, channels, estimator="net") for rate in RATES}
    blocks, outputs = {}, {rate: [] for rate in RATES}
    for rate in RATES:
        cuts = np.sort([0, 1, 2, *random.integers(0, rate // 2, 20)])
        blocks[rate] = np.split(noisy(1, rate, channels), cuts)
        assert instances[rate].controls[2] == streams[rate].delay  # Before any run.
    for turn in range(24):
        for rate in RATES:
            outputs[rate].append(instances[rate].process(blocks[rate][turn]))
    for rate in RATES:
        assert_same(np.concatenate(outputs[rate]), streams[rate].process(np.concatenate(blocks[rate])))
        assert instances[rate].controls[3] == pytest.approx(streams[rate].speech_probability, abs=1e-4)


def test_it_takes_the_masking_options(unusual_plugin, unusual_options):
    audio = noisy(2, 44100, 2)
    assert_same(Plugin(unusual_plugin, 44100, 2).process(audio), streamed(audio, 44100, **unusual_options))


@pytest.mark.parametrize("rate", [0, 7999, 37800, 384000, 2**32 + 48000])
def test_other_rates_are_refused(plugin, rate):
    kind = descriptor(plugin, 0)
    ctypes.set_errno(0)
    assert kind.instantiate(ctypes.addressof(kind), rate) is None
    assert ctypes.get_errno() == errno.EINVAL


def test_ffmpeg_survives_a_refused_rate(plugin):
    need("ffmpeg")
    command = f"ffmpeg -f lavfi -i sine=r=37800:d=1 -af ladspa=f=./{plugin.name}:p=rtmask_mono -f null -"
    done = subprocess.run(command.split(), cwd=plugin.parent, capture_output=True, text=True, input="")
    assert done.returncode > 0 and "Could not instantiate" in done.stderr


def test_controls_act_as_a_streams_do(plugin):
    instance, stream = Plugin(plugin, 16000), rtmask.Stream(16000, estimator="net")
    settings = [
        (12, 0, 12),
        (30, 1, 30),
        (30, -1, 30),
        (np.nan, np.nan, None),
        (0, 0, 0),
        (-5, 0, None),
        (np.inf, 0, np.inf),
    ]
    for block, (attenuation, bypass, meant) in zip(
        np.split(noisy(3.5, channels=1), 7), settings, strict=True
    ):
        instance.controls[:2] = attenuation, bypass
        stream.max_attenuation, stream.bypass = meant, bypass > 0
        assert_same(instance.process(block), stream.process(block))


def test_activate_forgets_the_audio_and_keeps_the_controls(plugin):
    instance, audio = Plugin(plugin, 16000, 2, (12, 0, 0, 0)), noisy(1.01, channels=2)
    first = instance.process(audio)
    instance.kind.activate(instance.handle)
    assert np.array_equal(instance.process(audio), first)


def test_ports_may_be_unconnected(plugin):
    instance, audio = Plugin(plugin, 16000), noisy(1, channels=1)
    for port in (0, 1, 2, 3, 99):
        instance.kind.connect_port(instance.handle, port, None)
    instance.kind.run(instance.handle, 999)  # With no audio either.
    assert_same(instance.process(audio), streamed(audio, 16000))


def test_samples_that_are_not_sound_count_as_zero(plugin):
    zeroed = noisy(1, channels=2)
    zeroed[4000:8000:800] = 0
    spoilt = zeroed.copy()
    spoilt[4000:8000:800] = np.array([np.nan, np.inf, -np.inf, 1e-42, 3e38])[:, None]
    assert_same(Plugin(plugin, 16000, 2).process(spoilt), streamed(zeroed, 16000))


def test_it_needs_only_libc_and_libm_and_nothing_that_waits(plugin, library_folder):
    for path in (plugin, library_folder / "librtmask.so"):
        dynamic = subprocess.check_output(["readelf", "-d", path], text=True)
        assert set(re.findall(r"NEEDED.*\[(\w+)", dynamic)) == {"libc", "libm"}
        assert "NOW" in dynamic and "TEXTREL" not in dynamic
        names = re.findall(r" U (\w+)", subprocess.check_output(["nm", "-D", path], text=True))
        allowed = (
            r"aligned_alloc|calloc|free|__errno_location|mem(set|cpy|move)|(exp2?|log(2|10)?|pow|tanh)f?"
        )
        assert [name for name in names if not re.fullmatch(allowed, name)] == []


def test_the_first_run_waits_for_no_page_of_its_tables(plugin, tmp_path):
    instance = Plugin(shutil.copy(plugin, tmp_path), 48000)
    audio = noisy(1, 48000)
    instance.connect(4, [audio, audio])
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    instance.kind.run(instance.handle, len(audio))
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before <= 8  # Its code, and Python's.


@pytest.mark.parametrize(("label", "block"), [("mono", 1), ("mono", 441), ("stereo", 5000)])
def test_ffmpeg_and_sox_give_what_a_stream_gives(plugin, tmp_path, label, block):
    need("ffmpeg", "sox")
    audio = noisy(1, 48000, 2) / 2
    soundfile.write(tmp_path / "in.wav", audio, 48000, "FLOAT")
    groups = [audio] if label == "stereo" else np.hsplit(audio, 2)
    wanted = np.hstack([streamed(group, 48000, max_attenuation=25) for group in groups])
    chain = f"asetnsamples={block}:p=0,ladspa=f=./{plugin.name}:p=rtmask_{label}:c=c0=25"
    ffmpeg = ["ffmpeg", "-i", tmp_path / "in.wav", "-af", chain, "-c:a", "pcm_f32le", tmp_path / "ffmpeg.wav"]
    effect = ["ladspa", "-r", plugin, f"rtmask_{label}", "25"]
    sox = ["sox", f"--buffer={max(2 * block, 32)}", tmp_path / "in.wav", tmp_path / "sox.wav", *effect]
    for command in (ffmpeg, sox):
        subprocess.run(command, check=True, cwd=plugin.parent, stdin=subprocess.DEVNULL)
        assert_same(read(tmp_path / f"{command[0]}.wav"), wanted)


def test_the_manuals_commands_take_the_delay_out(plugin, tmp_path):
    need("ffmpeg", "sox")
    shutil.copy(plugin, tmp_path)
    soundfile.write(tmp_path / "noisy.wav", noisy(2, 44100, 2) / 2, 44100)
    wanted = np.stack(
        [rtmask.enhance(side, 44100, estimator="net") for side in read(tmp_path / "noisy.wav").T], 1
    )
    run_manual("ffmpeg", tmp_path)
    for name in ("ffmpeg.wav", "sox.wav"):  # Their 16 bits are rounded, and SoX's are dithered.
        np.testing.assert_allclose(read(tmp_path / name), wanted, rtol=0, atol=2 / 32768)


def test_it_is_clean_under_valgrind(unusual_plugin, tmp_path):
    need("sox")
    soundfile.write(tmp_path / "in.wav", noisy(1, 22050, 2) / 2, 22050)
    effects = "ladspa", unusual_plugin, "rtmask_stereo", "ladspa", "-r", unusual_plugin, "rtmask_mono"
    valgrind("sox", "--single-threaded", tmp_path / "in.wav", tmp_path / "out.wav", *effects)
    assert read(tmp_path / "out.wav").std() > 0.001


def test_the_pipewire_recipe_gives_a_cleaned_microphone():
    need("pipewire", "pipewire-pulse", "wireplumber", "pw-record", "pw-link", "pactl", "pacat")
    rate = 48000
    audio = np.concatenate([np.zeros(2 * rate), speech(rate)[: 3 * rate] / 2]) + hiss(5 * rate, level=0.01)
    with Desktop(rate) as desktop:
        desktop.choose("source", "rtmask")  # As users will. It must not then read itself.
        raw, cleaned = desktop.record_both(audio)
        links = subprocess.check_output(["pw-link", "-l"], env=desktop.env, text=True)
    start, lag = np.flatnonzero(raw)[0], lag_samples(raw, cleaned)
    noise, voice = slice(start + rate // 2, start + rate), slice(start + 2 * rate, start + 4 * rate)
    assert lag == 1536, links
    assert level_db(cleaned[noise], raw[noise]) < -20
    assert abs(level_db(cleaned[lag:][voice], raw[voice])) < 2
