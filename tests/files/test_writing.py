import struct

import numpy as np
import pytest
import soundfile

from rtmask.files import encoding, wav
from rtmask.files.formats import FORMATS
from rtmask.files.processing import process
from rtmask.files.source import AudioInfo, for_encoding
from rtmask.files.writing import create_audio
from rtmask.options import Options
from tests.files.files import decoded_by_ffmpeg, ffmpeg, needs_tools, probe, read, snr_db, tones, write_wav

pytestmark = needs_tools
UNCHANGED = Options(max_attenuation=0)
TAGS = {"title": "Caf\u00e9 \u8a71", "artist": "Zo\u00eb", "album": "Field", "genre": "Speech", "track": "7"}


def save(path, audio, rate=16000, encoding="PCM_16", **options):
    with create_audio(path, AudioInfo(rate, audio.shape[1], encoding), **options) as write:
        for block in np.array_split(audio, 3):
            write(block)
    return path


@pytest.mark.parametrize("suffix", sorted(FORMATS.keys() - {".raw", ".pcm"}))
def test_each_format_holds_the_audio_in_time(tmp_path, suffix):
    audio = tones(0.5, 48000, 2)
    source, heard = read(save(tmp_path / f"A{suffix.upper()}", audio, 48000))
    if FORMATS[suffix].container in ("adts", "mpegts", "m2ts", "flv"):  # They cannot hide AAC's delay.
        heard = heard[1024:]
    assert source.rate == 48000 and 0 <= len(heard) - len(audio) < 1024
    assert snr_db(audio + 1e-9, heard[: len(audio)]) > 20


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".aiff", ".caf", ".ogg", ".opus"])
@pytest.mark.parametrize("frames", [1, 5, 1153])
def test_the_shortest_files_keep_their_length(tmp_path, suffix, frames):
    assert len(read(save(tmp_path / f"a{suffix}", tones(rate=48000)[:frames], 48000))[1]) == frames


def test_no_samples(tmp_path):
    for suffix in (".wav", ".flac", ".aiff", ".caf", ".ogg"):
        assert read(save(tmp_path / f"a{suffix}", tones(0)))[1].shape == (0, 1)
    with pytest.raises(ValueError, match="no samples"):
        save(tmp_path / "a.mp3", tones(0))


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".opus", ".m4a"])
@pytest.mark.parametrize("channels", [3, 6, 8])
def test_surround_channels_keep_their_places(tmp_path, suffix, channels):
    audio = tones(0.3, 48000, channels)
    if channels > 3:
        audio[:, [3, -1]] = audio[:, [-1, 3]]  # The subwoofer takes the lowest tone.
    heard = decoded_by_ffmpeg(save(tmp_path / f"a{suffix}", audio, 48000), channels)[: len(audio)]
    assert list(np.argmax(audio.T @ heard, axis=1)) == list(range(channels))


@pytest.mark.parametrize(
    ("subtype", "suffix"),
    [(subtype, suffix) for subtype in ("PCM_16", "PCM_24") for suffix in (".wav", ".flac", ".aiff", ".caf")]
    + [(subtype, ".wav") for subtype in ("PCM_U8", "ULAW", "FLOAT")],
)
def test_bit_depth_and_every_bit_are_kept(tmp_path, subtype, suffix):
    audio = np.random.default_rng(1).uniform(-1, 1, (5000, 2))
    original = write_wav(tmp_path / "in.wav", audio, subtype=subtype)
    process(original, output := tmp_path / f"out{suffix}", UNCHANGED)
    assert soundfile.info(output).subtype == subtype
    np.testing.assert_array_equal(soundfile.read(output)[0], soundfile.read(original)[0])


@pytest.mark.parametrize(("name", "bits"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24), ("PCM_32", 32)])
def test_samples_round_and_saturate(name, bits):
    scale = 2.0 ** (bits - 1)
    stored = for_encoding(
        np.array([[-3], [-1], [-1.3 / scale], [0.3 / scale], [1.7 / scale], [1], [3]]), name
    )
    assert list(stored[:, 0] >> (8 * stored.itemsize - bits)) == [
        -scale,
        -scale,
        -1,
        0,
        2,
        scale - 1,
        scale - 1,
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [(suffix, suffix) for suffix in ("wav", "flac", "mp3", "m4a", "ogg", "opus")]
    + [("wav", "flac"), ("mp3", "wav"), ("opus", "mp3"), ("flac", "aiff")],
)
def test_tags_are_kept(tmp_path, first, second):
    tags = [word for key, text in TAGS.items() for word in ("-metadata", f"{key}={text}")]
    ffmpeg("-i", write_wav(tmp_path / "plain.wav"), *tags, original := tmp_path / f"in.{first}")
    process(original, output := tmp_path / f"out.{second}", UNCHANGED)
    found = probe(output)
    kept = found["format"].get("tags", {}) | found["streams"][0].get("tags", {})
    assert TAGS.items() <= {(key.lower(), text) for key, text in kept.items()}


def test_a_field_recorders_time_code_is_kept(tmp_path):
    original = tmp_path / "in.wav"
    ffmpeg(
        "-i",
        write_wav(tmp_path / "plain.wav"),
        "-write_bext",
        1,
        "-metadata",
        "time_reference=1234567",
        original,
    )
    process(original, output := tmp_path / "out.wav", UNCHANGED)
    assert probe(output)["format"]["tags"]["time_reference"] == "1234567"
    assert struct.unpack_from("<I", output.read_bytes(), 4)[0] == output.stat().st_size - 8


