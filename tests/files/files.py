"""Audio files like those that people have, made by FFmpeg and SoX, which also say what is in them."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from rtmask.files.reading import open_audio
from rtmask.files.source import for_encoding

needs_tools = pytest.mark.skipif(
    not all(map(shutil.which, ("ffmpeg", "ffprobe", "sox"))), reason="needs ffmpeg and sox"
)

# Name: FFmpeg's options for it.
COMPRESSED = {
    "plain.flac": "",
    "deep.flac": "-sample_fmt s32",
    "xing.mp3": "-q:a 4",
    "steady.mp3": "-b:a 128k",
    "bare.mp3": "-q:a 4 -write_xing 0",
    "vorbis.ogg": "",
    "voice.opus": "",
    "index_first.m4a": "-movflags +faststart",
    "index_last.m4a": "",
    "lossless.m4a": "-c:a alac",
    "call.webm": "",
}


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def probe(path):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_format", "-show_streams", path]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def decoded_by_ffmpeg(path, channels):
    return np.frombuffer(ffmpeg("-i", path, "-vn", "-f", "f64le", "-")).reshape(-1, channels)


def tones(seconds=1.0, rate=16000, channels=1):
    """A rising tone, another in each channel, over faint noise. It is exact in 16 bits."""
    time = np.arange(round(seconds * rate))[:, None] / rate
    audio = 0.4 * np.sin(2 * np.pi * (60 + 170 * np.arange(channels)[::-1] + 90 * time) * time)
    audio += 0.002 * np.random.default_rng(0).standard_normal(audio.shape)
    return np.rint(audio * 2**15) / 2**15


def write_wav(path, audio=None, rate=16000, subtype="PCM_16", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    audio = tones(0.25) if audio is None else audio
    values = audio if subtype in ("FLOAT", "DOUBLE") else (audio * 2**31).astype(np.int32)
    with path.open("wb") as file:
        soundfile.write(file, values, rate, subtype, **{"format": "WAV"} | options)
    return path


def make_compressed(folder):
    """All of COMPRESSED, 3 s of 48 kHz stereo each."""
    original = write_wav(folder / "original.wav", tones(3, 48000, 2), 48000)
    ffmpeg(
        "-i", original, *(word for name, how in COMPRESSED.items() for word in (*how.split(), folder / name))
    )
    return folder


def read(path):
    """The source, and all of its samples as float64."""
    with open_audio(path) as source:
        blocks = [for_encoding(block, "DOUBLE") for block in source.blocks()]
        return source, np.concatenate([np.empty((0, source.channels)), *blocks])


def snr_db(reference, other):
    return 10 * np.log10(np.sum(reference**2) / (np.sum((reference - other) ** 2) + 1e-30))
