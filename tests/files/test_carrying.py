"""What test_rule.py does not generate: speakers, clipping, chunks, tracks, and files that name others."""

import struct

import av
import numpy as np
import pytest
import soundfile

from rtmask import enhance
from rtmask.files.processing import output_name, process
from rtmask.options import Options
from tests.files.files import decoded_by_ffmpeg, ffmpeg, needs_tools, probe, read, snr_db, tones, write_wav
from tests.files.generated import CHAPTERS, Account, noise

pytestmark = needs_tools
UNCHANGED = Options(max_attenuation=0)


def with_layout(path, layout):
    noise(layout, 48000).tofile(raw := path.with_suffix(".raw"))
    ffmpeg("-f", "f32le", "-ar", 48000, "-channel_layout", layout, "-i", raw, "-t", 0.5, path)
    return path


@pytest.mark.parametrize(
    ("layout", "suffix"),
    [(layout, suffix) for layout in ("7.1", "4.0", "3.1") for suffix in ("wav", "w64", "flac", "mka")]
    + [("5.0", "opus"), ("6.1", "opus"), ("6.1", "ogg"), ("4.0", "m4a"), ("quad", "m4a"), ("3.1", "mov")],
)
def test_speakers_keep_their_names_and_their_sound(tmp_path, caplog, layout, suffix):
    process(
        original := with_layout(tmp_path / "in.wav", layout), output := tmp_path / f"out.{suffix}", UNCHANGED
    )
    assert probe(output)["streams"][0]["channel_layout"] == layout and not caplog.messages
    audio = soundfile.read(original)[0]
    assert snr_db(audio, decoded_by_ffmpeg(output, audio.shape[1])[: len(audio)]) > 12


@pytest.mark.parametrize("suffix", ["wav", "flac", "m4a", "ogg", "opus", "webm"])
def test_none_of_six_microphones_is_taken_for_a_subwoofer(tmp_path, suffix):
    audio = np.tile(tones(0.5, 48000, 8)[:, :1], 6)  # About 1.3 kHz.
    process(write_wav(tmp_path / "in.wav", audio, 48000), output := tmp_path / f"out.{suffix}", UNCHANGED)
    heard = decoded_by_ffmpeg(output, 6)[: len(audio)]
    assert min(snr_db(audio[:, at] + 1e-9, heard[:, at]) for at in range(6)) > 15
    assert read(output)[0].speakers == () or suffix == "m4a"  # There it is ALAC, which must name them.


def test_channels_in_a_films_order_go_to_their_speakers(tmp_path):
    audio = (tones(0.1, channels=3) * 2**15).astype("i2")
    with av.open(tmp_path / "in.mov", "w") as output:
        stream = output.add_stream("pcm_s16le", 16000, layout="FL+FC+FR")
        frame = av.AudioFrame.from_ndarray(audio.reshape(1, -1), "s16", stream.layout)
        frame.sample_rate = 16000
        output.mux(stream.encode(frame) + stream.encode(None))
    for suffix, speakers, order in (("mov", "FL FC FR", [0, 1, 2]), ("wav", "FL FR FC", [0, 2, 1])):
        process(tmp_path / "in.mov", tmp_path / f"out.{suffix}", UNCHANGED)
        source, heard = read(tmp_path / f"out.{suffix}")
        assert source.speakers == tuple(speakers.split())
        np.testing.assert_array_equal(heard * 2**15, audio[:, order])


def test_floats_past_full_scale_are_kept_or_refused(tmp_path):
    original = write_wav(tmp_path / "in.wav", audio := 10 * tones(), subtype="FLOAT")
    for suffix in ("flac", "m4a", "opus"):
        with pytest.raises(ValueError, match=r"clip a peak of \+12\.\d dBFS\. Use \.wav"):
            process(original, tmp_path / f"out.{suffix}", UNCHANGED)
    assert list(tmp_path.iterdir()) == [original]
    for suffix in ("wav", "caf", "mka", "mov"):
        process(original, output := tmp_path / f"out.{suffix}", UNCHANGED)
        np.testing.assert_array_equal(decoded_by_ffmpeg(output, 1), audio)
    for suffix in ("mp3", "ogg"):
        process(original, output := tmp_path / f"out.{suffix}", UNCHANGED)
        assert decoded_by_ffmpeg(output, 1).std() == pytest.approx(audio.std(), rel=0.06)