@pytest.mark.parametrize(("first", "second"), [("mp3", "mp3"), ("flac", "m4a"), ("m4a", "flac")])
def test_the_cover_is_kept(tmp_path, first, second):
    cover = "-f lavfi -i color=s=16x16:d=0.04 -map 0 -map 1 -c:v png -disposition:v attached_pic"
    ffmpeg("-i", write_wav(tmp_path / "plain.wav"), *cover.split(), original := tmp_path / f"in.{first}")
    process(original, output := tmp_path / f"out.{second}", UNCHANGED)
    assert [stream["codec_name"] for stream in probe(output)["streams"]][1:] == ["png"]


def test_lossless_m4a_stays_lossless(tmp_path):
    ffmpeg("-i", write_wav(tmp_path / "plain.wav"), "-c:a", "alac", original := tmp_path / "in.m4a")
    process(original, tmp_path / "out.m4a", UNCHANGED)
    np.testing.assert_array_equal(decoded_by_ffmpeg(tmp_path / "out.m4a", 1), tones(0.25))


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_a_video_keeps_its_pictures_in_step(tmp_path, suffix):
    sound, film = write_wav(tmp_path / "sound.wav", tones(1, 48000), 48000), tmp_path / f"film.{suffix}"
    pictures = ["-f", "lavfi", "-i", "testsrc=s=32x32:d=1.5"]
    ffmpeg(*pictures, "-itsoffset", 0.5, "-i", sound, "-c:v", "mpeg4", "-bf", 2, "-c:a", "aac", film)
    process(film, output := tmp_path / f"out.{suffix}", UNCHANGED)

    def pictures_of(path):
        return ffmpeg("-i", path, "-an", "-f", "framemd5", "-")

    def onset_seconds(path):
        padded = np.frombuffer(ffmpeg("-i", path, "-af", "aresample=async=1:first_pts=0", "-f", "f64le", "-"))
        return np.argmax(abs(padded) > 0.2) / 48000

    assert pictures_of(output) == pictures_of(film)
    assert onset_seconds(output) == pytest.approx(onset_seconds(film), abs=0.003)
    with pytest.raises(ValueError, match="cannot hold mpeg4 video"):
        process(film, tmp_path / "out.webm", UNCHANGED)


def test_a_phones_video_stays_playable_on_the_phone(tmp_path):
    pictures = "-f lavfi -i color=s=64x64:d=0.2 -c:v libx265 -x265-params log-level=none -tag:v hvc1"
    ffmpeg("-i", write_wav(tmp_path / "sound.wav"), *pictures.split(), film := tmp_path / "film.mov")
    process(film, output := tmp_path / "out.mov", UNCHANGED)
    assert [stream["codec_tag_string"] for stream in probe(output)["streams"]] == ["hvc1", "mp4a"]


def test_opus_takes_any_rate(tmp_path):
    source, heard = read(save(tmp_path / "a.opus", tones(1, 44100), 44100))
    assert (source.rate, len(heard)) == (48000, 48000)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "complaint"),
    [
        ("a.mp3", 96000, 1, "96000 Hz"),
        ("a.mp3", 48000, 6, "6 channels"),
        ("a.flac", 48000, 9, "9 channels"),
        ("a.m4a", 192000, 1, "192000 Hz"),
        ("a.txt", 48000, 1, r"\.wav"),
        ("nowhere/a.wav", 48000, 1, "folder does not exist"),
        ("nowhere/a.flac", 48000, 1, "folder does not exist"),
    ],
)
def test_what_cannot_be_written_is_refused_at_the_start(tmp_path, name, rate, channels, complaint):
    with (
        pytest.raises((ValueError, OSError), match=complaint),
        create_audio(tmp_path / name, AudioInfo(rate, channels)),
    ):
        pytest.fail("it started")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("frames", [None, 16000])
def test_wav_past_its_size_limit_becomes_rf64(tmp_path, monkeypatch, frames):
    monkeypatch.setattr(wav, "MAX_RIFF_BYTES", 20_000)
    with create_audio(path := tmp_path / "a.wav", AudioInfo(16000, 1, frames=frames)) as write:
        for block in np.array_split(tones(), 7):
            write(block)
    assert soundfile.info(path).format == "RF64" and list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(decoded_by_ffmpeg(path, 1), tones())


def test_aiff_past_its_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_AIFF_BYTES", 20_000)
    with pytest.raises(ValueError, match="at most 2 GB"):
        save(tmp_path / "a.aiff", tones())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_an_existing_file_is_replaced_only_by_force_and_only_by_a_whole_one(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_bytes(b"old")
    with pytest.raises(ValueError, match="--force"):
        save(path, tones())
    with pytest.raises(KeyboardInterrupt), create_audio(path, AudioInfo(16000, 1), force=True) as write:
        write(tones())
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(read(save(path, tones(), force=True))[1], tones())


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with (
        pytest.raises(ValueError, match="--force"),
        create_audio(path := tmp_path / "a.wav", AudioInfo(16000, 1)),
    ):
        path.write_bytes(b"theirs")
    assert path.read_bytes() == b"theirs"


@pytest.mark.parametrize(
    "suffix", [".wav", ".caf", ".aiff", ".flac", ".ogg", ".mp3", ".m4a", ".opus", ".raw"]
)
@pytest.mark.parametrize("room", [0.5, 0.999])
def test_running_out_of_room_leaves_nothing(tmp_path, suffix, room):
    resource = pytest.importorskip("resource")
    whole = save(tmp_path / f"whole{suffix}", tones())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * whole.stat().st_size), limits[1]))
    try:
        with pytest.raises(OSError, match=f"cannot write .*a{suffix}: File too large"):
            save(tmp_path / f"a{suffix}", tones())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [whole]
