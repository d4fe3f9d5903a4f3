"""Sound follows its timestamps, and stays with its pictures."""

import json
import subprocess

import av
import numpy as np
import pytest
import soundfile

from rtmask.files.processing import process
from rtmask.files.source import AudioInfo
from rtmask.files.timeline import blocks_of
from rtmask.options import Options
from tests.files.files import ffmpeg, needs_tools, read, tones, write_wav

UNCHANGED = Options(max_attenuation=0)
RATE, FRAME = 16000, 320


def followed(samples, errors_seconds):
    """`samples` in frames whose timestamps are off by `errors_seconds`."""
    frames = []
    for number, piece in enumerate(samples.reshape(-1, 1, FRAME)):
        frames.append(frame := av.AudioFrame.from_ndarray(piece, "flt", "mono"))
        frame.sample_rate, frame.pts = RATE, round(1000 * (number * FRAME / RATE + errors_seconds[number]))
    return np.concatenate(list(blocks_of(iter(frames), AudioInfo(RATE, 1), 0.001)))[:, 0]


def test_jitter_changes_no_sample():
    random = np.random.default_rng(0)
    samples = random.uniform(-1, 1, 3000 * FRAME).astype("f4")
    np.testing.assert_array_equal(followed(samples, random.uniform(-0.025, 0.025, 3000)), samples)


@pytest.mark.parametrize("step_seconds", [0.012, 0.08, 30, -0.012, -0.25])
def test_a_step_is_filled_or_left_out(step_seconds):
    samples, at = np.linspace(0.1, 1, 200 * FRAME, dtype="f4"), 90 * FRAME
    step = round(step_seconds * RATE)
    expected = np.concatenate([samples[:at], np.zeros(max(step, 0)), samples[at + max(-step, 0) :]])
    np.testing.assert_array_equal(followed(samples, step_seconds * (np.arange(200) >= 90)), expected)


def test_a_clock_that_is_set_back_loses_no_sound():
    samples = np.linspace(0.1, 1, 200 * FRAME, dtype="f4")
    np.testing.assert_array_equal(followed(samples, -1.5 * (np.arange(200) >= 90)), samples)


@pytest.mark.parametrize("drift", [0.001, -0.001, 0.005])
def test_drift_is_followed_without_a_click(drift):
    seconds = np.arange(300 * RATE) / RATE
    samples = (0.3 * np.sin(2 * np.pi * 200 * seconds) * (1 + np.sin(np.pi * seconds) ** 200)).astype("f4")
    heard = followed(samples, drift * seconds[::FRAME])
    assert abs(np.diff(heard[:-100], 2)).max() < 1.1 * abs(np.diff(samples, 2)).max()
    for peak_seconds in np.arange(0.5, 299, 7) * (1 + drift):
        around = np.arange(-3200, 3200) + round(peak_seconds * RATE)
        swell = np.maximum(heard[around] ** 2 - 0.1, 0)
        assert swell @ around / swell.sum() / RATE == pytest.approx(peak_seconds, abs=0.012)


def film(path, *options, seconds=4):
    """With a beep at each whole second."""
    beeps = f"aevalsrc='0.5*sin(4000*t)*lt(mod(t,1),0.1)*gt(t,1)':s=48000:d={seconds}"
    inputs = ["-f", "lavfi", "-i", f"testsrc=s=64x48:r=25:d={seconds}", "-f", "lavfi", "-i", beeps]
    ffmpeg(*inputs, "-c:v", "libx264", "-preset", "veryfast", "-g", 50, "-c:a", "aac", *options, path)
    return path


def frame_times(path, kind):
    command = (
        f"ffprobe -v quiet -of json -select_streams {kind} -show_entries frame=best_effort_timestamp_time"
    )
    frames = json.loads(subprocess.run([*command.split(), path], capture_output=True).stdout)["frames"]
    return np.array([float(frame["best_effort_timestamp_time"]) for frame in frames])


def onsets(samples):
    loud = np.flatnonzero(abs(samples) > 0.2)
    return loud[np.diff(loud, prepend=-9999) > 4800] / 48000


def beeps_after_first_picture(path):
    """For a file whose sound is unbroken."""
    sound = np.frombuffer(ffmpeg("-i", path, "-f", "f64le", "-"))
    return onsets(sound) + frame_times(path, "a")[0] - frame_times(path, "v")[0]