@pytest.mark.parametrize(("container", "order"), [("WAV", "<"), ("AIFF", ">")])
def test_chunks_that_rtmask_does_not_know_are_kept_or_named(tmp_path, caplog, container, order):
    chunk = struct.pack(f"{order}4sI", b"axml", 5) + b"<a/>!\0"
    data = write_wav(original := tmp_path / "in", format=container).read_bytes() + chunk
    original.write_bytes(data[:4] + struct.pack(f"{order}I", len(data) - 8) + data[8:])
    process(original, output := tmp_path / f"out.{container}", UNCHANGED)
    assert output.read_bytes() == original.read_bytes() and not caplog.messages
    process(original, tmp_path / "out.flac", UNCHANGED)
    assert caplog.messages == [f"{tmp_path / 'out.flac'} is without what it cannot hold: the chunk 'axml'."]


@pytest.mark.parametrize("suffix", ["mp3", "m4b", "flac", "opus", "ogg", "wav", "mka", "aiff"])
def test_an_audiobooks_chapters_arrive(tmp_path, caplog, suffix):
    (tmp_path / "chapters.txt").write_text(CHAPTERS, "utf-8")
    ffmpeg(
        "-i", write_wav(tmp_path / "a.wav", tones(3)), "-i", tmp_path / "chapters.txt", tmp_path / "in.m4b"
    )
    process(tmp_path / "in.m4b", output := tmp_path / f"out.{suffix}", UNCHANGED)
    assert Account(output).chapters == [(0, "\u00c9t\u00e9"), (1.25, "Two")] and not caplog.messages


@pytest.mark.parametrize("frames", [1, 700, 16001, 200_003])
def test_tagged_vorbis_keeps_its_length(tmp_path, frames):
    bursts = tones(13) * (np.arange(13 * 16000) % 9000 < 4000)[:, None]  # They make it change its block size.
    write_wav(tmp_path / "a.wav", bursts[:frames])
    ffmpeg("-i", tmp_path / "a.wav", "-metadata", "ISRC=x", tmp_path / "in.flac")
    process(tmp_path / "in.flac", tmp_path / "tagged.ogg", UNCHANGED)
    process(tmp_path / "a.wav", tmp_path / "bare.ogg", UNCHANGED)
    tagged, bare = (soundfile.read(tmp_path / name)[0] for name in ("tagged.ogg", "bare.ogg"))
    assert len(tagged) == frames == len(read(tmp_path / "tagged.ogg")[1])
    np.testing.assert_allclose(tagged, bare, atol=0.02)
    assert b"ISRC=x" in (tmp_path / "tagged.ogg").read_bytes()


def test_a_phones_own_tags_are_kept(tmp_path, caplog):
    tag = "com.apple.quicktime.location.ISO6709"
    options = ["-movflags", "use_metadata_tags", "-metadata", f"{tag}=+48.85+002.35/"]
    ffmpeg("-i", write_wav(tmp_path / "a.wav"), *options, tmp_path / "in.mov")
    process(tmp_path / "in.mov", tmp_path / "out.mov", UNCHANGED)
    assert probe(tmp_path / "out.mov")["format"]["tags"][tag] == "+48.85+002.35/" and not caplog.messages


