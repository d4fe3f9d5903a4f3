"""Reading compressed audio, and the sound of videos, with PyAV."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from rtmask.files.containers import Ending, mp3_frame_bytes
from rtmask.files.demuxing import (
    BROADCAST,
    LONGEST_PAUSE_SECONDS,
    codec_of,
    default_track,
    family_of,
    first_seconds,
    open_container,
    packets_of,
    peeked,
    speakers_of,
)
from rtmask.files.source import Block, NoSound, Source, cut_short, log, report_interrupted
from rtmask.files.timeline import blocks_of

_LOSSLESS_ENCODINGS = {"u8": "PCM_U8", "s32": "PCM_24", "flt": "FLOAT", "dbl": "DOUBLE"}
_CODEC_ENCODINGS = {"pcm_mulaw": "ULAW", "pcm_alaw": "ALAW", "pcm_s32le": "PCM_32", "pcm_s32be": "PCM_32"}
_STATE_THEIR_SECONDS = ("ogg", "au", "wv", "ape", "tta")
# Their timestamps only count samples. In ASF they are too coarse to mean more, unless there are pictures.
_UNTIMED = (*_STATE_THEIR_SECONDS, "mp3", "flac", "aac", "wav", "w64", "aiff", "caf")
_SLACK_SECONDS = 0.1  # Stated times are rounded, and may count the encoder's padding.
_LONGEST_MP3_FRAME_BYTES = 1441
_SAMPLED_PACKETS = 100  # For the bit rate, where none is stated.


@contextlib.contextmanager
def open_compressed(path: Path, track: int | None, ending: Ending, **options: str) -> Iterator[Source]:
    """`options` are the demuxer's."""
    try:
        container = open_container(path, **options)
    except av.FFmpegError as error:
        raise ValueError(f"{path} is not audio, or is damaged ({error.strerror})") from None
    with container:
        if not (tracks := container.streams.audio):
            raise (NoSound if container.streams.video else ValueError)(f"{path} has no sound")
        if (track := track or default_track(container)) > len(tracks):
            raise ValueError(f"{path} has no sound track {track}: it has {len(tracks)}")
        if tracks[track - 1].codec_context is None:
            raise ValueError(
                f"{path}: sound track {track} is damaged, or in a codec that FFmpeg cannot decode"
            )
        yield _Decoding(path, tracks[track - 1], ending).source(track, len(tracks))