@needs_tools
@pytest.mark.parametrize("suffix", ["ts", "mp4", "mkv"])
def test_joined_broadcasts_follow_one_another(tmp_path, suffix):
    (joined := tmp_path / "joined.ts").write_bytes(film(tmp_path / "a.ts").read_bytes() * 2)
    process(joined, output := tmp_path / f"out.{suffix}", UNCHANGED)
    pictures = frame_times(output, "v")
    assert len(pictures) == 200 and np.diff(pictures).max() < 0.2
    expected = pictures[[25, 50, 75, 125, 150, 175]] - pictures[0]
    np.testing.assert_allclose(beeps_after_first_picture(output), expected, atol=0.005)


@needs_tools
def test_lost_packets_in_a_broadcast_leave_the_rest_in_step(tmp_path):
    data = film(tmp_path / "whole.ts", "-muxrate", "400k", seconds=6).read_bytes()
    cut = [188 * round(part * len(data) / 188) for part in (0.4, 0.55)]
    (path := tmp_path / "in.ts").write_bytes(data[: cut[0]] + data[cut[1] :])
    process(path, output := tmp_path / "out.ts", UNCHANGED)
    np.testing.assert_allclose(beeps_after_first_picture(output)[[0, -2, -1]], [1, 4, 5], atol=0.005)


@needs_tools
def test_a_trimmed_film_stays_trimmed(tmp_path):
    ffmpeg("-ss", 0.6, "-i", film(tmp_path / "whole.mp4"), "-c", "copy", trimmed := tmp_path / "in.mp4")
    for suffix in ("mp4", "mov"):
        process(trimmed, output := tmp_path / f"out.{suffix}", UNCHANGED)
        np.testing.assert_allclose(frame_times(output, "v"), frame_times(trimmed, "v"))
        np.testing.assert_allclose(beeps_after_first_picture(output), [0.4, 1.4, 2.4], atol=0.002)
    with pytest.raises(ValueError, match=r"trimmed off the start\. Use \.mp4"):
        process(trimmed, tmp_path / "out.mkv", UNCHANGED)


def with_edits(path, *edits_seconds):
    """Gives each track the edits (start, length). The index must be last in the file."""
    data = bytearray(path.read_bytes())
    at = movie = data.rindex(b"moov")
    while (at := data.find(b"elst", at + 4)) > 0:
        scale = int.from_bytes(data[(header := data.index(b"mdhd", at)) + 16 : header + 20])
        first = int.from_bytes(data[at + 16 : at + 20])
        words = [
            (round(1000 * length), first + round(scale * start), 2**16) for start, length in edits_seconds
        ]
        data[at + 8 : at + 24] = np.array([len(words), *np.ravel(words)], ">u4").tobytes()
        for box in (at, data.rindex(b"edts", 0, at), data.rindex(b"trak", 0, at), movie):
            data[box - 4 : box] = (int.from_bytes(data[box - 4 : box]) + 12 * (len(words) - 1)).to_bytes(4)
    path.write_bytes(data)
    return path


@needs_tools
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_trimmed_end_does_not_return(tmp_path, suffix):
    trimmed = with_edits(film(tmp_path / "in.mp4", "-bf", 0), (0, 2.4))
    process(trimmed, output := tmp_path / f"out.{suffix}", UNCHANGED)
    assert len(frame_times(output, "v")) == 60
    np.testing.assert_allclose(beeps_after_first_picture(output), [1, 2], atol=0.002)


@needs_tools
def test_cuts_in_an_edit_list_are_refused_but_give_their_sound(tmp_path):
    edited = with_edits(film(tmp_path / "in.mp4"), (0, 1.4), (2.6, 1.2))
    with pytest.raises(ValueError, match="edit list has cuts"):
        process(edited, tmp_path / "out.mp4", UNCHANGED)
    process(edited, tmp_path / "out.wav", UNCHANGED)
    np.testing.assert_allclose(onsets(soundfile.read(tmp_path / "out.wav")[0]), [1, 1.8], atol=0.02)


@needs_tools
def test_late_sound_taken_from_a_film_starts_with_its_pictures(tmp_path):
    sound = write_wav(tmp_path / "sound.wav", tones(1))
    pictures = ["-f", "lavfi", "-i", "testsrc=s=32x32:d=1.5", "-c:v", "mpeg4", "-c:a", "copy"]
    ffmpeg("-itsoffset", 0.5, "-i", sound, *pictures, path := tmp_path / "in.mkv")
    process(path, tmp_path / "out.wav", UNCHANGED)
    np.testing.assert_array_equal(read(tmp_path / "out.wav")[1], np.pad(tones(1), ((8000, 0), (0, 0))))
