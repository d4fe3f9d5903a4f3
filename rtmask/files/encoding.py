"""Encoding one masked track with PyAV."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av.container import OutputContainer

from rtmask.files.codecs import Coding
from rtmask.files.demuxing import LONGEST_PAUSE_SECONDS
from rtmask.files.formats import Format, Unfit
from rtmask.files.source import ENCODINGS, AudioInfo, Block, for_encoding
from rtmask.files.timeline import SAMPLE_FORMATS

MAX_AIFF_BYTES = 2**31 - 2**20
_FORMAT_OF = {carrier: name for name, carrier in SAMPLE_FORMATS.items()}
_MAY_BE_EMPTY = ("flac", "aiff", "caf")
_ENCODER_DELAYS = {"mp3": 1105, "aac": 1024, "ac3": 256, "eac3": 256, "mp2": 481}  # In samples.
_PCM_PACKET_SECONDS = 0.04  # Beside pictures.
_BLURAY_PACKET_SAMPLES = 240
_LONGEST_PADDING_SAMPLES = 2048


class Encoder:
    """One masked track. Before it writes, `catch_up` is given its time so that the rest can be copied."""

    def __init__(
        self,
        output: OutputContainer,
        form: Format,
        info: AudioInfo,
        coding: Coding,
        zero_seconds: float,
        catch_up: Callable[[float], None],
    ) -> None:
        self.output, self.form, self.info, self.coding, self.catch_up = output, form, info, coding, catch_up
        self.stream = cast(Any, output.add_stream(coding.encoder, coding.rate, layout=coding.layout))
        self.stream.bit_rate, self.stream.thread_count = coding.bit_rate, 1
        self.sample_format = _FORMAT_OF[ENCODINGS[coding.encoding].carrier]
        for offered in self.stream.codec.audio_formats:
            if offered.packed.name == self.sample_format:
                self.stream.format = offered
                break
        if coding.codec == "opus" and info.channels > 2:  # FFmpeg's default misplaces 5.0 and 6.1.
            self.stream.options = {"mapping_family": "255" if coding.discrete else "1"}
        self.position = self.start = round((info.start_seconds - zero_seconds) * info.rate)
        self.packet_samples = info.block_frames
        if coding.codec.startswith("pcm") and form.video:
            is_bluray = coding.codec == "pcm_bluray"
            self.packet_samples = (
                _BLURAY_PACKET_SAMPLES if is_bluray else round(_PCM_PACKET_SECONDS * info.rate)
            )
        self.lead_samples = 0
        if form.container == "avi":  # It has no times, and counts the encoder's delay as sound.
            if self.start > LONGEST_PAUSE_SECONDS * info.rate:
                raise Unfit("its format cannot hold sound that starts so late. Use .mkv")
            delay = _ENCODER_DELAYS.get(coding.codec, 0)
            self.lead_samples, self.position, self.start = self.start - delay, delay, delay
        # The input's codec padded its last frame. MP4 can mark that as no part of the sound.
        is_padded = info.stated_frames and form.container in ("mp4", "mov") and not coding.lossless
        self.stated_end = self.start + info.stated_frames if is_padded else math.inf
        self.held: Block = np.empty((0, info.channels), ENCODINGS[coding.encoding].carrier)
        self._check_size(info.frames or 0)

    def _check_size(self, frames: int) -> None:
        if self.form.container == "aiff" and frames * self.info.frame_bytes > MAX_AIFF_BYTES:
            raise Unfit("AIFF holds at most 2 GB. Use .wav or .caf")

    def write(self, block: Block) -> None:
        while self.lead_samples > 0:
            silence = np.zeros((min(self.lead_samples, self.info.rate // 2), self.info.channels), np.int16)
            self.lead_samples -= len(silence)
            self._encode(silence)
        early = min(-self.lead_samples, len(block))
        self.lead_samples += early
        block = for_encoding(block[early:], self.coding.encoding)
        block = np.concatenate([self.held, block]) if len(self.held) else block
        beyond = self.position + len(block) - self.stated_end
        kept = len(block) - (int(beyond) if 0 < beyond < min(_LONGEST_PADDING_SAMPLES, len(block) + 1) else 0)
        self.held = block[kept:]
        self._encode(block[:kept])

    def _encode(self, block: Block) -> None:
        values, rate = for_encoding(block, self.coding.encoding), self.info.rate
        self._check_size(self.position + len(block))
        self.catch_up(self.position / rate)
        for done in range(0, len(values), self.packet_samples):
            piece = values[done : done + self.packet_samples]
            frame = av.AudioFrame.from_ndarray(piece.reshape(1, -1), self.sample_format, self.stream.layout)
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), self.position
            self.position += len(piece)
            self.output.mux(self.stream.encode(frame))

    def finish(self) -> None:
        if self.position == self.start and self.form.container not in _MAY_BE_EMPTY:
            raise Unfit("its format cannot hold a recording with no samples. Use .flac or .wav")
        self.output.mux(self.stream.encode(None))
