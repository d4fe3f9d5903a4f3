"""Carrying the streams that are not masked into the output: which of them it holds, and copying those."""

import contextlib
import io
import itertools
import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from rtmask.files.demuxing import codec_of, family_of, kind_of, open_container, packets_of, shift
from rtmask.files.formats import FORMATS, Format, Unfit
from rtmask.files.stream_fields import copy_fields
from rtmask.files.tags import cover_comment, missing_tags, stream_tags

_FAMILIES = {"mp4": "mov", "webm": "matroska", "m2ts": "mpegts", "opus": "ogg"}
_MIME_TYPES = {"mjpeg": "image/jpeg", "png": "image/png"}
# MPEG-TS takes any stream, and hides the others as private data that nothing plays.
_TS_CODECS = {
    "h264", "hevc", "vvc", "mpeg1video", "mpeg2video", "mpeg4", "aac", "aac_latm", "ac3", "eac3", "mp2",
    "mp3", "opus", "dts", "dvb_subtitle",
}  # fmt: skip


def open_muxer(file: Any, form: Format, **options: str) -> OutputContainer:
    if form.container == "m2ts":
        form, options = form._replace(container="mpegts"), options | {"mpegts_m2ts_mode": "1"}
    return av.open(file, "w", form.container, container_options=options, metadata_errors="surrogateescape")


def is_same_family(origin: InputContainer, form: Format) -> bool:
    return family_of(origin) == _FAMILIES.get(form.container, form.container)


def label(stream: Any) -> str:
    kind = kind_of(stream)
    if kind == "audio":
        return (
            f"sound track {[track.index for track in stream.container.streams.audio].index(stream.index) + 1}"
        )
    if kind == "data":
        return "time code" if "timecode" in stream.metadata else f"the data in stream {stream.index}"
    names = {"video": "the pictures", "cover": "the cover", "attachment": "attachments"}
    return names.get(kind) or {"subtitle": "subtitles", "thumbnails": "thumbnails"}.get(
        kind, f"stream {stream.index}"
    )


def other_streams(origin: InputContainer, tracks: Collection[int]) -> list[Any]:
    """All but the sound tracks with these numbers, and the titles of MP4 chapters, which are written anew."""
    masked = [stream.index for number, stream in enumerate(origin.streams.audio, 1) if number in tracks]
    has_titles = family_of(origin) == "mov" and bool(origin.chapters())
    return [
        stream
        for stream in origin.streams
        if stream.index not in masked
        and not (has_titles and codec_of(stream) == "bin_data" and not _is_telemetry(stream))
    ]


def _is_telemetry(stream: Any) -> bool:
    return "GoPro MET" in stream.metadata.get("handler_name", "")


def describe_like(copy: Any, original: Any, form: Format, *, masked: bool) -> None:
    copy.disposition = original.disposition
    copy.metadata.update(stream_tags(original, masked=masked))
    if family_of(original.container) == "mpegts" and is_same_family(original.container, form):
        copy.id = original.id


def _muxer_takes(form: Format, add: Callable[[OutputContainer], object]) -> bool:
    """FFmpeg's own answer: whether it will write a header with this stream."""
    muxer = open_muxer(io.BytesIO(), form)
    try:
        add(muxer)
        muxer.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    finally:
        with contextlib.suppress(av.FFmpegError):
            muxer.close()
    return True


