"""Choosing the codec for a masked track: the input's own if it can be, and never one that damages it."""

from collections.abc import Sequence
from typing import NamedTuple

import av

from rtmask.files.formats import Format, Unfit
from rtmask.files.source import ENCODINGS, AudioInfo
from rtmask.files.wav import mask_of

_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_LOSSLESS = ("pcm", "flac", "alac", "wavpack", "tta", "pcm_bluray")
# The least and most bit/s per channel. Within them a lossy input's bit rate is kept.
_BIT_RATES = {
    "mp3": (96_000, 160_000),
    "aac": (80_000, 160_000),
    "opus": (64_000, 128_000),
    "mp2": (96_000, 192_000),
    "ac3": (64_000, 320_000),
    "eac3": (64_000, 320_000),
    "vorbis": (0, 0),  # It is given a quality.
}
_MP2_BIT_RATES = (64_000, 96_000, 112_000, 128_000, 160_000, 192_000, 224_000, 256_000, 320_000, 384_000)
_MAX_AC3_BIT_RATE = 640_000
_PCM = {"PCM_16": "s16", "PCM_24": "s24", "PCM_32": "s32", "FLOAT": "f32", "DOUBLE": "f64"}
_BYTE_PCM = {"ULAW": "pcm_mulaw", "ALAW": "pcm_alaw"}
# The layouts that each codec can name, by FFmpeg's names. The first of each size is what players assume.
_XIPH = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
_DOLBY = (
    "mono",
    "stereo",
    "3.0",
    "2.1",
    "3.0(back)",
    "4.0",
    "quad(side)",
    "3.1",
    "5.0(side)",
    "4.1",
    "5.1(side)",
)
_LAYOUTS = {
    "vorbis": _XIPH,
    "opus": _XIPH,
    "flac": _XIPH,
    "aac": ("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "7.1", "2.1", "3.0(back)", "quad"),
    "alac": ("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "6.1(back)", "7.1(wide)"),
    "ac3": _DOLBY,
    "eac3": _DOLBY,
    "mp3": _XIPH[:2],
    "mp2": _XIPH[:2],
    "pcm_bluray": (
        "mono",
        "stereo",
        "3.0",
        "3.0(back)",
        "4.0",
        "quad(side)",
        "5.0(side)",
        "5.1(side)",
        "7.1",
    ),
}


class Coding(NamedTuple):
    codec: str
    encoding: str  # Of the blocks that it takes.
    rate: int
    layout: str
    bit_rate: int = 0
    discrete: bool = False  # Opus with no speakers.

    @property
    def encoder(self) -> str:
        return _ENCODERS.get(self.codec, self.codec)

    @property
    def clips(self) -> bool:
        return self.encoding not in ("FLOAT", "DOUBLE") or not (
            self.lossless or self.codec in ("mp3", "vorbis")
        )

    @property
    def lossless(self) -> bool:
        return self.codec not in _BIT_RATES


def alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether they are the same speakers. Formats differ on calling a lone surround pair side or back."""

    def plain(speakers: Sequence[str]) -> list[str]:
        renamed = {} if "BL" in speakers else {"SL": "BL", "SR": "BR"}
        return [renamed.get(name, name) for name in speakers]

    return plain(first) == plain(second)


def choose_coding(form: Format, info: AudioInfo, *, same_format: bool, alone: bool) -> Coding:
    """Only a track that is `alone` in its file can be Vorbis, which PyAV does not encode."""
    own = info.codec or "pcm"
    own = "pcm" if own.startswith("pcm_") and own != "pcm_bluray" else own
    can_encode = info.codec and own in (*_BIT_RATES, *_LOSSLESS) and (own, form.container) != ("pcm", "mp4")
    keeps = bool(same_format and can_encode) or (own in form.codecs and (not form.lossy or own == "alac"))
    codecs = [own] * keeps + list(form.codecs)
    if info.lossless and not form.lossy:
        codecs = [codec for codec in codecs if codec in _LOSSLESS] or codecs
    codecs = [codec for codec in codecs if codec != "vorbis" or (alone and form.container == "ogg")]
    # Failing all else, the channels keep their order and their sound, and lose their speakers.
    for named in (True, False):
        for codec in codecs:
            if layout := _layout(codec, form, info) if named else _unnamed_layout(codec, form, info):
                return _coding(codec, form, info, layout, same_format and codec == own)
    raise Unfit(
        f"its format cannot hold these {info.channels} channels as they are. Use .wav, or .mov for video"
    )


def _layout(codec: str, form: Format, info: AudioInfo) -> str | None:
    """One that says what the input does, or where the input names no speakers, one that does no harm."""
    if info.channels <= 2 and codec != "pcm":
        return _XIPH[info.channels - 1]
    if (codec, form.container) == ("pcm", "matroska") and info.channels > 2:  # It names no speakers for PCM.
        fits_flac = info.channels <= 8 and ENCODINGS[info.encoding].bits <= 24 and mask_of(info.speakers)
        return None if fits_flac else f"{info.channels} channels"
    if codec not in _LAYOUTS:
        if info.channels <= 2 and not (info.speakers and form.container == "mov"):
            return _XIPH[info.channels - 1]
        return "+".join(info.speakers) or f"{info.channels} channels"
    if (
        codec == "flac"
        and form.container in ("flac", "matroska")
        and info.channels <= 8
        and mask_of(info.speakers)
    ):
        return "+".join(info.speakers)
    for name in _LAYOUTS[codec]:
        speakers = tuple(channel.name for channel in av.AudioLayout(name).channels)
        if alike(speakers, info.speakers):
            return name
        # Lossy codecs keep only the bass of the channel that they take for a subwoofer's.
        is_harmless = codec in _LOSSLESS or "LFE" not in speakers
        if not info.speakers and len(speakers) == info.channels and is_harmless:
            return name
    return _unnamed_layout(codec, form, info) if codec == "opus" and not info.speakers else None


def _unnamed_layout(codec: str, form: Format, info: AudioInfo) -> str | None:
    is_unnamed = codec == "opus" or (codec, form.container) == ("flac", "flac")
    return f"{info.channels} channels" if is_unnamed else None


def _coding(codec: str, form: Format, info: AudioInfo, layout: str, is_own: bool) -> Coding:
    if codec == "pcm":
        return _pcm(form, info, layout, is_own)
    if codec in _LOSSLESS:
        encoding = "PCM_16" if ENCODINGS[info.encoding].bits <= 16 else "PCM_24"
        is_float = codec == "wavpack" and info.encoding == "FLOAT"
        return Coding(codec, "FLOAT" if is_float else encoding, info.rate, layout)
    rate = info.rate
    if rate not in (av.Codec(_ENCODERS.get(codec, codec), "w").audio_rates or [rate]):
        if codec != "opus":
            raise Unfit(
                f"its format cannot hold a rate of {rate} Hz. Use {'.mkv' if form.video else '.flac or .wav'}"
            )
        rate = 48_000  # Opus is always played at this rate. PyAV resamples.
    least, most = (limit * info.channels * min(rate, 44_100) // 44_100 for limit in _BIT_RATES[codec])
    bit_rate = min(max(info.bit_rate or 0, least), most)
    if codec == "mp2":
        bit_rate = min(_MP2_BIT_RATES, key=lambda allowed: abs(allowed - bit_rate))
    elif codec == "ac3":
        bit_rate = min(bit_rate, _MAX_AC3_BIT_RATE)
    return Coding(codec, "FLOAT", rate, layout, bit_rate, codec == "opus" and layout.endswith("channels"))


def _pcm(form: Format, info: AudioInfo, layout: str, is_own: bool) -> Coding:
    encoding, is_apple = info.encoding, form.container in ("aiff", "caf")
    if form.container == "matroska":  # It has neither telephone encodings nor big-endian floats.
        encoding = "PCM_16" if encoding in _BYTE_PCM else encoding
    if encoding == "PCM_U8":
        codec = "pcm_s8" if is_apple else "pcm_u8"
    else:
        codec = _BYTE_PCM.get(encoding) or f"pcm_{_PCM[encoding]}{'be' if is_apple else 'le'}"
    if is_own and info.codec and info.codec[:-2] == codec[:-2]:  # With its byte order.
        codec = info.codec
    return Coding(codec, encoding, info.rate, layout)
