"""Writing compressed audio and AIFF with PyAV, beside the input's video or cover."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from rtmask.files.decoding import SAMPLE_FORMATS, open_container, sound_track, tags_in
from rtmask.files.formats import Format, Unfit
from rtmask.files.source import ENCODINGS, AudioInfo, Block, Write, for_encoding

_LAYOUTS = dict(
    enumerate(("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"), 1)
)  # As FLAC and Opus.
_AIFF_CODECS = {
    "PCM_U8": "pcm_s8",
    "PCM_16": "pcm_s16be",
    "PCM_24": "pcm_s24be",
    "PCM_32": "pcm_s32be",
    "FLOAT": "pcm_f32be",
    "DOUBLE": "pcm_f64be",
    "ULAW": "pcm_mulaw",
    "ALAW": "pcm_alaw",
}
MAX_AIFF_BYTES = 2**31 - 2**20
# The least and most bit/s per channel. Within them a lossy input's bit rate is kept.
_BIT_RATES = {"libmp3lame": (96_000, 160_000), "aac": (80_000, 160_000), "libopus": (64_000, 128_000)}
_MUXER_OPTIONS = {("aiff", None): {"write_id3v2": "1"}, ("mp4", "cover"): {"brand": "M4A "}}


@contextlib.contextmanager
def compressed_writer(path: Path, form: Format, info: AudioInfo) -> Iterator[Write]:
    try:
        with contextlib.ExitStack() as stack:
            options = _MUXER_OPTIONS.get((form.container, form.pictures))
            output = stack.enter_context(
                av.open(f"file:{path}", "w", form.container, container_options=options)
            )
            origin, tags = None, info.tags
            with contextlib.suppress(av.FFmpegError, ValueError):  # soundfile reads a few that PyAV cannot.
                if info.origin:
                    origin = stack.enter_context(open_container(info.origin))
                    tags = tags | tags_in(origin)
            pictures = _Pictures(origin, output, form)
            stream, encoding = _add_sound(output, form, info)
            (stream if form.container == "opus" else output).metadata.update(tags)
            output.start_encoding()
            sample_format = next(
                name for name, kind in SAMPLE_FORMATS.items() if kind == ENCODINGS[encoding].carrier
            )
            position = start = round(pictures.sound_start_seconds * info.rate)

            def write(block: Block) -> None:
                nonlocal position
                if not len(block):
                    return
                values = for_encoding(block, encoding).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(values, sample_format, stream.layout.name)
                frame.sample_rate, frame.time_base, frame.pts = info.rate, Fraction(1, info.rate), position
                position += len(block)
                if form.container == "aiff" and position * info.frame_bytes > MAX_AIFF_BYTES:
                    raise Unfit("AIFF holds at most 2 GB. Use .wav or .caf")
                pictures.copy_until(position / info.rate)
                output.mux(stream.encode(frame))

            yield write
            if position == start and form.container not in ("flac", "aiff"):
                raise Unfit("its format cannot hold a recording with no samples. Use .flac or .wav")
            output.mux(stream.encode(None))
            pictures.copy_until(math.inf)
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _add_sound(output: OutputContainer, form: Format, info: AudioInfo) -> tuple[av.AudioStream, str]:
    """The stream, and the encoding that it takes."""
    codec, rate = info.codec if info.codec in form.codecs else form.codecs[0], info.rate
    if codec == "pcm":
        codec, encoding = _AIFF_CODECS[info.encoding], info.encoding
        if (info.frames or 0) * info.frame_bytes > MAX_AIFF_BYTES:
            raise Unfit("AIFF holds at most 2 GB. Use .wav or .caf")
    elif codec in _BIT_RATES:
        encoding = "FLOAT"
    else:
        encoding = "PCM_16" if ENCODINGS[info.encoding].bits <= 16 else "PCM_24"
    if rate not in (av.Codec(codec, "w").audio_rates or [rate]):
        if codec != "libopus":
            raise Unfit(f"its format cannot hold a rate of {rate} Hz. Use .flac or .wav")
        rate = 48_000  # Opus is always played at this rate. PyAV resamples.

    layout = _LAYOUTS.get(info.channels, f"{info.channels} channels")
    stream: Any = output.add_stream(codec, rate, layout=layout)
    if codec in _BIT_RATES:
        least, most = (limit * info.channels * min(rate, 44_100) // 44_100 for limit in _BIT_RATES[codec])
        stream.bit_rate = min(max(info.bit_rate or 0, least), most)
    elif codec in ("flac", "alac"):
        stream.format = ("s16" if encoding == "PCM_16" else "s32") + ("p" if codec == "alac" else "")
    return stream, encoding


def _kind_of(stream: av.VideoStream) -> str | None:
    if stream.codec_context is None:
        return None
    if stream.disposition & Disposition.attached_pic:
        return "cover" if stream.codec_context.name in ("mjpeg", "png") else None
    return "video"


class _Pictures:
    """Copies the input's video or cover as it is, in step with the sound."""

    def __init__(self, origin: InputContainer | None, output: OutputContainer, form: Format) -> None:
        self.output, self.sound_start_seconds = output, 0.0
        self.copies: dict[int, Any] = {}
        self.packets: Iterator[av.Packet] = iter(())
        if origin is None or form.pictures is None:
            return
        originals = [stream for stream in origin.streams.video if _kind_of(stream) == form.pictures]
        for stream in originals:
            try:
                copy = self.copies[stream.index] = output.add_stream_from_template(stream, opaque=True)
            except ValueError:
                raise Unfit(f"its format cannot hold {stream.codec_context.name} video. Use .mkv") from None
            if stream.codec_context.name == "hevc" and stream.codec_context.codec_tag == "hvc1":
                copy.codec_context.codec_tag = "hvc1"  # Apple's players do not take FFmpeg's default tag.
            copy.disposition = stream.disposition
            copy.metadata.update(stream.metadata)
        if originals:
            self.packets = origin.demux(*originals)
        if originals and form.pictures == "video":
            sound = sound_track(origin)
            self.sound_start_seconds = float((sound.start_time or 0) * (sound.time_base or 0))

    def copy_until(self, seconds: float) -> None:
        for packet in self.packets:
            if not packet.size:
                continue
            packet_seconds = (packet.dts or packet.pts or 0) * (packet.time_base or 0)
            packet.stream = self.copies[packet.stream.index]
            self.output.mux(packet)
            if packet_seconds > seconds:
                return
