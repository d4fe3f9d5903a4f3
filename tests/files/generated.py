"""Random recordings made by FFmpeg, over containers, codecs, layouts, extra streams, gaps and offsets."""

import json
import random
import subprocess
from dataclasses import dataclass

import numpy as np

from tests.files.files import ffmpeg

SECONDS = 3
PCM = ["pcm_s16le", "pcm_s24le", "pcm_f32le"]
# Suffix: its sound codecs, its video codecs, and what else FFmpeg can put in it.
CONTAINERS = {
    "mkv": (
        ["aac", "libopus", "flac", "ac3", "libmp3lame", "libvorbis", *PCM],
        ["libx264", "libvpx", "ffv1"],
        "tracks srt ass chapters tags font cover offset gap",
    ),
    "mka": (["aac", "libopus", "flac", "wavpack", *PCM], [], "tracks chapters tags cover gap"),
    "webm": (["libopus", "libvorbis"], ["libvpx"], "tracks webvtt chapters tags offset gap"),
    "mp4": (
        ["aac", "alac", "ac3", "libopus"],
        ["libx264", "libx265", "mpeg4"],
        "tracks mov_text chapters tags timecode rotation fragments offset gap",
    ),
    "m4b": (["aac", "alac"], [], "chapters tags cover"),
    "mov": (
        ["aac", "alac", "pcm_s16be", *PCM],
        ["prores", "libx264", "mjpeg"],
        "tracks mov_text chapters tags timecode rotation offset",
    ),
    "ts": (["aac", "ac3", "mp2"], ["libx264", "mpeg2video"], "tracks offset gap"),
    "m2ts": (["ac3", "pcm_bluray"], ["libx264"], "tracks offset gap"),
    "flv": (["aac", "libmp3lame"], ["libx264", "flv"], "tags offset gap"),
    "avi": (["libmp3lame", "ac3", "pcm_s16le"], ["mpeg4", "mjpeg"], "tracks tags"),
    "flac": (["flac"], [], "tags cover"),
    "mp3": (["libmp3lame"], [], "chapters tags cover"),
    "ogg": (["libvorbis", "libopus"], [], "chapters tags"),
    "oga": (["flac", "libvorbis"], [], "tags"),
    "opus": (["libopus"], [], "chapters tags"),
    "wav": (["pcm_u8", "pcm_mulaw", "pcm_s32le", *PCM], [], "tags"),
    "w64": (PCM, [], ""),
    "aiff": (["pcm_s16be", "pcm_s24be"], [], "tags"),
    "caf": (["pcm_s16be", "pcm_s24be", "alac"], [], "tags"),
}
CHANNELS = {"mono": 1, "stereo": 2, "3.1": 4, "4.0": 4, "quad": 4, "5.0": 5, "5.1": 6, "6.1": 7, "7.1": 8}
SURROUND = {  # For the codecs that do not take all of them.
    "aac": ["4.0", "5.0", "5.1", "7.1"],
    "alac": ["4.0", "5.0", "5.1"],
    "ac3": ["3.1", "4.0", "5.1"],
    "libopus": ["quad", "5.0", "5.1", "6.1", "7.1"],
    "libvorbis": ["quad", "5.0", "5.1", "6.1", "7.1"],
    "pcm_bluray": ["5.1"],
    "libmp3lame": [],
    "mp2": [],
}
VIDEO_OPTIONS = {
    "libx264": "-preset ultrafast -bf 2 -g 12 -pix_fmt yuv420p",
    "libx265": "-preset ultrafast -x265-params log-level=none:pools=none -tag:v hvc1 -pix_fmt yuv420p",
    "libvpx": "-deadline realtime",
    "prores": "-profile:v 1 -pix_fmt yuv422p10le",
}
TAGS = {"title": "Caf\u00e9 \u8a71", "comment": "a; b = c"}
CHAPTERS = ";FFMETADATA1\n" + "".join(
    f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={start}\nEND={end}\ntitle={title}\n"
    for start, end, title in ((0, 1250, "\u00c9t\u00e9"), (1250, 2500, "Two"))
)


@dataclass
class Case:
    suffix: str
    codec: str
    layout: str
    rate: int
    video: str | None
    frame_rate: str
    extras: set[str]
    offset_seconds: float
    gap_seconds: float
    target: str


