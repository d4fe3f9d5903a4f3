"""Writing a file with PyAV: the masked tracks are encoded, and all else in the input is carried over."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import soundfile
from av.container import InputContainer, OutputContainer

from rtmask.atomic import partial_beside
from rtmask.files.carrying import Cargo, describe_like, is_same_family, open_muxer
from rtmask.files.codecs import Coding, choose_coding
from rtmask.files.demuxing import (
    first_seconds,
    kind_of,
    open_container,
    opened_if_known,
    packets_of,
)
from rtmask.files.encoding import Encoder
from rtmask.files.formats import Format
from rtmask.files.losses import counterparts, lost_of_file, lost_of_sound, lost_of_stream
from rtmask.files.sndfile import native_name, vorbis_writer
from rtmask.files.source import AudioInfo, Sink, cut_short
from rtmask.files.tags import chapter_comments, chapters_of, file_tags, needs_named_keys
from rtmask.files.wav import mask_of

_COMMENTED = ("flac", "ogg", "opus")  # Their chapters are tags.
_TS_DELAY_MICROSECONDS = 700_000  # Between a packet and its time, for a decoder's buffer. As in ffmpeg.
_INTERLEAVING_MICROSECONDS = 2_000_000  # The muxer holds this much video while it waits for a sparse stream.


@contextlib.contextmanager
def container_writer(
    path: Path, form: Format, tracks: Sequence[AudioInfo], lost: list[str]
) -> Iterator[list[Sink]]:
    """What the file turns out not to hold is added to `lost`."""
    source = tracks[0].origin
    try:
        with opened_if_known(source) as origin:
            cargo = (
                Cargo(origin, source, form, [info.track for info in tracks]) if origin and source else None
            )
            same_format = bool(cargo and cargo.same_format)
            alone = len(tracks) == 1 and not (cargo and cargo.indices)
            codings = [choose_coding(form, info, same_format=same_format, alone=alone) for info in tracks]
            writer = _vorbis_writer if codings[0].codec == "vorbis" else _encoding_writer
            with writer(path, form, tracks, codings, cargo) as sinks:
                yield sinks
            if origin and cargo:
                with opened_if_known(path) as written:
                    lost += _losses(cargo, written, tracks, codings)
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror, path) from None
    except OverflowError:  # Of FFmpeg's 64 bits.
        raise cut_short(source, "its timestamps are out of range") from None


def _masked_streams(origin: InputContainer, tracks: Sequence[AudioInfo]) -> list[Any]:
    return [
        origin.streams.audio[info.track - 1] for info in tracks if info.track <= len(origin.streams.audio)
    ]


def _zero_seconds(form: Format, tracks: Sequence[AudioInfo], cargo: Cargo | None) -> float:
    """The time in the input at which the output's clock starts."""
    if cargo is None or not (form.tracks or form.video or cargo.has_video):
        return tracks[0].start_seconds
    if is_same_family(cargo.origin, form):
        return 0.0
    streams = [cargo.origin.streams[index] for index in cargo.indices]
    return first_seconds(streams, ("video", "audio"), min(info.start_seconds for info in tracks))


def _open_output(path: Path, form: Format, cargo: Cargo | None, zero_seconds: float) -> OutputContainer:
    """With the tags and chapters of the input."""
    tags = file_tags(cargo.origin) | cargo.comments if cargo else {}
    chapters = chapters_of(cargo.origin, zero_seconds) if cargo else []
    options = {"max_interleave_delta": str(_INTERLEAVING_MICROSECONDS)}
    is_own = bool(cargo and is_same_family(cargo.origin, form))
    if form.container in ("aiff", "caf"):
        # Without FFmpeg's name among the tags, their chunk is written only when it is needed.
        options |= {"fflags": "bitexact"} | ({"write_id3v2": "1"} if tags or chapters else {})
    elif form.container == "mp4" and not form.video:
        options["brand"] = "M4A "
    elif form.container in ("mp4", "mov") and cargo and is_own and needs_named_keys(tags):
        if not any(kind_of(stream) == "cover" for stream in cargo.origin.streams):  # They exclude a cover.
            options["movflags"] = "use_metadata_tags"
    elif form.container in ("mpegts", "m2ts"):
        options |= {"max_delay": str(_TS_DELAY_MICROSECONDS), "mpegts_copyts": str(int(is_own))}
    output = open_muxer(f"file:{path}", form, **options)
    if form.container in _COMMENTED:
        tags |= chapter_comments(chapters)
    else:
        output.set_chapters(chapters)
    output.metadata.update(tags)
    return output


