import contextlib
import io
import os
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from rtmask import Stream, enhance
from rtmask.files.pcm import raw_source, stream_writer, wav_source
from rtmask.files.source import ENCODINGS, AudioInfo, for_encoding
from rtmask.stream import aligned
from tests.files.files import tones, write_wav

seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None)


class Trickle(io.RawIOBase):
    """A pipe that delivers a few bytes at a time."""

    def __init__(self, data, piece_bytes):
        self.data, self.piece_bytes = io.BytesIO(data), piece_bytes

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[: self.piece_bytes])


def pipe(data, piece_bytes=1001):
    return io.BufferedReader(Trickle(data, piece_bytes))


def samples_of(source):
    return np.concatenate([for_encoding(block, "DOUBLE") for block in source.blocks()])


@pytest.fixture
def wav(tmp_path):
    return write_wav(tmp_path / "a.wav").read_bytes()


def stating(size, wav):
    return wav[:40] + struct.pack("<I", size) + wav[44:]


@seeded
@given(
    st.sampled_from(list(ENCODINGS)), st.integers(1, 3), st.integers(1, 700), st.sampled_from(["WAV", "RF64"])
)
def test_wav_in_and_out_agree_with_soundfile(encoding, channels, piece_bytes, container):
    soundfile.write(data := io.BytesIO(), tones(0.011, 11000, channels), 11000, encoding, format=container)
    expected = soundfile.read(io.BytesIO(data.getvalue()), always_2d=True)[0]
    source = wav_source(pipe(data.getvalue(), piece_bytes), "the pipe")
    np.testing.assert_array_equal(samples_of(source), expected)
    stream_writer(sent := io.BytesIO(), source, raw=False)(expected)
    with soundfile.SoundFile(io.BytesIO(sent.getvalue())) as sound:
        assert (sound.samplerate, sound.subtype) == (11000, encoding)
        np.testing.assert_array_equal(sound.read(always_2d=True), expected)


@pytest.mark.parametrize("size", [0, 320, 0x15555556, 0x7FFFF000, 0xEB333330, 0xFFFFFFFF])
def test_a_stand_in_for_the_length_is_not_believed(wav, size):
    np.testing.assert_array_equal(samples_of(wav_source(pipe(stating(size, wav)), "the pipe")), tones(0.25))


def test_tags_after_the_audio_are_not_heard(wav):
    np.testing.assert_array_equal(
        samples_of(wav_source(pipe(wav + b"LIST\4\0\0\0INFO"), "the pipe")), tones(0.25)
    )


@pytest.mark.parametrize("kept_bytes", [0, 11, 30, 43, 44, 5000, -1])
def test_a_pipe_that_ends_early_is_an_error(wav, kept_bytes):
    with pytest.raises(ValueError, match="the pipe"):
        samples_of(wav_source(pipe(wav[:kept_bytes]), "the pipe"))


def test_raw_pcm(wav):
    info = AudioInfo(16000, 1)
    np.testing.assert_array_equal(samples_of(raw_source(pipe(wav[44:]), "the pipe", info)), tones(0.25))
    with pytest.raises(ValueError, match="within a sample"):
        samples_of(raw_source(pipe(wav[44:-1]), "the pipe", info))
    with pytest.raises(ValueError, match="has a header"):
        raw_source(pipe(wav), "the pipe", info)
    with pytest.raises(ValueError, match="--rate and --channels"):
        wav_source(pipe(wav[44:]), "the pipe")


@pytest.mark.skipif(os.name == "nt", reason="needs pipes that do not block")
def test_nothing_is_held_back_but_the_algorithms_delay(wav):
    with contextlib.ExitStack() as stack:
        (incoming, feed), (listen, outgoing) = os.pipe(), os.pipe()
        os.set_blocking(incoming, False)  # Asking for more than has arrived then ends the audio.
        os.set_blocking(listen, False)
        incoming, listen = (stack.enter_context(os.fdopen(end, "rb")) for end in (incoming, listen))
        feed, outgoing = (
            stack.enter_context(os.fdopen(feed, "wb", 0)),
            stack.enter_context(os.fdopen(outgoing, "wb")),
        )
        feed.write(stating(0xFFFFFFFF, wav)[:44])
        source, stream = wav_source(incoming, "the pipe"), Stream(16000, delay_ms=8)
        write, masked, heard_bytes = (
            stream_writer(outgoing, source, raw=True),
            aligned(stream.process, stream.delay, source.blocks()),
            0,
        )
        for fed in range(50, 1000, 50):
            feed.write(wav[44 + 2 * fed - 100 :][:100])
            write(next(masked))
            heard_bytes += len(listen.read() or b"")
            assert heard_bytes // 2 == max(fed - 128, 0)


@seeded
@given(st.lists(st.integers(0, 900), max_size=5), st.sampled_from([32, 4]), st.integers(0, 2))
def test_aligned_blocks_equal_enhance(lengths, delay_ms, lookahead):
    audio = tones()[: sum(lengths)].astype(np.float32)
    options = {"delay_ms": delay_ms, "lookahead": lookahead}
    stream = Stream(16000, **options)
    blocks = aligned(stream.process, stream.delay, np.split(audio, np.cumsum(lengths, dtype=int)))
    np.testing.assert_array_equal(np.concatenate([audio[:0], *blocks]), enhance(audio, 16000, **options))