def draw(seed):
    choose = random.Random(seed)
    suffix = choose.choice([*CONTAINERS, "mkv", "mkv", "mp4", "mp4", "mov"])
    codecs, videos, possible = CONTAINERS[suffix]
    codec = choose.choice(codecs)
    surround = SURROUND["libopus"] if suffix == "oga" else SURROUND.get(codec, list(CHANNELS))
    layout = choose.choice(choose.choice([["mono", "stereo"], ["stereo", *surround]]))
    layout = "stereo" if suffix == "flv" else layout
    rate = 48000 if codec in ("libopus", "pcm_bluray") else choose.choice([44100, 48000])
    extras = {extra for extra in possible.split() if choose.random() < 0.5}
    if codec.startswith("pcm") and suffix == "m2ts":
        extras -= {"tracks"}
    if codec == "ac3":
        extras -= {"fragments"}
    if "fragments" in extras:
        extras -= {"chapters", "timecode", "mov_text"}
    target = choose.choice([suffix, choose.choice(list(CONTAINERS))])
    if codec.startswith("pcm") and target in ("mp4", "m4b"):  # FFmpeg 5 does not read a copy of it there.
        extras -= {"tracks"}
    return Case(
        suffix,
        codec,
        layout,
        rate,
        choose.choice(videos) if videos else None,
        choose.choice(["25", "30000/1001"]),
        extras,
        choose.choice([-0.3, 0.03, 0.4]) * ("offset" in extras),
        choose.choice([0.05, 0.08, 1.0]) * ("gap" in extras),
        target,
    )


def noise(layout, rate, seed=0):
    """Another in each channel. All are low enough for any codec, and a subwoofer's is lower still."""
    spectra = np.fft.rfft(
        np.random.default_rng(seed).standard_normal((SECONDS * rate, CHANNELS[layout])), axis=0
    )
    spectra[: 30 * SECONDS] = spectra[900 * SECONDS :] = 0
    if layout.endswith(".1"):
        spectra[70 * SECONDS :, 3] = 0
    audio = np.fft.irfft(spectra, axis=0)
    return (0.08 * audio / audio.std(axis=0)).astype("<f4")


def make(case, folder):
    inputs, options = [], []

    def add(*words):
        options.extend(["-map", sum(word == "-i" for word in inputs)])
        inputs.extend(words)

    def add_sound(name, layout, seed):
        noise(layout, case.rate, seed).tofile(folder / name)
        delay = f"-itsoffset {max(case.offset_seconds, 0)}"
        add(*f"{delay} -f f32le -ar {case.rate} -channel_layout {layout} -i".split(), folder / name)

    if case.video:
        pictures = f"testsrc=s=64x48:r={case.frame_rate}:d={SECONDS}"
        add("-itsoffset", max(-case.offset_seconds, 0), "-f", "lavfi", "-i", pictures)
        options += ["-vsync", "passthrough", "-c:v:0", case.video, *VIDEO_OPTIONS.get(case.video, "").split()]
        options += ["-aspect:v:0", "16:9"] if case.suffix in ("mkv", "webm", "mov") else []
    add_sound("first.raw", case.layout, 0)
    options += ["-c:a", case.codec, "-disposition:a:0", "default"]
    if case.codec == "libopus" and CHANNELS[case.layout] > 2:
        options += ["-mapping_family:a:0", 1]
    if case.gap_seconds:
        options += ["-filter:a:0", f"aselect='not(between(t,1.2,{1.2 + case.gap_seconds}))'"]
    if "tracks" in case.extras:
        add_sound("second.raw", "stereo", 1)
        options += ["-metadata:s:a:0", "language=eng", "-metadata:s:a:1", "language=fra"]
        options += ["-metadata:s:a:0", "title=Microphone", "-disposition:a:1", "comment"]
    for number, codec in enumerate(sorted(case.extras & {"srt", "ass", "webvtt", "mov_text"})):
        (folder / "words.srt").write_text("1\n00:00:00,600 --> 00:00:01,500\nD\u00e9j\u00e0 vu\n", "utf-8")
        add("-i", folder / "words.srt")
        options += [f"-c:s:{number}", codec, f"-metadata:s:s:{number}", "language=deu"]
    if "cover" in case.extras:
        ffmpeg("-f", "lavfi", "-i", "color=s=16x16", "-frames", 1, folder / "cover.png")
        if case.suffix.startswith("mk"):
            options += ["-attach", folder / "cover.png", "-metadata:s:t:0", "mimetype=image/png"]
        else:
            add("-i", folder / "cover.png")
            options += ["-c:v", "copy", "-disposition:v", "attached_pic"]
    if "font" in case.extras:
        (folder / "font.ttf").write_bytes(b"a font")
        options += [
            "-attach",
            folder / "font.ttf",
            f"-metadata:s:t:{int('cover' in case.extras)}",
            "mimetype=font/ttf",
        ]
    if "chapters" in case.extras:
        (folder / "chapters.txt").write_text(CHAPTERS, "utf-8")
        inputs += ["-i", folder / "chapters.txt"]
    for key, text in TAGS.items() if "tags" in case.extras else ():
        options += ["-metadata", f"{key}={text}"]
    options += ["-timecode", "01:02:03:04"] if "timecode" in case.extras else []
    options += ["-movflags", "frag_keyframe+empty_moov"] if "fragments" in case.extras else []
    ffmpeg(*inputs, *options, path := folder / f"in.{case.suffix}")
    if (
        "rotation" in case.extras and "fragments" not in case.extras
    ):  # The matrix in the first track's header.
        data = bytearray(path.read_bytes())
        at = data.rindex(b"tkhd", 0, data.index(b"mdia", data.rindex(b"moov"))) + 44
        data[at : at + 20] = bytes.fromhex("00000000 00010000 00000000 ffff0000 00000000")
        path.write_bytes(data)
    return path