class _Decoding:
    """One pass through a sound track, which gives every frame or an error."""

    def __init__(self, path: Path, stream: Any, ending: Ending) -> None:
        self.path, self.stream, self.family = path, stream, family_of(stream.container)
        self.tick_seconds = float(stream.time_base or 0)
        self.counted_frames = stream.duration if self.family == "flac" else None
        # Only these are known to end where they should, once their last packet is whole.
        self.is_open = ending is not Ending.WHOLE or self.family in BROADCAST
        self.is_open |= self.family == "flac" and not self.counted_frames
        self.interrupted = ending is Ending.INTERRUPTED
        self.samples, self.rate = 0, stream.codec_context.sample_rate or 1
        if codec_of(stream) == "flac":
            stream.codec_context.options = {"err_detect": "crccheck+explode"}

    def source(self, track: int, tracks: int) -> Source:
        """The first frame is decoded now: it knows its rate, channels and time better than the header."""
        container, decoder = self.stream.container, self.stream.codec_context
        sampled, packets = peeked(self._packets(), 0 if decoder.bit_rate else _SAMPLED_PACKETS)
        sampled_seconds = sum(packet.duration or 0 for packet in sampled) * self.tick_seconds
        bit_rate = decoder.bit_rate or round(
            8 * sum(packet.size for packet in sampled) / (sampled_seconds or 1)
        )
        first, frames = peeked(self._frames(packets), 1)
        like = first[0] if first else decoder
        if not (like.format and like.sample_rate and like.layout.nb_channels):
            raise ValueError(f"{self.path} is not audio, or is damaged")
        self.rate, codec = like.sample_rate, codec_of(self.stream)
        lossless = decoder.codec.lossless and (codec != "dts" or "MA" in (decoder.profile or ""))
        encoding = _LOSSLESS_ENCODINGS.get(like.format.packed.name, "PCM_16") if lossless else "PCM_16"
        is_timed = self.family not in _UNTIMED and bool(self.family != "asf" or container.streams.video)
        has_start = first and (is_timed or container.streams.video)

        start_seconds = (like.pts or 0) * self.tick_seconds if has_start else 0.0
        late_seconds = start_seconds - first_seconds(container.streams, ["video"], start_seconds)

        stated_seconds = (self.stream.duration or 0) * self.tick_seconds

        def blocks() -> Iterator[Block]:
            try:
                yield from blocks_of(frames, source, self.tick_seconds if is_timed else None)
            except av.FFmpegError as error:
                raise self._undecodable() from error

        source = Source(
            self.rate,
            like.layout.nb_channels,
            _CODEC_ENCODINGS.get(codec, encoding),
            frames=self.counted_frames,
            seconds=container.duration / av.time_base if container.duration else None,
            stated_frames=round(stated_seconds * self.rate) if self.family == "mov" and not lossless else 0,
            speakers=self._speakers(like.layout),
            codec=codec,
            lossless=lossless,
            bit_rate=None if lossless else bit_rate,
            start_seconds=start_seconds,
            late_seconds=late_seconds if 0 < late_seconds < LONGEST_PAUSE_SECONDS else 0.0,
            origin=self.path,
            track=track,
            tracks=tracks,
            blocks=blocks,
        )
        return source

    def _speakers(self, layout: av.AudioLayout) -> tuple[str, ...]:
        """FLAC says by a tag that it has none, which FFmpeg passes over."""
        unassigned = self.stream.container.metadata.get("WAVEFORMATEXTENSIBLE_CHANNEL_MASK") == "0x0"
        return () if unassigned else speakers_of(layout)

    def _undecodable(self) -> ValueError:
        return cut_short(self.path, f"it cannot be decoded past {self.samples / self.rate:.1f} s")

    def _packets(self) -> Iterator[av.Packet]:
        try:
            yield from packets_of(self.stream.container, [self.stream.index])
        except (av.FFmpegError, OverflowError) as error:  # The second is of timestamps.
            if not (self.is_open and isinstance(error, av.InvalidDataError)):
                raise self._undecodable() from error
            self.interrupted = True

    def _frames(self, packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame]:
        lost_bytes, has_holes = 0, False
        first = last = None
        for packet in packets:
            try:
                frames = None if packet.is_corrupt and self.family not in BROADCAST else packet.decode()
            except av.FFmpegError:
                frames = None
            if frames is None:
                # MP3 has no container, so tags and stray bytes lie between its frames.
                is_tag = self.family == "mp3" and bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX"))
                lost_bytes += 0 if is_tag else packet.size
                continue
            if lost_bytes and self.family in BROADCAST:
                has_holes |= bool(self.samples)
            elif lost_bytes and (
                self.family != "mp3" or (last and lost_bytes > 2 * _LONGEST_MP3_FRAME_BYTES)
            ):
                raise self._undecodable()
            first, last, lost_bytes = first or packet, packet, 0
            for frame in frames:
                self.samples += frame.samples
                yield frame
        if lost_bytes and self.family != "mp3":
            if not (self.is_open and self.samples):
                raise self._undecodable()
            self.interrupted = True
        with contextlib.suppress(av.FFmpegError):
            for frame in self.stream.decode(None):
                self.samples += frame.samples
                yield frame

        if self.interrupted:
            report_interrupted(self.path)
        if has_holes:
            log.warning("%s has packets of sound that cannot be decoded: they become silence.", self.path)
        if not self.is_open or self.family == "ogg":
            self._check_length(first, last)

    def _check_length(self, first: av.Packet | None, last: av.Packet | None) -> None:
        """For the containers that state a length in time, and not in bytes."""
        stream = self.stream
        stated_seconds, seconds = (stream.duration or 0) * self.tick_seconds, self.samples / self.rate
        if self.family == "mp3" and first is not None and last is not None:
            if last.size < mp3_frame_bytes(bytes(last), self.rate):
                raise cut_short(self.path, "it ends within a frame")
            # Without a Xing header, FFmpeg guesses the length from the size of the file.
            guess_seconds = (stream.container.size - (first.pos or 0)) * 8 / (stream.bit_rate or 1)
            slack_seconds = (
                1.5 * (first.duration or 0) * self.tick_seconds
            )  # Some encoders count that header.
            short = seconds < stated_seconds - slack_seconds and stated_seconds > guess_seconds + 0.005
        elif self.family in _STATE_THEIR_SECONDS:
            short = seconds < stated_seconds - _SLACK_SECONDS
        else:
            short = self.samples < (self.counted_frames or 0)
        if short:
            raise cut_short(
                self.path, f"it holds {seconds:.2f} s of the {stated_seconds:.2f} s that it states"
            )
