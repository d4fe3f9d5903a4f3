import os
import struct
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rtmask.files.finding import survey
from rtmask.files.reading import read_audio
from tests.files.files import (
    COMPRESSED,
    decoded_by_ffmpeg,
    ffmpeg,
    make_compressed,
    needs_tools,
    read,
    tones,
    write_wav,
)

pytestmark = needs_tools
seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)

UNCOMPRESSED = {
    "riff.wav": {"format": "WAV"},
    "rifx.wav": {"format": "WAV", "endian": "BIG"},
    "extensible.wav": {"format": "WAVEX"},
    "rf64.wav": {"format": "RF64"},
    "sony.w64": {"format": "W64"},
    "apple.aiff": {"format": "AIFF"},
    "apple.caf": {"format": "CAF"},
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = make_compressed(tmp_path_factory.mktemp("made"))
    for name, options in UNCOMPRESSED.items():
        write_wav(folder / name, tones(0.5, channels=2), **options)
    return folder


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("name", UNCOMPRESSED)
def test_uncompressed_files_are_read_exactly(tmp_path, name, subtype):
    audio = tones(0.1, channels=3)
    source, samples = read(write_wav(tmp_path / name, audio, subtype=subtype, **UNCOMPRESSED[name]))
    assert (source.rate, source.frames, source.encoding) == (16000, len(audio), subtype)
    np.testing.assert_array_equal(samples, audio)


@pytest.mark.parametrize("subtype", ["PCM_U8", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM", "GSM610"])
def test_telephone_encodings(tmp_path, subtype):
    path = write_wav(tmp_path / "call.wav", rate=8000, subtype=subtype)
    np.testing.assert_array_equal(read(path)[1], soundfile.read(path, always_2d=True)[0])


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressed_files_match_ffmpeg(made, name):
    source, samples = read(made / name)
    assert (source.rate, source.channels) == (48000, 2)
    assert 3 * 48000 <= len(samples) < 3.05 * 48000  # Some formats cannot mark their padding.
    np.testing.assert_allclose(samples[:144000], decoded_by_ffmpeg(made / name, 2)[:144000], atol=2e-3)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.w64", "a.au", "a.mp3", "a.ogg", "a.webm"])
def test_files_written_to_a_pipe_are_read_whole(made, tmp_path, name):
    (path := tmp_path / name).write_bytes(ffmpeg("-i", made / "original.wav", "-t", 1, "-f", name[2:], "-"))
    assert 48000 <= len(read(path)[1]) < 50500


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_wav_whose_length_was_never_filled_in(tmp_path, size):
    data = write_wav(path := tmp_path / "a.wav", audio := tones()).read_bytes()
    path.write_bytes(data[:40] + struct.pack("<I", size) + data[44:])
    np.testing.assert_array_equal(read(path)[1], audio)


def test_tags_after_an_empty_recording_are_not_audio(tmp_path):
    data = write_wav(path := tmp_path / "a.wav", tones(0)).read_bytes()
    path.write_bytes(data + b"LIST\4\0\0\0INFO")
    assert read_audio(path)[0].shape == (0, 1)


@pytest.mark.parametrize("stray", [b"\xff", b"TAG" + bytes(125), b"APETAGEX" + bytes(9000)], ids=len)
@pytest.mark.parametrize("name", ["xing.mp3", "bare.mp3", "steady.mp3"])
def test_bytes_after_an_mp3_are_stepped_over(made, tmp_path, name, stray):
    (path := tmp_path / name).write_bytes((made / name).read_bytes() + stray)
    assert abs(len(read(path)[1]) - len(read(made / name)[1])) < 1152


@pytest.mark.parametrize("name", ["xing.mp3", "steady.mp3", "vorbis.ogg", "voice.opus"])
def test_joined_files_are_read_to_the_end(made, tmp_path, name):
    (path := tmp_path / name).write_bytes((made / name).read_bytes() * 2)
    assert 6 <= len(read(path)[1]) / 48000 < 6.2


def test_a_change_of_rate_is_refused(made, tmp_path):
    slower = ffmpeg("-i", made / "original.wav", "-ar", 22050, "-f", "mp3", "-")
    (path := tmp_path / "joined.mp3").write_bytes((made / "bare.mp3").read_bytes() + slower)
    with pytest.raises(ValueError, match=r"joined\.mp3 .* rate"):
        read(path)


@pytest.mark.parametrize("name", ["rifx.wav", "xing.mp3", "plain.flac", "index_last.m4a"])
@pytest.mark.parametrize("alias", ["no suffix", "wrong.WAV", "wrong.mp3", "-", "caf\u00e9 100%d.ogg"])
def test_the_contents_choose_the_reader(made, tmp_path, monkeypatch, name, alias):
    monkeypatch.chdir(tmp_path)
    (tmp_path / alias).write_bytes((made / name).read_bytes())
    np.testing.assert_array_equal(read(type(made)(alias))[1], read(made / name)[1])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow these names")
@pytest.mark.parametrize("name", ["riff.wav", "plain.flac"])
@pytest.mark.parametrize("alias", [b"caf\xe9", b"take:1"])
def test_names_that_are_not_utf8_or_look_like_urls(made, tmp_path, monkeypatch, name, alias):
    monkeypatch.chdir(tmp_path)
    (path := type(made)(os.fsdecode(alias))).write_bytes((made / name).read_bytes())
    np.testing.assert_array_equal(read(path)[1], read(made / name)[1])


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [(b"", "is empty"), (b"<html>Not found</html>" * 99, "is not audio"), (None, "read")],
)
@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac"])
def test_what_is_not_audio_is_named(tmp_path, name, contents, complaint):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    with pytest.raises(ValueError, match=complaint) as caught:
        read(tmp_path / name)
    assert name in str(caught.value)


def test_a_video_without_sound(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=s=16x16:d=0.2", "-c:v", "mpeg4", tmp_path / "mute.mp4")
    with pytest.raises(ValueError, match="has no sound"):
        read(tmp_path / "mute.mp4")


@pytest.mark.parametrize("name", [*UNCOMPRESSED, *COMPRESSED])
@seeded
@given(kept=st.floats(0, 1))
@example(kept=1)
def test_a_truncated_file_is_never_taken_for_whole(made, name, kept):
    data = (made / name).read_bytes()
    length = int(kept * (len(data) - 1))
    (path := made / f"cut-{name}").write_bytes(data[:length])
    if name == "bare.mp3" and b"\xff\xfb" in data[max(length - 3, 0) : length + 2]:
        return  # Cut between frames, it is a whole, shorter file.
    with pytest.raises(ValueError, match=f"cut-{name}"):
        read(path)


@pytest.mark.parametrize(("name", "mark"), [("plain.flac", b"\xff\xf8"), ("xing.mp3", b"\xff\xfb")])
def test_a_cut_between_frames_is_noticed(made, tmp_path, name, mark):
    data = (made / name).read_bytes()
    (tmp_path / name).write_bytes(data[: data.rindex(mark, 0, -1000)])
    with pytest.raises(ValueError, match="cut short"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["call.webm", "screen.mp4"])
def test_a_pause_that_was_left_out_is_silence(made, tmp_path, name):
    ffmpeg("-i", made / "original.wav", "-af", "aselect='not(between(t,1,2))'", tmp_path / name)
    samples = read(tmp_path / name)[1]
    assert len(samples) == pytest.approx(3 * 48000, abs=1024)
    assert not samples[56000:90000].any() and samples[-9000:].any()


@pytest.mark.parametrize("name", sorted(COMPRESSED.keys() - {"call.webm"}))  # There it passes for a pause.
def test_a_hole_in_the_middle_is_noticed(made, tmp_path, name):
    data = bytearray((made / name).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4096] = bytes(4096)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", [*UNCOMPRESSED, *COMPRESSED])
@seeded
@given(seed=st.integers(0, 2**32), reach=st.sampled_from([64, 512, 2**30]))
def test_damage_gives_audio_or_one_clear_error(made, name, seed, reach):
    data, random = np.fromfile(made / name, np.uint8), np.random.default_rng(seed)
    places = random.integers(min(reach, len(data)), size=random.integers(1, 5))
    data[places] = random.integers(256, size=len(places))
    data.tofile(path := made / f"damaged-{name}")
    try:
        source, samples = read(path)
    except ValueError as error:
        assert path.name in str(error) and "\n" not in str(error)
    else:
        assert samples.shape[1] == source.channels
        if name.endswith(".flac"):  # It has checksums.
            np.testing.assert_array_equal(samples, read(made / name)[1])


def test_finding_audio(tmp_path):
    wanted = ["a.wav", "b/LOUD.MP3", "b/c/film.mp4", "d.wav/e.flac"]
    for name in [*wanted, "notes.txt", "._a.wav", ".git/f.wav", "out/a.wav"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/up").symlink_to(tmp_path)
    assert survey(tmp_path, tmp_path / "out").recordings == [tmp_path / name for name in wanted]