class Cargo:
    """The streams of `origin` that go with its masked `tracks` into a file of the format `form`."""

    def __init__(self, origin: InputContainer, path: Path, form: Format, tracks: Collection[int]) -> None:
        self.origin, self.path, self.form = origin, path, form
        self.same_format = FORMATS.get(path.suffix.lower()) == form and is_same_family(origin, form)
        self.comments: dict[str, str] = {}
        self.lost: list[str] = []
        self._ways: dict[int, Callable[[OutputContainer], Any]] = {}
        self._copies: dict[int, Any] = {}
        self._converted: set[int] = set()
        self._packets: Iterator[av.Packet] = iter(())
        self._seconds = -math.inf
        self._timecode = next(
            (s.metadata["timecode"] for s in origin.streams.data if "timecode" in s.metadata), ""
        )
        for stream in other_streams(origin, tracks):
            if way := self._way_for(stream):
                self._ways[stream.index] = way
            elif not (kind_of(stream) == "cover" and self._comment_on(stream)):
                self.lost.append(label(stream))

    @property
    def indices(self) -> Collection[int]:
        return self._ways.keys()

    @property
    def has_video(self) -> bool:
        return any(kind_of(self.origin.streams[index]) == "video" for index in self.indices)

    def _way_for(self, stream: Any) -> Callable[[OutputContainer], Any] | None:
        form, kind, codec = self.form, kind_of(stream), codec_of(stream)
        if kind == "cover":
            if codec in _MIME_TYPES and form.container == "matroska":
                return lambda output: self._attach(output, stream)
            fits = codec in _MIME_TYPES and form.container in ("mp3", "flac", "mp4")
            return self._copying(stream) if fits else None
        is_own_ogg = self.same_format and form.container == "ogg"
        wanted = {
            "video": form.video or (self.same_format and form.tracks) or is_own_ogg,
            "audio": form.tracks or is_own_ogg,
            "subtitle": form.video or (self.same_format and form.tracks),
            "attachment": form.container == "matroska",
            # FFmpeg would write other data into MOV with a description that nothing can read.
            "data": is_same_family(self.origin, form)
            and (
                family_of(self.origin) == "mpegts" or "timecode" in stream.metadata or _is_telemetry(stream)
            ),
        }
        if not wanted.get(kind):
            return None
        ways = [self._copying(stream)]
        if is_same_family(self.origin, form):  # Its tag may tell a profile, or what Apple's players need.
            ways.insert(0, self._copying(stream, keep_tag=True))
        elif (form.container in ("mpegts", "m2ts") and codec not in _TS_CODECS) or (
            form.container == "avi" and kind == "video"
        ):
            ways = []
        if form.subtitles and stream.codec_context and stream.codec_context.codec.text_sub:
            ways.append(lambda output: self._convert(output, stream))
        way = next((way for way in ways if _muxer_takes(form, way)), None)
        if kind == "video":
            if way is None:
                other = (
                    ".mkv" if stream.codec_context and form.container != "matroska" else ".wav for its sound"
                )
                raise Unfit(f"its format cannot hold {codec} video. Use {other}")
            self._check_edits(stream)
        return way

    def _check_edits(self, stream: Any) -> None:
        """An edit list may hide pictures that the visible ones are decoded from."""
        if family_of(self.origin) != "mov":
            return
        entries, hiding = stream.index_entries, False
        if len(entries) and entries[0].is_discard and not is_same_family(self.origin, self.form):
            raise Unfit(
                "its format would show the pictures that were trimmed off the start. Use .mp4 or .mov"
            )
        visible = False
        for entry in entries:
            if hiding and entry.is_keyframe:
                later = (other for other in entries if other.timestamp > entry.timestamp)
                if entry.is_discard and any(other.is_keyframe and not other.is_discard for other in later):
                    raise Unfit(
                        "the input's edit list has cuts, which cannot be copied. Use .wav for its sound"
                    )
            hiding = visible and (hiding or entry.is_discard)
            visible |= not entry.is_discard

    def _copying(self, stream: Any, *, keep_tag: bool = False) -> Callable[[OutputContainer], Any]:
        def add(output: OutputContainer) -> Any:
            self._converted.discard(stream.index)
            copy = output.add_stream_from_template(stream, opaque=True)
            if keep_tag and stream.codec_context:
                copy.codec_context.codec_tag = stream.codec_context.codec_tag
            elif codec_of(stream) == "hevc" and self.form.container in ("mp4", "mov"):
                is_inline = (stream.codec_context.extradata or b"\0")[
                    0
                ] == 0  # Its parameters, as in MPEG-TS.
                copy.codec_context.codec_tag = "hev1" if is_inline else "hvc1"  # Apple plays only the second.
            copy_fields(stream, copy)
            describe_like(copy, stream, self.form, masked=False)
            if self._timecode and kind_of(stream) == "video":
                copy.metadata.setdefault("timecode", self._timecode)
            return copy

        return add

    def _convert(self, output: OutputContainer, stream: Any) -> Any:
        """Subtitles keep their text and times in another codec."""
        self._converted.add(stream.index)
        stream.codec_context.open(strict=False)
        copy: Any = output.add_stream(str(self.form.subtitles), time_base=stream.time_base)
        copy.codec_context.subtitle_header = stream.codec_context.subtitle_header
        describe_like(copy, stream, self.form, masked=True)
        return copy

    def _picture(self, stream: Any) -> bytes:
        """Read apart, since the main pass through the file has yet to start."""
        with open_container(self.path) as again:
            return bytes(next(packets_of(again, [stream.index]), b""))

    def _attach(self, output: OutputContainer, stream: Any) -> None:
        mime_type, tags = _MIME_TYPES[codec_of(stream)], dict(stream.metadata)
        name = tags.pop("filename", f"cover.{mime_type.partition('/')[2].replace('jpeg', 'jpg')}")
        output.add_attachment(name.encode(errors="replace").decode(), mime_type, self._picture(stream))

    def _comment_on(self, stream: Any) -> bool:
        if self.comments or self.form.container not in ("ogg", "opus") or codec_of(stream) not in _MIME_TYPES:
            return False
        self.comments = cover_comment(_MIME_TYPES[codec_of(stream)], self._picture(stream))
        return True

    def add(self, output: OutputContainer, index: int) -> None:
        if (copy := self._ways[index](output)) is not None and copy.type != "attachment":
            self._copies[index] = copy

    def start(self, zero_seconds: float) -> None:
        """`zero_seconds` is the time in the input that becomes 0."""
        self._packets = self._retimed(zero_seconds)

    def copy_until(self, output: OutputContainer, seconds: float) -> None:
        while self._seconds <= seconds and (packet := next(self._packets, None)) is not None:
            if (ticks := packet.dts) is not None:
                self._seconds = ticks * packet.time_base.numerator / packet.time_base.denominator
            output.mux_one(packet)

    def _retimed(self, zero_seconds: float) -> Iterator[av.Packet]:
        streams = {index: self.origin.streams[index] for index in self._copies}
        packets = packets_of(self.origin, streams)
        if all(kind_of(stream) == "cover" for stream in streams.values()):  # They come before all else.
            packets = itertools.islice(packets, len(streams))
        shifts = {index: -round(zero_seconds / (stream.time_base or 1)) for index, stream in streams.items()}
        ends = {index: _end_of_visible(stream) for index, stream in streams.items()}
        hides, latest = is_same_family(self.origin, self.form), dict.fromkeys(streams, -(2**62))
        for packet in packets:
            index = packet.stream_index
            if packet.is_discard and (packet.dts or 0) > ends[index]:
                continue
            if packet.is_discard and not hides and (packet.pts or 0) + (packet.duration or 0) < 0:
                continue
            if index in self._converted and not (packet := self._recoded(packet)):
                continue
            if shifts[index]:
                shift(packet, shifts[index])
            if (dts := packet.dts) is not None:
                if dts <= latest[index] and streams[index].type != "subtitle":  # Muxers insist, as in ffmpeg.
                    packet.dts = dts = latest[index] + 1
                    packet.pts = max(dts, packet.pts or dts)
                latest[index] = dts
            packet.stream = self._copies[index]
            yield packet

    def _recoded(self, packet: Any) -> Any:
        subtitle = packet.stream.codec_context.decode2(packet)
        if not subtitle:
            return None
        recoded = self._copies[packet.stream_index].codec_context.encode_subtitle(subtitle)
        recoded.time_base, recoded.duration = packet.time_base, packet.duration
        recoded.pts = recoded.dts = packet.pts
        return recoded

    def lost_of_streams(self, masked: Collection[int], written: InputContainer) -> list[str]:
        """The tags and marks that the carried streams, and those with the indices `masked`, did not keep."""
        lost = list(self.lost)
        if any("timecode" in map(str.lower, tags.metadata) for tags in (written, *written.streams)):
            lost = [name for name in lost if name != "time code"]
        kept = [self.origin.streams[index] for index in sorted({*self.indices, *masked})]
        for kind in ("video", "audio", "subtitle"):
            olds, news = ([s for s in streams if kind_of(s) == kind] for streams in (kept, written.streams))
            lost += map(label, olds[len(news) :])
            for old, new in zip(olds, news, strict=False):
                wanted = stream_tags(old, masked=True)
                names = missing_tags(wanted, written.metadata | new.metadata, of_stream=True)
                marks = old.disposition & ~new.disposition & ~(Disposition.default if len(olds) == 1 else 0)
                if (
                    kind == "video"
                    and abs((old.sample_aspect_ratio or 1) - (new.sample_aspect_ratio or 1)) > 0.01
                ):
                    names.append("aspect ratio")
                if names := names + [f"{mark.name} mark" for mark in marks]:
                    lost.append(f"the {' and '.join(names)} of {label(old)}")
        return lost


def _end_of_visible(stream: Any) -> float:
    """The decoding time of the last packet that no edit list hides."""
    entries = stream.index_entries
    visible = (entries[at] for at in reversed(range(len(entries))) if not entries[at].is_discard)
    return next((entry.timestamp for entry in visible), math.inf)
