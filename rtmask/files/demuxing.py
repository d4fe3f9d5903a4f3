"""Opening a container with PyAV, and reading its packets on a clock that never runs backwards."""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

LONGEST_PAUSE_SECONDS = 3600
# These open other files, which their contents or their name lead to.
_REFERRING = {
    "avisynth", "concat", "dash", "dvdvideo", "hls", "image2", "imf", "mlv", "rtp", "rtsp", "sap", "sdp",
    "vapoursynth", "vobsub",
}  # fmt: skip
_SELF_CONTAINED = ",".join(sorted(av.formats_available - _REFERRING))
# Made to be joined and left anywhere: they state no length, lose packets, and may restart their clock.
BROADCAST = ("mpegts", "mpeg", "flv")
_RESTART_SECONDS = 0.5  # A smaller step back is jitter.


def open_container(path: Path, **options: str) -> InputContainer:
    options |= {"protocol_whitelist": "file", "format_whitelist": _SELF_CONTAINED}
    # With "file:", no name is taken for a URL. Tags in any encoding pass through as they are.
    return av.open(f"file:{path}", container_options=options, metadata_errors="surrogateescape")


@contextlib.contextmanager
def opened_if_known(path: Path | None) -> Iterator[InputContainer | None]:
    """None for the few files that soundfile reads and FFmpeg does not."""
    try:
        container = open_container(path) if path else None
    except av.FFmpegError:
        container = None
    with container or contextlib.nullcontext():
        yield container


def family_of(container: InputContainer) -> str:
    """The first of its demuxer's names: "mov" for MP4, "matroska" for WebM."""
    return container.format.name.partition(",")[0]


def default_track(container: InputContainer) -> int:
    """The number of the sound track that a player would choose."""
    tracks = container.streams.audio
    ranks = [(bool(track.codec_context), bool(track.disposition & Disposition.default)) for track in tracks]
    return ranks.index(max(ranks)) + 1


def kind_of(stream: Any) -> str:
    """Its type, or "cover"."""
    is_still = stream.disposition & (Disposition.attached_pic | Disposition.timed_thumbnails)
    return "cover" if is_still == Disposition.attached_pic else "thumbnails" if is_still else stream.type


def codec_of(stream: Any) -> str:
    if stream.codec_context:
        return stream.codec_context.codec.canonical_name
    return (stream.name if stream.type == "data" else None) or "unknown"


def is_telemetry(stream: Any) -> bool:
    return "GoPro MET" in stream.metadata.get("handler_name", "")


def other_streams(origin: InputContainer, tracks: Collection[int]) -> list[Any]:
    """All but the sound tracks with these numbers, and the titles of MP4 chapters, which are written anew."""
    passed = [stream.index for number, stream in enumerate(origin.streams.audio, 1) if number in tracks]
    if family_of(origin) == "mov" and origin.chapters():
        passed += [s.index for s in origin.streams.data if codec_of(s) == "bin_data" and not is_telemetry(s)]
    return [stream for stream in origin.streams if stream.index not in passed]


def first_seconds(streams: Iterable[Any], kinds: Collection[str], latest: float) -> float:
    """When the first of the `streams` of these `kinds` starts, or `latest` if that is earlier."""
    timed = [s for s in streams if kind_of(s) in kinds and s.start_time is not None and s.time_base]
    return min([latest, *(float(stream.start_time * stream.time_base) for stream in timed)])


def speakers_of(layout: av.AudioLayout) -> tuple[str, ...]:
    names = tuple(channel.name for channel in layout.channels)
    return () if {"NONE", "UNK", "UNSD"} & set(names) else names


def packets_of(container: InputContainer, indices: Collection[int]) -> Iterator[av.Packet]:
    """Those of the streams `indices`, to the end of the file."""
    for stream in container.streams:
        stream.discard = Discard.default if stream.index in indices else Discard.all
    packets = (packet for packet in _demuxed(container) if packet.stream_index in indices)
    if family_of(container) in BROADCAST:
        return _without_restarts(packets, _shifts_of(Path(container.name.removeprefix("file:"))))
    return packets


def _demuxed(container: InputContainer) -> Iterator[av.Packet]:
    """Without the empty ones that PyAV ends with. Some of those belong to streams that it does not know."""
    with contextlib.suppress(IndexError):
        yield from filter(lambda packet: packet.size, container.demux())


def _in_parts(packets: Iterator[av.Packet]) -> Iterator[tuple[av.Packet, int]]:
    """With the number of times that its stream's clock has restarted, as it does in joined files."""
    latest: dict[int, tuple[float, int]] = {}
    newest = 0
    for packet in packets:
        part = newest
        if packet.stream.type in ("audio", "video"):
            seconds = seconds_of(packet)
            last_seconds, part = latest.get(packet.stream_index, (seconds or 0, part))
            if seconds is not None:
                part += not -_RESTART_SECONDS < seconds - last_seconds < LONGEST_PAUSE_SECONDS
                latest[packet.stream_index], newest = (seconds, part), max(newest, part)
        yield packet, part


def _shifts_of(path: Path) -> Iterator[float]:
    """For each later part, the seconds that put it after the rest. It reads only as far as it is asked."""
    shifts, end_seconds = [0.0], 0.0
    with open_container(path) as container:
        for packet, part in _in_parts(_demuxed(container)):
            if packet.stream.type in ("audio", "video") and (seconds := seconds_of(packet)) is not None:
                if part == len(shifts):
                    shifts.append(end_seconds - seconds)
                    yield shifts[part]
                length_seconds = float((packet.duration or 0) * packet.time_base)
                end_seconds = max(end_seconds, seconds + shifts[part] + length_seconds)


def _without_restarts(packets: Iterator[av.Packet], later_shifts: Iterator[float]) -> Iterator[av.Packet]:
    """All streams of a part move by the same time, so they stay in step."""
    shifts = [0.0]
    for packet, part in _in_parts(packets):
        if part == len(shifts):
            shifts.append(next(later_shifts, shifts[-1]))
        if part:
            shift(packet, round(shifts[part] / packet.time_base))
        yield packet


def seconds_of(packet: av.Packet) -> float | None:
    """When it is decoded."""
    return None if packet.dts is None else packet.dts * float(packet.time_base)


def shift(packet: av.Packet, ticks: int) -> None:
    packet.pts = None if packet.pts is None else packet.pts + ticks
    packet.dts = None if packet.dts is None else packet.dts + ticks


def peeked(items: Iterator[Any], count: int) -> tuple[list[Any], Iterator[Any]]:
    """The first `count` of `items`, and all of them."""
    head = list(itertools.islice(items, count))
    return head, itertools.chain(head, items)
