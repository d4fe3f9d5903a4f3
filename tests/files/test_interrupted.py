"""A recording whose recorder died gives all the samples that are there."""

import struct
import subprocess
import time

import numpy as np
import pytest
import soundfile

from rtmask.files.processing import process
from rtmask.files.reading import open_audio
from rtmask.options import Options
from tests.files.files import decoded_by_ffmpeg, ffmpeg, needs_tools, read, tones, write_wav
from tests.files.generated import Account

KINDS = ["WAV FILE", "WAV BIG", "WAVEX FILE", "RF64 FILE", "W64 FILE", "AIFF FILE", "AIFF LITTLE", "CAF FILE"]


def abandoned(path, audio, updated_frames, subtype, kind="WAV FILE"):
    """The file as it is while libsndfile has it open, with a header last updated at `updated_frames`."""
    container, endian = kind.split()
    values = audio if subtype == "FLOAT" else (audio * 2**31).astype(np.int32)
    soundfile.write(path, values[:updated_frames], 16000, subtype, endian, container)
    with soundfile.SoundFile(
        whole := path.with_name("open"), "w", 16000, 2, subtype, endian, container
    ) as sound:
        header_bytes = whole.stat().st_size
        sound.write(values)
        data = whole.read_bytes()
    path.write_bytes((path.read_bytes() if updated_frames else data)[:header_bytes] + data[header_bytes:])
    return path


@pytest.mark.parametrize("updated_frames", [0, 4000])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("kind", [*KINDS, "CAF LITTLE"])
def test_a_header_that_was_never_finished(tmp_path, caplog, kind, subtype, updated_frames):
    if (kind, subtype) == ("AIFF LITTLE", "FLOAT"):
        kind, subtype = "AIFF FILE", "PCM_32"  # There are no such floats.
    path = abandoned(tmp_path / "take", audio := tones(1, channels=2), updated_frames, subtype, kind)
    path.write_bytes(path.read_bytes() + b"\1")  # Part of a sample.
    process(path, tmp_path / "out.wav", Options(max_attenuation=0))
    np.testing.assert_array_equal(soundfile.read(tmp_path / "out.wav")[0], audio)
    assert "never finished" in caplog.text or not updated_frames


def test_a_dictaphones_compressed_wav(tmp_path):
    path = abandoned(tmp_path / "take.wav", audio := tones(2, channels=2), 4068, "IMA_ADPCM")
    heard = read(path)[1]
    assert len(audio) - 1017 <= len(heard) and abs(heard - audio[: len(heard)]).mean() < 0.01


def test_silence_after_the_stated_end_is_not_the_end(tmp_path):
    audio = np.concatenate([tones(0.25, channels=2), np.zeros((40_000, 2)), tones(0.25, channels=2)])
    np.testing.assert_array_equal(read(abandoned(tmp_path / "take.wav", audio, 4000, "PCM_16"))[1], audio)


def test_samples_that_spell_a_name_are_not_a_chunk(tmp_path):
    audio = tones(1, channels=2)
    audio[4000:4002] = np.frombuffer(b"word\x10\0\0\0", "<i2").reshape(2, 2) / 2**15
    np.testing.assert_array_equal(read(abandoned(tmp_path / "take.wav", audio, 4000, "PCM_16"))[1], audio)


@pytest.mark.parametrize(
    "trailer",
    [
        b"\0",
        bytes(512),
        b"TAG" + bytes(125),
        b"ID3\3" + b"\xfe" * 99,
        b"LIST\xff\xff\0\0INFO",
        b"Smpx\1\0\0\0x",
    ],
    ids=len,
)
def test_what_follows_a_finished_file_is_not_sound(tmp_path, caplog, trailer):
    path = write_wav(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + trailer)
    np.testing.assert_array_equal(read(path)[1], tones(0.25))
    assert not caplog.messages


def test_a_wav_that_outgrew_its_header(tmp_path):
    with write_wav(path := tmp_path / "a.wav").open("r+b") as file:
        file.seek(40)
        file.write(struct.pack("<I", 2**32 - 2))
        file.seek(2**32 + 44)
        file.write(b"\1" * 8000)
    with open_audio(path) as source:
        assert source.frames == 2**31 + 4000


