"""The formats that can be written, by suffix. Light to import."""

from typing import NamedTuple

from rtmask.options import MAX_CHANNELS


class Format(NamedTuple):
    container: str  # FFmpeg's name for it, or in capitals where rtmask writes it itself.
    codecs: tuple[str, ...] = ()  # FFmpeg's names, the most usual first. "pcm" stands for all bit depths.
    max_channels: int = MAX_CHANNELS
    tracks: bool = False  # Whether it takes more than one sound track.
    video: bool = False  # Whether it takes moving pictures from another format, and subtitles.
    lossy: bool = False  # Whether its suffix asks for its first codec, even from a lossless input.
    subtitles: str | None = None  # The codec that it needs text in.


class Unfit(Exception):
    """Why a format cannot hold a recording, and what can."""


_MP4 = Format("mp4", ("aac", "alac", "flac"), 8, tracks=True, video=True, subtitles="mov_text")
_MKV = Format(
    "matroska",
    ("opus", "aac", "flac", "pcm", "ac3", "eac3", "mp2", "mp3"),
    tracks=True,
    video=True,
    subtitles="ass",
)
_OGG = Format("ogg", ("vorbis", "opus", "flac"), 8)
_TS = Format("mpegts", ("aac", "ac3"), 8, tracks=True, video=True)

FORMATS = {
    **dict.fromkeys((".wav", ".wave", ".bwf"), Format("WAV")),
    ".rf64": Format("RF64"),
    ".w64": Format("W64"),
    ".caf": Format("caf", ("pcm", "alac")),
    **dict.fromkeys((".aiff", ".aif", ".aifc"), Format("aiff", ("pcm",))),
    ".flac": Format("flac", ("flac",), 8),
    ".mp3": Format("mp3", ("mp3",), 2, lossy=True),
    ".ogg": _OGG._replace(lossy=True),
    ".oga": _OGG,
    ".opus": Format("opus", ("opus",), 8, lossy=True),
    **dict.fromkeys((".m4a", ".m4b"), _MP4._replace(video=False, lossy=True)),
    ".aac": Format("adts", ("aac",), 6, lossy=True),
    ".mka": _MKV._replace(video=False),
    **dict.fromkeys((".mp4", ".m4v"), _MP4),
    ".mov": _MP4._replace(container="mov", codecs=("aac", "pcm", "alac"), max_channels=MAX_CHANNELS),
    ".mkv": _MKV,
    ".webm": Format("webm", ("opus",), 8, tracks=True, video=True, subtitles="webvtt"),
    ".ts": _TS,
    **dict.fromkeys((".mts", ".m2ts"), _TS._replace(container="m2ts")),
    ".flv": Format("flv", ("aac",), 2, video=True),  # Older players take more channels for a second track.
    ".avi": Format("avi", ("mp3", "ac3", "pcm"), tracks=True, video=True),
    **dict.fromkeys((".raw", ".pcm"), Format("RAW")),
}

# These can be read and not written.
AUDIO_ONLY_SUFFIXES = frozenset({
    ".ac3", ".amr", ".ape", ".au", ".awb", ".dts", ".eac3", ".mp2", ".mpc", ".sph", ".spx", ".tta", ".weba",
    ".wma", ".wv",
})  # fmt: skip
VIDEO_SUFFIXES = frozenset({
    ".3g2", ".3gp", ".asf", ".dv", ".f4v", ".m2t", ".mpeg", ".mpg", ".mxf", ".ogv", ".vob", ".wmv",
})  # fmt: skip
# What a folder is searched for. Raw PCM is left out, as it does not say its rate.
AUDIO_SUFFIXES = frozenset(FORMATS) - {".raw", ".pcm"} | AUDIO_ONLY_SUFFIXES | VIDEO_SUFFIXES
