"""Naming what an output lacks. Muxers drop things without a word, so the finished file is asked."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from av.container import InputContainer
from av.stream import Disposition

from rtmask.files.codecs import Coding, alike
from rtmask.files.demuxing import family_of, kind_of, opened_if_known, other_streams, speakers_of
from rtmask.files.formats import Format, Unfit
from rtmask.files.source import ENCODINGS, AudioInfo
from rtmask.files.tags import file_tags, stream_tags

_BOILERPLATE = ("handler_name", "vendor_id", "creation_time")  # Of a stream, and not worth a line.
_LABELS = {
    "video": "the pictures",
    "cover": "the cover",
    "attachment": "attachments",
    "subtitle": "subtitles",
    "thumbnails": "thumbnails",
}


def _label(stream: Any) -> str:
    if (kind := kind_of(stream)) == "audio":
        indices = [track.index for track in stream.container.streams.audio]
        return f"sound track {indices.index(stream.index) + 1}"
    other = "time code" if "timecode" in stream.metadata else f"the data in stream {stream.index}"
    return _LABELS.get(kind, other)


def _missing(wanted: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    """Formats rename some tags and reword others, so either the name or the text will do."""
    keys, texts = {key.lower() for key in found}, {"", "und", *found.values()}
    return [key.lower() for key, text in wanted.items() if key.lower() not in keys and text not in texts]


def lost_of_file(origin: InputContainer, written: InputContainer | None, dropped: list[Any]) -> list[str]:
    """The `dropped` streams, and the tags and chapters that are not in `written`."""
    found: dict[str, str] = {}
    if written:
        for stream in written.streams:
            is_ogg = family_of(written) == "ogg" and stream.type == "audio"
            found |= {
                key: text for key, text in stream.metadata.items() if is_ogg or key.lower() == "timecode"
            }
        found |= written.metadata
    has_timecode = "timecode" in map(str.lower, found)
    lost = [name for name in map(_label, dropped) if not (name == "time code" and has_timecode)]
    if keys := _missing(file_tags(origin), found):
        lost.append(f"the tag{'s' * (len(keys) > 1)} {' '.join(map(repr, keys))}")
    if len(written.chapters() if written else ()) < len(origin.chapters()):
        lost.append("chapters")
    return lost


def lost_in_plain_audio(info: AudioInfo, path: Path | None) -> list[str]:
    """For the file at `path`, or a pipe, which holds this one track."""
    with opened_if_known(info.origin) as origin, opened_if_known(path) as written:
        return lost_of_file(origin, written, other_streams(origin, [info.track])) if origin else []


def counterparts(origin: InputContainer, kept: Collection[int], written: InputContainer) -> dict[int, Any]:
    """The streams of `written`, by the indices of those of `origin` that they were made from."""
    pairs: dict[int, Any] = {}
    for kind in ("video", "audio", "subtitle"):
        olds = [index for index in sorted(kept) if kind_of(origin.streams[index]) == kind]
        news = [stream for stream in written.streams if kind_of(stream) == kind]
        if kind == "video" and len(news) < len(olds):
            raise Unfit("its format did not take the pictures. Use .mkv")
        pairs |= dict.fromkeys(olds) | dict(zip(olds, news, strict=False))
    return pairs


def lost_of_stream(old: Any, new: Any) -> list[str]:
    if new is None:
        return [_label(old)]
    moved = {f"file {key}": text for key, text in new.container.metadata.items()}
    names = _missing(stream_tags(old, masked=True), moved | new.metadata)
    names = [name for name in names if name not in _BOILERPLATE]
    marks = old.disposition & ~new.disposition
    if sum(stream.type == new.type for stream in new.container.streams) == 1:
        marks &= ~Disposition.default
    names += [f"{mark.name} mark" for mark in marks]
    if old.type == "video" and abs((old.sample_aspect_ratio or 1) - (new.sample_aspect_ratio or 1)) > 0.01:
        names.append("aspect ratio")
    return [f"the {' and '.join(names)} of {_label(old)}"] if names else []


def lost_of_sound(info: AudioInfo, coding: Coding, new: Any, form: Format, same_format: bool) -> list[str]:
    is_named = new and new.codec_context and not coding.layout.endswith("channels")
    speakers: Sequence[str] = speakers_of(new.layout) if is_named else ()
    is_degraded = info.lossless and not coding.lossless and form.video
    losses = {
        "the speaker layout": info.channels > 2 and info.speakers and not alike(speakers, info.speakers),
        f"the rate of {info.rate} Hz": coding.rate != info.rate,
        "lossless sound": is_degraded,
        f"the codec {info.codec}, which became {coding.codec}": (
            same_format and info.codec not in (None, coding.codec) and not is_degraded
        ),
        "more than 24 bits": coding.lossless
        and ENCODINGS[coding.encoding].bits < ENCODINGS[info.encoding].bits,
    }
    return [name for name, is_lost in losses.items() if is_lost]