@contextlib.contextmanager
def _encoding_writer(
    path: Path, form: Format, tracks: Sequence[AudioInfo], codings: Sequence[Coding], cargo: Cargo | None
) -> Iterator[list[Sink]]:
    zero_seconds = _zero_seconds(form, tracks, cargo)

    def catch_up(seconds: float) -> None:
        if cargo:
            cargo.copy_until(output, seconds)

    with _closing(_open_output(path, form, cargo, zero_seconds)) as output:
        originals = _masked_streams(cargo.origin, tracks) if cargo else []
        places = [stream.index for stream in originals] or [-1]
        encoders = []
        for index in sorted({*places, *(cargo.indices if cargo else ())}):
            if index in places:
                at = places.index(index)
                encoders.append(Encoder(output, form, tracks[at], codings[at], zero_seconds, catch_up))
                if originals:
                    describe_like(encoders[-1].stream, originals[at], masked=True)
                if form.container in _COMMENTED:  # There a track's tags and the file's are one list.
                    _give_way(encoders[-1].stream.metadata, output.metadata)
            elif cargo:
                cargo.add(output, index)
        if form.container == "flac" and tracks[0].channels > 2 and not mask_of(tracks[0].speakers):
            output.metadata["WAVEFORMATEXTENSIBLE_CHANNEL_MASK"] = "0x0"  # No speakers, by RFC 9639.
        output.start_encoding()
        if cargo:
            cargo.start(zero_seconds)
        yield [Sink(encoder.write, encoder.coding.clips) for encoder in encoders]
        for encoder in encoders:
            encoder.finish()
        catch_up(math.inf)


def _give_way(tags: dict[str, str], others: dict[str, str]) -> None:
    for key in [key for key in tags if key.lower() in map(str.lower, others)]:
        del tags[key]


@contextlib.contextmanager
def _closing(output: OutputContainer) -> Iterator[OutputContainer]:
    """A failure to finish an abandoned file must not hide why it was abandoned."""
    try:
        yield output
    except BaseException:
        with contextlib.suppress(av.FFmpegError):
            output.close()
        raise
    output.close()


@contextlib.contextmanager
def _vorbis_writer(
    path: Path, form: Format, tracks: Sequence[AudioInfo], codings: Sequence[Coding], cargo: Cargo | None
) -> Iterator[list[Sink]]:
    """libsndfile encodes it but knows few tags, so FFmpeg then copies it into a file with all of them."""
    is_tagged = cargo and (file_tags(cargo.origin) or cargo.comments or cargo.origin.chapters())
    bare = partial_beside(path) if is_tagged else path
    try:
        if is_tagged:
            bare.touch(0o600, exist_ok=False)
        with vorbis_writer(bare, tracks[0]) as write:
            yield [Sink(write, clips=False)]
        if is_tagged:
            with _closing(_open_output(path, form, cargo, tracks[0].start_seconds)) as output:
                _copy_vorbis(bare, output)
    finally:
        if is_tagged:
            bare.unlink(missing_ok=True)


def _copy_vorbis(path: Path, output: OutputContainer) -> None:
    """The times are counted by decoding, since FFmpeg misjudges the length of a page's first packet."""
    frames = soundfile.info(native_name(path)).frames
    with open_container(path) as encoded:
        stream, position = encoded.streams.audio[0], -1
        copy = output.add_stream_from_template(stream, opaque=True)
        output.start_encoding()
        for original in packets_of(encoded, [stream.index]):
            packet: Any = av.Packet(bytes(original))  # Without FFmpeg's guess at what to trim.
            samples = sum(frame.samples for frame in stream.decode(packet))
            packet.pts = packet.dts = position
            packet.duration = (
                1 if position < 0 else min(samples, frames - position)
            )  # The first has no sound.
            packet.time_base, packet.stream = stream.time_base, copy
            position += packet.duration
            output.mux_one(packet)


def _losses(
    cargo: Cargo, written: InputContainer | None, tracks: Sequence[AudioInfo], codings: Sequence[Coding]
) -> list[str]:
    origin, masked = cargo.origin, [stream.index for stream in _masked_streams(cargo.origin, tracks)]
    lost = lost_of_file(origin, written, cargo.dropped)
    if written:  # FFmpeg does not open the very shortest files.
        pairs = counterparts(origin, [*cargo.indices, *masked], written)
        for index, new in pairs.items():
            lost += lost_of_stream(origin.streams[index], new)
        for index, info, coding in zip(masked, tracks, codings, strict=False):
            lost += lost_of_sound(info, coding, pairs.get(index), cargo.form, cargo.same_format)
    return lost
