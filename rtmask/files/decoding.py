"""Reading compressed audio, and the sound of videos, with PyAV."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from rtmask.files.containers import mp3_frame_bytes
from rtmask.files.source import Block, Source, cut_short

SAMPLE_FORMATS = {"s16": "int16", "s32": "int32", "flt": "float32", "dbl": "float64"}
_LOSSLESS_ENCODINGS = {"u8": "PCM_U8", "s32": "PCM_24", "flt": "FLOAT", "dbl": "DOUBLE"}
# These describe the old file or its loudness, and would be false of the new one.
_STALE_TAGS = (
    "encoder", "major_brand", "minor_version", "compatible_brands", "itunsmpb", "itunnorm", "duration",
    "replaygain", "r128", "id3v2_priv",
)  # fmt: skip
_SLACK_SECONDS = 0.1  # Stated times are rounded, and may count the encoder's padding.
_LONGEST_PAUSE_SECONDS = 3600
_LONGEST_MP3_FRAME_BYTES = 1441


def open_container(path: Path) -> av.container.InputContainer:
    # With "file:", no name is taken for a URL. Playlists, which FFmpeg would follow, may name only files.
    return av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="replace")


def sound_track(container: av.container.InputContainer) -> av.AudioStream:
    """The one that a player would choose."""
    return max(
        container.streams.audio, key=lambda stream: bool(stream.disposition & av.stream.Disposition.default)
    )


def tags_in(container: av.container.InputContainer) -> dict[str, str]:
    # Ogg keeps its tags with the stream.
    tags = container.metadata | (sound_track(container).metadata if container.format.name == "ogg" else {})
    return {key.lower(): text for key, text in tags.items() if not key.lower().startswith(_STALE_TAGS)}


@contextlib.contextmanager
def open_compressed(path: Path) -> Iterator[Source]:
    try:
        container = open_container(path)
    except av.FFmpegError as error:
        raise ValueError(f"{path} is not audio, or is damaged ({error.strerror})") from None
    with container:
        if not container.streams.audio:
            raise ValueError(f"{path} has no sound")
        stream = sound_track(container)
        decoder = stream.codec_context
        if decoder is None or not (decoder.format and decoder.sample_rate and decoder.channels):
            raise ValueError(f"{path} is not audio, or is damaged")
        if decoder.name == "flac":
            decoder.options = {"err_detect": "crccheck+explode"}
        lossless = decoder.codec.lossless and not decoder.codec.lossy
        encoding = _LOSSLESS_ENCODINGS.get(decoder.format.packed.name, "PCM_16") if lossless else "PCM_16"
        source = Source(
            decoder.sample_rate,
            decoder.channels,
            encoding,
            frames=stream.duration if container.format.name == "flac" else None,
            seconds=container.duration / av.time_base if container.duration else None,
            tags=tags_in(container),
            bit_rate=None
            if lossless
            else decoder.bit_rate or (None if container.streams.video else container.bit_rate),
            codec=decoder.name,
            origin=path,
            blocks=lambda: _blocks(path, stream, source),
        )
        yield source


def _blocks(path: Path, stream: av.AudioStream, source: Source) -> Iterator[Block]:
    """The decoder's small frames are gathered first, since each conversion has a fixed cost."""
    gathered, block_frames = av.AudioFifo(), source.block_frames
    packed = stream.format.packed.name if stream.format.packed.name in SAMPLE_FORMATS else "s16"
    interleaver = av.AudioResampler(packed)

    def emptied() -> Iterator[Block]:
        for frame in interleaver.resample(gathered.read()) if gathered.samples else ():
            if (frame.sample_rate, frame.layout.nb_channels) != (source.rate, source.channels):
                raise ValueError(
                    f"{path} does not have the rate and channels that it states: convert it with ffmpeg"
                )
            yield frame.to_ndarray().reshape(-1, source.channels)

    try:
        for frame in _frames(path, stream, source):
            frame.pts = None  # Or the queue insists on unbroken times.
            try:
                gathered.write(frame)
            except ValueError:
                raise ValueError(
                    f"{path} changes its rate or channels part-way: convert it with ffmpeg"
                ) from None
            if gathered.samples >= block_frames:
                yield from emptied()
        yield from emptied()
    except av.FFmpegError as error:
        raise cut_short(
            path, f"it cannot be decoded past {gathered.samples_written / source.rate:.1f} s"
        ) from error


def _frames(path: Path, stream: av.AudioStream, source: Source) -> Iterator[av.AudioFrame]:
    """Every frame, or an error if audio is missing."""
    container: Any = stream.container
    is_mp3, may_pause = container.format.name == "mp3", container.format.name.startswith(("matroska", "mov"))
    tick_seconds = float(stream.time_base or 0)
    samples = lost_bytes = 0
    start_seconds = first = last = None
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if not is_mp3:
                raise
            # MP3 has no container, so tags and stray bytes lie between its frames.
            lost_bytes += 0 if bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX")) else packet.size
            continue
        if packet.size:
            if packet.is_corrupt or (samples and lost_bytes > 2 * _LONGEST_MP3_FRAME_BYTES):
                raise cut_short(path, f"audio is missing at {samples / source.rate:.1f} s")
            first, last, lost_bytes = first or packet, packet, 0
        for frame in frames:
            if may_pause and frame.pts is not None:
                start_seconds = frame.pts * tick_seconds if start_seconds is None else start_seconds
                pause_seconds = frame.pts * tick_seconds - start_seconds - samples / source.rate
                if pause_seconds > _LONGEST_PAUSE_SECONDS:
                    raise cut_short(path, f"its times jump at {samples / source.rate:.1f} s")
                for silence in _silence(frame, pause_seconds) if pause_seconds > _SLACK_SECONDS else ():
                    samples += silence.samples
                    yield silence
            samples += frame.samples
            yield frame

    _check_length(path, stream, source, samples, first, last)


def _check_length(
    path: Path,
    stream: av.AudioStream,
    source: Source,
    samples: int,
    first: av.Packet | None,
    last: av.Packet | None,
) -> None:
    """For the containers that state a length in time, and not in bytes."""
    container: Any = stream.container
    tick_seconds = float(stream.time_base or 0)
    stated_seconds, seconds = (stream.duration or 0) * tick_seconds, samples / source.rate
    if container.format.name == "mp3" and first is not None and last is not None:
        if last.size < mp3_frame_bytes(bytes(last), source.rate):
            raise cut_short(path, "it ends within a frame")
        # Without a Xing header, FFmpeg guesses the length from the size of the file.
        guess_seconds = (container.size - (first.pos or 0)) * 8 / (stream.bit_rate or 1)
        slack_seconds = 1.5 * (first.duration or 0) * tick_seconds  # Some encoders count that header.
        short = seconds < stated_seconds - slack_seconds and stated_seconds > guess_seconds + 0.005
    elif container.format.name in ("ogg", "au", "wv", "ape", "tta"):
        short = seconds < stated_seconds - _SLACK_SECONDS
    else:
        short = samples < (source.frames or 0)
    if short:
        raise cut_short(path, f"it holds {seconds:.2f} s of the {stated_seconds:.2f} s that it states")


def _silence(like: av.AudioFrame, seconds: float) -> Iterator[av.AudioFrame]:
    """Recorded calls leave out their pauses. Closing one up would put the rest out of step."""
    missing = round(seconds * like.sample_rate)
    for done in range(0, missing, like.sample_rate):
        frame = av.AudioFrame(like.format.name, like.layout, min(like.sample_rate, missing - done))
        frame.sample_rate = like.sample_rate
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        yield frame
