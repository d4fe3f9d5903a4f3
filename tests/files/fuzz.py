"""Fuzzes the readers: any input must give a result or one clear line, quickly and in little memory.

pip install atheris && python -m tests.files.fuzz CORPUS_FOLDER -max_total_time=900

The folder is seeded with a small file of each kind. Further arguments go to libFuzzer.
"""

import contextlib
import io
import itertools
import logging
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["rtmask.files"]):
    from rtmask.files import decoding, losses, muxing  # noqa: F401 (or they would be imported unwatched)
    from rtmask.files.chunks import GRAMMARS, contents_of, copied
    from rtmask.files.containers import container_of, ending_of, is_short_vorbis
    from rtmask.files.pcm import wav_source
    from rtmask.files.reading import open_audio
    from rtmask.files.wav import parse_format
    from rtmask.files.writing import create_audio
    from rtmask.options import checked_channels, checked_rate

from tests.files.files import ffmpeg, tones, write_wav
from tests.files.test_pipes import Trickle

LIMITS = ["-timeout=10", "-rss_limit_mb=1024", "-malloc_limit_mb=1024", "-max_len=16384"]
MOST_BLOCKS = 20  # A few bytes may rightly mean an hour of silence.
SEEDS = {
    "a.wav": "-write_bext 1", "b.wav": "-rf64 always -c:a pcm_s24le -ac 3", "c.wav": "-c:a adpcm_ima_wav",
    "a.w64": "", "a.aiff": "-write_id3v2 1", "a.caf": "", "b.caf": "-c:a alac", "a.flac": "", "a.mp3": "",
    "a.ogg": "", "a.opus": "", "a.m4a": "", "b.m4a": "-movflags empty_moov", "a.mka": "-c:a flac",
    "a.avi": "", "a.ts": "-c:a aac", "a.flv": "-c:a aac",
}  # fmt: skip
SUFFIXES = {b"RIFF": ".wav", b"RF64": ".wav", b"riff": ".w64", b"FORM": ".aiff", b"caff": ".caf"}


def seed(corpus, scratch):
    corpus.mkdir(parents=True, exist_ok=True)
    original = write_wav(scratch / "seed.wav", tones(0.05))
    write_wav(corpus / "big-endian.wav", tones(0.05), endian="BIG")
    for name, how in SEEDS.items():
        ffmpeg("-i", original, "-metadata", "title=Seed", *how.split(), corpus / name)


@contextlib.contextmanager
def result_or_one_line(*names):
    try:
        yield
    except (ValueError, OSError) as error:
        assert any(name in str(error) for name in names) and "\n" not in str(error), repr(error)


def try_input(scratch, data):
    """Our own parsers see every input. FFmpeg takes a hundred times as long, so it sees some."""
    with result_or_one_line("the pipe"):
        for _ in wav_source(io.BufferedReader(Trickle(data, 999)), "the pipe").blocks():
            pass
    with result_or_one_line("fuzzed"):
        container = container_of(file := io.BytesIO(data))
        ending_of(file, container), is_short_vorbis(file)
        if container in GRAMMARS:
            contents = contents_of(file, container, "fuzzed")
            assert 0 <= contents.samples.size <= len(data) - contents.samples.start
            parse_format(contents.body(file, b"fmt "))
            copied(file, GRAMMARS[container], contents.before + contents.after, [])
    if zlib.crc32(data) % 16 == 0:
        try_whole(scratch, data)


def try_whole(scratch, data):
    (path := scratch / "fuzzed").write_bytes(data)
    output = scratch / f"written{SUFFIXES.get(data[:4], '.wav' if len(data) % 2 else '.mka')}"
    output.unlink(missing_ok=True)
    with result_or_one_line("fuzzed", "written", "must be"), open_audio(path) as source:
        checked_rate(source.rate), checked_channels(source.channels)
        with create_audio(output, source) as write:
            for block in itertools.islice(source.blocks(), MOST_BLOCKS):
                assert block.shape[1] == source.channels
                write(block)


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        seed(Path(sys.argv[1]), Path(folder))
        atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:]], lambda data: try_input(Path(folder), data))
        atheris.Fuzz()
