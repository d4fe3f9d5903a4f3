"""Two fields of FFmpeg's AVStream that copying a video needs, and that PyAV cannot set.

Without the pixels' aspect ratio, Matroska shows anamorphic video squeezed. Without its frame rate, MOV
refuses a time code track.
"""

import ctypes
from fractions import Fraction
from typing import Any

import av

_HIGHEST_FRAME_RATE = 1000  # Some demuxers give their clock's rate for want of one.
_KNOWN_VERSIONS = (18, 62)  # Of PyAV and libavformat. The layouts below are fixed within them.


class _Rational(ctypes.Structure):
    _fields_ = (("num", ctypes.c_int), ("den", ctypes.c_int))


class _AVStream(ctypes.Structure):
    """The start of the public struct in avformat.h."""

    _fields_ = (
        ("av_class", ctypes.c_void_p),
        ("index", ctypes.c_int),
        ("id", ctypes.c_int),
        ("codecpar", ctypes.c_void_p),
        ("priv_data", ctypes.c_void_p),
        ("time_base", _Rational),
        ("start_time", ctypes.c_int64),
        ("duration", ctypes.c_int64),
        ("nb_frames", ctypes.c_int64),
        ("disposition", ctypes.c_int),
        ("discard", ctypes.c_int),
        ("sample_aspect_ratio", _Rational),
        ("metadata", ctypes.c_void_p),
        ("avg_frame_rate", _Rational),
    )


def _fields(stream: Any) -> _AVStream | None:
    versions = int(av.__version__.partition(".")[0]), av.library_versions["libavformat"][0]
    if versions != _KNOWN_VERSIONS:
        return None
    # In av/stream.pxd the pointer is the first field. Before it are Python's header and Cython's methods.
    address = id(stream) + object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    fields = _AVStream.from_address(ctypes.c_size_t.from_address(address).value)
    return fields if (fields.index, fields.id) == (stream.index, stream.id) else None


def copy_fields(original: Any, copy: Any) -> None:
    ratio = original.sample_aspect_ratio if original.type == "video" else None
    if original.type == "video":  # The container's word, where the codec's differs.
        rates = (original.average_rate, original.guessed_rate)
        believed = (rate for rate in rates if rate and rate <= _HIGHEST_FRAME_RATE)
        copy.codec_context.framerate = next(believed, Fraction(0))
        copy.codec_context.sample_aspect_ratio = ratio or Fraction(0)
    if original.type in ("video", "data") and (old := _fields(original)) and (new := _fields(copy)):
        new.avg_frame_rate = old.avg_frame_rate
        if ratio:
            new.sample_aspect_ratio = _Rational(ratio.numerator, ratio.denominator)