class Account:
    """What ffprobe and ffmpeg find in a file."""

    def __init__(self, path):
        entries = (
            "packet=stream_index,pts_time,data_hash:frame=stream_index,best_effort_timestamp_time,nb_samples"
        )
        command = (
            f"ffprobe -v fatal -of json -show_format -show_streams -show_chapters -show_entries {entries}"
        )
        done = subprocess.run(
            [*command.split(), "-show_data_hash", "crc32", path], check=True, capture_output=True
        )
        found = json.loads(done.stdout)
        self.path, self.streams, self._items = path, found["streams"], found["packets_and_frames"]
        self.chapters = [(float(c["start_time"]), _lower(c).get("title")) for c in found["chapters"]]
        self.tags = _lower(found["format"])
        if found["format"]["format_name"] == "ogg":
            self.tags |= _lower(self.streams[0])

    def of(self, kind):
        def kind_of(stream):
            return "cover" if stream["disposition"]["attached_pic"] else stream["codec_type"]

        return [stream for stream in self.streams if kind_of(stream) == kind]

    def items(self, kind, stream):
        return [
            item
            for item in self._items
            if (item["type"], item.get("stream_index")) == (kind, stream["index"])
        ]

    def times(self, stream):
        return [
            float(frame.get("best_effort_timestamp_time", "nan")) for frame in self.items("frame", stream)
        ]

    def pictures(self):
        return ffmpeg(
            "-noautorotate", "-i", self.path, "-map", "0:V", "-vsync", "passthrough", "-f", "md5", "-"
        )

    def subtitles(self):
        return [
            ffmpeg("-i", self.path, "-map", f"0:{s['index']}", "-f", "srt", "-") for s in self.of("subtitle")
        ]

    def samples(self, stream):
        data = ffmpeg("-i", self.path, "-map", f"0:{stream['index']}", "-f", "f64le", "-")
        return np.frombuffer(data).reshape(-1, stream["channels"])

    def played(self, stream, zero_seconds):
        """The samples, each frame at its time. Times are rounded, so those within 2 ms follow on."""
        rate, samples = int(stream["sample_rate"]), self.samples(stream)
        played, done, at = np.zeros(((SECONDS + 3) * rate, stream["channels"])), 0, 0
        slack_seconds = (
            0.015 if stream["codec_name"] == "vorbis" else 0.002
        )  # Its times are half a block off.
        for frame, seconds in zip(self.items("frame", stream), self.times(stream), strict=True):
            place = round((seconds - zero_seconds + 1) * rate)
            at = place if abs(place - at) > slack_seconds * rate else at
            piece = samples[done : done + frame["nb_samples"]]
            played[at : at + len(piece)] = piece
            done, at = done + len(piece), at + len(piece)
        return played


def _lower(owner):
    return {key.lower(): text for key, text in owner.get("tags", {}).items()}