@pytest.mark.parametrize(
    ("tracks", "masked"), [(None, [1]), ([1], [0]), ([3, 1], [0, 2]), ("all", [0, 1, 2])]
)
def test_the_chosen_tracks_are_masked_and_the_others_copied(tmp_path, caplog, tracks, masked):
    sounds = [
        (tones(seconds, channels=channels) * 2**15).astype("i2")
        for seconds, channels in ((2, 1), (3, 2), (1, 1))
    ]
    inputs = [
        word
        for at, sound in enumerate(sounds)
        for word in ("-i", write_wav(tmp_path / f"{at}.wav", sound / 2**15))
    ]
    how = "-map 0 -map 1 -map 2 -c flac -disposition:a:0 0 -disposition:a:1 default"
    ffmpeg(*inputs, *how.split(), original := tmp_path / "in.mkv")
    process(original, tmp_path / "out.mkv", Options(), tracks=tracks)
    account = Account(tmp_path / "out.mkv")
    for at, (sound, stream) in enumerate(zip(sounds, account.streams, strict=True)):
        np.testing.assert_array_equal(
            account.samples(stream) * 2**15, enhance(sound, 16000) if at in masked else sound
        )
    assert ("masked sound track 2 of 3, and copied the others" in caplog.text) == (tracks is None)
    with pytest.raises(ValueError, match="no sound track 4: it has 3"):
        process(original, tmp_path / "four.mkv", UNCHANGED, tracks=[1, 4])
    with pytest.raises(ValueError, match="holds one sound track"):
        process(original, tmp_path / "all.wav", UNCHANGED, tracks="all")


PLAYLISTS = [
    "ffconcat version 1.0\nfile m.ts\n",
    "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nm.ts\n#EXT-X-ENDLIST\n",
    "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nm.ts\n",
]


@pytest.mark.parametrize("name", ["upload.mp3", "upload.m3u8"])
@pytest.mark.parametrize("disguise", [b"", b"ID3\4\0\0\0\0\0\0"], ids=len)
@pytest.mark.parametrize("text", PLAYLISTS, ids=len)
def test_a_file_is_only_itself(tmp_path, name, disguise, text):
    ffmpeg("-i", write_wav(tmp_path / "a.wav"), other := tmp_path / "m.ts")
    before = other.read_bytes()
    (tmp_path / name).write_bytes(disguise + text.encode())
    with pytest.raises(ValueError, match="is not audio" if disguise else "is a playlist"):
        process(tmp_path / name, other, UNCHANGED, force=True)
    assert other.read_bytes() == before


@pytest.mark.parametrize("frames", [16000, 16384, 8200])
def test_aac_in_mp4_does_not_grow_by_its_padding(tmp_path, frames):
    ffmpeg("-i", write_wav(tmp_path / "a.wav", tones(2)[:frames]), original := tmp_path / "in.m4a")
    process(original, output := tmp_path / "out.m4a", UNCHANGED)
    assert probe(output)["streams"][0]["duration"] == probe(original)["streams"][0]["duration"]


@pytest.mark.parametrize(
    ("name", "how", "expected"),
    [
        ("a.3gp", "-vn -c:a aac", "a.wav"),
        ("a.3gp", "-c:a aac", "a.mov"),
        ("a.mxf", "-ar 48000", "a.mkv"),
        ("a.ogg", "", "a.ogg"),
        ("a.dv", "-s 720x576 -pix_fmt yuv420p -ar 48000 -ac 2", "a.mov"),
    ],
)
def test_video_stays_video(tmp_path, name, how, expected):
    pictures = ["-f", "lavfi", "-i", "testsrc=s=128x96:d=0.4"]
    ffmpeg(*pictures, "-i", write_wav(tmp_path / "sound.wav"), *how.split(), original := tmp_path / name)
    assert output_name(original, None) == expected
    process(original, output := tmp_path / f"out-{expected}", UNCHANGED)
    assert "-vn" in how or Account(output).pictures() == Account(original).pictures()


def test_tagged_vorbis_states_true_times(tmp_path):
    bursts = tones(6, 48000) * (np.arange(6 * 48000) % 23000 < 9000)[:, None]
    ffmpeg("-i", write_wav(tmp_path / "a.wav", bursts, 48000), "-metadata", "ISRC=x", tmp_path / "in.flac")
    process(tmp_path / "in.flac", tmp_path / "out.ogg", UNCHANGED)
    with av.open(tmp_path / "out.ogg") as container:
        times, lengths = np.array([(frame.pts, frame.samples) for frame in container.decode()]).T
    # Where the block size changes, FFmpeg is off by a quarter of the difference in any Vorbis file.
    assert set(times - (lengths.cumsum() - lengths)) <= {0, (2048 - 256) // 4} and lengths.sum() == len(
        bursts
    )
