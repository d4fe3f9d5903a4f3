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

from rtmask.files.demuxing import (
    codec_of,
    family_of,
    is_telemetry,
    kind_of,
    open_container,
    opened_if_known,
    other_streams,
    packets_of,
    seconds_of,
    shift,
)
from rtmask.files.formats import FORMATS, Format, Unfit
from rtmask.files.stream_fields import copy_fields
from rtmask.files.tags import cover_comment, stream_tags

_FAMILIES = {"mp4": "mov", "webm": "matroska", "m2ts": "mpegts", "opus": "ogg"}
_MIME_TYPES = {"mjpeg": "image/jpeg", "png": "image/png"}
# MPEG-TS takes any stream, and hides the others as private data that nothing plays.
_TS_CODECS = {
    "h264", "hevc", "vvc", "mpeg1video", "mpeg2video", "aac", "aac_latm", "ac3", "eac3", "mp2",
    "mp3", "opus", "dts", "dvb_subtitle",
}  # fmt: skip
_MOST_REORDERED = 8  # Pictures that are decoded after a key frame and shown before it.


def open_muxer(file: Any, form: Format, **options: str) -> OutputContainer:
    if form.container == "m2ts":
        form, options = form._replace(container="mpegts"), options | {"mpegts_m2ts_mode": "1"}
    return av.open(file, "w", form.container, container_options=options, metadata_errors="surrogateescape")


def is_same_family(origin: InputContainer, form: Format) -> bool:
    return family_of(origin) == _FAMILIES.get(form.container, form.container)


def describe_like(copy: Any, original: Any, *, masked: bool) -> None:
    copy.disposition = original.disposition
    copy.metadata.update(stream_tags(original, masked=masked))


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


def suffix_holding(video: Any) -> str | None:
    """That of a format that these pictures can be copied to."""

    def add(output: OutputContainer) -> None:
        output.add_stream_from_template(video, opaque=True)

    suffixes = (".mov", ".mkv") if family_of(video.container) == "mov" else (".mkv", ".mov")
    return next((suffix for suffix in suffixes if _muxer_takes(FORMATS[suffix], add)), None)


def suffix_for(path: Path) -> str:
    """That of a format that holds what is in a file of a video format that cannot be written."""
    with opened_if_known(path) as origin:
        videos = [stream for stream in origin.streams if kind_of(stream) == "video"] if origin else []
        return suffix_holding(videos[0]) or ".mkv" if videos else ".wav"


class Cargo:
    """The streams of `origin` that go with its masked `tracks` into a file of the format `form`."""

    def __init__(self, origin: InputContainer, path: Path, form: Format, tracks: Collection[int]) -> None:
        self.origin, self.path, self.form = origin, path, form
        self.same_format = FORMATS.get(path.suffix.lower()) == form and is_same_family(origin, form)
        self.comments: dict[str, str] = {}
        self.dropped: list[Any] = []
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
                self.dropped.append(stream)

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
        way = next((way for way in self._ways_to_try(stream) if _muxer_takes(form, way)), None)
        if kind == "video" and self._wants(stream):
            if way is None:
                other = suffix_holding(stream) or ".wav for its sound"
                raise Unfit(f"its format cannot hold {codec} video. Use {other}")
            _check_edits(stream, is_same_family(self.origin, form))
            if form.container in ("mpegts", "m2ts", "flv") and self._is_turned(stream):
                raise Unfit("its format would show the pictures on their side. Use .mov")
        return way

    def _wants(self, stream: Any) -> bool:
        form, kind = self.form, kind_of(stream)
        if kind == "data":  # FFmpeg would write the rest into MOV with a description that nothing can read.
            is_known = (
                family_of(self.origin) == "mpegts" or "timecode" in stream.metadata or is_telemetry(stream)
            )
            return is_known and is_same_family(self.origin, form)
        if kind == "attachment":
            return form.container == "matroska"
        is_own = self.same_format and (form.tracks or form.container == "ogg")
        return (
            is_own or form.tracks
            if kind == "audio"
            else kind in ("video", "subtitle") and (is_own or form.video)
        )

    def _ways_to_try(self, stream: Any) -> Iterator[Callable[[OutputContainer], Any]]:
        if not self._wants(stream):
            return
        container, codec = self.form.container, codec_of(stream)
        if not (is_own := is_same_family(self.origin, self.form)):
            if container in ("mpegts", "m2ts") and codec not in _TS_CODECS:
                return
            if container == "avi" and stream.type == "video":  # It has no times for reordered pictures.
                return
        if is_own or codec == "prores":  # Its tag may tell a profile, or what Apple's players need.
            yield self._copying(stream, keep_tag=True)
        yield self._copying(stream)
        if self.form.subtitles and stream.codec_context and stream.codec_context.codec.text_sub:
            yield lambda output: self._convert(output, stream)

    def _is_turned(self, stream: Any) -> bool:
        """PyAV tells only of a decoded picture."""
        if family_of(self.origin) not in ("mov", "matroska"):
            return False
        with open_container(self.path) as again, contextlib.suppress(av.FFmpegError):
            pictures: Any = again.decode(again.streams[stream.index])
            return any(picture.rotation for picture in itertools.islice(pictures, 1))
        return False

    def _copying(self, stream: Any, *, keep_tag: bool = False) -> Callable[[OutputContainer], Any]:
        def add(output: OutputContainer) -> Any:
            self._converted.discard(stream.index)
            copy = output.add_stream_from_template(stream, opaque=True)
            if keep_tag and stream.codec_context:
                copy.codec_context.codec_tag = stream.codec_context.codec_tag
            elif codec_of(stream) == "hevc" and self.form.container in ("mp4", "mov"):
                # Apple plays only hvc1, which needs the parameters in the header. MPEG-TS has them inline.
                has_header = (stream.codec_context.extradata or b"").startswith(b"\1")
                copy.codec_context.codec_tag = "hvc1" if has_header else "hev1"
            copy_fields(stream, copy)
            describe_like(copy, stream, masked=False)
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
        describe_like(copy, stream, masked=True)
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
            self._seconds = seconds_of(packet) or self._seconds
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


def _check_edits(stream: Any, can_hide: bool) -> None:
    """An edit list may hide pictures that the visible ones are decoded from, so they cannot be left out."""
    if family_of(stream.container) != "mov":
        return
    entries = stream.index_entries
    visible = [at for at, entry in enumerate(entries) if not entry.is_discard]
    if not visible or len(visible) == len(entries):
        return
    if any(
        entry.is_discard and entry.is_keyframe
        for entry in entries[visible[0] : max(visible[-1] - _MOST_REORDERED, 0)]
    ):
        raise Unfit("the input's edit list has cuts, which cannot be copied. Use .wav for its sound")
    if visible[0] and not can_hide:
        raise Unfit("its format would show the pictures that were trimmed off the start. Use .mp4 or .mov")


def _end_of_visible(stream: Any) -> float:
    """The decoding time of the last packet that no edit list hides."""
    entries = stream.index_entries
    visible = (entries[at] for at in reversed(range(len(entries))) if not entries[at].is_discard)
    return next((entry.timestamp for entry in visible), math.inf)
