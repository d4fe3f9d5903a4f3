"""The output is the input with less noise: with no attenuation, FFmpeg must find the same in both.

RTMASK_SWEEP=1000 runs that many cases in place of the quick ones.
"""

import os
import re

import numpy as np
import pytest
import soxr

from rtmask.files.processing import process
from rtmask.options import Options
from tests.files.files import needs_tools
from tests.files.generated import CONTAINERS, TAGS, Account, draw, make

pytestmark = needs_tools
LOSSLESS = ("pcm_s", "pcm_f", "pcm_u8", "pcm_bluray", "flac", "alac", "wavpack")
LOSSY_BY_NAME = ("m4b", "mp3", "ogg", "opus")
SAME_IN_A_COPY = (
    "codec_name", "profile", "width", "height", "pix_fmt", "sample_aspect_ratio", "sample_rate", "channels",
)  # fmt: skip
SAME_IN_ITS_FORMAT = ("color_range", "field_order", "side_data_list")


def masked(original, suffix):
    """A refusal must name a format, and that one must do."""
    try:
        process(original, output := original.with_name(f"out.{suffix}"), Options(max_attenuation=0))
    except ValueError as refusal:
        assert suffix != original.suffix[1:] and not output.exists(), refusal
        advised = re.search(r"\. Use \.(\w+)", str(refusal))[1]
        process(original, output := original.with_name(f"out.{advised}"), Options(max_attenuation=0))
    return output


def tags_of(stream):
    tags = {key.lower(): text for key, text in stream.get("tags", {}).items()}
    return {
        key: tags[key]
        for key in ("language", "title", "timecode", "filename")
        if tags.get(key, "und") != "und"
    }


def marks_of(stream):
    return {mark for mark, is_set in stream["disposition"].items() if is_set}


def lags_and_likeness(before, after, rate):
    """For each piece that has sound: how late it is in seconds, and how alike its least alike channel is."""
    reach, length = rate // 5, rate // 4
    for start in range(rate + rate // 2, len(before) - 2 * rate, length):
        piece = before[start : start + length]
        if np.mean(abs(before[start - 2400 : start + length + 2400, 0]) < 1e-4) > 0.1:  # At a gap or an end.
            continue
        spectra = np.fft.rfft(after[start - reach : start + length + reach, 0], rate)
        lag = np.argmax(np.fft.irfft(spectra * np.fft.rfft(piece[:, 0], rate).conj())[: 2 * reach]) - reach
        heard = after[start + lag : start + lag + length]
        yield (
            lag / rate,
            min(np.sum(piece * heard, 0) / np.sqrt(np.sum(piece**2, 0) * np.sum(heard**2, 0) + 1e-30)),
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("RTMASK_SWEEP", 32))))
def test_only_the_noise_changes(tmp_path, caplog, record_property, seed):
    print(case := draw(seed))
    old = Account(make(case, tmp_path))
    new = Account(masked(old.path, case.target))
    lines = [message.partition("cannot hold:")[2] for message in caplog.messages if "cannot hold:" in message]
    said, same_format = "".join(lines), new.path.suffix == old.path.suffix
    assert len(lines) <= 1
    if same_format:
        assert not said or ("vorbis" in said and case.suffix in ("mkv", "webm"))
        order = sorted if case.suffix == "flv" else list  # It has none.
        assert order(s["codec_type"] for s in new.streams) == order(s["codec_type"] for s in old.streams)

    def kept_or_named(is_kept, name):
        assert is_kept or name in said, name

    for key in TAGS.keys() & old.tags.keys():
        kept_or_named(new.tags.get(key) == old.tags[key], repr(key))
    names = {
        "video": "the pictures",
        "cover": "the cover",
        "subtitle": "subtitles",
        "attachment": "attachments",
    }
    for kind, name in (names | {"audio": "sound track 2"}).items():
        assert (len(new.of(kind)) < len(old.of(kind))) == (name in said.replace(f"of {name}", "")), name
        for before, after in zip(old.of(kind), new.of(kind), strict=False):
            is_masked = before is old.of("audio")[0]
            if same_format:
                assert (tags_of(after), marks_of(after)) == (tags_of(before), marks_of(before))
                assert "vorbis" in said or after.get("codec_name") == before.get("codec_name")
                assert is_masked or case.video == "ffv1" or after["codec_tag"] == before["codec_tag"]
                assert is_masked or all(after.get(field) == before.get(field) for field in SAME_IN_ITS_FORMAT)
            if same_format and kind == "video" and not case.offset_seconds:
                assert after["avg_frame_rate"] == before["avg_frame_rate"]
            if CONTAINERS[new.path.suffix[1:]][1] and "language" in tags_of(before):
                kept_or_named(tags_of(after).get("language") == tags_of(before)["language"], "language")
            if not is_masked and kind != "subtitle":
                fields = [field for field in SAME_IN_A_COPY if before.get(field) not in (None, "1:1")]
                assert [after.get(field) for field in fields] == [before[field] for field in fields]
    if new.of("subtitle"):
        assert all("D\u00e9j\u00e0 vu".encode() in text for text in new.subtitles())

    # Each file's clock is read from its first picture. Without pictures it starts with the sound.
    before, after = old.of("audio")[0], new.of("audio")[0]
    old_zero, new_zero = old.times(before)[0], max(new.times(after)[0], 0)
    if new.of("video"):
        old_times, new_times = (np.array(file.times(file.of("video")[0])) for file in (old, new))
        old_zero, new_zero = old_times[0], new_times[0]
        assert new.pictures() == old.pictures()
        np.testing.assert_allclose(new_times - new_zero, old_times - old_zero, atol=0.0015)
        if same_format:
            assert new_zero == pytest.approx(old_zero, abs=0.03)
    elif old.of("video"):
        old_zero = min(old_zero, old.times(old.of("video")[0])[0])
    if new.path.suffix in (".ts", ".m2ts", ".flv") and not new.of("video"):
        new_zero += 1024 / int(after["sample_rate"])  # They cannot hide the encoder's delay.

    kept_or_named(len(new.chapters) == len(old.chapters), "chapters")
    for (old_start, old_title), (new_start, new_title) in list(zip(old.chapters, new.chapters, strict=False))[
        1:
    ]:
        assert new_title == old_title and new_start - new_zero == pytest.approx(
            old_start - old_zero, abs=0.03
        )

    rate = int(before["sample_rate"])
    kept_or_named(int(after["sample_rate"]) == rate, "the rate")
    if before["channels"] > 2 and "channel_layout" in before:
        layouts = [stream.get("channel_layout", "").replace("(side)", "") for stream in (before, after)]
        kept_or_named(layouts[0] == layouts[1], "the speaker layout")
    for track, (before, after) in enumerate(zip(old.of("audio"), new.of("audio"), strict=False)):
        heard = soxr.resample(new.played(after, new_zero), int(after["sample_rate"]), rate)
        lags, likeness = np.array(list(lags_and_likeness(old.played(before, old_zero), heard, rate))).T
        record_property("lag_ms", 1000 * abs(lags).max())
        assert abs(lags).max() <= 0.02 and likeness.min() > 0.9
        if before["codec_name"].startswith(LOSSLESS) and new.path.suffix[1:] not in LOSSY_BY_NAME:
            kept_or_named(after["codec_name"].startswith(LOSSLESS), "lossless")
            if after["codec_name"].startswith(LOSSLESS):
                given, got = (
                    x[x.any(axis=1)] for x in (old.samples(before), new.samples(after))
                )  # No pauses.
                np.testing.assert_allclose(
                    got, given, rtol=0, atol=2**-23 * ("24 bits" in said and not track)
                )