def test_joined_wavs_are_not_taken_for_the_first(tmp_path):
    (path := tmp_path / "joined.wav").write_bytes(write_wav(tmp_path / "a.wav").read_bytes() * 2)
    with pytest.raises(ValueError, match="several WAV files"):
        read(path)


@needs_tools
def test_killed_recorders(tmp_path):
    """Each is killed while it waits for more sound, and ends wherever its last write did."""
    outputs = {
        f"take.{suffix}": "" for suffix in ("wav", "aiff", "caf", "w64", "flac", "mp3", "mka", "ts", "flv")
    }
    outputs |= {"take.avi": "", "take.opus": "", "take.m4a": "-movflags empty_moov -frag_duration 500000"}
    words = [word for name, how in outputs.items() for word in (*how.split(), "-flush_packets", "1", name)]
    command = "ffmpeg -v error -probesize 32 -f s16le -ar 48000 -ac 2 -i -"
    with subprocess.Popen([*command.split(), *words], stdin=subprocess.PIPE, cwd=tmp_path) as recorder:
        recorder.stdin.write((tones(12, 48000, 2) * 2**15).astype("<i2").tobytes())
        recorder.stdin.flush()
        time.sleep(0.2)
        recorder.kill()
    for name in outputs:
        path, expected = (
            tmp_path / name,
            len(decoded_by_ffmpeg(tmp_path / name, 2)) if name not in ("take.aiff", "take.w64") else 0,
        )
        whole = len(read(path)[1])
        assert whole >= max(expected - 1200, 48000 * 5), name
        if name != "take.opus":  # An Ogg that ends within a page cannot be told from a broken copy.
            path.write_bytes(path.read_bytes()[:-301])
            assert whole - 48000 < len(read(path)[1]) <= whole, name


@needs_tools
def test_an_ogg_without_its_last_page_is_said_to_be_unfinished(tmp_path, caplog):
    ffmpeg("-i", write_wav(tmp_path / "a.wav", tones(3)), path := tmp_path / "a.ogg")
    path.write_bytes((data := path.read_bytes())[: data.rindex(b"OggS")])
    assert len(read(path)[1]) == pytest.approx(len(decoded_by_ffmpeg(path, 1)), abs=512)
    assert "never finished" in caplog.text


@needs_tools
@pytest.mark.parametrize("kept", [0.62, 0.77, 0.93])
@pytest.mark.parametrize(
    ("suffix", "how"),
    [
        ("mkv", "matroska"),
        ("mp4", "mp4 -movflags frag_keyframe+empty_moov"),
        ("flv", "flv"),
        ("ts", "mpegts"),
        ("avi", "avi"),
    ],
)
def test_an_interrupted_film_keeps_its_pictures(tmp_path, suffix, how, kept):
    inputs = ["-f", "lavfi", "-i", "testsrc=s=64x48:d=4", "-i", write_wav(tmp_path / "a.wav", tones(4))]
    data = ffmpeg(*inputs, *f"-c:v libx264 -preset ultrafast -g 12 -c:a aac -f {how} -".split())
    (path := tmp_path / f"in.{suffix}").write_bytes(data[: round(kept * len(data))])
    process(path, output := tmp_path / f"out.{suffix}", Options(max_attenuation=0))
    old, new = Account(path), Account(output)
    assert len(new.times(new.of("video")[0])) == len(old.times(old.of("video")[0])) > 25
    assert len(read(output)[1]) >= 1024 * (len(old.times(old.of("audio")[0])) - 1)


@needs_tools
def test_an_mp4_that_never_got_its_index_says_so(tmp_path):
    ffmpeg("-i", write_wav(tmp_path / "a.wav"), path := tmp_path / "a.m4a")
    at = (data := path.read_bytes()).index(b"mdat")
    path.write_bytes(data[: at - 4] + bytes(4) + data[at : data.rindex(b"moov") - 4])
    with pytest.raises(ValueError, match="has no index"):
        read(path)
