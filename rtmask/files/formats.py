"""The formats that can be written, by suffix. Light to import."""

from typing import NamedTuple

from rtmask.options import MAX_CHANNELS


class Format(NamedTuple):
    container: str  # libsndfile's name for it, or FFmpeg's where there are codecs.
    codecs: tuple[str, ...] = ()  # The input's own if it is among them, else the first.
    max_channels: int = MAX_CHANNELS
    pictures: str | None = None  # What is copied from the input: "cover" or "video".


class Unfit(Exception):
    """Why a format cannot hold a recording, and what can."""


_AIFF = Format("aiff", ("pcm",))
_OGG = Format("OGG", max_channels=8)
_M4A = Format("mp4", ("aac", "alac"), 8, "cover")
_MP4 = Format("mp4", ("aac", "alac"), 8, "video")

FORMATS = {
    **dict.fromkeys((".wav", ".wave", ".bwf"), Format("WAV")),
    ".rf64": Format("RF64"),
    ".w64": Format("W64"),
    ".caf": Format("CAF"),
    **dict.fromkeys((".aiff", ".aif", ".aifc"), _AIFF),
    ".flac": Format("flac", ("flac",), 8, "cover"),
    ".mp3": Format("mp3", ("libmp3lame",), 2, "cover"),
    **dict.fromkeys((".ogg", ".oga"), _OGG),
    ".opus": Format("opus", ("libopus",), 8),
    **dict.fromkeys((".m4a", ".m4b"), _M4A),
    ".aac": Format("adts", ("aac",), 6),
    ".mka": Format("matroska", ("libopus", "aac", "flac"), 8),
    **dict.fromkeys((".mp4", ".m4v"), _MP4),
    ".mov": _MP4._replace(container="mov"),
    ".mkv": Format("matroska", ("libopus", "aac", "flac"), 8, "video"),
    ".webm": Format("webm", ("libopus",), 8, "video"),
    **dict.fromkeys((".raw", ".pcm"), Format("RAW")),
}

# What a folder is searched for. Raw PCM is left out, as it does not say its rate.
AUDIO_SUFFIXES = frozenset(FORMATS) - {".raw", ".pcm"} | {
    ".3gp", ".ac3", ".amr", ".ape", ".au", ".avi", ".mp2", ".sph", ".spx", ".wma", ".wmv", ".wv",
}  # fmt: skip
