"""Carrying tags and chapters from one container to another."""

import base64
import struct
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from av.container import InputContainer

from rtmask.files.demuxing import family_of

# These describe how the old file was written, and the new one has its own.
_OF_THE_FILE = ("encoder", "major_brand", "minor_version", "compatible_brands", "duration")
# These describe the old sound's loudness, size or padding, and would be false of the new.
_OF_THE_SOUND = (
    "itunsmpb", "itunnorm", "replaygain", "r128", "id3v2_priv", "bps", "number_of_", "_statistics", "tlen",
    "waveformatextensible",
)  # fmt: skip
# The tags that have boxes of their own in MP4, which all players read.
_ITUNES_TAGS = {
    "title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright",
    "grouping", "lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "track",
    "disc", "creation_time", "location", "timecode",
}  # fmt: skip
_FRONT_COVER = 3


def _without(tags: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    return {key: text for key, text in tags.items() if not key.lower().startswith(prefixes)}


def _is_lone_ogg(container: InputContainer) -> bool:
    """Ogg keeps a file's tags with its stream."""
    return family_of(container) == "ogg" and len(container.streams.audio) == 1


def file_tags(container: InputContainer) -> dict[str, str]:
    tags = container.metadata | (container.streams.audio[0].metadata if _is_lone_ogg(container) else {})
    return _without(tags, _OF_THE_FILE + _OF_THE_SOUND)


def stream_tags(stream: Any, *, masked: bool) -> dict[str, str]:
    tags = dict(stream.metadata)
    if stream.type == "audio" and _is_lone_ogg(stream.container):
        tags = {key: text for key, text in tags.items() if key.lower() == "language"}
    if family_of(stream.container) == "mov" and "name" in tags:  # FFmpeg reads a track's title by this name.
        tags["title"] = tags.pop("name")
    return _without(tags, _OF_THE_FILE + _OF_THE_SOUND if masked else ("duration",))


def needs_named_keys(tags: Mapping[str, str]) -> bool:
    """Whether MP4 needs the other way of holding tags, which phones and cameras use."""
    return any(key.lower().partition("-")[0] not in _ITUNES_TAGS for key in tags)


def chapters_of(container: InputContainer, zero_seconds: float) -> list[Any]:
    """On a clock that starts at `zero_seconds`."""
    chapters: list[Any] = [chapter for chapter in container.chapters() if chapter["time_base"]]
    for chapter in chapters:
        ticks = round(zero_seconds / chapter["time_base"])
        chapter["start"] = max(chapter["start"] - ticks, 0)
        chapter["end"] = max(chapter["end"] - ticks, chapter["start"])
    return chapters


def start_of(chapter: Any) -> Fraction:
    return chapter["start"] * chapter["time_base"]


def title_of(chapter: Any) -> str:
    return next((text for key, text in chapter["metadata"].items() if key.lower() == "title"), "")


def chapter_comments(chapters: list[Any]) -> dict[str, str]:
    """As Vorbis comments. FFmpeg writes none into FLAC."""
    comments = {}
    for number, chapter in enumerate(chapters[:1000]):
        minutes, milliseconds = divmod(round(start_of(chapter) * 1000), 60_000)
        comments[f"CHAPTER{number:03}"] = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        if title := title_of(chapter):
            comments[f"CHAPTER{number:03}NAME"] = title
    return comments


def cover_comment(mime_type: str, picture: bytes) -> dict[str, str]:
    """Ogg holds a cover as a FLAC picture block in a comment. Its description and sizes may be blank."""
    block = struct.pack(">II", _FRONT_COVER, len(mime_type)) + mime_type.encode()
    block += struct.pack(">20xI", len(picture)) + picture
    return {"METADATA_BLOCK_PICTURE": base64.b64encode(block).decode()}
